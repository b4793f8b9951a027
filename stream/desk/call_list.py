"""Today's calls: open alerts, by the revenue at risk."""

import csv
import io
from collections.abc import Callable, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec

from churnwatch.features.events import DAY_MS, objects, subscriber_keys
from churnwatch.features.partitioning import partitions_of
from churnwatch.features.rows import as_text
from churnwatch.features.spec import to_ms
from churnwatch.stream.desk.complaints import TICKETS_A_SUBSCRIBER
from churnwatch.stream.desk.reading import Reader, present_time
from churnwatch.stream.desk.records import Case, Complaint
from churnwatch.stream.desk.shelf import names_of
from churnwatch.stream.messages import Alert


class Call(msgspec.Struct):
    """One row of the call list. Its times are in the workers' zone."""

    rank: int
    subscriber_id: str
    revenue_at_risk: float
    churn_probability: float
    monthly_revenue: float
    reasons: str
    action: str
    team: str
    complaint_cause: str | None
    latest_complaint: str | None
    attempts: int  # contacts that did not reach them
    alerted_at: datetime
    expires_at: datetime
    alert_id: str


def call_list(reader: Reader, capacity: int | None, wanted: Callable[[Alert], bool] = lambda _: True) -> list[Call]:
    if not (statuses := reader.statuses()):
        return []
    now, zone = present_time(statuses), ZoneInfo(statuses[0].timezone)
    since_ms = to_ms(now) - max(status.alert_lifetime_days for status in statuses) * DAY_MS
    cases: list[Case] = reader.newest("alerts", Case, since_ms=since_ms)
    cases = [case for case in cases if case.state(now) == "open" and wanted(case.alert)]
    cases.sort(key=lambda case: (-_at_risk(case.alert), -case.alert.churn_probability, case.alert.subscriber_id))
    alerts = [case.alert for case in cases[:capacity]]
    complaints = complaints_of(reader, [alert.subscriber_id for alert in alerts])
    return [
        Call(
            rank,
            alert.subscriber_id,
            round(_at_risk(alert), 2),
            alert.churn_probability,
            alert.monthly_revenue,
            "; ".join(reason.text for reason in alert.reasons),
            alert.action,
            alert.team,
            own[0].cause if own else None,
            own[0].text if own else None,
            len(case.contacts),
            alert.time.astimezone(zone).replace(microsecond=0),
            alert.expires_at.astimezone(zone).replace(microsecond=0),
            alert.alert_id,
        )
        for rank, (alert, case, own) in enumerate(zip(alerts, cases, complaints, strict=False), 1)
    ]


def complaints_of(reader: Reader, subscriber_ids: Sequence[str]) -> list[list[Complaint]]:
    """Each one's recent complaints, newest first."""
    if not subscriber_ids:
        return []
    homes = partitions_of(objects(subscriber_ids), reader.settings.partitions).tolist()
    keys, slots = subscriber_keys(subscriber_ids).tolist(), TICKETS_A_SUBSCRIBER
    places = [(home, name) for home, key in zip(homes, keys, strict=True) for name in names_of(key, slots)]
    found = reader.shelved("tickets", Complaint, places)
    return [
        sorted(filter(None, found[start : start + slots]), key=lambda complaint: complaint.time, reverse=True)
        for start in range(0, len(found), slots)
    ]


def as_csv(calls: Sequence[Call]) -> str:
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(Call.__struct_fields__)
    writer.writerows(as_text(msgspec.structs.astuple(call)) for call in calls)
    return out.getvalue()


def _at_risk(alert: Alert) -> float:
    return alert.churn_probability * max(alert.monthly_revenue, 0)
