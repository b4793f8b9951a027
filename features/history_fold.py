"""Runs a whole history through one fold a partition, as workers would."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import msgspec
import numpy as np

from churnwatch.features.events import Events
from churnwatch.features.fold import Fold
from churnwatch.features.moments import Moments
from churnwatch.features.partitioning import split_by_partition
from churnwatch.features.rows import to_json
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec

_SURELY_PAST = 1000  # records in a row that are later than a time; fewer might be wrong dates


class HistoryFold:
    def __init__(self, spec: FeatureSpec, settings: Settings) -> None:
        self.spec = spec
        self.folds = [Fold(spec, settings.idle_days) for _ in range(settings.partitions)]

    def feed(self, events: Events, observe: Callable[[int, Moments], None] | None = None) -> None:
        """`observe` gets the partition and its moments."""
        for partition, part in split_by_partition(events, len(self.folds)):
            self.folds[partition].feed(part, observe and partial(observe, partition))


def up_to(batches: Iterable[Events], time_ms: int) -> Iterator[Events]:
    """The events that had happened, and arrived, by a time."""
    for events in batches:
        arrived = events.records["arrived_ms"] <= time_ms
        if len(events) > _SURELY_PAST and not arrived.any():
            return
        yield events[arrived & (events.records["time_ms"] <= time_ms)]


def feature_rows(history: Any, settings: Settings, time_ms: int | None = None) -> dict[str, dict[str, Any]]:
    """Each subscriber's features at a time. Without one, they are what Redis would show after the whole history."""
    folded = HistoryFold(FeatureSpec.for_history(settings, history.topics), settings)
    for events in history.events() if time_ms is None else up_to(history.events(), time_ms):
        folded.feed(events)
    rows: dict[str, dict[str, Any]] = {}
    for fold in folded.folds:
        if time_ms is not None:
            fold.advance(int(fold.spec.days(time_ms)))
        for moments in fold.current(np.arange(fold.subscribers.size)):
            rows |= zip(moments.subscriber_ids.tolist(), map(msgspec.json.decode, to_json(moments)), strict=True)
    return rows
