"""The review loop through its Python interface."""

import io
import json
import zipfile
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

import selfevolve as se
from selfevolve.api.review import reviewing
from selfevolve.api.review.comparing import Match, compare, score_pair
from selfevolve.api.review.drafting import Draft, configure
from selfevolve.api.review.generating import Batch, forecast, generate
from selfevolve.api.review.offer import Offer
from selfevolve.api.review.optimizing import Optimization, export_config, optimize
from selfevolve.api.review.template import field_for, fill
from selfevolve.api.review.uploading import set_roles, upload
from selfevolve.archive import schema
from selfevolve.core.errors import Capped
from tests.support.experiments import read_csv, write_csv
from tests.support.server import HINT, Reply, items
from tests.test_docs import first_block
from tests.web.scripts import SYSTEM, TEMPLATE, answer, generated, number_in, review_all, right_colour, write_items

QUICK = {"version": 1, "optimizer": "metaprompt", "scoring": "exact_match", "rollouts": 100}


@given(st.text(min_size=1).filter(lambda header: header.strip() and not {*"{}"} & {*header}), st.text())
def test_a_cell_is_put_in_as_it_is_whatever_its_header(header, cell):
    cell += "{text.__class__}{{"
    assert field_for(header).isidentifier()
    assert fill(f"{{{{{{{header}}}}}}}", {field_for(header): cell}) == f"{{{cell}}}"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{text.__class__}", "Unknown column"),
        ('Reply as {"a": 1} to {text}', "for plain braces"),
        ("Hello", "names no column"),
        ("{text} {colour}", "gives away 'colour'"),
    ],
)
def test_a_bad_template_is_refused(archive, offer, template, message):
    write_csv("items.csv", items(30))
    project = set_roles(upload(archive, "items.csv", offer=offer), ["text"], "colour")
    with pytest.raises(se.InputError, match=message):
        configure(project, Draft(system=SYSTEM, template=template))


def test_the_model_gets_what_was_typed(archive, offer, server):
    write_csv(
        "odd.csv",
        [{"Ticket Body": "item 1", "class": "a", "answer": "b"}, dict.fromkeys(["Ticket Body", "class", "answer"], "")],
    )
    project = upload(archive, "odd.csv", offer=offer)
    configure(
        project, Draft(system="Summarize", template="{ticket body}/{class}/{answer}", temperature=0.5, max_tokens=9)
    )
    generate(project, Batch(version=1))
    (body,) = (exchange.body for exchange in server.received)
    assert [(m["role"], m["content"]) for m in body["messages"]] == [("system", "Summarize"), ("user", "item 1/a/b")]
    assert (body["temperature"], body.get("max_tokens") or body["max_completion_tokens"]) == (0.5, 9)


def test_a_new_template_moves_no_row_and_a_rating_follows_its_text(reviewed):
    splits = [row["split"] for row in reviewed.store.all(schema.project_rows)]
    configure(reviewed, Draft(system=SYSTEM, template="On {shelf}: {text}", parent=1))
    generate(reviewed, Batch(version=2, rows=60))
    assert [row["split"] for row in reviewed.store.all(schema.project_rows)] == splits
    assert reviewing.next_to_review(reviewed, 2) is None
    with pytest.raises(se.InputError, match="fixed"):
        set_roles(reviewed, ["shelf"], None)


def test_a_batch_keeps_to_its_cap_however_often_it_is_started(project, server):
    before, (each, cautions) = server.usd, forecast(project, project.version(1))
    assert (each >= before / 60, cautions) == (True, [])
    for _ in range(2):
        with pytest.raises(Capped):
            generate(project, Batch(version=1, rows=120, max_usd=0.0015))
    assert 0 < server.usd - before <= 0.0015
    generate(project, Batch(version=1, rows=120))
    assert len(server.billed) == project.store.count(schema.outputs) == 120


