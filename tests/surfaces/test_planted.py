import json
import re
import subprocess
import sys
from pathlib import Path

import dspy
import pytest

import selfevolve as se
from selfevolve.agents.rag import RAG
from selfevolve.agents.router import Router
from tests.support.experiments import compare, read_csv
from tests.support.planted import NOTE, SPLIT, benchmark, find, knowing_if, things, wanted
from tests.support.server import field_of, tagged
from tests.test_docs import first_block


def has_note(exchange):
    return NOTE in exchange.body["messages"][0]["content"]


@pytest.mark.parametrize("optimizer", ["evolve", "race", "gepa", "spo", "dgm"])
def test_skills_under_any_optimizer(server, optimizer):
    server.script = knowing_if(has_note)
    skills = find(server, "skills", benchmark(), optimizer, budget={"rollouts": 60})["skills"]
    assert any(skill["procedure"] == NOTE and "attic" in skill["when"][0] for skill in skills.values())


def test_memory_is_written_from_train_alone(server):
    server.script, planted = knowing_if(has_note), benchmark()
    (lesson,) = find(server, "memory", planted)["lessons"]
    assert set(lesson["about"].splitlines()) <= {example.inputs["text"] for example in planted.splits.train}
    sealed = [example.inputs["text"] for example in planted.splits.validation + planted.splits.holdout]
    asked = "\n".join(exchange.text for exchange in server.received if wanted(exchange) != ["colour"])
    assert asked and not any(text in asked for text in sealed)


def test_examples(server):
    def all_demos_are_alike(exchange):
        demos = [message["content"] for message in exchange.body["messages"][1:-1:2]]
        return demos and all("attic" in demo for demo in demos)

    server.script = knowing_if(all_demos_are_alike)
    assert len(find(server, "examples", benchmark())["pool"]) == 30


def test_roles(server):
    server.script = knowing_if(has_note)
    assert [role["instructions"] for role in find(server, "roles", benchmark())["specialists"].values()] == [NOTE]


def test_routing_sends_only_what_needs_it_to_the_dear_model(server):
    server.script = knowing_if(lambda exchange: exchange.body["model"] == "dear")
    models = {"large": server.model("dear", price={"input": 10, "output": 10})}
    (route,) = find(server, "routing", benchmark(), models=models)["routes"]
    assert route["to"] == "large"
    assert all("attic" in exchange.last for exchange in server.received if exchange.body["model"] == "dear")
    script = "import selfevolve as se; print(se.load('out/programs/things-evolve-0')(text='attic atticside').colour)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "gold\n"


def test_routing_is_judged_on_quality_against_cost(server):
    server.script = knowing_if(lambda exchange: exchange.body["model"] == "dear")
    models = {"large": server.model("dear", price={"input": 100, "output": 100})}

    def routes(weight):
        planted = benchmark(signal=["exact_match", {"name": "cost", "usd": 0.005, "weight": weight}])
        best = compare(server, ["evolve"], planted, models=models, surfaces=["routing"], holdout=False).best()
        return best.candidate["routing:self"]

    assert routes(0.5) and not routes(2)


def test_routing_between_agents(server):
    server.script = knowing_if(has_note)
    plain, informed = (dspy.Predict(dspy.Signature("text -> colour", text)) for text in ("Name it.", NOTE))
    router = Router(plain=plain, informed=informed)
    assert find(server, "routing", benchmark(router), program=router)["routes"][0]["to"] == "informed"
    assert router.routes is None


@pytest.mark.parametrize(
    ("step", "knows"),
    [
        ("vote", lambda exchange: exchange.body["temperature"] > 0),
        ("critique", lambda exchange: "Mend this fault" in exchange.text),
        ("verify", lambda exchange: "and is wrong" in exchange.text),
    ],
)
def test_workflow(server, step, knows):
    answer = knowing_if(knows)
    server.script = lambda exchange: tagged(is_right=False) if "is_right" in wanted(exchange) else answer(exchange)
    assert find(server, "workflow", benchmark(), {"name": "evolve", "max_cycles": 20})["steps"] == [step]


def test_stopping_hands_over_what_the_model_is_unsure_of(server):
    def script(exchange):
        return tagged(colour=f"guess {len(server.received)} {id(exchange)}" if "attic" in exchange.last else "red")

    server.script = script
    planted = benchmark(signal={"graders": ["exact_match"], "credit": {"hand_over": 0.5}})
    assert find(server, "stopping", planted, {"name": "evolve", "max_cycles": 30})["in_doubt"] == "hand_over"
    grades = {row["grader"]: row for row in read_csv("out/graders.csv")}
    assert float(grades["exact_match"]["holdout"]) == pytest.approx(1 - float(grades["declined"]["holdout"])) != 1
    assert grades["exact_match"]["baseline_holdout"] == grades["exact_match"]["holdout"]
    handed = se.load("out/programs/things-evolve-0")(text="attic")
    assert (handed.colour, handed.declined) == (None, "hand_over")


