"""A compacted topic of what outlives the inputs' retention: activation, profile, opt-out, departure and last alert.

It is written in the same transactions as alerts, and read only to rebuild state that Redis has lost.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np

from churnwatch.features.apply import NO_ROW
from churnwatch.features.events import Events, Kind
from churnwatch.features.layout import NEVER
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.subscribers import BY_DAY, attributes_of
from churnwatch.stream.cluster import read_to_end
from churnwatch.stream.messages import Outgoing
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.store import Offsets

# Compaction within a week, so that an erased subscriber's older records go.
TOPIC_CONFIG = {"cleanup.policy": "compact", "max.compaction.lag.ms": str(7 * 86_400_000)}
SENT_KEY, DAYS_KEY = b"sent", b"days"
_LASTING = (
    *("afresh_ms", "activated_ms", "activated_day", "churned_ms", "left"),
    *("opted_out", "consent_ms", "contacted_day", "profile_ms"),
)


class Lasting(msgspec.Struct):
    subscriber_id: str | None  # None once erased or idle
    facts: dict[str, Any]
    first_day: int
    profile: msgspec.Raw
    last_alert_ms: int | None


class Remembered(NamedTuple):
    sent: Offsets | None
    day_offsets: dict[int, Offsets]
    subscribers: dict[int, bytes]  # Lasting, by subscriber key


def topic_of(settings: Settings) -> str:
    return f"{settings.namespace}-facts"


def changed_by(events: Events) -> list[int]:
    """The keys of the subscribers whose lasting facts these events may change."""
    accounts = events[np.flatnonzero(events.records["topic"] == TOPICS.index("accounts"))]
    return [
        key
        for (key, kind, consent), detail in zip(
            accounts.records[["subscriber", "kind", "consent"]].tolist(), accounts.details, strict=True
        )
        if kind not in (Kind.FEE, Kind.RECHARGE) or consent or attributes_of(detail)
    ]


def describe(scorer: Scorer, keys: Iterable[int]) -> list[Outgoing]:
    """A message with the present facts of each subscriber, or a tombstone for one who is gone."""
    state, topic, partition = scorer.fold.subscribers, topic_of(scorer.settings), scorer.policy.partition
    keys = list(keys)
    rows = state.find(np.array(keys, np.uint64))
    facts = state.facts_of(rows)[[*_LASTING, "first_day", "profile"]].tolist()
    messages = []
    for key, row, (*values, first_day, profile) in zip(keys, rows.tolist(), facts, strict=True):
        lasting = Lasting(
            state.ids[row],
            dict(zip(_LASTING, values, strict=True)),
            first_day,
            msgspec.Raw(state.profiles.texts[profile]),
            scorer.policy.last_alert_ms.get(key),
        )
        messages.append(
            Outgoing(topic, b"%016x" % key, None if row == NO_ROW else msgspec.json.encode(lasting), partition)
        )
    return messages


def note(settings: Settings, partition: int, key: bytes, value: Any) -> Outgoing:
    return Outgoing(topic_of(settings), key, msgspec.json.encode(value), partition)


def read(settings: Settings, partition: int) -> Remembered:
    latest = {message.key(): message.value() for message in read_to_end(settings, topic_of(settings), [partition])}
    sent = msgspec.json.decode(latest.pop(SENT_KEY, b"null"), type=Offsets | None)
    day_offsets = msgspec.json.decode(latest.pop(DAYS_KEY, b"{}"), type=dict[int, Offsets])
    return Remembered(sent, day_offsets, {int(key, 16): value for key, value in latest.items() if value})


def restore(scorer: Scorer, remembered: Remembered) -> None:
    """Lay the lasting facts over state that was rebuilt up to the same offsets."""
    fold, state = scorer.fold, scorer.fold.subscribers
    keys = np.fromiter(remembered.subscribers, np.uint64)
    found = list(map(msgspec.json.Decoder(Lasting).decode, remembered.subscribers.values()))
    if not found:
        return
    columns = {name: np.array([lasting.facts[name] for lasting in found]) for name in _LASTING}
    rows = state.rows_for(keys)
    # Kafka deletes each topic at its own pace, so an erasure may be gone while older call records remain.
    state.evict(rows[state.facts["known"][rows] & (state.facts["newest_ms"][rows] < columns["afresh_ms"])])
    rows, facts = state.rows_for(keys), state.facts
    for name, column in columns.items():
        facts[name][rows] = column
    facts["profile"][rows] = len(state.profiles) + np.arange(len(rows))
    state.profiles.texts += [bytes(lasting.profile) for lasting in found]
    first_days = np.array([lasting.first_day for lasting in found])
    earlier = (first_days != NEVER) & ((facts["first_day"][rows] == NEVER) | (first_days < facts["first_day"][rows]))
    facts["first_day"][rows[earlier]] = first_days[earlier]
    for row, lasting in zip(rows.tolist(), found, strict=True):
        if lasting.subscriber_id is not None and state.ids[row] is None:
            state.ids[row], facts["known"][row] = lasting.subscriber_id, True
            facts["seen_day"][row] = fold.day.number - max(fold.spec.windows)
    state.changed[rows] = BY_DAY

    scorer.policy.last_alert_ms, scorer.policy.spent = {}, 0
    alerted = [(lasting.last_alert_ms, key) for key, lasting in zip(keys.tolist(), found, strict=True)]
    for time_ms, key in sorted(alert for alert in alerted if alert[0] is not None):
        scorer.policy.record(key, time_ms, int(fold.spec.days(time_ms)))
