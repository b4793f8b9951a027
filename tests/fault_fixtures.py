"""Fixtures that the tests of faults and of operation share."""

import itertools

import msgspec
import pytest
from feeds import rule_bundle
from in_process import Driver

from benchmarks.chaos.workers import FaultyWorker
from churnwatch.stream import worker
from deploy.local import Redis

__all__ = ["drive", "models", "own_redis", "settings", "spawn"]


@pytest.fixture
def settings(settings):
    return msgspec.structs.replace(settings, partitions=2)


@pytest.fixture
def own_redis():
    with Redis() as server:
        yield server


@pytest.fixture
def models(tmp_path):
    rule_bundle().save(tmp_path / "models" / "churn")
    return tmp_path / "models"


@pytest.fixture
def drive(settings, models, monkeypatch):
    """Start a worker in this process, with those changes to the settings."""
    monkeypatch.setattr(worker, "_RETRY_S", 0.1)
    started = []

    def start(models=models, **changes):
        started.append(Driver(msgspec.structs.replace(settings, **changes), models))
        return started[-1]

    yield start
    for driver in started:
        driver.close()


@pytest.fixture
def spawn(models, tmp_path):
    """Start a worker as a process."""
    started, numbers = [], itertools.count()

    def start(settings, *flags, **variables):
        started.append(FaultyWorker(settings, models, tmp_path / f"worker-{next(numbers)}.log", *flags, **variables))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        print(process.log)  # shown when the test fails
