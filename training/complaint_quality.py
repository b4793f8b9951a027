"""What out-of-fold probabilities say of a complaint model. It goes into the manifest and the report."""

from collections.abc import Mapping

import msgspec
import numpy as np

from churnwatch.features.complaint_graph import ComplaintServing, choose_causes, lacks_evidence
from churnwatch.training.complaint_calibration import Floats, Labels, confusion_of, figures_of, fit_emphasis
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.metrics import Estimate, bootstrap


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
            f"{self.tickets:,} tickets, {len(self.by_cause)} causes.",
            f"Accuracy {self.accuracy}, macro F1 {self.macro_f1}.",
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
    confusion = confusion_of(labels, chosen, size)

    # Copies of one text rise and fall together, so the bootstrap draws wordings and not tickets.
    accuracy, macro_f1, *others = bootstrap(
        lambda weights: figures_of(confusion_of(labels, chosen, size, weights)), np.ones(len(labels)), tickets.groups
    )

    tenths = np.array_split(np.argsort(confidence, kind="stable"), min(10, max(1, len(labels) // 30)))
    counts = np.bincount(labels).tolist()
    return ComplaintQuality(
        tickets=len(tickets),
        wordings=len(np.unique(tickets.groups)),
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
    accuracy, macro_f1 = figures_of(confusion_of(labels, chosen, probabilities.shape[1]))[:2].tolist()
    log_loss = -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-15)).mean()
    return Candidate(name, round(accuracy, 4), round(macro_f1, 4), round(float(log_loss), 4))
