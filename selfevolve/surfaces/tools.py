"""The tools that a module offers, their order and descriptions, and its caps on steps and tool calls."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import dspy
from pydantic import PositiveInt

from selfevolve.core.content import as_text, fields_as_text
from selfevolve.core.errors import unknown
from selfevolve.core.measurement import Rollout
from selfevolve.core.settings import Names, Settings
from selfevolve.models.tool_calls import SUBMIT, tool_calls_in
from selfevolve.surfaces.base import Brief, Surface, Variant, modules_in, predictor_of
from selfevolve.surfaces.kinds import failures
from selfevolve.surfaces.layers import Call, Proceed, set_layer
from selfevolve.surfaces.notes import checked, write_note

_WRITE = "Rewrite the tool's description, so that a model calls it when it should, with the right arguments."
_SMALL_TASK = "Say which requests the tool is for."
_SMALL_FORMS = [
    ("Is it going to rain in Oslo?", "Gives a forecast. Use it when the request is about rain, sun or temperature."),
    ("Wake me at six", "Sets an alarm. Use it when the request is about waking up or a reminder at some time."),
]


class Toolset(Settings):
    offered: Names  # in order
    descriptions: dict[str, str]
    max_steps: PositiveInt | None = None
    max_calls: PositiveInt | None = None


def _own_tools(module: Any) -> dict[str, Any]:
    """All that the module began with, offered or not."""
    tools = vars(module).get("all_tools", vars(module).get("tools"))
    listed = tools.values() if isinstance(tools, dict) else tools if isinstance(tools, list | tuple) else ()
    return {tool.name: tool for tool in listed if isinstance(tool, dspy.Tool) and tool.name != SUBMIT}


class Tools(Surface):
    """For `dspy.ReAct`, and any module whose `tools` is a list or dict of `dspy.Tool`s."""

    name: ClassVar[str] = "tools"

    def read(self, variant: Variant) -> dict[str, Any]:
        found = {}
        for name, module in modules_in(variant.program).items():
            if tools := _own_tools(module):
                plain = {"offered": [*tools], "descriptions": {key: tool.desc or "" for key, tool in tools.items()}}
                caps = {"max_steps": getattr(module, "max_iters", None), "max_calls": None}
                found[f"{self.name}:{name}"] = vars(module).get("toolset", plain | caps)
        return found

    def apply(self, variant: Variant, component: str, value: Any) -> None:
        module, toolset = modules_in(variant.program)[predictor_of(component)], Toolset.parse(value, self.name)
        tools = module.all_tools = _own_tools(module)
        for name in sorted(set(toolset.offered) - tools.keys()):
            raise unknown("tool", name, tools)
        offered = [tools[name].model_copy(update={"desc": toolset.descriptions.get(name)}) for name in toolset.offered]
        if isinstance(module.tools, dict):
            built_in = {name: tool for name, tool in module.tools.items() if name not in tools}
            module.tools = {tool.name: tool for tool in offered} | built_in
        else:
            module.tools = offered
        module.toolset = value
        if toolset.max_steps is not None:
            module.max_iters = toolset.max_steps
        for predictor in module.predictors():
            set_layer(predictor, self.name, partial(_restrict, toolset))

    def propose(self, brief: Brief) -> dict[str, Any]:
        toolset, rng, missed = Toolset.parse(brief.current), brief.rng, failures(brief.evidence)
        offered, names = list(toolset.offered), list(toolset.descriptions)
        useful = {name for rollout in brief.evidence if rollout not in missed for name in _called(rollout)}
        useful |= {name for example in brief.train for name in _named_in(example.labels, names)}
        wanted = [(name, r) for r in missed for name in _named_in(r.example.labels, names) if name not in _called(r)]
        misused = Counter(name for rollout in missed for name in _called(rollout) if name in offered)
        needless, luck = [name for name, _ in misused.most_common() if name not in useful], rng.random()
        name, rollout = rng.choice(
            wanted or [(n, r) for r in missed for n in _called(r) if n in offered] or [(rng.choice(names), None)]
        )
        changes: dict[str, Any]
        if needless and len(offered) > 1 and luck < 0.5:
            changes = {"offered": [other for other in offered if other != needless[0]]}
        elif luck > 0.9:
            cap = rng.choice(["max_steps", "max_calls"] if toolset.max_steps else ["max_calls"])
            changes = {cap: rng.choice([n for n in (1, 2, 3, 5, 10, 20) if n != getattr(toolset, cap)])}
        elif name not in offered or rollout is None or (luck > 0.7 and offered[0] != name):
            changes = {"offered": [name, *(other for other in offered if other != name)]}
        else:
            cases = [rollout, *(other for other in missed if other is not rollout)]
            changes = {"descriptions": toolset.descriptions | {name: _described(brief, name, toolset, cases)}}
        return {**brief.current, **changes}


def _described(brief: Brief, name: str, toolset: Toolset, cases: Sequence[Rollout]) -> str:
    current = toolset.descriptions[name]
    if brief.proposer.is_small:
        start = f"{' '.join(current.split()).partition(' Use it when')[0]} Use it when the request is about"
        request = fields_as_text(cases[0].example.inputs)[:240]
        return checked(brief.proposer.finish(_SMALL_TASK, _SMALL_FORMS, request, start), "description")
    others = "\n".join(f"{other}: {toolset.descriptions[other]}" for other in toolset.offered if other != name)
    return write_note(brief, "description", _WRITE, cases, {"tool": f"{name}: {current}", "other_tools": others})


def _called(rollout: Rollout) -> list[str]:
    return [call.name for call in tool_calls_in(step.outputs for step in rollout.trace)]


def _named_in(labels: Any, names: Sequence[str]) -> list[str]:
    text = as_text(labels)
    return [name for name in names if re.search(rf'"{re.escape(name)}\\?"', text)]


def _restrict(toolset: Toolset, call: Call, proceed: Proceed) -> Any:
    """Keeps ReAct's own list of tools true, and drops the calls that would pass the cap."""
    listing = ", ".join(f"`{name}`" for name in (*toolset.offered, SUBMIT))
    prediction = proceed(call.rewording(r"(?<=The available tools are: )`.*`", listing))
    if toolset.max_calls is None:
        return prediction
    events = (event for value in call.inputs.values() if isinstance(value, dspy.History) for event in value.messages)
    left = max(0, toolset.max_calls - len(tool_calls_in(events)))
    for field, value in prediction.items():
        if isinstance(value, dspy.ToolCalls):
            over = [one for one in value.tool_calls if one.name != SUBMIT][left:]
            kept = [one for one in value.tool_calls if not any(one is other for other in over)]
            prediction[field] = value.model_copy(update={"tool_calls": kept})
    return prediction
