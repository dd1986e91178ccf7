"""Prices from DSPy's bundled catalogue."""

import math
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple, Self

from dspy.clients import model_metadata
from dspy.clients.costs import estimate_cost
from dspy.lm15 import Config, Message, Request, Response, Usage

from selfevolve.models.spec import Price

# Some models cost more on long prompts. None changes its price below this length.
_SHORT_PROMPT = 32_000
_CACHE_LIFETIMES = ("", "_above_1hr", "_above_12hr")
_TIER_NAMES = {"fast": "priority", "standard_only": "standard"}


class Terms(NamedTuple):
    """What changes a call's rates, besides its length."""

    service_tier: str | None = None
    long_cache: bool = False
    surcharges: tuple[str, ...] = ()  # Anthropic's `speed` and `inference_geo`

    @classmethod
    def of(cls, config: Config) -> Self:
        options = config.extensions or {}
        surcharges = tuple(str(options[name]) for name in ("speed", "inference_geo") if name in options)
        return cls(config.service_tier, config.cache is not None and config.cache.retention == "long", surcharges)


STANDARD = Terms()


def listed_price(provider: str, model: str, input_tokens: int = 0, terms: Terms = STANDARD) -> Price | None:
    size = 1000 if input_tokens <= _SHORT_PROMPT else math.ceil(input_tokens / 1000) * 1000
    return _probe(provider, model, size, terms)


@cache
def _probe(provider: str, model: str, size: int, terms: Terms) -> Price | None:
    """Reads the rates off DSPy's estimate, which knows tiers and price changes but is too slow to ask on each call."""
    listed = model_metadata.model_info(provider, model)
    factor = math.prod(listed.get("provider_specific_entry", {}).get(name, 1) for name in terms.surcharges)
    service_tier = _TIER_NAMES.get(terms.service_tier or "", terms.service_tier)
    request = Request(model=model, messages=(Message.user("."),), config=Config(service_tier=service_tier))

    def bill(output_tokens: int = 0, **counts: int) -> float | None:
        usage = Usage(input_tokens=size, output_tokens=output_tokens, **counts)
        response = Response(id=None, model=model, message=Message.assistant("."), finish_reason="stop", usage=usage)
        usd, _ = estimate_cost(response, provider=provider, requested_model=model, request=request)
        return None if usd is None else round(usd * factor * 1e6 / size, 9)

    prompt, with_output = bill(), bill(size)
    if prompt is None or with_output is None:
        return None
    dearest_output = max(with_output, bill(size, reasoning_tokens=size) or 0)
    write = bill(cache_write_tokens=size)
    brief, *lasting = (listed.get(f"cache_creation_input_token_cost{time}") for time in _CACHE_LIFETIMES)
    if terms.long_cache and write and brief:
        write *= max(rate or brief for rate in lasting) / brief
    return Price(
        input=prompt,
        output=round(dearest_output - prompt, 9),
        cached_input=bill(cache_read_tokens=size),
        cache_write=write,
    )


def listed_embedding_price(provider: str, model: str) -> Price | None:
    rate = model_metadata.rate(model_metadata.model_info(provider, model), "input_cost_per_token")
    return None if rate is None else Price(input=rate * 1e6, output=0)


def unpriced(name: str) -> str:
    """The message for a model without a price, which is most often a misspelt one."""
    listed = {
        key if key.startswith(f"{entry.get('litellm_provider')}/") else f"{entry.get('litellm_provider')}/{key}"
        for key, entry in model_metadata._load().items()
        if entry.get("mode") == "chat"
    }
    nearest = get_close_matches(name, sorted(listed), n=1, cutoff=0.8)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return (
        f"No price is known for the model {name!r}.{hint} Give it `price: {{input: ..., output: ...}}` in dollars per "
        f"million tokens, or `price: free`. For a `dspy.LM` object, put that under `prices`, by the model's name."
    )
