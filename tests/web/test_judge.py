"""Ratings as a signal, and the judge's agreement with them."""

import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import selfevolve as se
from selfevolve.api.review.jobs import jobs_of
from selfevolve.api.review.judging import Audit, audit, decide, rated_answers
from selfevolve.api.review.optimizing import Optimization, optimize
from selfevolve.core.measurement import Example
from selfevolve.signals.agreement import Graded, kappa, length_bias, position_bias
from selfevolve.signals.base import Attempt
from selfevolve.signals.registry import make_signal
from tests.support.experiments import write_config, write_csv
from tests.support.server import items
from tests.web.scripts import STRICT

RATINGS = """input,output,verdict,stars,comment,correction,split
one,red,Bad,,Too warm.,blue,holdout
two,red,,2,,,train
three,red,preferred,,,,
three,green,good,,,,
"""


@pytest.mark.parametrize(
    ("text", "answer", "label", "score"),
    [
        ("One", "blue", "", 1),
        ("one", "green", "green", 0),  # A correction overrules the label.
        ("two", "red", "", 0.25),
        ("three", "green", "", 1),
        ("three", "red", "", 0),
        ("four", "red", "red", 1),
        ("four", "red", "", None),
    ],
)
def test_an_answer_is_scored_by_what_people_approved(text, answer, label, score):
    Path("ratings.csv").write_text(RATINGS)
    signal = make_signal({"name": "ratings", "path": "ratings.csv", "by": "exact_match"})
    result = signal.measure(Attempt(Example({"text": text}, {"colour": label}), {"colour": answer}, (), ""))
    assert (result.score, "Too warm." in result.feedback) == (score, text.lower() == "one")


def test_ratings_are_a_signal_in_any_config_and_a_bad_one_is_named(server):
    config = write_config(
        server, {"signal": {"name": "ratings", "path": "r.csv", "by": "token_f1"}}, optimizers=["metaprompt"]
    )
    write_csv("colours.csv", [{"text": item["text"]} for item in items(150)])
    write_csv("r.csv", [{"input": item["text"], "correction": item["colour"]} for item in items(150)])
    assert se.run(config, progress=False).best().verdict == "improved"
    write_csv("r.csv", [{"input": "a", "stars": 9}])
    with pytest.raises(se.InputError, match=r"r\.csv, line 2\.stars"):
        se.plan(config)


def test_kappa_is_cohens_and_its_interval_covers_the_truth():
    assert kappa([[20, 5], [10, 15]])[0] == pytest.approx(
        cohen_kappa_score([0] * 25 + [1] * 25, [0] * 20 + [1] * 5 + [0] * 10 + [1] * 15)
    )
    assert (kappa([[0, 0], [3, 9]]), kappa([[3, 0], [0, 3]])[1] < 0.6) == (None, True)
    tables = np.random.default_rng(0).multinomial(50, [0.4, 0.1, 0.1, 0.4], 300).reshape(-1, 2, 2)
    assert np.mean([low <= 0.6 <= high for _, low, high in map(kappa, tables)]) >= 0.92


def test_biases_show_only_where_they_are():
    lengths, noise = np.arange(10, 410, 10), np.random.default_rng(0).random(40)
    assert length_bias([Graded(True, 0.5, length / 400, length) for length in lengths])[1] > 0.5
    _, low, high = length_bias([Graded(True, 0.5, luck, length) for luck, length in zip(noise, lengths, strict=True)])
    assert low < 0 < high
    assert position_bias([["A", "A"]] * 10)[1] > 0.5 == position_bias([["A", "B"]] * 10)[0]
    assert position_bias([["tie", "tie"]]) is None


def test_a_rubric_evolves_apart_from_the_program_and_waits_for_a_person(reviewed, server, client):
    audit(reviewed, Audit())
    found = reviewed.rubric().agreement
    assert (found.answers, found.kappa[0], found.position_bias[0]) == (60, 0, 1)
    assert not any("note)" in exchange.text for exchange in server.asked("judge"))

    answered = len(server.asked("task"))
    client.post(f"/projects/{reviewed.id}/jobs/evolve", data={"rollouts": 80})
    while jobs_of(reviewed)[0].is_active:
        time.sleep(0.02)
    read = "\n".join(exchange.text for exchange in server.asked("proposer"))
    assert ("(train note)" in read, "(holdout note)" in read, "(validation note)" in read) == (True, False, False)
    assert (len(server.asked("task")), len(reviewed.versions()), reviewed.rubric().number) == (answered, 1, 1)
    page = client.get(f"/projects/{reviewed.id}/judge").text
    assert "Rubric 2 is waiting" in page and "It proposed a new rubric" in page
    with pytest.raises(se.InputError, match="Give your name"):
        decide(reviewed, 2, approve=True, by=" ")

    page = client.post(f"/projects/{reviewed.id}/rubrics/2/approve", data={"by": "tester"}).text
    assert "Agreement of rubric 2" in page and "is waiting" not in page and 'id="job"' not in page
    assert client.post(f"/projects/{reviewed.id}/rubrics/2/decline", data={"by": "tester"}).status_code == 400
    audit(reviewed, Audit())
    found, unseen = reviewed.rubric().agreement, [one for one in rated_answers(reviewed) if one.split == "holdout"]
    assert (STRICT in reviewed.rubric().text, found.kappa[0], found.answers) == (True, 1, len(unseen))
    assert optimize(reviewed, Optimization(version=1, optimizer="metaprompt"))["note"].startswith("Improved")
