"""The figures of every run, and their medians as JSON and Markdown."""

import json
import os
import platform
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

Figures = dict[str, float]
LATENCY = "latency"
_THROUGHPUT_COLUMNS = {
    "events_per_second": ("events/s", ",.0f"),
    "ratio": ("churnwatch's rate over this", ".2f"),
    "cpu_us_per_event": ("CPU an event, µs", ",.1f"),
    "worker_bytes_per_subscriber": ("bytes a subscriber: process", ",.0f"),
    "redis_bytes_per_subscriber": ("Redis", ",.0f"),
    "disk_bytes_per_subscriber": ("RocksDB", ",.0f"),
    "recovery_s": ("recovery, s", ".1f"),
    "scores_checked": ("scores equal to churnwatch's", ",.0f"),
}
_LATENCY_COLUMNS = {
    "rate": ("events/s", ",.0f"),
    "p50_ms": ("produce to alert: p50, ms", ",.0f"),
    "p99_ms": ("p99, ms", ",.0f"),
    "alerts": ("alerts timed", ",.0f"),
    "rescoring_s": ("midnight to the last alert on silence, s", ".1f"),
}


class Results:
    """Saved after every change, so that a run which ends early keeps what it has."""

    def __init__(self, path: Path, options: dict[str, Any]) -> None:
        self.path, self.options = path, options
        self.runs: dict[str, dict[str, list[Figures]]] = defaultdict(lambda: defaultdict(list))  # by shape and system
        self.failures: list[str] = []

    def add(self, shape: str, system: str, figures: Figures) -> None:
        self.runs[shape][system].append(figures)
        self.save()

    def fail(self, description: str) -> None:
        self.failures.append(description)
        self.save()

    def medians(self, shape: str) -> dict[str, Figures]:
        medians = {
            system: {name: median(run[name] for run in runs) for name in runs[0]}
            for system, runs in self.runs[shape].items()
        }
        if ours := medians.get("churnwatch", {}).get("events_per_second"):
            for figures in medians.values():
                if "events_per_second" in figures:
                    figures["ratio"] = ours / figures["events_per_second"]
        return medians

    def save(self) -> None:
        medians = {shape: self.medians(shape) for shape in self.runs}
        best: Figures = {}
        for system, figures in medians.get(self.options["shapes"][0], {}).items():
            if rate := figures.get("events_per_second"):
                name = system.partition(".")[0]
                best[name] = max(rate, best.get(name, 0))
        content = {
            "events_per_second": best,
            "medians": medians,
            "runs": self.runs,
            "failures": self.failures,
            "options": self.options,
            "machine": {"cores": os.cpu_count(), "platform": platform.platform(), "python": platform.python_version()},
        }
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(content, indent=2, default=str) + "\n")

    def markdown(self) -> str:
        return "\n\n".join([*map(self._table, self.runs), *(f"FAILED: {failure}" for failure in self.failures)])

    def _table(self, shape: str) -> str:
        medians = self.medians(shape)
        columns = _LATENCY_COLUMNS if shape == LATENCY else _THROUGHPUT_COLUMNS
        columns = {name: column for name, column in columns.items() if any(name in row for row in medians.values())}
        rows = [[shape, *(title for title, _ in columns.values())], ["---", *["---:"] * len(columns)]]
        for system, figures in medians.items():
            cells = [format(figures[name], style) if name in figures else "" for name, (_, style) in columns.items()]
            rows.append([system, *cells])
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
