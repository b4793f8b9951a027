"""From labelled rows to a calibrated, checked ONNX graph, by any method."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from churnwatch.features.bundle import ChurnGraph
from churnwatch.features.errors import ChurnwatchError
from churnwatch.training.calibration import Calibration
from churnwatch.training.export import CalibratedModel, export_checked
from churnwatch.training.leaderboard import Entry, Progress
from churnwatch.training.methods import CHURN_METHODS, ESTIMATORS, make_estimator
from churnwatch.training.methods.sample import Floats, Rows, Sample

MIN_PER_CLASS = 10
ROWS_A_SUBSCRIBER = 12  # on average; more near-copies would cost time and teach nothing
CALIBRATION_FOLDS = 3
TIME_BUDGET_S = 60.0
STREAM_SCORING_BUDGET_US = 2.0
TABLE_SCORING_BUDGET_US = 1000.0


@dataclass(frozen=True)
class FittedChurn:
    method: str
    onnx: bytes
    leaderboard: list[Entry]
    importances: dict[str, float]  # each feature's share of the model's variation, largest first
    scoring_us: float  # measured CPU time a row, in batches on one thread
    validation: tuple[Sample, Floats]  # rows, and their probabilities from models that had not seen them
    _graph: ChurnGraph

    def predict(self, rows: Rows) -> Rows:
        """Churn probabilities from the exported graph, so exactly what serving gives."""
        return self._graph(np.ascontiguousarray(rows, np.float32))


# On matrices this small, BLAS threads only spin, which on a busy machine makes training many times slower.
@threadpool_limits.wrap(limits=1, user_api="blas")
def fit_churn(
    rows: Rows,
    labels: Any,
    names: Sequence[str],
    *,
    method: str = "auto",
    weights: Any = None,
    groups: Any = None,
    times: Any = None,
    time_budget_s: float | None = None,
    scoring_budget_us: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> FittedChurn:
    """`groups` names each row's subscriber. The budgets bind `auto`; rows with `times` default to a stream's."""
    if method not in CHURN_METHODS:
        raise ChurnwatchError(f"There is no churn method {method!r}. Choose from {', '.join(CHURN_METHODS)}.")
    sample = Sample.of(rows, labels, weights, groups, times)
    sample = sample[sample.weights > 0]
    check_classes(sample.distinct(1), sample.distinct(0))
    sample.rows[np.isinf(sample.rows)] = np.nan
    if not (np.fmax.reduce(sample.rows) > np.fmin.reduce(sample.rows)).any():
        raise ChurnwatchError("No feature differs between the training rows, so there is nothing to learn from.")
    sample = sample.weighted_by_evidence().thinned(max(20_000, ROWS_A_SUBSCRIBER * (sample.groups.max() + 1)), seed)
    progress = progress or (lambda message: None)
    if method == "auto":
        from churnwatch.training.auto import fit_auto

        if scoring_budget_us is None:
            scoring_budget_us = TABLE_SCORING_BUDGET_US if times is None else STREAM_SCORING_BUDGET_US
        model = fit_auto(sample, time_budget_s or TIME_BUDGET_S, scoring_budget_us, seed, progress)
    else:
        model = _fit_named(method, sample, seed, progress)
    progress("Exporting to ONNX and checking it")
    exported = export_checked(model, sample.rows)
    graph = ChurnGraph(exported)
    trial = sample.rows[np.random.default_rng(seed).choice(len(sample), 2000, p=sample.weights / sample.weights.sum())]
    shares = _importances(graph, trial, len(exported), seed)
    importances = {names[index]: float(shares[index]) for index in np.argsort(-shares, kind="stable")}
    return FittedChurn(
        method, exported, model.leaderboard, importances, _scoring_us(graph, trial), model.validation, graph
    )


def check_classes(churners: int, stayers: int, needed: int = MIN_PER_CLASS) -> None:
    if not churners or not stayers:
        who = "everyone" if churners else "nobody"
        raise ChurnwatchError(f"The training data has one class only: {who} churned. It needs churners and stayers.")
    if min(churners, stayers) < needed:
        count, kind = min((churners, "churners"), (stayers, "stayers"))
        raise ChurnwatchError(f"There are too few {kind} to train on: {count}, and at least {needed} are needed.")


def _fit_named(method: str, sample: Sample, seed: int, progress: Progress) -> CalibratedModel:
    sample = sample.thinned(ESTIMATORS[method].max_rows, seed)
    log_odds = np.empty(len(sample))
    for number, held_out in enumerate(sample.folds(CALIBRATION_FOLDS, seed), 1):
        progress(f"Calibrating {method}: fold {number} of {CALIBRATION_FOLDS}")
        estimator = make_estimator(method, random_state=seed).learn(sample[~held_out])
        log_odds[held_out] = estimator.decision_function(sample.rows[held_out])
    judged = sample.favouring_recent()
    calibration = Calibration.fit(log_odds, judged)
    progress(f"Fitting {method} on {len(sample):,} rows")
    estimator = make_estimator(method, random_state=seed).learn(sample)
    probabilities = calibration(log_odds)
    entry = Entry(method, judged.auc(log_odds), judged.log_loss(probabilities), 1.0)
    return CalibratedModel(estimator, calibration, [entry], (judged, probabilities))


def _importances(graph: ChurnGraph, rows: Rows, graph_bytes: int, seed: int) -> Floats:
    """How far probabilities move when a feature takes other rows' values."""
    donors = np.random.default_rng(seed).permutation(rows)
    # A graph's size stands for its scoring time, which would make the result depend on the machine.
    rows = rows[: max(50, 10**11 // (graph_bytes * rows.shape[1]))]
    before = graph(rows)
    moves = np.zeros(rows.shape[1])
    for feature in range(rows.shape[1]):
        changed = rows.copy()
        changed[:, feature] = donors[: len(rows), feature]
        differs = changed[:, feature].view(np.int32) != rows[:, feature].view(np.int32)
        moves[feature] = np.abs(graph(changed[differs]) - before[differs]).sum()
    return moves / (moves.sum() or 1)


def _scoring_us(graph: ChurnGraph, rows: Rows) -> float:
    def once() -> float:
        start = time.thread_time()
        graph(rows)
        return (time.thread_time() - start) / len(rows) * 1e6

    return round(min(once(), once()), 2)
