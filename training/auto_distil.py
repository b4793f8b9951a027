"""Teaches a small model the probabilities of a blend that is too slow to score."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import expit

from churnwatch.features.errors import ChurnwatchError
from churnwatch.training.auto_candidates import round_seconds
from churnwatch.training.auto_features import Chosen
from churnwatch.training.auto_models import Model, Prepared
from churnwatch.training.calibration import Calibration
from churnwatch.training.export import CalibratedModel
from churnwatch.training.leaderboard import Entry
from churnwatch.training.methods.boosted import MICROSECONDS_A_LEVEL, gains, grow_trees
from churnwatch.training.methods.network import network_cost_us, train_network
from churnwatch.training.methods.sample import Sample
from churnwatch.training.methods.scaling import LogScaling
from churnwatch.training.methods.selection import top
from churnwatch.training.metrics import auc_difference

MIN_BUDGET_US = 0.3
BUDGET_USED = 0.85  # costs are estimates, and calibration takes a little
TIME_SHARE = 0.05  # of the time budget, for each of the three fits
DEPTH = 4
MAX_STEPS = 12_000
NETWORK_SHAPES = ((64, 96, 48), (48, 64, 32), (32, 32, 16), (16, 16), (8, 8))  # columns, then hidden layers

# A student learns from a sample whose labels are the teacher's probabilities.
Student = Callable[[Sample, float, float, int], Model]


def check_scoring_budget(budget_us: float) -> None:
    if not budget_us >= MIN_BUDGET_US:
        raise ChurnwatchError(f"No model scores a row in {budget_us:g} microseconds. Allow at least {MIN_BUDGET_US}.")


def distil(
    blend: CalibratedModel, fold_teacher: Model, held_out: np.ndarray, budget_us: float, time_budget_s: float, seed: int
) -> CalibratedModel:
    """`fold_teacher` has not seen the rows `held_out`, on which the students are compared with it."""
    sample, probabilities = blend.validation
    limits = BUDGET_USED * budget_us, TIME_SHARE * time_budget_s, seed

    def taught(student: Student, lesson: Sample) -> tuple[Model, Calibration]:
        model = student(lesson, *limits)
        return model, Calibration.fit(model.decision_function(lesson.rows), lesson)

    trial = sample[~held_out]
    trial = replace(trial, labels=blend.calibration(fold_teacher.decision_function(trial.rows)))
    # Each row's lesson comes from models that never saw that subscriber, so nothing memorised is passed on.
    lesson = replace(sample, labels=probabilities)
    answers = {}
    for name, student in STUDENTS.items():
        model, calibration = taught(student, trial)
        answers[name] = calibration.log_odds(model.decision_function(sample.rows[held_out]))
    # Closeness to the teacher is far less noisy than a fold's few labels.
    name = min(answers, key=lambda name: lesson[held_out].loss_and_errors(answers[name])[0])

    checked, answer = sample[held_out], expit(answers[name])
    change = auc_difference(checked.labels, answer, probabilities[held_out], checked.weights, checked.groups)
    note = f"used; measured on one fold, where its AUC less the blend's is {change:+.4f}"
    entry = Entry(f"distilled {name}", checked.auc(answer), checked.log_loss(answer), note=note)
    return CalibratedModel(*taught(STUDENTS[name], lesson), [entry, *blend.leaderboard], (checked, answer))


def _network(lesson: Sample, budget_us: float, seconds: float, seed: int) -> Model:
    affordable = (shape for shape in NETWORK_SHAPES if Chosen.cost_us + network_cost_us(shape) <= budget_us)
    width, *hidden = shape = next(affordable, NETWORK_SHAPES[-1])
    chosen = Chosen(np.sort(top(gains(lesson.rows, lesson.labels, lesson.weights, seed), width)))
    rows = chosen(lesson.rows)
    step_seconds = 8e-5 + 1.5e-8 * sum(inputs * outputs for inputs, outputs in pairwise(shape))
    networks = train_network(
        LogScaling.fit(rows),
        rows,
        lesson.labels,
        lesson.weights,
        hidden=hidden,
        steps_a_stage=max(500, min(int(seconds / step_seconds), len(lesson) // 2, MAX_STEPS)),
        rate=0.003,
        sparsity=1e-6,
        seed=seed,
    )
    return Prepared(chosen, next(networks))


def _trees(lesson: Sample, budget_us: float, seconds: float, seed: int) -> Model:
    in_time = max(30, seconds / round_seconds(lesson.rows, DEPTH))
    count = int(min(budget_us / ((DEPTH + 0.25) * MICROSECONDS_A_LEVEL), in_time, 500))
    # The lessons have no label noise, so the trees need little restraint.
    settings = {"min_child_weight": 1, "reg_lambda": 1, "subsample": 1, "colsample_bynode": 1, "seed": seed}
    rate = float(np.clip(15 / count, 0.05, 0.5))
    stages = grow_trees(
        lesson.rows, lesson.labels, lesson.weights, count, max_depth=DEPTH, learning_rate=rate, **settings
    )
    return next(stages)


STUDENTS: dict[str, Student] = {"network": _network, "trees": _trees}
