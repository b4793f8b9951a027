"""Recent alerts, and whether each subscriber has since left, opted out or been contacted."""

import msgspec
import numpy as np

from churnwatch.features.events import DAY_MS, Events, Kind, subscriber_keys
from churnwatch.features.spec import to_ms
from churnwatch.stream.desk.place import Place
from churnwatch.stream.desk.records import Case, Contact
from churnwatch.stream.desk.shelf import Shelf
from churnwatch.stream.scorer import Scored

_MOST_CASES = 200_000  # in a partition
_MOST_CONTACTS = 5
_decode = msgspec.json.Decoder(Case).decode


class Cases:
    def __init__(self, place: Place) -> None:
        self._place, self._settings = place, place.scorer.settings
        self.shelf = Shelf(place.redis, place.key("alerts"), place.commands, slots=1, most=_MOST_CASES)

    def open(self, scored: Scored) -> None:
        for alerts, control in ((scored.alerts, False), (scored.withheld, True)):
            keys = subscriber_keys(alert.subscriber_id for alert in alerts).tolist()
            self._put(keys, [Case(alert, control) for alert in alerts])

    def update(self, accounts: Events) -> None:
        """Call it after the fold has taken these events."""
        for position, key in enumerate(accounts.records["subscriber"].tolist()):
            if not (text := self.shelf.get(key)):
                continue
            case, event = _decode(text), accounts.details[position]
            (facts,) = self._place.facts(np.array([key], np.uint64))
            case.opted_out = bool(facts["opted_out"])
            # The event counts even while the fold holds it back for its day.
            case.left |= bool(facts["left"]) or (event.kind == "churned" and event.time >= case.alert.time)
            recent = (case.alert.time - event.time).days < self._settings.cooldown_days
            if accounts.records["kind"][position] == Kind.CONTACTED and recent:
                reached = self._place.scorer.desk.was_reached(event.outcome)
                contacts = [*case.contacts, Contact(event.time, event.offer, event.outcome, reached)]
                case.contacts = sorted(contacts, key=lambda it: (it.reached, it.time))[-_MOST_CONTACTS:]
            self._put([key], [case])

    def sweep(self) -> None:
        days = max(self._settings.cooldown_days, self._settings.alert_lifetime_days) + 1
        since_ms = self._place.scorer.fold.day.start_ms - days * DAY_MS
        self.shelf.keep(lambda keys, times: (times >= since_ms) & self._place.still_theirs(keys, times))

    def _put(self, keys: list[int], cases: list[Case]) -> None:
        times = (to_ms(case.alert.time) for case in cases)
        self.shelf.put(zip(keys, times, map(msgspec.json.encode, cases), strict=True))
