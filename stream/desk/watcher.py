"""One partition's desk: it watches the scorer, and its writes join the partition's atomic commit."""

import time
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import DROPPED, Events, Kind, subscriber_keys
from churnwatch.features.gate import WAITING
from churnwatch.features.moments import Moments
from churnwatch.features.spec import NOT_STARTED
from churnwatch.stream.desk import drift
from churnwatch.stream.desk.at_risk import AtRiskList
from churnwatch.stream.desk.cases import Cases
from churnwatch.stream.desk.complaints import ComplaintLog
from churnwatch.stream.desk.outcomes import ALERTED, CONTROL, Follower
from churnwatch.stream.desk.place import Place
from churnwatch.stream.desk.records import FORMAT, PANELS, Status, decode_panels, set_panel
from churnwatch.stream.desk.sample import DaySample
from churnwatch.stream.models import Models
from churnwatch.stream.redis_client import Client
from churnwatch.stream.scorer import Scored, Scorer
from churnwatch.stream.watcher import Command

_FOLLOWED_DRAWS = np.uint64(2**64 // 30)  # so that a small feed's subscribers are followed about once a month
_RATE_SECONDS = 3
# Plain numbers, which a loop compares several times faster than it looks up an enum's members.
_VOICE, _TICKET, _ERASE = int(Kind.VOICE), int(Kind.TICKET), int(Kind.ERASE)
_CHANGES = {int(Kind.CONTACTED), int(Kind.CHURNED)}


class Owner(Protocol):
    """The worker, as far as the desk needs it."""

    models: Models
    lag: dict[int, int]
    redis: Client


@dataclass
class Desk:
    """A `WatcherFactory`. `name` is where others send questions about this worker's subscribers."""

    owner: Owner
    name: str
    own_models: dict[str, str] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)
    is_closing: bool = False

    def __call__(self, partition: int, scorer: Scorer) -> "PartitionDesk":
        return PartitionDesk(self, scorer)


