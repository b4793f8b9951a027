"""One of the operator's topics: each of its records becomes our events, a dead letter, or on purpose nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.bad_rows import Tally, say
from churnwatch.features.files.cells import Origin
from churnwatch.features.files.chunk import BadRow, key
from churnwatch.features.files.documents import chunk_of, parse_document
from churnwatch.features.files.mapping import Mapper
from churnwatch.features.files.output import arrivals, as_json, content_hashes, with_ids
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.settings import file_settings
from churnwatch.features.files.sources import settings_for
from churnwatch.features.files.vocabulary import FIELDS
from churnwatch.features.schema import MAX_RECORD_BYTES, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream.ingest import Record
from churnwatch.stream.messages import DEAD_LETTERS, DeadLetter
from churnwatch.stream.relay_avro import AvroReader

_RECORDS_TO_JUDGE_A_MAPPING = 10
_FRAME_BYTES = 5


class Relayed(NamedTuple):
    offset: int
    arrived_ms: int | None
    records: list[Record]


class TopicMapper:
    def __init__(self, theirs: str, ours: Topic, settings: Settings, avro: AvroReader | None) -> None:
        self.theirs, self.ours, self._avro = theirs, ours, avro
        self.settings = settings_for([theirs], ours, file_settings(settings, ours))
        preset = PRESETS.get(self.settings.format or "")
        self._flatten = preset.flatten if preset else None
        self._mapper, self._origin = Mapper(ours, self.settings), Origin(theirs, self.settings)
        self._wants_envelope = any("kafka:" in name for name in self.settings.columns.values())
        self.proven = False  # whether this mapping is known to fit the topic

    def map(self, messages: Sequence[Any]) -> list[Relayed]:
        documents, rows, refused = [], [], {}
        for row, message in enumerate(messages):
            try:
                documents.append(self._document(message))
                rows.append(row)
            except ValueError as error:
                refused[row] = ("tombstone" if message.value() is None else "malformed", str(error))
        chunk = chunk_of(documents, rows, self._flatten)
        if self._wants_envelope and len(chunk):
            kept = [messages[row] for row in chunk.lines]
            keys = pa.array([m.key() and m.key().decode(errors="replace") for m in kept], pa.string())
            stamps = pa.array([m.timestamp()[1] for m in kept], pa.timestamp("ms", "UTC"))
            chunk.table = chunk.table.append_column("kafka:key", keys).append_column("kafka:timestamp", stamps)
        mapped = self._mapper.map(chunk, self._origin)
        refused |= {bad.line: ("invalid", bad.reason) for bad in mapped.bad}
        if not self.proven:
            self._judge(messages, refused, mapped.used)

        table = self._with_ids(mapped.table, messages)
        times: list[int | None] = [None] * len(messages)
        records: list[list[Record]] = [[] for _ in messages]
        events = zip(table["subscriber_id"].to_numpy(), as_json(self.ours, table), strict=True)
        for row, arrived_ms, event in zip(table["line"].to_pylist(), arrivals(table).tolist(), events, strict=True):
            times[row] = arrived_ms
            records[row].append((self.ours, *event))
        for row, (reason, detail) in refused.items():
            records[row].append(_dead_letter(messages[row], reason, detail))
        return list(map(Relayed, (message.offset() for message in messages), times, records))

    def _document(self, message: Any) -> Any:
        value = message.value()
        if value is None:
            raise ValueError("the record has no value")
        framed = value.startswith((b"\0", b"\1"))
        framed_json = framed and value[0] == 0 and value.startswith(b'{"', _FRAME_BYTES)  # as Schema Registry has it
        try:
            if framed_json or not framed:
                return parse_document(value[_FRAME_BYTES:] if framed_json else value)
        except ValueError:
            if not (framed or self._avro):
                raise
        if not self._avro:
            raise ValueError("it looks like Avro, which needs --schema-registry")
        return self._avro.read(message)

    def _with_ids(self, table: pa.Table, messages: Sequence[Any]) -> pa.Table:
        if not table["event_id"].null_count:
            return table
        if self.ours == "tickets":  # an update repeats who complained and when, whatever else it changes
            coarse = table["time"].to_numpy() % 60_000 == 0  # a date alone can't tell two tickets apart
            with_text, without = (content_hashes(table, ["subscriber_id", "time", *more]) for more in (["text"], []))
            return with_ids(table, pa.array(np.where(coarse, with_text, without)))
        hashes = content_hashes(table, [*FIELDS[self.ours], "identity"]).tolist()
        places = (messages[row] for row in table["line"].to_pylist())
        return with_ids(
            table, pa.array([f"{h}-{m.partition()}-{m.offset()}" for h, m in zip(hashes, places, strict=True)])
        )

    def _judge(self, messages: Sequence[Any], refused: dict[int, tuple[str, str]], used: dict[str, str]) -> None:
        """A mapping that doesn't fit must not turn a whole topic into dead letters."""
        bad = [BadRow(row, detail, None) for row, (reason, detail) in refused.items() if reason != "tombstone"]
        tally = Tally()
        tally.add(self.theirs, len(messages) - len(refused) + len(bad), bad)
        if tally.rows >= _RECORDS_TO_JUDGE_A_MAPPING and tally.bad > self.settings.max_bad_share * tally.rows:
            example = tally.commonest(1)[0][2]
            place = f"partition {messages[example.line].partition()}, offset {messages[example.line].offset()}"
            raise ChurnwatchError(
                f"{self.theirs}, {place}: {example.reason}. {tally.bad:,} of the first {tally.rows:,} records are bad, "
                "so the relay stops before them. Mend the mapping, or pass --max-bad 100% to dead-letter them."
            )
        self.proven = tally.rows > tally.bad
        found = set(map(key, used.values()))
        for field, name in self.settings.columns.items() if self.proven else ():
            if field in FIELDS[self.ours] and key(name) not in found:
                say(f"{self.theirs}: the first records have no {name!r}, which is named for {field}.")


def _dead_letter(message: Any, reason: str, detail: str) -> Record:
    value, their_key = message.value(), message.key() and message.key()[:1024]
    letter = DeadLetter(
        topic=message.topic(),
        partition=message.partition(),
        offset=message.offset(),
        reason=reason,
        detail=detail[:500],
        key=their_key,
        value=value and value[:MAX_RECORD_BYTES],
        truncated=len(value or b"") > MAX_RECORD_BYTES,
    )
    return DEAD_LETTERS, their_key, msgspec.json.encode(letter)
