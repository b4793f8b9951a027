"""The faults. Each does its harm and returns what mends it; one to a worker, Redis or Kafka may overlap another's."""

import itertools
import random
import signal
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.chaos.feed import Feed
from benchmarks.chaos.workers import COMMIT_STEPS, FaultyWorker
from churnwatch.features.settings import Settings
from deploy.local import Kafka, Redis
from deploy.local.programs import SetupError

Mend = Callable[[], object]
WORKERS = 3
_PAST_A_SESSION_S = 7.5
_PAST_A_REPLY_TIMEOUT_S = 3.5


class Stage:
    """The servers, the feed and the workers. Like a supervisor, it replaces a worker that has ended."""

    def __init__(self, settings: Settings, models: Path, logs: Path, kafka: Kafka, redis: Redis, feed: Feed) -> None:
        self.kafka, self.redis, self.feed = kafka, redis, feed
        paths = (logs / f"worker-{number}.log" for number in itertools.count())
        self._start = lambda: FaultyWorker(settings, models, next(paths))
        self.workers = [self._start() for _ in range(WORKERS)]
        self.traps_sprung = 0
        self.problems: list[str] = []

    def replace_ended(self) -> None:
        for place, worker in enumerate(self.workers):
            if (code := worker.process.exitcode) is not None:
                # One that starts while a server is down says so and stops, and a signal may come before the handler.
                if code not in (0, -signal.SIGKILL) and ("Took" in worker.log or "Traceback" in worker.log):
                    self.problems.append(f"A worker exited with {code}:\n{worker.log[-2000:]}")
                self.workers[place] = self._start()

    def close(self) -> None:
        for worker in self.workers:
            worker.kill()


def _after(seconds: float, mend: Mend) -> Mend:
    due = time.monotonic() + seconds
    return lambda: (time.sleep(max(due - time.monotonic(), 0)), mend())


def _signal_worker(sent: signal.Signals, stage: Stage, chance: random.Random) -> Mend:
    worker = chance.choice(stage.workers)
    worker.send(sent)
    if sent == signal.SIGSTOP:
        return _after(_PAST_A_SESSION_S, partial(worker.send, signal.SIGCONT))
    return lambda: worker.wait() is None and stage.problems.append(f"A worker did not stop:\n{worker.log[-2000:]}")


def _trap_worker(sent: signal.Signals, stage: Stage, chance: random.Random) -> Mend:
    worker = chance.choice(stage.workers)
    worker.set_trap(chance.choice(COMMIT_STEPS), sent)

    def mend() -> None:
        sprung = not worker.trap_is_set
        stage.traps_sprung += sprung
        worker.clear_trap()
        # Where the step did not come, the fault still happens.
        worker.send(signal.SIGKILL if sent == signal.SIGKILL or not sprung else signal.SIGCONT)
        worker.send(signal.SIGCONT)

    return _after(_PAST_A_SESSION_S if sent == signal.SIGSTOP else 1, mend)


def _kill_redis(stage: Stage, chance: random.Random) -> Mend:
    stage.redis.kill()
    return stage.redis.start


def _stall_redis(stage: Stage, chance: random.Random) -> Mend:
    stage.redis.freeze()
    return _after(_PAST_A_REPLY_TIMEOUT_S, stage.redis.thaw)


def _fill_redis(stage: Stage, chance: random.Random) -> Mend:
    stage.redis.command("CONFIG", "SET", "maxmemory", "1mb")
    return _after(1, partial(stage.redis.command, "CONFIG", "SET", "maxmemory", 0))


def _empty_redis(stage: Stage, chance: random.Random) -> Mend:
    stage.redis.command("FLUSHALL")
    return lambda: None


def fail_over(primary: Redis) -> Mend:
    """Cut a replica off now. Mending puts its data, behind by then, at the primary's address."""
    replica = Redis(replica_of=primary).start()
    replica.wait_synced()
    replica.promote()

    def mend() -> None:
        primary.command("REPLICAOF", "127.0.0.1", replica.port)
        primary.wait_synced()
        primary.promote()
        replica.close()

    return mend


def _restart_kafka(kill: bool, stage: Stage, chance: random.Random) -> Mend:
    try:
        stage.kafka.restart(kill=kill)
    except SetupError:  # on a busy machine, a lone broker may fail to register with itself
        stage.kafka.start()
    stage.feed.reconnect()
    return lambda: None


def _stall_kafka(stage: Stage, chance: random.Random) -> Mend:
    stage.kafka.freeze()
    time.sleep(chance.uniform(2, 8))
    stage.kafka.thaw()
    return lambda: None


def _abort_input(stage: Stage, chance: random.Random) -> Mend:
    stage.feed.send_and_abort()
    return lambda: None


# The target, the name, how many of every 100 faults, and the fault.
FAULTS: list[tuple[str, str, int, Callable[[Stage, random.Random], Mend]]] = [
    ("worker", "killed at a step of a commit", 24, partial(_trap_worker, signal.SIGKILL)),
    ("worker", "frozen at a step of a commit", 6, partial(_trap_worker, signal.SIGSTOP)),
    ("worker", "killed", 8, partial(_signal_worker, signal.SIGKILL)),
    ("worker", "frozen past its session", 4, partial(_signal_worker, signal.SIGSTOP)),
    ("worker", "stopped and replaced", 12, partial(_signal_worker, signal.SIGTERM)),
    ("Redis", "killed", 9, _kill_redis),
    ("Redis", "stalled", 6, _stall_redis),
    ("Redis", "full", 8, _fill_redis),
    ("Redis", "failed over to a replica that is behind", 8, lambda stage, _: fail_over(stage.redis)),
    ("Redis", "emptied", 2, _empty_redis),
    ("Kafka", "restarted", 2, partial(_restart_kafka, False)),
    ("Kafka", "killed", 1, partial(_restart_kafka, True)),
    ("Kafka", "stalled", 3, _stall_kafka),
    ("Kafka", "input transaction aborted", 7, _abort_input),
]
