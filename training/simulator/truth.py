"""What the simulator knows and the events do not say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from churnwatch.training.simulator import hazard
from churnwatch.training.simulator.hazard import Floats, Grievances
from churnwatch.training.simulator.world import NEVER, Day, World

CAUSES = ("none", "drops", "bill_shock", "complaints", "fading")
HORIZON_DAYS = 30
Ids = Sequence[str] | NDArray[Any]

_STAY_AND_MOVE = (1 - hazard.PHASE_HAZARD)[:, None] * hazard.NEXT_PHASE
_PHASE_RISK = 1 - np.linalg.matrix_power(_STAY_AND_MOVE, HORIZON_DAYS).sum(axis=1)
_STEP_DAYS = 5


class Truth:
    """Days count from the scenario's start; `day_of` turns times into them.

    `probability` is that of an observer who knows the hazard's formula and each subscriber's usual rate of use, and
    has seen every event up to the end of the day. It knows no frailty, phase or offer, and infers the phase from use.
    """

    def __init__(self, world: World) -> None:
        self._world = world
        people = world.people
        self.scenario = world.scenario
        self.subscriber_ids: NDArray[np.object_] = people.ids.to_numpy(zero_copy_only=False)
        self.prepaid = people.prepaid
        self.joining_day = people.joined
        self._index = pd.Index(self.subscriber_ids)
        self._probability = np.zeros((world.scenario.days, people.size), np.float32)
        self._cause = np.zeros((world.scenario.days, people.size), np.uint8)
        self._seen = Grievances(people.size)
        self._phases = np.where(people.joined < 0, hazard.PHASE_SHARES[:, None], np.eye(4)[:, :1])
        self._gone = np.zeros(people.size)

    def day_of(self, time_ms: ArrayLike) -> NDArray[np.int64]:
        return np.asarray(time_ms, np.int64) // 86_400_000 - self.scenario.first_day

    def leaving_day(self, subscriber_ids: Ids | None = None) -> Floats:
        """The first day without the subscriber, or infinity for one who stayed to the end."""
        days = np.where(self._world.leaving_day == NEVER, np.inf, self._world.leaving_day)
        return days if subscriber_ids is None else days[self._people(subscriber_ids)]

    def probability(self, subscriber_ids: Ids, days: ArrayLike) -> NDArray[np.float32]:
        """The chance of having left 30 days after each day."""
        return self._probability[np.asarray(days), self._people(subscriber_ids)]

    def cause(self, subscriber_ids: Ids, days: ArrayLike) -> NDArray[np.str_]:
        """Which of CAUSES gives over two thirds of the risk on each day, if any. `fading` includes going silent."""
        return np.array(CAUSES)[self._cause[np.asarray(days), self._people(subscriber_ids)]]

    def _people(self, subscriber_ids: Ids) -> NDArray[np.intp]:
        people = self._index.get_indexer(pd.Index(subscriber_ids))
        if (people < 0).any():
            raise KeyError(np.asarray(subscriber_ids)[people < 0][0])
        return people

    def observe(self, day: Day) -> None:
        base = hazard.base_hazard(self._world.people, day.number)
        self._infer_phases(day, base + self._seen.hazards().sum(axis=0))
        self._seen.add_day(*day.grievances)
        midpoints = range(_STEP_DAYS // 2, HORIZON_DAYS, _STEP_DAYS)
        grievances = _STEP_DAYS * np.sum([self._seen.hazards(ahead) for ahead in midpoints], axis=0)
        exposure = base * HORIZON_DAYS + grievances.sum(axis=0)
        stays = (1 + exposure / hazard.FRAILTY_SHAPE) ** -hazard.FRAILTY_SHAPE
        fades = self._gone + _PHASE_RISK @ self._phases
        self._probability[day.number] = 1 - stays * (1 - fades)

        risks = np.vstack([base * HORIZON_DAYS, grievances, -np.log1p(-np.minimum(fades, 0.999))])
        cause = np.where(risks.max(axis=0) > 2 / 3 * risks.sum(axis=0), risks.argmax(axis=0), 0)
        faded = np.isin(self._world.phase, (hazard.FADING, hazard.FADED)) | (self._world.leaving_day <= day.number)
        self._cause[day.number] = np.where((cause == CAUSES.index("fading")) & ~faded, 0, cause)

    def _infer_phases(self, day: Day, observable: Floats) -> None:
        """One step of Bayes' rule over the phases and having left in silence, given the day's count of records."""
        staying = self._phases * (1 - observable - hazard.PHASE_HAZARD[:, None])
        gone = (1 - staying.sum(axis=0)) * (self.prepaid & (day.records == 0))
        mean = hazard.PHASE_USAGE[:, None] * day.usual_records + 1e-12
        # The negative binomial, less the factor that all phases share.
        log_likelihood = day.records * np.log(mean / (mean + hazard.DAILY_SHAPE))
        log_likelihood -= hazard.DAILY_SHAPE * np.log1p(mean / hazard.DAILY_SHAPE)
        phases = hazard.NEXT_PHASE.T @ staying * np.exp(log_likelihood - log_likelihood.max(axis=0))
        total = phases.sum(axis=0) + gone + 1e-300
        joined = self.joining_day < day.number
        self._phases = np.where(joined, phases / total, self._phases)
        self._gone = np.where(joined, gone / total, 0)
