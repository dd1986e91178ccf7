"""A finished run is read from the archive only where a replay could give nothing else."""

from pathlib import Path

import pytest

import selfevolve as se
from selfevolve.experiment.runs import Runner
from tests.support.experiments import decisions, write_config, write_csv
from tests.support.server import items

SMALL = {"optimizers": ["spo", "sweep"], "budget": {"rollouts": 60}, "checkpoints": 2}


@pytest.fixture
def executed(monkeypatch):
    """The runs that were carried out, whether by calls or by replay."""
    runs, execute = [], Runner.execute
    monkeypatch.setattr(Runner, "execute", lambda self, *arguments: (runs.append(self), execute(self, *arguments)))
    return runs


def run(config, *overrides, **settings):
    return se.run(config, overrides=overrides, progress=False, **settings)


def test_every_file_is_the_same_again(server, executed, either_archive):
    config = write_config(server, **SMALL, reference="spo", seeds=[0, 1])
    run(config, out="first")
    run(config, "concurrency=3", out="again")
    assert len(executed) == 4
    for file in (file for file in Path("first").rglob("*.*") if file.name != "manifest.json"):
        assert file.read_bytes() == Path("again", *file.parts[1:]).read_bytes(), file


@pytest.mark.parametrize(
    ("first", "holdout", "then"),
    [
        ([], False, []),
        ([], True, ["reach=0.5"]),
        (["budget={}", "max_usd=0.08"], True, ["budget={}", "max_usd=0.3"]),
        ([], True, ["benchmarks.0.signature=text -> colour: Literal['red', 'green', 'blue']"]),
    ],
    ids=["holdout", "reach", "share of the money", "signature"],
)
def test_what_changes_a_run_but_not_its_id_is_noticed(server, executed, first, holdout, then):
    config = write_config(server, **SMALL | {"optimizers": ["spo"]})
    run(config, *first, holdout=holdout)
    again, fresh = run(config, *map(_quoted, then)), run(config, *map(_quoted, then), archive="fresh.db")
    assert len(executed) == 3
    assert decisions(again.table()) == decisions(fresh.table())


def _quoted(override):
    key, _, value = override.partition("=")
    return f'{key}="{value}"' if "->" in value else override


def test_edited_data_is_noticed(server, executed):
    config = write_config(server, **SMALL)
    run(config)
    write_csv("colours.csv", [{**item, "colour": "red"} for item in items(150)])
    run(config)
    assert len(executed) == 4


def test_a_run_with_the_users_code_is_replayed(server):
    Path("my_metric.py").write_text(
        "from pathlib import Path\ndef metric(gold, answer): return float(Path('score').read_text())"
    )
    config = write_config(server, {"signal": "my_metric:metric"}, **SMALL)
    for score in (0.25, 0.5):
        Path("score").write_text(str(score))
        assert set(run(config).table().holdout) == {score}
