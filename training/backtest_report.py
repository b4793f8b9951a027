"""Alerts against outcomes, as text and as HTML: for replay's backtest, and for training's report."""

import math
from collections.abc import Mapping, Sequence

from churnwatch.features.spec import date_of
from churnwatch.training.backtest import BacktestResult
from churnwatch.training.backtest_figures import AlertQuality, Verdict
from churnwatch.training.labels import Outcomes
from churnwatch.training.report import Block, Caution, Section, Table, render
from churnwatch.training.report_charts import BarChart, Line, LineChart

_WARNING_BANDS = {"already silent": 0, "1 to 3": 3, "4 to 7": 7, "8 to 14": 14, "15 or more": math.inf}


def period_text(days: Sequence[int]) -> str:
    return str(date_of(days[0])) if days[0] == days[-1] else f"{date_of(days[0])} to {date_of(days[-1])}"


def definition_text(outcomes: Outcomes) -> str:
    horizon, inactive = outcomes.definition.horizon_days, outcomes.definition.inactive_days
    within = f"within {horizon} days" if horizon > 1 else "the next day"
    return {
        "nobody": f"Churn is a `churned` event {within}.",
        "prepaid": f"Churn is a `churned` event {within} or, for prepaid, {inactive} inactive days that begin by then.",
        "everyone": f"Churn is {inactive} inactive days that begin {within}, as there are no `churned` events.",
    }[outcomes.by_inactivity]


def _cells(quality: AlertQuality) -> dict[str, str]:
    return {
        "Alerts a day": f"{quality.alerts_a_day:,.1f}",
        "Precision": f"{quality.precision:.1%}",
        "Observed / predicted": f"{quality.observed_over_predicted:.2f}",
        "Churners caught": f"{quality.caught:,} of {quality.churners:,}",
        "Recall": f"{quality.recall:.1%}",
        "Days of warning, median": f"{quality.warning_days:.0f}",
    }


def side_by_side(verdicts: Mapping[str, Verdict]) -> Table:
    columns = [_cells(verdict.overall) for verdict in verdicts.values()]
    rows = [[figure, *(column[figure] for column in columns)] for figure in columns[0]]
    return Table(["", *verdicts], rows, f"At a daily budget of {next(iter(verdicts.values())).budget}")


def _table(title: str, qualities: Mapping[str, Mapping[str, AlertQuality]], figures: Sequence[str]) -> Table:
    """`qualities` are by model, and then by row."""
    rows = [
        [f"{row}, {model}" if len(qualities) > 1 else row, *map(_cells(of_model[row]).get, figures)]
        for row in next(iter(qualities.values()))
        for model, of_model in qualities.items()
    ]
    return Table(["", *figures], rows, title)


def _detail_tables(verdicts: Mapping[str, Verdict]) -> list[Table]:
    common = ["Alerts a day", "Precision"]
    return [
        _table(
            "By trigger and payment",
            {name: verdict.parts for name, verdict in verdicts.items()},
            [*common, "Observed / predicted", "Churners caught", "Days of warning, median"],
        ),
        _table(
            "By daily budget",
            {name: verdict.budgets for name, verdict in verdicts.items()},
            [*common, "Recall", "Days of warning, median"],
        ),
    ]


def _notes(verdicts: Mapping[str, Verdict]) -> list[str]:
    contacted = next(iter(verdicts.values())).overall.contacted
    left_out = [f"Precision leaves out {contacted:,} alerts that a contact followed."] if contacted else []
    return ["Brackets hold 95% intervals. A warning of 0 days or fewer came after the last activity.", *left_out]


def alert_blocks(verdicts: Mapping[str, Verdict]) -> list[Block]:
    def by_budget(title: str, figure: str) -> LineChart:
        lines = [
            Line(
                name,
                [quality.alerts_a_day for quality in verdict.budgets.values()],
                [getattr(quality, figure).value for quality in verdict.budgets.values()],
                dots=True,
            )
            for name, verdict in verdicts.items()
        ]
        return LineChart(title, "Alerts a day", figure.capitalize(), lines, y_percent=True)

    charts = [by_budget("Alerts that were right", "precision"), by_budget("Churners caught", "recall")]
    warnings = [_warning_chart(name, verdict.overall) for name, verdict in verdicts.items()]
    return [side_by_side(verdicts), *_notes(verdicts), *_detail_tables(verdicts), *charts, *warnings]


def _warning_chart(name: str, quality: AlertQuality) -> BarChart:
    counts = dict.fromkeys(_WARNING_BANDS, 0)
    for days, churners in quality.warnings.items():
        counts[next(band for band, most in _WARNING_BANDS.items() if days <= most)] += churners
    return BarChart(f"Churners caught by {name}, by days of warning", counts)


def table_text(table: Table) -> str:
    lines = [[table.title, *table.header[1:]], *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _opening(result: BacktestResult) -> str:
    settling = result.outcomes.settling_days
    if result.days:
        return (
            f"Backtest of {period_text(result.days)}. The last {result.unsettled_days} days are left out, because an "
            f"outcome takes {settling} days to settle."
        )
    if not result.unsettled_days:
        return "No backtest: the history ends before the windows have filled, so nobody could be alerted."
    return (
        f"No backtest: an outcome takes {settling} days to settle, and only {result.unsettled_days} days were replayed "
        f"after the warm-up. Replay at least {settling + 1}."
    )


def backtest_text(result: BacktestResult) -> str:
    if not result.verdicts:
        return _opening(result)
    opening = "\n".join([_opening(result), definition_text(result.outcomes), *result.cautions])
    tables = [side_by_side(result.verdicts), *_detail_tables(result.verdicts)]
    return "\n\n".join([opening, *map(table_text, tables), "\n".join(_notes(result.verdicts))])


def backtest_html(result: BacktestResult) -> str:
    blocks: list[Block] = [*map(Caution, result.cautions), definition_text(result.outcomes)]
    if result.verdicts:
        blocks += alert_blocks(result.verdicts)
    return render("Backtest", _opening(result), [Section("Alerts", blocks)])
