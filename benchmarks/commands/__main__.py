"""Times every command as users run it, on a small and a large simulated input.

python -m benchmarks.commands --size large --only files
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.commands import floods, formats, histories
from benchmarks.commands.timing import HEADING, timed
from benchmarks.load import default_models
from benchmarks.processes import servers
from churnwatch.features.settings import Settings

PARTS = ("files", "relays", "floods", "alerts", "history", "train")
SIZES = {"small": (1000, 500), "large": (200_000, 5000)}  # rows, and the subscribers of a history


def time_parts(settings: Settings, folder: Path, size: str, parts: list[str], models: Path) -> None:
    rows, subscribers = SIZES[size]
    if "files" in parts:
        formats.time_files(settings, folder, rows)
    if "relays" in parts:
        formats.time_relays(settings, rows)
    if "floods" in parts:
        floods.time_floods(settings, models, rows)
    if "alerts" in parts:
        floods.time_alerts(settings, rows)
    if "history" in parts or "train" in parts:
        history, count = histories.simulate(folder, subscribers)
        if "history" in parts:
            histories.time_history(settings, history, count, models)
            histories.time_scoring(history, rows, models)
        if "train" in parts:
            histories.time_training(history, count)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.commands", description=__doc__)
    parser.add_argument("--size", choices=SIZES, action="append")
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    models = options.models or default_models()
    print(HEADING)
    timed("--help", 0, "--help")
    with servers() as settings, tempfile.TemporaryDirectory() as folder:
        for size in options.size or SIZES:
            time_parts(settings, Path(folder), size, options.only or list(PARTS), models)


if __name__ == "__main__":
    main()
