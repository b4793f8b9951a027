"""A compacted topic of what outlives the inputs' retention: activation, profile, opt-out, departure and last alert.

It is written in the same transactions as alerts, and read only to rebuild state that Redis has lost.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features.apply import NO_ROW
from churnwatch.features.events import Events, Kind, Records
from churnwatch.features.fold import Fold
from churnwatch.features.layout import NEVER
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.subscribers import BY_DAY, attributes_of
from churnwatch.stream.cluster import read_to_end
from churnwatch.stream.messages import Outgoing
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.trail import Offsets, Trail

# Compaction within a week, so that an erased subscriber's older records go.
TOPIC_CONFIG = {"cleanup.policy": "compact", "max.compaction.lag.ms": str(7 * 86_400_000)}
CLAIM_KEY, SENT_KEY, TRAIL_KEY = b"claim", b"sent", b"trail"
# Written whenever they change.
_EXACT = (
    *("afresh_ms", "activated_ms", "activated_day", "churned_ms", "left"),
    *("opted_out", "consent_ms", "contacted_day", "profile_ms"),
)
# These change too often for that. They are written when the record behind them leaves the longest window.
_LATEST = ("active_day", "event_day", "recharge_day", "seen_day", "newest_ms")
_BILLS = (("bill_ms", "bill"), ("previous_bill_ms", "previous_bill"))
_NAMES = (*_EXACT, *_LATEST, *_BILLS[0], *_BILLS[1], "first_day")


class Lasting(msgspec.Struct):
    subscriber_id: str | None  # None once erased or idle
    facts: dict[str, Any]
    profile: msgspec.Raw
    last_alert_ms: int | None


class Sent(msgspec.Struct):
    """Where the last output left off."""

    offsets: Offsets = {}
    budget: tuple[int, int] | None = None  # the day, and the alerts spent on it


class Remembered(NamedTuple):
    sent: Sent
    trail: Trail
    subscribers: dict[int, bytes]  # Lasting, by subscriber key


def topic_of(settings: Settings) -> str:
    """Without the prefix. It is the same for every namespace, so that a second one finds the first one's claim."""
    return "churnwatch-facts"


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


def aged_since(fold: Fold, day_before: int) -> list[int]:
    """The keys of the subscribers with a fact whose record has left the longest window since that day."""
    facts, window = fold.subscribers.facts[: fold.subscribers.size], max(fold.spec.windows)
    first, stop = max(day_before - window, 0) + 1, max(fold.day.number - window + 1, 0)
    aged = _dated_within(facts, first, stop, fold.spec.day_start_ms(first), fold.spec.day_start_ms(stop))
    return facts["key"][aged].tolist()


@njit(cache=True, nogil=True)
def _dated_within(facts: Records, first_day: int, stop_day: int, first_ms: int, stop_ms: int) -> NDArray[np.bool_]:
    found = np.zeros(len(facts), np.bool_)
    for row, fact in enumerate(facts):
        for day in (fact.first_day, fact.active_day, fact.event_day, fact.recharge_day):
            found[row] |= first_day <= day < stop_day
        for time_ms in (fact.bill_ms, fact.previous_bill_ms):
            found[row] |= first_ms <= time_ms < stop_ms
    return found


def describe(scorer: Scorer, keys: Iterable[int]) -> list[Outgoing]:
    """A message with the present facts of each subscriber, or a tombstone for one who is gone."""
    state, topic, partition = scorer.fold.subscribers, topic_of(scorer.settings), scorer.policy.partition
    keys = list(keys)
    rows = state.find(np.array(keys, np.uint64))
    facts = state.facts_of(rows)[[*_NAMES, "profile"]].tolist()
    messages = []
    for key, row, (*values, profile) in zip(keys, rows.tolist(), facts, strict=True):
        lasting = Lasting(
            state.ids[row],
            dict(zip(_NAMES, values, strict=True)),
            msgspec.Raw(state.profiles.texts[profile]),
            scorer.policy.last_alert_ms.get(key),
        )
        messages.append(
            Outgoing(topic, record_key(key), None if row == NO_ROW else msgspec.json.encode(lasting), partition)
        )
    return messages


def record_key(subscriber_key: int) -> bytes:
    return b"%016x" % subscriber_key


def note(settings: Settings, partition: int, key: bytes, value: Any) -> Outgoing:
    return Outgoing(topic_of(settings), key, msgspec.json.encode(value), partition)


def read(settings: Settings, partition: int) -> Remembered:
    latest = {message.key(): message.value() for message in read_to_end(settings, topic_of(settings), [partition])}
    latest.pop(CLAIM_KEY, None)
    sent = msgspec.json.decode(latest.pop(SENT_KEY, b"{}"), type=Sent)
    trail = msgspec.json.decode(latest.pop(TRAIL_KEY, b"{}"), type=Trail)
    return Remembered(sent, trail, {int(key, 16): value for key, value in latest.items() if value})


def restore(scorer: Scorer, remembered: Remembered) -> None:
    """Lay the lasting facts over state that was rebuilt up to the same offsets."""
    state, policy = scorer.fold.subscribers, scorer.policy
    keys = np.fromiter(remembered.subscribers, np.uint64)
    found = list(map(msgspec.json.Decoder(Lasting).decode, remembered.subscribers.values()))
    if not found:
        return
    kept = {name: np.array([lasting.facts[name] for lasting in found]) for name in _NAMES}
    rows = state.rows_for(keys)
    # Kafka deletes each topic at its own pace, so an erasure may be gone while older call records remain.
    state.evict(rows[state.facts["known"][rows] & (state.facts["newest_ms"][rows] < kept["afresh_ms"])])
    rows = state.rows_for(keys)
    _combine(state.facts, rows, kept)
    state.facts["profile"][rows] = len(state.profiles) + np.arange(len(rows))
    state.profiles.texts += [bytes(lasting.profile) for lasting in found]
    for row, lasting in zip(rows.tolist(), found, strict=True):
        if lasting.subscriber_id is not None and state.ids[row] is None:
            state.ids[row], state.facts["known"][row] = lasting.subscriber_id, True
    state.changed[rows] = BY_DAY

    policy.last_alert_ms, policy.spent = {}, 0
    alerted = [(lasting.last_alert_ms, key) for key, lasting in zip(keys.tolist(), found, strict=True)]
    for time_ms, key in sorted((time_ms, key) for time_ms, key in alerted if time_ms is not None):
        policy.record(key, time_ms, int(scorer.fold.spec.days(time_ms)))
    policy.day, policy.spent = remembered.sent.budget or (policy.day, policy.spent)


def _combine(facts: Records, rows: NDArray[np.int64], kept: dict[str, NDArray[Any]]) -> None:
    for name in _EXACT:
        facts[name][rows] = kept[name]
    for name in _LATEST:
        facts[name][rows] = np.maximum(facts[name][rows], kept[name])
    first_days = kept["first_day"]
    earlier = (first_days != NEVER) & ((facts["first_day"][rows] == NEVER) | (first_days < facts["first_day"][rows]))
    facts["first_day"][rows[earlier]] = first_days[earlier]
    # A kept bill fills the first empty place, if it is older than those that the topics gave.
    for kept_ms, kept_amount in _BILLS:
        unplaced = kept[kept_ms] != NEVER
        for time_ms, amount in _BILLS:
            fits = unplaced & (facts[time_ms][rows] == NEVER)
            facts[time_ms][rows[fits]], facts[amount][rows[fits]] = kept[kept_ms][fits], kept[kept_amount][fits]
            unplaced &= kept[kept_ms] < facts[time_ms][rows]
