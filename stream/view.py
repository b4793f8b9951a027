"""Each subscriber's features and score as one JSON string, which any Redis client can GET."""

import functools
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import NDArray
from redis import RedisCluster

from churnwatch.features.apply import NO_ROW
from churnwatch.features.events import subscriber_keys
from churnwatch.features.fold import Fold
from churnwatch.features.moments import Moments
from churnwatch.features.rows import to_json
from churnwatch.features.settings import Settings
from churnwatch.features.subscribers import BY_DAY, BY_EVENT
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.redis_client import Client
from churnwatch.stream.store import Store
from churnwatch.stream.view_reading import view_key

SLICE_ROWS = 1024
_ROWS_BETWEEN_EVENTS = 128  # of a new day's views, so that they don't delay alerts
_INTERVAL_S = 0.4


@functools.cache
def _writer_of(partition_key: str) -> ThreadPoolExecutor:
    """One thread a partition, which outlives a reload, so that its writes land in order."""
    return ThreadPoolExecutor(1, "churnwatch-view")


class View:
    """Scoring, formatting and Redis mostly release the GIL, so they run on a thread beside the worker's."""

    def __init__(self, redis: Client, settings: Settings, store: Store, fold: Fold) -> None:
        self._redis, self._settings, self._store, self._fold = redis, settings, store, fold
        self._round = np.zeros(0, np.int64)  # rows that had an event, still to write in this round
        self._next_round, self._is_quiet = 0.0, True
        self._writer = _writer_of(store.keys["progress"])
        self._writing: Future[None] | None = None

    def mark_stale(self, subscriber_ids: Sequence[str]) -> None:
        self._fold.subscribers.removed_ids += subscriber_ids

    def remove_departed(self) -> None:
        """Delete the views of the erased and the idle. Those who are back already are written again."""
        state = self._fold.subscribers
        departed, state.removed_ids = state.removed_ids, []
        if departed:
            rows = state.find(subscriber_keys(departed))
            state.changed[rows[rows != NO_ROW]] = BY_EVENT
            self._writer.submit(self._delete, departed).result()  # in turn, so that no earlier write undoes it

    def refresh(self, model: ChurnModel, *, hurry: bool = False) -> bool:
        """Start on one slice. Those who had an event go before those whose day changed. True if more is due."""
        if self._writing:
            if wait([self._writing], timeout=0.001 if self._is_quiet or len(self._round) else 0).not_done:
                return True
            writing, self._writing = self._writing, None
            writing.result()
        state = self._fold.subscribers
        changed = state.changed[: state.size]
        if not len(self._round) and (hurry or time.monotonic() >= self._next_round):
            self._next_round = time.monotonic() + _INTERVAL_S
            self._round = np.flatnonzero(changed == BY_EVENT)
            self._is_quiet = hurry or not len(self._round)
        rows, self._round = self._round[:SLICE_ROWS], self._round[SLICE_ROWS:]
        if not len(rows):
            rows = np.flatnonzero(changed == BY_DAY)[: SLICE_ROWS if self._is_quiet else _ROWS_BETWEEN_EVENTS]
        if not len(rows):
            return False
        # On the wall clock, an event of the last two days is believable even if the feed is far behind it.
        yesterday = int(self._fold.spec.days(time.time_ns() // 1_000_000)) - 1
        current = self._fold.current(rows, yesterday if self._settings.clock == "wall" else None)
        parts = [(moments, model.encode(moments)) for moments in current if len(moments)]
        self._writing = self._writer.submit(self._write, parts, model)
        changed[rows] = 0
        return True

    def _write(self, parts: list[tuple[Moments, NDArray[np.float32]]], model: ChurnModel) -> None:
        mset = self._redis.mset_nonatomic if isinstance(self._redis, RedisCluster) else self._redis.mset
        prefix = view_key(self._settings, "")
        for moments, inputs in parts:
            subscriber_ids, texts = moments.subscriber_ids.tolist(), to_json(moments, model.predict(inputs))
            mset({prefix + subscriber_id: text for subscriber_id, text in zip(subscriber_ids, texts, strict=True)})
            self._store.confirm_view(subscriber_ids)

    def _delete(self, subscriber_ids: list[str]) -> None:
        self._redis.delete(*(view_key(self._settings, subscriber_id) for subscriber_id in subscriber_ids))
        self._store.confirm_view(subscriber_ids)