class PartitionDesk:
    def __init__(self, desk: Desk, scorer: Scorer) -> None:
        self._desk, self._scorer, self._fold = desk, scorer, scorer.fold
        place = self._place = Place(desk.owner.redis, scorer)
        stored = decode_panels(dict(zip(PANELS, place.redis.hmget(place.key(), PANELS), strict=True)))
        place.commands.append(set_panel(place.key(), "format", FORMAT))
        self._cases = Cases(place)
        self._complaints = ComplaintLog(place, stored.complaints)
        self._at_risk = AtRiskList(place, stored.at_risk, lambda: desk.owner.models)
        self._follower = Follower(place, stored.outcomes)
        self._drift = stored.drift
        self._sample: DaySample | None = None  # a day that began under another owner is not sampled
        self._day = self._fold.day.number
        self._swept_day: int | None = None
        self._feed_ms = stored.status.feed_ms if stored.status else 0
        self._shown_models: Models | None = None
        self._events = 0
        self._counted = [(time.monotonic(), 0)]

    def observe(self, moments: Moments, scores: NDArray[np.float32]) -> None:
        if moments.day.number != self._day:
            self._start_day(moments)
        self._feed_ms = max(self._feed_ms, int(moments.facts["newest_ms"][-1]))
        if moments.day.windows_filled:
            self._at_risk.observe(moments, scores)
            if self._sample:
                self._sample.observe(moments)

    def record(self, events: Events, scored: Scored) -> list[Command]:
        self._events += len(events)
        if scored.alerts or scored.withheld:
            self._cases.open(scored)
            self._follower.follow_alerts(scored.alerts, ALERTED, self._desk.owner.models.churn)
            self._follower.follow_alerts(scored.withheld, CONTROL, self._desk.owner.models.churn)
        records = events.records
        rare = ((records["kind"] > int(Kind.DATA)) | (records["outcome"] == DROPPED)).nonzero()[0]
        erased = self._note(events[rare[scored.verdicts[rare] <= WAITING]], scored) if len(rare) else []
        # An erasure that waited for its day takes effect in a later batch.
        if departed := self._fold.subscribers.removed_ids:
            gone = ~self._place.facts(subscriber_keys(departed))["known"]
            erased += [departed[position] for position in np.flatnonzero(gone).tolist()]
        if erased:
            self._erase(erased)
        return self._take_commands()

    def tick(self, models: Models) -> list[Command]:
        if self._swept_day != self._fold.day.number != NOT_STARTED:
            # The first sweep also finds those who were erased while the partition was being rebuilt.
            is_first, self._swept_day = self._swept_day is None, self._fold.day.number
            self._cases.sweep()
            self._complaints.sweep()
            if is_first:
                self._follower.settle()
        switched, self._shown_models = models is not self._shown_models, models
        self._at_risk.survey(afresh=switched)
        self._at_risk.refresh.is_wanted |= switched
        self._at_risk.refresh.run_if_due(hurry=switched or self._desk.is_closing)
        self._complaints.publish.run_if_due(hurry=self._desk.is_closing)
        self._place.commands.append(set_panel(self._place.key(), "status", self._status(models)))
        return self._take_commands()

    def _note(self, events: Events, scored: Scored) -> list[str]:
        """Takes dropped calls, tickets and account events, and returns who is to be erased."""
        kinds = events.records["kind"].tolist()
        drops, tickets, changes, erased = [], [], [], []
        for position, (kind, detail) in enumerate(zip(kinds, events.details.tolist(), strict=True)):
            if kind == _VOICE:
                drops.append(detail)
            elif kind == _TICKET:
                tickets.append(position)
            elif kind == _ERASE:
                erased.append(detail.subscriber_id)
            elif kind in _CHANGES or (kind > _TICKET and detail.do_not_contact is not None):
                changes.append(position)
        if drops:
            self._complaints.add_drops(drops)
        if tickets:
            self._complaints.add_tickets(events[np.array(tickets)], scored.causes)
        if changes:
            self._cases.update(events[np.array(changes)])
        return erased

    def _erase(self, subscriber_ids: list[str]) -> None:
        keys = subscriber_keys(subscriber_ids)
        self._cases.shelf.remove(keys.tolist())
        self._complaints.shelf.remove(keys.tolist())
        self._follower.remove(keys)
        self._at_risk.remove(set(subscriber_ids))

    def _start_day(self, moments: Moments) -> None:
        ended, settings, models = self._sample, self._scorer.settings, self._desk.owner.models
        self._day = moments.day.number
        self._sample = DaySample(moments.day, moments.profiles, settings) if moments.day.windows_filled else None
        if ended and (sample := ended.moments()):
            scores = drift.Scores(models.churn.score(sample), models.shadow.score(sample) if models.shadow else None)
            curves = [model.serving.thresholds for model in (models.churn, models.shadow) if model]
            thresholds = [self._scorer.policy.threshold(ended.day, curve) for curve in curves]
            self._drift = drift.add_day(self._drift, sample, scores, models, thresholds)
            self._place.commands.append(set_panel(self._place.key(), "drift", self._drift))
            self._follower.follow_sample(sample, scores, ended.draws(sample.facts["key"]) < _FOLLOWED_DRAWS, models)
        # Here and not in `tick`, since a backlog holds many days a second and a silence may end on any of them.
        self._follower.settle()

    def _status(self, models: Models) -> Status:
        settings, day, now = self._scorer.settings, self._fold.day, time.monotonic()
        since, before = self._counted[0]
        self._counted = [*self._counted, (now, self._events)][-_RATE_SECONDS:]
        return Status(
            worker=self._desk.name,
            written_ms=time.time_ns() // 1_000_000,
            partitions=settings.partitions,
            clock=settings.clock,
            timezone=self._fold.spec.timezone,
            feed_ms=max(self._feed_ms, day.start_ms, 0),
            day=day.number,
            windows_filled=day.windows_filled,
            subscribers=day.active_subscribers,
            events_per_s=round((self._events - before) / max(now - since, 1), 1),
            lag=self._desk.owner.lag.get(self._scorer.policy.partition, 0),
            alert_lifetime_days=settings.alert_lifetime_days,
            control_share=self._scorer.desk.control_share,
            experiment=self._scorer.desk.experiment,
            models=models.versions,
            own_models=self._desk.own_models,
            refused=self._desk.refused,
        )

    def _take_commands(self) -> list[Command]:
        commands = self._place.commands.copy()
        self._place.commands.clear()
        return commands
