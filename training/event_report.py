"""How a model trained on events did in its test, as text and as the report's sections."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.spec import date_of
from churnwatch.training.backtest_figures import Verdict
from churnwatch.training.backtest_report import alert_blocks, definition_text, period_text, side_by_side, table_text
from churnwatch.training.event_split import HELD_OUT_SHARE, Split
from churnwatch.training.fit import FittedChurn
from churnwatch.training.labels import Mask, Outcomes
from churnwatch.training.leaderboard import format_leaderboard
from churnwatch.training.metrics import Floats, Quality, evaluate
from churnwatch.training.report import Block, Caution, Section
from churnwatch.training.report_churn import model_section, quality_charts, quality_figures, quality_table
from churnwatch.training.rows import Rows

MODEL, BASELINE = "model", "recency only"
TOP_SHARE = 0.05
FEW_CHURNERS = 200
_MOST_ROWS_OF_A_CLASS = 25_000  # in the test; more would slow the intervals and hardly narrow them


@dataclass(frozen=True)
class Assessment:
    outcomes: Outcomes
    split: Split
    days: range  # of all rows
    counts: dict[str, int]  # likewise
    rows: Rows  # of the test, as are the next three
    labels: Mask
    weights: Floats
    scores: NDArray[np.float32]
    qualities: dict[str, Quality]
    alerts: Verdict

    def record(self) -> dict[str, Any]:
        """For the manifest."""
        test = {
            "on": "later time" if self.split.held_out is None else "held-out subscribers",
            "first_day": date_of(self.split.test_days[0]),
            "last_day": date_of(self.split.test_days[-1]),
            "quality": self.qualities,
            "alerts": self.alerts,
        }
        return self.counts | {"test": test}


def assess(
    rows: Rows, labels: Mask, scores: NDArray[np.float32], outcomes: Outcomes, split: Split, alerts: Verdict
) -> Assessment:
    counts = {
        "rows": len(rows),
        "subscribers": len(np.unique(rows.person)),
        "churners": len(np.unique(rows.person[labels])),
    }
    days = range(int(rows.day.min()), int(rows.day.max()) + 1)
    classes = [np.flatnonzero(split.test & (labels == churned)) for churned in (False, True)]
    test = np.concatenate([members[:_MOST_ROWS_OF_A_CLASS] for members in classes])
    rows, labels, scores = rows[test], labels[test], scores[test]
    weights = np.array([max(len(members) / _MOST_ROWS_OF_A_CLASS, 1) for members in classes])[labels.astype(int)]

    def quality(scores: NDArray[Any], part: Mask | slice = slice(None)) -> Quality:
        return evaluate(labels[part], scores[part], weights[part], rows.person[part], top_share=TOP_SHARE)

    qualities = {MODEL: quality(scores), BASELINE: quality(rows.silent_days)}
    prepaid = outcomes.prepaid[outcomes.number(rows.person)]
    if prepaid.any() and not prepaid.all():
        qualities |= {"prepaid": quality(scores, prepaid), "postpaid": quality(scores, ~prepaid)}
    return Assessment(outcomes, split, days, counts, rows, labels, weights, scores, qualities, alerts)


def _data_text(assessment: Assessment) -> str:
    counts = assessment.counts
    return (
        f"Trained on {counts['rows']:,} subscriber-days from {period_text(assessment.days)}: "
        f"{counts['subscribers']:,} subscribers, of whom {counts['churners']:,} churned."
    )


def _test_text(assessment: Assessment) -> str:
    split = assessment.split
    if split.held_out is None:
        return (
            f"Tested on later time, {period_text(split.test_days)}, with a model fitted in the same way on "
            f"{period_text(split.train_days)} alone, {assessment.outcomes.settling_days} days before."
        )
    return f"Tested on {HELD_OUT_SHARE:.0%} of the subscribers, with a model fitted in the same way on the others."


def _cautions(assessment: Assessment) -> list[str]:
    cautions = []
    if assessment.split.why_not_later:
        cautions.append(f"{assessment.split.why_not_later} Held-out subscribers can't show how the model ages.")
    if assessment.counts["churners"] < FEW_CHURNERS:
        cautions.append("There are few churners to learn from. More subscribers or days would give a better model.")
    if assessment.qualities[MODEL].auc.value <= assessment.qualities[BASELINE].auc.value:
        cautions.append("In the test, the model ranked subscribers no better than their days since last activity.")
    return cautions


def summary_text(assessment: Assessment, fitted: FittedChurn) -> str:
    opening = [definition_text(assessment.outcomes), _data_text(assessment), _test_text(assessment)]
    aucs = [f"AUC, {name:<14}{quality.auc}" for name, quality in assessment.qualities.items()]
    return "\n\n".join(
        [
            format_leaderboard(fitted.leaderboard),
            "\n".join([*opening, *_cautions(assessment)]),
            "\n".join(aucs),
            table_text(side_by_side({"": assessment.alerts})),
        ]
    )


def report_sections(assessment: Assessment, fitted: FittedChurn) -> list[Section]:
    baselines = {BASELINE: assessment.rows.silent_days}
    test: list[Block] = [
        *map(Caution, _cautions(assessment)),
        f"{definition_text(assessment.outcomes)} {_data_text(assessment)} {_test_text(assessment)}",
        quality_figures(assessment.qualities[MODEL]),
        quality_table(assessment.qualities, "Every alertable subscriber-day counts alike"),
        *quality_charts(assessment.labels, assessment.scores, assessment.weights, baselines),
    ]
    alerts = Section("Alerts in the test period", alert_blocks({MODEL: assessment.alerts}))
    return [Section("Test", test), alerts, model_section(fitted)]
