"""Every method, trained on events, serves in a worker; and topics train the model that their files do."""

import shutil

import msgspec
import pytest
from cluster import churnwatch, output, wait_until_done

from churnwatch.features.bundle import Bundle
from churnwatch.features.files import History
from churnwatch.stream.ingest import ingest
from churnwatch.stream.models import Models
from churnwatch.stream.replay import Replay
from churnwatch.training.complaint import train_complaint
from churnwatch.training.from_events import train
from churnwatch.training.simulator import Scenario, write_history


@pytest.fixture(scope="module")
def small_history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    write_history(Scenario(subscribers=800, days=110, seed=3, events_per_day=1.5), folder)
    return folder


@pytest.fixture(scope="module")
def subspace_er(small_history, tmp_path_factory):
    folder = tmp_path_factory.mktemp("complaint")
    train_complaint(small_history / "tickets.jsonl", folder, method="subspace-er")
    return folder


@pytest.mark.parametrize("method", ["auto", "fisher-risk", "rwbc", "iga-bp", "swa-dnn"])
def test_a_worker_raises_the_alerts_of_a_replay(method, settings, small_history, subspace_er, start_worker, tmp_path):
    history = History(small_history, settings)
    train(history, settings, method=method, time_budget_s=5).bundle.save(tmp_path / "churn")
    shutil.copytree(subspace_er, tmp_path / "complaint")
    ingest(history, settings)

    worker = start_worker(settings, tmp_path)
    replay = Replay(settings, Models.load(tmp_path, settings))
    expected = [msgspec.to_builtins(alert) for events in history.events() for alert in replay.feed(events)]
    wait_until_done(settings)
    worker.stop()

    assert expected
    assert {a["alert_id"]: a for a in output(settings, "retention")} == {a["alert_id"]: a for a in expected}
    assert len(output(settings, "complaint-causes")) == len((small_history / "tickets.jsonl").read_text().splitlines())


def test_training_on_topics_gives_the_model_of_their_files(settings, small_history, tmp_path):
    history = History(small_history, settings)
    ingest(history, settings)
    churnwatch(settings, "train", "churn", "--method", "xgboost", "--out", tmp_path)
    assert Bundle.load(tmp_path).manifest.version == train(history, settings, method="xgboost").bundle.manifest.version
