"""The checks that every method passes. A churn method joins by its entry in QUICK."""

import pickle
from unittest import SkipTest

import numpy as np
import pytest
from churn_samples import churn_rows
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import estimator_checks_generator

from churnwatch.features.bundle import ChurnGraph
from churnwatch.training.calibration import Calibration
from churnwatch.training.export import CalibratedModel, export_checked
from churnwatch.training.methods import ESTIMATORS, make_estimator
from churnwatch.training.methods.fisher_members import MEMBERS
from churnwatch.training.methods.subspace_er import SubspaceER

QUICK = {
    "xgboost": {"n_estimators": 30, "learning_rate": 0.2},
    "fisher-risk": {"classifiers": ("naive-bayes", "logistic"), "first_step": 10},
    "rwbc": {"n_members": 3, "n_trees": 30},
    "iga-bp": {"generations": 5, "max_iter": 12, "hidden": 4},
    "swa-dnn": {"epochs": 12, "first_epochs": 10, "cycle_epochs": 1},
}
VARIANTS = [
    *((method, {}) for method in QUICK),
    *(("fisher-risk", {"classifiers": (name,), "second_step": None}) for name in MEMBERS),
    ("fisher-risk", {"average": "plain", "first_step": 5, "second_step": 3, "oversample": False}),
    ("rwbc", {"cleaning": "any", "importance_kept": None}),
    ("rwbc", {"cleaning": None}),
    ("iga-bp", {"start": "fixed"}),
    ("iga-bp", {"start": "random", "hidden": "search"}),
    ("swa-dnn", {"schedule": "constant"}),
    ("swa-dnn", {"optimizer": "adam", "epochs": 40}),
]
# Sampling rows at random makes a weight of 2 differ from a repeated row, as in scikit-learn's own forests.
EXCUSED = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


def quick(method, **changes):
    return make_estimator(method, **QUICK[method] | changes)


def test_every_method_is_checked():
    assert set(QUICK) == set(ESTIMATORS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", [*map(quick, QUICK), SubspaceER(n_members=2)], ids=lambda one: type(one).__name__)
def test_passes_scikit_learns_checks(estimator):
    failures = {}
    for instance, check in estimator_checks_generator(estimator):
        try:
            check(instance)
        except SkipTest:  # the array API checks, which need an environment variable
            continue
        except Exception as error:
            failures[check.func.__name__] = repr(error)[:300]
    assert {name: error for name, error in failures.items() if name not in EXCUSED} == {}


@pytest.mark.parametrize(("method", "changes"), VARIANTS, ids=str)
def test_learns_and_exports_exactly(method, changes):
    rows, labels, _ = churn_rows(800)
    new_rows, new_labels, truth = churn_rows(3000, seed=1)
    estimator = quick(method, **changes).fit(rows, labels)
    probabilities = estimator.predict_proba(new_rows)[:, 1]
    assert roc_auc_score(new_labels, probabilities) > roc_auc_score(new_labels, truth) - 0.08

    unchanged = Calibration(np.array([-np.inf, np.inf]), np.ones(1), 0.0)
    graph = ChurnGraph(export_checked(CalibratedModel(estimator, unchanged, [], None), rows))
    np.testing.assert_allclose(graph(new_rows), probabilities, atol=1e-5)


@pytest.mark.parametrize("method", QUICK)
def test_the_same_seed_gives_the_same_model(method):
    rows, labels, _ = churn_rows(300)
    estimator = quick(method).fit(rows, labels)
    expected = estimator.predict_proba(rows)
    np.testing.assert_array_equal(clone(estimator).fit(rows, labels).predict_proba(rows), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict_proba(rows), expected)


@pytest.mark.parametrize("method", QUICK)
def test_weights_decide_between_contrary_rows(method):
    rows, labels, _ = churn_rows(400, base=-0.5)
    weights = np.repeat([1.0, 0.02], len(rows))
    estimator = quick(method).fit(np.vstack([rows, rows + np.float32(0.3)]), np.append(labels, 1 - labels), weights)
    assert roc_auc_score(labels, estimator.decision_function(rows)) > 0.75


@pytest.mark.parametrize(
    ("method", "parameter"),
    [("fisher-risk", "average"), ("rwbc", "cleaning"), ("iga-bp", "start"), ("swa-dnn", "optimizer")],
)
def test_an_unknown_variant_is_refused(method, parameter):
    with pytest.raises(ValueError, match=f"`{parameter}` must be one of"):
        quick(method, **{parameter: "other"}).fit(*churn_rows(100)[:2])
