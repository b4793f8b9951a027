"""Each paper's own steps, on cases that can be checked by hand."""

import numpy as np
import pytest
from churn_samples import churn_rows
from scipy.optimize import approx_fprime

from churnwatch.training.methods import genetic, iga_bp
from churnwatch.training.methods.fisher_members import Logistic
from churnwatch.training.methods.fisher_risk import FisherRiskEnsemble, prediction_risks
from churnwatch.training.methods.rwbc import RWBC, asymmetric_weights, draw_across
from churnwatch.training.methods.sample import Sample
from churnwatch.training.methods.selection import fisher_ratios, most_associated
from churnwatch.training.methods.swa_dnn import SWADNN


def test_fishers_ratio():
    values = np.array([[0.0, 7], [2, 7], [4, 7], [8, 7]])
    assert fisher_ratios(values, Sample.of(values, [0, 0, 1, 1])).tolist() == [(6 - 1) ** 2 / (4 + 1), 0]


def test_a_column_that_repeats_a_better_one_is_passed_over():
    rows, labels, _ = churn_rows(2000)
    rows[:, 5] = rows[:, 0] * 2
    assert most_associated(Sample.of(rows, labels), 3).tolist() == [0, 1, 2]


def test_prediction_risk_finds_the_columns_that_matter():
    training, validation = (Sample.of(*churn_rows(3000, seed)[:2]) for seed in (0, 1))
    risks = prediction_risks(Logistic(training, np.arange(8), seed=0), validation)
    assert np.argsort(-risks)[:3].tolist() == [0, 1, 2]
    assert risks[6] == risks[7] == 0


def test_fisher_risk_weights_its_best_three_by_auc():
    model = FisherRiskEnsemble(first_step=5, second_step=3).fit(*churn_rows(600)[:2])
    best = sorted(model.aucs_.values(), reverse=True)[:3]
    assert len(model.aucs_) == 5
    assert model.weights_ == pytest.approx(np.array(best) / sum(best))
    for member in model.members_.values():
        assert len(member.columns) == 3
        assert set(member.columns) < set(model.first_columns_)


def test_stayers_are_drawn_across_clusters_in_proportion():
    clusters = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [600, 300, 100]))
    drawn = draw_across(clusters, 50, np.random.default_rng(0))
    assert np.bincount(clusters[drawn]).tolist() == [30, 15, 5]
    assert len(set(drawn)) == 50


def test_a_borderline_churner_weighs_more_than_a_safe_one():
    places = [*range(14), 5.5, *range(100, 106)]
    weights = asymmetric_weights(Sample.of(np.array(places)[:, None], [0] * 14 + [1] * 7), alpha=0.6, beta=0.5)
    stayer, borderline = 21 / 28 * -np.log(0.6), 21 / 14 * -np.log(0.4)
    assert weights == pytest.approx([stayer] * 14 + [borderline] + [borderline / 2] * 6)


@pytest.mark.parametrize(
    ("less", "more"), [({"alpha": 0.4}, {"alpha": 0.7}), ({"cleaning": None}, {"cleaning": "any"})]
)
def test_alpha_and_cleaning_raise_recall(less, more):
    rows, labels, _ = churn_rows(2000, base=-3)
    new_rows, new_labels, _ = churn_rows(3000, seed=1, base=-3)
    found = [RWBC(n_members=3, **variant).fit(rows, labels).predict(new_rows) @ new_labels for variant in (less, more)]
    assert found[0] < found[1]


def test_the_network_has_65_weights_and_evolution_only_improves():
    model = iga_bp.IGABP(generations=20, max_iter=3).fit(*churn_rows(300)[:2])
    assert len(model.weights_) == 65
    assert model.evolution_ == sorted(model.evolution_, reverse=True)
    assert model.evolution_[-1] < model.evolution_[0]


def test_the_jacobian_matches_finite_differences():
    random = np.random.default_rng(0)
    weights, rows = random.uniform(-1, 1, 65), random.random((5, 6))
    expected = approx_fprime(weights, lambda weights: iga_bp.outputs(weights, rows))
    np.testing.assert_allclose(iga_bp.jacobian(weights, rows), expected, atol=1e-6)


def test_fitter_and_later_individuals_are_disturbed_less():
    errors = np.array([1.0, 2, 3, 6])
    assert genetic.settledness(errors, 0).tolist() == [0.5, 0.25, 0, 0]
    assert genetic.settledness(errors, 1).tolist() == [1, 0.75, 0.5, 0.5]


def test_evolution_stops_at_its_target():
    random = np.random.default_rng(0)
    best, history = genetic.evolve(lambda genes: (genes**2).mean(axis=1), 10, genetic.ADAPTIVE, 100, 0.03, random)
    assert (best**2).mean() == history[-1] <= 0.03 < history[-2]


def test_the_rate_falls_in_each_cycle_and_each_cycle_is_averaged():
    model = SWADNN(epochs=9, first_epochs=2, cycle_epochs=3)
    assert [model.rate(epoch) for epoch in range(6)] == pytest.approx([0.1, 0.1, 0.003, 0.002, 0.001, 0.003])
    assert model.fit(*churn_rows(100)[:2]).n_averaged_ == 2
