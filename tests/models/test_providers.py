"""Each provider's counts, limits and errors, in its own wire format."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import dspy
import pytest
from dspy import lm15

from selfevolve.core.budget import Account
from selfevolve.core.errors import Capped, Failed
from selfevolve.models import outages
from selfevolve.models.connect import connect
from selfevolve.models.limits import ProcessLimits
from selfevolve.models.meter import Meter
from selfevolve.models.roster import Roster
from selfevolve.models.session import Session, embed
from selfevolve.models.spec import ModelSpec
from tests.support.providers import Providers, Wire, answer_of, chat, gemini, messages, refusal, responses


class Client:
    """Asks one model through the meter, with two retries."""

    def __init__(self, settings, max_usd=100, concurrency=1):
        self.limits, self.account = ProcessLimits(max_usd), Account()
        roster = Roster({"task": ModelSpec.parse({"retries": 2, **settings})}, {}, concurrency)
        self.session = Session(Meter(None, self.limits, "experiment"), roster, "run", 0)

    def ask(self, prompt="Which colour?", **options):
        with self.session.calling("task", self.account):
            outputs = dspy.settings.lm(prompt, **options)
        return [output["text"] if isinstance(output, dict) else output for output in outputs]

    @property
    def reservations(self):
        """The bill, as a multiple of one call's worst case."""
        return self.limits.billed / self.account.largest_reservation.usd


