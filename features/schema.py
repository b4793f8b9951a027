"""The three kinds of event as they travel in JSON, and the limits on them."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

Topic = Literal["accounts", "tickets", "cdr"]
# Also the order of events that arrive in the same millisecond: an activation precedes the first call.
TOPICS: tuple[Topic, ...] = ("accounts", "tickets", "cdr")

MAX_RECORD_BYTES = 256 * 1024
MAX_ID_LENGTH = 256
MAX_TEXT_LENGTH = 20_000
MAX_ATTRIBUTES = 100
MAX_DURATION_S = 31 * 86_400
MAX_MONEY = 1_000_000_000
MAX_BYTES = 10**15

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
Label = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Time = Annotated[datetime, Meta(tz=True)]
Money = Annotated[float, Meta(ge=-MAX_MONEY, le=MAX_MONEY)]
Attributes = dict[Id, Label | bool | int | float | None]

Service = Literal["voice", "sms", "data"]
Direction = Literal["in", "out"]
Outcome = Literal["completed", "dropped", "failed", "missed"]
CallType = Literal["local", "long_distance", "international", "roaming"]
AccountKind = Literal["activated", "fee", "recharge", "profile", "contacted", "churned", "erase"]
TICKET_FLAGS = ("interference", "hotspot", "busy_hour", "cell_fault", "weak_signal", "handset_mismatch")


class Event(Struct, kw_only=True, omit_defaults=True, gc=False):
    event_id: Id
    subscriber_id: Id
    time: Time
    received_at: Time | None = None


class CallRecord(Event, kw_only=True):
    """One call, message or data session. A null counts as the field's default."""

    service: Service | None = None  # voice
    direction: Direction | None = None  # out
    duration_s: Annotated[float, Meta(ge=0, le=MAX_DURATION_S)] | None = None
    outcome: Outcome | None = None  # completed
    call_type: CallType | None = None  # local
    fee: Money | None = None
    bytes: Annotated[int, Meta(ge=0, le=MAX_BYTES)] | None = None
    peer: Label | None = None
    cell_id: Label | None = None
    drops_unknown: bool | None = None  # the switch can't tell a dropped call from a completed one
    partial: bool | None = None  # a piece of a long call: its time and fee count, but it is not another call


class Ticket(Event, kw_only=True):
    """One complaint."""

    text: Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
    channel: Label | None = None
    cell_id: Label | None = None
    interference: bool | None = None
    hotspot: bool | None = None
    busy_hour: bool | None = None
    cell_fault: bool | None = None
    weak_signal: bool | None = None
    handset_mismatch: bool | None = None
    cause: Label | None = None


class AccountEvent(Event, kw_only=True):
    """A change to a subscriber's account."""

    kind: AccountKind
    amount: Money | None = None
    attributes: Annotated[Attributes, Meta(max_length=MAX_ATTRIBUTES)] | None = None
    do_not_contact: bool | None = None
    offer: Label | None = None
    outcome: Label | None = None

    def __post_init__(self) -> None:
        if self.kind in ("fee", "recharge") and self.amount is None:
            raise ValueError(f"a {self.kind} needs an `amount`")


SCHEMAS: dict[Topic, type[Event]] = {"accounts": AccountEvent, "tickets": Ticket, "cdr": CallRecord}