def test_misses_come_first_except_on_the_holdout(either_archive, archive, offer):
    write_csv("items.csv", items(120))
    project = set_roles(upload(archive, "items.csv", offer=offer), ["text"], "colour")
    configure(project, Draft(system=SYSTEM, template=TEMPLATE))
    generate(project, Batch(version=1, rows=120))
    seen = []
    while len(seen) < 30:
        seen.append(reviewing.output(project, 1, reviewing.next_to_review(project, 1)))
        reviewing.rate(project, 1, seen[-1]["row"], reviewing.Feedback(stars=3))
    assert all(one["text"] != one["cells"]["colour"] for one in seen if one["split"] != "holdout")
    holdout = [one["row"] for one in seen if one["split"] == "holdout"]
    assert holdout == [row["row"] for row in project.store.drawn(12, "holdout")]


@pytest.mark.parametrize(
    ("optimizer", "scoring"), [("metaprompt", "exact_match"), ("gepa", "judge"), ("race", "judge")]
)
def test_only_comments_on_train_rows_reach_a_proposer(reviewed, server, optimizer, scoring):
    optimize(reviewed, Optimization(**QUICK | {"optimizer": optimizer, "scoring": scoring}))
    read = "\n".join(exchange.text for exchange in server.asked("proposer"))
    sealed = [row["cells"]["text"] for row in reviewed.store.drawn(120, "holdout")]
    assert "(train note)" in read
    assert [text for text in ["(holdout note)", "(validation note)", *sealed] if text in read] == []


def test_a_judge_that_passes_everything_shows_no_gain(reviewed):
    configure(reviewed, Draft(system=f"{SYSTEM} {HINT}.", template=TEMPLATE))
    assert score_pair(reviewed, Match(before=1, after=2, scoring="judge"))["note"].startswith("Inconclusive")


def test_corrections_become_worked_examples(reviewed):
    optimize(reviewed, Optimization(**QUICK | {"optimizer": "sweep"}))
    demos = [
        demo
        for row in reviewed.archive.database.read(schema.candidates.select())
        for demo in row["components"]["demos:predict"]
    ]
    assert demos
    assert all(
        d["user_message"].startswith("Which colour") and d["answer"] == right_colour(d["user_message"]) for d in demos
    )


