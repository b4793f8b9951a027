"""One partition's job without I/O: events in, alerts and complaint causes out. Replay and the worker both run it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from churnwatch.features.events import MICROS, Events, Kind
from churnwatch.features.fold import Fold, Receipt
from churnwatch.features.gate import WAITING
from churnwatch.features.layout import FEES, RECHARGED
from churnwatch.features.moments import Moments
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec, date_of, from_ms
from churnwatch.stream.actions import suggest
from churnwatch.stream.desk.settings import DeskSettings
from churnwatch.stream.messages import COMPLAINT_CAUSES, CONTROL, RETENTION, Alert, ComplaintCause, Outgoing
from churnwatch.stream.models import Models
from churnwatch.stream.policy import Candidates, Policy

ScoreObserver = Callable[[Moments, NDArray[np.float32]], None]
_CAUSE_DAYS = 30  # an older complaint is no longer named in alerts


class Decisions(msgspec.Struct):
    """What models decided in one batch. Recovery takes these as given, since the models may have changed."""

    alerted: list[tuple[int, int, int]] = []  # subscriber key, time, day
    causes: list[tuple[int, str, int]] = []  # ticket key, cause, day


@dataclass
class Scored:
    verdicts: NDArray[np.uint8]
    alerts: list[Alert] = field(default_factory=list)
    withheld: list[Alert] = field(default_factory=list)  # of the control group
    causes: list[ComplaintCause] = field(default_factory=list)
    decisions: Decisions = field(default_factory=Decisions)

    def messages(self) -> list[Outgoing]:
        by_topic: dict[str, list[Any]] = {RETENTION: self.alerts, CONTROL: self.withheld, COMPLAINT_CAUSES: self.causes}
        return [
            Outgoing(topic, message.subscriber_id.encode(), msgspec.json.encode(message))
            for topic, messages in by_topic.items()
            for message in messages
        ]


def monthly_revenue(moments: Moments) -> NDArray[np.float64]:
    # A prepaid subscriber's fees come out of recharges, so the two are not added.
    month = moments.totals[:, list(moments.day.exposure).index(30)]
    return np.maximum(month[:, FEES], month[:, RECHARGED]) / MICROS


class Scorer:
    def __init__(self, spec: FeatureSpec, settings: Settings, partition: int) -> None:
        self.settings, self.desk = settings, DeskSettings.of(settings)
        self.fold = Fold(spec, settings.idle_days)
        self.policy = Policy(settings, partition)
        self.causes: dict[int, tuple[str, int]] = {}  # by ticket key: the cause and the day

    def process(
        self, events: Events, models: Models, now_ms: int | None = None, observe: ScoreObserver | None = None
    ) -> Scored:
        """Fold and score `events`. With `now_ms`, alerts that would already have expired are not raised."""
        scored, day = Scored(np.zeros(0, np.uint8)), self.fold.day.number
        raised: list[Alert] = []
        tickets_of_alerts: list[int] = []

        def score(moments: Moments) -> None:
            scores = models.churn.score(moments)
            if observe:
                observe(moments, scores)
            threshold = self.policy.threshold(moments.day, models.churn.serving.thresholds)
            over = np.flatnonzero(scores >= threshold)
            if not len(over):
                return
            candidates = Candidates.of(moments[over], scores[over], self.settings)
            chosen = over[self.policy.select(candidates, threshold, now_ms)]
            if len(chosen):
                alerted, today = moments[chosen], moments.day.number
                raised.extend(self._compose(alerted, scores[chosen], models))
                keys, times = alerted.facts["key"].tolist(), alerted.time_ms.tolist()
                scored.decisions.alerted += [(key, at, today) for key, at in zip(keys, times, strict=True)]
                recent = today - alerted.facts["ticket_day"] < _CAUSE_DAYS
                tickets_of_alerts.extend((alerted.facts["ticket_id"] * recent).tolist())

        receipt = self.fold.feed(events, score)
        scored.verdicts = receipt.verdicts
        self._classify(events, receipt, models, scored)
        for alert, ticket in zip(raised, tickets_of_alerts, strict=True):
            alert.complaint_cause = self.causes.get(ticket, (None,))[0]
            alert.action, alert.team = suggest(alert, self.desk.actions)
            # The control group is chosen by the same policy, budget included, so the two differ only by chance.
            (scored.withheld if self.desk.in_control(alert.subscriber_id) else scored.alerts).append(alert)
        self._forget_old_causes(day)
        return scored

    def retrace(self, events: Events, models: Models) -> Scored:
        """Take in events whose alerts were sent by a worker whose state is lost. Nothing is scored."""
        day = self.fold.day.number
        receipt = self.fold.feed(events)
        scored = Scored(receipt.verdicts)
        self._classify(events, receipt, models, scored)
        self._forget_old_causes(day)
        return scored

    def redo(self, events: Events, decisions: Decisions) -> None:
        """Take in again a batch that was processed before."""
        day = self.fold.day.number
        self.fold.feed(events)
        for alerted in decisions.alerted:
            self.policy.record(*alerted)
        self.causes |= {ticket: (cause, ticket_day) for ticket, cause, ticket_day in decisions.causes}
        self._forget_old_causes(day)

    def _forget_old_causes(self, day_before: int) -> None:
        today = self.fold.day.number
        if today != day_before:
            self.causes = {ticket: known for ticket, known in self.causes.items() if today - known[1] < _CAUSE_DAYS}

    def _classify(self, events: Events, receipt: Receipt, models: Models, scored: Scored) -> None:
        if models.complaint is None or not receipt.ticket_profiles:
            return
        tickets = events[(events.records["kind"] == Kind.TICKET) & (receipt.verdicts <= WAITING)]
        verdicts = models.complaint.classify(tickets.details.tolist(), receipt.ticket_profiles)
        keys, days = tickets.records["id"].tolist(), self.fold.spec.days(tickets.records["time_ms"]).tolist()
        for ticket, verdict, key, day in zip(tickets.details, verdicts, keys, days, strict=True):
            self.causes[key] = verdict.cause, day
            scored.decisions.causes.append((key, verdict.cause, day))
            scored.causes.append(
                ComplaintCause(
                    event_id=ticket.event_id,
                    subscriber_id=ticket.subscriber_id,
                    time=ticket.time,
                    cause=verdict.cause,
                    confidence=round(verdict.confidence, 4),
                    needs_review=verdict.needs_review,
                    text=ticket.text,
                    channel=ticket.channel,
                    cell_id=ticket.cell_id,
                    model_version=models.complaint.version,
                )
            )

    def _compose(self, moments: Moments, scores: NDArray[np.float32], models: Models) -> list[Alert]:
        lifetime, day = timedelta(days=self.settings.alert_lifetime_days), date_of(moments.day.number)
        columns = (moments.subscriber_ids, moments.time_ms, scores, monthly_revenue(moments))
        return [
            Alert(
                alert_id=f"{day}-{xxh3_64_hexdigest(subscriber_id.encode())}",
                subscriber_id=subscriber_id,
                time=from_ms(time_ms),
                expires_at=from_ms(time_ms) + lifetime,
                churn_probability=round(score, 4),
                horizon_days=models.churn.serving.horizon_days,
                trigger=moments.trigger,
                reasons=reasons,
                monthly_revenue=round(money, 2),
                model_version=models.churn.version,
            )
            for reasons, subscriber_id, time_ms, score, money in zip(
                models.explain(moments), *(column.tolist() for column in columns), strict=True
            )
        ]
