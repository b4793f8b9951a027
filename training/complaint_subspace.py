"""`subspace-er` for tickets: the terms of highest information gain and the flags, into the paper's ensemble."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from sklearn.base import clone

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.text import Vocabulary
from churnwatch.training.complaint_auto import term_matrix
from churnwatch.training.complaint_calibration import (
    Blend,
    Flags,
    Floats,
    Labels,
    blend_out_of_fold,
    hide_some_flags,
    views_of_flags,
)
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.complaint_export import TicketGraph
from churnwatch.training.complaint_folds import Folds, grouped_folds
from churnwatch.training.leaderboard import Progress
from churnwatch.training.methods.subspace_er import FUSIONS, SubspaceER

FOLDS = 3
_FLOOR = 1e-3  # added to a share of votes, which may be zero, before its logarithm is taken
# Scores are scaled by a polynomial in the share of known flags, so that fewer flags can mean less confidence.
_POWERS = np.array([0, 1, 4])
_FUSION_NAMES = {"er": "evidential reasoning", "weighted": "weighted vote", "majority": "majority vote"}


class SelectedTerms:
    """The paper's features: TF-IDF of the `count` best words and phrases, and the flags that training saw."""

    def __init__(self, tickets: LabelledTickets, count: int = 50) -> None:
        candidates = Vocabulary.fit(tickets.texts, pieces=False)
        gain = information_gain(term_matrix(candidates, tickets.texts) != 0, tickets.labels)[1:]
        kept = np.append(0, 1 + np.argsort(-gain, kind="stable")[:count])
        self.vocabulary = Vocabulary(candidates.hashes[kept], candidates.idf[kept])
        self._known_flags = np.flatnonzero(~np.isnan(tickets.flags).all(axis=0))
        if len(kept) == 1 and not len(self._known_flags):
            raise ChurnwatchError("No word is in two tickets, so `subspace-er` has nothing to learn from.")

    def rows(self, texts: Sequence[str], flags: Flags) -> NDArray[np.float32]:
        terms = term_matrix(self.vocabulary, texts).toarray()[:, 1:]
        # At unit length, so that the kernel compares which terms a ticket has and not how much else it says.
        lengths = np.sqrt((terms**2).sum(axis=1, keepdims=True)) + 1e-30
        return np.hstack([terms / lengths, flags[:, self._known_flags]], dtype=np.float32)

    def write_rows(self, graph: TicketGraph) -> str:
        parts = [graph.columns("flags", self._known_flags)] if len(self._known_flags) else []
        if len(self.vocabulary) > 1:
            terms = graph.sum_of_terms(np.eye(len(self.vocabulary))[:, 1:])
            lengths = graph.op("Add", graph.op("Sqrt", graph.op("ReduceSumSquare", terms, axes=[1])), 1e-30)
            parts.insert(0, graph.single(graph.op("Div", terms, lengths)))
        return graph.op("Concat", *parts, axis=1)


