"""Everyone who is a subscriber at some time in the scenario, and what never changes about them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.training.simulator.scenario import Scenario

PLANS = ("basic", "standard", "unlimited")
HANDSETS = ("3g", "4g", "5g")
REGIONS = ("north", "south", "east", "west")
MONTHLY_FEES = np.array([10.0, 20.0, 35.0])
NEWCOMERS_PER_DAY = 0.0013  # of the base: about as many as leave
SUBSCRIBERS_PER_CELL = 40
USAGE_SPREAD = 0.75  # of the logarithm


class Population:
    def __init__(self, scenario: Scenario) -> None:
        random = scenario.random(0)
        newcomers = random.poisson(NEWCOMERS_PER_DAY * scenario.subscribers, scenario.days)
        tenure_days = np.minimum(random.exponential(800, scenario.subscribers), 3600).astype(np.int64)
        self.joined = np.concatenate([-1 - tenure_days, np.repeat(np.arange(scenario.days), newcomers)])
        self.size = size = len(self.joined)
        self.ids = _numbered("07", random.permutation(size), 9)

        self.prepaid = random.random(size) < 0.5
        self.plan = random.choice(len(PLANS), size, p=[0.35, 0.45, 0.2])
        self.handset = random.choice(len(HANDSETS), size, p=[0.08, 0.57, 0.35])
        self.legacy_handset = self.handset == HANDSETS.index("3g")
        self.chinese = random.random(size) < 0.3
        self.billing_day = random.integers(1, 29, size)
        self.opt_out_day = np.where(
            random.random(size) < 0.03,
            np.maximum(random.integers(-2 * scenario.days, scenario.days, size), np.maximum(self.joined, 0)),
            -1,
        )

        self.cells = max(8, scenario.subscribers // SUBSCRIBERS_PER_CELL)
        self.cell_ids = _numbered("C", np.arange(self.cells), 5)
        self.cell = random.integers(self.cells, size=size)
        self.weak_cells, self.interfered_cells, self.hotspot_cells = random.random((3, self.cells)) < 0.1

        appetite = random.lognormal(0, USAGE_SPREAD, size) * np.array([0.8, 1.0, 1.4])[self.plan]
        self.records_per_day = scenario.events_per_day * appetite / appetite.mean()
        self.voice_share = random.beta(9, 9, size)
        self.incoming_share = random.beta(7, 13, size)

    def profiles(self, people: np.ndarray) -> list[dict[str, str]]:
        return [
            {
                "payment": "prepaid" if self.prepaid[person] else "postpaid",
                "plan": PLANS[self.plan[person]],
                "handset": HANDSETS[self.handset[person]],
                "region": REGIONS[self.cell[person] % len(REGIONS)],
            }
            for person in people.tolist()
        ]


def _numbered(prefix: str, numbers: np.ndarray, digits: int) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(numbers).cast(pa.string()), digits, "0"), "")
