"""Labelled tickets for training, from a table or a history, and their split into folds."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.cell_status import HANDSET, CellStatus
from churnwatch.features.complaint_columns import joined_text, text_column
from churnwatch.features.complaint_flags import TABLE_COLUMNS, table_flags, ticket_flags
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Kind
from churnwatch.features.files import History, read_table
from churnwatch.features.schema import Ticket
from churnwatch.features.settings import Settings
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
        texts, flags = [texts[row] for row in rows], flags[rows]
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


def read_tickets(path: Path, settings: Settings, text: Sequence[str], label: str, note: Progress) -> LabelledTickets:
    status = CellStatus.read(settings.cell_status, settings.timezone) if settings.cell_status else None
    if path.is_dir():
        if tuple(text) != ("text",) or label != "cause":
            raise ChurnwatchError(
                "--text and --label name the columns of one file. Give the file of tickets in place of its folder, "
                "or map its columns with --column text=NAME --column cause=NAME."
            )
        tickets, profiles = _history_tickets(History(path, settings), path)
        texts, causes = [ticket.text for ticket in tickets], [ticket.cause or "" for ticket in tickets]
        given, flags = ticket_flags(tickets, None, None), ticket_flags(tickets, profiles, status)
    else:
        frame = read_table(path, settings, text=(*text, label, *TABLE_COLUMNS))
        _check_columns(frame, path, text, label)
        texts, causes = joined_text(frame, text), text_column(frame, label)
        given, flags = table_flags(frame, None, None), table_flags(frame, status, settings.timezone)
    if status:
        filled = (np.isnan(given) & ~np.isnan(flags)).any(axis=1)
        note(f"The cell-status table gave flags to {filled.sum():,} of {len(texts):,} tickets.")
    return LabelledTickets.of(texts, flags, causes, note)


def _check_columns(frame: pd.DataFrame, path: Path, text: Sequence[str], label: str) -> None:
    for flag, name in [*(("--text", name) for name in text), ("--label", label)]:
        if name not in frame:
            found = ", ".join(map(str, frame.columns[:30])) or "none"
            raise ChurnwatchError(
                f"{path} has no column `{name}`. Name the right one with {flag}. Its columns: {found}."
            )
    if label in text:
        raise ChurnwatchError(f"`{label}` is given as both --text and --label, so the model would read the answer.")


def _history_tickets(history: History, path: Path) -> tuple[list[Ticket], list[dict[str, Any]]]:
    """Each ticket once, with the handset as it was known then, and none of a subscriber who was later erased."""
    if "tickets" not in history.topics:
        raise ChurnwatchError(f"{path} holds no tickets. Give a folder with a tickets file, or the file itself.")
    handsets: dict[str, Any] = {}
    left: set[str] = set()
    by_subscriber: dict[str, dict[str, tuple[Ticket, dict[str, Any]]]] = {}
    for events in history.events():
        events = events[events.records["kind"] >= Kind.TICKET]
        for kind, who, event in zip(
            events.records["kind"].tolist(), events.subscriber_ids, events.details, strict=True
        ):
            if kind == Kind.TICKET:
                known = by_subscriber.setdefault(who, {})
                first, profile = known.setdefault(event.event_id, (event, {HANDSET: handsets.get(who)}))
                if event.cause and event is not first:  # a ticket sent again once its cause was found
                    known[event.event_id] = (msgspec.structs.replace(first, cause=event.cause), profile)
                continue
            if kind == Kind.ERASE or (kind == Kind.ACTIVATED and who in left):
                handsets.pop(who, None)
                left.discard(who)
            if kind == Kind.ERASE:
                by_subscriber.pop(who, None)
            elif kind == Kind.CHURNED:
                left.add(who)
            elif HANDSET in (event.attributes or {}):
                handsets[who] = event.attributes[HANDSET]
    pairs = [pair for known in by_subscriber.values() for pair in known.values()]
    return [ticket for ticket, _ in pairs], [profile for _, profile in pairs]


def _unify_spelling(causes: Sequence[str], note: Progress) -> list[str]:
    """`Billing` and `billing ` are one cause, under its commonest spelling."""
    commonest: dict[str, str] = {}
    spelling = {}
    for cause, _ in Counter(causes).most_common():
        tidy = unicodedata.normalize("NFC", " ".join(cause.split()))
        spelling[cause] = commonest.setdefault(normalise(tidy), tidy)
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
