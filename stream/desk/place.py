"""What the parts of one partition's desk share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.apply import NO_ROW
from churnwatch.features.events import Records
from churnwatch.features.layout import BLANK, OPAQUE_FACTS
from churnwatch.stream.desk.records import desk_key
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.watcher import Command

Keys = NDArray[np.uint64]
_SHARE_OF_TIME = 0.001


@dataclass
class Place:
    redis: Any  # for loading only: every write is one of `commands`
    scorer: Scorer
    commands: list[Command] = field(default_factory=list)

    def key(self, *names: str) -> str:
        return desk_key(self.scorer.settings, self.scorer.policy.partition, *names)

    def facts(self, keys: Keys) -> Records:
        """Blank for a stranger."""
        state = self.scorer.fold.subscribers
        rows, facts = state.find(keys), np.empty(len(keys), BLANK.dtype)
        opaque = facts.view(OPAQUE_FACTS)
        opaque[:] = BLANK.view(OPAQUE_FACTS)
        opaque[rows != NO_ROW] = state.facts.view(OPAQUE_FACTS)[rows[rows != NO_ROW]]
        return facts

    def still_theirs(self, keys: Keys, time_ms: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether records of these times are about someone who has been neither erased nor replaced."""
        facts = self.facts(keys)
        return facts["known"] & (time_ms >= facts["afresh_ms"])


class Chore:
    """Work that runs when something has changed, but for no more than a thousandth of the processor's time."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._next = work, 0.0
        self.is_wanted = True

    def run_if_due(self, *, hurry: bool = False) -> None:
        if self.is_wanted and (hurry or time.monotonic() >= self._next):
            self.is_wanted, began = False, time.thread_time()
            self._work()
            self._next = time.monotonic() + min((time.thread_time() - began) / _SHARE_OF_TIME, 10)
