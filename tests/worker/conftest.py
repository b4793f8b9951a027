import itertools

import pytest
from cluster import WorkerProcess
from feeds import rule_bundle

from churnwatch.features.settings import Settings
from churnwatch.training.complaint import train_complaint
from churnwatch.training.from_events import train_from_events
from churnwatch.training.simulator import Scenario, write_history


@pytest.fixture(scope="session")
def trained_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_history(Scenario(subscribers=1500, days=120, seed=1, events_per_day=3), folder / "history")
    train_from_events(folder / "history", folder / "churn", Settings(), method="xgboost")
    train_complaint(folder / "history", folder / "complaint", Settings())
    return folder


@pytest.fixture(scope="session")
def unseen_history(tmp_path_factory):
    """90 days on all three topics."""
    folder = tmp_path_factory.mktemp("unseen")
    write_history(Scenario(subscribers=1000, days=90, seed=2, events_per_day=3), folder)
    return folder


@pytest.fixture(scope="session")
def rule_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rule")
    rule_bundle().save(folder / "churn")
    return folder


@pytest.fixture
def start_worker(tmp_path):
    started, numbers = [], itertools.count()

    def start(settings, models, *flags):
        started.append(WorkerProcess(settings, models, tmp_path / f"worker-{next(numbers)}.log", *flags))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
        print(worker.log)  # shown when the test fails
