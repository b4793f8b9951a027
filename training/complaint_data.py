"""Labelled tickets, checked and ready for training."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.cells import NO_VALUE
from churnwatch.features.text import normalise
from churnwatch.training.complaint_calibration import Flags, Labels
from churnwatch.training.leaderboard import Progress

MIN_TICKETS = 5  # of a cause: one for each fold
MAX_CAUSES = 200
MAX_CHARACTERS = 15_000_000


@dataclass(frozen=True)
class LabelledTickets:
    texts: list[str]
    flags: Flags
    labels: Labels  # indices in `causes`
    causes: tuple[str, ...]
    groups: Labels  # the same for tickets with the same wording

    @classmethod
    def of(cls, texts: Sequence[str], flags: Flags, causes: Sequence[str], note: Progress) -> Self:
        """Leave out what can't be learned from, and say so through `note`."""
        causes = _unify_spelling(causes, note)
        names = _learnable(Counter(causes), note)
        labels = pd.Index(names).get_indexer(pd.Index(causes))
        rows = np.flatnonzero(labels >= 0)
        texts, flags = [texts[row] for row in rows.tolist()], flags[rows]
        if not any(map(str.strip, texts)) and np.isnan(flags).all():
            raise ChurnwatchError("No labelled ticket has any text or flag to learn from. Check --text.")
        groups = pd.factorize(np.array([_wording(text) or row for row, text in enumerate(texts)], object))[0]
        return cls(texts, flags, labels[rows], names, groups)

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: NDArray[np.intp]) -> Self:
        texts = [self.texts[row] for row in rows]
        return type(self)(texts, self.flags[rows], self.labels[rows], self.causes, self.groups[rows])

    def at_most(self, count: int, note: Progress) -> Self:
        """The same share of each cause, but enough of a rare one to learn it."""
        count = min(count, MAX_CHARACTERS * len(self) // (1 + sum(map(len, self.texts))))
        if len(self) <= count:
            return self
        random = np.random.default_rng(0)
        by_cause = [np.flatnonzero(self.labels == label) for label in range(len(self.causes))]
        kept = [random.permutation(rows)[: max(4 * MIN_TICKETS, len(rows) * count // len(self))] for rows in by_cause]
        note(f"Training on a random {sum(map(len, kept)):,} of the {len(self):,} tickets, to bound time and memory.")
        return self[np.sort(np.concatenate(kept))]


def _unify_spelling(causes: Sequence[str], note: Progress) -> list[str]:
    """`Billing` and `billing.` are one cause, under its commonest spelling."""
    commonest: dict[str, str] = {}
    spelling = {}
    for cause, _ in Counter(causes).most_common():
        tidy = unicodedata.normalize("NFC", " ".join(cause.split()))
        tidy = "" if tidy.lower() in NO_VALUE - {"none"} else tidy  # `none` may well be a cause
        spelling[cause] = commonest.setdefault(normalise(tidy).rstrip(".。"), tidy)
        if spelling[cause] != tidy:
            note(f"The cause `{tidy}` is counted as `{spelling[cause]}`.")
    return [spelling[cause] for cause in causes]


def _learnable(counts: Counter[str], note: Progress) -> tuple[str, ...]:
    unlabelled = counts.pop("", 0)
    if not counts:
        raise ChurnwatchError(f"None of the {unlabelled:,} tickets has a cause, so there is nothing to learn.")
    if len(counts) == 1:
        raise ChurnwatchError(
            f"Every labelled ticket has the cause `{next(iter(counts))}`. Training needs at least two."
        )
    common = sorted(cause for cause, count in counts.items() if count >= MIN_TICKETS)
    rare = [(cause, count) for cause, count in counts.most_common() if count < MIN_TICKETS]
    listed = ", ".join(f"`{cause[:40]}` ({count})" for cause, count in rare[:8])
    listed += f" and {len(rare) - 8:,} more" if len(rare) > 8 else ""
    if len(common) < 2 or 2 * sum(count for _, count in rare) > counts.total():
        raise ChurnwatchError(
            f"Too few tickets of each cause: training needs two causes with at least {MIN_TICKETS} each, and most "
            f"tickets to have such a cause. Too rare: {listed}. Check --label, label more tickets or merge causes."
        )
    if len(common) > MAX_CAUSES:
        raise ChurnwatchError(f"There are {len(common):,} causes, and the limit is {MAX_CAUSES}. Check --label.")
    if unlabelled:
        note(f"Left out {unlabelled:,} tickets that have no cause.")
    if rare:
        note(f"Left out causes with under {MIN_TICKETS} tickets, which the model will never give: {listed}.")
    return tuple(common)


def _wording(text: str) -> str:
    """What is left without case, numbers, spaces and punctuation, so that copies of a template match."""
    return re.sub(r"[\W\d_]+", "", normalise(text))
