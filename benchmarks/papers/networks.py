"""The comparisons of the `iga-bp` and `swa-dnn` papers."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.papers.tables import MEASURES, TABLES, compare, filled, fitted, print_table
from churnwatch.training.methods.iga_bp import IGABP
from churnwatch.training.methods.sample import Sample

SEEDS = range(5)
IGA_ROWS = 10_000


def compare_iga_bp(data: Path) -> None:
    """On Cell2Cell, whose training part is half churners, like the paper's data."""
    [(training, test)] = TABLES["cell2cell"](data).splits()
    training = training[np.random.default_rng(0).permutation(len(training))[:IGA_ROWS]]
    rows = []
    for start in ("adaptive", "fixed", "random"):
        figures = []
        for seed in SEEDS:
            model = IGABP(start=start, random_state=seed).learn(training)
            scores = model.predict_proba(test.rows)[:, 1]
            measured = [MEASURES[name](test.labels, scores) for name in ("AUC", "recall", "stayers kept")]
            figures.append([*measured, model.n_iter_])
        spreads = zip(np.mean(figures, axis=0), np.std(figures, axis=0, ddof=1), [4, 4, 4, 0], strict=True)
        rows.append([start, *(f"{mean:.{digits}f} ± {spread:.{digits}f}" for mean, spread, digits in spreads)])
    header = ["start", "AUC", "churners found", "stayers kept", "iterations"]
    print_table(f"iga-bp on cell2cell: mean and standard deviation over {len(SEEDS)} seeds", header, rows)


def compare_swa_dnn(data: Path) -> None:
    from churnwatch.training.methods.swa_dnn import SWADNN

    table = TABLES["telco"](data)
    models = {
        "swa-dnn": fitted(SWADNN()),
        "swa-dnn, constant rate": fitted(SWADNN(schedule="constant")),
        "the same network, Adam": fitted(SWADNN(optimizer="adam")),
        "logistic regression": filled(LogisticRegression(max_iter=1000)),
        "random forest": filled(RandomForestClassifier(random_state=0)),
        "SVM": _svm,
        "AdaBoost": filled(AdaBoostClassifier(random_state=0)),
    }
    splits = table._replace(frame=table.frame.dropna()).splits()
    compare("swa-dnn on telco's complete rows", splits, models, ["AUC", "accuracy", "precision", "recall", "F1"])


def _svm(training: Sample, rows: Any) -> Any:
    return expit(make_pipeline(StandardScaler(), SVC()).fit(training.rows, training.labels).decision_function(rows))
