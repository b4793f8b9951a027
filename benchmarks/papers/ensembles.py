"""The comparisons and ablations of the `fisher-risk` and `rwbc` papers."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier

from benchmarks.papers.tables import TABLES, compare, filled, fitted, print_table
from churnwatch.training.methods.fisher_members import MEMBERS
from churnwatch.training.methods.fisher_risk import FisherRiskEnsemble
from churnwatch.training.methods.rwbc import RWBC
from churnwatch.training.methods.sample import Sample

# imbalanced-learn has a RUSBoost too, but it refuses these rows: its first tree is wrong on half of them.
IMBENS_BASELINES = ("RUSBoost", "BalanceCascade", "SelfPacedEnsemble", "AdaCost", "AsymBoost")


def compare_fisher_risk(data: Path) -> None:
    variants: dict[str, dict[str, Any]] = {
        "no selection": {"first_step": None, "second_step": None},
        "one step": {"second_step": None},
        "two steps": {},
    }
    for table in ("kdd-44", "kdd-7344"):
        [(training, test)] = TABLES[table](data).splits()
        # The paper's first step keeps a part of 230 columns, so with 44 it must keep fewer to do anything.
        first_step = 100 if training.rows.shape[1] > 100 else 30
        columns = []
        for variant in variants.values():
            model = FisherRiskEnsemble(**{"first_step": first_step} | variant, n_members=len(MEMBERS)).learn(training)
            scores = {name: member.probability(test.rows) for name, member in model.members_.items()}
            best = list(scores)[:3]
            for name, weights in (("plain", None), ("weighted", [model.aucs_[name] for name in best])):
                scores[f"best three, {name}"] = np.average([scores[member] for member in best], 0, weights)
            columns.append({name: f"{test.auc(values):.4f}" for name, values in scores.items()})
        names = [*MEMBERS, "best three, plain", "best three, weighted"]
        rows = [[name, *(column[name] for column in columns)] for name in names]
        print_table(f"fisher-risk on {table}: AUC", ["classifier", *variants], rows)


def compare_rwbc(data: Path, repeats: int, imbens_python: Path | None) -> None:
    models = {
        "rwbc": fitted(RWBC()),
        "rwbc, no selection": fitted(RWBC(importance_kept=None)),
        "rwbc, no cleaning": fitted(RWBC(cleaning=None)),
        "rwbc, alpha 0.6": fitted(RWBC(alpha=0.6)),
        "EasyEnsemble": filled(EasyEnsembleClassifier(random_state=0)),
        "balanced forest": filled(BalancedRandomForestClassifier(random_state=0)),
    }
    if imbens_python:
        models |= {name: partial(_imbens, imbens_python, name) for name in IMBENS_BASELINES}
    compare(
        "rwbc on cell2cell-50", TABLES["cell2cell-50"](data).splits(repeats), models, ["AUC", "recall", "precision"]
    )


def _imbens(python: Path, name: str, training: Sample, rows: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "rows.npz"), training=training.rows, labels=training.labels, test=rows)
        subprocess.run([python, "-P", Path(__file__).with_name("imbens_baseline.py"), name, folder], check=True)
        return np.load(Path(folder, "scores.npy"))
