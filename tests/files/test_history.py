"""Order, ids, and agreement with what the worker decodes."""

import random
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import history, pick, sent, write

from churnwatch.features.decode import decode
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import Events
from churnwatch.features.files import containers, ordering, text
from churnwatch.features.schema import MAX_BYTES, MAX_DURATION_S, MAX_MONEY, TOPICS


@pytest.fixture
def tiny_pieces(monkeypatch):
    for name, rows in {"RUN_ROWS": 90, "BLOCK_ROWS": 7, "BATCH_ROWS": 40}.items():
        monkeypatch.setattr(ordering, name, rows)
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 2000)


labels = st.text(st.characters(exclude_categories=["Cs"]), max_size=6).map(lambda middle: f"0{middle}x")
times = st.datetimes(datetime(1970, 1, 2), datetime(2025, 1, 1), timezones=st.just(UTC))
times = times.map(lambda time: time.replace(microsecond=time.microsecond // 1000 * 1000))
money = st.floats(-MAX_MONEY, MAX_MONEY)


def records(required, **optional):
    required |= {"event_id": labels, "subscriber_id": labels, "time": times}
    optional = {name: st.none() | value for name, value in (optional | {"received_at": times}).items()}
    return st.lists(st.fixed_dictionaries(required, optional=optional), min_size=1, max_size=8)


def one_of(words):
    return st.sampled_from(words.split())


@settings(max_examples=60, deadline=None)
@given(
    cdr=records(
        {},
        service=one_of("voice sms data"),
        direction=one_of("in out"),
        outcome=one_of("completed dropped failed missed"),
        call_type=one_of("local long_distance international roaming"),
        duration_s=st.floats(0, MAX_DURATION_S),
        fee=money,
        bytes=st.integers(0, MAX_BYTES),
        cell_id=labels,
        partial=st.booleans(),
        drops_unknown=st.booleans(),
    ),
    tickets=records({"text": labels}, hotspot=st.booleans(), cause=labels),
    accounts=records(
        {"kind": one_of("activated fee recharge profile contacted churned erase"), "amount": money},
        do_not_contact=st.booleans(),
        attributes=st.dictionaries(labels, st.none() | st.booleans() | st.integers(-9, 9) | labels, max_size=3),
    ),
)
def test_a_file_its_json_and_the_original_records_decode_alike(cdr, tickets, accounts):
    with tempfile.TemporaryDirectory() as folder:
        originals = {"cdr": cdr, "tickets": tickets, "accounts": accounts}
        originals = {topic: list(map(msgspec.json.encode, rows)) for topic, rows in originals.items()}
        for topic, lines in originals.items():
            Path(folder, f"{topic}.jsonl").write_bytes(b"\n".join(lines))
        read = history(folder)
    events = Events.concat(list(read.events()))
    messages = [message for batch in read.messages() for message in batch]
    assert [(TOPICS[t], who) for t, who in zip(events.records["topic"], events.subscriber_ids, strict=True)] == [
        message[:2] for message in messages
    ]
    for number, topic in enumerate(TOPICS):
        mine = events[events.records["topic"] == number]
        lines = mine.records["position"]
        for values in ([v for t, _, v in messages if t == topic], [originals[topic][line - 1] for line in lines]):
            decoded, refused = decode(topic, values, lines)
            assert not refused and len(decoded) == len(originals[topic])
            assert decoded.records.tolist() == mine.records.tolist()
            assert list(decoded.subscriber_ids) == list(mine.subscriber_ids)
            assert list(decoded.details) == list(mine.details)


def test_any_row_order_comes_out_by_arrival_then_topic_file_and_row(tmp_path, tiny_pieces):
    chance, expected = random.Random(0), []
    for name in ("accounts", "cdr-1", "cdr-2", "tickets"):
        rows = []
        for row in range(300):
            second, delay = 1_700_000_000 + chance.randrange(30), chance.choice([None, None, 5])
            event = {"event_id": f"{name}/{row}", "subscriber_id": "1", "time": second, "text": "x", "kind": "churned"}
            rows.append(event | {"received_at": delay and second + delay})
            expected.append((second + (delay or 0), TOPICS.index(name.split("-")[0]), name, row))
        write(tmp_path, f"{name}.jsonl", rows)
    assert pick(sent(tmp_path), "event_id") == [f"{name}/{row}" for *_, name, row in sorted(expected)]

    read = history(tmp_path)
    for path in tmp_path.iterdir():
        path.unlink()
    first, again = list(read.events()), list(read.events())
    assert max(map(len, first)) <= 40
    assert np.array_equal(Events.concat(first).records, Events.concat(again).records)
    assert Events.concat(first).records["position"].tolist() == [row + 1 for *_, row in sorted(expected)]
    assert (read.topics, read.count, read.first_ms) == (TOPICS, 1200, 1_700_000_000_000)
    assert sum(map(len, read.events(["tickets"]))) == 300


def test_memory_does_not_follow_the_events(tmp_path, monkeypatch):
    for name, rows in {"RUN_ROWS": 10_000, "BLOCK_ROWS": 100, "BATCH_ROWS": 10_000}.items():
        monkeypatch.setattr(ordering, name, rows)
    monkeypatch.setattr(containers, "_PARQUET_ROWS", 5000)
    add, held = ordering.Sorter.add, []

    def add_and_weigh(*arguments):
        held.append(pa.total_allocated_bytes())
        add(*arguments)

    monkeypatch.setattr(ordering.Sorter, "add", add_and_weigh)
    peaks = []
    for count in (30_000, 300_000):
        times = np.random.default_rng(0).integers(1_600_000_000, 1_700_000_000, count)
        pd.DataFrame({"user": times % 100, "time": times}).to_parquet(tmp_path / "cdr.parquet", row_group_size=10_000)
        before, held[:] = pa.total_allocated_bytes(), []
        held += [pa.total_allocated_bytes() for _ in history(tmp_path).events()]
        peaks.append(max(held) - before)
    assert peaks[1] < 2 * peaks[0]


def test_identical_rows_stay_apart_and_a_resent_file_repeats_its_ids(tmp_path, tiny_pieces):
    rows = [f"{who},2024-03-{day},5\n" for who in "12" for day in (14, 15)] * 100
    ids = pick(sent(write(tmp_path, "a/recharges.csv", "user,date,amount\n" + "".join(rows))), "event_id")
    assert len(set(ids)) == 400
    random.Random(0).shuffle(rows)
    write(tmp_path, "a/recharges-again.csv", "user;date;amount\n" + "".join(rows).replace(",", ";"))
    assert sorted(pick(sent(tmp_path), "event_id")) == sorted(ids * 2)


def test_a_sample_keeps_whole_subscribers_in_every_file(tmp_path):
    write(tmp_path, "cdr.csv", "user,time\n" + "".join(f"{who},2024-03-14\n" for who in range(2000)))
    write(tmp_path, "tickets.csv", "user,time,text\n" + "".join(f"{who},2024-03-14,x\n" for who in range(2000)))
    tenth, half = (pick(sent(tmp_path, sample=share), "subscriber_id") for share in ("10%", 0.5))
    assert len(tenth) == 2 * len(set(tenth)) and 160 < len(set(tenth)) < 240
    assert set(tenth) < set(half)


def test_a_folder_is_sorted_out_by_names_and_columns(tmp_path, capsys):
    write(tmp_path, "2024-03-14.csv", "msisdn,start,duration\n1,2024-03-14,60\n")
    write(tmp_path, "sms/part-0.csv", "msisdn,start\n1,2024-03-15\n")
    write(tmp_path, "Complaints 2024.csv", "msisdn,created,description\n1,2024-03-16,no signal\n")
    write(tmp_path, "top-ups.csv", "msisdn,date,amount\n1,2024-03-17,10\n")
    write(tmp_path, "alerts.jsonl", [{"subscriber_id": "1", "time": "2024-03-14T00:00:00Z", "trigger": "event"}])
    for name in ("README.md", "cdr.csv.part", "_SUCCESS", ".hidden.csv", "report.html"):
        write(tmp_path, name, "not,events\n")
    assert pick(sent(tmp_path), "duration_s", "service", "text", "kind") == [
        (60, None, None, None),
        (None, "sms", None, None),
        (None, None, "no signal", None),
        (None, None, None, "recharge"),
    ]
    assert pick(sent(tmp_path), "drops_unknown") == [True, None, None, None]
    assert "alerts.jsonl, report.html" in capsys.readouterr().err
    assert history(tmp_path / "*ups.csv").topics == ("accounts",)
    assert history(tmp_path, pattern="2024*").topics == ("cdr",)


def test_columns_values_units_and_constants_for_each_topic(tmp_path):
    rows = "Who,Day,Clock,Type,Min,Cents\n7,2024-03-14,10:00,V,1.5,30\n7,2024-03-14,11:00,TEST,1,0\n"
    write(tmp_path, "usage.csv", rows)
    write(tmp_path, "crm.jsonl", [{"who": {"ids": [7]}, "at": 1710500000, "body": "slow", "plan": "gold"}])
    cdr = {
        "pattern": "usage*",
        "columns": {"subscriber_id": "who", "time": "Day+Clock", "service": "type", "duration_min": "Min"},
        "values": {"service": {"v": "voice", "*": "skip"}},
        "set": {"call_type": "roaming"},
    }
    tickets = {"pattern": "crm*", "columns": {"subscriber_id": "who.ids.0", "time": "at", "text": "note|body"}}
    events = sent(tmp_path, "UTC", cdr=cdr, tickets=tickets, columns={"fee_cents": "Cents"})
    assert pick(events, "subscriber_id", "time", "duration_s", "fee", "call_type", "text") == [
        ("7", "2024-03-14T10:00:00.000Z", 90, 0.3, "roaming", None),
        ("7", "2024-03-15T10:53:20.000Z", None, None, None, "slow"),
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"fee": "chrage"}, "no column 'chrage'"), ({"time": "strat"}, "under 'strat'"), ({"fees": "x"}, "mean fee")],
)
def test_a_misspelt_mapping_is_an_error(tmp_path, columns, message):
    with pytest.raises(ChurnwatchError, match=message):
        history(write(tmp_path, "cdr.csv", "user,date,price\n1,2024-03-14,2\n"), columns=columns)


