"""Finds the engine that sends a request. DSPy does that anew for every call; here it is done once for each kind."""

from dataclasses import replace
from typing import Any
from urllib.request import getproxies
from weakref import WeakKeyDictionary

from dspy.clients import execution
from dspy.clients.engines import LM15Engine

_MOST_KINDS = 256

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
    engine, provider = execution._engine(lm, replace(prepared, request=request), False)
    if isinstance(engine, LM15Engine) and not hasattr(engine, "selfevolve_tuned"):
        engine.selfevolve_tuned = True
        # It would search the whole environment for a proxy on every call.
        engine.router._shared_transport()._trust_env = bool(getproxies().keys() - {"no"})
    return engine, provider
