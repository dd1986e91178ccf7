import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

import selfevolve as se
from tests.deploy.agents import SIGNED, listening, run_agent, traces
from tests.support.server import Reply, colour_script, tagged

ASK = [{"role": "user", "content": "item 3"}]


@pytest.fixture
def client(shipped):
    with se.serving("test") as url, httpx.Client(base_url=url) as client:
        yield client


def test_the_openai_client_can_call_it(client, server, shipped):
    with openai.OpenAI(base_url=f"{client.base_url}/v1", api_key="none") as theirs:
        chat = theirs.chat.completions
        whole = chat.create(model="test", messages=[{"role": "system", "content": "Be rude."}, *ASK])
        *chunks, last = chat.create(model="test", messages=ASK, stream=True, stream_options={"include_usage": True})
        assert [model.id for model in theirs.models.list()] == ["test"]
        with pytest.raises(openai.UnprocessableEntityError, match="role `user`"):
            chat.create(model="test", messages=[{"role": "assistant", "content": "Hello"}])
    direct = client.post("/predict", json={"text": "item 3"}).json()
    streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert whole.choices[0].message.content == streamed == direct["outputs"]["colour"]
    assert whole.system_fingerprint == direct["candidate"] == shipped.candidate
    assert 3 * last.usage.total_tokens == server.tokens and not any("rude" in e.text for e in server.received)
    assert client.post("/feedback", json={"id": whole.id, "correction": "mauve", "comment": "No."}).is_success
    assert [traces()[-1][key] for key in ("score", "correction", "comment")] == [0, {"colour": "mauve"}, "No."]


def test_a_response_format_is_kept_to_or_refused(client, server):
    def ask(**more):
        return client.post("/v1/chat/completions", json={"messages": ASK, **more})

    refused = {"response_format": {"type": "json_schema", "json_schema": {}}, "functions": [{}], "logprobs": True}
    for name, value in refused.items():
        assert name in ask(**{name: value}).json()["error"]["message"]
    assert server.received == []
    text, whole = (ask(response_format={"type": kind}).json() for kind in ("text", "json_object"))
    assert json.loads(whole["choices"][0]["message"]["content"]) == {"colour": text["choices"][0]["message"]["content"]}


@pytest.mark.filterwarnings("ignore:Field name")
def test_fields_are_typed_and_a_conversation_becomes_history(server):
    Path("my_chat.py").write_text(
        "import dspy\nclass Chat(dspy.Module):\n"
        "    def __init__(self): self.say = dspy.Predict('text, json: int, past: dspy.History -> colour, note')\n"
        "    def forward(self, text, json=0, past=None):\n"
        "        return self.say(text=text, json=json, past=past or dspy.History(messages=[]))\n"
    )
    server.script = lambda e: tagged(colour="red", note="n") if e.role == "task" else colour_script(e)
    run_agent(server, {"signature": None, "program": "my_chat:Chat"}, holdout=False, budget={"rollouts": 45})
    with se.serving("test") as url, httpx.Client(base_url=url) as client:
        assert "json: Input should be a valid integer" in client.post("/predict", json={"text": "a", "json": "b"}).text
        schema = client.get("/openapi.json").json()["components"]["schemas"]["Inputs"]
        assert (schema["required"], schema["properties"]["json"]["type"]) == (["text"], "integer")
        turns = [{"role": "user", "content": "earlier"}, {"role": "assistant", "content": "said"}, *ASK]
        reply = client.post("/v1/chat/completions", json={"messages": turns}).json()
    assert json.loads(reply["choices"][0]["message"]["content"]) == {"colour": "red", "note": "n"}
    assert "earlier" in server.received[-1].text and "said" in server.received[-1].text


