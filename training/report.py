"""One self-contained HTML page, built from sections. Every string is escaped.

>>> page = render("Churn model", "Trained today", [Section("Data", ["Two rows.", Table(["id"], [["<7>"]])])])
>>> "&lt;7&gt;" in page
True
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from churnwatch.training.report_charts import BarChart, LineChart

REPORT = "report.html"


@dataclass(frozen=True)
class Figures:
    """Headline numbers, by name. What follows " (" in a value, such as an interval, is set smaller."""

    values: Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""


@dataclass(frozen=True)
class Matrix:
    """A confusion matrix: `counts[actual][predicted]`, shaded by each row's shares."""

    labels: Sequence[str]
    counts: Any
    title: str = "Actual (rows) against predicted (columns)"


@dataclass(frozen=True)
class Caution:
    text: str


Block = str | Caution | Figures | Table | Matrix | LineChart | BarChart


@dataclass(frozen=True)
class Section:
    """A string is a paragraph. Charts that follow each other share a row."""

    title: str
    blocks: Sequence[Block]


def render(title: str, subtitle: str, sections: Sequence[Section]) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"shown": _shown, "kind": lambda block: type(block).__name__}
    template = resources.files("churnwatch.training").joinpath("report_page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(title=title, subtitle=subtitle, sections=sections)


def write_report(path: Path, title: str, subtitle: str, sections: Sequence[Section]) -> Path:
    """`path` is the file, or a bundle's folder, in which it is report.html."""
    path = path / REPORT if path.is_dir() else path
    path.write_text(render(title, subtitle, sections), encoding="utf-8")
    return path


def _shown(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "n/a" if np.isnan(value) else f"{value:,.3f}"
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return f"{value:,}"
    return "" if value is None else str(value)
