"""From out-of-fold scores to probabilities, a rule for choosing the cause, and a threshold for review."""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from churnwatch.features.complaint_graph import choose_causes
from churnwatch.training.complaint_folds import Folds

Floats = NDArray[np.float64]
Labels = NDArray[np.intp]
Flags = NDArray[np.float32]

REVIEW_ACCURACY = 0.9
MAX_REVIEW_SHARE = 0.5
MIN_CONFIDENCE = 0.6667  # twice as likely as all other causes together
_HIDDEN = {0.0: 0.7, 0.5: 0.15, 1.0: 0.15}  # the share of flags hidden, and the share of tickets treated so


class Blend:
    """softmax(sum of weight x a member's scores + a bias for each cause + the evidence of each known flag).

    With one member it is temperature scaling. `scores` has the shape (tickets, members, causes).
    """

    weights: Floats
    bias: Floats
    flag_weights: Floats  # a row for each flag when it is raised, then a row for each when it is known to be clear

    def fit(self, scores: Floats, flags: Flags, labels: Labels) -> Self:
        count, members, causes = scores.shape
        spread = np.maximum(scores.std(axis=(0, 2)), 1e-6)
        scores, states, shares = _with_flags_hidden(scores / spread[:, None], flags)
        # Platt's softened targets, so that a few separable tickets don't promise certainty.
        softening = 1 / (count + 2)
        targets = np.eye(causes)[np.resize(labels, len(scores))] * (1 - softening) + softening / causes

        def unpack(values: Floats) -> tuple[Floats, Floats, Floats]:
            return values[:members], values[members : members + causes], values[members + causes :].reshape(-1, causes)

        def loss(values: Floats) -> tuple[float, Floats]:
            weights, bias, flag_weights = unpack(values)
            logs = log_softmax(weights @ scores + bias + states @ flag_weights, axis=1)
            errors = (np.exp(logs) - targets) * shares
            slopes = [np.einsum("nmc,nc->m", scores, errors), errors.sum(axis=0), (states.T @ errors).ravel()]
            value = penalty @ values**2 / 2 - (targets * logs * shares).sum()
            return value / count, (np.concatenate(slopes) + penalty * values) / count

        penalty = np.repeat([0.1, 0.1, 0.5], [members, causes, states.shape[1] * causes])
        bounds = [(0 if index < members else None, None) for index in range(len(penalty))]
        found = minimize(loss, np.zeros(len(penalty)), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
        weights, self.bias, self.flag_weights = unpack(found.x)
        self.weights = weights / spread
        return self

    def predict_proba(self, scores: Floats, flags: Flags) -> Floats:
        return softmax(self.weights @ scores + self.bias + _flag_states(flags) @ self.flag_weights, axis=1)


def _flag_states(flags: Flags) -> Floats:
    return np.hstack([flags == 1, flags == 0]).astype(np.float64)


def _with_flags_hidden(scores: Floats, flags: Flags) -> tuple[Floats, Floats, Floats]:
    """Add each ticket again with some and with all flags unknown, because live tickets may lack what history has."""
    if np.isnan(flags).all():
        return scores, _flag_states(flags), np.ones((len(scores), 1))
    states = _flag_states(np.vstack(views_of_flags(flags)))
    return np.tile(scores, (len(_HIDDEN), 1, 1)), states, np.repeat(list(_HIDDEN.values()), len(scores))[:, None]


def views_of_flags(flags: Flags) -> list[Flags]:
    """The flags as given and then, if any is known, with half and with all of them hidden."""
    return [flags] if np.isnan(flags).all() else [_hide(flags, share) for share in _HIDDEN]


def hide_some_flags(flags: Flags) -> Flags:
    """The same mix without more rows, for a model whose time grows quickly with them."""
    return _hide(flags, np.random.default_rng(1).choice(list(_HIDDEN), (len(flags), 1), p=list(_HIDDEN.values())))


def _hide(flags: Flags, share: float | Floats) -> Flags:
    return np.where(np.random.default_rng(0).random(flags.shape) < share, np.nan, flags)


def blend_out_of_fold(scores: Floats, flags: Flags, labels: Labels, folds: Folds) -> Floats:
    """Probabilities from blends that were not fitted on the ticket's own fold."""
    probabilities = np.empty((len(labels), scores.shape[2]))
    for train, test in folds:
        blend = Blend().fit(scores[train], flags[train], labels[train])
        probabilities[test] = blend.predict_proba(scores[test], flags[test])
    return probabilities


def fit_emphasis(probabilities: Floats, labels: Labels) -> tuple[float, ...]:
    """Favour rare causes by a power of their rarity, where that gains more macro F1 than it costs accuracy."""
    rarity = np.bincount(labels).max() / np.bincount(labels)

    def merit(emphasis: tuple[float, ...]) -> float:
        chosen, _ = choose_causes(probabilities, emphasis)
        return figures_of(confusion_of(labels, chosen, len(emphasis)))[:2].sum()

    return max((tuple((rarity**power).round(4).tolist()) for power in (0, 0.125, 0.25, 0.375, 0.5)), key=merit)


def fit_review_threshold(confidence: Floats, right: NDArray[np.bool_], accuracy: float | None = None) -> float:
    """The lowest confidence from which verdicts are right `accuracy` of the time.

    With no `accuracy` it aims at 90%, settles for less rather than review over half, and is never under two thirds.
    """
    order = np.argsort(-confidence, kind="stable")
    ranked = confidence[order]
    reached = np.cumsum(right[order]) / np.arange(1, len(order) + 1) >= (accuracy or REVIEW_ACCURACY)
    reached[:-1] &= ranked[:-1] > ranked[1:]  # a threshold can't part equal confidences
    threshold = float(ranked[reached][-1]) if reached.any() else 1.0001
    if accuracy is not None:
        return threshold
    if reached[-1]:  # every ticket qualified, and the lowest confidence that happened to be seen is no boundary
        return MIN_CONFIDENCE
    return max(MIN_CONFIDENCE, min(threshold, float(np.quantile(confidence, MAX_REVIEW_SHARE, method="lower"))))


def confusion_of(labels: Labels, chosen: Labels, size: int, weights: Floats | None = None) -> NDArray[np.intp]:
    return np.bincount(labels * size + chosen, weights, size * size).reshape(size, size)


def figures_of(confusion: NDArray[np.intp]) -> Floats:
    """Accuracy, macro F1, then each cause's precision, each one's recall and each one's F1."""
    right, true, given = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = 2 * right / (true + given).clip(1)
    overall = [right.sum() / true.sum(), f1[true + given > 0].mean()]
    return np.concatenate([overall, right / given.clip(1), right / true.clip(1), f1])
