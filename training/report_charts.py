"""The report's charts. These classes do the arithmetic, and the page's template draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

MAX_POINTS = 250


@dataclass(frozen=True)
class Line:
    name: str
    x: Any
    y: Any
    dashed: bool = False  # for a reference, such as chance
    dots: bool = False


@dataclass(frozen=True)
class Axis:
    """Round ticks that cover some values and zero."""

    ticks: list[float]

    @classmethod
    def covering(cls, values: Any) -> "Axis":
        values = values[np.isfinite(values)]
        low, high = values.min(initial=0), values.max(initial=0)
        span = high - low or 1
        unit = 10 ** math.floor(math.log10(span / 5))
        step = next(unit * size for size in (1, 2, 5, 10) if span / (unit * size) < 6.01)
        first = math.floor(low / step + 1e-9)
        return cls([step * index for index in range(first, max(math.ceil(high / step - 1e-9), first + 1) + 1)])

    def share(self, value: Any) -> Any:
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])


@dataclass(frozen=True)
class LineChart:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    x_percent: bool = False
    y_percent: bool = False

    @cached_property
    def x_axis(self) -> Axis:
        return Axis.covering(np.concatenate([line.x for line in self.lines], dtype=float))

    @cached_property
    def y_axis(self) -> Axis:
        return Axis.covering(np.concatenate([line.y for line in self.lines], dtype=float))

    def points(self, line: Line) -> list[tuple[float, float]]:
        """A line's points as shares of the axes, thinned evenly along its length."""
        points = np.column_stack([self.x_axis.share(np.asarray(line.x)), self.y_axis.share(np.asarray(line.y))])
        points = points[np.isfinite(points).all(axis=1)]
        if len(points) > MAX_POINTS:
            travelled = np.abs(np.diff(points, axis=0, prepend=points[:1])).sum(axis=1).cumsum()
            points = points[np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], MAX_POINTS)))]
        return points.tolist()

    @staticmethod
    def tick_text(value: float, percent: bool) -> str:
        return f"{value * 100:g}%" if percent else f"{round(value, 10):,.10g}"


@dataclass(frozen=True)
class BarChart:
    """One horizontal bar for each name."""

    title: str
    values: Mapping[str, float]
    format: str = ",.0f"

    def bars(self) -> list[tuple[str, float, str]]:
        longest = max(self.values.values(), default=0) or 1
        return [(name, max(value / longest, 0), format(value, self.format)) for name, value in self.values.items()]
