"""Saves a winner as JSON, and restores it so that it behaves as it was scored."""

import inspect
import json
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dspy

from selfevolve.core.candidate import Candidate, component_lines
from selfevolve.core.content import code_version, digest, to_json
from selfevolve.core.errors import Declined, InputError
from selfevolve.models import adapters, unmetered
from selfevolve.models.connect import connect, missing_key
from selfevolve.models.redaction import is_secret_name
from selfevolve.models.spec import ModelSpec
from selfevolve.surfaces.base import Variant, modules_declaring, modules_in
from selfevolve.surfaces.instructions import Instructions
from selfevolve.surfaces.program import ProgramSurfaces
from selfevolve.tasks import recipes
from selfevolve.tasks.benchmark import declining

FORMAT = 1
BUNDLE, PROMPT, STATE = "bundle.json", "prompt.md", "state.json"


class Winner(dspy.Module):
    """A program that always runs on the model and adapter that it was scored with. Its attributes show through."""

    def __init__(self, program: Any, lm: Any, adapter: adapters.AdapterByModel) -> None:
        super().__init__()
        unmetered.install()
        self.program, self.task_lm, self.adapter = program, lm, adapter

    def forward(self, *args: Any, **inputs: Any) -> Any:
        try:
            with dspy.context(lm=self.task_lm, adapter=self.adapter):
                return self.program(*args, **inputs)
        except Declined as declined:
            return declining(self.program, declined)

    async def aforward(self, *args: Any, **inputs: Any) -> Any:
        try:
            with dspy.context(lm=self.task_lm, adapter=self.adapter):
                return await self.program.acall(*args, **inputs)
        except Declined as declined:
            return declining(self.program, declined)

    def save(self, *args: Any, **options: Any) -> None:
        if any(vars(predictor).get("layers") for predictor in self.predictors()):
            warnings.warn("DSPy saves only instructions and demos. Keep the rest with `results.save`.", stacklevel=2)
        super().save(*args, **options)

    def named_parameters(self) -> Any:
        return self.program.named_parameters()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "program" not in vars(self):
            raise AttributeError(name)
        return getattr(self.program, name)


def describe(
    candidate: Candidate, winner: Winner, recipe: Any, other_models: Mapping[str, Any], temperature: float | None
) -> dict[str, Any]:
    """A bundle's content. `other_models` are those that it routes to, and `temperature` is the baseline's."""
    content: dict[str, Any] = to_json(
        {
            "format": FORMAT,
            "candidate": candidate.id,
            "components": candidate.components,
            "docstrings": _docstrings(winner.program, candidate),
            "program": recipe,
            "model": _describe_model(winner.task_lm),
            "other_models": {name: _describe_model(lm) for name, lm in other_models.items()},
            "baseline_temperature": temperature,
            "fingerprint": _fingerprint(winner.program),
            "own_models": _own_models(winner.program),
            "adapter": adapters.describe(winner.adapter.default),
        }
    )
    return content


def save(folder: Path, content: Mapping[str, Any], winner: Winner) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    without_models = winner.program.deepcopy()
    without_models.set_lm(None)  # A model's state can hold headers, and so credentials.
    for name, value in ((BUNDLE, content), (STATE, without_models.dump_state())):
        (folder / name).write_text(json.dumps(to_json(value), indent=2) + "\n")
    (folder / PROMPT).write_text(_markdown(Candidate(content["components"])), encoding="utf-8", errors="replace")


def load(path: str | Path, program: Any = None, *, task_model: Any = None) -> Any:
    """Restores a winner from its folder under `programs/`, or from its `bundle.json`.

    A bundle can import the module that its config named and call the endpoint that it was scored on, so trust it as
    you would that config. Pass `program` if it was made in Python and is more than one signature; it is not changed.
    """
    file = Path(path) / BUNDLE if Path(path).is_dir() else Path(path)
    return restore(_read_json(file), file, program, task_model=task_model)


