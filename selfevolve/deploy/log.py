"""An agent's history in words: for the terminal, and as Markdown to commit beside the code."""

from datetime import UTC, datetime

from selfevolve.deploy.gate import Evidence
from selfevolve.deploy.registry import Registry
from selfevolve.deploy.versions import Release, Version
from selfevolve.experiment.records import Estimated
from selfevolve.report.readable import readable_diff
from selfevolve.report.text import dollars, for_markdown, for_terminal, with_interval


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def headline(change: Version) -> str:
    if change.action == "baseline":
        return f"{change.candidate}, the baseline; nothing has been promoted"
    what = "rolled back to" if change.action == "rollback" else "forced" if change.forced else "promoted"
    return f"Release {change.version}: {what} {change.candidate}"


def finding(evidence: Evidence) -> str:
    if None in (evidence.gain, evidence.gain_low, evidence.gain_high):
        return f"No verdict; found by {evidence.optimizer}."
    gain = with_interval(Estimated(value=evidence.gain, low=evidence.gain_low, high=evidence.gain_high), "+")
    rate = "" if evidence.needed_win_rate is None else f", win rate {evidence.win_rate or 0:.3f}"
    return (
        f"{evidence.verdict}: {evidence.baseline_holdout:.3f} to {evidence.holdout:.3f} on {evidence.holdout_examples} "
        f"holdout examples, gain {gain}{rate}; {dollars(evidence.usd_per_query or 0)} a query; by {evidence.optimizer}."
    )


def facts(change: Version) -> dict[str, str]:
    """They name no candidate, unless an objection does."""
    found = {
        "When": moment(change.created),
        "By": change.by + (" (automatic)" if change.automatic else ""),
        "Reason": change.reason,
        "Evidence": finding(change.evidence) if change.evidence and change.action == "promote" else "",
        "Overruled": " ".join(change.objections),
    }
    return {name: text for name, text in found.items() if text and change.action != "baseline"}


def as_markdown(registry: Registry, agent: str) -> str:
    """Oldest first, so that a new export only adds lines."""
    blocks = [f"# History of {for_markdown(agent)}"]
    for change in registry.history(agent):
        before = registry.components(Release(str(change.previous), str(change.previous_bundle)))
        lines = {"Replaces": before.id, **facts(change)}
        diff = str(readable_diff(before, registry.components(change.release)))
        blocks += [
            f"## {headline(change)}",
            "\n".join(f"- {name}: {for_markdown(text)}" for name, text in lines.items()),
            f"```diff\n{_unfenced(diff)}\n```",
        ]
    return for_terminal("\n\n".join(blocks)) + "\n"


def _unfenced(diff: str) -> str:
    """A fence that is indented by four spaces cannot close the block."""
    return "\n".join(
        f"{line[0]}    {line[1:]}" if line.lstrip().startswith("```") else line for line in diff.split("\n")
    )