def test_a_handsets_log_without_a_header(tmp_path):
    rows = [f"0761,0743,{way},9,Wed Sep 15 19:17:44 +0100 2010\n" for way in ("Incoming", "Outgoing", "Missed")]
    path = write(tmp_path, "log.csv", "".join(rows))
    with pytest.raises(ChurnwatchError, match="--header"):
        history(path)
    events = sent(path, header=["user", "other", "direction", "seconds", "time"])
    assert pick(events, "direction", "outcome", "drops_unknown") == [
        ("in", None, True),
        ("out", None, True),
        ("in", "missed", True),
    ]


def test_profiles_from_columns_and_from_parquet_structs(tmp_path):
    rows = "user,date,attributes.plan,Age,attributes.zip\n1,2024-03-14,gold,41,01234\n"
    from_columns = sent(
        write(tmp_path, "accounts.csv", rows), set={"kind": "profile"}, columns={"attributes.age": "Age"}
    )
    assert pick(from_columns, "attributes") == [{"plan": "gold", "age": 41, "zip": "01234"}]
    attributes = [{"plan": "gold"}, {"age": 41}, None]
    frame = pd.DataFrame({"user": "1", "date": "2024-03-14", "kind": "profile", "attributes": attributes})
    frame.to_parquet(tmp_path / "accounts.parquet")
    assert pick(sent(tmp_path / "accounts.parquet"), "attributes") == attributes


