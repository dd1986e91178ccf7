"""Runs the fault suite with 50 kills, and writes its figures into docs/faults.md if all of it passes.

python -m benchmarks.faults
"""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "faults.md"
HEADER = "| Fault | Times it struck | Calls paid for twice | Outcome |\n|---|---|---|---|\n"


class Tally:
    def __init__(self):
        self.rows = {}

    def pytest_runtest_logreport(self, report):
        for name, figures in report.user_properties if report.when == "call" else ():
            if name == "figures":
                fault, hits, twice, outcome = figures
                before = self.rows.get(fault, (0, 0))
                self.rows[fault] = (before[0] + hits, before[1] + twice, outcome)


if __name__ == "__main__":
    os.environ.setdefault("SELFEVOLVE_KILLS", "50")
    tally = Tally()
    if status := pytest.main([str(ROOT / "tests" / "faults"), "-q"], plugins=[tally]):
        raise SystemExit(status)
    table = HEADER + "".join(
        f"| {fault} | {hits:,} | {twice} | {outcome} |\n" for fault, (hits, twice, outcome) in tally.rows.items()
    )
    PAGE.write_text(re.sub(r"\| Fault \|.*?\n\n", lambda _: table + "\n", PAGE.read_text(), count=1, flags=re.DOTALL))
    print(table)
