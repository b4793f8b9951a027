"""The operator, a day at a time.

Everyone's use is drawn as if they never left, and what follows their leaving is then cut. So a change to one
subscriber's leaving day, as by an offer, changes nobody else's events.
"""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import Topic
from churnwatch.training.simulator import hazard
from churnwatch.training.simulator.accounts import AccountDay
from churnwatch.training.simulator.hazard import Floats, Grievances
from churnwatch.training.simulator.population import MONTHLY_FEES, Population
from churnwatch.training.simulator.scenario import DAY_S, USUAL_EVENTS_PER_DAY, Scenario, Shift
from churnwatch.training.simulator.tickets import draw_tickets
from churnwatch.training.simulator.usage import draw_usage, seconds_of_day

NEVER = np.iinfo(np.int32).max
WEEKDAYS = np.array([1.03, 1.03, 1.04, 1.05, 1.12, 0.92, 0.81])
RECHARGES_PER_DAY = 0.08
# The daily chance that each begins, and then that it ends.
CELL_FAULT = (0.0015, 0.16)
TRIP_ABROAD = (0.0007, 0.25)


@dataclass(frozen=True)
class Day:
    """The events that happened on a day, in no order, and each subscriber's totals of them."""

    number: int
    tables: dict[Topic, pa.Table]
    usual_records: Floats
    records: NDArray[np.int64]
    grievances: NDArray[np.number]  # rows of drops, roaming fees and tickets


