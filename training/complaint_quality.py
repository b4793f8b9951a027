"""What out-of-fold probabilities say of a complaint model. It goes into the manifest and the report."""

from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.complaint_graph import ComplaintServing, choose_causes, lacks_evidence
from churnwatch.training.complaint_calibration import Floats, Labels, fit_emphasis
from churnwatch.training.complaint_data import LabelledTickets

RESAMPLES = 300


class Estimate(msgspec.Struct, frozen=True):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class CauseQuality(msgspec.Struct, frozen=True):
    cause: str
    tickets: int
    precision: Estimate
    recall: Estimate
    f1: Estimate


class Candidate(msgspec.Struct, frozen=True):
    name: str
    accuracy: float
    macro_f1: float
    log_loss: float


class ComplaintQuality(msgspec.Struct, kw_only=True, frozen=True):
    tickets: int
    wordings: int
    accuracy: Estimate
    macro_f1: Estimate
    commonest_share: float  # the accuracy of always giving the commonest cause
    review_share: float
    accuracy_unreviewed: float | None
    by_cause: list[CauseQuality]
    confusion: list[list[int]]  # a row for each true cause
    calibration: list[tuple[float, float, int]]  # mean confidence, accuracy and tickets, in tenths of the tickets
    leaderboard: list[Candidate]
    notes: list[str]

    def text(self) -> str:
        width = max(len(name) for name in ["out of fold", *(entry.name for entry in self.leaderboard)])
        lines = [f"{'out of fold':{width}}  accuracy  macro F1  log loss"]
        for entry in self.leaderboard:
            lines.append(f"{entry.name:{width}}  {entry.accuracy:<8.4f}  {entry.macro_f1:<8.4f}  {entry.log_loss:.4f}")
        lines += [
            "",
            f"{self.tickets:,} tickets, {len(self.by_cause)} causes. Accuracy {self.accuracy}, macro F1 {self.macro_f1}.",
            f"Always giving the commonest cause would be right for {self.commonest_share:.1%}.",
        ]
        if self.accuracy_unreviewed is None:
            return "\n".join([*lines, "Every ticket needs review."])
        review = f"{self.review_share:.1%} need review, and {self.accuracy_unreviewed:.1%} of the others are right."
        return "\n".join([*lines, review])


def measure(
    tickets: LabelledTickets,
    probabilities: Floats,
    candidates: Mapping[str, Floats],
    serving: ComplaintServing,
    notes: list[str],
) -> ComplaintQuality:
    labels, size = tickets.labels, len(tickets.causes)
    chosen, confidence = choose_causes(probabilities, serving.emphasis)
    right = chosen == labels
    review = (confidence < serving.review_below) | lacks_evidence(tickets.texts, tickets.flags)
    confusion = _confusion(labels, chosen, size)

    # Copies of one text rise and fall together, so the bootstrap draws wordings and not tickets.
    distinct, groups = np.unique(tickets.groups, return_inverse=True)
    random = np.random.default_rng(0)
    draws = (
        np.bincount(random.integers(len(distinct), size=len(distinct)), minlength=len(distinct))
        for _ in range(RESAMPLES)
    )
    resampled = np.array([_figures(_confusion(labels, chosen, size, draw[groups])) for draw in draws])
    columns = np.vstack([_figures(confusion), np.quantile(resampled, [0.025, 0.975], axis=0)]).round(4)
    accuracy, macro_f1, *others = (Estimate(*column) for column in columns.T.tolist())

    tenths = np.array_split(np.argsort(confidence, kind="stable"), min(10, max(1, len(labels) // 30)))
    counts = np.bincount(labels).tolist()
    return ComplaintQuality(
        tickets=len(tickets),
        wordings=len(distinct),
        accuracy=accuracy,
        macro_f1=macro_f1,
        commonest_share=max(counts) / len(labels),
        review_share=float(review.mean()),
        accuracy_unreviewed=None if review.all() else float(right[~review].mean()),
        by_cause=[CauseQuality(cause, counts[at], *others[at::size]) for at, cause in enumerate(tickets.causes)],
        confusion=confusion.tolist(),
        calibration=[(float(confidence[rows].mean()), float(right[rows].mean()), len(rows)) for rows in tenths],
        leaderboard=sorted(
            (_candidate(*pair, labels) for pair in candidates.items()), key=lambda entry: entry.log_loss
        ),
        notes=notes,
    )


def _candidate(name: str, probabilities: Floats, labels: Labels) -> Candidate:
    chosen, _ = choose_causes(probabilities, fit_emphasis(probabilities, labels))
    accuracy, macro_f1 = _figures(_confusion(labels, chosen, probabilities.shape[1]))[:2].tolist()
    log_loss = -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-15)).mean()
    return Candidate(name, round(accuracy, 4), round(macro_f1, 4), round(float(log_loss), 4))


def _confusion(labels: Labels, chosen: Labels, size: int, weights: NDArray[np.intp] | None = None) -> NDArray[np.intp]:
    return np.bincount(labels * size + chosen, weights, size * size).reshape(size, size)


def _figures(confusion: NDArray[np.intp]) -> Floats:
    """Accuracy, macro F1, then each cause's precision, each one's recall and each one's F1."""
    right, true, given = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = 2 * right / (true + given).clip(1)
    overall = [right.sum() / true.sum(), f1[true + given > 0].mean()]
    return np.concatenate([overall, right / given.clip(1), right / true.clip(1), f1])
