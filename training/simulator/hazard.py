"""Why people leave. A hazard is the chance of leaving tomorrow:

    frailty * (base + drops + bill shock + complaints) + the hazard of the subscriber's phase

The bracket can be worked out from the events. Frailty never shows, and the phase shows only through use.
"""

import numpy as np
from numpy.typing import NDArray

from churnwatch.training.simulator.population import Population

Floats = NDArray[np.float64]

STEADY, FADING, FADED, AWAY = range(4)
PHASE_USAGE = np.array([1.0, 0.5, 0.15, 0.0])
PHASE_HAZARD = np.array([0.0, 0.01, 0.06, 0.0])
PHASE_SHARES = np.array([0.97, 0.005, 0.007, 0.018])  # on the first day
NEXT_PHASE = np.array(
    [
        [0.9963, 0.0007, 0.0, 0.003],
        [0.02, 0.88, 0.1, 0.0],
        [0.02, 0.0, 0.98, 0.0],
        [0.17, 0.0, 0.0, 0.83],
    ]
)
FRAILTY_SHAPE = 3.0  # of a gamma distribution with mean 1
DAILY_SHAPE = 8.0  # likewise, for how one day's use differs from the next
MEMORY = 0.95  # what is left of a grievance after a day


def base_hazard(people: Population, day: int) -> Floats:
    new = 1 + 1.5 * np.exp(-np.maximum(day - people.joined, 0) / 180)
    return 0.00028 * new * np.where(people.prepaid, 1.4, 0.7) * np.array([1.3, 1.0, 0.6])[people.plan]


class Grievances:
    """Each subscriber's fading memory of dropped calls, roaming fees and complaints."""

    def __init__(self, size: int) -> None:
        self.drops, self.roaming_fees, self.tickets = np.zeros((3, size))

    def add_day(self, drops: Floats, roaming_fees: Floats, tickets: Floats) -> None:
        self.drops = self.drops * MEMORY + drops
        self.roaming_fees = self.roaming_fees * MEMORY + roaming_fees
        self.tickets = self.tickets * MEMORY + tickets

    def hazards(self, days_ahead: float = 0) -> Floats:
        """A row each for drops, bill shock and complaints, if nothing new happens."""
        left = MEMORY**days_ahead
        return np.stack(
            [
                np.clip(0.003 * (self.drops * left - 2), 0, 0.018),
                np.clip(0.0003 * (self.roaming_fees * left - 10), 0, 0.018),
                np.clip(0.008 * (self.tickets * left - 0.6), 0, 0.018),
            ]
        )
