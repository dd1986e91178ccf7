"""Sorts a provider's errors: try again, blame the program, or stop."""

import random
import re
import socket
import traceback
from collections.abc import Iterator
from itertools import takewhile

import dspy
from dspy.clients._http import finite_seconds, retry_after_seconds
from dspy.utils.exceptions import is_retryable_lm_error

from selfevolve.core.errors import Failed
from selfevolve.models.redaction import redact

LONGEST_WAIT = 30.0
_FIRST_WAIT = 0.25  # so that the usual ten retries outlast a limit that is counted by the minute
_GATEWAY_TIMEOUTS = (504, 524)
_PASSING_STATUSES = (408, 409, 429)
_NETWORK_LIBRARIES = ("http", "urllib", "requests", "aiohttp", "openai")
_NEVER_CONNECTED = ("ConnectError", "ConnectTimeout", "PoolTimeout", "ConnectionRefusedError", "gaierror")
_REPLY_LOST = ("ReadTimeout", "ReadError", "RemoteProtocolError", "JSONDecodeError")
_jitter = random.Random()


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


_TOO_LONG = _any_of(
    r"context_length_exceeded|maximum context length|exceeds the context (window|length)",  # OpenAI, vLLM, Ollama
    r"maximum model length|max_model_len",  # vLLM
    r"prompt is too long|exceed context limit|request_too_large",  # Anthropic
    r"input token count.* exceeds the maximum",  # Gemini
    r"exceed_context_size|exceeds the available context",  # llama.cpp
)
_FILTERED = _any_of(
    r"content[_ ](filter|policy|management)",
    r"flagged as potentially violating|bio_policy|policy_violation",  # OpenAI
)
_OUT_OF_QUOTA = _any_of(
    r"insufficient_quota|request too large for .* per min",  # OpenAI
    r"credit balance is too low|reached your .*API usage limits",  # Anthropic
    r"metric: \S+_per_day|, limit: 0\b",  # Gemini
)
_UNREAD_BY_LITELLM = _any_of(r"(error in|invalid) response object|response with no 'choices'")
_ASKED_WAIT = re.compile(r"(?:retry|try again) in ([\d.]*\d)(ms|s)\b")
# DSPy's clients for these take any error that speaks of tokens and a limit, a rate limit too, for an overflow.
_GUESSES_OVERFLOW = re.compile(r"anthropic|gemini|vertex")


def programs_fault(error: Exception) -> Exception | None:
    """The error to hand the program, if this very prompt was refused. Such a rollout scores zero."""
    if is_too_long(error):
        return dspy.ContextWindowExceededError(message=detail(error))  # type: ignore[no-any-return]
    if _may_be_the_prompt(error) and _FILTERED.search(_text(error)):
        return dspy.LMInvalidRequestError(message=detail(error))  # type: ignore[no-any-return]
    return None


def is_too_long(error: Exception) -> bool:
    guessed = _GUESSES_OVERFLOW.search(getattr(error, "provider", None) or "")
    named = isinstance(error, dspy.ContextWindowExceededError) and not guessed
    return _may_be_the_prompt(error) and bool(named or _status(error) == 413 or _TOO_LONG.search(_text(error)))


def _may_be_the_prompt(error: Exception) -> bool:
    by_status = _status(error) in (None, 200, 400, 413, 422)
    return isinstance(error, dspy.LMInvalidRequestError | dspy.LMServerError) and by_status and not _is_spent(error)


def _is_spent(error: Exception) -> bool:
    """Whether the account's credit or quota refuses the call, which waiting a minute will not mend."""
    return isinstance(error, dspy.LMBillingError) or bool(_OUT_OF_QUOTA.search(_text(error)))


def is_service_outage(error: BaseException) -> bool:
    """Whether a service that the program calls by itself, such as a retriever, was away.

    A time-out counts only if a network library reports it, since a program may put its own clock on a model's answer.
    """
    for cause in _causes(error):
        status = getattr(getattr(cause, "response", None), "status_code", None) or getattr(cause, "status", None)
        is_network = type(cause).__module__.startswith(_NETWORK_LIBRARIES)
        timed_out = "Timeout" in type(cause).__name__ or _has_cause(cause, TimeoutError)
        if is_network and (timed_out or status == 429 or (isinstance(status, int) and status >= 500)):
            return True
    return _has_cause(error, ConnectionError, socket.gaierror)


