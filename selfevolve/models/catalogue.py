"""What DSPy's bundled catalogue says of a model's ways, by the model's name."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from dspy.clients import model_metadata

from selfevolve.models.spec import LOCAL_PREFIX

_OPENAI_REASONING = re.compile(r"(^|/)(ft:)?(o[1-9](-|$)|gpt-[5-9](\.\d+)*(?!-chat)(-|$))", re.IGNORECASE)


@cache
def entry(model: str) -> Mapping[str, Any]:
    if model.startswith(LOCAL_PREFIX):
        return {}
    provider, prefixed, name = model.partition("/")
    if not prefixed:
        provider, name = model_metadata._load().get(model, {}).get("litellm_provider", "openai"), model
    return model_metadata.model_info(provider, name)  # type: ignore[no-any-return]


@cache
def is_openai_reasoner(model: str) -> bool:
    """DSPy's own test knows no family after GPT-5."""
    return not model.startswith(LOCAL_PREFIX) and bool(_OPENAI_REASONING.search(model))


def is_claude(model: str) -> bool:
    return "claude" in model or model.startswith("anthropic/")


def thinks_unasked(model: str) -> bool:
    if is_claude(model):
        return bool(entry(model).get("thinking_on_by_default") or entry(model).get("thinking_always_on"))
    return is_openai_reasoner(model) or bool(entry(model).get("supports_reasoning"))


@cache
def searches(model: str) -> bool:
    return bool(re.search(r"-search-(preview|api)|deep-research|:online$|^perplexity/sonar", model))


@cache
def is_openai_lookalike(model: str) -> bool:
    """Whether the name says `openai/` only for the wire format."""
    is_listed = "input_cost_per_token" in entry(model) or is_openai_reasoner(model)
    return model.startswith("openai/") and not is_listed
