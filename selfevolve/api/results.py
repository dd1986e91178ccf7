"""What an experiment returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from pydantic import BaseModel

from selfevolve.core.candidate import Candidate, Diff
from selfevolve.core.errors import InputError, unknown
from selfevolve.experiment.plan import Plan
from selfevolve.experiment.records import BASELINE, ExperimentRecord, Origin, RunRecord, RunRow
from selfevolve.report import files, notebook, page, summary
from selfevolve.report.plot import cost_vs_reach
from selfevolve.report.readable import readable_diff
from selfevolve.report.sections import outcome, run_title

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Nominee:
    """The run that was best on validation. If the holdout found it `worse`, `program` is the baseline."""

    program: Any
    candidate: Candidate
    run: RunRecord
    diff: Diff  # from the baseline

    @property
    def verdict(self) -> str | None:
        return self.run.verdict

    def __repr__(self) -> str:
        return f"{run_title(self.run)}: {outcome(self.run)}\n{self.diff}"

    def _repr_html_(self) -> str:
        return f"<p><b>{escape(run_title(self.run))}</b>: {outcome(self.run)}</p>{self.diff._repr_html_()}"


class Results:
    def __init__(self, record: ExperimentRecord, plan: Plan) -> None:
        self.record, self._plan = record, plan

    @property
    def stopped(self) -> RunRecord | None:
        """The first run that did not finish. Its `status` and `note` say why."""
        return next((run for run in self.record.runs if run.status != "done"), None)

    def table(self) -> "pd.DataFrame":
        """A row for each run, as in `runs.csv`."""
        return _frame(files.run_rows(self.record), list(RunRow.model_fields))

    def curves(self) -> "pd.DataFrame":
        return _frame(files.curve_rows(self.record))

    def summary(self) -> "pd.DataFrame":
        """A row for each optimizer and benchmark, with intervals over seeds."""
        return _flat(self.record.summaries)

    def cost_to_reach(self) -> "pd.DataFrame":
        """What each optimizer spent to reach `reach`, or else the reference's final score. NaN is "never"."""
        return _flat(self.record.costs_to_reach)

    def graders(self) -> "pd.DataFrame":
        """A row for each grader in each run, as in `graders.csv`."""
        return _frame(files.grade_rows(self.record))

    def lineage(self) -> "pd.DataFrame":
        """A row for each candidate in each run, children after their parent, with what changed and how it ended."""
        return _frame(
            [
                files.run_key(run)
                | node.origin.model_dump(exclude={"proposed_by"})
                | {"depth": node.depth, "changed": node.changed, "fate": node.fate}
                for run in self.record.runs
                for node in page.lineage(self.record, run)
            ]
        )

    def rejections(self) -> "pd.DataFrame":
        """A row for each proposal that the guard or an optimizer turned down."""
        return _frame([files.run_key(run) | vars(one) for run in self.record.runs for one in run.rejections])

    def candidate(self, candidate_id: str) -> Candidate:
        """By its id, or the start of one."""
        ids = [known for known in self.record.candidates if known.startswith(candidate_id)]
        if len(ids) != 1:
            raise InputError(f"{len(ids)} candidates of this experiment have an id that starts with {candidate_id!r}.")
        origins = (origin for run in self.record.runs for origin in run.lineage if origin.candidate == ids[0])
        origin = next(origins, Origin(candidate=ids[0], parents=[], proposed_by=BASELINE))
        return Candidate(self.record.candidates[ids[0]], tuple(origin.parents), origin.proposed_by)

    def diff(self, before: str, after: str) -> Diff:
        return readable_diff(self.candidate(before), self.candidate(after))

    def plot(self) -> Figure:
        return cost_vs_reach(self.record)

    def best(self, benchmark: str | None = None) -> Nominee:
        tasks = {entry.task.name: entry.task for entry in self._plan.entries}
        if benchmark is None and len(tasks) > 1:
            raise InputError(f"Name the benchmark: {', '.join(tasks)}.")
        name = benchmark or next(iter(tasks))
        if name not in tasks:
            raise unknown("benchmark", name, tasks)
        run = next((run for run in self.record.runs if run.nominee and run.benchmark == name), None)
        if run is None:
            raise InputError(
                f"{name} has no nominee. {self.stopped.note if self.stopped else 'A landscape never has.'}"
            )
        candidate = self.record.candidate(run.winner)
        return Nominee(tasks[name].program(candidate), candidate, run, self.diff(run.baseline, candidate.id))

    def save(self, folder: str | Path) -> None:
        """Writes the tables, plot, report and programs."""
        files.write_results(Path(folder), self.record, self._plan)

    def __repr__(self) -> str:
        return summary.as_text(self.record)

    def _repr_html_(self) -> str:
        return notebook.as_html(self.record)


def _flat(rows: Sequence[BaseModel]) -> "pd.DataFrame":
    import pandas as pd

    return pd.json_normalize([row.model_dump(exclude_none=True) for row in rows], sep="_")


def _frame(rows: list[dict[str, Any]], columns: list[str] | None = None) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(rows, columns=columns)
