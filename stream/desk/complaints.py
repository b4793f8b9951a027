"""Recent tickets, their causes by day, and the cells with the most dropped calls and complaints."""

from collections import Counter, defaultdict

import msgspec
import numpy as np

from churnwatch.features.events import DAY_MS, Events
from churnwatch.stream.desk.place import Chore, Place
from churnwatch.stream.desk.records import Complaint, Complaints, set_panel
from churnwatch.stream.desk.shelf import Shelf
from churnwatch.stream.messages import ComplaintCause
from churnwatch.stream.packing import pack, unpack

TICKETS_A_SUBSCRIBER, CAUSE_DAYS, CELL_DAYS = 3, 30, 7
UNCLASSIFIED = "unclassified"
_MOST_TICKETS, _MOST_CHARACTERS = 20_000, 500
_MOST_CELLS_A_DAY, _CELLS_SHOWN = 50_000, 300
DROPS, TICKETS = range(2)

CellCounts = tuple[Counter[str], Counter[str]]


class ComplaintLog:
    def __init__(self, place: Place, stored: Complaints) -> None:
        self._place, self._fold = place, place.scorer.fold
        self.shelf = Shelf(
            place.redis, place.key("tickets"), place.commands, slots=TICKETS_A_SUBSCRIBER, most=_MOST_TICKETS
        )
        self._causes = defaultdict(Counter, {day: Counter(counts) for day, counts in stored.causes.items()})
        self._cells: defaultdict[int, CellCounts] = defaultdict(lambda: (Counter(), Counter()))
        for name, packed in place.redis.hscan_iter(place.key(), "cells:*"):
            drops, tickets = unpack(packed, tuple[dict[str, int], dict[str, int]])
            self._cells[int(name.removeprefix(b"cells:"))] = Counter(drops), Counter(tickets)
        self._week: CellCounts = Counter(), Counter()
        for day in self._cells.values():
            for total, counts in zip(self._week, day, strict=True):
                total.update(counts)
        self._changed_days: set[int] = set()
        self.publish = Chore(self._publish)

    def add_drops(self, cell_ids: list[str | None]) -> None:
        self._count(DROPS, list(filter(None, cell_ids)))

    def add_tickets(self, tickets: Events, causes: list[ComplaintCause]) -> None:
        """`causes` has one for each ticket, or none at all."""
        keys, times = tickets.records["subscriber"], tickets.records["time_ms"]
        erased = (times < self._place.facts(keys)["afresh_ms"]).tolist()
        days, records = self._fold.spec.days(times).tolist(), []
        for position, ticket in enumerate(tickets.details):
            cause, review = (causes[position].cause, causes[position].needs_review) if causes else (None, False)
            # A wrong date far ahead would stay on top of the list, and never expire.
            if erased[position] or 0 <= self._fold.day.number < days[position] - self._fold.spec.lateness_days:
                continue
            self._causes[days[position]][cause or UNCLASSIFIED] += 1
            text = ticket.text if len(ticket.text) <= _MOST_CHARACTERS else ticket.text[:_MOST_CHARACTERS] + "…"
            complaint = Complaint(ticket.subscriber_id, ticket.time, text, ticket.cell_id, cause, review)
            records.append((keys.item(position), times.item(position), msgspec.json.encode(complaint)))
        self.shelf.put(records)
        self._count(TICKETS, [ticket.cell_id for ticket in tickets.details if ticket.cell_id])

    def sweep(self) -> None:
        today, since_ms = self._fold.day.number, self._fold.day.start_ms - CAUSE_DAYS * DAY_MS
        # A ticket that waits for its day may be from someone who is not known yet.
        self.shelf.keep(lambda keys, times: times >= np.maximum(self._place.facts(keys)["afresh_ms"], since_ms))
        for day in [day for day in self._causes if day <= today - CAUSE_DAYS]:
            del self._causes[day]
        for day in [day for day in self._cells if day <= today - CELL_DAYS]:
            for total, counts in zip(self._week, self._cells.pop(day), strict=True):
                total -= counts
            self._place.commands.append(("HDEL", self._place.key(), f"cells:{day}"))
        self.publish.is_wanted = True

    def _count(self, kind: int, cell_ids: list[str]) -> None:
        today = self._fold.day.number
        counts = self._cells[today][kind]
        if len(counts) >= _MOST_CELLS_A_DAY:
            cell_ids = list(filter(counts.__contains__, cell_ids))
        counts.update(cell_ids)
        self._week[kind].update(cell_ids)
        self._changed_days.add(today)
        self.publish.is_wanted = True

    def _publish(self) -> None:
        key, (drops, tickets) = self._place.key(), self._week
        for day in self._changed_days & self._cells.keys():
            self._place.commands.append(("HSET", key, f"cells:{day}", pack(self._cells[day])))
        self._changed_days.clear()
        worst = [cell for counts in self._week for cell, _ in counts.most_common(_CELLS_SHOWN)]
        cells = {cell: (drops[cell], tickets[cell]) for cell in worst}
        self._place.commands.append(set_panel(key, "complaints", Complaints(dict(self._causes), cells)))
