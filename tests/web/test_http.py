"""The app over real HTTP: its guards, its jobs and its dashboard."""

import re
import sys
import threading
import time
from pathlib import Path

import httpx
import pandas as pd

import selfevolve as se
from selfevolve.api.review.jobs import jobs_of
from selfevolve.archive import schema
from selfevolve.web import app
from selfevolve.web.launch import running_ui
from tests.deploy.agents import SIGNED, run_agent
from tests.support.experiments import RUBRIC, read_csv, start, write_config
from tests.support.pages import crawl, text_of
from tests.support.postgres import PASSWORD
from tests.support.server import Reply, colour_script, items
from tests.web.scripts import SYSTEM, TEMPLATE, script

JSON = {"Accept": "application/json"}


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def finished(project):
    return until(lambda: not (job := jobs_of(project)[0]).is_active and job)


def test_a_change_from_elsewhere_is_refused(url, project):
    address = f"{url}/projects/{project.id}/review?version=1&row={project.store.outputs(1)[0]['row']}"
    foreign = {"Origin": "http://elsewhere.test"}
    for headers in ({}, foreign, {"Origin": "null"}, foreign | {"Host": "elsewhere.test"}):
        assert httpx.post(address, data={"verdict": "good"}, headers=headers, trust_env=False).status_code == 403
    assert project.store.count(schema.ratings) == 0


def test_another_address_needs_a_token_and_then_so_does_every_page(model, cli):
    status, _, errors = cli("ui", "--host", "0.0.0.0")
    assert (status, "SELFEVOLVE_TOKEN" in errors) == (2, True)
    with (
        running_ui(models=[model], token="a-long-enough-token") as url,
        httpx.Client(base_url=url, trust_env=False) as client,
    ):
        assert client.get("/").status_code == client.post("/projects/new", headers={"Origin": url}).status_code == 401
        assert client.post("/login", data={"token": "guess"}, headers={"Origin": url}).status_code == 400
        assert client.get("/", headers={"Authorization": "Bearer a-long-enough-token"}).status_code == 200


def test_a_page_picks_only_from_what_is_offered(client, reviewed, server):
    Path("my_planted.py").write_text("Thing = metric = None")
    for path, form, message in [
        ("jobs/optimize", {"version": 1, "optimizer": "my_planted:Thing"}, "Unknown optimizer"),
        ("jobs/optimize", {"version": 1, "proposer": "local/./items.csv"}, "Unknown model"),
        ("jobs/optimize", {"version": 1, "scoring": "my_planted:metric"}, "scoring"),
        ("jobs/generate", {"version": 1, "max_usd": 500}, "at most $5"),
        ("jobs/generate", {"version": 1, "rows": "many"}, "rows"),
        ("configure", {"system": SYSTEM, "template": TEMPLATE, "model": "openai/another"}, "Unknown model"),
        ("configure", {"system": SYSTEM, "template": TEMPLATE, "api_base": "http://elsewhere.test"}, "Unknown key"),
        ("rubrics", {"text": "Be kind.", "judge": "openai/another", "by": "tester"}, "Unknown model"),
        ("review?version=1&row=99999999999999999999999", {"verdict": "good"}, "too large"),
    ]:
        response = client.post(f"/projects/{reviewed.id}/{path}", data=form, headers=JSON)
        assert message in (finished(reviewed).message if response.is_success else response.json()["error"]["message"])
    assert ("my_planted" in sys.modules, len(server.received)) == (False, 60)


def test_uploads_in_several_forms_stay_out_of_the_file_system(client):
    frame = pd.DataFrame(items(12))
    (
        frame.to_excel("a.xlsx", index=False),
        frame.to_parquet("a.parquet"),
        frame.to_json("a.jsonl", orient="records", lines=True),
    )
    for name in ("a.xlsx", "a.parquet", "a.jsonl"):
        sent = {"table": (f"../up-{name}", Path(name).read_bytes())}
        assert "Rows 12" in text_of(client.post("/projects/new", files=sent))
    latin = {"table": ("notes.csv", "text\ncafé\nthé\n".encode("cp1252"))}
    refusal = client.post("/projects/new", files=latin, headers=JSON).json()["error"]["message"]
    assert refusal.startswith("notes.csv cannot be read as utf-8")
    assert "café" in text_of(client.post("/projects/new", files=latin, data={"encoding": "cp1252"}))
    assert client.post("/projects/new", files={"table": ("big.csv", b"x" * 20_000_001)}).status_code == 413
    assert list(Path("..").glob("**/up-a.*")) == []


