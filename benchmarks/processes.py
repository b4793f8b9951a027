"""Workers as processes of their own, watched from outside through their metrics and Redis."""

import os
import signal
import subprocess
import sys
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import psutil

from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.kafka import delete_topics
from deploy.local import Kafka, Redis, free_port

_PASSED = ("broker", "redis", "namespace", "topic_prefix", "partitions", "clock", "daily_budget", "threshold")


@contextmanager
def servers() -> Iterator[Settings]:
    """A Kafka and a Redis of the benchmark's own."""
    with Kafka(java_options=("-Xmx2g",)) as kafka, Redis() as redis:
        yield Settings(broker=kafka.address, redis=redis.url, clock="event")


def timed_redis() -> Redis:
    """The append-only file is on. It is not rewritten, which would take a core from whichever system is timed."""
    return Redis(config={"auto-aof-rewrite-percentage": 0})


@contextmanager
def own_namespace(settings: Settings) -> Iterator[Settings]:
    """A new namespace in a new Redis."""
    with timed_redis() as redis:
        try:
            yield msgspec.structs.replace(settings, namespace=f"bench-{uuid.uuid4().hex[:6]}", redis=redis.url)
        finally:
            delete_topics(settings, [settings.topic(lasting_facts.topic_of(settings))])


def _family(pid: int) -> list[psutil.Process]:
    return [parent := psutil.Process(pid), *parent.children(recursive=True)]


def cpu_s(pid: int) -> float:
    """Of a process and its children, living or not."""
    return sum(sum(process.cpu_times()[:4]) for process in _family(pid))


def resident_bytes(pid: int) -> int:
    return sum(process.memory_info().rss for process in _family(pid))


class WorkerProcess:
    def __init__(self, settings: Settings, models: Path) -> None:
        self.url = f"http://127.0.0.1:{free_port()}"
        values = {name: getattr(settings, name) for name in _PASSED}
        variables = {f"CHURNWATCH_{name.upper()}": str(value) for name, value in values.items() if value is not None}
        flags = ["--models", str(models), "--web", self.url.removeprefix("http://"), "--log-level", "warning"]
        self.process = subprocess.Popen(
            [sys.executable, "-m", "churnwatch", "worker", *flags], env=os.environ | variables
        )

    def check(self) -> None:
        if self.process.poll() is not None:
            raise RuntimeError(f"The worker exited with {self.process.returncode}.")

    def metric(self, name: str) -> list[float]:
        """Each sample of that name; none while the worker is not listening yet."""
        self.check()
        try:
            with urllib.request.urlopen(f"{self.url}/metrics", timeout=60) as response:
                lines = response.read().decode().splitlines()
        except OSError:
            return []
        return [float(line.rpartition(" ")[2]) for line in lines if line.startswith((f"{name} ", f"{name}{{"))]

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        try:
            self.process.wait(60)
        finally:
            self.process.kill()


@contextmanager
def running_workers(settings: Settings, models: Path, count: int = 1) -> Iterator[list[WorkerProcess]]:
    with ExitStack() as stack:
        workers = []
        for _ in range(count):
            workers.append(WorkerProcess(settings, models))
            stack.callback(workers[-1].stop)
        yield workers


def wait_for(condition: Callable[[], Any], timeout_s: float = 900) -> Any:
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError("The benchmark gave up waiting for the worker.")
        time.sleep(0.1)
    return found


def wait_for_view(redis: Any, quiet_s: float = 1.5) -> float:
    """Wait until the view is no longer being written. Returns the time of the last write."""

    def writes() -> int:
        return redis.info("commandstats").get("cmdstat_mset", {}).get("calls", 0)

    seen, last_write = writes(), time.monotonic()
    while time.monotonic() < last_write + quiet_s:
        time.sleep(0.05)
        if (now := writes()) != seen:
            seen, last_write = now, time.monotonic()
    return last_write
