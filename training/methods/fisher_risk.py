"""`fisher-risk`: two-step feature selection and a weighted ensemble (Xu, Wang, Wang and Huang)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from imblearn.over_sampling import RandomOverSampler

from churnwatch.training.methods.base import ChurnClassifier, check_choice, log_odds_of, write_log_odds_of
from churnwatch.training.methods.fisher_members import MEMBERS, Member
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Indices, Rows, Sample
from churnwatch.training.methods.scaling import mean_filled
from churnwatch.training.methods.selection import fisher_ratios, top

SEARCHED_SHARES = (0.25, 0.5)
VALIDATION_ROWS = 5000


class FisherRiskEnsemble(ChurnClassifier):
    """Keeps `first_step` features by Fisher's ratio, then for each classifier `second_step` by prediction risk.

    The best `n_members` classifiers by AUC are averaged. Risks and AUCs come from a quarter of the rows, held out;
    the chosen members then learn from all rows. `second_step` is a count, a count for each classifier, or "search",
    which tries a quarter, half and all of the features. None skips either step.
    """

    def __init__(
        self,
        first_step: int | None = 100,
        second_step: int | Mapping[str, int] | Literal["search"] | None = "search",
        classifiers: Sequence[str] = tuple(MEMBERS),
        n_members: int = 3,
        average: Literal["weighted", "plain"] = "weighted",
        oversample: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.first_step = first_step
        self.second_step = second_step
        self.classifiers = classifiers
        self.n_members = n_members
        self.average = average
        self.oversample = oversample
        self.random_state = random_state

    def _fit(self, sample: Sample) -> None:
        check_choice("average", self.average, ("weighted", "plain"))
        for name in self.classifiers:
            check_choice("classifiers", name, MEMBERS)
        self.first_columns_ = top(fisher_ratios(mean_filled(sample.rows)[1], sample), self.first_step)
        training, validation = sample.split(self.random_state)
        training, validation = self._balanced(training), validation.thinned(VALIDATION_ROWS, self.random_state)
        selected = {name: self._select(name, training, validation) for name in self.classifiers}
        self.aucs_ = {name: auc for name, (auc, _) in selected.items()}
        best = sorted(self.aucs_, key=lambda name: -self.aucs_[name])[: self.n_members]
        balanced = self._balanced(sample)
        self.members_ = {name: MEMBERS[name](balanced, selected[name][1], self.random_state) for name in best}
        weights = np.array([self.aucs_[name] + 1e-12 if self.average == "weighted" else 1 for name in best])
        self.weights_ = weights / weights.sum()

    def _balanced(self, sample: Sample) -> Sample:
        if not self.oversample:
            return replace(sample, weights=sample.weights / sample.weights.mean())
        indices = np.arange(len(sample))[:, None]
        sample = sample[RandomOverSampler(random_state=self.random_state).fit_resample(indices, sample.labels)[0][:, 0]]
        return replace(sample, weights=sample.balanced_weights())

    def _select(self, name: str, training: Sample, validation: Sample) -> tuple[float, Indices]:
        """A classifier's validation AUC and its features."""
        whole = MEMBERS[name](training, self.first_columns_, self.random_state)
        members = [whole]
        if self.second_step is not None:
            risks = prediction_risks(whole, validation)
            if isinstance(self.second_step, str):
                check_choice("second_step", self.second_step, ["search"])
                counts = sorted({max(1, round(share * len(risks))) for share in SEARCHED_SHARES})
            else:
                counts = [self.second_step[name] if isinstance(self.second_step, Mapping) else self.second_step]
                members = []
            members += [MEMBERS[name](training, whole.columns[top(risks, size)], self.random_state) for size in counts]
        measured = [(validation.auc(member.probability(validation.rows)), member.columns) for member in members]
        return max(measured, key=lambda pair: pair[0])

    def _log_odds(self, rows: Rows) -> Floats:
        probabilities = np.column_stack([member.probability(rows) for member in self.members_.values()])
        return log_odds_of(probabilities @ self.weights_)

    def write_graph(self, graph: Graph, rows: str) -> str:
        probabilities = [member.write_graph(graph, rows) for member in self.members_.values()]
        return write_log_odds_of(graph, graph.weighted_sum(probabilities, self.weights_))


def prediction_risks(member: Member, validation: Sample) -> Floats:
    """How much AUC falls when each of the member's features is set to its mean."""
    scaled = member.scaling(validation.rows)
    whole = validation.auc(member.from_scaled(scaled))
    return np.array([whole - validation.auc(member.from_scaled(scaled * keep)) for keep in 1 - np.eye(scaled.shape[1])])
