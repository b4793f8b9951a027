import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from msgspec.structs import replace
from sklearn.metrics import roc_auc_score

from churnwatch.cli import main
from churnwatch.features.bundle import Bundle
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import subscriber_keys
from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.models import Models
from churnwatch.stream.replay import Replay
from churnwatch.training import rehearsal
from churnwatch.training.from_events import train
from churnwatch.training.rows import labelled_rows
from churnwatch.training.simulator import Scenario, simulate, write_history

SETTINGS = Settings(partitions=2, daily_budget="0.5%")


def history_of(folder, scenario):
    truth = simulate(scenario, folder)
    return History(folder, SETTINGS), truth


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return history_of(tmp_path_factory.mktemp("seen"), Scenario(2000, 180, seed=11, events_per_day=2))[0]


@pytest.fixture(scope="module")
def trained(history):
    return train(history, SETTINGS, method="xgboost")


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return history_of(tmp_path_factory.mktemp("unseen"), Scenario(2000, 130, seed=12, events_per_day=2))


def test_the_test_follows_a_gap_in_which_training_labels_settle(trained):
    split, test = trained.assessment.split, trained.bundle.manifest.training["test"]
    assert split.test_days[0] - split.train_days[-1] == 60
    assert not (split.train & split.test).any()
    assert test["on"] == "later time"
    assert set(test["quality"]) == {"model", "recency only", "prepaid", "postpaid"}
    assert trained.bundle.manifest.training["period"] == {"first_day": "2020-01-31", "last_day": "2020-06-28"}


def test_on_an_unseen_history_the_model_beats_recency_and_nears_the_best_reachable(trained, unseen):
    (history, truth), model = unseen, ChurnModel(trained.bundle)
    rows, labels, _ = labelled_rows(history, model.inputs.spec, SETTINGS)
    ids = truth.subscriber_ids[pd.Index(subscriber_keys(truth.subscriber_ids)).get_indexer(rows.person)]
    days = rows.standing_for - truth.scenario.first_day
    assert (labels == (truth.leaving_day(ids) <= days + 30)).mean() > 0.995
    scores = model.predict(rows.inputs(model.inputs.attributes))
    candidates = (rows.silent_days, scores, truth.probability(ids, days))
    recency, ours, best = (roc_auc_score(labels, one) for one in candidates)
    assert recency + 0.04 < ours > best - 0.07
    assert labels.mean() / scores.mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("budget", "a_day"), [("0.5%", 10), (30, 30)])
def test_thresholds_fill_most_of_a_budget_on_an_unseen_history(trained, unseen, budget, a_day):
    replay = Replay(replace(SETTINGS, daily_budget=budget), Models.of(trained.bundle, None, SETTINGS))
    days = pd.Series([alert.time.date() for events in unseen[0].events() for alert in replay.feed(events)])
    assert 0.6 * a_day < len(days) / 100 < 1.1 * a_day


def test_the_manifest_holds_what_serving_needs(trained):
    model = ChurnModel(trained.bundle)
    shares, thresholds = np.array(model.serving.thresholds).T
    assert (np.diff(shares) > 0).all()
    assert (np.diff(thresholds) <= 0).all()
    usual = dict(zip(model.inputs.features, model.serving.usual, strict=False))
    assert (usual["tickets_30d"], usual["days_since_ticket"], usual["days_since_activity"]) == (0, None, 0)
    assert len(model.serving.usual) == len(model.inputs.features) + len(model.inputs.attributes.names)
    assert list(model.serving.histograms) == model.inputs.features
    for histogram in (*model.serving.histograms.values(), model.serving.score_histogram):
        assert sum(histogram.shares) == pytest.approx(1, abs=1e-4)


def test_a_large_history_is_rehearsed_on_a_share_of_its_subscribers(history, trained, monkeypatch):
    monkeypatch.setattr(rehearsal, "MAX_KEPT_MOMENTS", 50_000)
    sampled = train(history, replace(SETTINGS, daily_budget=10), method="xgboost")
    whole, part = trained.assessment.alerts.overall, sampled.assessment.alerts.overall
    assert part.churners < 0.7 * whole.churners
    assert part.alerts_a_day == pytest.approx(10, rel=0.45)
    assert sampled.bundle.files == trained.bundle.files


def run(tmp_path, scenario):
    write_history(scenario, tmp_path / "history")
    arguments = ["train", "churn", tmp_path / "history", "--out", tmp_path / "model", "--method", "xgboost"]
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_ninety_days_are_tested_on_held_out_subscribers(tmp_path):
    result = run(tmp_path, Scenario(1200, 90, events_per_day=2))
    assert result.exit_code == 0, result.output
    assert "too short to test on later time, which takes 176 days" in result.stdout
    assert Bundle.load(tmp_path / "model").manifest.training["test"]["on"] == "held-out subscribers"
    report = (tmp_path / "model" / "report.html").read_text(encoding="utf-8")
    for part in ("too short", "recency only", "postpaid", "Days of warning", "By daily budget", "Calibration"):
        assert part in report


@pytest.mark.parametrize("days", [3, 89])
def test_a_history_without_settled_outcomes_says_how_many_days_are_needed(tmp_path, days):
    result = run(tmp_path, Scenario(300, days))
    assert result.exit_code == 1
    assert f"it has {days} whole days of cdr records" in result.stderr
    assert "days are needed" in result.stderr
    assert not (tmp_path / "model").exists()


def test_too_few_churners_are_named(tmp_path):
    with pytest.raises(ChurnwatchError, match="too few churners"):
        train(history_of(tmp_path, Scenario(100, 100))[0], SETTINGS, method="xgboost")
