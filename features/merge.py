"""Merges one partition's topics by time of arrival, keeping each topic's own order."""

from collections.abc import Container

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import Events
from churnwatch.features.schema import TOPICS, Topic

# A record sorts no later than this many that follow it, so a wrong date can't hold up its topic.
LOOKAHEAD = 8


class Merge:
    def __init__(self) -> None:
        self.queues: dict[Topic, Events] = {topic: Events.empty() for topic in TOPICS}

    def add(self, topic: Topic, events: Events) -> None:
        self.queues[topic] = Events.concat([self.queues[topic], events])

    def release(self, backlog: Container[Topic] = ()) -> Events:
        """Remove and return all that can't be preceded by a record still to come on a topic in `backlog`."""
        keys = [_sort_keys(self.queues[topic].records["arrived_ms"]) for topic in TOPICS]
        counts = [len(topic_keys) for topic_keys in keys]
        for waited_for, topic in enumerate(TOPICS):
            if topic not in backlog:
                continue
            settled = len(keys[waited_for]) - LOOKAHEAD
            if settled <= 0:
                return Events.empty()
            bound = keys[waited_for][settled - 1]
            for other, other_keys in enumerate(keys):
                ahead = np.searchsorted(other_keys, bound, side="right" if other < waited_for else "left")
                counts[other] = min(counts[other], settled if other == waited_for else int(ahead))

        parts = []
        for topic, count in zip(TOPICS, counts, strict=True):
            parts.append(self.queues[topic][:count])
            self.queues[topic] = self.queues[topic][count:]
        released = Events.concat(parts)
        if np.count_nonzero(counts) <= 1:
            return released
        released_keys = np.concatenate([topic_keys[:count] for topic_keys, count in zip(keys, counts, strict=True)])
        return released[np.argsort(released_keys, kind="stable")]


def _sort_keys(arrived_ms: NDArray[np.int64]) -> NDArray[np.int64]:
    arrived_ms = np.ascontiguousarray(arrived_ms)
    keys = arrived_ms.copy()
    for distance in range(1, min(LOOKAHEAD + 1, len(keys))):
        np.minimum(keys[:-distance], arrived_ms[distance:], out=keys[:-distance])
    return np.maximum.accumulate(keys)