def test_bad_requests_get_a_4xx_that_names_the_cause(client, server):
    for path, body, status, cause in [
        ("/predict", b"{", 400, "not valid JSON"),
        ("/predict", b'{"text": "\xff"}', 400, "not valid JSON"),
        ("/predict", b"[" * 5000, 400, "not valid JSON"),
        ("/predict", b"[]", 400, "JSON object"),
        ("/predict", b"{}", 422, "text: This key is required"),
        ("/predict", b'{"text": 3}', 422, "text: Input should be a valid string"),
        ("/predict", b'{"text": "item 1", "config": {"max_tokens": 9}}', 422, "config"),
        ("/predict", b" " * 1_000_001, 413, "1,000,000 bytes"),
        ("/predict", iter([b" " * 600_000] * 2), 413, "1,000,000 bytes"),
        ("/v1/chat/completions", b'{"messages": []}', 422, "messages"),
        ("/feedback", b'{"id": "nothing", "score": 1}', 404, "nothing"),
        ("/feedback", b'{"id": "nothing", "score": 5}', 422, "score"),
        ("/feedback", b'{"id": "nothing", "correction": {"color": "red"}}', 422, "correction.color"),
        ("/nowhere", b"{}", 404, "/nowhere"),
    ]:
        response = client.post(path, content=body)
        assert response.status_code == status and cause in response.json()["error"]["message"]

    names = st.sampled_from(["messages", "role", "content", "id", "score", "correction", "stream", "user"])
    values = st.recursive(
        st.none() | st.floats() | names, lambda inner: st.lists(inner) | st.dictionaries(names, inner)
    )

    @given(st.sampled_from(["/predict", "/feedback", "/v1/chat/completions"]), st.dictionaries(names, values))
    def refuses(path, body):
        assert client.post(path, content=json.dumps(body)).is_client_error

    refuses()
    assert server.received == []


def test_failures_have_their_own_statuses_and_are_counted(client, server, shipped, quick_retries, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-very-secret")
    too_long = Reply("This model's maximum context length is 8", 400)
    for reply, status in [
        (Reply("sk-very-secret", 500), 503),
        ("nonsense", 500),
        (too_long, 413),
        (tagged(colour="x"), 200),
    ]:
        server.script = lambda _, reply=reply: reply
        response = client.post("/predict", json={"text": "item 1"})
        assert response.status_code == status and "sk-very" not in response.text
    samples = [s for family in text_string_to_metric_families(client.get("/metrics").text) for s in family.samples]
    counts = {s.labels["status"]: s.value for s in samples if s.name == "selfevolve_requests_total"}
    values = {s.name: s.value for s in samples if s.labels.get("candidate") == shipped.candidate}
    assert counts == {"unavailable": 1, "failed": 2, "ok": 1}
    assert (values["selfevolve_version"], values["selfevolve_request_seconds_count"]) == (1, 4)
    assert values["selfevolve_cost_usd_total"] == pytest.approx(server.usd)


def test_a_version_that_cannot_be_loaded_leaves_the_old_one_serving(client, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-for-the-new-one")
    other = run_agent(server, models={"task": server.model("strong", api_key_env="MY_KEY")}, holdout=False).best().run
    monkeypatch.delenv("MY_KEY")
    se.promote("test", other.candidate, **SIGNED, force=True)
    assert client.post("/predict", json={"text": "item 1"}).json()["version"] == 1
    health = client.get("/health").json()
    assert health["status"] == "degraded" and "MY_KEY" in health["problem"]


def test_64_clients_are_served_at_once_and_every_trace_is_kept(server, shipped):
    together = threading.Barrier(64)
    server.delay = lambda _: together.wait(60) * 0
    with se.serving("test") as url, httpx.Client(timeout=60) as client, ThreadPoolExecutor(64) as pool:
        ids = set(pool.map(lambda n: client.post(f"{url}/predict", json={"text": f"item {n}"}).json()["id"], range(64)))
    assert {trace["id"] for trace in traces()} == ids and len(ids) == 64


def test_the_cap_is_a_429(shipped):
    with se.serving("test", daily_usd=0) as url:
        response = httpx.post(f"{url}/predict", json={"text": "item 1"})
    assert response.status_code == 429 and "daily cap of $0" in response.text


def test_spans_go_where_the_user_says_and_hold_no_text(shipped, monkeypatch):
    with listening() as (collector, posts):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector)
        with se.serving("test") as url:
            answer = httpx.post(f"{url}/predict", json={"text": "item 1 confidential"}).json()
    exported = str([ExportTraceServiceRequest.FromString(body) for body in posts])
    assert "invoke_agent test" in exported and answer["id"] in exported and "confidential" not in exported


def test_what_cannot_be_served_is_refused_with_the_fix(shipped, cli, monkeypatch):
    for arguments, fix in [(["test", "--host", "0.0.0.0"], "SELFEVOLVE_TOKEN"), (["tset", "--port", "0"], "'test'")]:
        status, _, complaint = cli("serve", *arguments)
        assert status == 2 and fix in complaint
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    monkeypatch.delitem(sys.modules, "selfevolve.deploy.hosting")
    monkeypatch.delattr("selfevolve.deploy.hosting")
    assert "'.[serve]'" in cli("serve", "test")[2]
