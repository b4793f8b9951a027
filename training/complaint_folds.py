"""Folds that keep repeated texts together, so that no model is tested on a copy of what it learned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Folds = list[tuple[NDArray[np.intp], NDArray[np.intp]]]
MIN_GROUPS = 5


def grouped_folds(labels: NDArray[np.intp], groups: NDArray[Any], count: int, seed: int = 0) -> Folds:
    """Stratified folds. A class with two rows or more is in every training part.

    scikit-learn's StratifiedGroupKFold gives no such promise, and takes seconds on tens of thousands of groups.
    """
    groups, owners = _owned_groups(labels, groups)
    lone = np.isin(labels, classes_with_few_groups(labels, groups))
    groups, owners = _owned_groups(labels, np.where(lone, len(labels) + np.arange(len(labels)), groups))
    order = np.lexsort((np.random.default_rng(seed).random(len(owners)), owners))
    fold_of_group = np.empty(len(owners), np.intp)
    fold_of_group[order] = np.arange(len(owners)) % count
    fold = fold_of_group[groups]
    return [(np.flatnonzero(fold != number), np.flatnonzero(fold == number)) for number in np.unique(fold)]


def classes_with_few_groups(labels: NDArray[np.intp], groups: NDArray[Any]) -> NDArray[np.intp]:
    """Classes with too few groups to hold one out. Their rows are split one by one."""
    return np.flatnonzero(np.bincount(_owned_groups(labels, groups)[1], minlength=labels.max() + 1) < MIN_GROUPS)


def _owned_groups(labels: NDArray[np.intp], groups: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Each row's group, numbered from 0, and each group's rarest class."""
    order = np.lexsort((labels, np.bincount(labels)[labels]))
    _, first, numbers = np.unique(groups[order], return_index=True, return_inverse=True)
    return numbers[np.argsort(order)], labels[order][first]
