"""The HTML report of a complaint model."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from churnwatch.features.bundle import Bundle
from churnwatch.features.complaint_graph import ComplaintServing
from churnwatch.features.schema import TICKET_FLAGS
from churnwatch.features.text import normalise
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.complaint_export import FittedComplaints
from churnwatch.training.complaint_quality import ComplaintQuality
from churnwatch.training.report import Block, Caution, Figures, Matrix, Section, Table, write_report
from churnwatch.training.report_charts import Line, LineChart

# Pairs of Han characters, overlapping, or words of letters. No digits, so that no one's number is shown.
_WORDS = re.compile(r"(?=([\u3400-\u9fff]{2}))|([^\W\d_\u3400-\u9fff]{2,30})")
_MIN_TEXTS = 5  # a word in fewer different texts may be a name


def write_complaint_report(bundle: Bundle, model: FittedComplaints, tickets: LabelledTickets, out: Path) -> Path:
    manifest = bundle.manifest
    quality = msgspec.convert(manifest.training, ComplaintQuality)
    serving = msgspec.convert(manifest.serving, ComplaintServing)
    by_cause = [(each.cause, each.tickets, each.precision, each.recall, each.f1) for each in quality.by_cause]
    leaderboard = [msgspec.structs.astuple(entry) for entry in quality.leaderboard]
    sections = [
        Section("Quality", _summary(quality)),
        Section(
            "Causes",
            [
                Table(["cause", "tickets", "precision", "recall", "F1"], by_cause),
                Matrix(serving.causes, quality.confusion),
            ],
        ),
        Section("Confidence and review", _confidence(quality, serving.review_below)),
        Section("What the model reads", _evidence(model, tickets)),
        Section("Leaderboard", [Table(["model", "accuracy", "macro F1", "log loss"], leaderboard)]),
    ]
    subtitle = f"{manifest.method}, version {manifest.version}, trained on {manifest.created:%Y-%m-%d}"
    return write_report(out, "Complaint model", subtitle, sections)


def _summary(quality: ComplaintQuality) -> list[Block]:
    figures = {
        "Accuracy": f"{quality.accuracy:.1%}",
        "Macro F1": f"{quality.macro_f1}",
        "Always the commonest cause": f"{quality.commonest_share:.1%}",
        "Need review": f"{quality.review_share:.1%}",
        "Right, of the others": "n/a" if quality.accuracy_unreviewed is None else f"{quality.accuracy_unreviewed:.1%}",
    }
    method = (
        f"Measured on {quality.tickets:,} tickets with {quality.wordings:,} different texts. Each was classified by a "
        "model fitted without it or a copy of it. Brackets hold 95% intervals. The review threshold and the emphasis "
        "on rare causes were fitted on these same outputs, so expect slightly less on new tickets."
    )
    return [Figures(figures), method, *map(Caution, quality.notes)]


def _confidence(quality: ComplaintQuality, threshold: float) -> list[Block]:
    confidence, accuracy, counts = np.array(quality.calibration).T
    reviewed = (counts.cumsum() - counts) / counts.sum()
    of_the_rest = ((accuracy * counts)[::-1].cumsum() / counts[::-1].cumsum())[::-1]
    calibration = [Line("model", confidence, accuracy, dots=True), Line("ideal", [0, 1], [0, 1], dashed=True)]
    trade = [Line("model", reviewed, of_the_rest, dots=True)]
    return [
        f"A ticket needs review when its confidence is under {min(threshold, 1):.1%}, or it has no words and no flag.",
        LineChart("Calibration", "confidence", "share right", calibration, x_percent=True, y_percent=True),
        LineChart("What review buys", "share reviewed", "right, of the others", trade, x_percent=True, y_percent=True),
    ]


def _evidence(model: FittedComplaints, tickets: LabelledTickets) -> list[Block]:
    """Ask the model about one word, or one flag, at a time."""
    unknown = np.full((1, len(TICKET_FLAGS)), np.nan, np.float32)
    blank = model.predict_proba([""], unknown)
    blocks: list[Block] = []
    if words := _common_words(tickets.texts):
        lifts = model.predict_proba(words, unknown.repeat(len(words), axis=0)) - blank
        best = [[words[at] for at in np.argsort(-lift)[:10] if lift[at] > 0.01] for lift in lifts.T]
        rows = list(zip(tickets.causes, map(", ".join, best), strict=True))
        blocks.append(Table(["cause", "words"], rows, "Common words that most raise each cause on their own"))
    known = (~np.isnan(tickets.flags)).mean(axis=0)
    if not known.any():
        return [*blocks, "No ticket had a flag, so the model ignores flags."]
    raised = np.where(np.eye(len(TICKET_FLAGS)), np.float32(1), unknown)
    lifts = model.predict_proba([""] * len(raised), raised) - blank
    effects = [f"{tickets.causes[lift.argmax()]} ({lift.max():+.0%})" if lift.max() > 0.01 else "" for lift in lifts]
    flag_rows = list(zip(TICKET_FLAGS, (f"{share:.0%}" for share in known), effects, strict=True))
    return [*blocks, Table(["flag", "known for", "when raised, points to"], flag_rows, "Flags")]


def _common_words(texts: Sequence[str]) -> list[str]:
    counts: Counter[str] = Counter()
    for text in list(dict.fromkeys(texts))[:10_000]:
        counts.update(sorted({pair or word for pair, word in _WORDS.findall(normalise(text))}))
    return [word for word, count in counts.most_common(500) if count >= _MIN_TEXTS]
