"""Makes a `dspy.LM` from a spec, and works out where an LM's calls go."""

import os
from typing import Any, Literal, NamedTuple

import dspy
from dspy import lm15
from dspy.clients.backend_selection import select_backend

from selfevolve.core.errors import InputError
from selfevolve.models import catalogue
from selfevolve.models.local import local_engine
from selfevolve.models.redaction import remember_secrets
from selfevolve.models.spec import LOCAL_PREFIX, ModelSpec

Role = Literal["task", "proposer", "judge"]

_TEMPERATURES: dict[Role, float] = {"task": 0.0, "proposer": 0.7, "judge": 0.0}
_LOCAL_MAX_TOKENS = 256
_THINKING_MAX_TOKENS = 16_000  # Thoughts count towards the limit, and come before the answer.
_USUAL_TIMEOUT = 600  # seconds; DSPy's and LiteLLM's own
_SLOWEST_TOKENS_A_SECOND = 10


def has_fixed_temperature(model: str) -> bool:
    return catalogue.is_openai_reasoner(model) or catalogue.entry(model).get("supports_sampling_params") is False


def default_max_tokens(model: str, role: Role, *, thinking: bool = False) -> int:
    """Every call needs a limit, or it has no worst case to reserve."""
    usual = 4096 if role == "proposer" else 2048
    wanted = _THINKING_MAX_TOKENS if thinking or catalogue.thinks_unasked(model) else usual
    return min(wanted, int(catalogue.entry(model).get("max_output_tokens") or wanted))


def _is_told_to_think(spec: ModelSpec) -> bool:
    thinking = spec.parameters.get("thinking") or spec.parameters.get("reasoning")
    level = thinking.get("type") or thinking.get("effort") if isinstance(thinking, dict) else None
    return (level or spec.parameters.get("reasoning_effort")) not in (None, "none", "disabled")


def _patience(spec: ModelSpec, max_tokens: int) -> dict[str, float]:
    """No byte of a reply comes until all of it is written, and a call that is given up too soon is still billed."""
    seconds = max_tokens / _SLOWEST_TOKENS_A_SECOND
    is_remote = not spec.is_local and isinstance(getattr(spec.given_lm, "engine", "auto"), str)
    return {"timeout": seconds} if is_remote and seconds > _USUAL_TIMEOUT and "timeout" not in spec.parameters else {}


def connect(spec: ModelSpec, role: Role = "task") -> Any:
    """Makes no call, and needs neither key nor weights."""
    temperature = spec.temperature
    if temperature is None and not has_fixed_temperature(spec.model):
        temperature = _TEMPERATURES[role]
    hosted_limit = default_max_tokens(spec.model, role, thinking=_is_told_to_think(spec))
    max_tokens = spec.max_tokens or spec.parameters.get("max_completion_tokens")
    max_tokens = max_tokens or (_LOCAL_MAX_TOKENS if spec.is_local else hosted_limit)
    options = {key: value for key, value in spec.parameters.items() if key != "max_completion_tokens"}
    if spec.given_lm is not None:
        ours = dict.fromkeys(
            ["max_completion_tokens", "price", "adapter", "concurrency", "retries"]
        )  # None removes a key
        lm = spec.given_lm.copy(temperature=temperature, max_tokens=max_tokens, **ours, **_patience(spec, max_tokens))
    else:
        try:
            options = {"cache": False, **connection(spec), **_patience(spec, max_tokens), **options}
            lm = dspy.LM(spec.model, temperature=temperature, max_tokens=max_tokens, **options)
        except (dspy.LMError, TypeError, ValueError) as error:
            raise InputError(f"The model {spec.model!r} cannot be used: {error}") from error
    remember_secrets(lm.kwargs)
    lm.selfevolve_spec = spec.model_copy(update={"temperature": temperature, "max_tokens": max_tokens})
    return lm


def connection(spec: ModelSpec) -> dict[str, Any]:
    if spec.is_local:
        return {"engine": local_engine(spec.model.removeprefix(LOCAL_PREFIX), spec.context), "model_type": "chat"}
    options: dict[str, Any] = {}
    if spec.api_base is not None:
        # Without a key of its own, DSPy would send this server the key that is meant for the provider.
        options = {"api_base": spec.api_base, "model_type": "chat", "api_key": "no-key"}
    if spec.api_key_env and (key := os.environ.get(spec.api_key_env, "").strip()):
        options["api_key"] = key
    return options


class Route(NamedTuple):
    endpoint: str
    provider: str
    model: str


def route(lm: Any) -> Route:
    provider, _, model = lm.model.partition("/")
    model = model or provider
    if not isinstance(lm.engine, str):
        return Route(getattr(lm.engine, "endpoint", type(lm.engine).__qualname__), provider, model)
    selection = select_backend(lm)
    if selection.resolution is not None:
        provider, model = selection.resolution.provider, selection.resolution.model
    address = selection.clients.get("api_base") or selection.clients.get("base_url")
    return Route(str(address or provider).rstrip("/"), provider, model)


def missing_key(lm: Any, spec: ModelSpec | None) -> str | None:
    """A message if calls to this model would have no key."""
    names: list[str] = []
    if spec is not None and spec.api_key_env:
        names = [] if os.environ.get(spec.api_key_env, "").strip() else [spec.api_key_env]
    elif isinstance(lm.engine, str) and not lm.kwargs.get("api_key"):
        selection = select_backend(lm)
        if selection.native and "api_key" not in selection.clients:
            try:
                lm15.LMRouter(lm15.RouterConfig()).lm(f"{selection.resolution.provider}:{selection.resolution.model}")
            except lm15.NotConfiguredError as error:
                names = list(error.env_keys)
        elif not selection.native:
            import litellm

            names = litellm.validate_environment(lm.model)["missing_keys"]
    return f"The model {lm.model!r} needs a key: set the environment variable {' or '.join(names)}." if names else None
