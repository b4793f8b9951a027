"""Merges streams of events by time of arrival, keeping each stream's own order."""

from collections.abc import Container, Hashable, Iterable

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import Events
from churnwatch.features.schema import TOPICS

# A record sorts no later than this many that follow it, so a wrong date can't hold up its stream.
LOOKAHEAD = 8


class Merge:
    def __init__(self, streams: Iterable[Hashable] = TOPICS) -> None:
        """Ties go to the stream named first."""
        self.queues = {stream: Events.empty() for stream in streams}

    def add(self, stream: Hashable, events: Events) -> None:
        self.queues[stream] = Events.concat([self.queues[stream], events])

    def release(self, backlog: Container[Hashable] = (), hurried: Container[Hashable] = ()) -> Events:
        """Remove and return all that can't be preceded by a record still to come on a stream in `backlog`.

        The last records of a `hurried` stream don't wait to be compared with those that follow.
        """
        keys = [_sort_keys(queue.records["arrived_ms"]) for queue in self.queues.values()]
        counts = [len(stream_keys) for stream_keys in keys]
        for waited_for, stream in enumerate(self.queues):
            if stream not in backlog:
                continue
            settled = len(keys[waited_for]) - (0 if stream in hurried else LOOKAHEAD)
            if settled <= 0:
                return Events.empty()
            bound = keys[waited_for][settled - 1]
            for other, other_keys in enumerate(keys):
                ahead = np.searchsorted(other_keys, bound, side="right" if other < waited_for else "left")
                counts[other] = min(counts[other], settled if other == waited_for else int(ahead))

        parts = []
        for (stream, queue), count in zip(self.queues.items(), counts, strict=True):
            parts.append(queue[:count])
            self.queues[stream] = queue[count:]
        released = Events.concat(parts)
        if np.count_nonzero(counts) <= 1:
            return released
        released_keys = np.concatenate([stream_keys[:count] for stream_keys, count in zip(keys, counts, strict=True)])
        return released[np.argsort(released_keys, kind="stable")]


def _sort_keys(arrived_ms: NDArray[np.int64]) -> NDArray[np.int64]:
    if len(arrived_ms) < 2:
        return arrived_ms
    arrived_ms = np.ascontiguousarray(arrived_ms)
    keys = arrived_ms.copy()
    for distance in range(1, min(LOOKAHEAD + 1, len(keys))):
        np.minimum(keys[:-distance], arrived_ms[distance:], out=keys[:-distance])
    return np.maximum.accumulate(keys)
