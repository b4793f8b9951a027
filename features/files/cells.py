"""One chunk while it is being understood: which rows are bad, and what the rest of its file says about spellings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.files.chunk import BadRow, Chunk, FileError, Mask, as_text
from churnwatch.features.files.settings import FileSettings

NO_VALUE = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "\\n", "-", "--", "?", "—"])


@dataclass
class Origin:
    """A file, or a topic, which can't be read ahead and has no `reread`."""

    name: Path | str
    settings: FileSettings
    reread: Callable[[], Iterable[Chunk]] | None = None
    verdicts: dict[tuple[str, str], str | None] = field(default_factory=dict)

    def settle(self, question: str, column: str, evidence: Callable[[Chunk], set[str]]) -> str | None:
        """The answer that the file's unambiguous values give, if they agree."""
        if (question, column) not in self.verdicts:
            answers = next(filter(None, map(evidence, self.reread() if self.reread else ())), set())
            self.verdicts[question, column] = answers.pop() if len(answers) == 1 else None
        return self.verdicts[question, column]


class Cells:
    def __init__(self, chunk: Chunk, origin: Origin) -> None:
        self.chunk, self.origin, self.settings = chunk, origin, origin.settings
        self.skipped = np.zeros(len(chunk), bool)  # on purpose, so not bad
        self.bad = np.zeros(len(chunk), bool)
        self.reasons: dict[int, str] = {}

    def refuse(self, rows: Mask, reason: str, values: pa.Array | None = None) -> None:
        """`{}` in the reason stands for the row's value. A row keeps its first reason."""
        indices = np.flatnonzero(rows & ~self.bad & ~self.skipped)
        if len(indices):
            self.bad[indices] = True
            shown = [None] * len(indices) if values is None else as_text(values.take(indices)).to_pylist()
            for index, value in zip(indices.tolist(), shown, strict=True):
                self.reasons[index] = reason.replace("{}", repr(value and value[:60]))

    def ask(self, rows: Mask, question: str, values: pa.Array) -> None:
        """Only the user can say what these values mean. That stops a file; in a topic it costs the record."""
        rows = rows & ~self.bad & ~self.skipped
        self.refuse(rows, question, values)
        if self.origin.reread and rows.any():
            first = int(rows.argmax())
            raise FileError(self.origin.name, self.reasons[first] + ".", int(self.chunk.lines[first]))

    def bad_rows(self) -> list[BadRow]:
        indices = sorted(self.reasons)
        rows = zip(indices, self.chunk.rows(indices), strict=True) if indices else ()
        refused = [BadRow(int(self.chunk.lines[index]), self.reasons[index], row) for index, row in rows]
        return sorted(self.chunk.unreadable + refused, key=lambda row: row.line)


def each_distinct(text: pa.Array, convert: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """Run Python once for each distinct value, not for each row."""
    coded = pc.dictionary_encode(text)
    return pa.array(map(convert, coded.dictionary.to_pylist()), kind).take(coded.indices)


def says_nothing(text: pa.Array) -> Mask:
    """Empty, or one of the ways in which exports write that."""
    spelled = pc.is_in(pc.ascii_lower(text), pa.array(NO_VALUE))
    return pc.or_(text.is_null(), spelled).to_numpy(zero_copy_only=False)
