import json
import threading

import pytest

import selfevolve as se
from tests.deploy.agents import SIGNED, colour, degraded, listening, run_agent
from tests.support.experiments import PAIRWISE
from tests.support.postgres import sql
from tests.support.server import Reply, colour_script


def check(*overrides):
    (done,) = se.monitor("config.yaml", once=True, overrides=["monitor.rollback=true", *overrides])
    return done


def alerts():
    with se.Archive() as archive:
        return [alert.kind for alert in reversed(se.Logbook(archive, "test").alerts())]


def test_each_check_makes_real_calls_within_a_daily_cap(either_archive, server, shipped):
    first, second = check(), check()
    assert (first.status, second.status, len(server.received)) == ("ok", "ok", 2 * first.examples)
    assert first.usd + second.usd == pytest.approx(server.usd)
    cap = server.usd + 0.003
    assert check(f"monitor.daily_usd={cap}").status == "capped" and server.usd <= cap
    assert sql("SELECT count(response) FROM calls WHERE run = 'monitor'") == [(0,)]


def test_a_drop_alerts_once_and_changes_nothing_by_default(server, shipped, cli, monkeypatch):
    server.script = degraded
    with listening([500]) as (url, posts):
        monkeypatch.setenv("MY_HOOK", f"{url}/secret-path")
        outcomes = [cli("monitor", "config.yaml", "--once", "--set", "monitor.webhook_env=MY_HOOK") for _ in range(3)]
    assert [status for status, *_ in outcomes] == [1, 1, 1] and "secret-path" not in str(outcomes)
    assert "WARNING test: score: The score fell from" in outcomes[0][2] and "rollback is off" in outcomes[0][1]
    assert len(posts) == 2 and posts[0] == posts[1] and json.loads(posts[0])["kind"] == "score"
    server.script = colour_script
    assert [check().status for _ in range(2)] == ["drift", "ok"]
    assert (alerts(), se.live("test").version) == (["score", "recovered"], 1)


def test_a_rollback_is_not_undone(server, shipped):
    server.script = degraded
    assert [check().status for _ in range(2)] == ["rolled back", "ok"]
    live = se.live("test")
    assert (live.candidate, live.by, live.automatic) == (shipped.baseline, "monitor", True)
    assert (alerts(), se.waiting("test")) == (["score", "rollback"], [])
    with pytest.raises(se.Refused, match="monitor has rolled it back"):
        se.promote("test", shipped.candidate, **SIGNED)


def test_it_passes_over_an_earlier_version_that_is_no_better_now(server, shipped):
    twin = next(o.candidate for o in shipped.lineage if o.candidate not in (shipped.candidate, shipped.baseline))
    se.promote("test", twin, **SIGNED, force=True)
    server.script = lambda e: colour(e, right=True)
    check()
    server.script = lambda e: colour(e, right="Variant" not in e.text)
    assert (check().status, se.live("test").candidate) == ("rolled back", shipped.baseline)


def test_no_rollback_within_the_cooldown_or_on_another_endpoint_s_scores(server, shipped):
    se.promote("test", shipped.baseline, **SIGNED, force=True)
    se.rollback("test")
    check("monitor.examples=30")
    server.script = degraded
    assert "cooldown" in check("monitor.examples=30").note
    elsewhere = f"models.task.api_base={server.url.replace('127.0.0.1', 'localhost')}"
    assert "another endpoint" in check("monitor.examples=30", "monitor.cooldown=0", elsewhere).note
    assert check("monitor.examples=30", "monitor.cooldown=0").status == "rolled back"


def test_when_all_versions_fall_it_stays_and_compares_ever_less_often(server, shipped):
    server.script = lambda exchange: colour(exchange, right=False)
    checks = [check("monitor.examples=30") for _ in range(4)]
    assert {done.status for done in checks} == {"drift"} and se.live("test").version == 1
    assert len(server.received) == 30 * (4 + 2 * 3)


def test_an_outage_is_not_drift(server, shipped, quick_retries):
    server.script = lambda e: Reply(status=503) if len(server.received) > 20 else degraded(e)
    assert [check().status for _ in range(2)] == ["outage"] * 2
    server.script = colour_script
    assert (check().status, alerts(), se.live("test").version) == ("ok", ["outage", "recovered"], 1)


def test_bad_ratings_alert_and_cannot_unseat_the_better_version(shipped):
    with se.champion("test") as champion:
        for rating in ("good", "bad"):
            for number in range(20):
                champion.feedback(champion.answer(text=f"item {number}").id, rating)
            done = check()
    assert (done.status, done.readings["feedback"], done.readings["requests"]) == ("drift", 0, 20)
    assert (alerts(), se.live("test").version) == (["feedback"], 1)


def test_with_only_preferences_the_champion_is_set_against_the_baseline(server):
    best = run_agent(server, {"signal": PAIRWISE}, optimizers=["spo"]).best()
    se.promote("test", best.candidate, **SIGNED)
    server.script = degraded
    assert check().status == "rolled back"


def test_it_repeats_until_stopped_and_runs_alone(shipped):
    stop, seen = threading.Event(), []

    def note(done):
        seen.append(done)
        with pytest.raises(se.Refused, match="Another monitor"):
            check()
        if len(seen) == 2:
            stop.set()

    schedule = ["monitor.every=0.01s", "monitor.examples=6"]
    assert se.monitor("config.yaml", overrides=schedule, on_check=note, stop=stop) == seen and len(seen) == 2
