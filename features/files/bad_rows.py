"""Rows that can't be used: counted, written out with their reasons, and summed up."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from churnwatch.features.files.chunk import BadRow, FileError
from churnwatch.features.files.settings import FileSettings

_encode = msgspec.json.Encoder(enc_hook=str).encode


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class Tally:
    """How many rows were read, and the commonest fault among them."""

    def __init__(self) -> None:
        self.rows = self.bad = 0
        self._faults: Counter[str] = Counter()
        self._examples: dict[str, tuple[Path | str, BadRow]] = {}

    def add(self, source: Path | str, rows: int, bad: Sequence[BadRow]) -> None:
        self.rows += rows
        self.bad += len(bad)
        for row in bad:
            fault = row.reason.partition("'")[0].partition('"')[0][:80]  # without the value
            self._faults[fault] += 1
            self._examples.setdefault(fault, (source, row))

    def commonest(self, count: int) -> list[tuple[int, Path | str, BadRow]]:
        return [(times, *self._examples[fault]) for fault, times in self._faults.most_common(count)]

    def check(self, settings: FileSettings, written_to: Path | None) -> None:
        if self.bad > settings.max_bad_share * self.rows:
            _, source, row = self.commonest(1)[0]
            share = f"{self.bad:,} of {self.rows:,} rows are bad, which is more than --max-bad allows"
            raise FileError(source, f"{row.reason}. {share}; they are listed in {written_to}.", row.line)


class BadRowLog:
    """JSON Lines, so that no spreadsheet takes a cell for a formula. By default in the temporary folder."""

    def __init__(self, path: str | None, append: bool = False) -> None:
        self.path = Path(path) if path else None
        self.tally = Tally()
        if self.path and not append and self.path.is_file():
            with self.path.open("rb") as file:
                if file.read(8) not in (b"", b'{"file":'):
                    raise FileError(self.path, "--bad-rows would overwrite this file. Name another.")
            self.path.write_bytes(b"")

    def write(self, source: Path | str, rows: int, bad: Sequence[BadRow]) -> None:
        self.tally.add(source, rows, bad)
        if not bad:
            return
        if self.path is None:
            handle, name = tempfile.mkstemp(".jsonl", "churnwatch-bad-rows-")
            os.close(handle)
            self.path = Path(name)
        name = str(source).encode(errors="replace").decode()
        with self.path.open("ab") as file:
            file.writelines(_encode({"file": name, **row._asdict()}) + b"\n" for row in bad)

    def report(self, fate: str = "left out") -> None:
        if self.tally.bad:
            say(f"Bad rows: {self.tally.bad:,} of {self.tally.rows:,}, {fate} and listed in {self.path}")
            for times, source, row in self.tally.commonest(3):
                say(f"  {times:,} like {source}, line {row.line}: {row.reason}")
