import numpy as np
import pytest
from churn_samples import churn_rows
from complaint_tickets import ticket, ticket_table, train
from sklearn.datasets import make_classification
from sklearn.metrics import mutual_info_score
from sklearn.svm import SVC

from churnwatch.features.bundle import ChurnGraph
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.training.calibration import Calibration
from churnwatch.training.complaint_subspace import information_gain
from churnwatch.training.export import CalibratedModel, export_checked
from churnwatch.training.methods.subspace_er import SubspaceER
from churnwatch.training.methods.subspace_er_fusion import evidence_strength, fit_weights, fuse
from churnwatch.training.methods.subspace_er_members import SvmMember


def test_fusion_is_the_published_rule():
    random = np.random.default_rng(0)
    beliefs, weights, reliability = random.dirichlet([1] * 4, (20, 15)), random.random(15), random.random(15)
    v = (weights / (1 + weights - reliability))[:, None]
    support = np.prod(1 - v + v * beliefs, axis=1) - np.prod(1 - v)
    expected = support / support.sum(axis=1, keepdims=True)
    assert fuse(beliefs, evidence_strength(weights, reliability)) == pytest.approx(expected)


def test_many_sure_members_in_conflict_do_not_overflow():
    assert fuse(np.tile(np.eye(2), (1, 200, 1)), np.full(400, 1000.0)).tolist() == [[0.5, 0.5]]


def test_fitted_weights_silence_a_member_that_guesses():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=500)
    beliefs = np.stack([0.7 * np.eye(3)[labels] + 0.1, random.dirichlet([1] * 3, 500)], axis=1)
    informed, guessing = fit_weights(beliefs, labels, np.array([0.6, 0.6]))
    assert guessing < 0.01 < informed


@pytest.mark.parametrize("classes", [2, 4])
def test_an_svm_member_is_scikit_learns_svc(classes):
    rows, labels = make_classification(120, 6, n_informative=4, n_classes=classes, random_state=0)
    rows, labels = np.vstack([rows, rows[:40]]), np.append(labels, labels[:40])
    expected = SVC(decision_function_shape="ovo").fit(rows, labels).decision_function(rows).reshape(len(rows), -1)
    assert SvmMember(rows, labels, np.ones(len(rows)), 0).outputs(rows) == pytest.approx(expected, abs=0.01)


def test_information_gain_is_mutual_information():
    random = np.random.default_rng(0)
    present, labels = random.random((200, 5)) < [0, 0.1, 0.5, 0.9, 1], random.integers(3, size=200)
    expected = [mutual_info_score(labels, column) / np.log(2) for column in present.T]
    assert information_gain(present, labels) == pytest.approx(expected, abs=1e-9)


def test_the_papers_fifteen_members_each_see_four_fifths():
    subspaces = SubspaceER().fit(*make_classification(60, 20, random_state=0)).subspaces_
    assert [len(set(columns)) for columns in subspaces] == [16] * 15
    assert len(set(map(tuple, subspaces))) > 10


@pytest.mark.parametrize("member", ["svm", "tree", "neighbours"])
def test_it_exports_as_the_churn_methods_do(member):
    rows, labels, _ = churn_rows(300)
    estimator = SubspaceER(n_members=3, member=member).fit(rows, labels)
    unchanged = Calibration(np.array([-np.inf, np.inf]), np.ones(1), 0.0)
    graph = ChurnGraph(export_checked(CalibratedModel(estimator, unchanged, [], None), rows))
    assert graph(rows) == pytest.approx(estimator.predict_proba(rows)[:, 1], abs=2e-4)


@pytest.mark.parametrize("member", ["svm", "tree", "neighbours"])
@pytest.mark.parametrize("fusion", ["er", "weighted", "majority"])
def test_every_variant_becomes_a_checked_bundle(tmp_path, member, fusion):
    parameters = {"member": member, "fusion": fusion, "n_members": 4, "terms": 40}
    bundle = train(ticket_table(150), tmp_path, method="subspace-er", parameters=parameters)
    assert bundle.manifest.training["accuracy"]["value"] > 0.75  # chance is a third
    [verdict] = ComplaintModel(bundle).classify([ticket("no signal here", cell_fault=True, handset_mismatch=False)])
    assert verdict.cause == "network"
