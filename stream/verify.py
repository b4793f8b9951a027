"""Recompute subscribers from the topics, and compare them with the stored state and the view. It only reads."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.apply import NO_ROW
from churnwatch.features.catalog import feature_names
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Events, subscriber_keys
from churnwatch.features.fold import Fold
from churnwatch.features.partitioning import partition_of
from churnwatch.features.rows import to_json
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.spec import NOT_STARTED, date_of
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.dead_letters import refused_as_future
from churnwatch.stream.journal import Journal
from churnwatch.stream.kafka import input_partitions
from churnwatch.stream.redis_client import connect
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.store import Stored, check_stored, read_layout, read_progress, read_stored
from churnwatch.stream.topic_history import TopicHistory
from churnwatch.stream.trail import LiveOrder, covers
from churnwatch.stream.view_reading import read_view
from churnwatch.stream.worker import BEHIND_RECORDS

Row = dict[str, Any]
Keys = NDArray[np.uint64]
_VIEW_TRIES, _VIEW_WAIT_S = 4, 1.5


@dataclass
class Report:
    compared: Counter[str] = field(default_factory=Counter)  # "state" and "view", in subscribers
    differences: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)


def verify(settings: Settings, sample: int, subscriber_ids: Sequence[str] = ()) -> Report:
    """Compare the named subscribers, or else about `sample` of all, taken by chance."""
    partitions = input_partitions(settings)
    settings = msgspec.structs.replace(settings, partitions=partitions, wrong_partition="dead-letter")
    with closing(Cluster(settings)) as cluster:
        verifier = _Verifier(settings, cluster)
        for partition in range(partitions):
            named = [wanted for wanted in subscriber_ids if partition_of(wanted, partitions) == partition]
            if named or not subscriber_ids:
                verifier.check(partition, -(-sample // partitions), named)
    return verifier.report


class _Verifier:
    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self.settings, self.cluster, self.redis, self.report = settings, cluster, connect(settings), Report()
        layouts = (read_layout(self.redis, settings, partition) for partition in range(settings.partitions))
        if not (layout := next(filter(None, layouts), None)):
            raise ChurnwatchError(f"Redis has no state under the namespace {settings.namespace}. Start a worker first.")
        self.spec = layout.spec

    def check(self, partition: int, sample: int, named: list[str]) -> None:
        check_stored(self.redis, self.settings, self.spec, partition)
        stored, kept = self._load(partition)
        if not stored.progress.offsets:
            self.report.not_compared.append(f"Partition {partition} has no state in Redis, or is being rebuilt.")
            return
        recomputed, columns = self._recompute(partition, stored)
        keys = subscriber_keys(named) if named else np.union1d(_keys(kept), _keys(recomputed))
        keys = keys if named else np.random.default_rng().permutation(keys)[:sample]
        if columns is None:
            self._compare_state(_rows(recomputed, keys), _rows(kept, keys), None)
        elif columns:
            # A number that was given to a new person may have had its departure deleted.
            same_person = keys[_afresh_ms(kept, keys) == _afresh_ms(recomputed, keys)]
            self._compare_state(_rows(recomputed, same_person), _rows(kept, same_person), columns)
        self._compare_views(partition, kept, named or list(_rows(kept, keys)))

    def _load(self, partition: int) -> tuple[Stored, Fold]:
        stored, scorer = read_stored(self.redis, self.settings, partition), Scorer(self.spec, self.settings, partition)
        try:
            Journal(scorer, stored)
        except Exception as error:
            raise ChurnwatchError(
                f"The state of partition {partition} in Redis is damaged ({type(error).__name__}). Stop all workers "
                "and run `churnwatch reset` to rebuild it from the topics."
            ) from None
        return stored, scorer.fold

    def _recompute(self, partition: int, stored: Stored) -> tuple[Fold, list[str] | None]:
        """A fold of all that the state has taken in, and the features that it knows, or None for all of them."""
        fold, trail, until = Fold(self.spec, self.settings.idle_days), stored.trail, stored.progress.offsets
        same_topics = trail.is_on(self.cluster.topic_ids(TOPICS))
        if not same_topics or not covers(self.cluster.ends([partition])[partition], until):
            self.report.not_compared.append(f"Partition {partition}: Kafka has lost the records that it was built on.")
            return fold, []
        history = TopicHistory(self.settings, {partition: until})
        beginnings = history.beginnings[partition]
        order = LiveOrder(trail.marks, refused_as_future(self.settings, partition) if trail.refused_future else None)
        seen = dict(beginnings)
        for events in history.events():
            for index, topic in enumerate(TOPICS):
                positions = events.records["position"][events.records["topic"] == index]
                seen[topic] = max(seen[topic], int(positions.max(initial=-1)) + 1)
            fold.feed(order.take(events, seen))
        fold.feed(order.take(Events.empty(), until))

        lost_through = trail.lost_through(beginnings)
        if lost_through == NOT_STARTED and trail.fills(max(self.spec.windows), beginnings):
            return fold, None
        fold.advance(stored.progress.day)
        whole = [days for days in self.spec.windows if trail.fills(days, beginnings)]
        whole = whole if fold.day.number == stored.progress.day else []
        only = f"only its sums over {' and '.join(map(str, whole))} days were" if whole else "nothing was"
        self.report.not_compared.append(
            f"Partition {partition}: Kafka has deleted records up to {date_of(lost_through)}, so {only} recomputed."
        )
        suffixes = tuple(f"_{days}d" for days in whole)
        return fold, [name for name in feature_names(self.spec.windows) if name.endswith(suffixes)]

    def _compare_state(self, recomputed: dict[str, Row], kept: dict[str, Row], columns: list[str] | None) -> None:
        for subscriber_id in sorted(recomputed.keys() | kept.keys()):
            rows = [recomputed.get(subscriber_id), kept.get(subscriber_id)]
            if columns:  # one whose records are all deleted has empty windows
                rows = [{name: (row or {}).get(name) or 0 for name in columns} for row in rows]
            self.report.compared["state"] += 1
            if rows[0] != rows[1]:
                self.report.differences.append(_describe(subscriber_id, "the topics", rows[0], "the state", rows[1]))

    def _compare_views(self, partition: int, kept: Fold, subscriber_ids: list[str]) -> None:
        """A running worker's view trails its state, so it is wrong only if both stand still and go on differing."""
        suspects: dict[str, list[tuple[Row | None, Row | None]]] = {wanted: [] for wanted in subscriber_ids}
        yesterday = int(self.spec.days(time.time_ns() // 1_000_000)) - 1
        for attempt in range(_VIEW_TRIES):
            keys = subscriber_keys(suspects)
            by_event_clock, by_wall_clock = _rows(kept, keys), _rows(kept, keys, yesterday)
            for wanted in list(suspects):
                view = self._view(wanted)
                if view in (by_event_clock.get(wanted), by_wall_clock.get(wanted)):
                    del suspects[wanted]
                else:
                    suspects[wanted].append((by_event_clock.get(wanted), view))
            if not suspects or attempt == _VIEW_TRIES - 1:
                break
            time.sleep(_VIEW_WAIT_S)
            _, kept = self._load(partition)
        behind = bool(suspects) and self._lag() > BEHIND_RECORDS
        still = {
            wanted: seen[0] for wanted, seen in suspects.items() if not behind and seen.count(seen[0]) == len(seen)
        }
        for wanted, (row, view) in still.items():
            self.report.differences.append(_describe(wanted, "the state", row, "the view", view))
        self.report.compared["view"] += len(subscriber_ids) - len(suspects) + len(still)
        if moving := len(suspects) - len(still):
            why = "wait while the workers have a backlog" if behind else "kept changing"
            self.report.not_compared.append(f"Partition {partition}: {moving:,} views {why}.")

    def _view(self, subscriber_id: str) -> Row | None:
        try:
            view = read_view(self.redis, self.settings, subscriber_id)
            return None if view is None else view | {"churn_probability": None}
        except (msgspec.DecodeError, TypeError):
            return {}

    def _lag(self) -> int:
        return sum(
            sum(ends.values()) - sum(read_progress(self.redis, self.settings, partition).offsets.values())
            for partition, ends in self.cluster.ends(range(self.settings.partitions)).items()
        )


def _keys(fold: Fold) -> Keys:
    keys = fold.subscribers.facts["key"][: fold.subscribers.size]
    return keys[keys != 0]


def _afresh_ms(fold: Fold, keys: Keys) -> NDArray[np.int64]:
    rows, afresh_ms = fold.subscribers.find(keys), np.full(len(keys), -1)
    afresh_ms[rows != NO_ROW] = fold.subscribers.facts["afresh_ms"][rows[rows != NO_ROW]]
    return afresh_ms


def _rows(fold: Fold, keys: Keys, trusted_from: int | None = None) -> dict[str, Row]:
    rows = fold.subscribers.find(keys)
    texts = [text for moments in fold.current(rows[rows != NO_ROW], trusted_from) for text in to_json(moments)]
    return {row["subscriber_id"]: row for row in map(msgspec.json.decode, texts)}


def _describe(subscriber_id: str, source: str, wanted: Row | None, copy: str, found: Row | None) -> str:
    if wanted is None or found is None:
        return f"{subscriber_id!r} is in {source if wanted else copy}, and not in {copy if wanted else source}"
    names = [name for name in wanted | found if wanted.get(name) != found.get(name)]
    values = [f"{name} is {wanted.get(name)} in {source} and {found.get(name)} in {copy}" for name in names[:3]]
    return f"{subscriber_id!r}: {'; '.join(values)}" + (f"; {len(names) - 3} more differ" if len(names) > 3 else "")
