"""Any number of rows in any order, back in order of arrival: sorted runs on disk, merged a block at a time."""

import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.output import arrivals
from churnwatch.features.schema import TOPICS, Topic

RUN_ROWS = 500_000
BLOCK_ROWS = 8192
BATCH_ROWS = 200_000
_MAX_PIECES = 500
# A row's key is its arrival, its topic and its run. A run keeps ties in the order of reading, and so do the runs.
_RUN_BITS, _TOPIC_BITS = 20, 2
_WRITING = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)

Keys = NDArray[np.uint64]


class Batch(NamedTuple):
    tables: dict[Topic, pa.Table]  # each in order
    order: NDArray[np.intp]  # how the rows of the tables, laid end to end, interleave


class _Block(NamedTuple):
    first_key: int
    offset: int
    size: int
    topic: Topic


class Sorter:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="churnwatch-")  # noqa: SIM115 - nameless, so no crash leaves it
        weakref.finalize(self, self._file.close)
        self._reading = threading.Lock()  # each pass reads on a thread of its own
        self._waiting: dict[Topic, list[pa.Table]] = {topic: [] for topic in TOPICS}
        self._blocks: list[_Block] = []
        self._rows = self._runs = 0

    def add(self, topic: Topic, table: pa.Table) -> None:
        waiting = self._waiting[topic]
        waiting.append(table)
        if len(waiting) > _MAX_PIECES:  # a file for each call
            waiting[:] = [pa.concat_tables(waiting).combine_chunks()]
        self._rows += len(table)
        if self._rows >= RUN_ROWS:
            self.flush()

    def flush(self) -> None:
        for topic, waiting in self._waiting.items():
            if waiting:
                table = pa.concat_tables(waiting)
                waiting.clear()
                keys = (arrivals(table).astype(np.uint64) << _TOPIC_BITS | TOPICS.index(topic)) << _RUN_BITS
                table = _sorted(table.append_column("key", pa.array(keys | self._runs)))
                for start in range(0, len(table), BLOCK_ROWS):
                    self._write(topic, table.slice(start, BLOCK_ROWS).combine_chunks())
        self._rows, self._runs = 0, self._runs + 1

    def batches(self, topics: Sequence[Topic]) -> Iterator[Batch]:
        blocks = sorted(block for block in self._blocks if block.topic in topics)
        held: list[tuple[_Block, pa.Table]] = []
        loaded = 0
        for block, following in zip(blocks, [*blocks[1:], None], strict=False):
            with self._reading:
                self._file.seek(block.offset)
                packed = self._file.read(block.size)
            held.append((block, pa.ipc.open_stream(packed, options=_READING).read_all()))
            loaded += len(held[-1][1])
            if following is None or loaded > BATCH_ROWS * 0.8:
                # No row that is still on disk comes before the next block's first.
                bound = np.uint64(following.first_key if following else 2**64 - 1)
                cuts = [(origin, table, int(_keys(table).searchsorted(bound, "right"))) for origin, table in held]
                yield from _merge([(origin.topic, table.slice(0, cut)) for origin, table, cut in cuts if cut])
                held, loaded = [(origin, table.slice(cut)) for origin, table, cut in cuts if cut < len(table)], 0

    def _write(self, topic: Topic, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema, options=_WRITING) as writer:
            writer.write_table(table)
        try:
            offset = self._file.tell()
            self._blocks.append(_Block(int(_keys(table)[0]), offset, self._file.write(sink.getvalue()), topic))
        except OSError as error:
            remedy = "Set TMPDIR to a folder with about 100 bytes free for each event."
            raise ChurnwatchError(f"Can't sort the events in {tempfile.gettempdir()}: {error}. {remedy}") from None


def _merge(pieces: list[tuple[Topic, pa.Table]]) -> Iterator[Batch]:
    by_topic = {topic: [table for of, table in pieces if of == topic] for topic in TOPICS}
    tables = {topic: _sorted(pa.concat_tables(parts)) for topic, parts in by_topic.items() if parts}
    if not tables:
        return
    order = np.argsort(np.concatenate([_keys(table) for table in tables.values()]), kind="stable")
    starts = np.cumsum([0, *map(len, tables.values())])
    for part in np.array_split(order, -(-len(order) // BATCH_ROWS)):
        rows = {
            topic: part[(part >= starts[at]) & (part < starts[at + 1])] - starts[at] for at, topic in enumerate(tables)
        }
        cut = {topic: tables[topic].slice(mine[0], len(mine)) for topic, mine in rows.items() if len(mine)}
        yield Batch(cut, np.argsort(np.concatenate([_keys(table) for table in cut.values()]), kind="stable"))


def _keys(table: pa.Table) -> Keys:
    return table["key"].to_numpy()


def _sorted(table: pa.Table) -> pa.Table:
    keys = _keys(table)
    return table if (keys[:-1] <= keys[1:]).all() else table.take(np.argsort(keys, kind="stable"))
