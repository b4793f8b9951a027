"""A file as people save it gives the clean file's events, or a message that says what to do."""

import gzip
import io
import json
from datetime import datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as parquet
import pytest
from reading import bad_rows, history, pick, sent, write

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import text

CLEAN = """\
subscriber_id,time,duration_s,fee,outcome
0071,2024-03-14T10:00:00Z,1200,1234.5,completed
0072,2024-03-15T11:30:05Z,3,0.25,dropped
"""
HEADER, FIRST, SECOND = CLEAN.splitlines()
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200").replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN.replace("1234,5", "1\u00a0234,50 €"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("1234.5", '"$1,234.50"'),
    "clock durations": CLEAN.replace("1200", "0:20:00").replace(",3,", ",3 s,"),
    "capitals": CLEAN.upper(),
    "words": CLEAN.replace(HEADER, "Subscriber ID , Time,Duration (s),Fee,Outcome"),
    "quoted and spaced": "\n".join(", ".join(f'"{c}"' for c in row.split(",")) for row in CLEAN.splitlines()),
    "titles": "Calls, March\nExported:,2024-04-01\n\n" + CLEAN,
    "padded title": "Calls,,,,\n,,,,\n" + CLEAN + ",,,,\n",
    "excel's hint": "sep=;\n" + GERMAN,
    "empty rows": f"{HEADER}\n\n{FIRST}\n   \n{SECOND}\n\n",
    "trailing separators": f"{HEADER}\n{FIRST},\n{SECOND},\n",
    "joined files": f"{HEADER}\n{SECOND}\n\ufeff{HEADER}\n{FIRST}\n",
    "protected zeros": CLEAN.replace("0071", '"=""0071"""'),
    "call date and call time": CLEAN.replace("time", "Call Date,Call Time").replace("T1", ",1"),
    "date and time apart": CLEAN.replace("time", "date,time").replace("T", ","),
}


@pytest.fixture
def clean(tmp_path):
    events = sent(write(tmp_path, "clean/cdr.csv", CLEAN))
    assert pick(events, "subscriber_id", "duration_s", "fee") == [("0071", 1200, 1234.5), ("0072", 3, 0.25)]
    return events


@pytest.mark.parametrize("form", SAVED)
def test_saved_text_gives_the_clean_events_and_ids(tmp_path, clean, form):
    path = write(tmp_path, "cdr.csv", SAVED[form])
    assert sent(path) == clean
    assert history(path).bad_rows == 0


