"""Runs a history through the scorer that workers run, in memory. It touches no live state or topic."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import Events, Kind
from churnwatch.features.gate import REPEAT, TOO_LATE
from churnwatch.features.moments import Moments
from churnwatch.features.partitioning import split_by_partition
from churnwatch.features.settings import Settings
from churnwatch.features.spec import to_ms
from churnwatch.stream.messages import Alert
from churnwatch.stream.models import Models
from churnwatch.stream.scorer import Scorer

Observer = Callable[[int, Moments, NDArray[np.float32]], None]
_PACE_STEP_S = 0.1


class Replay:
    def __init__(self, settings: Settings, models: Models) -> None:
        self.models = models
        self.spec = models.churn.spec_for(settings)
        self.scorers = [Scorer(self.spec, settings, partition) for partition in range(settings.partitions)]
        self.events = self.repeats = self.too_late = 0

    def feed(self, events: Events, observe: Observer | None = None) -> list[Alert]:
        """The alerts that `events` raise, by time."""
        alerts = []
        for partition, part in split_by_partition(events, len(self.scorers)):
            scored = self.scorers[partition].process(part, self.models, observe=observe and partial(observe, partition))
            alerts += scored.alerts
            self.events += len(part)
            self.repeats += int(np.count_nonzero(scored.verdicts == REPEAT))
            self.too_late += int(np.count_nonzero(scored.verdicts == TOO_LATE))
        return sorted(alerts, key=lambda alert: (alert.time, alert.alert_id))


def erasures(batches: Iterable[Events]) -> dict[str, int]:
    """The time of each erased subscriber's last erasure."""
    erased: dict[str, int] = {}
    for events in batches:
        found = events[events.records["kind"] == Kind.ERASE]
        for subscriber_id, time_ms in zip(found.subscriber_ids, found.records["arrived_ms"].tolist(), strict=True):
            erased[subscriber_id] = max(time_ms, erased.get(subscriber_id, 0))
    return erased


def shown(alerts: list[Alert], start_ms: int | None, erased: dict[str, int]) -> list[Alert]:
    """Without the alerts of the warm-up, or of anyone who was erased afterwards."""
    earliest_ms = start_ms or 0
    return [a for a in alerts if to_ms(a.time) >= max(earliest_ms, erased.get(a.subscriber_id, -1) + 1)]


def paced(batches: Iterable[Events], speed: float, has_started: Callable[[int], bool]) -> Iterator[Events]:
    """Hold events back so that history passes `speed` times as fast as the clock, from when it `has_started`."""
    step_ms = max(_PACE_STEP_S * 1000 * speed, 1)
    origin: tuple[int, float] | None = None
    for events in batches:
        # The running minimum from the end keeps a wrong date from making everything after it wait.
        arrived_ms = np.minimum.accumulate(events.records["arrived_ms"][::-1])[::-1]
        start = 0
        while start < len(events):
            first_ms = int(arrived_ms[start])
            if origin is None and has_started(first_ms):
                origin = first_ms, time.monotonic()
            stop = int(np.searchsorted(arrived_ms, first_ms + (step_ms if origin else max(step_ms, 3_600_000))))
            if origin:
                time.sleep(max(origin[1] + (first_ms - origin[0]) / 1000 / speed - time.monotonic(), 0))
            yield events[start:stop]
            start = stop