def test_one_number_in_several_forms_is_one_subscriber(tmp_path):
    forms = ["07911 123456", "+447911123456", "447911123456", "00447911123456", "07911123456", "1001", "AC-0042"]
    path = write(tmp_path, "cdr.csv", "msisdn,time\n" + "".join(f"{form},2024-03-14\n" for form in forms))
    with pytest.raises(ChurnwatchError, match=r"look like one subscriber.*--country"):
        history(path)
    assert pick(sent(path, country="gb"), "subscriber_id") == ["+447911123456"] * 5 + ["1001", "AC-0042"]


@pytest.mark.parametrize("rule", ["+447911*", "07911??????", "@"])
def test_a_call_between_two_subscribers_counts_for_both(tmp_path, rule):
    ann, bob, other = "+447911000001", "+447911000002", "+442079460000"
    rule += str(write(tmp_path, "ours", f"07911 000001\n{bob}\n")) if rule == "@" else ""
    calls = [("07911000001", bob), (other, ann), (other, "999"), (ann, ann)]
    path = write(tmp_path, "cdr.csv", "caller,callee,time,fee\n" + "".join(f"{a},{b},2024-03-14,1\n" for a, b in calls))
    with pytest.raises(ChurnwatchError, match="--subscribers"):
        history(path)
    events = sent(path, country="GB", subscribers=[rule])
    assert pick(events, "subscriber_id", "direction", "fee") == [
        (ann, "out", 1),
        (bob, "in", None),
        (ann, "in", None),
        (ann, "out", 1),
    ]
