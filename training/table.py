"""`churnwatch train churn FILE --label COLUMN`: from a table to a bundle and its report."""

from pathlib import Path
from typing import Any

import pandas as pd

from churnwatch.features.bundle import MODEL, Bundle
from churnwatch.features.files import read_table
from churnwatch.features.settings import Settings
from churnwatch.features.table_encoding import TableInputs
from churnwatch.training.fit import fit_churn
from churnwatch.training.leaderboard import format_leaderboard, show_progress
from churnwatch.training.metrics import evaluate
from churnwatch.training.report import Caution, Section, write_report
from churnwatch.training.report_churn import model_section, quality_charts, quality_figures
from churnwatch.training.table_columns import ColumnChoices
from churnwatch.training.table_rows import table_rows


def train_from_table(source: Path, out: Path, settings: Settings, choices: ColumnChoices, **options: Any) -> str:
    """Returns a summary to print. `options` are those of `fit_churn`."""
    frame = read_table(source, settings, text=[name for name in (choices.label, choices.id_column) if name])
    # Sorted, so that the order of the file's columns does not change the model.
    table = table_rows(frame.sort_index(axis=1), choices)
    sample = table.sample
    size = (
        f"{len(sample):,} rows, {sample.labels.sum():,} of them churners ({sample.churn_rate:.1%}), "
        f"and {len(table.encoding.columns):,} columns"
    )
    show_progress(f"Training on {size}")
    names = table.encoding.names
    fitted = fit_churn(sample.rows, sample.labels, names, groups=sample.groups, progress=show_progress, **options)

    checked, probabilities = fitted.validation
    quality = evaluate(checked.labels, probabilities, checked.weights, checked.groups)
    numbers = [column.name for column in table.encoding.columns if pd.api.types.is_float_dtype(frame[column.name])]
    bundle = Bundle.create(
        "churn-table",
        fitted.method,
        {MODEL: fitted.onnx},
        inputs=TableInputs(table.encoding, tuple(numbers), table.id_column),
        serving={},
        training={
            "label": choices.label,
            "rows": len(sample),
            "notes": table.notes + table.cautions,
            "cross_validated": quality,
            "leaderboard": fitted.leaderboard,
            "importances": fitted.importances,
        },
    )
    bundle.save(out)
    method = (
        "Each row was scored by models that had not seen it. The calibration, and any choice among models, came from "
        "these same scores, so expect slightly less on new data. Intervals are 95%."
    )
    charts = quality_charts(checked.labels, probabilities, checked.weights)
    report = write_report(
        out,
        "Churn model",
        f"{source.name}, label {choices.label}, version {bundle.manifest.version}",
        [
            Section("Data", [f"{size}.", *table.notes, *map(Caution, table.cautions)]),
            Section("Quality", [quality_figures(quality), method, *charts]),
            model_section(fitted),
        ],
    )
    return "\n".join(
        [
            f"Trained {fitted.method} on {size}.",
            *table.notes,
            *table.cautions,
            "",
            format_leaderboard(fitted.leaderboard),
            "",
            f"Cross-validated AUC {quality.auc}. The riskiest 10% hold {quality.top_recall.value:.0%} of the churners.",
            f"Wrote {out}, version {bundle.manifest.version}. The report is {report}.",
        ]
    )
