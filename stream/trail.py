"""Where in its topics a partition's clock moved. It tells a rebuild what Kafka must still hold, and in what order."""

from collections import deque
from collections.abc import Iterable, Mapping

import msgspec
import numpy as np

from churnwatch.features.events import Events
from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.spec import NOT_STARTED

Offsets = dict[Topic, int]  # the next offset to read on each topic

_MARKS_KEPT = 800  # two a day, for the longest window that settings allow
_MOST_HELD = 1_000_000


def covers(ahead: Offsets | None, behind: Offsets) -> bool:
    return ahead is not None and all(ahead.get(topic, -1) >= offset for topic, offset in behind.items())


class Mark(msgspec.Struct, array_like=True):
    """With the records before `offsets` taken, the clock stood at `day`."""

    day: int
    offsets: Offsets


class Trail(msgspec.Struct):
    marks: list[Mark] = []
    topic_ids: dict[str, str] = {}  # a topic that is made again has another id, and its offsets mean something else
    refused_future: bool = False  # whether any record was refused for a date that will one day be acceptable

    def is_on(self, topic_ids: Mapping[str, str]) -> bool:
        return all(self.topic_ids.get(topic, found) == found for topic, found in topic_ids.items())

    def add(self, *marks: Mark) -> None:
        for mark in marks:
            if self.marks[-1:] != [mark]:
                self.marks.append(mark)
        del self.marks[1:-_MARKS_KEPT]

    def lost_through(self, beginnings: Offsets) -> int:
        """The last day that may lack records in topics that begin there, or NOT_STARTED if none does."""
        if not self.marks:
            return NOT_STARTED
        return next((mark for mark in self.marks if covers(mark.offsets, beginnings)), self.marks[-1]).day

    def fills(self, window_days: int, beginnings: Offsets) -> bool:
        """Whether topics that begin there hold a whole window, and the day before, when its first records may come."""
        if self.marks and not covers(self.marks[-1].offsets, beginnings):
            return False
        lost_through = self.lost_through(beginnings)
        return lost_through == NOT_STARTED or lost_through < self.marks[-1].day - window_days


class LiveOrder:
    """Gives records that are read again the clock that they first met.

    A backlog is merged by time, and a live feed by arrival, so a record once refused as late might otherwise count.
    """

    def __init__(self, marks: Iterable[Mark], refused: Mapping[Topic, list[int]] | None = None) -> None:
        """The records at the `refused` offsets are left out, and counted in `left_out`."""
        self._refused, self.left_out = refused or {}, 0
        self._bounds = deque(mark.offsets for mark in marks)
        self._held = Events.empty()

    def take(self, events: Events, released: Offsets) -> Events:
        """The events whose turn has come, given that all before `released` have been passed in."""
        for topic, offsets in self._refused.items():
            refused = (events.records["topic"] == TOPICS.index(topic)) & np.isin(events.records["position"], offsets)
            events, self.left_out = events[~refused], self.left_out + int(refused.sum())
        held, due = Events.concat([self._held, events]), []
        while self._bounds:
            bound = np.array([self._bounds[0][topic] for topic in TOPICS])
            before = held.records["position"] < bound[held.records["topic"]]
            due.append(held[before])
            held = held[~before]
            if not covers(released, self._bounds[0]) and len(held) <= _MOST_HELD:
                self._held = held
                return Events.concat(due)
            self._bounds.popleft()
        self._held = Events.empty()
        return Events.concat([*due, held])
