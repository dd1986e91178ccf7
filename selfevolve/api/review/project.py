"""A project: an uploaded table, the versions of its prompt, and its rubrics."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter

from selfevolve.api.review.offer import Offer
from selfevolve.api.review.program import DEMOS, MAX_TOKENS, SYSTEM, TEMPLATE
from selfevolve.api.review.template import ANSWER, MESSAGE, field_for, variables
from selfevolve.archive import browsing, columns, schema
from selfevolve.archive.projects import ProjectStore
from selfevolve.archive.store import Archive
from selfevolve.core.candidate import Candidate
from selfevolve.core.content import field_name
from selfevolve.core.errors import InputError, unknown
from selfevolve.data.profile import Profile
from selfevolve.models.spec import LOCAL_PREFIX, ModelSpec
from selfevolve.signals.agreement import Agreement
from selfevolve.signals.ratings import Scoring

QUOTING = "The model's instructions: "  # how the first rubric starts
PROFILE = TypeAdapter(Profile)
_SETTINGS = {"system": SYSTEM, "template": TEMPLATE, "demos": DEMOS, "max_tokens": MAX_TOKENS}
_SETTINGS |= {"model": "model", "temperature": "temperature"}


def storable(text: str) -> str:
    """As the archive will give it back, and with the line ends that were typed, not a browser's."""
    return columns.storable(text).replace("\r\n", "\n").strip()


Text = Annotated[str, Field(max_length=100_000), AfterValidator(storable)]


class NotFound(InputError):
    """An address names something that the archive does not have."""


@dataclass(frozen=True)
class Version:
    """A candidate with a number. It was written by a person, unless it has an `optimizer`."""

    project: str
    number: int
    components: dict[str, Any]
    parent: int | None
    optimizer: str | None
    run: str | None
    created: float

    @cached_property
    def candidate(self) -> Candidate:
        return Candidate(self.components)

    @property
    def readable(self) -> Candidate:
        """Under the names that the pages use, for a diff."""
        shown = self.settings
        demos = "\n".join(f"{demo.get(MESSAGE)}  →  {demo.get(ANSWER)}" for demo in shown["demos"])
        titles = {"system": "System prompt", "template": "User template", "demos": "Worked examples"}
        titles |= {"model": "Model", "temperature": "Temperature", "max_tokens": "Most tokens in an answer"}
        return Candidate({titles[name]: value for name, value in (shown | {"demos": demos}).items()} | self.extras)

    @property
    def extras(self) -> dict[str, Any]:
        """What an optimizer added that no form can edit, such as skills."""
        return {name: value for name, value in self.components.items() if value and name not in _SETTINGS.values()}

    @property
    def settings(self) -> dict[str, Any]:
        return {name: self.components.get(component) for name, component in _SETTINGS.items()}


class RubricVersion(BaseModel):
    """What the judge is told, and which model judges. An evolved one is `proposed` until a person decides."""

    number: int
    text: str
    judge: str
    status: Literal["approved", "proposed", "declined"]
    by: str | None
    decided: float | None
    parent: int | None
    run: str | None
    agreement: Agreement | None


class Project:
    """`inputs` are the columns that decide a row's split, and `answer` is the column of right answers."""

    def __init__(self, archive: Archive, project_id: str, offer: Offer | None = None) -> None:
        if (row := browsing.one(archive.database, schema.projects, id=project_id)) is None:
            raise NotFound(f"There is no project {project_id!r}.")
        self.archive, self.offer, self.store = archive, offer or Offer(), ProjectStore(archive.database, project_id)
        self.id, self.name, self.salt = project_id, str(row["name"]), str(row["salt"])
        self.inputs: list[str] = row["inputs"]
        self.answer: str | None = row["answer"]
        self.profile = PROFILE.validate_python(row["profile"])
        self.headers = [column.name for column in self.profile.columns]

    @property
    def usable_rows(self) -> int:
        return self.store.count(schema.project_rows) - self.store.count(schema.project_rows, split=None)

    @property
    def likely_scoring(self) -> Scoring:
        """What the forms suggest. A small local model is a slow judge, and not one to rely on unmeasured."""
        if self.answer and self.profile.balance:
            return "exact_match"
        return "token_f1" if self.rubric().judge.startswith(LOCAL_PREFIX) else "judge"

    def versions(self) -> list[Version]:
        return [Version(**row) for row in self.store.all(schema.versions)]

    def version(self, number: int | None = None) -> Version:
        """The latest, unless one is named."""
        found = [version for version in self.versions() if number in (None, version.number)]
        if not found:
            raise NotFound(f"{self.name} has no version {number or 'yet'}. Write one under Configure.")
        return found[-1]

    def add_version(self, candidate: Candidate, parent: int | None, **origin: str) -> Version:
        """A candidate that is a version already keeps its number."""
        same = next((version.number for version in self.versions() if version.candidate == candidate), None)
        components = dict(candidate.components)
        return self.version(same or self.store.append(schema.versions, components=components, parent=parent, **origin))

    def rubrics(self) -> list[RubricVersion]:
        return [RubricVersion(**row) for row in self.store.all(schema.rubrics)]

    def rubric(self, number: int | None = None) -> RubricVersion:
        """The one in force, which is the last to have been approved, unless another is named."""
        found = [one for one in self.rubrics() if (one.number == number if number else one.status == "approved")]
        if not found:
            raise NotFound(f"{self.name} has no rubric {number or 'yet'}. The first comes with its first version.")
        return max(found, key=lambda one: one.decided or 0)

    def has_outgrown_rubric(self, version: Version) -> bool:
        """Whether the rubric quotes other instructions than those that a person last wrote for this version."""
        while version.optimizer and version.parent:
            version = self.version(version.parent)
        rubric = self.rubric().text
        return rubric.startswith(QUOTING) and not rubric.startswith(f"{QUOTING}{version.settings['system']}\n")

    def task_model(self, version: Version) -> ModelSpec:
        return self.offer.spec(version.components["model"], "task", version.components["temperature"])

    def header(self, name: str) -> str:
        found = [name] if name in self.headers else [h for h in self.headers if field_name(h) == field_name(name)]
        if not found:
            raise unknown("column", name, self.headers)
        return found[0]

    def columns(self, *versions: Version) -> list[str]:
        """Those that the versions' programs take."""
        named = (name for version in versions for name in variables(version.components[TEMPLATE]))
        return list(dict.fromkeys([*self.inputs, *map(self.header, named)]))


def fields(cells: Mapping[str, str], columns: list[str]) -> dict[str, str]:
    return {field_for(column): cells[column] for column in columns}
