"""Reads what every partition's owner has recorded, so any worker or command sees the whole."""

import time
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.features.spec import from_ms
from churnwatch.stream.desk.records import Panels, Status, decode_panels, desk_key
from churnwatch.stream.redis_client import Client

STALE_AFTER_MS = 10_000


def is_fresh(status: Status) -> bool:
    return time.time() * 1000 - status.written_ms < STALE_AFTER_MS


def present_time(statuses: Sequence[Status]) -> datetime:
    """The time by which alerts expire: that of the feed, if workers run on event time."""
    on_event_time = statuses and all(status.clock == "event" for status in statuses)
    return from_ms(max(status.feed_ms for status in statuses) if on_event_time else time.time_ns() // 1_000_000)


class Reader:
    """Each method makes one or two round trips, however many partitions there are."""

    def __init__(self, redis: Client, settings: Settings) -> None:
        self.redis, self.settings = redis, settings

    @classmethod
    def of_workers(cls, redis: Client, settings: Settings) -> "Reader":
        """For a command, whose settings may not have the topics' number of partitions."""
        if not (statuses := cls(redis, settings).statuses()):
            raise ChurnwatchError(f"No worker has run under the namespace {settings.namespace} in this Redis.")
        return cls(redis, msgspec.structs.replace(settings, partitions=statuses[0].partitions))

    def panels(self, *names: str) -> list[Panels]:
        names = ("format", *names)
        found = self._each("HMGET", (), [names] * self.settings.partitions)
        return [decode_panels(dict(zip(names, texts, strict=True))) for texts in found]

    def statuses(self) -> list[Status]:
        return [panels.status for panels in self.panels("status") if panels.status]

    def newest(self, shelf: str, kind: Any, count: int = -1, since_ms: int = 0) -> list[Any]:
        """The records of a shelf, newest first."""
        query = ("+inf", since_ms, "WITHSCORES", "LIMIT", 0, count)
        found = self._each("ZREVRANGEBYSCORE", (shelf, "times"), [query] * self.settings.partitions)
        dated = [
            (float(at), p, name) for p, flat in enumerate(found) for name, at in zip(flat[::2], flat[1::2], strict=True)
        ]
        chosen = sorted(dated, reverse=True)[: count if count >= 0 else None]
        records = self.shelved(shelf, kind, [(partition, name) for _, partition, name in chosen])
        return list(filter(None, records))

    def shelved(self, shelf: str, kind: Any, places: Sequence[tuple[int, str | bytes]]) -> list[Any]:
        """The record at each partition and name, or None."""
        names: list[list[str | bytes]] = [[] for _ in range(self.settings.partitions)]
        for partition, name in places:
            names[partition].append(name)
        texts, decode = list(map(iter, self._each("HMGET", (shelf,), names))), msgspec.json.Decoder(kind).decode
        return [decode(text) if (text := next(texts[partition])) else None for partition, _ in places]

    def _each(self, command: str, key: tuple[str, ...], arguments: Sequence[Sequence[Any]]) -> list[Any]:
        pipeline = self.redis.pipeline(transaction=False)
        for partition, words in enumerate(arguments):
            if words:
                pipeline.execute_command(command, desk_key(self.settings, partition, *key), *words)
        replies = iter(pipeline.execute())
        return [next(replies) if words else [] for words in arguments]
