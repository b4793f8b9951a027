"""Feed three workers while faults strike, then compare all that they did with a clean run."""

import contextlib
import random
import signal
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.chaos.faults import FAULTS, Mend, Stage
from benchmarks.chaos.feed import Feed
from benchmarks.chaos.outcome import clean_run, differences, found_live, is_caught_up
from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.faults import KAFKA_FAULTS, REDIS_FAULTS
from churnwatch.stream.messages import DEAD_LETTERS
from churnwatch.stream.redis_client import connect
from deploy.local import Kafka, Redis

_PIECES_A_FAULT = 3
_FAULTS_A_ROUND = 5  # then the workers catch up, so that the next faults meet running partitions
_RECOVERY_S = 600


class Result(NamedTuple):
    faults: Counter[str]
    traps_sprung: int
    compared: dict[str, int]
    problems: list[str]


def run_chaos(history_folder: Path, models: Path, logs: Path, faults: int, seed: int) -> Result:
    chance = random.Random(seed)
    deck = [fault for fault in FAULTS for _ in range(fault[2] * -(-faults // 100))]
    plan = chance.sample(deck, faults)
    with Kafka() as kafka, Redis() as redis:
        settings = Settings(broker=kafka.address, redis=f"{redis.url}?socket_timeout=3", clock="event")
        history = History(history_folder, settings)
        feed = Feed(history, settings, faults * _PIECES_A_FAULT)
        with contextlib.closing(Stage(settings, models, logs, kafka, redis, feed)) as stage:
            mends: dict[str, Mend] = {}
            _catch_up(stage, settings)
            for number, (target, name, _, fault) in enumerate(plan, 1):
                mends.pop(target, lambda: None)()
                stage.replace_ended()
                feed.send_piece()
                time.sleep(chance.uniform(0, 0.2))
                print(f"{time.strftime('%X')} {number}/{faults} {target} {name}", file=sys.stderr)
                mends[target] = fault(stage, chance)
                for _ in range(_PIECES_A_FAULT - 1):
                    feed.send_piece()
                    time.sleep(chance.uniform(0.1, 0.5))
                if number % _FAULTS_A_ROUND == 0 or number == faults:
                    while mends:
                        mends.popitem()[1]()
                    _catch_up(stage, settings)
            _drain(stage)
        expected = clean_run(history, settings, models) | {DEAD_LETTERS: Counter(feed.bad_values)}
        counts = {"applied": history.count, "repeats": len(feed.bad_values), "refused": len(feed.bad_values)}
        expected |= {name: Counter(records=count) for name, count in counts.items()}
        problems = stage.problems + differences(expected, found_live(settings))
    compared = {name: things.total() for name, things in expected.items()}
    return Result(Counter(f"{target} {name}" for target, name, *_ in plan), stage.traps_sprung, compared, problems)


def _catch_up(stage: Stage, settings: Settings) -> None:
    deadline, redis = time.monotonic() + _RECOVERY_S, connect(settings)
    with contextlib.closing(Cluster(settings)) as cluster:
        while time.monotonic() < deadline:
            stage.replace_ended()
            with contextlib.suppress(*REDIS_FAULTS, *KAFKA_FAULTS):
                if is_caught_up(settings, cluster, redis) and all(worker.is_ready for worker in stage.workers):
                    return
            time.sleep(0.2)
    raise TimeoutError("The workers did not recover:\n" + "\n".join(worker.log[-2000:] for worker in stage.workers))


def _drain(stage: Stage) -> None:
    """One at a time, so that the last has every partition and brings every view up to date."""
    for worker in stage.workers:
        time.sleep(5)
        worker.send(signal.SIGTERM)
        if worker.wait() != 0:
            stage.problems.append(f"A worker did not stop cleanly:\n{worker.log[-2000:]}")
