"""The benchmarks' simulated load: subscribers with full windows, and the call records that follow.

Usage is drawn at random, so it measures speed and says nothing of accuracy.
"""

import itertools
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from confluent_kafka import Producer

from churnwatch.features import layout
from churnwatch.features.events import DAY_MS, MICROS, objects, subscriber_keys
from churnwatch.features.partitioning import partitions_of
from churnwatch.features.profiles import Profiles
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.features.subscribers import Subscribers
from churnwatch.stream.journal import Journal
from churnwatch.stream.kafka import client_config, ensure_topics
from churnwatch.stream.redis_client import connect
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.store import Progress, Store, Stored

SPEC = FeatureSpec()
TODAY = 20_000  # 2024-10-04
START_HOUR = 20  # so that a run crosses midnight
EVENTS_A_DAY = 10
WINDOW_DAYS = 30
_ATTRIBUTES = {
    "handset": ("3g", "4g", "5g"),
    "payment": ("postpaid", "prepaid"),
    "plan": ("basic", "standard", "unlimited"),
    "region": ("east", "north", "south", "west"),
}
PROFILES = [dict(zip(_ATTRIBUTES, values, strict=True)) for values in itertools.product(*_ATTRIBUTES.values())]
_KINDS_OF_DAY = 50_000
_CHUNK = 200_000


