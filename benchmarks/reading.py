"""The reader's CPU time and memory on synthetic call records: `python -m benchmarks.reading`."""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as csv
import pyarrow.parquet as parquet

from churnwatch.features.files import History
from churnwatch.features.settings import Settings

SUBSCRIBERS = 100_000
PIECE_ROWS = 250_000
START_MS, SPAN_MS = 1_700_000_000_000, 90 * 86_400_000


def call_records(count: int, shuffled: bool) -> Iterator[pa.Table]:
    chance = np.random.default_rng(0)
    for first in range(0, count, PIECE_ROWS):
        numbers = np.arange(first, min(first + PIECE_ROWS, count))
        size = len(numbers)
        places = chance.integers(0, count, size) if shuffled else numbers
        yield pa.table(
            {
                "event_id": pa.array(numbers + 10**9).cast(pa.string()),
                "subscriber_id": pc.utf8_lpad(pa.array(chance.integers(0, SUBSCRIBERS, size)).cast("str"), 11, "0"),
                "time": pa.array(START_MS + places * (SPAN_MS // count), pa.timestamp("ms", "UTC")),
                "service": chance.choice(["voice", "sms", "data"], size),
                "direction": chance.choice(["in", "out"], size),
                "outcome": chance.choice(["completed", "dropped"], size, p=[0.98, 0.02]),
                "duration_s": chance.integers(0, 900, size),
                "fee": chance.integers(0, 300, size) / 100,
            }
        )


def write(path: Path, count: int, shuffled: bool) -> None:
    if path.suffix == ".jsonl":
        with path.open("w") as file:
            for table in call_records(count, shuffled):
                table.to_pandas().to_json(file, orient="records", lines=True, date_format="iso")
        return
    kind = parquet.ParquetWriter if path.suffix == ".parquet" else csv.CSVWriter
    with kind(path, next(call_records(1, False)).schema) as writer:
        for table in call_records(count, shuffled):
            writer.write_table(table)


def measure(path: Path) -> tuple[float, float, float]:
    """Microseconds an event to read and sort, and then for one pass; and the peak in megabytes."""
    began = time.process_time()
    history = History(path, Settings())
    read = time.process_time()
    count = sum(map(len, history.events()))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return (read - began) / count * 1e6, (time.process_time() - read) / count * 1e6, peak


@click.command()
@click.option("--events", multiple=True, default=[3_000_000], show_default=True)
@click.option("--format", "formats", multiple=True, default=["parquet", "csv", "jsonl"], show_default=True)
@click.option("--shuffled", is_flag=True, help="Rows in random order.")
def main(events: list[int], formats: list[str], shuffled: bool) -> None:
    print("| file | events | read and sort, µs | each pass, µs | peak memory, MB |\n|---|---|---|---|---|")
    # A process for each step, so that each peak is its own.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, count in ((name, count) for name in formats for count in events):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"cdr.{name}")
                pool.apply(write, (path, count, shuffled))
                reading, passing, peak = pool.apply(measure, (path,))
            print(f"| {name} | {count:,} | {reading:.2f} | {passing:.2f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
