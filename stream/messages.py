"""What the worker writes to its three output topics."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from churnwatch.features.schema import Topic

RETENTION, COMPLAINT_CAUSES, DEAD_LETTERS = "retention", "complaint-causes", "dead-letters"
OUTPUT_TOPICS = (RETENTION, COMPLAINT_CAUSES, DEAD_LETTERS)


class Reason(Struct):
    """One thing that raises a subscriber's risk."""

    group: str
    text: str
    effect: float  # how far the probability would fall with this group of features at its usual level
    values: dict[str, float | str | None]


class Alert(Struct, kw_only=True):
    """A subscriber at risk."""

    alert_id: str
    subscriber_id: str
    time: datetime
    expires_at: datetime
    churn_probability: float
    horizon_days: int
    trigger: Literal["event", "silence"]
    reasons: list[Reason]
    complaint_cause: str | None = None
    action: str = ""
    team: str = ""
    monthly_revenue: float
    model_version: str


class ComplaintCause(Struct, kw_only=True):
    """The cause of one ticket."""

    event_id: str
    subscriber_id: str
    time: datetime
    cause: str
    confidence: float
    needs_review: bool
    text: str
    channel: str | None
    cell_id: str | None
    model_version: str


class DeadLetter(Struct, kw_only=True):
    """A record that was refused. JSON holds its key and value in base64."""

    topic: Topic | str
    partition: int
    offset: int
    reason: str
    detail: str
    key: bytes | None
    value: bytes | None
    truncated: bool = False  # the value was too large to send; the whole is still at its offset


class Outgoing(Struct, array_like=True):
    """A message on its way to Kafka. `topic` is without the prefix."""

    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = -1  # by key
