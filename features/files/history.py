"""Files of events, in order of arrival."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from churnwatch.features.decode import decode
from churnwatch.features.events import Events
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings


class Message(NamedTuple):
    topic: Topic
    subscriber_id: str
    value: bytes


class History:
    def __init__(self, source: str | Path, settings: Settings) -> None:
        source = Path(source)
        paths = sorted(source.glob("*.jsonl")) if source.is_dir() else [source]
        self._lines = {t: p.read_bytes().splitlines() for t in TOPICS for p in paths if p.stem == t}
        parts = {t: decode(t, lines, np.arange(len(lines)) + 1) for t, lines in self._lines.items()}
        self.topics = tuple(t for t, (events, _) in parts.items() if len(events))
        self.bad_rows = sum(len(bad) for _, bad in parts.values())
        events = Events.concat([events for events, _ in parts.values()])
        self._events = events[np.argsort(events.records["arrived_ms"], kind="stable")]
        self.count = len(events)
        self.first_ms, self.last_ms = (int(self._events.records["arrived_ms"][at]) for at in (0, -1))

    def events(self) -> Iterator[Events]:
        for start in range(0, self.count, 200_000):
            yield self._events[start : start + 200_000]

    def messages(self) -> Iterator[list[tuple[Topic, str, bytes]]]:
        for events in self.events():
            rows = zip(events.records[["topic", "position"]].tolist(), events.subscriber_ids, strict=True)
            yield [(TOPICS[t], who, self._lines[TOPICS[t]][line - 1]) for (t, line), who in rows]
