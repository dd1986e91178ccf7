"""Storms of a provider's faults. An outage changes no result, and what may have been billed stays under the cap."""

import json
import random
import time
from collections import Counter

import pytest

import selfevolve as se
from tests.support.experiments import compare, decisions, paid_twice
from tests.support.server import Reply, chance, colour_script

pytestmark = pytest.mark.usefixtures("quick_retries")

OPTIMIZERS, TIMEOUT = ["gepa", "sweep"], 0.5
QUOTA = {
    "error": {"message": "You exceeded your current quota.", "type": "insufficient_quota", "code": "insufficient_quota"}
}


def hang(answer):
    time.sleep(2 * TIMEOUT)
    return Reply(answer)


# What the server does in place of an answer, and whether the model may have done its work by then.
STORMS = {
    "429s": (lambda _: Reply(status=429, headers={"Retry-After": "1"}), False),
    "500s, 502s and 503s": (lambda _: Reply(status=random.choice([500, 502, 503])), False),
    "Gateway time-outs": (lambda _: Reply(status=504), True),
    "Hangs": (hang, True),
    "Dropped connections": (lambda answer: Reply(answer, drop=True), True),
    "Replies torn off halfway": (lambda answer: Reply(answer, torn=True), True),
    "Malformed replies": (
        lambda _: Reply(
            raw=random.choice(
                [
                    "<html>Bad gateway</html>",
                    '{"choices": [',
                    "{}",
                    "[]",
                    "null",
                    '{"choices": [7]}',
                    '{"choices": [{"message": 7}]}',
                ]
            )
        ),
        True,
    ),
}


def storm(server, fault, share):
    """Gives the list of the requests that it hits. None is hit more than three times, so each can get through."""
    luck, hit = random.Random(0), Counter()

    def script(exchange):
        if luck.random() >= share or hit[exchange.text] == 3:
            return colour_script(exchange)
        hit[exchange.text] += 1
        return fault(colour_script(exchange))

    server.script = script
    return hit


def run(server, **settings):
    return compare(server, OPTIMIZERS, budget={"rollouts": 60}, **settings).table()


@pytest.mark.parametrize("name", STORMS)
def test_a_storm_changes_no_result(server, figures, name):
    (fault, may_be_billed), model = STORMS[name], server.model(**{"timeout": TIMEOUT} if name == "Hangs" else {})
    calm = run(server, task_model=model, archive="calm.db")
    needed = len(server.billed)
    server.billed.clear()
    hits = storm(server, fault, 0.03 if name == "Hangs" else 0.3)
    stormy = run(server, task_model=model)
    assert hits
    assert decisions(stormy) == decisions(calm)
    assert stormy.usd_billed.sum() >= server.usd - 1e-9
    assert (stormy.usd_billed.sum() > calm.usd_billed.sum() + 1e-9) == may_be_billed
    figures(name, hits=hits.total(), twice=len(server.billed) - needed, outcome="same tables")


def test_all_of_them_at_once_pass_no_cap(server, figures):
    faults = [fault for name, (fault, _) in STORMS.items() if name != "Hangs"]
    hits = storm(server, lambda answer: random.choice(faults)(answer), 0.5)
    with pytest.warns(UserWarning, match="Raise max_usd"):
        table = run(server, max_usd=0.03, concurrency=64)
    assert server.usd <= table.usd_billed.sum() <= 0.03
    assert table.holdout.isna().all()
    figures("A mix of those, near the cap", hits=hits.total(), outcome="stops as `capped`")


def test_a_reply_without_usage_counts_at_its_reservation(server, figures):
    calm = run(server, archive="calm.db")
    server.billed.clear()
    hits = storm(server, lambda answer: Reply(answer, usage=False), 0.3)
    table = run(server)
    assert list(table.holdout) == list(calm.holdout)
    assert table.usd_billed.sum() > calm.usd_billed.sum() + hits.total() * 200 * 4 / 1e6
    figures("Replies with no usage", hits=hits.total(), outcome="same scores; billed at the worst case")


@pytest.mark.parametrize(
    ("name", "fault", "complaint"),
    [
        ("A lasting outage", Reply(status=503), "still unavailable after"),
        ("An exhausted quota", Reply(status=429, raw=json.dumps(QUOTA)), "quota"),
    ],
)
def test_what_does_not_pass_stops_the_run_unscored_and_keeps_its_work(server, figures, name, fault, complaint):
    calm = run(server, archive="calm.db")
    server.billed.clear(), server.received.clear()
    server.script = lambda e: fault if len(server.billed) > 50 else colour_script(e)
    with pytest.raises(se.RunFailed, match=complaint) as raised:
        run(server)
    assert raised.value.results.table().holdout.isna().all()
    hits, server.script = len(server.received) - len(server.billed), colour_script
    assert (decisions(run(server)), paid_twice(server)) == (decisions(calm), 0)
    figures(name, hits=hits, outcome="stops; same tables on resuming")


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("Content filters", Reply("The prompt triggered our content management policy.", status=400)),
        ("Content filters", Reply("<colour>\nred\n</colour>", finish="content_filter")),
        ("Context overflows", Reply("This model's maximum context length is 100 tokens.", status=400)),
    ],
)
def test_a_refused_prompt_is_the_programs_own_failure(server, figures, name, refusal):
    """Only the prompts with demos are refused, so the baseline stays."""
    server.script = lambda e: refusal if len(e.body["messages"]) > 2 else colour_script(e)
    row = compare(server, ["sweep"], budget={"rollouts": 60}).table().iloc[0]
    refused = sum(len(e.body["messages"]) > 2 for e in server.received)
    assert (row.status, row.candidate, row.failures) == ("done", row.baseline, refused)
    assert refused and row.usd_billed == pytest.approx(server.usd)
    figures(name, hits=refused, outcome="not retried; scored zero, and counted")


@pytest.mark.parametrize(
    ("name", "finish"), [("Proposals cut off", "length"), ("Proposals filtered", "content_filter")]
)
def test_a_broken_proposal_never_becomes_the_prompt(server, figures, name, finish):
    server.script = lambda e: Reply(colour_script(e), finish=finish if e.role == "proposer" else "stop")
    table = compare(server, ["gepa", "spo", "metaprompt", "race"], surfaces=["instructions"]).table()
    assert list(table.candidate) == list(table.baseline)
    assert table.rejected.min() > 0
    figures(f"{name} by the provider", hits=len(server.asked("proposer")), outcome="rejected")


def test_answers_that_are_cut_off_are_counted(server, figures):
    server.script = lambda e: Reply(colour_script(e), finish="length" if chance(e.text) < 0.3 else "stop")
    row = compare(server, ["sweep"], budget={"rollouts": 60}).table().iloc[0]
    assert row.cut_off == sum(chance(exchange.text) < 0.3 for exchange in server.received) > 0
    figures("Answers cut off at `max_tokens`", hits=int(row.cut_off), outcome="scored as they are, and counted")