def is_passing(error: Exception) -> bool:
    status = _status(error) or 200
    # A reply that cannot be read, such as a proxy's error page, has no error class of its own.
    unreadable = type(error) in (dspy.LMProviderError, dspy.LMUnexpectedError) and _broke_in_reading(error)
    by_status = status in _PASSING_STATUSES or status >= 500 or (status == 200 and unreadable)
    by_kind = is_retryable_lm_error(error) or bool(_UNREAD_BY_LITELLM.search(str(error)))
    return (by_status or by_kind) and not _is_spent(error)


def may_be_billed(error: Exception) -> bool:
    """Whether the model may have done the work, for all we know."""
    if _was_caused_by(error, _NEVER_CONNECTED):
        return False
    if isinstance(error, dspy.LMConfigurationError | dspy.LMUnsupportedFeatureError | ImportError):
        return False
    return _status(error) in (None, 200, *_GATEWAY_TIMEOUTS) or _is_lost(error)


def _broke_in_reading(error: Exception) -> bool:
    """JSON of the wrong shape can make DSPy's reader raise anything."""
    frames = (frame for cause in _causes(error) for frame, _ in traceback.walk_tb(cause.__traceback__))
    return _has_cause(error, ValueError) or any(frame.f_code.co_name == "parse_response" for frame in frames)


def _is_lost(error: Exception) -> bool:
    """LiteLLM makes up a status for a reply that never came, or that it could not read."""
    unread = isinstance(error, dspy.LMTransportError) or bool(_UNREAD_BY_LITELLM.search(str(error)))
    return unread or _was_caused_by(error, _REPLY_LOST)


def wait_before_retry(error: Exception, attempt: int) -> float:
    backoff = min(LONGEST_WAIT, _FIRST_WAIT * 2.0 ** min(attempt, 20)) * _jitter.uniform(0.5, 1)
    return min(LONGEST_WAIT, max(backoff, _asked_wait(error) * _jitter.uniform(1, 1.2)))


def _asked_wait(error: Exception) -> float:
    if seconds := getattr(error, "retry_after", None):
        return float(seconds)
    for cause in _causes(error):  # Through an SDK, DSPy may not see the headers.
        headers = getattr(getattr(cause, "response", None), "headers", None) or {}
        if seconds := (finite_seconds(headers.get("retry-after-ms")) or 0) / 1000:
            return seconds
        if seconds := retry_after_seconds(headers.get("retry-after")):
            return float(seconds)
    # Gemini sends no header, and DSPy drops its RetryInfo, but the message repeats the delay.
    said = _ASKED_WAIT.search(_text(error))
    return (finite_seconds(said[1]) or 0) / (1000 if said[2] == "ms" else 1) if said else 0.0


def detail(error: Exception) -> str:
    return redact(getattr(error, "message", None) or str(error)).strip().split("\n")[0][:400]


def failure(error: Exception, model: str, attempts: int) -> Failed:
    said = detail(error)
    if _is_spent(error):
        return Failed(f"{model} is out of credit or quota ({said}). Mend that, and run again to go on from here.")
    if isinstance(error, dspy.LMAuthError) or _status(error) == 401:
        return Failed(f"The key for {model} was refused ({said}). Check the variable that `api_key_env` names.")
    if is_passing(error):
        return Failed(f"{model} is still unavailable after {attempts} tries ({said}). Run again to go on from here.")
    return Failed(f"{model} refused a call: {said}")


def _status(error: Exception) -> int | None:
    return getattr(error, "status", None)


def _text(error: Exception) -> str:
    return f"{getattr(error, 'provider_code', '')} {error}"


def _was_caused_by(error: BaseException, names: tuple[str, ...]) -> bool:
    """By name, since DSPy's transport and each SDK's have classes of their own."""
    # DSPy asks again while it handles a reply that it could not parse, and that error is no cause of this one.
    own = takewhile(lambda cause: not isinstance(cause, dspy.AdapterParseError), _causes(error))
    return any(type(cause).__name__ in names for cause in own)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def _has_cause(error: BaseException, *kinds: type[BaseException]) -> bool:
    return any(isinstance(cause, kinds) for cause in _causes(error))
