"""How each kind of feature follows from a subscriber's state. Compiled, so that small batches are cheap too."""

from enum import IntEnum, auto
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features import layout as at
from churnwatch.features.calendar import days_without_outages
from churnwatch.features.events import MICROS, Records


class Formula(IntEnum):
    TOTAL = auto()
    TREND = auto()
    DROPPED_CALLS = auto()
    DROP_RATIO = auto()
    OUT_IN_RATIO = auto()
    LAST_BILL = auto()
    BILL_CHANGE = auto()
    TENURE = auto()
    SINCE_ACTIVITY = auto()
    SINCE_EVENT = auto()
    SINCE_RECHARGE = auto()
    SINCE_TICKET = auto()


# One for each feature. `window` and `week` are positions among the windows, and `counter` in layout.COUNTERS.
RECIPE = np.dtype([("formula", "i8"), ("window", "u8"), ("week", "u8"), ("counter", "u8"), ("unit", "f8")])


@njit(cache=True, nogil=True, inline="always")
def _ratio(part: float, whole: float) -> float:
    return np.rint(part / whole * 1e4) / 1e4 if whole > 0 else np.nan


@njit(cache=True, nogil=True, inline="always")
def _if_known(when: int, value: float) -> float:
    return np.nan if when == at.NEVER else value


@njit(cache=True, nogil=True, error_model="numpy")
def compute(
    recipes: Records,
    facts: Records,
    totals: NDArray[np.int64],
    today: int,
    weeks_a_month: float,
    outage_days: NDArray[np.int64],
) -> NDArray[np.float64]:
    """A row for each of `facts`, and a column for each recipe."""
    features = np.empty((len(facts), len(recipes)))
    value: Any
    for row in range(len(facts)):
        fact = facts[row]
        for column in range(len(recipes)):
            recipe = recipes[column]
            formula, window = recipe.formula, recipe.window
            total = totals[row, window, recipe.counter]
            if formula == Formula.TOTAL:
                value = total / recipe.unit
            elif formula == Formula.TREND:
                value = _ratio(totals[row, recipe.week, recipe.counter] * weeks_a_month, total)
            elif formula == Formula.DROPPED_CALLS or formula == Formula.DROP_RATIO:
                unrated = totals[row, window, at.UNRATED_CALLS]
                rated = totals[row, window, at.CALLS] - unrated
                if formula == Formula.DROP_RATIO:
                    value = total / rated if rated > 0 else np.nan
                else:
                    value = np.nan if unrated > 0 and rated == 0 else total
            elif formula == Formula.OUT_IN_RATIO:
                value = _ratio(total, totals[row, window, at.CALLS] - total)
            elif formula == Formula.LAST_BILL:
                value = _if_known(fact.bill_ms, fact.bill / MICROS)
            elif formula == Formula.BILL_CHANGE:
                value = _ratio(fact.bill, fact.previous_bill)
            elif formula == Formula.TENURE:
                value = _if_known(fact.activated_day, today - fact.activated_day)
            elif formula == Formula.SINCE_ACTIVITY:
                value = _if_known(fact.active_day, days_without_outages(fact.active_day, today, outage_days))
            elif formula == Formula.SINCE_EVENT:
                value = _if_known(fact.event_day, days_without_outages(fact.event_day, today, outage_days))
            elif formula == Formula.SINCE_RECHARGE:
                value = _if_known(fact.recharge_day, today - fact.recharge_day)
            else:
                value = _if_known(fact.ticket_day, today - fact.ticket_day) if total > 0 else np.nan
            features[row, column] = value
    return features