class SelectedTermsEnsemble:
    method = "subspace-er"
    max_tickets = 5_000  # a kernel SVM's time grows with the square of this

    def __init__(self, terms: int = 50, **parameters: Any) -> None:
        self.files: dict[str, bytes] = {}
        self._terms, self._ensemble = terms, SubspaceER()
        if unknown := set(parameters).difference(self._ensemble.get_params()):
            known = ", ".join(["terms", *self._ensemble.get_params()])
            raise ChurnwatchError(f"`subspace-er` has no parameter `{min(unknown)}`. It has {known}.")
        if not isinstance(terms, int) or not 1 <= terms <= 2_000:
            raise ChurnwatchError(f"`terms` must be a whole number from 1 to 2000, not {terms!r}.")
        try:
            self._ensemble.set_params(**parameters).check_parameters()
        except ValueError as error:
            raise ChurnwatchError(str(error)) from None

    def fit(self, tickets: LabelledTickets, progress: Progress) -> Self:
        folds = grouped_folds(tickets.labels, tickets.groups, FOLDS)
        # Members that had always seen every flag would be sure of themselves, and wrong, on a ticket without them.
        gapped = replace(tickets, flags=hide_some_flags(tickets.flags))
        views = views_of_flags(tickets.flags)
        scores = np.empty((len(FUSIONS), len(views), len(tickets), len(_POWERS), len(tickets.causes)))
        for number, (train, test) in enumerate(folds):
            progress(f"Testing on fold {number + 1} of {len(folds)}")
            features, ensemble = self._fit_ensemble(gapped[train])
            for view, flags in enumerate(views):
                beliefs = ensemble.beliefs(features.rows(tickets[test].texts, flags[test]))
                scores[:, view, test] = [_scores(ensemble.combine(beliefs, fusion), flags[test]) for fusion in FUSIONS]
        progress("Fitting on all tickets")
        self._features, self._ensemble = self._fit_ensemble(gapped)
        self.vocabulary = self._features.vocabulary
        self._calibrate(dict(zip(FUSIONS, map(np.concatenate, scores), strict=True)), tickets, folds)
        return self

    def _calibrate(self, scores: dict[str, Floats], tickets: LabelledTickets, folds: Folds) -> None:
        """Each fusion's `scores` hold every ticket once for each view of its flags, the given ones first."""
        chosen = self._ensemble.fusion
        rows = np.arange(len(scores[chosen])) % len(tickets)
        labels, no_flags = tickets.labels[rows], np.nan * tickets.flags[rows]  # the members have read the flags
        folds = [(np.flatnonzero(np.isin(rows, train)), test) for train, test in folds]
        self._blend = Blend().fit(scores[chosen], no_flags, labels)
        self.candidates = {
            name: blend_out_of_fold(scores[fusion], no_flags, labels, folds)[: len(tickets)]
            for fusion, name in _FUSION_NAMES.items()
        }
        self.out_of_fold = self.candidates[_FUSION_NAMES[chosen]]

    def _fit_ensemble(self, tickets: LabelledTickets) -> tuple[SelectedTerms, SubspaceER]:
        features = SelectedTerms(tickets, self._terms)
        rows = features.rows(tickets.texts, tickets.flags)
        return features, clone(self._ensemble).fit(rows, tickets.labels, groups=tickets.groups)

    def predict_proba(self, texts: Sequence[str], flags: Flags) -> Floats:
        scores = _scores(self._ensemble.predict_proba(self._features.rows(texts, flags)), flags)
        return self._blend.predict_proba(scores, flags)

    def write_graph(self, graph: TicketGraph) -> str:
        fused = self._ensemble.write_probabilities(graph, self._features.write_rows(graph))
        scores = graph.op("Log", graph.op("Add", fused, _FLOOR))
        known = graph.op("Sub", 1.0, graph.op("ReduceMean", graph.double(graph.op("IsNaN", "flags")), axes=[1]))
        scale = graph.op("MatMul", graph.op("Pow", known, _POWERS.astype(float)), self._blend.weights[:, None])
        return graph.calibrated(graph.op("Mul", scores, scale), self._blend)


def information_gain(present: Any, labels: Labels) -> Floats:
    """For each column, the entropy of the label less its entropy once the term's presence is known, in bits."""
    with_term = present.T @ np.eye(labels.max() + 1)[labels]
    totals = np.bincount(labels)

    def total_entropy(counts: Any) -> Floats:
        size = counts.sum(axis=-1)
        return (xlogy(size, size) - xlogy(counts, counts).sum(axis=-1)) / np.log(2)

    return (total_entropy(totals) - total_entropy(with_term) - total_entropy(totals - with_term)) / len(labels)


def _scores(fused: Floats, flags: Flags) -> Floats:
    known = 1 - np.isnan(flags).mean(axis=1, keepdims=True)
    return np.log(fused + _FLOOR)[:, None] * (known**_POWERS)[:, :, None]
