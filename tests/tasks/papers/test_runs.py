import json
import re
import subprocess
import sys
from pathlib import Path

import cloudpickle
import dspy
import pytest
import yaml

import selfevolve as se
from selfevolve.tasks.papers.base import remake
from selfevolve.tasks.papers.retrieval import Corpus
from tests.support.experiments import read_csv
from tests.support.server import propose, tagged
from tests.tasks.papers.published import ENTRIES, FILES, WIKIPEDIA, build, put

CONFIGS = sorted((Path(__file__).parents[3] / "benchmarks/papers").glob("*.yaml"))
SPLIT = {"train": 3, "validation": 3, "holdout": 6}
REPLIES = {
    "verdict": "true",
    "urgency": "high",
    "sentiment": "neutral",
    "categories": '["general_inquiries"]',
    "first_is_as_good": "true",
    "leaked": 1,
    "response": "Well, one.",
}
# Our files do not have the published hashes, in that process either.
LOAD_AND_CALL = """
import json, sys
import selfevolve as se
from selfevolve.tasks.papers import files
files.CHECKSUMS.clear()
for folder, inputs in json.loads(sys.argv[1]).items():
    se.load(folder)(**inputs)
"""


def script(exchange):
    """Fills in any signature. Its summaries and queries pass on the last brook that they saw."""
    if exchange.role == "proposer":
        return propose(exchange)
    brook = ["", *re.findall(r"Brook\d+", exchange.last)][-1]
    replies = {"summary": brook or "Nothing.", "query": brook or "Nothing.", **REPLIES}
    wanted = re.findall(r"^<(\w+)>$", exchange.last.partition("Output format")[2], re.MULTILINE)
    return tagged(**{name: replies.get(name, "(A)") for name in wanted if name != "item"}) or "An outside reply."


def test_every_benchmark_runs_and_its_winner_asks_the_same_in_a_fresh_process(data, server, cli):
    server.script = script
    settings = {name: {**entry, "split": SPLIT, "instructions": "Take care."} for name, entry in ENTRIES.items()}
    settings["pupa"]["outside_model"] = server.model("outside")
    config = {
        "benchmarks": [{"name": name, "label": name, **entry} for name, entry in settings.items()],
        "models": {"task": server.model()},
        "optimizers": ["gepa"],
        "budget": {"rollouts": 9},
    }
    Path("config.yaml").write_text(yaml.safe_dump(config))
    status, _, errors = cli("run", "config.yaml", "--out", "out")
    assert status == 0, errors
    runs = {row["benchmark"]: row for row in read_csv("out/runs.csv")}
    assert {name: row["failures"] for name, row in runs.items()} == dict.fromkeys(ENTRIES, "0")
    assert float(runs["hover"]["holdout"]) == 1  # which takes the second search
    assert float(runs["pupa"]["holdout"]) > 0.5

    def is_retrieved(exchange):
        return "<passages>" in exchange.last

    asked_to_answer = [e for e in server.asked("task") if not is_retrieved(e) and "first_is_as_good" not in e.text]
    assert [exchange.last for exchange in asked_to_answer if "GOLD" in exchange.text] == []
    assert any("A worked solution:\nGOLD" in exchange.text for exchange in server.asked("proposer"))

    scored = [exchange.body for exchange in server.received]
    server.received.clear()
    calls = {
        f"out/programs/{name}-gepa-0": build(name, **entry).splits.holdout[0].inputs for name, entry in settings.items()
    }
    subprocess.run([sys.executable, "-c", LOAD_AND_CALL, json.dumps(calls)], check=True)
    assert len(server.received) == 6 + 4 + 2 + 3 + 4 + 3
    assert [exchange.last for exchange in server.received if exchange.body not in scored] == []
    assert [e.body["messages"] for e in server.received if e.body["model"] == "outside"] == [
        [{"role": "user", "content": "(A)"}]
    ]


def test_a_winner_is_not_loaded_on_another_corpus(data):
    arguments = build("hover").program_source["arguments"]
    put(WIKIPEDIA, FILES[WIKIPEDIA].replace("cold", "warm"))
    with pytest.raises(se.InputError, match="another corpus"):
        remake(**arguments)


def test_a_winner_that_does_not_retrieve_needs_no_data_and_stores_no_key(data, monkeypatch):
    model = {"model": "openai/other", "api_base": "http://127.0.0.1:9/v1", "api_key": "sk-secret-value"}
    arguments = build("pupa", outside_model=model, reasoning=False).program_source["arguments"]
    monkeypatch.setenv("SELFEVOLVE_DATA", "elsewhere")
    assert "sk-secret" not in json.dumps(arguments)
    assert type(remake(**arguments).redact) is dspy.Predict


def test_a_dry_run_builds_no_index_and_a_real_one_keeps_it(data):
    build("hover")
    assert not list(Path("data-cache/wikipedia").glob("index-*"))
    build("hover", download=True)
    (index,) = (path for path in Path("data-cache/wikipedia").glob("index-*") if path.is_dir())
    made = (index / "vocab.index.json").stat().st_mtime_ns
    corpus = build("hotpotqa", corpus="wikipedia", download=True).program.corpus
    assert [passage.title for passage in corpus.search("Mill60", 5)] == ["Mill60"]
    assert (index / "vocab.index.json").stat().st_mtime_ns == made


def test_a_search_matches_stems_and_survives_any_query():
    corpus = Corpus.of({"Mill": "It grinds grain.", "Brook": "It runs past the mill.", "Hill": "It is high."})
    assert [passage.title for passage in corpus.search("grinding mills", 10)] == ["Mill", "Brook"]
    assert corpus.search("", 2) == corpus.search("the of", 2) == corpus.search("unheard", 2) == []


def test_equal_matches_come_in_the_order_of_their_titles_in_any_process():
    corpus = cloudpickle.loads(cloudpickle.dumps(Corpus.of({f"Page{n:03}": "A mill." for n in range(300)})))
    assert [passage.title for passage in corpus.search("mill", 3)] == ["Page000", "Page001", "Page002"]


def test_the_common_settings(data):
    def instructions(benchmark):
        return [predictor.signature.instructions for predictor in benchmark.program.predictors()]

    changed = build("gsm8k", instructions="Add.", goal="Be right.", signal="numeric")
    assert (instructions(changed), changed.goal, type(changed.signal).__name__) == (["Add."], "Be right.", "Numeric")
    draft, revise = instructions(build("ifbench"))
    assert instructions(build("ifbench", instructions={"revise": "Mend."})) == [draft, "Mend."]
    assert instructions(build("ifbench", instructions="Be brief.")) == [f"Be brief.\n\n{t}" for t in (draft, revise)]


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.stem)
def test_a_paper_config_plans_with_no_key_and_no_data(cli, config):
    status, output, errors = cli("run", str(config), "--dry-run")
    assert status == 0, errors
    assert "will be downloaded" in output
    assert not Path("data-cache").exists()
