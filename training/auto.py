"""`auto`: cross-validate several kinds of model, blend them, and distil the blend if it is too slow to score."""

import time
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from churnwatch.training.auto_candidates import CANDIDATES, Candidate, Fold
from churnwatch.training.auto_distil import check_scoring_budget, distil
from churnwatch.training.auto_models import Blend, Model
from churnwatch.training.calibration import Calibration
from churnwatch.training.export import CalibratedModel
from churnwatch.training.leaderboard import Entry, Progress
from churnwatch.training.methods.sample import Floats, Sample

FOLDS = 5
CELLS_A_SECOND = 100_000  # of the budget; larger samples are thinned
MIN_ROWS = 5000
SEARCH_SHARE = 0.7  # the rest is for preparing, distilling and exporting
MIN_STAGES = 3
# Work is planned from the data's size. Only on a machine this many times slower than planned does the clock cut it.
CLOCK_BACKSTOP = 3
BLEND_PENALTY = 10.0
MIN_BLEND_SHARE = 0.04


@dataclass(frozen=True)
class Result:
    """A candidate at its best stage."""

    name: str
    models: list[Model]  # one a fold
    log_odds: Floats  # each row's, from the model that had not seen it
    loss: float


def fit_auto(
    sample: Sample, time_budget_s: float, scoring_budget_us: float, seed: int, progress: Progress
) -> CalibratedModel:
    check_scoring_budget(scoring_budget_us)
    limit = max(MIN_ROWS, int(time_budget_s * CELLS_A_SECOND / (sample.rows.shape[1] + 15)))
    if len(sample) > limit:
        progress(f"Sampling about {limit:,} of {len(sample):,} rows; a larger --time-budget uses more")
        sample = sample.thinned(limit, seed)
    held_out = sample.folds(FOLDS, seed)
    judged = sample.favouring_recent()
    folds = [Fold(sample[~rows], sample.rows[rows], seed + number) for number, rows in enumerate(held_out)]
    results = _search(folds, held_out, judged, time_budget_s, progress)

    columns = np.column_stack([result.log_odds for result in results])
    shares = blend_shares(columns, judged)
    log_odds = columns @ shares
    calibration = Calibration.fit(log_odds, judged)
    probabilities = calibration(log_odds)
    members = [result for result, share in zip(results, shares, strict=True) if share]
    by_fold = [Blend([member.models[fold] for member in members], shares[shares > 0]) for fold in range(FOLDS)]
    # The folds' models are averaged, not refitted: together they have seen every row, and their noise cancels.
    blend = Blend(by_fold, np.full(FOLDS, 1 / FOLDS))

    cost = f"about {blend.cost_us:,.0f} microseconds a row"
    leaderboard = [Entry("blend", judged.auc(log_odds), judged.log_loss(probabilities), note=cost)]
    for result, share in sorted(zip(results, shares, strict=True), key=lambda pair: pair[0].loss):
        leaderboard.append(Entry(result.name, judged.auc(result.log_odds), result.loss, float(share)))
    model = CalibratedModel(blend, calibration, leaderboard, (judged, probabilities))
    if blend.cost_us <= scoring_budget_us:
        return model
    progress(f"The blend takes {cost}; distilling it to fit {scoring_budget_us:g}")
    return distil(model, by_fold[0], held_out[0], scoring_budget_us, time_budget_s, seed)


def _search(
    folds: list[Fold], held_out: list[np.ndarray], judged: Sample, time_budget_s: float, progress: Progress
) -> list[Result]:
    started = _clocks()
    seconds_left = SEARCH_SHARE * time_budget_s
    results: list[Result] = []
    for number, candidate in enumerate(CANDIDATES):
        step = f"[{number + 1}/{len(CANDIDATES)}] {candidate.name}"
        stage_seconds = sum(candidate.stage_seconds(fold) for fold in folds)
        allowance = seconds_left * candidate.time_share / sum(later.time_share for later in CANDIDATES[number:])
        allowed = min(int(allowance / stage_seconds), candidate.max_stages)
        overdue = (_clocks() - started).min() > CLOCK_BACKSTOP * time_budget_s
        if results and (allowed < MIN_STAGES or overdue):
            progress(f"{step}: skipped, for lack of time")
            continue
        result, stages = _cross_validate(candidate, folds, held_out, judged, max(allowed, MIN_STAGES))
        seconds_left -= stages * stage_seconds
        results.append(result)
        progress(f"{step}: AUC {judged.auc(result.log_odds):.4f}")
    return results


def _clocks() -> Floats:
    """Wall and CPU time. Both must run out, so that neither a busy machine nor many threads change the result."""
    return np.array([time.monotonic(), time.process_time()])


def _cross_validate(
    candidate: Candidate, folds: list[Fold], held_out: list[np.ndarray], judged: Sample, allowed: int
) -> tuple[Result, int]:
    """Grow all folds in step and keep the stage that is best over all, so that no fold stops on its own luck."""
    results: list[Result] = []
    best = 0
    for stage in zip(*(candidate.stages(fold, allowed) for fold in folds), strict=True):
        log_odds = np.empty(len(judged))
        for rows, (_, values) in zip(held_out, stage, strict=True):
            log_odds[rows] = values
        results.append(
            Result(candidate.name, [model for model, _ in stage], log_odds, judged.log_loss(expit(log_odds)))
        )
        best = int(np.argmin([result.loss for result in results]))
        if len(results) == allowed or len(results) - best > candidate.patience:
            break
    return results[best], len(results)


def blend_shares(columns: Floats, sample: Sample) -> Floats:
    """Logistic regression on the models' log-odds, with weights that are positive and pulled towards each other."""
    centred = columns - np.average(columns, axis=0, weights=sample.weights)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        weights = parameters[1:]
        value, errors = sample.loss_and_errors(parameters[0] + centred @ weights)
        spread = weights - weights.mean()
        gradient = np.concatenate([[errors.sum()], errors @ centred + 2 * BLEND_PENALTY * spread])
        return value + BLEND_PENALTY * spread @ spread, gradient

    count = columns.shape[1]
    start = np.concatenate([[logit(sample.churn_rate)], np.full(count, 1 / count)])
    weights = minimize(loss, start, jac=True, bounds=[(None, None)] + [(1e-6, None)] * count).x[1:]
    weights[weights < MIN_BLEND_SHARE * weights.sum()] = 0
    return weights / weights.sum()
