"""A few dated records for each of a bounded number of subscribers, in memory and in Redis."""

from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from churnwatch.stream.redis_client import Client
from churnwatch.stream.watcher import Command

_NAMES_A_COMMAND = 1000  # Lua's stack is small


def names_of(key: int, slots: int) -> list[str]:
    return [f"{key:016x}:{slot}" for slot in range(slots)]


def _in_parts(names: list[str]) -> list[list[str]]:
    return [names[start : start + _NAMES_A_COMMAND] for start in range(0, len(names), _NAMES_A_COMMAND)]


class Shelf:
    """Changes are added to `commands`. Past `most` records, the oldest go."""

    def __init__(self, redis: Client, redis_key: str, commands: list[Command], *, slots: int, most: int) -> None:
        self._hash, self._by_time = redis_key, f"{redis_key}:times"
        self._commands, self._slots, self._most = commands, slots, most
        self._times = {name.decode(): int(at) for name, at in redis.zscan_iter(self._by_time, count=5000)}
        self._texts = {name.decode(): text for name, text in redis.hscan_iter(self._hash, count=2000)}

    def get(self, key: int) -> bytes | None:
        """The record in the first slot."""
        return self._texts.get(f"{key:016x}:0")

    def put(self, records: Iterable[tuple[int, int, bytes]]) -> None:
        """Each key, time and text takes a free slot of the subscriber's, or that of their oldest record."""
        times, texts, names = self._times, self._texts, []
        for key, time_ms, text in records:
            if (name := f"{key:016x}:0") in times:
                name = min(names_of(key, self._slots), key=lambda name: times.get(name, -1))
            times[name], texts[name] = time_ms, text
            names.append(name)
        if len(times) > self._most:
            self._delete(sorted(times, key=times.__getitem__)[: len(times) - self._most + self._most // 20])
        for part in _in_parts([name for name in names if name in times]):
            self._commands.append(("HSET", self._hash, *chain.from_iterable((name, texts[name]) for name in part)))
            self._commands.append(("ZADD", self._by_time, *chain.from_iterable((times[name], name) for name in part)))

    def remove(self, keys: Iterable[int]) -> None:
        names = chain.from_iterable(names_of(key, self._slots) for key in set(keys))
        self._delete([name for name in names if name in self._times])

    def keep(self, wanted: Callable[[NDArray[np.uint64], NDArray[np.int64]], NDArray[np.bool_]]) -> None:
        """`wanted` is given each record's subscriber key and time."""
        names = list(self._times)
        keys = np.array([int(name[:16], 16) for name in names], np.uint64)
        unwanted = ~wanted(keys, np.fromiter(self._times.values(), np.int64))
        self._delete([names[position] for position in np.flatnonzero(unwanted).tolist()])

    def _delete(self, names: list[str]) -> None:
        for name in names:
            del self._times[name], self._texts[name]
        for part in _in_parts(names):
            self._commands += [("HDEL", self._hash, *part), ("ZREM", self._by_time, *part)]
