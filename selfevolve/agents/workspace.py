"""An agent that lives in a folder."""

import difflib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import dspy

from selfevolve.agents.folder import MANIFEST, SETTINGS, Workspace, read_workspace, watched_files
from selfevolve.agents.writing import differences, write_workspace
from selfevolve.core.candidate import Candidate
from selfevolve.core.catalogue import SURFACES
from selfevolve.core.errors import InputError, unknown
from selfevolve.surfaces.base import Variant, surface_of
from selfevolve.surfaces.program import ProgramSurfaces

_SURFACES_OF_LAYERS = {"prompts": "instructions"}
_OUTSIDE = ("model", "temperature", "routing")  # They name an experiment's models, and are no part of a folder.
_FEW_FILES = 200  # A folder with more is looked at only a twentieth of the time, and not for every task.
_reloading = threading.Lock()


class WorkspaceAgent(dspy.Module):
    """Shows its model the folder's prompt, and the skills and memories that suit each task. It follows edits.

    `tools` are the functions behind the names in `tools/registry.yaml`. With any, it is a ReAct agent.
    """

    def __init__(
        self,
        folder: str | Path | None = None,
        signature: Any = "task -> answer",
        tools: Sequence[Callable[..., Any]] = (),
    ) -> None:
        super().__init__()
        self.folder = None if folder is None else Path(folder).expanduser().resolve()
        self.signature, self.functions = dspy.ensure_signature(signature), tuple(tools)
        self._seen, self._next_look = self._state(), 0.0
        self._load()

    def forward(self, **inputs: Any) -> Any:
        self._follow_edits()
        return self.answer(**inputs)

    def pin(self) -> None:
        """Catches up with the folder, and then stops following it."""
        self._next_look = 0.0
        self._follow_edits()
        self._is_hot = False

    def write(self, candidate: Candidate, folder: Path) -> None:
        """Writes the candidate as `workspace`, in this folder, and how that differs from this agent's own."""
        values = {
            surface_of(name): value for name, value in candidate.components.items() if surface_of(name) not in _OUTSIDE
        }
        write_workspace(self.folder, values, folder / "workspace")
        text = "".join(differences(self.folder, folder / "workspace"))
        (folder / "workspace.diff").write_text(text, encoding="utf-8", errors="replace")

    def _load(self) -> None:
        workspace = read_workspace(self.folder) if self.folder else Workspace()
        values = dict(workspace.values)
        values["instructions"] = values.get("instructions") or self.signature.instructions
        bare = self._bare(values)
        surfaces = ProgramSurfaces(Variant(bare, "", None))
        components = {
            surface_of(name): name for name in surfaces.baseline.components if surface_of(name) not in _OUTSIDE
        }
        for surface in sorted(values.keys() - components.keys()):
            raise InputError(f"{self.folder}/{SETTINGS}: {unknown('surface', surface, components)}")
        if "tools" in values:
            values["tools"] = _implemented(values["tools"], surfaces.baseline[components["tools"]])
        evolvable = {_SURFACES_OF_LAYERS.get(layer, layer) for layer in workspace.manifest.evolvable_layers}
        for layer in sorted(evolvable - {*SURFACES}):  # Other tools have other layers, so only a slip is refused.
            if difflib.get_close_matches(layer, [*SURFACES, *_SURFACES_OF_LAYERS], cutoff=0.8):
                error = unknown("layer", layer, [*_SURFACES_OF_LAYERS, *components])
                raise InputError(f"{self.folder}/{MANIFEST}: {error}")
        try:
            self.answer = surfaces.build(Candidate({components[name]: value for name, value in values.items()})).program
        except InputError as error:
            raise InputError(f"{self.folder}/{SETTINGS}: {error}") from None
        self.frozen = tuple(name for name in surfaces.by_name if self.folder and name not in (*evolvable, *_OUTSIDE))
        self._is_hot = workspace.manifest.reload_strategy == "hot"

    def _bare(self, values: dict[str, Any]) -> Any:
        if not self.functions:
            values.pop("tools", None)
            return dspy.Predict(self.signature)
        agent = dspy.ReAct(self.signature, list(self.functions))
        # ReAct's own directions follow the prompt as a fragment would, so that the prompt alone is written back.
        directions = agent.react.signature.instructions.removeprefix(self.signature.instructions).strip()
        directions = directions.partition("\nThe available tools are")[0]
        values["fragments"] = "\n\n".join(filter(None, [values.get("fragments"), directions]))
        return agent

    def _state(self) -> list[tuple[Path, int, int]]:
        states = []
        for path in watched_files(self.folder) if self.folder else ():
            try:
                status = path.stat()
            except FileNotFoundError:
                continue
            states.append((path, status.st_mtime_ns, status.st_size))
        return states

    def _follow_edits(self) -> None:
        if not self._is_hot or time.monotonic() < self._next_look:
            return
        with _reloading:
            started, state = time.monotonic(), self._state()
            took = time.monotonic() - started
            if state != self._seen:
                self._load()
                self._seen = state
            self._next_look = 0.0 if len(state) <= _FEW_FILES else started + 20 * took


def _implemented(registered: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """A tool is offered only if it has a function. One that the registry does not name comes last."""
    names, described = given["descriptions"], registered.get("descriptions", {})
    offered = [name for name in registered.get("offered", ()) if name in names]
    return {
        **given,
        **registered,
        "offered": offered + [name for name in names if name not in described],
        "descriptions": {name: described.get(name) or own for name, own in names.items()},
    }