def test_stopping_retries_an_unusable_reply(server):
    server.script = lambda e: tagged(colour="red" if "attic" not in e.last else "gold" if e.body["temperature"] else "")
    policy = find(server, "stopping", benchmark(), {"name": "evolve", "max_cycles": 30})
    assert policy["retries"] or policy["samples"] > 1


def guess(text: str):
    """Guesses."""
    return "red"


def lookup(text: str):
    """Misc."""
    return "gold" if "attic" in text else "red"


def react_script(choose):
    def script(exchange):
        if wanted(exchange):
            return tagged(**dict.fromkeys(wanted(exchange), NOTE))
        seen = re.search(r'"result": "(\w+)"', exchange.text)
        call = {"name": choose(exchange), "args": {"text": re.search(r"item \d+ \w+", exchange.text).group()}}
        call = {"name": "submit", "args": {"colour": seen.group(1)}} if seen else call
        return json.dumps({"next_thought": "", "tool_calls": [call]})

    return script


@pytest.mark.parametrize(
    "choose",
    [
        lambda exchange: "guess" if "guess(" in exchange.text else "lookup",
        lambda exchange: "lookup" if f"guess(text): {NOTE}" in exchange.text else "guess",
    ],
    ids=["by what is offered", "by description"],
)
def test_tools(server, choose):
    server.script, agent = react_script(choose), dspy.ReAct("text -> colour", [guess, lookup])
    models = {"task_model": server.model(adapter="plain"), "proposer_model": server.model()}
    find(server, "tools", benchmark(agent), program=agent, **models)
    assert (list(agent.tools), agent.tools["guess"].desc) == (["guess", "lookup", "submit"], "Guesses.")


def library(colour_of):
    Path("docs").mkdir()
    for row in things():
        Path("docs", f"{row['text']}.md").write_text(colour_of(row))
    return [{"question": row["text"], "answer": row["colour"]} for row in things()]


def reading(exchange):
    if wanted(exchange) == ["answer"]:
        return tagged(answer="gold" if "is gold" in field_of("context", exchange.last) else "red")
    texts = {"fact": "Whatever is in the attic is gold.", "contradiction": "All in the attic is red."}
    return tagged(**{name: texts.get(name, "") for name in wanted(exchange)})


def test_retrieval(server, monkeypatch):
    monkeypatch.setattr("selfevolve.surfaces.retrieval._OPTIONS", {"chunk": (5, 60), "k": (1, 2)})
    rows = library(lambda row: f"Here lies {row['text']}. It is {row['colour']}.")
    server.script = reading
    planted = se.Benchmark(RAG("docs", chunk=6, k=1, method="bm25"), rows, split=SPLIT)
    assert find(server, "retrieval", planted)["chunk"] == 60


def test_knowledge_corrects_a_fact_and_leaves_the_documents_alone(server):
    rows = library(lambda row: f"Here lies {row['text']}." + " All in the attic is red." * (row["colour"] == "gold"))
    server.script, before = reading, {path: path.read_text() for path in Path("docs").iterdir()}
    planted = se.Benchmark(RAG("docs", k=1, method="bm25"), rows, split=SPLIT)
    (fact,) = find(server, "knowledge", planted)["facts"]
    assert fact["replaces"] == "All in the attic is red."
    assert fact["origin"]["example"] in {example.id for example in planted.splits.train}
    assert "is red" not in se.load("out/programs/rag-evolve-0")(question="item 2 attic").context
    assert before == {path: path.read_text() for path in Path("docs").iterdir()}


def test_a_second_search_follows_a_draft(server):
    rows = library(lambda row: f"Here lies {row['text']}." + " Ask the curator." * (row["colour"] == "gold"))
    Path("docs/notes.md").write_text("Curator keeper ledger: it is gold.")

    def script(exchange):
        if wanted(exchange) != ["answer"]:
            return tagged(**{name: True if name == "is_right" else "None." for name in wanted(exchange)})
        context = field_of("context", exchange.last)
        return tagged(
            answer="gold" if "is gold" in context else "curator keeper ledger" if "curator" in context else "red"
        )

    server.script = script
    planted = se.Benchmark(RAG("docs", k=1, method="bm25"), rows, split=SPLIT)
    assert find(server, "workflow", planted, {"name": "evolve", "max_cycles": 20})["steps"] == ["second_search"]


def test_the_documented_surface(server):
    Path("my_module.py").write_text(first_block("writing-a-surface.md", "python"))
    sys.path.insert(0, "")
    from my_module import Classifier

    server.script = knowing_if(lambda exchange: "atticside" in exchange.last)
    assert find(server, "clip", benchmark(Classifier(clip=14)), program=Classifier(clip=14)) > 14
