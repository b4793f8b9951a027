import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from complaint_tickets import NOON, VAGUE, ticket, ticket_table, train
from hypothesis import given, settings
from hypothesis import strategies as st

from churnwatch.features.cell_status import CellStatus, WatchedCellStatus
from churnwatch.features.complaint_flags import ticket_flags
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TICKET_FLAGS
from churnwatch.features.settings import Settings
from churnwatch.stream.complaint_model import ComplaintModel
from churnwatch.training.complaint_sources import read_tickets

FAULT, MISMATCH = TICKET_FLAGS.index("cell_fault"), TICKET_FLAGS.index("handset_mismatch")
TABLE = """cell_id,time,until,cell_fault,technology
007,,,no,LTE
007,2025-03-14T11:00Z,2025-03-14T13:00Z,yes,
7,,,no,5g
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "cells.csv").write_text(TABLE)
    return tmp_path / "cells.csv"


def looked_up(status, flag, tickets, profiles=None):
    return [None if np.isnan(value) else bool(value) for value in ticket_flags(tickets, profiles, status)[:, flag]]


def hour(number):
    return None if number is None else NOON + timedelta(hours=number)


cells = st.sampled_from("ab")
rows = st.tuples(cells, st.none() | st.integers(0, 8), st.none() | st.integers(0, 8), st.none() | st.booleans())


@settings(deadline=None, max_examples=150)
@given(st.lists(rows, min_size=1, max_size=14))
def test_the_row_that_began_last_wins(drawn):
    spans = [(cell, begin, None if span is None else (begin or 0) + span, fault) for cell, begin, span, fault in drawn]
    written = [(cell, hour(begin), hour(end), fault) for cell, begin, end, fault in spans]
    status = CellStatus(pd.DataFrame(written, columns=["cell_id", "time", "until", "cell_fault"]))

    def plainly(cell, at):
        found = None
        for name, begin, end, fault in sorted(spans, key=lambda row: -9 if row[1] is None else row[1]):
            if name == cell and fault is not None and (begin is None or begin <= at) and (end is None or at < end):
                found = fault
        return found

    asked = [(cell, at) for cell in "abc" for at in range(-1, 18)]
    tickets = [ticket("", cell_id=cell, time=hour(at)) for cell, at in asked]
    assert looked_up(status, FAULT, tickets) == [plainly(*question) for question in asked]


def test_a_tickets_own_flag_stands_and_leading_zeros_count(table):
    tickets = [ticket("", cell_id="007"), ticket("", cell_id="007", cell_fault=False), ticket("", cell_id="7")]
    assert looked_up(CellStatus.read(table), FAULT, [*tickets, ticket("")]) == [True, False, False, None]


def test_a_handset_older_than_the_cell_is_a_mismatch(table):
    profiles = [{"handset": handset} for handset in ("3G", "4g", "GSM/NR", 3, "Pixel 3")] + [{}, None]
    found = looked_up(CellStatus.read(table), MISMATCH, [ticket("", cell_id="007")] * 7, profiles)
    assert found == [True, False, False, True, None, None, None]


def test_a_spreadsheets_table_in_local_time(table):
    table.write_text("Cell;Start;End;Cell Fault\r\n007;14/03/2025 19:30;14/03/2025 20:30;TRUE\r\n", "utf-8-sig")
    tickets = [ticket("", cell_id="007", time=hour(at)) for at in (-1, 0, 1)]
    assert looked_up(CellStatus.read(table, "Asia/Shanghai"), FAULT, tickets) == [None, True, None]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("site,cell_fault\n1,yes\n", "needs `cell_id`.*Its columns: site, cell_fault"),
        ("cell_id,cell_fault\n1,yes\n,no\n", "Row 2 has no `cell_id`"),
        ("cell_id,technology\n1,fast\n", "Row 1 has a `technology`"),
        ("cell_id,time,hotspot\n1,soon,1\n", "row 1, time is not a date or time: 'soon'"),
        ("cell_id,time,hotspot\n1,2025-03-14 09:00,1\n", "no time zone"),
        ("cell_id,time,until,hotspot\n1,2025-03-14,2025-03-13,1\n", "`until` before its `time`"),
        ("cell_id,time,cleared,cell_fault\n1,2025-03-14,2025-03-15,1\n", "`cleared` holds dates. Rename it `until`"),
    ],
)
def test_a_bad_table_is_refused(table, content, message):
    table.write_text(content)
    with pytest.raises(ChurnwatchError, match=message):
        CellStatus.read(table)


def test_a_replaced_table_is_used_and_a_broken_one_is_not(complaint_bundles, table, caplog):
    model = ComplaintModel(complaint_bundles["auto"], str(table))

    def cause():
        return model.classify([ticket(VAGUE, cell_id="007")], [{"handset": "4g"}])[0].cause

    assert cause() == "network"
    table.with_name("new").write_text("cell_id,cell_fault,technology\n007,no,5g\n")
    table.with_name("new").replace(table)
    assert cause() == "handset"
    table.write_text("cell_id,cell_fault\n007,perhaps\n")
    assert cause() == cause() == "handset"
    assert caplog.text.count("stays in use") == 1
    table.unlink()
    assert cause() == "handset"
    table.write_text("cell_id,cell_fault,technology\n007,no,4g\n")
    assert cause() == "billing"


def test_a_header_alone_clears_the_table_and_an_empty_file_does_not(table):
    watched = WatchedCellStatus(table)
    for content, fault in (("", True), ("cell_id,cell_fault\n", None)):
        table.write_text(content)
        assert looked_up(watched.current(), FAULT, [ticket("", cell_id="007")]) == [fault]


def test_training_learns_from_looked_up_flags(table, tmp_path):
    frame = ticket_table()
    frame = frame[["text", "cause"]].assign(
        cell_id=np.where(frame.cell_fault, "007", "7"), time=NOON, handset=np.where(frame.handset_mismatch, "3g", "5g")
    )
    bundle = train(frame, tmp_path, Settings(cell_status=str(table)))
    assert bundle.manifest.training["accuracy"]["value"] > 0.97
    assert (ComplaintModel(bundle, table).score_table(frame).cause == frame.cause).all()


def test_a_history_gives_the_handset_as_it_was_and_forgets_the_erased(table, tmp_path):
    def event(number, who, at, **fields):
        return json.dumps({"event_id": str(number), "subscriber_id": who, "time": hour(at).isoformat(), **fields})

    accounts = [
        event(1, "a", 0, kind="profile", attributes={"handset": "3g"}),
        event(2, "a", 6, kind="profile", attributes={"handset": "5g"}),
        event(3, "gone", 20, kind="erase"),
    ]
    tickets = [event(at, "a", at, text=f"at {at}", cell_id="7", cause="xy"[at > 6]) for at in range(1, 12) if at != 6]
    tickets += [tickets[0], event(1, "gone", 2, text="private", cause="x")]
    (history := tmp_path / "history").mkdir()
    (history / "accounts.jsonl").write_text("\n".join(accounts))
    (history / "tickets.jsonl").write_text("\n".join(tickets))
    found = read_tickets(history, Settings(cell_status=str(table)), ["text"], "cause", print)
    assert found.texts == [f"at {at}" for at in range(1, 12) if at != 6]
    assert found.flags[:, MISMATCH].tolist() == [1] * 5 + [0] * 5
