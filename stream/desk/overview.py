"""The answers of the API, each over all partitions."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec

from churnwatch.features.events import subscriber_keys
from churnwatch.features.partitioning import partition_of
from churnwatch.features.spec import date_of, from_ms
from churnwatch.stream.desk.at_risk import SHOWN
from churnwatch.stream.desk.call_list import complaints_of
from churnwatch.stream.desk.complaints import CAUSE_DAYS
from churnwatch.stream.desk.figures import Figures, figures
from churnwatch.stream.desk.reading import Reader, is_fresh, present_time
from churnwatch.stream.desk.records import Case, Complaint, Status
from churnwatch.stream.desk.settings import DeskSettings
from churnwatch.stream.desk.shelf import names_of
from churnwatch.stream.view_reading import read_view

Json = dict[str, Any]
_ALERTS, _TICKETS, _CELLS = 40, 20, 10


def status(reader: Reader) -> Json:
    statuses = reader.statuses()
    running, newest = list(filter(is_fresh, statuses)), _newest(statuses)
    return {
        "partitions": reader.settings.partitions,
        "partitions_running": len(running),
        "workers": len({it.worker for it in running}),
        "events_per_s": round(sum(it.events_per_s for it in running), 1),
        "lag": sum(it.lag for it in statuses),
        "subscribers": sum(it.subscribers for it in statuses),
        "feed_time": from_ms(max(it.feed_ms for it in statuses)) if any(it.day >= 0 for it in statuses) else None,
        "timezone": newest.timezone if newest else "UTC",
        "windows_filled": any(it.windows_filled for it in statuses),
        "control_share": newest.control_share if newest else 0,
        "models": newest.models if newest else {},
        "models_agree": len({it.models["churn"] for it in running}) <= 1,
        "refused": {version: why for it in running for version, why in it.refused.items()},
    }


def alerts(reader: Reader) -> list[Json]:
    """The newest, each with its `state`. The control group is left out, so that nobody calls them."""
    now = present_time(reader.statuses())
    cases = [case for case in reader.newest("alerts", Case, 2 * _ALERTS) if not case.control][:_ALERTS]
    return [msgspec.structs.asdict(case.alert) | {"state": case.state(now)} for case in cases]


def at_risk(reader: Reader) -> list[Any]:
    entries = [entry for panels in reader.panels("at_risk") for entry in panels.at_risk]
    return heapq.nlargest(SHOWN, entries, key=lambda entry: entry.churn_probability)


def complaints(reader: Reader) -> Json:
    partitions = reader.panels("complaints", "status")
    causes: defaultdict[str, Counter[int]] = defaultdict(Counter)
    drops, tickets = Counter[str](), Counter[str]()
    for panels in partitions:
        for day, counts in panels.complaints.causes.items():
            for cause, count in counts.items():
                causes[cause][day] += count
        for cell, (dropped, complained) in panels.complaints.cells.items():
            drops[cell] += dropped
            tickets[cell] += complained
    today = max((panels.status.day for panels in partitions if panels.status), default=-1)
    days = range(max(today - CAUSE_DAYS + 1, 0), today + 1)

    def worst(counts: Counter[str]) -> list[Json]:
        cells = [cell for cell, count in counts.most_common(_CELLS) if count]
        return [{"cell_id": cell, "drops": drops[cell], "complaints": tickets[cell]} for cell in cells]

    return {
        "days": list(map(date_of, days)),
        "causes": {cause: [counts[day] for day in days] for cause, counts in sorted(causes.items())},
        "cells_by_drops": worst(drops),
        "cells_by_complaints": worst(tickets),
        "latest": reader.newest("tickets", Complaint, _TICKETS),
    }


def model(reader: Reader) -> Figures:
    partitions = reader.panels("status", "drift", "outcomes")
    newest = _newest([panels.status for panels in partitions if panels.status])
    return figures(partitions, newest.models if newest else {}, newest.experiment if newest else "")


def subscriber(reader: Reader, subscriber_id: str) -> tuple[Json, Status | None]:
    """What Redis holds of one subscriber, and the status of their partition, whose owner knows the rest."""
    home, partitions = partition_of(subscriber_id, reader.settings.partitions), reader.panels("status")
    (name,) = names_of(int(subscriber_keys([subscriber_id])[0]), 1)
    (case,) = reader.shelved("alerts", Case, [(home, name)])
    now = present_time([panels.status for panels in partitions if panels.status])
    found = {
        "subscriber_id": subscriber_id,
        "features": read_view(reader.redis, reader.settings, subscriber_id),
        "control": DeskSettings.of(reader.settings).in_control(subscriber_id),
        "alert": case and msgspec.structs.asdict(case.alert) | {"state": case.state(now), "contacts": case.contacts},
        "complaints": complaints_of(reader, [subscriber_id])[0],
        "reasons": None,
        "usage": None,
        "shadow_probability": None,
    }
    return found, partitions[home].status


def _newest(statuses: Sequence[Status]) -> Status | None:
    return max(statuses, key=lambda status: status.written_ms, default=None)
