"""Files of events as one history, in order of arrival."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Events
from churnwatch.features.files.bad_rows import BadRowLog, Tally, say
from churnwatch.features.files.cells import Origin
from churnwatch.features.files.chunk import FileError, key, mask
from churnwatch.features.files.containers import read_chunks
from churnwatch.features.files.mapping import Mapped, Mapper
from churnwatch.features.files.ordering import Batch, Sorter
from churnwatch.features.files.output import arrivals, as_events, as_json, content_hashes, with_ids
from churnwatch.features.files.parties import FormCheck
from churnwatch.features.files.settings import file_settings
from churnwatch.features.files.sources import Source, identify, list_files
from churnwatch.features.files.vocabulary import FIELDS, fields_of, known_names
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings

Message = tuple[Topic, str, bytes]  # with the subscriber's id, and the event as JSON
_ROWS_TO_JUDGE_A_FILE = 10
_HOPELESS_ROWS = 100_000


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
        self._used: dict[Topic, dict[str, str]] = {}
        self._columns: dict[Topic, dict[str, None]] = {}

        paths = list_files(source) if arrived is None else arrived
        paths = [path for path in paths if not self._log.path or path.resolve() != self._log.path.resolve()]
        sources = identify(paths, Path(source).expanduser(), settings, self._is_feed)
        self.files = [file.path for file in sources]
        for number, file in enumerate(sources, 1):
            self._read(file, number)
        self._sorter.flush()
        self.topics: tuple[Topic, ...] = tuple(topic for topic in TOPICS if self.counts[topic])
        self.count, self.bad_rows = self.counts.total(), self._log.tally.bad
        if not self._is_feed:
            self._check_whole(source, sources)
            self._describe_columns()
        if self.skipped_rows:
            say(f"Skipped {self.skipped_rows:,} rows that are no event or concern no subscriber.")
        self._log.report()

    def events(self, topics: Sequence[Topic] = TOPICS) -> Iterator[Events]:
        for tables, order in self._batches(topics):
            events = Events.concat([as_events(topic, table) for topic, table in tables.items()])
            yield events[order] if len(tables) > 1 else events

    def messages(self) -> Iterator[list[Message]]:
        """The same events in the same order, as the worker reads them."""
        for tables, order in self._batches(TOPICS):
            topics = np.repeat(np.array(list(tables), object), [len(table) for table in tables.values()])
            subscribers = np.concatenate([table["subscriber_id"].to_numpy() for table in tables.values()])
            values = np.concatenate([as_json(topic, table) for topic, table in tables.items()])
            yield list(zip(topics[order], subscribers[order], values[order], strict=True))

    def _batches(self, topics: Sequence[Topic]) -> Iterator[Batch]:
        twins = {topic: _Twins() for topic in TOPICS}
        for tables, order in self._sorter.batches(topics):
            yield Batch({topic: twins[topic].name(table) for topic, table in tables.items()}, order)

    def _read(self, source: Source, number: int) -> None:
        path, topic, settings = source
        if (name := f"{topic}{settings}") not in self._mappers:
            self._mappers[name] = Mapper(topic, settings)
        chunks = partial(read_chunks, path, settings, known_names(settings))
        origin, tally = Origin(path, settings, chunks), Tally()
        for chunk in chunks():
            mapped = self._mappers[name].map(chunk, origin)
            rows = len(chunk) + len(chunk.unreadable) - mapped.skipped
            for count in (self._log.write, tally.add, self._tallies[topic].add):
                count(path, rows, mapped.bad)
            if tally.bad == tally.rows > _HOPELESS_ROWS:
                tally.check(settings, self._log.path)
            self._used.setdefault(topic, {}).update(mapped.used)
            self._columns.setdefault(topic, {}).update(dict.fromkeys(chunk.table.column_names))
            self._keep(source, number, mapped)
        if self._is_feed or tally.rows >= _ROWS_TO_JUDGE_A_FILE:
            tally.check(settings, self._log.path)

    def _keep(self, source: Source, number: int, mapped: Mapped) -> None:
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
        self._sorter.add(source.topic, table.append_column("file", pa.array(np.full(len(table), number, np.uint32))))

    def _check_whole(self, source: str | Path, sources: Sequence[Source]) -> None:
        for topic, settings in {file.topic: file.settings for file in sources}.items():
            self._tallies[topic].check(settings, self._log.path)
        used = {part for topic in self._used for part in self._taken(topic)}
        for file in sources if self.count else ():
            for field, name in file.settings.columns.items():
                if (field in fields_of(file.topic) or (file.topic == "accounts" and "." in field)) and key(
                    name
                ) not in used:
                    has = ", ".join(self._columns.get(file.topic, ()))
                    raise FileError(source, f"no {field} was found under {name!r}. The columns are: {has}.")
        if not self.count:
            why = "no file of events"
            if sources:
                why = "no subscriber that --subscribers or --sample keeps" if self._log.tally.rows else "no rows"
                why = "only rows that are skipped; check --subscribers" if self.skipped_rows else why
                why = "only bad rows" if self.bad_rows and self.bad_rows == self._log.tally.rows else why
            raise ChurnwatchError(f"{source} holds no events: it has {why}.")

    def _taken(self, topic: Topic) -> set[str]:
        return {key(part) for name in self._used[topic].values() for part in (name, *re.split(r"[+|.]", name))}

    def _describe_columns(self) -> None:
        """Say what was taken for what, where that was not the user's word or our own name."""
        for topic, used in self._used.items():
            if any(mapper.topic == topic and mapper.is_preset for mapper in self._mappers.values()):
                continue
            renamed = [f"{field} from {name}" for field, name in used.items() if key(name) != key(field)]
            taken = self._taken(topic)
            unused = [name for name in self._columns[topic] if key(name) not in taken]
            parts = [", ".join(renamed), f"not used: {', '.join(unused[:20])}" if unused else ""]
            if any(parts):
                say(f"Columns of {topic}: {'; '.join(filter(None, parts))}")


class _Twins:
    """Ids for rows without one: the hash of the row, and how many identical rows of its file came before it."""

    def __init__(self) -> None:
        # Identical rows arrive together, so only the latest millisecond needs remembering.
        self._latest_ms, self._seen = -1, np.zeros(0, np.uint64)

    def name(self, table: pa.Table) -> pa.Table:
        if table["content"].null_count == len(table):
            return table
        content, arrived = table["content"].fill_null(0).to_numpy(), arrivals(table)
        seen = np.concatenate([self._seen, content + table["file"].to_numpy()])
        order = np.argsort(seen, kind="stable")
        places, in_order = np.arange(len(seen)), seen[order]
        earlier = np.empty(len(seen), np.int64)
        earlier[order] = places - np.maximum.accumulate(places * np.append(True, in_order[1:] != in_order[:-1]))
        times = np.concatenate([np.full(len(self._seen), self._latest_ms), arrived])
        self._latest_ms, self._seen = int(arrived[-1]), seen[times == arrived[-1]]
        parts = (pa.array(part).cast(pa.string()) for part in (content, earlier[-len(table) :]))
        return with_ids(table, pc.binary_join_element_wise(*parts, "-"))
