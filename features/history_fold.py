"""Runs a whole history through one fold a partition, as workers would."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from churnwatch.features.events import Events
from churnwatch.features.fold import Fold
from churnwatch.features.gate import REPEAT, TOO_LATE
from churnwatch.features.moments import Moments
from churnwatch.features.partitioning import split_by_partition
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec


class HistoryFold:
    def __init__(self, spec: FeatureSpec, settings: Settings) -> None:
        self.spec = spec
        self.folds = [Fold(spec, settings.idle_days) for _ in range(settings.partitions)]
        self.events = self.repeats = self.too_late = 0

    def feed(self, events: Events, observe: Callable[[int, Moments], None] | None = None) -> None:
        """`observe` gets the partition and its moments."""
        for partition, part in split_by_partition(events, len(self.folds)):
            verdicts = self.folds[partition].feed(part, observe and partial(observe, partition)).verdicts
            self.events += len(part)
            self.repeats += int(np.count_nonzero(verdicts == REPEAT))
            self.too_late += int(np.count_nonzero(verdicts == TOO_LATE))

    def state_at(self, batches: Iterable[Events], time_ms: int) -> Iterator[Moments]:
        """Every subscriber's state at a time, from the events that had happened and arrived by then."""
        for events in batches:
            if len(events) and events.records["arrived_ms"][0] > time_ms:
                break
            self.feed(events[np.maximum(events.records["time_ms"], events.records["arrived_ms"]) <= time_ms])
        for fold in self.folds:
            fold.advance(int(self.spec.days(time_ms)))
            yield fold.moments(fold.known_rows())
