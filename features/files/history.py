"""Files of events as one history, in order of arrival."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Events
from churnwatch.features.files.ahead import one_ahead
from churnwatch.features.files.bad_rows import BadRowLog, Tally, say
from churnwatch.features.files.cells import Origin
from churnwatch.features.files.chunk import Chunk, FileError, mask
from churnwatch.features.files.column_use import ColumnUse
from churnwatch.features.files.containers import read_chunks
from churnwatch.features.files.documents import read_small_files
from churnwatch.features.files.mapping import Mapped, Mapper
from churnwatch.features.files.ordering import Batch, Sorter
from churnwatch.features.files.output import arrivals, as_events, as_json, content_hashes
from churnwatch.features.files.parties import FormCheck
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.row_ids import RowIds
from churnwatch.features.files.settings import file_settings
from churnwatch.features.files.sources import Source, identify, list_files
from churnwatch.features.files.vocabulary import FIELDS, known_names
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings

Message = tuple[Topic, str, bytes]  # with the subscriber's id, and the event as JSON
_ROWS_TO_JUDGE_A_FILE = 10
_HOPELESS_ROWS = 100_000
_SMALL_FILE_BYTES, _SMALL_FILES_AT_ONCE = 100_000, 200


class History:
    """Reads a folder, file or glob once, and can then be gone through any number of times.

    Ties in arrival are in the order of `TOPICS`, then of file names, then of rows. Repeats are left to the fold.
    A feed passes `arrived`, the new files of the folder `source`, which may then hold no event.
    """

    def __init__(self, source: str | Path, settings: Settings, arrived: Sequence[Path] | None = None) -> None:
        self.source, self._is_feed = source, arrived is not None
        self.counts: Counter[Topic] = Counter()
        self.skipped_rows = 0
        self.first_ms, self.last_ms = 2**63 - 1, 0
        self._sorter, self._forms = Sorter(), FormCheck()
        self._log = BadRowLog(file_settings(settings).bad_rows, append=self._is_feed)
        self._tallies = {topic: Tally() for topic in TOPICS}
        self._mappers: dict[str, Mapper] = {}
        self._columns, self._files_read = ColumnUse(), 0

        paths = list_files(source) if arrived is None else arrived
        paths = [path for path in paths if not self._log.path or path.resolve() != self._log.path.resolve()]
        sources = identify(paths, Path(source).expanduser(), settings, self._is_feed)
        self.files = [file.path for file in sources]
        for group in _in_groups(sources):
            if len(group) == 1 or not self._read_together(group):
                for file in group:
                    self._read(file)
        self._sorter.flush()
        self.topics: tuple[Topic, ...] = tuple(topic for topic in TOPICS if self.counts[topic])
        self.count, self.bad_rows = self.counts.total(), self._log.tally.bad
        if not self._is_feed:
            self._check_whole(source, sources)
            self._columns.describe()
        if self.skipped_rows:
            say(f"Skipped {self.skipped_rows:,} rows that are no event or concern no subscriber.")
        self._log.report()

    def events(self, topics: Sequence[Topic] = TOPICS) -> Iterator[Events]:
        return one_ahead(starmap(_events, self._batches(topics)))

    def messages(self) -> Iterator[list[Message]]:
        """The same events in the same order, as the worker reads them."""
        return one_ahead(starmap(_messages, self._batches(TOPICS)))

    def _batches(self, topics: Sequence[Topic]) -> Iterator[Batch]:
        ids = {topic: RowIds() for topic in TOPICS}
        for tables, order in self._sorter.batches(topics):
            yield Batch({topic: ids[topic].fill(table) for topic, table in tables.items()}, order)

    def _mapper(self, source: Source) -> Mapper:
        if (name := repr(source[1:])) not in self._mappers:
            self._mappers[name] = Mapper(source.topic, source.settings)
        return self._mappers[name]

    def _read_together(self, group: Sequence[Source]) -> bool:
        """Files of one call each, as one chunk. If anything is amiss, reading them one by one says where."""
        path, _, settings = group[0]
        flatten = PRESETS[settings.format or ""].flatten
        assert flatten
        try:
            chunk, lines = read_small_files([file.path for file in group], settings.encoding, flatten)
            mapped = self._mapper(group[0]).map(chunk, Origin(path, settings))
        except FileError:
            return False
        table = mapped.table
        if mapped.bad or table["event_id"].null_count:
            return False
        table = table.set_column(table.column_names.index("line"), "line", pa.array(lines, "i8").take(table["line"]))
        self._keep(group[0], chunk, mapped._replace(table=table))
        return True

    def _read(self, source: Source) -> None:
        path, _, settings = source
        self._files_read += 1
        chunks = partial(read_chunks, path, settings, known_names(settings))
        origin, tally = Origin(path, settings, chunks), Tally()
        mapper = self._mapper(source)
        for chunk, mapped in one_ahead((chunk, mapper.map(chunk, origin)) for chunk in one_ahead(chunks())):
            self._keep(source, chunk, mapped)
            tally.add(path, mapped.rows, mapped.bad)
            if tally.bad == tally.rows > _HOPELESS_ROWS:
                tally.check(settings, self._log.path)
        if self._is_feed or tally.rows >= _ROWS_TO_JUDGE_A_FILE:
            tally.check(settings, self._log.path)

    def _keep(self, source: Source, chunk: Chunk, mapped: Mapped) -> None:
        self._log.write(source.path, mapped.rows, mapped.bad)
        self._tallies[source.topic].add(source.path, mapped.rows, mapped.bad)
        self._columns.note(source, chunk, mapped.used)
        table = mapped.table
        self.skipped_rows += mapped.skipped
        if not len(table):
            return
        if not source.settings.country:
            self._forms.check(table["subscriber_id"], source.path)
        arrived = arrivals(table)
        self.first_ms, self.last_ms = min(self.first_ms, int(arrived.min())), max(self.last_ms, int(arrived.max()))
        self.counts[source.topic] += len(table)
        content = pa.nulls(len(table), pa.uint64())
        if table["event_id"].null_count:
            hashes = content_hashes(table, [*FIELDS[source.topic], "identity"])
            content = pa.array(hashes, mask=mask(table["event_id"].is_valid()))
        table = table.drop_columns("identity").append_column("content", content)
        file = pa.array(np.full(len(table), self._files_read, np.uint32))
        self._sorter.add(source.topic, table.append_column("file", file))

    def _check_whole(self, source: str | Path, sources: Sequence[Source]) -> None:
        for topic, settings in {file.topic: file.settings for file in sources}.items():
            self._tallies[topic].check(settings, self._log.path)
        if self.count:
            self._columns.check(source)
            return
        tally = self._log.tally
        causes = {
            "no file of events": not sources,
            "only bad rows": tally.bad == tally.rows > 0,
            "only rows that are skipped; check --subscribers": self.skipped_rows,
            "no subscriber that --sample keeps": tally.rows,
            "no rows": True,
        }
        raise ChurnwatchError(f"{source} holds no events: it has {next(why for why, so in causes.items() if so)}.")


def _events(tables: dict[Topic, pa.Table], order: NDArray[np.intp]) -> Events:
    events = Events.concat([as_events(topic, table) for topic, table in tables.items()])
    return events[order] if len(tables) > 1 else events


def _messages(tables: dict[Topic, pa.Table], order: NDArray[np.intp]) -> list[Message]:
    topics = np.repeat(np.array(list(tables), object), [len(table) for table in tables.values()])
    subscribers = np.concatenate([table["subscriber_id"].to_numpy() for table in tables.values()])
    values = np.concatenate([as_json(topic, table) for topic, table in tables.items()])
    return list(zip(topics[order], subscribers[order], values[order], strict=True))


def _in_groups(sources: Sequence[Source]) -> Iterator[list[Source]]:
    def small_documents(file: Source) -> object:
        preset = PRESETS.get(file.settings.format or "")
        return preset and preset.flatten and file.path.stat().st_size < _SMALL_FILE_BYTES and file.settings

    for small, files in groupby(sources, small_documents):
        while group := list(islice(files, _SMALL_FILES_AT_ONCE if small else 1)):
            yield group
