"""How the retention desk follows a partition without being part of its exactly-once path."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import Events
from churnwatch.features.moments import Moments
from churnwatch.stream.models import Models
from churnwatch.stream.scorer import Scored, Scorer

Command = Sequence[Any]  # a Redis command, on keys under the partition's hash tag


class Watcher(Protocol):
    """Its commands are part of the partition's atomic, fenced write. It is dropped along with the partition."""

    def observe(self, moments: Moments, scores: NDArray[np.float32]) -> None:
        """Called while a batch is scored."""

    def record(self, events: Events, scored: Scored) -> list[Command]:
        """Called after each batch. Neither this nor `observe` is called for what a rebuild reads again."""

    def tick(self, models: Models) -> list[Command]:
        """Called about once a second."""


WatcherFactory = Callable[[int, Scorer], Watcher]  # given the partition and its loaded state
