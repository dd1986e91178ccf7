"""Shows a running experiment on standard error: a live bar on a terminal, and plain lines elsewhere."""

import sys
import time
from typing import Self

from rich import progress as bars
from rich.console import Console

from selfevolve.experiment.progress import Progress, Watcher
from selfevolve.experiment.records import RunRecord
from selfevolve.report.sections import outcome, run_title
from selfevolve.report.text import dollars, duration, for_terminal

_SECONDS_BETWEEN_LINES = 15.0
_FEW_RUNS = 50  # More than this are not announced one by one.


class Display(Watcher):
    def __init__(self) -> None:
        self._console = Console(
            file=sys.stderr, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False
        )
        self._bars = bars.Progress(
            bars.BarColumn(bar_width=16),
            bars.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            disable=not sys.stderr.isatty(),
        )
        self._bar = self._bars.add_task("", total=1)
        self._started, self._shown_at = time.monotonic(), 0.0
        self._runs, self._is_live = 0, not self._bars.disable
        self._shown_phase: tuple[int, str] | None = None

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def note(self, text: str) -> None:
        self._console.print(for_terminal(text))

    def advanced(self, progress: Progress) -> None:
        now, phase = time.monotonic(), (progress.number, progress.phase)
        self._runs = progress.runs
        pause = 0.1 if self._is_live else _SECONDS_BETWEEN_LINES
        is_news = phase != self._shown_phase and (progress.runs <= _FEW_RUNS or self._shown_phase is None)
        if now - self._shown_at < pause and not is_news:
            return
        self._shown_at, self._shown_phase = now, phase
        done, spent = (progress.number - 1 + progress.fraction) / progress.runs, progress.spent
        left = f", about {duration((now - self._started) * (1 - done) / done)} left" if done > 0.02 else ""
        what = f"[{progress.number}/{progress.runs}] {progress.title}: {progress.phase}{left}"
        cost = f"{spent.rollouts:,} rollouts, {spent.tokens:,} tokens, {dollars(progress.billed)} billed"
        self._draw(done, [what, cost, *[f"incumbent {progress.incumbent}"] * bool(progress.incumbent)])

    def _draw(self, done: float, lines: list[str]) -> None:
        if self._is_live:
            self._bars.update(self._bar, completed=done, description=for_terminal("\n".join(lines)))
        else:
            self.note("; ".join(lines))

    def finished(self, run: RunRecord) -> None:
        if self._runs <= _FEW_RUNS:
            self.note(f"{run_title(run)}: {outcome(run)}")
