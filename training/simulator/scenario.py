"""What to simulate. Days are counted from 0, and are UTC's."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime

import numpy as np

from churnwatch.features.errors import ChurnwatchError

DAY_S = 86_400
USUAL_EVENTS_PER_DAY = 5.0
DEFAULT_START = date(2020, 1, 1)


@dataclass(frozen=True)
class Shift:
    """From `day` on, everyone's records are `usage` times as many and their calls `duration` times as long."""

    day: int
    usage: float = 1.5
    duration: float = 1.0


@dataclass(frozen=True)
class Offer:
    """Each subscriber in `days` is contacted on the given day, and from then on is less likely to leave.

    Their hazard is multiplied by `1 - effect`, so a negative effect drives people away. Everyone else's events, and
    theirs before the offer, are those of the same scenario without it.
    """

    days: Mapping[str, int]
    effect: float = 0.5
    name: str = "discount"


@dataclass(frozen=True)
class Scenario:
    subscribers: int = 5_000
    days: int = 180
    seed: int = 0
    events_per_day: float = USUAL_EVENTS_PER_DAY
    start: date = DEFAULT_START
    shift: Shift | None = None
    offer: Offer | None = None

    def __post_init__(self) -> None:
        if self.subscribers < 1 or self.days < 1 or self.seed < 0 or not 0 < self.events_per_day <= 1000:
            raise ChurnwatchError(
                "A simulation needs at least one subscriber and one day, a seed from 0, "
                "and above 0 and at most 1000 events a day."
            )
        if self.start.year < 1980:
            raise ChurnwatchError(f"The start date {self.start} is too early. Choose one from 1980 on.")
        if self.days > (datetime.now(UTC).date() - self.start).days + 1:
            raise ChurnwatchError(
                f"{self.days} days from {self.start} end in the future, and such events are refused. "
                "Give an earlier --start or fewer --days."
            )

    @property
    def first_day(self) -> int:
        """Day 0, as days since 1970."""
        return (self.start - date(1970, 1, 1)).days

    def midnight_s(self, day: int) -> int:
        return (self.first_day + day) * DAY_S

    def random(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *purpose])
