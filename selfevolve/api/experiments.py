"""Runs, plans and tries out experiments. A config file and `compare` lead to the same code."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import dspy

from selfevolve.archive.store import Archive
from selfevolve.core.errors import Capped, Failed, InputError, RunFailed, require_extra
from selfevolve.data.landscape import Grid
from selfevolve.deploy.config import AgentConfig
from selfevolve.deploy.contenders import record_contenders
from selfevolve.experiment import money
from selfevolve.experiment.config import read_config
from selfevolve.experiment.experiment import Experiment
from selfevolve.experiment.plan import Plan, make_plan
from selfevolve.experiment.preview import Preview, preview
from selfevolve.experiment.progress import Watcher
from selfevolve.experiment.recording import Recording, record_landscape
from selfevolve.experiment.trial import Trial, try_baselines
from selfevolve.models import weights
from selfevolve.report.folder import prepare

if TYPE_CHECKING:
    from selfevolve.api.results import Results

ConfigSource = str | Path | Mapping[str, Any]
Location = str | Path | None


def compare(
    benchmark: Any,
    optimizers: Any,
    *,
    task_model: Any = None,
    proposer_model: Any = None,
    judge_model: Any = None,
    out: Location = None,
    holdout: bool = True,
    archive: Location = None,
    progress: bool = True,
    cluster: Any = None,
    **settings: Any,
) -> "Results":
    """Runs each optimizer on a benchmark, or on a list of them.

    A model is a `dspy.LM`, a name, or a mapping as in a config; the task model defaults to DSPy's configured one.
    `settings` are a config's other keys, such as `budget`, `max_usd` and `seeds`. Files are written only to `out`.
    """
    roles = {"task": task_model, "proposer": proposer_model, "judge": judge_model}
    configured = {"task": dspy.settings.lm} if dspy.settings.lm is not None else {}
    models = {**configured, **settings.pop("models", {}), **{role: lm for role, lm in roles.items() if lm is not None}}
    name = getattr(benchmark, "name", "comparison")
    config = {"name": name, "benchmarks": benchmark, "optimizers": optimizers, "models": models, **settings}
    return run(config, out=out, holdout=holdout, archive=archive, progress=progress, cluster=cluster)


def run(
    config: ConfigSource,
    *,
    out: Location = None,
    holdout: bool = True,
    overrides: Sequence[str] = (),
    archive: Location = None,
    progress: bool = True,
    cluster: Any = None,
) -> "Results":
    """Runs a config. Raises `RunFailed` if a run fails, and warns if `max_usd` stops it. Run it again to go on.

    `cluster` is a Dask scheduler's address, a Dask client or cluster, `local`, or `local:N` for so many workers.
    """
    planned = load_plan(config, overrides, holdout=holdout, archive=archive, cluster=cluster)
    results = execute(planned, out, archive, progress, cluster)
    stopped = results.stopped
    if stopped is not None and stopped.status == "interrupted":
        raise KeyboardInterrupt(stopped.note)
    if stopped is not None and stopped.status == "failed":
        raise RunFailed(stopped.note, results)
    for unhappy in (
        [stopped] if stopped else [run for run in results.record.runs if run.nominee and run.verdict == "worse"]
    ):
        warnings.warn(unhappy.note, stacklevel=2)
    return results


def plan(
    config: ConfigSource,
    *,
    holdout: bool = True,
    overrides: Sequence[str] = (),
    archive: Location = None,
    cluster: Any = None,
) -> Preview:
    """What a config would do and cost. Makes no model call, and needs no key, price or download."""
    planned = load_plan(config, overrides, holdout=holdout, dry=True, archive=archive, cluster=cluster)
    money.refuse_what_cannot_finish(planned)
    return preview(planned)


def evaluate(
    config: ConfigSource, *, limit: int = 5, overrides: Sequence[str] = (), archive: Location = None
) -> list[Trial]:
    """Each benchmark's baseline on its first few train examples."""
    if limit < 1:
        raise InputError("The limit must be at least 1.")
    planned = load_plan(config, overrides, holdout=False, archive=archive, optimize=False)
    _fetch_models(planned)
    with Archive(archive) as opened:
        try:
            return list(try_baselines(planned, opened, limit))
        except (Failed, Capped) as reason:
            raise RunFailed(str(reason)) from None


def record(
    config: str | Path,
    out: str | Path,
    *,
    overrides: Sequence[str] = (),
    archive: Location = None,
    progress: bool = True,
) -> Grid:
    """Records the landscape that a config describes into `out`. Run it again to go on where it stopped."""
    recording = Recording.parse(read_config(Path(config), overrides))
    planned = make_plan(recording.as_config(), Path(config).parent, holdout=False, dry=False)
    _fetch_models(planned)
    with Archive(archive) as opened, watching(progress) as watcher:
        try:
            return record_landscape(recording, planned.entries[0].task, Path(out), opened, watcher)
        except (Failed, Capped) as reason:
            raise RunFailed(str(reason)) from None


def load_plan(
    config: ConfigSource,
    overrides: Sequence[str] = (),
    *,
    holdout: bool = True,
    dry: bool = False,
    archive: Location = None,
    optimize: bool = True,
    cluster: Any = None,
) -> Plan:
    if cluster is not None:
        require_extra("A cluster", "cluster", "distributed", "cryptography")
        from selfevolve.cluster import connection

        connection.check(cluster)
    loaded, folder = load_config(config, overrides, optimize=optimize)
    needs_keys = cluster is None or str(cluster).partition(":")[0] == "local"  # Workers elsewhere have their own.
    return make_plan(loaded, folder, holdout=holdout, dry=dry, archive=archive, needs_keys=needs_keys)


def load_config(config: ConfigSource, overrides: Sequence[str], *, optimize: bool = True) -> tuple[AgentConfig, Path]:
    """With the folder that its paths are relative to."""
    if isinstance(config, Mapping):
        content, folder = {"name": "experiment", **config}, Path()
        if overrides:
            raise InputError("Overrides apply to a config file. Change the mapping itself.")
    else:
        content, folder = read_config(Path(config), overrides), Path(config).parent
    if not optimize:
        content = {"optimizers": ["spo"], **content}
    return AgentConfig.parse(content), folder


def execute(
    planned: Plan, out: Location, archive: Location = None, progress: bool = True, cluster: Any = None
) -> "Results":
    from selfevolve.api.results import Results
    from selfevolve.report.files import holds_more

    money.refuse_what_cannot_finish(planned)
    if out is not None:
        prepare(Path(out))
    with Archive(archive) as opened, watching(progress) as watcher:
        crew = None
        if cluster is None:
            _fetch_models(planned)
        else:
            from selfevolve.cluster.crew import Cluster

            crew = Cluster(cluster, planned, opened, watcher)
        results = Results(Experiment(planned, opened, watcher, crew=crew).execute(), planned)
        record_contenders(opened.database, planned, results.record)
    if out is not None and not holds_more(Path(out), results.record):
        results.save(out)
    return results


def watching(progress: bool) -> AbstractContextManager[Watcher]:
    from selfevolve.report.display import Display
    from selfevolve.report.notebook import NotebookDisplay, in_notebook

    return nullcontext(Watcher()) if not progress else NotebookDisplay() if in_notebook() else Display()


def _fetch_models(planned: Plan) -> None:
    for entry in planned.entries:
        for source in entry.task.downloads():
            weights.fetch(source)
