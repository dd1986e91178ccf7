from importlib import import_module
from pathlib import Path

import selfevolve as se
from benchmarks.speed import data
from benchmarks.speed.__main__ import SECTIONS, TITLE, rewrite
from benchmarks.speed.cases import compared
from benchmarks.speed.copies import copy_experiment, count
from selfevolve.archive import schema
from tests.support.experiments import compare


def test_a_section_is_rewritten_in_its_place_and_the_others_stay():
    assert all(import_module(f"benchmarks.speed.{name}").__doc__ for name in SECTIONS)
    table = compared(lambda sized: [next(data.cases(sized))], scale=0.01)
    assert "| `data`, on .csv | Python | 200 tickets |" in table
    for name, text in (("rules", "Kept."), ("data", "Old."), ("data", table)):
        rewrite(Path("speed.md"), name, f"## {name.capitalize()}\n\n{text}\n\n")
    assert Path("speed.md").read_text() == f"{TITLE}## Data\n\n{table}\n\n## Rules\n\nKept.\n"


def test_a_copied_experiment_has_all_its_rows(server):
    compare(server, ["best_of_n"], budget={"rollouts": 30})
    with se.Archive() as archive:
        tables = schema.runs, schema.calls, schema.rollouts, schema.measurements
        before = [count(archive, table) for table in tables]
        copy_experiment(archive, archive.runs()[0]["experiment"], 2)
        assert all(before) and [count(archive, table) for table in tables] == [3 * rows for rows in before]
