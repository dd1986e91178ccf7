"""Outside an experiment, a model that we made still sends its requests as it did when it was scored."""

import asyncio
from functools import cache, wraps
from typing import Any

import dspy
from dspy._vendor.lm15.serde import response_from_dict
from dspy.clients import execution

from selfevolve.core.errors import Failed
from selfevolve.models.adapters import spec_of
from selfevolve.models.engines import engine_for
from selfevolve.models.exchange import Exchange


class _AsScored:
    """Stands in for the engine, so that retries, history and usage stay DSPy's."""

    def __init__(self, exchange: Exchange, *, awaited: bool) -> None:
        self._exchange, self._awaited = exchange, awaited

    def complete(self, request: Any) -> Any:
        return asyncio.to_thread(self._complete, request) if self._awaited else self._complete(request)

    def _complete(self, request: Any) -> Any:
        try:
            return response_from_dict(self._exchange.reply_to(request))
        except Failed as reason:
            raise dspy.LMError(str(reason)) from None


@cache
def install() -> None:
    usual = execution._engine

    @wraps(usual)
    def choose(lm: Any, prepared: Any, asynchronous: bool) -> Any:
        if spec_of(lm) is None or not isinstance(lm.engine, str) or dspy.settings.send_stream is not None:
            return usual(lm, prepared, asynchronous)
        engine, provider = engine_for(lm, prepared, prepared.request)
        return _AsScored(Exchange(lm, engine, provider), awaited=asynchronous), provider

    execution._engine = choose
