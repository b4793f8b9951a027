"""Events as columns: the one form that the merge, the fold and the Redis log work on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from churnwatch.features.schema import TOPICS, CallType, Outcome, Topic

MICROS = 1_000_000  # money is held in whole millionths, so sums are exact
DAY_MS = 86_400_000


class Kind(IntEnum):
    """A call record's service, a ticket, or an account event's kind. The numbers are stored in Redis."""

    VOICE = 0
    SMS = 1
    DATA = 2
    TICKET = 3
    ACTIVATED = 4
    FEE = 5
    RECHARGE = 6
    PROFILE = 7
    CONTACTED = 8
    CHURNED = 9
    ERASE = 10


OUTCOMES: tuple[str, ...] = get_args(Outcome)
CALL_TYPES: tuple[str, ...] = get_args(CallType)
COMPLETED, DROPPED, FAILED, MISSED = range(4)
LOCAL = 0
CONSENT_UNCHANGED, OPT_OUT, OPT_IN = range(3)

RECORD = np.dtype(
    [
        ("id", "u8"),  # see event_keys
        ("subscriber", "u8"),  # see subscriber_keys
        ("time_ms", "i8"),
        ("arrived_ms", "i8"),  # received_at, or else time
        ("position", "i8"),  # the Kafka offset, or the line of a file
        ("duration_ms", "i8"),
        ("bytes", "i8"),
        ("money", "i8"),  # fee or amount, in millionths
        ("topic", "u1"),  # index in TOPICS
        ("kind", "u1"),
        ("incoming", "?"),
        ("outcome", "u1"),  # index in OUTCOMES
        ("call_type", "u1"),  # index in CALL_TYPES
        ("drops_unknown", "?"),
        ("partial", "?"),
        ("consent", "u1"),
    ]
)
Records = NDArray[Any]
# NumPy copies structured rows field by field, and opaque ones of the same size many times faster.
_OPAQUE_RECORD = np.dtype((np.void, RECORD.itemsize))


def subscriber_keys(subscriber_ids: Iterable[str]) -> NDArray[np.uint64]:
    """The 64-bit hashes by which state knows subscribers."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, subscriber_ids)), np.uint64)


def event_keys(topic: Topic, event_ids: Iterable[str], subscribers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """An id counts within its topic and subscriber, so a call between two subscribers counts for both."""
    return subscriber_keys(event_ids) + subscribers * np.uint64(2 * TOPICS.index(topic) + 3)


def objects(values: Iterable[Any]) -> NDArray[np.object_]:
    return np.fromiter(values, object)


@dataclass(frozen=True, slots=True)
class Events:
    """Events of any topics, in order.

    `details` holds what is not a number: the `Ticket` or `AccountEvent`, the cell id of a dropped call, or else None.
    """

    records: Records
    subscriber_ids: NDArray[np.object_]
    details: NDArray[np.object_]

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, RECORD), objects(()), objects(()))

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty()
        return cls(
            np.concatenate([part.records.view(_OPAQUE_RECORD) for part in parts]).view(RECORD),
            np.concatenate([part.subscriber_ids for part in parts]),
            np.concatenate([part.details for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        records = self.records.view(_OPAQUE_RECORD)[which].view(RECORD)
        return type(self)(records, self.subscriber_ids[which], self.details[which])


def is_activity(records: Records) -> NDArray[np.bool_]:
    """What the subscriber does: outgoing use or a recharge, not incoming calls or automatic fees."""
    kind = records["kind"]
    return ((kind <= Kind.DATA) & ~records["incoming"]) | (kind == Kind.RECHARGE)
