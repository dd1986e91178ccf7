"""Finds the engine that sends a request. DSPy does that anew for every call; here it is done once for each kind."""

import threading
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies
from weakref import WeakKeyDictionary

from dspy import lm15
from dspy.clients import execution
from dspy.clients.engines import LM15Engine
from dspy.clients.errors import error_boundary

_MOST_KINDS = 256
_MOST_CONNECTIONS = 10_000  # The meter limits the calls in flight. DSPy's own 100 would undercut it.

_tuning = threading.Lock()
_chosen: WeakKeyDictionary[Any, dict[object, tuple[Any, str | None]]] = WeakKeyDictionary()


def engine_for(lm: Any, prepared: Any, request: Any) -> tuple[Any, str | None]:
    """With the provider's name. To learn whether its own client can send a request, DSPy builds the whole of it."""
    is_text = all(part.type == "text" for message in request.messages for part in message.parts)
    if prepared.options or request.tools or not is_text or not isinstance(lm.engine, str):
        return _choose(lm, prepared, request)
    kind = (
        repr(request.config),
        repr(lm.kwargs),
        type(request.system),
        *(message.role for message in request.messages),
    )
    chosen = _chosen.setdefault(lm, {})
    if (found := chosen.get(kind)) is None:
        if len(chosen) > _MOST_KINDS:
            chosen.clear()
        found = chosen[kind] = _choose(lm, prepared, request)
    return found


def _choose(lm: Any, prepared: Any, request: Any) -> tuple[Any, str | None]:
    with error_boundary(lm.model):
        engine, provider = execution._select_engine(lm, replace(prepared, request=request), False)
    with _tuning:
        if isinstance(engine, LM15Engine) and not hasattr(engine, "selfevolve_tuned"):
            _tune(engine)
    return engine, provider


def _tune(engine: Any) -> None:
    addresses = dict(engine.config.base_urls or {})
    if "ollama" in addresses and not urlsplit(addresses["ollama"]).path.strip("/"):
        # LiteLLM wants the address bare, and DSPy does not add this.
        addresses["ollama"] = f"{addresses['ollama'].rstrip('/')}/v1"
    engine.config = replace(engine.config, base_urls=addresses or None, max_connections=_MOST_CONNECTIONS)
    engine.router, engine._providers = lm15.LMRouter(engine.config), {}
    # It would search the whole environment for a proxy on every call.
    engine.router._shared_transport()._trust_env = bool(getproxies().keys() - {"no"})
    engine.selfevolve_tuned = True
