"""`rwbc`: cluster sampling, cleaning and cost-sensitive boosting, for rare churn (Li, Ma and Li)."""

import warnings
from typing import Literal

import numpy as np
from imblearn.under_sampling import EditedNearestNeighbours
from scipy.special import expit
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NearestNeighbors

from churnwatch.training.methods.base import ChurnClassifier, check_choice, log_odds_of, write_log_odds_of
from churnwatch.training.methods.boosted import BoostedTrees, gains
from churnwatch.training.methods.graph import Graph
from churnwatch.training.methods.sample import Floats, Indices, Rows, Sample
from churnwatch.training.methods.scaling import Scaling
from churnwatch.training.methods.selection import top

CLEANING_NEIGHBOURS = 3
SAFETY_NEIGHBOURS = 5
# A smaller subset is not cleaned, and a cleaning that would leave fewer stayers is not applied.
MIN_STAYERS = 6


class RWBC(ChurnClassifier):
    """Averages boosted trees, each fitted on every churner and 1 to `max_ratio` times as many stayers.

    `importance_kept` is the share of XGBoost's total gain that the selected features hold. `cleaning` drops a stayer
    when "most" or "any" of its three neighbours are churners. None skips either step. A higher `alpha` raises
    recall, and a lower `beta` shifts weight from safe churners to borderline ones.
    """

    def __init__(
        self,
        n_members: int = 20,
        n_trees: int = 60,
        n_clusters: int = 8,
        max_ratio: int = 10,
        alpha: float = 0.55,
        beta: float = 0.8,
        importance_kept: float | None = 0.95,
        cleaning: Literal["most", "any"] | None = "most",
        random_state: int | None = 0,
    ) -> None:
        self.n_members = n_members
        self.n_trees = n_trees
        self.n_clusters = n_clusters
        self.max_ratio = max_ratio
        self.alpha = alpha
        self.beta = beta
        self.importance_kept = importance_kept
        self.cleaning = cleaning
        self.random_state = random_state

    def _fit(self, sample: Sample) -> None:
        check_choice("cleaning", self.cleaning, ("most", "any", None))
        if not (0 < self.alpha < 1 and 0 < self.beta <= 1):
            raise ValueError("`alpha` and `beta` must be between 0 and 1.")
        random = np.random.default_rng(self.random_state)
        self.columns_ = self._select(sample)
        points = sample.with_rows(Scaling.standard(sample.rows, self.columns_)(sample.rows).astype(np.float32))
        churners, stayers = np.flatnonzero(sample.labels), np.flatnonzero(1 - sample.labels)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # fewer clusters than asked
            k_means = KMeans(min(self.n_clusters, len(stayers)), random_state=self.random_state)
            clusters = k_means.fit_predict(points.rows[stayers])

        self.members_ = []
        prepared: dict[bytes, tuple[Indices, Floats]] = {}  # where churn is common, many members draw every stayer
        for ratio in random.integers(1, self.max_ratio, self.n_members, endpoint=True):
            drawn = np.concatenate([churners, stayers[draw_across(clusters, ratio * len(churners), random)]])
            if drawn.tobytes() not in prepared:
                cleaned = drawn[self._clean(points[drawn])]
                prepared[drawn.tobytes()] = cleaned, asymmetric_weights(points[cleaned], self.alpha, self.beta)
            subset, weights = prepared[drawn.tobytes()]
            seed = int(random.integers(2**31))
            member = BoostedTrees(self.n_trees, max_depth=3, learning_rate=0.08, random_state=seed)
            self.members_.append(member.fit(sample.rows[subset][:, self.columns_], sample.labels[subset], weights))

    def _select(self, sample: Sample) -> Indices:
        if self.importance_kept is not None:
            importances = gains(sample.rows, sample.labels, sample.weights, self.random_state)
            if importances.any():
                shares = np.sort(importances)[::-1].cumsum() / importances.sum()
                return np.sort(top(importances, int(np.searchsorted(shares, self.importance_kept)) + 1))
        return np.arange(self.n_features_in_)

    def _clean(self, points: Sample) -> Indices:
        if self.cleaning is not None and (points.labels == 0).sum() > MIN_STAYERS:
            rule = "mode" if self.cleaning == "most" else "all"
            editor = EditedNearestNeighbours(sampling_strategy=[0], n_neighbors=CLEANING_NEIGHBOURS, kind_sel=rule)
            if (editor.fit_resample(points.rows, points.labels)[1] == 0).sum() >= MIN_STAYERS:
                return editor.sample_indices_
        return np.arange(len(points))

    def _log_odds(self, rows: Rows) -> Floats:
        chosen = rows[:, self.columns_]
        return log_odds_of(np.mean([expit(member.decision_function(chosen)) for member in self.members_], axis=0))

    def write_graph(self, graph: Graph, rows: str) -> str:
        chosen = graph.columns(rows, self.columns_)
        probabilities = [graph.op("Sigmoid", member.write_graph(graph, chosen)) for member in self.members_]
        return write_log_odds_of(graph, graph.weighted_sum(probabilities, [1 / self.n_members] * self.n_members))


def draw_across(clusters: Indices, count: int, random: np.random.Generator) -> Indices:
    """`count` rows, or all if there are fewer, with each cluster in proportion to its size."""
    by_cluster = np.lexsort((random.random(len(clusters)), clusters))
    count = min(count, len(clusters))
    return np.sort(by_cluster[np.arange(count) * len(clusters) // count])


def asymmetric_weights(points: Sample, alpha: float, beta: float) -> Floats:
    """Equal class totals, times -log(1 - alpha) for churners and -log(alpha) for stayers, times beta if safe."""
    churners = np.flatnonzero(points.labels)
    finder = NearestNeighbors(n_neighbors=min(SAFETY_NEIGHBOURS + 1, len(points))).fit(points.rows)
    neighbours = finder.kneighbors(points.rows[churners], return_distance=False)[:, 1:]
    weights = points.balanced_weights() * -np.log(np.where(points.labels, 1 - alpha, alpha))
    weights[churners[points.labels[neighbours].mean(axis=1) > 0.5]] *= beta
    return weights