class World:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.people = people = Population(scenario)
        random = scenario.random(1)
        self.phase = np.where(people.joined < 0, random.choice(4, people.size, p=hazard.PHASE_SHARES), hazard.STEADY)
        self.leaving_day = np.full(people.size, NEVER)
        self._frailty = random.gamma(hazard.FRAILTY_SHAPE, 1 / hazard.FRAILTY_SHAPE, people.size)
        self._grievances = Grievances(people.size)
        self._faulty_cells = random.random(people.cells) < CELL_FAULT[0] / CELL_FAULT[1]
        self._roaming = np.zeros(people.size, bool)
        self._offer_day = self._offer_days()

    def live(self, day: int) -> Day:
        people, random = self.people, self.scenario.random(2, day)
        midnight_s = self.scenario.midnight_s(day)
        self._decide_who_leaves(random, day)
        self._move_on(random, day)
        present = (people.joined <= day) & (day < self.leaving_day)

        shift = self.scenario.shift
        shift = shift if shift and day >= shift.day else Shift(day, usage=1.0)
        rhythm = WEEKDAYS[(self.scenario.start.weekday() + day) % 7] * shift.usage
        usual = people.records_per_day * rhythm * (people.joined <= day)
        mood = random.gamma(hazard.DAILY_SHAPE, 1 / hazard.DAILY_SHAPE, people.size)
        counts = random.poisson(usual * hazard.PHASE_USAGE[self.phase] * mood)
        usage = draw_usage(
            random,
            people,
            counts,
            midnight_s=midnight_s,
            faulty_cells=self._faulty_cells,
            roaming=self._roaming,
            duration_factor=shift.duration,
        )
        complainers, causes = self._complaints(random, counts > 0)
        tickets = draw_tickets(
            random, people, complainers, causes, midnight_s=midnight_s, faulty_cells=self._faulty_cells
        )
        grievances = np.stack(
            [
                np.bincount(usage.person, usage.dropped, people.size),
                np.bincount(usage.person, usage.roaming_fee, people.size),
                np.bincount(complainers, minlength=people.size),
            ]
        )
        # With more records, each drop and fee must matter less, or the whole base would leave.
        grievances[:2] = grievances[:2] * min(USUAL_EVENTS_PER_DAY / self.scenario.events_per_day, 1)
        self._grievances.add_day(*grievances)
        tables: dict[Topic, pa.Table] = {
            "accounts": self._accounts(random, day, present, counts),
            "tickets": _with_ids(tickets, f"t{day}").filter(present[complainers]),
            "cdr": _with_ids(usage.table, f"c{day}").filter(present[usage.person]),
        }
        return Day(day, tables, usual, counts * present, grievances * present)

    def _offer_days(self) -> NDArray[np.int64]:
        days = np.full(self.people.size, NEVER)
        if offer := self.scenario.offer:
            people = pc.index_in(pa.array(list(offer.days), pa.string()), self.people.ids)
            if people.null_count:
                raise ChurnwatchError(f"The offer names {people.null_count} subscribers who are not in the scenario.")
            days[people.to_numpy()] = list(offer.days.values())
        return days

    def _decide_who_leaves(self, random: np.random.Generator, day: int) -> None:
        observable = hazard.base_hazard(self.people, day) + self._grievances.hazards().sum(axis=0)
        chance = self._frailty * observable + hazard.PHASE_HAZARD[self.phase]
        if self.scenario.offer:
            chance[self._offer_day < day] *= 1 - self.scenario.offer.effect
        leaves = (random.random(self.people.size) < chance) & (self.people.joined < day)
        self.leaving_day[leaves & (self.leaving_day == NEVER)] = day

    def _move_on(self, random: np.random.Generator, day: int) -> None:
        edges = hazard.NEXT_PHASE.cumsum(axis=1)[:, :-1]
        moved = (random.random(self.people.size)[:, None] >= edges[self.phase]).sum(axis=1)
        self.phase = np.where(self.people.joined < day, moved, self.phase)
        self._faulty_cells = _switch(random, self._faulty_cells, *CELL_FAULT)
        self._roaming = _switch(random, self._roaming, *TRIP_ABROAD)

    def _complaints(
        self, random: np.random.Generator, awake: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Who complains today, and about which of the ticket causes."""
        felt, cell = self._grievances, self.people.cell
        in_fault = self._faulty_cells[cell] * np.minimum(felt.drops, 3)
        chances = np.stack(
            [
                0.0002 + 0.0004 * self.people.weak_cells[cell] + 0.01 * in_fault,
                0.0003 + np.minimum(0.0002 * felt.roaming_fees, 0.01),
                0.0002 + 0.0015 * self.people.legacy_handset,
                0.0003 + 0.015 * np.minimum(felt.tickets, 2),  # chasing an earlier complaint
            ]
        )
        cause = (random.random(self.people.size) >= chances.cumsum(axis=0)).sum(axis=0)
        complainers = np.flatnonzero(awake & (cause < len(chances)))
        return complainers, cause[complainers]

    def _accounts(
        self, random: np.random.Generator, day: int, present: NDArray[np.bool_], counts: NDArray[np.int64]
    ) -> pa.Table:
        people, midnight_s = self.people, self.scenario.midnight_s(day)
        events = AccountDay(people, day)
        time_s = midnight_s + seconds_of_day(random, people.size)
        if day == 0:
            # The base was activated long before the feed begins.
            events.add("activated", people.joined < 0, midnight_s + people.joined * DAY_S)
        events.add("activated", people.joined == day, midnight_s)
        events.add("profile", np.maximum(people.joined, 0) == day, midnight_s)
        events.add("profile", present & (people.opt_out_day == day), time_s, do_not_contact=True)

        billed = people.billing_day == (self.scenario.start + timedelta(day)).day
        events.add("fee", present & billed & ~people.prepaid, midnight_s + 7200, amount=MONTHLY_FEES[people.plan])
        recharges = random.random(people.size) < RECHARGES_PER_DAY * counts / people.records_per_day
        amounts = np.array([5.0, 5.0, 10.0, 10.0, 20.0])[people.plan + random.integers(3, size=people.size)]
        events.add("recharge", present & recharges & people.prepaid, time_s, amount=amounts)
        events.add("churned", (self.leaving_day == day) & ~people.prepaid, time_s)
        if offer := self.scenario.offer:
            reachable = (self._offer_day == day) & (people.joined <= day) & (present | people.prepaid)
            outcome = np.where(present, "accepted", "no_answer")
            events.add("contacted", reachable, midnight_s + DAY_S - 1, offer=offer.name, outcome=outcome)
        return events.table()


def _switch(random: np.random.Generator, on: NDArray[np.bool_], begins: float, ends: float) -> NDArray[np.bool_]:
    return random.random(len(on)) < np.where(on, 1 - ends, begins)


def _with_ids(table: pa.Table, prefix: str) -> pa.Table:
    numbers = pa.array(np.arange(len(table))).cast(pa.string())
    return table.add_column(0, "event_id", pc.binary_join_element_wise(prefix, numbers, "-"))
