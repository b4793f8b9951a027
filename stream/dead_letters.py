"""Reading the dead letters, and sending mended ones again."""

import base64
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from churnwatch.features.decode import decode
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings
from churnwatch.stream.cluster import read_to_end
from churnwatch.stream.kafka import partition_counts
from churnwatch.stream.messages import DEAD_LETTERS, DeadLetter

Mended = tuple[Topic, str, bytes]  # the topic, the subscriber and the event
_SHOWN = 10


class _Line(msgspec.Struct):
    topic: str
    record: msgspec.Raw = msgspec.Raw(b"null")


def read_letters(settings: Settings) -> Iterator[DeadLetter]:
    topic, parse = settings.topic(DEAD_LETTERS), msgspec.json.Decoder(DeadLetter).decode
    if not (partitions := partition_counts(settings).get(topic)):
        raise ChurnwatchError(f"Kafka has no topic {topic}. A worker creates it when it starts.")
    return (parse(message.value()) for message in read_to_end(settings, DEAD_LETTERS, range(partitions)))


def refused_as_future(settings: Settings, partition: int) -> dict[Topic, list[int]]:
    """The offsets of records that were dated too far ahead when they came. Read again later, they would pass."""
    offsets: dict[str, list[int]] = {settings.topic(topic): [] for topic in TOPICS}
    for letter in read_letters(settings):
        if letter.reason == "future" and letter.partition == partition and letter.topic in offsets:
            offsets[letter.topic].append(letter.offset)
    return dict(zip(TOPICS, offsets.values(), strict=True))


def to_line(letter: DeadLetter) -> bytes:
    """One JSON line to mend by hand. `record` is the value as an object, or else as text, or else it is in base64."""
    line: dict[str, Any] = {
        name: getattr(letter, name) for name in ("topic", "partition", "offset", "reason", "detail")
    }
    value = letter.value
    line |= {"record": None} | ({"truncated": True} if letter.truncated else {})
    try:
        line["record"] = None if value is None else value.decode()
        with suppress(msgspec.DecodeError, RecursionError):
            msgspec.json.decode(value or b"", type=dict)
            line["record"] = msgspec.Raw(msgspec.json.format(value or b"", indent=0))
    except UnicodeDecodeError:
        line["record_base64"] = base64.b64encode(value or b"").decode()
    return msgspec.json.encode(line)


def from_lines(lines: Iterable[bytes], settings: Settings, source: str) -> list[Mended]:
    """The records to send. If any would be refused again, the error names its line."""
    mended, problems = [], []
    for number, text in enumerate(lines, 1):
        try:
            if text := text.removeprefix(b"\xef\xbb\xbf").strip():
                mended.append(_mended(text, settings))
        except (ValueError, RecursionError) as error:
            problems.append(f"  line {number}: {error}")
    if problems:
        raise ChurnwatchError(
            f"Nothing was sent: {len(problems):,} of the records in {source} would be refused again. "
            "Mend or delete those lines.\n" + "\n".join(problems[:_SHOWN])
        )
    return mended


def _mended(text: bytes, settings: Settings) -> Mended:
    line = msgspec.json.decode(text, type=_Line)
    ours: dict[str, Topic] = {name: topic for topic in TOPICS for name in (topic, settings.topic(topic))}
    if line.topic not in ours:
        raise ValueError(f"`topic` must be cdr, tickets or accounts, not {line.topic!r}, and `record` an event of it")
    value = bytes(line.record)
    if value.startswith(b'"'):
        value = msgspec.json.decode(value).encode()
    events, refusals = decode(ours[line.topic], [value], np.zeros(1, np.int64))
    if refusals:
        raise ValueError(f"{refusals[0].reason}: {refusals[0].detail}")
    return ours[line.topic], events.subscriber_ids[0], value
