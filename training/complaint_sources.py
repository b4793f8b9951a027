"""Reads labelled tickets from a table or a history, with their flags as the worker would find them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from churnwatch.features.cell_status import HANDSET, CellStatus
from churnwatch.features.complaint_columns import column_names, find_column, joined_text, spellings, text_column
from churnwatch.features.complaint_flags import TABLE_COLUMNS, table_flags, ticket_flags
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Kind
from churnwatch.features.files import History, read_table
from churnwatch.features.schema import Ticket
from churnwatch.features.settings import Settings
from churnwatch.training.complaint_data import LabelledTickets
from churnwatch.training.leaderboard import Progress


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
        frame = read_table(path, settings, text=(*spellings(*text), label, *TABLE_COLUMNS))
        _check_columns(frame, path, text, label)
        texts, causes = joined_text(frame, text), text_column(frame, label)
        given, flags = table_flags(frame, None, settings), table_flags(frame, status, settings)
    if status:
        filled = (np.isnan(given) & ~np.isnan(flags)).any(axis=1)
        note(f"The cell-status table gave flags to {filled.sum():,} of {len(texts):,} tickets.")
    return LabelledTickets.of(texts, flags, causes, note)


def _check_columns(frame: pd.DataFrame, path: Path, text: Sequence[str], label: str) -> None:
    for flag, name in [*(("--text", name) for name in text), ("--label", label)]:
        if not find_column(frame, name):
            raise ChurnwatchError(
                f"{path} has no column `{name}`. Name the right one with {flag}. Its columns: {column_names(frame)}."
            )
    if find_column(frame, label) in [find_column(frame, name) for name in text]:
        raise ChurnwatchError(f"`{label}` is given as both --text and --label, so the model would read the answer.")


def _history_tickets(history: History, path: Path) -> tuple[list[Ticket], list[dict[str, Any]]]:
    """Each ticket once, with the handset as it was known then, and none of a subscriber who was later erased."""
    if "tickets" not in history.topics:
        raise ChurnwatchError(f"{path} holds no tickets. Give a folder with a tickets file, or the file itself.")
    handsets: dict[str, Any] = {}
    left: set[str] = set()
    by_subscriber: dict[str, dict[str, tuple[Ticket, dict[str, Any]]]] = {}
    for events in history.events(("accounts", "tickets")):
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
