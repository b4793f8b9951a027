"""The parts of a report that every churn model has."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from churnwatch.training.metrics import Quality, Ranking
from churnwatch.training.report import Figures, Section, Table
from churnwatch.training.report_charts import BarChart, Line, LineChart

if TYPE_CHECKING:
    from churnwatch.training.fit import FittedChurn

TOP_FEATURES = 15
# Shares of the rows, riskiest first, between which calibration is shown.
BANDS = np.array([0, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1])


def quality_figures(quality: Quality) -> Figures:
    top = f"top {quality.top_share * 100:g}%"
    return Figures(
        {
            "AUC": quality.auc,
            "Average precision": quality.average_precision,
            f"Precision, {top}": f"{quality.top_precision:.1%}",
            f"Recall, {top}": f"{quality.top_recall:.1%}",
            f"Observed / predicted, {top}": f"{quality.top_observed_over_predicted:.2f}",
        }
    )


def quality_table(qualities: Mapping[str, Quality], title: str = "") -> Table:
    """Models, or kinds of subscriber, side by side."""
    top = f"top {next(iter(qualities.values())).top_share * 100:g}%" if qualities else "top"
    rows = [
        [name, one.churners, f"{one.churn_rate:.1%}", one.auc, f"{one.top_precision:.1%}", f"{one.top_lift:.1f}"]
        for name, one in qualities.items()
    ]
    return Table(["", "Churners", "Churn rate", "AUC", f"Precision, {top}", f"Lift, {top}"], rows, title)


def quality_charts(
    labels: Any, probabilities: Any, weights: Any = None, baselines: Mapping[str, Any] | None = None
) -> list[LineChart]:
    """ROC, precision-recall, lift and calibration. `baselines` are other scores for the same rows."""
    scores = {"model": probabilities, **(baselines or {})}
    totals = {name: Ranking(labels, score).totals(weights) for name, score in scores.items()}
    everyone, churned, predicted = totals["model"]
    if not 0 < churned[-1] < everyone[-1]:
        return []
    rate = churned[-1] / everyone[-1]
    # The first few rows would only add noise to precision and lift.
    first = min(0.05, max(0.001, 20 / len(labels)))
    shares = np.union1d(np.geomspace(first, 1, 100), np.linspace(first, 1, 100))
    roc, precision, lift = [], [], []
    for name, (weight, found, _) in totals.items():
        recall = np.interp(shares, weight / weight[-1], found / found[-1])
        roc.append(Line(name, (weight - found) / (weight - found)[-1], found / found[-1]))
        precision.append(Line(name, recall, recall / shares * rate))
        lift.append(Line(name, shares, recall / shares))
    for lines, ends in ((roc, [0, 1]), (precision, [rate, rate]), (lift, [1, 1])):
        lines.append(Line("chance", [0, 1], ends, dashed=True))
    edges = BANDS[(first <= BANDS) | (BANDS == 0)] * everyone[-1]
    expected, observed = (np.diff(np.interp(edges, everyone, total)) / np.diff(edges) for total in (predicted, churned))
    diagonal = [0, max(expected.max(), observed.max())]
    calibration = [Line("model", expected, observed, dots=True), Line("exact", diagonal, diagonal, dashed=True)]
    return [
        LineChart("ROC", "Stayers flagged", "Churners found", roc, True, True),
        LineChart("Precision and recall", "Recall", "Precision", precision, True, True),
        LineChart("Lift", "Share flagged, riskiest first", "Times the average churn rate", lift, True),
        LineChart("Calibration", "Predicted churn", "Observed churn", calibration, True, True),
    ]


def model_section(fitted: "FittedChurn") -> Section:
    entries = [
        [entry.name, f"{entry.auc:.4f}", f"{entry.log_loss:.4f}", f"{entry.share:.0%}" * bool(entry.share), entry.note]
        for entry in fitted.leaderboard
    ]
    top = {name: share for name, share in list(fitted.importances.items())[:TOP_FEATURES] if share}
    return Section(
        "Model",
        [
            f"Method {fitted.method}. Its ONNX graph is {len(fitted.onnx) / 1000:,.0f} kB and scored a row in "
            f"{fitted.scoring_us:g} microseconds, in batches on one thread.",
            Table(["Model", "AUC", "Log loss", "Share", ""], entries, "Cross-validated inside the training data"),
            BarChart("Top features: how far shuffling each moves the probability", top, ".1%"),
        ],
    )
