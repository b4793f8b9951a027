"""What the worker writes to its output topics."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from churnwatch.features.schema import Topic

RETENTION, COMPLAINT_CAUSES, DEAD_LETTERS = "retention", "complaint-causes", "dead-letters"
CONTROL = "retention-control"  # the alerts that were withheld
OUTPUT_TOPICS = (RETENTION, CONTROL, COMPLAINT_CAUSES, DEAD_LETTERS)


def _about(description: str) -> Meta:
    return Meta(description=description)


class Reason(Struct):
    """One thing that raises a subscriber's risk."""

    group: str
    text: str
    effect: Annotated[float, _about("How far the probability would fall with this group at its usual level.")]
    values: Annotated[dict[str, float | str | None], _about("The features behind the text.")]


class Alert(Struct, kw_only=True):
    """A subscriber at risk."""

    alert_id: Annotated[str, _about("From the subscriber and the day, so a replay gives the same.")]
    subscriber_id: str
    time: datetime
    expires_at: datetime
    churn_probability: Annotated[float, _about("Of leaving within horizon_days.")]
    horizon_days: int
    trigger: Literal["event", "silence"]
    reasons: Annotated[list[Reason], _about("One to three, the strongest first.")]
    complaint_cause: Annotated[str | None, _about("Of the latest complaint within 30 days.")] = None
    action: str = ""
    team: str = ""
    monthly_revenue: Annotated[float, _about("Fees or recharges over 30 days, whichever is more.")]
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
    truncated: Annotated[bool, _about("The value was too large to send. The whole is still at its offset.")] = False


class Outgoing(Struct, array_like=True):
    """A message on its way to Kafka. `topic` is without the prefix."""

    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = -1  # by key