@dataclass(frozen=True)
class Load:
    subscribers: int
    skewed: bool = False  # the subscriber of rank k sends in proportion to 1/k
    seed: int = 0
    cooling: float = 0  # the share of the silent who were alerted yesterday

    @cached_property
    def ids(self) -> np.ndarray:
        return objects(f"0{7_000_000_000 + number}" for number in range(self.subscribers))

    @cached_property
    def _kinds_of_day(self) -> np.ndarray:
        random, size = np.random.default_rng([self.seed, 0]), _KINDS_OF_DAY
        events = random.poisson(random.gamma(2, EVENTS_A_DAY / 2, size))
        calls = random.binomial(events, 0.5)
        outgoing, sms, recharges = (
            random.binomial(calls, 0.6),
            random.binomial(events - calls, 0.4),
            random.random(size) < 0.03,
        )
        seconds = (calls * random.exponential(120, size)).astype(int)
        day = np.zeros((size, len(layout.COUNTERS)), np.int64)
        day[:, layout.CALLS], day[:, layout.OUTGOING_CALLS], day[:, layout.SMS] = calls, outgoing, sms
        day[:, layout.DROPPED_CALLS], day[:, layout.FAILED_CALLS] = (
            random.binomial(calls, 0.02),
            random.poisson(0.05, size),
        )
        day[:, layout.CALL_MS], day[:, layout.FEES] = seconds * 1000, seconds // 30 * MICROS // 100
        day[:, layout.BYTES] = (events - calls - sms) * random.exponential(2e7, size)
        day[:, layout.RECHARGES], day[:, layout.RECHARGED] = recharges, recharges * 10 * MICROS
        day[:, layout.ACTIVE_DAYS] = (events - calls + outgoing + recharges) > 0
        return day

    def counters(self, day: int) -> np.ndarray:
        """Each subscriber's `layout.COUNTERS` on one of the days from TODAY - 29 to TODAY."""
        return self._kinds_of_day[np.random.default_rng([self.seed, day]).integers(0, _KINDS_OF_DAY, self.subscribers)]

    @cached_property
    def facts(self) -> np.ndarray:
        """Each subscriber's `layout.FACTS`. `profile` is an index in PROFILES."""
        random, size = np.random.default_rng([self.seed, 1]), self.subscribers
        facts = np.repeat(layout.BLANK, size)
        facts["key"], facts["known"] = subscriber_keys(self.ids), True
        facts["profile"] = random.integers(0, len(PROFILES), size)
        facts["first_day"] = facts["activated_day"] = TODAY - random.integers(60, 3000, size)
        facts["activated_ms"] = facts["activated_day"].astype(np.int64) * DAY_MS
        for day in range(TODAY - WINDOW_DAYS + 1, TODAY + 1):
            counters = self.counters(day)
            facts["active_day"][counters[:, layout.ACTIVE_DAYS] > 0] = day
            facts["recharge_day"][counters[:, layout.RECHARGES] > 0] = day
        facts["seen_day"] = facts["event_day"] = facts["active_day"]
        facts["newest_ms"] = facts["event_day"].astype(np.int64) * DAY_MS
        return facts

    @property
    def records_before_midnight(self) -> int:
        return EVENTS_A_DAY * self.subscribers * (24 - START_HOUR) // 24

    def records(self, count: int, skip: int = 0) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The keys and JSON values of `count` call records, in chunks. A shorter run is a prefix."""
        for first in range(skip, skip + count, _CHUNK):
            keys, values = self._chunk(first)
            yield tuple(column[: skip + count - first].cast(pa.binary()).to_pylist() for column in (keys, values))

    @cached_property
    def _by_rank(self) -> np.ndarray:
        return np.random.default_rng([self.seed, 2]).permutation(self.subscribers)

    def _chunk(self, first: int) -> tuple[pa.Array, pa.Array]:
        random, numbers = np.random.default_rng([self.seed, 3, first]), np.arange(first, first + _CHUNK)
        draws = random.random(_CHUNK)
        ranks = (self.subscribers + 1) ** draws - 1 if self.skewed else draws * self.subscribers
        time_ms = TODAY * DAY_MS + START_HOUR * 3_600_000 + numbers * DAY_MS // (EVENTS_A_DAY * self.subscribers)

        def text(values: np.ndarray) -> pa.Array:
            return pa.array(values).cast(pa.string())

        def choice(options: dict[str, float]) -> pa.Array:
            return pa.array(list(options)).take(random.choice(len(options), _CHUNK, p=list(options.values())))

        def join(*parts: pa.Array | str) -> pa.Array:
            return pc.binary_join_element_wise(*parts, "")

        keys = join("0", text(7_000_000_000 + self._by_rank[ranks.astype(int)]))
        seconds, service = random.exponential(120, _CHUNK).astype(int), random.random(_CHUNK)
        peer = join('"peer":"0', text(7_000_000_000 + random.integers(0, 10**8, _CHUNK)), '"')
        direction = choice({"out": 0.6, "in": 0.4})
        voice = join(
            *('"voice","direction":"', direction, '","duration_s":', text(seconds), ',"outcome":"'),
            *(choice({"completed": 0.95, "dropped": 0.02, "failed": 0.01, "missed": 0.02}), '","call_type":"'),
            *(choice({"local": 0.95, "international": 0.05}), '","fee":', text(seconds // 30 / 100), ",", peer),
        )
        sms = join('"sms","direction":"', direction, '","call_type":"local","fee":0.05,', peer)
        data = join('"data","direction":"out","bytes":', text(random.exponential(2e7, _CHUNK).astype(int)))
        time = pc.replace_substring(text(time_ms.astype("datetime64[ms]")), " ", "T")
        return keys, join(
            *('{"event_id":"cdr-', text(10**11 + numbers), '","subscriber_id":"', keys, '","time":"', time),
            *('Z","service":', pc.if_else(service < 0.5, voice, pc.if_else(service < 0.7, sms, data))),
            *(',"cell_id":"C', text(random.integers(10_000, 30_000, _CHUNK)), '"}'),
        )

    def produce(self, settings: Settings, count: int) -> None:
        """Put `count` records on the cdr topic, one event a record."""
        ensure_topics(settings)
        producer = Producer(client_config(settings, partitioner="murmur2_random", compression_type="lz4", linger_ms=50))
        topic = settings.topic("cdr")
        for keys, values in self.records(count):
            for number, (key, value) in enumerate(zip(keys, values, strict=True)):
                producer.produce(topic, value, key)
                if number % 50_000 == 49_999:
                    producer.flush()
            producer.flush()

    def journal(self, settings: Settings, partition: int) -> Journal:
        """One partition's state, with full windows and a week of event ids, as if a worker had built it."""
        own = np.flatnonzero(partitions_of(self.ids, settings.partitions) == partition)
        journal = Journal(Scorer(SPEC, settings, partition), Stored(Progress(), {}, {}, [], []))
        fold, counts = journal.scorer.fold, len(layout.COUNTS)
        state = fold.subscribers = Subscribers(SPEC.windows, len(own))
        state.size, state.ids[:], state.facts[:] = len(own), self.ids[own], self.facts[own]
        state.profiles = Profiles([b"{}", *(json.dumps(one, separators=(",", ":")).encode() for one in PROFILES)])
        state.facts["profile"] += 1
        state.changed_pages[:] = True
        state.reindex()
        random = np.random.default_rng([self.seed, 4, partition])
        for day in range(TODAY - WINDOW_DAYS + 1, TODAY + 1):
            counters = self.counters(day)[own]
            state.counts[day % WINDOW_DAYS], state.amounts[day % WINDOW_DAYS] = (
                counters[:, :counts],
                counters[:, counts:],
            )
            state.totals[:, [TODAY - day < days for days in SPEC.windows]] += counters[:, None]
            if TODAY - day <= SPEC.lateness_days:
                journal.snapshots.new_ids[day].append(random.integers(1, 2**64, EVENTS_A_DAY * len(own), np.uint64))
        first_day = TODAY - 2 * WINDOW_DAYS
        fold.calendar.volumes[first_day:TODAY] = EVENTS_A_DAY * len(own)
        fold.calendar.volumes[TODAY] = EVENTS_A_DAY * len(own) * START_HOUR // 24
        for day in range(first_day, TODAY + 1):
            fold.calendar.advance(day)
        fold.day = fold.calendar.describe(len(own))
        if self.cooling:
            silent = state.facts["key"][state.facts["seen_day"] < TODAY].tolist()
            for key in silent[int(len(silent) * (1 - self.cooling)) :]:
                journal.scorer.policy.record(key, (TODAY - 1) * DAY_MS, TODAY - 1)
        return journal

    def seed_redis(self, settings: Settings) -> None:
        """Store every partition's state. A worker that loads it writes the view."""
        redis = connect(settings)
        for partition in range(settings.partitions):
            blocks = _seed_blocks(replace(self, skewed=False), settings.partitions, partition)
            Store(redis, settings, SPEC, partition).commit({"progress": Progress(day=TODAY)}, blocks=blocks)


@lru_cache(8)
def _seed_blocks(load: Load, partitions: int, partition: int) -> dict[str, bytes]:
    return load.journal(Settings(partitions=partitions), partition).snapshots.capture()()[0]


def default_models(folder: Path = Path("build/bench/models")) -> Path:
    """The default models, trained on the simulator once and kept."""
    if not (folder / "complaint").exists():
        from churnwatch.training.complaint import train_complaint
        from churnwatch.training.from_events import train_from_events
        from churnwatch.training.simulator import Scenario, write_history

        write_history(
            Scenario(subscribers=5000, days=180, seed=1, events_per_day=EVENTS_A_DAY), folder / "history", "parquet"
        )
        train_from_events(folder / "history", folder / "churn", Settings())
        train_complaint(folder / "history" / "tickets.parquet", folder / "complaint", Settings())
    return folder