@pytest.fixture
def mock():
    with Providers() as running:
        yield running


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The waits that were due, none of which is sat out."""
    due, wait = [], outages.wait_before_retry
    monkeypatch.setattr(outages, "wait_before_retry", lambda *arguments: due.append(wait(*arguments)) or 0)
    return due


def limit_in(body):
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    return {name: value for name, value in body.get("generationConfig", body).items() if name in names}


CACHED = {"prompt_tokens_details": {"cached_tokens": 40}}
WRITTEN = messages(cache_read_input_tokens=30, cache_creation_input_tokens=20)
AN_HOUR = {"prompt_cache": lm15.CacheConfig(retention="long")}


@pytest.mark.parametrize(
    ("provider", "settings", "options", "wire", "tokens", "millionths"),
    [
        ("openai", {}, {}, chat(details=CACHED), 110, 60 * 0.15 + 40 * 0.075 + 10 * 0.6),
        ("openai", {}, {"service_tier": "fast"}, chat(service_tier="priority"), 110, 100 * 0.25 + 10 * 1),
        ("openai", {}, {}, chat(service_tier="priority"), 110, 100 * 0.25 + 10 * 1),
        ("openai", {"temperature": 1}, {"n": 3}, chat(), 330, 3 * (100 * 0.15 + 10 * 0.6)),
        ("responses", {}, {}, responses(), 160, 60 * 1.25 + 40 * 0.125 + 60 * 10),
        ("responses", {"service_tier": "flex"}, {}, responses(), 160, (60 * 1.25 + 40 * 0.125 + 60 * 10) / 2),
        ("anthropic", {}, {}, WRITTEN, 160, 100 + 30 * 0.1 + 20 * 1.25 + 10 * 5),
        ("anthropic", {}, AN_HOUR, WRITTEN, 160, 100 + 30 * 0.1 + 20 * 2 + 10 * 5),
        ("anthropic", {"model": "anthropic/claude-opus-5"}, {"speed": "fast"}, messages(), 110, 2 * (500 + 250)),
        ("gemini", {}, {}, gemini(thoughtsTokenCount=50, cachedContentTokenCount=40), 160, 18 + 1.2 + 60 * 2.5),
        ("gemini", {}, {}, gemini("", "MAX_TOKENS", thoughtsTokenCount=50, candidatesTokenCount=0), 150, 30 + 125),
        ("gemini", {"model": "gemini/gemini-2.5-pro"}, {}, gemini(promptTokenCount=200_001), 200_011, 500_152.5),
        ("compatible", {}, {}, chat(usage=(100, 10, 160)), 160, 100 + 60 * 4),
        ("litellm", {}, {}, chat(usage=(100, 10, 160)), 160, 100 + 60 * 4),
        ("ollama", {}, {}, chat(details=CACHED, system_fingerprint="fp_ollama"), 110, 100 + 10 * 4),
    ],
)
def test_the_bill_is_the_providers(mock, provider, settings, options, wire, tokens, millionths):
    mock.says(wire)
    client = Client(mock.model(provider, **settings))
    client.ask(**options)
    assert (client.account.spent.tokens, client.limits.billed * 1e6) == (tokens, pytest.approx(millionths))


@pytest.mark.parametrize("provider", ["compatible", "litellm"])
@pytest.mark.parametrize("usage", [None, (0, 0, 0), (None, None, None), (0, 10, 10), (100, 0, 100)])
def test_a_reply_that_was_not_counted_is_billed_at_its_reservation(mock, provider, usage):
    mock.says(chat(usage=usage))
    client = Client(mock.model(provider))
    assert (client.ask(), client.reservations) == (["red"], 1)


@pytest.mark.parametrize(
    ("provider", "settings", "limit", "temperature"),
    [
        ("openai", {}, {"max_completion_tokens": 2048}, 0),
        ("openai", {"model": "openai/gpt-6-sol"}, {"max_completion_tokens": 16_000}, None),
        ("responses", {}, {"max_output_tokens": 16_000}, None),
        ("responses", {"model": "openai/computer-use-preview"}, {"max_output_tokens": 1024}, 0),
        ("anthropic", {}, {"max_tokens": 2048}, 0),
        ("anthropic", {"reasoning_effort": "high", "max_tokens": 100}, {"max_tokens": 16_484}, None),
        ("anthropic", {"thinking": {"type": "enabled", "budget_tokens": 4000}}, {"max_tokens": 16_000}, None),
        ("anthropic", {"model": "anthropic/claude-opus-4-7"}, {"max_tokens": 2048}, None),
        ("anthropic", {"model": "anthropic/claude-opus-5"}, {"max_tokens": 16_000}, None),
        ("gemini", {}, {"maxOutputTokens": 16_000}, 0),
        *((provider, {}, {"max_tokens": 2048}, 0) for provider in ("vllm", "ollama", "compatible", "litellm")),
    ],
)
def test_the_limit_is_sent_as_the_server_reads_it_and_is_reserved(mock, provider, settings, limit, temperature):
    client = Client(mock.model(provider, **settings))
    assert client.ask() == ["red"]
    (body,) = mock.received
    assert (limit_in(body), body.get("generationConfig", body).get("temperature")) == (limit, temperature)
    assert 0 < client.account.largest_reservation.tokens - sum(limit.values()) < 500


def test_a_gateways_alias_for_a_reasoning_model_gets_the_limit_by_its_new_name(mock):
    refused = refusal("openai", 400, "unsupported_parameter", "'max_tokens' is not supported with this model.")
    mock.script = lambda body: refused if "max_tokens" in body else chat()
    client = Client(mock.model("compatible"))
    assert client.ask() == client.ask("And this?") == ["red"]
    assert [*map(limit_in, mock.received)] == [{"max_tokens": 2048}, *[{"max_completion_tokens": 2048}] * 2]


@pytest.mark.parametrize("provider", ["vllm", "litellm"])
@pytest.mark.parametrize(
    "wording",
    [
        "This model's maximum context length is 1000 tokens. However, you requested {0} output tokens and your prompt",
        "This model's maximum context length is 1000 tokens. However, you requested more ({0} in the completion).",
        "max_tokens={0} cannot be greater than max_model_len=1000.",
    ],
)
def test_max_tokens_gives_way_to_a_small_context_and_a_prompt_that_cannot_fit_fails(mock, provider, wording):
    def serve(body):
        fits = len(body["messages"][0]["content"]) + body["max_tokens"] <= 1000
        return chat() if fits else refusal("vllm", 400, "BadRequestError", wording.format(body["max_tokens"]))

    mock.script, client = serve, Client(mock.model(provider))
    assert (client.ask(), mock.received[-1]["max_tokens"]) == (["red"], 512)
    with pytest.raises(dspy.ContextWindowExceededError):
        client.ask("x" * 1000)
    assert client.limits.billed * 1e6 == pytest.approx(100 + 10 * 4)


def test_a_prompt_that_ollama_cut_short_stops_the_run(mock):
    mock.says(chat(usage=(2050, 10, 2060), system_fingerprint="fp_ollama"))
    client = Client(mock.model("ollama"))
    assert client.ask("word " * 1500) == ["red"]
    with pytest.raises(Failed, match=r"2050 tokens of a prompt of 5000 words.*OLLAMA_CONTEXT_LENGTH"):
        client.ask("word " * 5000)


@pytest.mark.parametrize(
    ("provider", "settings", "options"),
    [
        ("responses", {}, {"tools": [{"type": "web_search"}]}),
        ("openai", {}, {"web_search_options": {}}),
        ("openai", {"model": "openai/gpt-4o-search-preview"}, {}),
    ],
)
def test_a_tool_that_the_provider_runs_has_no_worst_case_and_is_refused(mock, provider, settings, options):
    with pytest.raises(Failed, match="max_usd"):
        Client(mock.model(provider, **settings)).ask(**options)
    assert not mock.received


def test_a_linked_document_may_fill_the_context(mock):
    client = Client(mock.model("anthropic"), max_usd=0.2)
    message = lm15.Message.user([lm15.DocumentPart(media_type="application/pdf", url="http://127.0.0.1/a.pdf")])
    with pytest.raises(Capped, match=r"could cost \$0\.26"):
        client.ask(lm15.Request(model="anthropic/claude-haiku-4-5", messages=(message,)))


BY_THE_MINUTE = "This request would exceed the rate limit for your organization of 20,000 input tokens per minute."
QUOTA = "You exceeded your current quota.\n* Quota exceeded for metric: generativelanguage.googleapis.com/generate_{}"
TOKEN_QUOTA = QUOTA.format("content_paid_tier_input_token_count, limit: 1000000\nPlease retry in 12.5s.")
LOST = [
    Wire(status=None),
    Wire("<html>Bad gateway</html>"),
    Wire({}),
    Wire({"error": "upstream failed"}),
    Wire("", 504),
]


@pytest.mark.parametrize(
    ("provider", "wire", "is_billed"),
    [
        ("openai", refusal("openai", 429, "rate_limit_exceeded", "Rate limit reached on tokens per min (TPM)."), False),
        ("openai", refusal("openai", 408, None, "Request timed out."), False),
        ("openai", refusal("openai", 409, None, "Conflict."), False),
        ("responses", responses("", status="failed", error={"code": "server_error", "message": "Failed."}), True),
        ("responses", responses("re", status="cancelled"), True),
        ("anthropic", refusal("anthropic", 429, "rate_limit_error", BY_THE_MINUTE), False),
        ("anthropic", refusal("anthropic", 529, "overloaded_error", "Overloaded"), False),
        ("anthropic", refusal("anthropic", 200, "overloaded_error", "Overloaded"), True),
        ("gemini", refusal("gemini", 429, "RESOURCE_EXHAUSTED", TOKEN_QUOTA), False),
        ("gemini", refusal("gemini", 503, "UNAVAILABLE", "The model is overloaded."), False),
        ("gemini", refusal("gemini", 504, "DEADLINE_EXCEEDED", "The request took too long."), True),
        ("gemini", gemini("", "OTHER"), True),
        ("vllm", chat("re", "abort"), True),
        ("compatible", chat("re", "error"), True),
        ("compatible", refusal("vllm", 503, "unavailable_error", "Loading model"), False),
        ("compatible", refusal("vllm", 500, "server_error", "Context size has been exceeded."), False),
        ("ollama", chat("", None, (0, 0, 0)), True),
        ("litellm", chat("re", "abort"), True),
        ("litellm", refusal("openai", 503, None, "Busy."), False),
        *((provider, wire, True) for provider in ("openai", "anthropic", "gemini", "litellm") for wire in LOST),
    ],
)
def test_an_outage_is_tried_again_by_the_meter_alone_and_then_stops_the_run(mock, provider, wire, is_billed):
    mock.says(wire)
    client = Client(mock.model(provider))
    with pytest.raises(Failed, match="unavailable after 3 tries"):
        client.ask()
    assert (len(mock.received), client.reservations) == (3, pytest.approx(3 * is_billed))


@pytest.mark.parametrize(
    ("provider", "status", "kind", "message", "said"),
    [
        ("openai", 429, "insufficient_quota", "You exceeded your current quota.", "out of credit"),
        ("litellm", 429, "insufficient_quota", "You exceeded your current quota.", "out of credit"),
        ("openai", 429, "rate_limit_exceeded", "Request too large for gpt-4o-mini on tokens per min (TPM)", "quota"),
        ("compatible", 413, "rate_limit_exceeded", "Request too large for model `m` on tokens per minute", "quota"),
        ("anthropic", 400, "invalid_request_error", "Your credit balance is too low to access the API.", "credit"),
        ("anthropic", 400, "invalid_request_error", "You have reached your specified API usage limits.", "out of"),
        ("anthropic", 429, "rate_limit_error", "You have reached your API usage limits: your organization", "out of"),
        ("anthropic", 400, "invalid_request_error", "max_tokens: 99999 exceeds the model's limit", "refused a call"),
        ("gemini", 429, "RESOURCE_EXHAUSTED", QUOTA.format("requests_per_model_per_day, limit: 250"), "out of"),
        ("gemini", 429, "RESOURCE_EXHAUSTED", QUOTA.format("content_input_token_count, limit: 0, model"), "out of"),
        ("openai", 400, "unknown_parameter", "Unknown parameter: 'retry_policy'.", "refused a call"),
        ("vllm", 422, "UnprocessableEntityError", "Extra inputs are not permitted", "refused a call"),
    ],
)
def test_what_waiting_cannot_mend_stops_the_run_at_once(mock, provider, status, kind, message, said):
    mock.says(refusal(provider, status, kind, message))
    client = Client(mock.model(provider))
    with pytest.raises(Failed, match=said):
        client.ask()
    assert (len(mock.received), client.limits.billed) == (1, 0)


@pytest.mark.parametrize(
    ("provider", "status", "kind", "message"),
    [
        ("openai", 400, "context_length_exceeded", "Input tokens exceed the configured limit of 128000 tokens."),
        ("responses", 400, "context_length_exceeded", "Your input exceeds the context window of this model."),
        ("responses", 400, "invalid_prompt", "Your prompt was flagged as potentially violating our usage policy."),
        ("openai", 400, "content_filter", "The response was filtered."),
        ("anthropic", 400, "invalid_request_error", "prompt is too long: 210000 tokens > 200000 maximum"),
        ("anthropic", 400, "invalid_request_error", "Output blocked by content filtering policy"),
        ("anthropic", 413, "request_too_large", "Request exceeds the maximum size"),
        ("gemini", 400, "INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum number of tokens"),
        ("vllm", 400, "BadRequestError", "The decoder prompt (length 5000) is longer than the maximum model length"),
        ("vllm", 400, "exceed_context_size_error", "request (431 tokens) exceeds the available context size"),
        ("litellm", 400, "exceed_context_size_error", "request (431 tokens) exceeds the available context size"),
    ],
)
def test_a_refusal_of_this_prompt_is_the_programs_failure(mock, provider, status, kind, message):
    mock.says(refusal(provider, status, kind, message), answer_of(provider))
    client = Client(mock.model(provider))
    with pytest.raises(dspy.LMInvalidRequestError):
        client.ask()
    assert (client.limits.billed, client.ask("Another?")) == (0, ["red"])


@pytest.mark.parametrize(
    ("provider", "wire", "failure"),
    [
        ("openai", chat("<colour>red</colour>", "content_filter"), dspy.LMInvalidRequestError),
        ("anthropic", messages("I", "refusal"), dspy.LMInvalidRequestError),
        ("gemini", Wire({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), dspy.LMInvalidRequestError),
        ("gemini", gemini("", "RECITATION"), dspy.LMInvalidRequestError),
        ("gemini", gemini("", "MALFORMED_FUNCTION_CALL"), dspy.AdapterParseError),
        (
            "vllm",
            refusal("vllm", 500, "server_error", "Failed to parse input at pos 22: \ufffd"),
            dspy.AdapterParseError,
        ),
    ],
)
def test_a_blocked_or_garbled_reply_is_the_programs_failure_and_is_paid_for(mock, provider, wire, failure):
    mock.says(wire)
    client = Client(mock.model(provider))
    with pytest.raises(failure), client.session.calling("task", client.account):
        dspy.Predict("text -> colour")(text="a rose")
    assert client.account.calls == len(mock.received)
    assert client.limits.billed == pytest.approx(client.account.spent.usd) != 0


def test_a_rate_limit_on_the_second_try_at_parsing_is_not_billed(mock):
    class Strict(dspy.ChatAdapter):
        def parse(self, signature, completion):
            try:
                return json.loads(completion)
            except ValueError as error:
                raise dspy.AdapterParseError("Strict", signature, completion) from error

    mock.says(chat("red"), Wire("", 429))
    client = Client(mock.model("openai"))
    with pytest.raises(Failed), client.session.calling("task", client.account), dspy.context(adapter=Strict()):
        dspy.Predict("text -> colour")(text="a rose")
    assert len(mock.received) == 4
    assert client.limits.billed == pytest.approx(client.account.spent.usd)


def test_a_reply_that_is_all_thought_counts_as_cut_off(mock):
    mock.says(responses("", status="incomplete", incomplete_details={"reason": "max_output_tokens"}, output=[]))
    client = Client(mock.model("responses"))
    client.ask()
    assert (client.account.last_reply_cut_off, client.account.spent.tokens) == (True, 160)


@pytest.mark.parametrize(
    ("provider", "message", "headers"),
    [
        *((provider, "Slow down.", {"retry-after": "12.5"}) for provider in ("anthropic", "litellm")),
        *((provider, "Slow down.", {"retry-after-ms": "12500"}) for provider in ("openai", "litellm")),
        ("gemini", TOKEN_QUOTA, {}),
    ],
)
def test_the_wait_that_a_provider_asks_for_is_kept(mock, waits, provider, message, headers):
    mock.says(refusal(provider, 429, "RESOURCE_EXHAUSTED", message, headers), answer_of(provider))
    assert Client(mock.model(provider)).ask() == ["red"]
    assert 12.5 <= waits[0] <= 15


def test_the_usual_retries_outlast_a_limit_that_is_counted_by_the_minute(mock, waits, monkeypatch):
    monkeypatch.setattr(outages._jitter, "uniform", min)
    mock.says(Wire("", 429))
    with pytest.raises(Failed):
        Client(mock.model("vllm", retries=ModelSpec(model="any").retries)).ask()
    assert sum(waits) > 60


@pytest.mark.parametrize("provider", ["openai", "litellm"])
def test_a_hung_call_times_out_and_stays_on_the_bill(mock, provider):
    given_up = threading.Event()
    mock.script = lambda _: given_up.wait(30) and Wire(status=None)
    client = Client(mock.model(provider, timeout=0.05, retries=1))
    with pytest.raises(Failed, match="unavailable after 2 tries"):
        client.ask()
    given_up.set()
    assert client.reservations == pytest.approx(2)


def test_a_long_reply_is_given_the_time_that_it_needs(mock):
    patience = [
        connect(ModelSpec.parse(mock.model("responses", **one))).kwargs["timeout"] for one in ({}, {"timeout": 9})
    ]
    assert patience == [1600, 9]


@pytest.mark.parametrize("provider", ["openai", "litellm"])
def test_a_server_that_is_down_costs_nothing(provider):
    with Providers() as gone:
        client = Client(gone.model(provider))
    with pytest.raises(Failed, match="unavailable"):
        client.ask()
    assert client.limits.billed == 0


def test_dspys_pool_of_connections_does_not_undercut_the_concurrency(mock):
    all_in_flight = threading.Barrier(110, timeout=20)
    mock.script = lambda _: (all_in_flight.wait(), chat())[1]
    client = Client(mock.model("openai", retries=0), concurrency=110)
    with ThreadPoolExecutor(110) as pool:
        assert list(pool.map(client.ask, map(str, range(110)))) == [["red"]] * 110


@pytest.mark.parametrize(
    ("kind", "sent", "said"), [("insufficient_quota", 1, "out of credit"), ("rate_limit_exceeded", 3, "unavailable")]
)
def test_an_embedders_errors_are_sorted_alike(mock, waits, kind, sent, said):
    mock.says(refusal("openai", 429, kind, "No.", {"retry-after": "12"}))
    client, spec = Client(mock.model("openai")), ModelSpec.parse(mock.model("compatible", retries=2))
    with pytest.raises(Failed, match=said), client.session.calling("judge", client.account):
        embed(spec, ["a rose"])
    assert (len(mock.received), client.limits.billed) == (sent, 0)
    assert [wait >= 12 for wait in waits] == [True] * (sent - 1)