def test_every_container_gives_the_same_events(tmp_path, clean):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"subscriber_id": str})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "b.json", orient="records", indent=2)
    frame.to_excel(tmp_path / "c.XLSX", startrow=2, startcol=1, index=False)
    (tmp_path / "d.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    typed = frame.assign(time=pd.to_datetime(frame["time"]).dt.tz_convert("Asia/Tokyo"))
    typed.astype({"outcome": "category", "fee": "float32"}).to_parquet(tmp_path / "e.parquet")
    parquet.write_table(pa.table(typed.assign(fee=[Decimal("1234.50"), Decimal("0.25")])), tmp_path / "f.parquet")
    for path in tmp_path.glob("?.*"):
        assert sent(path) == clean, path.name


@pytest.mark.parametrize(
    "spelling",
    [
        *("2024-03-14 15:05:09", "2024-03-14T14:05:09Z", "2024-03-14 19:35:09+05:30", "2024-03-14T09:05:09-0500"),
        *("2024/3/14 15:05:09", "14/03/2024 15:05:09", "14.03.2024 15:05:09", "3/14/2024 3:05:09 PM"),
        *("3/14/24 15:05:09", "14-MAR-24 03.05.09.000000 PM", "14 March 2024 15:05:09", "Mar 14, 2024 3:05:09 pm"),
        *("Thu, 14 Mar 2024 14:05:09 GMT", "Thu Mar 14 15:05:09 +0100 2024", "Thu Mar 14 15:05:09 2024"),
        *("2024年3月14日 15:05:09", "20240314150509", "20240314T140509Z", "240314160509+0200"),
        *("1710425109", "1710425109000", "1710425109000999", "1710425109.0004", "45365.62857638889"),
        *("2024-03-14 14:05:09 UTC", "2024-03-14T14:05:09.000999999Z", "14/Mar/2024:14:05:09 +0000"),
    ],
)
def test_spellings_of_one_moment(tmp_path, spelling):
    path = write(tmp_path, "cdr.csv", f'subscriber_id,time\n1,"{spelling}"\n')
    assert pick(sent(path, "Europe/Paris"), "time") == ["2024-03-14T14:05:09.000Z"]


@pytest.mark.parametrize(
    "wrong", ["2024-02-30 10:00", "2024-03-14 25:00", "240314150509", "0001/01/01", "soon", "3024-01-01"]
)
def test_what_is_no_time_is_a_bad_row(tmp_path, wrong):
    path = write(tmp_path, "cdr.csv", f"subscriber_id,time\n1,2024-03-14 10:00\n2,{wrong}\n")
    assert pick(sent(path, "Europe/Paris"), "subscriber_id") == ["1"]


def test_midnight_noon_and_changes_of_the_clock(tmp_path):
    times = ["1/31/2024 12:10 AM", "1/31/2024 12:10 PM", "3/31/2024 2:30 AM", "10/27/2024 2:30 AM"]
    path = write(tmp_path, "cdr.csv", "subscriber_id,time\n" + "".join(f"1,{time}\n" for time in times))
    in_utc = [time[5:16] for time in pick(sent(path, "Europe/Paris"), "time")]
    assert in_utc == ["01-30T23:10", "01-31T11:10", "03-31T01:00", "10-27T00:30"]


def test_a_time_needs_a_zone_and_a_date_does_not(tmp_path):
    path = write(tmp_path, "cdr.csv", "subscriber_id,time\n1,2024-03-14\n1,2024-03-14 10:00\n")
    with pytest.raises(ChurnwatchError, match=r"cdr.csv, line 3: '2024-03-14 10:00' .* no time zone.*--timezone"):
        history(path)
    assert pick(sent(path, "Asia/Tokyo", timezone="UTC"), "time")[1] == "2024-03-14T10:00:00.000Z"
    assert pick(sent(write(tmp_path, "cdr.csv", "user,date\n1,19970102\n")), "time") == ["1997-01-02T00:00:00.000Z"]


@pytest.mark.parametrize(("date", "order"), [("01/02/2024", "dmy"), ("02/01/2024", "mdy"), ("24-02-01", "ymd")])
def test_an_ambiguous_date_is_asked_about(tmp_path, date, order):
    path = write(tmp_path, "cdr.csv", f"subscriber_id,time\n\n1,{date}\n")
    with pytest.raises(ChurnwatchError, match=f"line 3: '{date}' .*--date-order"):
        history(path)
    assert pick(sent(path, date_order=order), "time") == ["2024-02-01T00:00:00.000Z"]


def test_the_last_row_of_a_file_can_settle_its_first(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 100)
    path = write(tmp_path, "cdr.csv", "user;time;fee\n" + "1;01/02/2024;1,250\n" * 50 + "1;13/02/2024;0,5\n")
    assert pick(sent(path), "time", "fee")[0] == ("2024-02-01T00:00:00.000Z", 1.25)


def test_an_ambiguous_number_is_asked_about(tmp_path):
    path = write(tmp_path, "cdr.csv", "user;time;fee\n1;2024-03-14;1.250\n")
    with pytest.raises(ChurnwatchError, match=r"line 2: '1.250' in fee .*--decimal"):
        history(path)
    assert [sent(path, decimal=mark)[0]["fee"] for mark in ".,"] == [1.25, 1250]


def test_a_stated_time_format(tmp_path):
    path = write(tmp_path, "cdr.csv", "user,time\n1,240314150509\n")
    assert pick(sent(path, "UTC", time_format="%y%m%d%H%M%S"), "time") == ["2024-03-14T15:05:09.000Z"]


@pytest.mark.parametrize(("encoding", "line"), [("gbk", 3), ("utf-16", 1)])
def test_another_encoding_must_be_named(tmp_path, encoding, line):
    path = write(tmp_path, "tickets.csv", "user,time,text\n1,2024-03-14,ok\n2,2024-03-15,信号很差\n", encoding)
    with pytest.raises(ChurnwatchError, match=f"tickets.csv, line {line}: this is not utf-8.*--encoding"):
        history(path)
    assert pick(sent(path, encoding=encoding), "text") == ["ok", "信号很差"]


@pytest.mark.parametrize("block", [20, 70, 10**6])
def test_a_bad_row_costs_only_itself_and_keeps_its_line(tmp_path, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    rows = ['1,2024-03-14,"two\nlines, ""quoted"""', '2,2024-03-14,"never closed', "3,2024-03-14,fine", "4,2024-03-14"]
    rows += ['5,2024-03-14,"a, b"', ",2024-03-14,nobody", '7,2024-03-14,a 5" screen', "4.4771E+11,2024-03-14,rounded"]
    path = write(tmp_path, "tickets.csv", "user,time,text\n" + "\n".join(rows))
    events = sent(path, bad_rows=str(tmp_path / "out"))
    assert pick(events, "text") == ['two\nlines, "quoted"', "fine", "a, b", 'a 5" screen']
    bad = bad_rows(tmp_path / "out")
    assert pick(bad, "line") == [4, 6, 8, 10]
    assert bad[2] == {"file": str(path), "line": 8, "reason": "user is empty", "row": bad[2]["row"]}
    assert bad[2]["row"] == {"time": "2024-03-14", "text": "nobody"}


@pytest.mark.parametrize("block", [150, 10**6])
def test_bad_json_costs_only_itself(tmp_path, monkeypatch, block):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    good = {"event_id": "a", "subscriber_id": "1", "time": "2024-03-14T10:00:00Z", "duration_s": 5}
    wrong = [{"duration_s": "long"}, {"duration_s": -1}, {"duration_s": True}, {"time": "2099-01-01T00:00:00Z"}]
    wrong += [{"subscriber_id": {"a": 1}}, {"subscriber_id": "x" * 257}, {"service": "fax"}, {"bytes": 10**30}]
    lines = [*(json.dumps(good | change) for change in wrong), '{"event_id": "cut', "[1]", "null", "{}"]
    lines.append(json.dumps(good | {"peer": "\udc00"}))
    path = write(tmp_path, "cdr.jsonl", "".join(f"{json.dumps(good)}\n" * 3 + f"{line}\n" for line in lines))
    events = sent(path, bad_rows=str(tmp_path / "out"))
    assert pick(events, "duration_s") == [5] * 3 * len(lines)
    assert pick(bad_rows(tmp_path / "out"), "line") == list(range(4, 4 * len(lines) + 1, 4))


def test_our_own_json_ignores_unknown_fields_as_the_worker_does(tmp_path):
    event = {"event_id": "a", "subscriber_id": "1", "time": "2024-03-14T10:00:00.000Z"}
    assert sent(write(tmp_path, "cdr.jsonl", [event | {"cost": "high", "duration": 5}])) == [event]


def test_parquets_rarer_types(tmp_path):
    columns = {"user": pa.array(["007", ""], pa.string_view()), "time": pa.array([1710425109] * 2, pa.timestamp("s"))}
    columns |= {"duration": pa.array([1500] * 2, pa.duration("ms")), "fee": pa.array([1.5] * 2).cast(pa.float16())}
    parquet.write_table(pa.table(columns), path := tmp_path / "cdr.parquet")
    events = sent(path, "Europe/Paris")
    assert pick(events, "subscriber_id", "time", "duration_s", "fee") == [("007", "2024-03-14T13:05:09.000Z", 1.5, 1.5)]


def test_bad_rows_are_reported_and_written_outside_the_source(tmp_path, capsys):
    write(tmp_path, "cdr.csv", CLEAN + "0073,never,1,1,completed\n")
    assert history(tmp_path).bad_rows == 1
    assert "Bad rows: 1 of 3" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["cdr.csv"]
    with pytest.raises(ChurnwatchError, match="would overwrite"):
        history(tmp_path, bad_rows=str(tmp_path / "cdr.csv"))


def test_a_mostly_bad_file_is_an_error_that_names_the_cause(tmp_path):
    write(tmp_path, "calls-1.csv", "user,time,direction\n" + "1,2024-03-14,out\n" * 100)
    write(tmp_path, "calls-2.csv", "user,time,direction\n" + "1,2024-03-15,sortant\n" * 10)
    with pytest.raises(ChurnwatchError, match=r"calls-2.csv, line 2: direction .*'sortant'.*--value.*10 of 10"):
        history(tmp_path)


@pytest.mark.parametrize("name", ["cdr.csv.gz", "cdr.parquet", "cdr.xlsx", "cdr.json"])
def test_a_file_that_was_cut_short_is_an_error(tmp_path, name):
    cut = b'[\n{"user": 1, "time": "2024-03-14"},' if "json" in name else gzip.compress(CLEAN.encode())[:-12]
    (tmp_path / name).write_bytes(cut)
    with pytest.raises(ChurnwatchError, match=name):
        history(tmp_path)


def test_a_workbook_with_typed_cells_and_several_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes about this export"])
    for title in ("March", "April"):
        sheet = book.create_sheet(title)
        for row in (["Customer ID", "Created", "Description"], [447700900123, datetime(2024, 3, 14, 9, 30), title]):
            sheet.append(row)
    book.save(path := tmp_path / "export.xlsx")
    with pytest.raises(ChurnwatchError, match=r"--sheet: .*March, April"):
        history(path, "UTC")
    events = sent(path, "UTC", sheet="april")
    assert pick(events, "subscriber_id", "time", "text") == [("447700900123", "2024-03-14T09:30:00.000Z", "April")]