def restore(content: Any, file: Path, program: Any = None, *, task_model: Any = None) -> Any:
    """`file` names the bundle in messages, and its folder is the one that the content was described for."""
    if not isinstance(content, dict) or not content.keys() >= {"format", "components"}:
        raise InputError(f"{file} is not a bundle. Pass a folder under `programs/`, or its {BUNDLE}.")
    if content["format"] != FORMAT:
        raise InputError(f"{file} has bundle format {content['format']}. Upgrade selfevolve to load it.")
    if "rules" in content["components"] and "program" not in content:
        from selfevolve.rules import Policy

        return Policy.from_lists(content["components"]["rules"], str(file))
    if lacking := {"program", "model", "adapter", "own_models", "baseline_temperature"} - content.keys():
        raise InputError(f"{file} is damaged: it lacks {', '.join(sorted(lacking))}.")
    if program is None and content["program"] is None:
        raise InputError(f"{file} is of a program that was made in Python. Pass one: se.load(path, MyProgram()).")
    adapter = adapters.restore(content["adapter"])
    if adapter is None:
        raise InputError(
            f"{file} was scored with {content['adapter']['name']}. Set it with dspy.configure(adapter=...)."
        )
    spec = ModelSpec.parse(task_model or content["model"], "model")
    original = recipes.follow(content["program"], file.parent) if program is None else program
    if _own_models(original) != content["own_models"]:
        raise InputError(
            f"{file} was scored with these predictors on models of their own: {content['own_models']}. Set the same."
        )
    others = {name: _connected(ModelSpec.parse(model, name)) for name, model in content.get("other_models", {}).items()}
    scored = Variant(original, spec.model, content["baseline_temperature"], others.__getitem__)
    variant = ProgramSurfaces(scored).build(Candidate(content["components"]))
    for component, docstring in content.get("docstrings", {}).items():
        Instructions().apply(variant, component, docstring)
    is_imported = "import" in (content["program"] or {})
    if is_imported and content.get("fingerprint") not in (None, _fingerprint(variant.program)):
        warnings.warn(
            f"The code or the documents of {content['candidate']} have changed since it was scored.", stacklevel=3
        )
    return Winner(variant.program, _connected(spec), adapters.AdapterByModel(adapter))


def _connected(spec: ModelSpec) -> Any:
    lm = connect(spec)
    if problem := missing_key(lm, spec):
        raise InputError(problem)
    return lm


def saved_components(path: Path) -> dict[str, Any]:
    """The components in a bundle, or in the JSON file that `program.save` writes."""
    file = path / BUNDLE if path.is_dir() else path
    content = _read_json(file)
    try:
        if "components" in content:
            return dict(content["components"])
        states = {"self": content} if "signature" in content else {k: v for k, v in content.items() if k != "metadata"}
        instructions = {f"instructions:{name}": state["signature"]["instructions"] for name, state in states.items()}
        return instructions | {f"demos:{name}": state["demos"] for name, state in states.items()}
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{file} is neither a bundle nor the saved state of a DSPy program.") from None


def _read_json(file: Path) -> Any:
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {file}: {error}") from None


def _fingerprint(program: Any) -> str:
    """Of what a bundle refers to and does not hold: the user's own modules, and a retriever's documents."""
    own = (module for module in modules_in(program).values() if not type(module).__module__.startswith("selfevolve."))
    documents = [retriever.corpus.fingerprint for retriever in modules_declaring(program, "retrieval").values()]
    return digest([code_version(*own), documents])


def _docstrings(program: Any, candidate: Candidate) -> dict[str, str]:
    """DSPy dedents instructions. Where doing so once more would change them, these are the originals."""
    signatures = {f"{Instructions.name}:{name}": predictor.signature for name, predictor in program.named_predictors()}
    return {
        component: signature.__doc__
        for component, signature in signatures.items()
        if signature.instructions != inspect.cleandoc(candidate.components.get(component, signature.__doc__))
    }


def _own_models(program: Any) -> dict[str, str]:
    return {name: predictor.lm.model for name, predictor in program.named_predictors() if predictor.lm is not None}


def _describe_model(lm: Any) -> dict[str, Any]:
    spec = adapters.spec_of(lm)
    assert spec is not None
    described = spec.public()
    # A key given as a value is never stored, but the variable that it came from can be.
    holders = [name for name, value in os.environ.items() if value == lm.kwargs.get("api_key") and is_secret_name(name)]
    return {"api_key_env": min(holders), **described} if holders else described


def _markdown(candidate: Candidate) -> str:
    sections = [f"# Candidate {candidate.id}"]
    for name, value in candidate.components.items():
        if text := "\n".join(component_lines(value)):
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
            sections.append(f"## {name}\n\n{fence}text\n{text}\n{fence}")
    return "\n\n".join(sections) + "\n"