def test_a_spreadsheet_holds_no_formula(client, project):
    row = project.store.outputs(1)[0]["row"]
    client.post(f"/projects/{project.id}/review?version=1&row={row}", data={"comment": "=1+1"})
    Path("out.csv").write_bytes(client.get(f"/projects/{project.id}/outputs.csv").content)
    assert (len(read_csv("out.csv")), read_csv("out.csv")[0]["comment"]) == (60, "'=1+1")


def test_a_refused_key_fails_the_job_and_is_shown_nowhere(server, model, reviewed, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-secret")
    server.script = lambda exchange: Reply(f"Bad key {exchange.key}", status=401)
    with (
        running_ui(models=[model | {"api_key_env": "MY_KEY"}]) as url,
        httpx.Client(base_url=url, headers={"Origin": url}, follow_redirects=True, trust_env=False) as client,
    ):
        client.post(f"/projects/{reviewed.id}/jobs/generate", data={"version": 1, "rows": 70})
        job = finished(reviewed)
        assert (job.status, "[key]" in job.message, reviewed.store.count(schema.outputs)) == ("failed", True, 60)
        assert "sk-very-secret" not in "".join(crawl(client).values())
        server.script = script
        client.post(f"/projects/{reviewed.id}/jobs/{job.id}/resume")
        assert (finished(reviewed).status, reviewed.store.count(schema.outputs)) == ("done", 70)


def test_a_killed_server_loses_no_paid_call(server, client, reviewed):
    gate, paid = threading.Semaphore(20), len(server.billed)
    server.delay = lambda _: 0 * gate.acquire()
    process = start("ui", "--port", "0", "--config", write_config(server, concurrency=1))
    try:
        first = re.search(r"http\S+", process.stdout.readline()).group()
        form = {"version": 1, "optimizer": "metaprompt", "scoring": "exact_match"}
        httpx.post(
            f"{first}/projects/{reviewed.id}/jobs/optimize", data=form, headers={"Origin": first}, trust_env=False
        )
        until(lambda: len(server.received) > paid + 20)
        assert "items running" in text_of(client.get("/"))
        assert "Another job" in client.post(f"/projects/{reviewed.id}/jobs/audit").text
    finally:
        process.kill()
        process.communicate()
        gate.release(10_000)
    (job,) = jobs_of(reviewed)
    assert (job.status, "items stopped" in text_of(client.get("/"))) == ("interrupted", True)
    client.post(f"/projects/{reviewed.id}/jobs/{job.id}/resume")
    assert finished(reviewed).message.startswith("Improved")
    asked = [exchange.text for exchange in server.asked("task")]
    assert len(asked) - len(set(asked)) <= 3  # those in flight at the kill


def test_the_dashboard_shows_what_the_archive_holds(client, server):
    server.script = colour_script
    results = run_agent(
        server, {"signal": ["exact_match", RUBRIC]}, optimizers=["sweep", "metaprompt"], monitor={"examples": 10}
    )
    best, run = results.best(), results.record.runs[1]
    assert "waiting for a person" in text_of(client.get("/"))
    change = SIGNED | {"candidate": best.candidate.id, "expected": 0}
    assert client.post("/agent/promote?name=test", data=change).status_code == 200
    assert "Another change came first" in client.post("/agent/rollback?name=test", data=SIGNED | {"expected": 0}).text
    se.monitor("config.yaml", once=True)
    pages = crawl(client)
    assert (
        all(rejection.reason in text_of(client.get(f"/runs/{run.run}")) for rejection in run.rejections)
        and run.rejections
    )
    trace = next(text for link, text in pages.items() if link.count("/") == 4)
    assert re.search(r"exact_match \d\.000 rubric \d\.000.*1\. Task \S+ \d+ tokens · \d+ ms.*2\. Judge", trace)
    assert any("Cost against reach" in text and f"{run.gain:+.3f}" in text for text in pages.values())
    assert "Score, with fresh calls" in pages["/agent/monitoring?name=test"]
    assert {client.get(path).status_code for path in ("/runs/none", "/experiments/none", "/projects/none", "/no")} == {
        404
    }


def test_a_page_says_that_the_archive_is_away_and_hides_its_password(on_postgres, model, monkeypatch):
    monkeypatch.setattr(app, "_PATIENCE_SECONDS", 0.05)
    with running_ui(models=[model]) as url, httpx.Client(base_url=url, trust_env=False) as client:
        on_postgres.stop()
        away = client.get("/")
        assert (away.status_code, "the server is running" in away.text, PASSWORD in away.text) == (503, True, False)
        on_postgres.start()
        assert client.get("/").status_code == 200


def test_a_missing_extra_names_the_fix(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_multipart", None)
    status, _, errors = cli("ui")
    assert (status, "pip install '.[ui]'" in errors) == (2, True)
