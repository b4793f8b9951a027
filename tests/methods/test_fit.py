import numpy as np
import pytest
from churn_samples import churn_rows, subscriber_rows
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from churnwatch.features.errors import ChurnwatchError
from churnwatch.training.calibration import Calibration
from churnwatch.training.fit import fit_churn
from churnwatch.training.methods import boosted
from churnwatch.training.methods.sample import Sample

NAMES = list("abcdefgh")


@pytest.mark.parametrize("method", ["xgboost", "rwbc", "iga-bp", "auto"])
def test_probabilities_hold_though_methods_resample(method):
    rows, labels, _ = churn_rows(2500, base=-3.5)
    new_rows, _, truth = churn_rows(20_000, seed=1, base=-3.5)
    fitted = fit_churn(rows, labels, NAMES, method=method, time_budget_s=2)
    predicted = fitted.predict(new_rows)
    top = predicted >= np.quantile(predicted, 0.95)
    assert truth.mean() / predicted.mean() == pytest.approx(1, abs=0.12)
    assert truth[top].mean() / predicted[top].mean() == pytest.approx(1, abs=0.2)
    assert list(fitted.importances)[:2] == ["a", "b"]
    assert fitted.importances["g"] == 0


@pytest.mark.parametrize("method", ["xgboost", "auto"])
def test_near_copies_of_a_subscriber_are_not_memorised(method):
    rows, labels, _, groups = subscriber_rows(2000)
    new_rows, new_labels, truth = churn_rows(30_000, seed=1, base=-4)
    times = np.arange(len(rows)) % 15
    fitted = fit_churn(rows, labels, NAMES, method=method, groups=groups, times=times, time_budget_s=3)
    predicted = fitted.predict(new_rows)
    top = predicted >= np.quantile(predicted, 0.99)
    assert roc_auc_score(new_labels, predicted) > roc_auc_score(new_labels, truth) - 0.04
    assert 0.75 < truth[top].mean() / predicted[top].mean() < 1.33
    assert max(entry.auc for entry in fitted.leaderboard) < 0.92
    assert fitted.leaderboard[0].name.startswith("distilled") == (method == "auto")


def test_auto_repeats_and_blends():
    rows, labels, _ = churn_rows(500)
    first, second = (fit_churn(rows, labels, NAMES, time_budget_s=1) for _ in range(2))
    assert first.onnx == second.onnx
    assert first.leaderboard[0].name == "blend"
    assert len(first.leaderboard) > 2
    assert sum(entry.share for entry in first.leaderboard) == pytest.approx(1)


def test_auto_learns_codes_whose_order_means_nothing():
    random = np.random.default_rng(0)
    risks, codes = random.normal(-1, 1.5, 400), random.integers(400, size=9000)
    labels = random.random(len(codes)) < expit(risks[codes])
    rows = np.column_stack([codes, random.normal(size=len(codes))]).astype(np.float32)
    fitted = fit_churn(rows[:6000], labels[:6000], ["code", "noise"], time_budget_s=2)
    best = roc_auc_score(labels[6000:], risks[codes[6000:]])
    assert roc_auc_score(labels[6000:], fitted.predict(rows[6000:])) > best - 0.05


@pytest.mark.parametrize("method", ["auto", "xgboost", "fisher-risk", "rwbc", "iga-bp", "swa-dnn"])
def test_the_smallest_table_trains(method):
    labels = np.arange(20) % 2
    rows = (labels + np.linspace(0, 0.5, 20))[:, None].astype(np.float32)
    predicted = fit_churn(rows, labels, ["a"], method=method, time_budget_s=1).predict(rows)
    assert roc_auc_score(labels, predicted) > 0.9


@pytest.mark.parametrize(
    ("churners", "options", "message"),
    [
        (0, {}, "one class only: nobody churned"),
        (200, {}, "one class only: everyone churned"),
        (9, {}, "too few churners to train on: 9"),
        (60, {"groups": np.arange(200) // 12}, "too few churners to train on: 5"),
        (60, {"method": "magic"}, "no churn method 'magic'"),
        (60, {"scoring_budget_us": 0.01}, "Allow at least"),
    ],
)
def test_says_why_it_cannot_train(churners, options, message):
    with pytest.raises(ChurnwatchError, match=message):
        fit_churn(churn_rows(200)[0], np.arange(200) < churners, NAMES, **options)


def test_a_graph_that_is_wrong_only_at_thresholds_is_refused(monkeypatch):
    convert = boosted.boosted_trees

    def off_by_one_float(booster):
        return [tree._replace(threshold=np.nextafter(tree.threshold, np.float32(np.inf))) for tree in convert(booster)]

    monkeypatch.setattr(boosted, "boosted_trees", off_by_one_float)
    with pytest.raises(ChurnwatchError, match="differs from the fitted model"):
        fit_churn(*churn_rows(300)[:2], NAMES, method="xgboost")


def test_calibration_bends_where_the_top_is_overconfident():
    random = np.random.default_rng(0)
    scores = random.normal(-3, 1.5, 100_000)
    truth = expit(np.minimum(scores, -1))
    calibration = Calibration.fit(scores, Sample.of(scores[:, None], random.random(len(scores)) < truth))
    top = scores > np.quantile(scores, 0.99)
    assert calibration(scores[top]).mean() == pytest.approx(truth[top].mean(), rel=0.1)
    assert (np.diff(calibration(np.linspace(-10, 10, 100))) > 0).all()


def test_folds_keep_subscribers_whole_and_share_out_churners():
    rows, labels, _, groups = subscriber_rows(1000)
    sample = Sample.of(rows, labels, groups=groups)
    parts = [sample[held_out] for held_out in sample.folds(5, seed=0)]
    assert sum(len(set(part.groups)) for part in parts) == 1000
    assert np.ptp([part.distinct(1) for part in parts]) <= 1


def test_thinning_keeps_the_totals():
    rows, labels, _ = churn_rows(100_000, base=-4)
    sample = Sample.of(rows, labels, np.random.default_rng(0).exponential(size=len(rows)))
    thin = sample.thinned(10_000, seed=0)
    assert len(thin) == pytest.approx(10_000, rel=0.05)
    assert np.bincount(thin.labels, thin.weights) == pytest.approx(np.bincount(labels, sample.weights), rel=0.05)
    assert thin.labels.mean() > 2 * labels.mean()
