"""`auto` beside common tools, on every table."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sklearn.linear_model import LogisticRegression
from xgboost import XGBClassifier

from benchmarks.papers.tables import TABLES, compare, filled, fitted
from churnwatch.training.fit import fit_churn
from churnwatch.training.methods import CHURN_METHODS
from churnwatch.training.methods.sample import Sample

TUNED = {"max_depth": 3, "learning_rate": 0.03, "subsample": 0.8, "colsample_bytree": 0.6, "min_child_weight": 5}


def bundled(method: str, training: Sample, rows: Any, **options: Any) -> Any:
    """Probabilities from the calibrated ONNX graph, as a user would get them."""
    names = [str(column) for column in range(rows.shape[1])]
    model = fit_churn(training.rows, training.labels, names, groups=training.groups, method=method, **options)
    return model.predict(rows)


def compare_auto(data: Path, tables: Sequence[str]) -> None:
    models = {
        "auto": partial(bundled, "auto"),
        "xgboost": partial(bundled, "xgboost"),
        "XGBoost, tuned": fitted(XGBClassifier(n_estimators=300, **TUNED)),
        "XGBoost, its defaults": fitted(XGBClassifier()),
        "logistic regression": filled(LogisticRegression(max_iter=1000)),
    }
    for name in tables:
        compare(f"auto on {name}", TABLES[name](data).splits(), models, ["AUC", "observed / predicted"])


def compare_methods(data: Path, tables: Sequence[str]) -> None:
    """Each named method as `train churn` runs it, calibration and export included, on the table's first split."""
    models = {method: partial(bundled, method) for method in CHURN_METHODS if method != "auto"}
    for name in tables:
        compare(f"Methods on {name}", [next(TABLES[name](data).splits())], models, ["AUC"])
