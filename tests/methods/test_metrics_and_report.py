import numpy as np
import pytest
from churn_samples import churn_rows
from sklearn import metrics

from churnwatch.training.metrics import auc_difference, evaluate
from churnwatch.training.report import Caution, Figures, Matrix, Section, Table, render
from churnwatch.training.report_charts import BarChart, Line, LineChart
from churnwatch.training.report_churn import quality_charts


def test_weighted_figures_match_scikit_learn_with_ties():
    _, labels, truth = churn_rows(2000)
    scores, weights = truth.round(1), np.random.default_rng(0).exponential(size=2000)
    quality = evaluate(labels, scores, weights)
    for estimate, measure in [
        (quality.auc, metrics.roc_auc_score),
        (quality.average_precision, metrics.average_precision_score),
        (quality.brier, metrics.brier_score_loss),
    ]:
        assert estimate.value == pytest.approx(measure(labels, scores, sample_weight=weights))
        assert estimate.low < estimate.value < estimate.high


def test_the_top_share_by_hand():
    quality = evaluate([1, 0, 1, 0, 0, 0, 0, 1], [0.9, 0.7, 0.5, 0.4, 0.3, 0.2, 0.1, 0.1], top_share=0.25)
    assert quality.top_precision.value == 1 / 2
    assert quality.top_recall.value == pytest.approx(1 / 3)
    assert quality.top_lift.value == pytest.approx(4 / 3)
    assert quality.top_observed_over_predicted.value == pytest.approx(1 / 1.6)


def test_copies_of_a_subscriber_do_not_narrow_the_interval():
    _, labels, truth = churn_rows(300)
    groups = np.repeat(np.arange(300), 20)
    single, copied = evaluate(labels, truth).auc, evaluate(labels[groups], truth[groups], groups=groups).auc
    assert (copied.low, copied.high) == pytest.approx((single.low, single.high))


def test_auc_difference():
    assert auc_difference([0, 0, 1, 1], [1, 3, 2, 4], [1, 2, 3, 4], np.ones(4)).value == -0.25


@pytest.mark.parametrize("count", [0, 3])
def test_without_churners_figures_are_undefined(count):
    labels, scores = np.zeros(count), np.linspace(0.1, 0.3, count)
    assert str(evaluate(labels, scores).auc) == "n/a"
    assert quality_charts(labels, scores) == []


def test_users_text_stays_text():
    text = '"><script>alert(1)</script>'
    blocks = [
        text,
        Caution(text),
        Figures({text: text}),
        Table([text], [[text]], text),
        Matrix([text], np.array([[1]]), text),
        BarChart(text, {text: 1}),
        LineChart(text, text, text, [Line(text, [0, 1], [0, np.nan])]),
    ]
    page = render(text, text, [Section(text, blocks)])
    assert "<script" not in page
    assert page.count("&lt;script&gt;") == 23
