"""Ranks features by how well each tells churners from stayers."""

import numpy as np
from scipy.stats import rankdata

from churnwatch.training.methods.sample import Floats, Indices, Sample
from churnwatch.training.methods.scaling import mean_filled

MAX_CORRELATION = 0.8


def fisher_ratios(values: Floats, sample: Sample) -> Floats:
    """(mean1 - mean0)^2 / (variance1 + variance0) for each column."""
    means, variances = [], []
    for members in (sample.labels == 0, sample.labels == 1):
        means.append(np.average(values[members], axis=0, weights=sample.weights[members]))
        variances.append(np.average((values[members] - means[-1]) ** 2, axis=0, weights=sample.weights[members]))
    ratios = (means[1] - means[0]) ** 2 / np.maximum(variances[0] + variances[1], 1e-300)
    return np.where(np.ptp(values, axis=0) > 0, ratios, 0)


def most_associated(sample: Sample, count: int) -> Indices:
    """The columns whose ranks differ most between the classes. One that repeats a better column goes last."""
    ranks = rankdata(mean_filled(sample.rows)[1], axis=0)
    order = top(fisher_ratios(ranks, sample), ranks.shape[1])
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1e-30)
    correlations = np.abs(ranks.T @ ranks)
    chosen: list[int] = []
    repeats: list[int] = []
    for column in order:
        (repeats if (correlations[column, chosen] > MAX_CORRELATION).any() else chosen).append(column)
    return np.array((chosen + repeats)[:count])


def top(scores: Floats, count: int | None) -> Indices:
    return np.argsort(-scores, kind="stable")[:count]