def test_the_export_runs_the_same_experiment_from_the_command_line(archive, server, model, cli, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    project = review_all(generated(archive, Offer.gather(models=[model | {"api_key_env": "MY_KEY"}])))
    result = optimize(project, Optimization(**QUICK))
    for version in (1, 2):
        files = zipfile.ZipFile(io.BytesIO(export_config(project, Optimization(**QUICK | {"version": version}))))
        assert not any(b"sk-very-secret" in files.read(name) for name in files.namelist())
        files.extractall(f"v{version}")
    monkeypatch.setenv("SELFEVOLVE_ARCHIVE", "elsewhere.db")
    assert [cli("run", f"v{n}/selfevolve.yaml", "--out", f"out{n}")[0] for n in (1, 2)] == [0, 0]
    (first,), (second,) = read_csv("out1/runs.csv"), read_csv("out2/runs.csv")
    assert (first["run"], first["verdict"]) == (result["run"], "improved")
    assert first["candidate"] == second["baseline"] == project.version(2).candidate.id
    assert se.load(Path("out1", first["program"]))(text="item 5").answer == "blue"


def test_a_written_version_on_another_model_passes_the_same_gate(archive, server, model):
    project = review_all(generated(archive, Offer.gather(models=[model, server.model("other")])))
    draft = Draft(system=f"{HINT}.", template="{shelf}: {text}", model="openai/other", max_tokens=7)
    version = configure(project, draft)
    score_pair(project, Match(before=1, after=2, scoring="token_f1"))
    assert compare(project, project.version(1), version).scored.evidence.verdict == "improved"
    se.promote("items", version.candidate, by="tester", reason="Better.")
    assert se.champion("items")(text="item 1", shelf="top").answer == "green"
    assert (server.received[-1].body["model"], server.received[-1].last) == ("other", "top: item 1")


def test_a_verdict_says_on_how_many_rows_each_version_failed(reviewed, server, client):
    configure(reviewed, Draft(system="Say too much.", template=TEMPLATE))
    overflow = Reply("This model's maximum context length is 8", 400)
    server.script = lambda exchange: (
        overflow if "too much" in exchange.text and number_in(exchange.last) % 2 else answer(exchange)
    )
    score_pair(reviewed, Match(before=1, after=2, scoring="token_f1"))
    odd = sum(number_in(o["cells"]["text"]) % 2 for o in reviewed.store.outputs(1) if o["split"] == "holdout")
    page = client.get(f"/projects/{reviewed.id}/compare").text
    assert odd and f"Version 1 failed on 0 of those rows, and version 2 on {odd}." in page


def test_blind_choices_are_shuffled_and_make_a_verdict(either_archive, project):
    better = configure(project, Draft(system=f"{HINT}.", template=TEMPLATE))
    generate(project, Batch(version=2, rows=60))
    picks = []
    while (row := reviewing.next_to_choose(project, 1, 2)) is not None:
        pair = reviewing.blind_pair(project, 1, 2, row)
        picks.append("A" if pair.texts["A"] == right_colour(pair.cells["text"]) else "B")
        reviewing.choose(project, 1, 2, row, reviewing.Choice(pick=picks[-1]))
        assert reviewing.blind_pair(project, 2, 1, row).choice.pick == picks[-1]
    assert set(picks) == {"A", "B"}
    assert compare(project, project.version(1), better).people.outcome == "improved"
    assert compare(project, better, project.version(1)).people.outcome == "worse"


def test_too_little_feedback_is_explained(project):
    with pytest.raises(se.InputError, match="no feedback"):
        optimize(project, Optimization(**QUICK))
    reviewing.rate(project, 1, reviewing.next_to_review(project, 1), reviewing.Feedback(verdict="good"))
    with pytest.raises(se.InputError, match="needs 3 rows with a good or corrected answer, and has 1"):
        optimize(project, Optimization(**QUICK))


def test_a_project_never_takes_the_name_of_another_agent(archive):
    assert [upload(archive, write_items(), name="my/items").name for _ in range(2)] == ["my-items", "my-items-2"]


def test_the_documented_config_runs_on_a_table_of_the_users_own(server, model):
    (entry,) = yaml.safe_load(first_block("web.md", "yaml"))["benchmarks"]
    write_csv("messages.csv", [{"Customer": "a shop", "Message": i["text"], "Subject": i["colour"]} for i in items(40)])
    write_csv(
        "ratings.csv", [{"input": f"customer: a shop\nmessage: {i['text']}", "comment": "Hm."} for i in items(40)]
    )
    models = {"task": model | {"adapter": "plain"}, "judge": model}
    se.evaluate({"benchmarks": [entry], "models": models}, limit=1)
    assert server.asked("task")[0].last.startswith("From a shop: item")
    assert all(told in server.asked("judge")[0].last for told in ("A good answer:", "Hm."))


def test_a_save_of_some_fields_keeps_the_others_and_an_answer_is_not_its_own_correction(reviewed):
    shown = reviewed.store.outputs(1)[0]
    reviewing.rate(
        reviewed, 1, shown["row"], reviewing.Feedback(verdict="bad", comment="No.", correction=shown["text"])
    )
    reviewing.rate(reviewed, 1, shown["row"], reviewing.Feedback(stars=2), only=["stars"])
    (rating,) = reviewing.ratings_by_row(reviewed)[shown["row"]]
    assert (rating.verdict, rating.stars, rating.comment, bool(rating.correction)) == ("bad", 2, "No.", False)


def test_rows_that_a_later_template_cannot_tell_apart_do_not_straddle_splits(reviewed):
    write_csv("twins.csv", [{"who": who, **item} for item in items(200) for who in "ab"])
    project = set_roles(upload(reviewed.archive, "twins.csv", offer=reviewed.offer), ["who", "text"], "colour")
    configure(project, Draft(system=SYSTEM, template="{who}: {text}"))
    later = configure(project, Draft(system="Translate.", template="{text}"))
    with zipfile.ZipFile(io.BytesIO(export_config(project, Optimization(**{**QUICK, "version": 2})))) as files:
        lines = [
            line for split in ("train", "validation", "holdout") for line in files.read(f"{split}.jsonl").splitlines()
        ]
    texts = [json.loads(line)["text"] for line in lines]
    assert len(texts) == len(set(texts)) > 100
    assert project.has_outgrown_rubric(later) and not project.has_outgrown_rubric(project.version(1))
