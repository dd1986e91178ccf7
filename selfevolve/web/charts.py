"""Places points and ticks for the templates' SVG. A plotting library would take longer than a page may."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

LEFT, RIGHT, TOP, BOTTOM = 58, 535, 14, 205  # within the template's view of 560 by 250


class Dot(NamedTuple):
    x: float
    y: float
    title: str
    style: str = ""
    link: str = ""
    bar: tuple[float, float] | None = None


class Axis:
    def __init__(self, values: Sequence[float], start: float, end: float, write: Callable[[float], str]) -> None:
        low, high = min(values), max(values)
        marks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(
            low, high if high > low else low + (abs(low) or 1) / 10
        )
        self._low, self._scale, self._start = marks[0], (end - start) / (marks[-1] - marks[0]), start
        self.ticks = [(self.at(mark), write(float(mark))) for mark in marks]

    def at(self, value: float) -> float:
        return round(float(self._start + (value - self._low) * self._scale), 1)


@dataclass
class Chart:
    title: str
    x_label: str
    dots: Sequence[Dot]
    write_x: Callable[[float], str] = "{:g}".format
    write_y: Callable[[float], str] = "{:.3g}".format
    level: float | None = None  # a dashed line, such as the baseline's score
    joined: bool = False
    from_zero: bool = False

    def __post_init__(self) -> None:
        heights = [height for dot in self.dots for height in (dot.y, *(dot.bar or ()))]
        self.x = Axis([0, *(dot.x for dot in self.dots)], LEFT, RIGHT, self.write_x)
        self.y = Axis(
            heights + [self.level or 0] * (self.level is not None) + [0] * self.from_zero, BOTTOM, TOP, self.write_y
        )
