"""Each switch's and ticket system's own format."""

import json

import pytest
from reading import bad_rows, history, pick, sent, write

from churnwatch.features.errors import ChurnwatchError

START, ANSWER, END = "2024-03-14 10:00:00", "2024-03-14 10:00:05", "2024-03-14 10:01:05"


def test_asterisk(tmp_path):
    def row(callee, disposition, extra):
        return (
            f'"","100","{callee}","phones","""Ann"" <100>","SIP/100-1","","Dial","SIP/{callee},10","{START}",'
            f'"{ANSWER}","{END}",65,60,"{disposition}","DOCUMENTATION"{extra}\n'
        )

    rows = row("101", "ANSWERED", "") + row("9", "NO ANSWER", ',"1.1"') + row("9", "FAILED", ',"1.1","","","1.1",7')
    events = sent(write(tmp_path, "Master.csv", rows), "Europe/Paris", format="asterisk", subscribers=["1??"])
    assert pick(events, "subscriber_id", "direction", "outcome", "duration_s") == [
        ("100", "out", "completed", 60),
        ("101", "in", "completed", 60),
        ("100", "out", "missed", 0),
        ("100", "out", "failed", 0),
    ]
    assert set(pick(events, "time", "received_at", "drops_unknown")) == {
        ("2024-03-14T09:00:00.000Z", "2024-03-14T09:01:05.000Z", True)
    }
    assert len(set(pick(events, "event_id"))) == 4


def test_freeswitch_with_bare_quotes_and_the_short_template(tmp_path):
    def row(name, answer, cause, end=',"1000","PCMU","PCMU"'):
        return f'"{name}","1000","555","default","{START}","{answer}","{END}","65","60","{cause}","{name[0]}",""{end}\n'

    rows = row('Ann "A, B" Lee', ANSWER, "NORMAL_CLEARING") + row('B"', ANSWER, "MEDIA_TIMEOUT", ', "1000"')
    rows += row("C", "", "ORIGINATOR_CANCEL") + row("D", "", "NORMAL_TEMPORARY_FAILURE")
    events = sent(write(tmp_path, "Master.csv", rows), "UTC", format="freeswitch", subscribers=["1000"])
    assert pick(events, "event_id", "outcome") == [
        ("A", "completed"),
        ("B", "dropped"),
        ("C", "missed"),
        ("D", "failed"),
    ]
    assert not any(pick(events, "drops_unknown"))


def test_freeswitch_json_counts_one_leg_and_decodes_values(tmp_path):
    variables = {"uuid": "a", "start_stamp": "2024-03-14%2010%3A00%3A00", "answer_stamp": "2024-03-14%2010%3A00%3A05"}
    variables |= {"billsec": "60", "hangup_cause": "MEDIA_TIMEOUT", "hangup_cause_q850": "16"}
    variables |= {"caller_id_number": "%2B447911000001"}
    leg = {"variables": variables, "callflow": [{"caller_profile": {"destination_number": "555"}}]}
    write(tmp_path, "a_a.cdr.json", json.dumps(leg, indent=1))
    write(tmp_path, "b.cdr.json", json.dumps(leg | {"variables": variables | {"uuid": "b", "originator": "a"}}))
    events = sent(tmp_path, "UTC", format="freeswitch-json", subscribers=["+44*"])
    assert pick(events, "subscriber_id", "peer", "time", "duration_s", "outcome") == [
        ("+447911000001", "555", "2024-03-14T10:00:00.000Z", 60, "dropped")
    ]


@pytest.mark.parametrize("broken", [None, 250])
def test_a_file_for_each_call(tmp_path, broken):
    for n in range(300):
        call = {"uuid": f"u{n}", "caller_id_number": "1", "destination_number": "2", "start_epoch": "1710410400"}
        write(tmp_path, f"{n:03}.cdr.json", [{"variables": call | {"billsec": "x" if n == broken else "5"}}])
    events = sent(tmp_path, format="freeswitch-json", subscribers=["*"], bad_rows=str(tmp_path / "out"))
    assert pick(events, "event_id") == [f"u{n}" for n in range(300) if n != broken for _ in "12"]
    if broken:
        assert pick(bad_rows(tmp_path / "out"), "file") == [str(tmp_path / "250.cdr.json")]


def test_cucm(tmp_path):
    rows = [
        "cdrRecordType,PKID,callingPartyNumber,finalCalledPartyNumber,dateTimeOrigination,dateTimeConnect,"
        "dateTimeDisconnect,duration,origCause_value,destCause_value",
        "INTEGER,UNIQUEIDENTIFIER,VARCHAR(50),VARCHAR(50),INTEGER,INTEGER,INTEGER,INTEGER,INTEGER,INTEGER",
        "1,a,2001,9,1710410400,1710410405,1710410465,60,16,0",
        "1,b,2001,9,1710410400,1710410405,1710410465,60,0,41",
        "1,c,2001,9,1710410400,1710410405,1710410465,60,393216,393216",
        "1,d,2001,9,1710410400,0,1710410465,0,0,17",
        "1,e,2001,9,1710410400,0,1710410465,0,0,34",
    ]
    write(tmp_path, "cdr_Cluster_01_202403141001_1", "\n".join(rows))
    write(tmp_path, "cmr_Cluster_01_202403141001_1", "cdrRecordType,pkid,jitter\nINTEGER,X,INTEGER\n2,f,0\n")
    write(tmp_path, "tickets.csv", "user,time,text\n2001,2024-03-15,cut off\n")
    events = sent(tmp_path, format="cucm", subscribers=["2???"])
    assert pick(events, "outcome") == ["completed", "dropped", "completed", "missed", "failed", None]
    with pytest.raises(ChurnwatchError, match="not cucm"):
        history(tmp_path / "tickets.csv", format="cucm")


def test_3gpp_partial_records_make_one_call_even_across_files(tmp_path):
    header = "recordType;servedMSISDN;calledNumber;answerTime;seizureTime;callDuration;causeForTerm;sequenceNumber\n"
    write(tmp_path, "1.csv", header + f"0;4479;5;{ANSWER};;1800;1;1\n")
    rows = [f"0;4479;5;{ANSWER};;1800;1;2", f"0;4479;5;{ANSWER};;30;4;3", f"0;4479;5;;{END};12;3;"]
    write(tmp_path, "2.csv", header + "\n".join([*rows, f"7;4479;;;{END};;;", f"12;4479;;;{END};;;"]))
    events = sent(tmp_path, "UTC", format="3gpp")
    assert pick(events, "service", "direction", "duration_s", "partial", "outcome") == [
        ("voice", "out", 1800, True, "completed"),
        ("voice", "out", 1800, True, "completed"),
        ("voice", "out", 30, False, "dropped"),
        ("voice", "out", 0, False, "failed"),
        ("sms", "in", None, False, "completed"),
    ]
    assert len(set(pick(events, "event_id"))) == 5


def test_tmf621_in_both_versions_and_in_notifications(tmp_path):
    ticket = {
        "id": "T1",
        "description": "no signal",
        "creationDate": "2024-03-14T10:00:00Z",
        "channel": {"name": "app"},
    }
    v4 = ticket | {"relatedParty": [{"role": "agent", "id": "9"}, {"role": "Customer", "id": "007"}]}
    v5 = ticket | {"id": "T2", "relatedParty": [{"role": "customer", "partyOrPartyRole": {"id": "008"}}]}
    changed = {"eventType": "TroubleTicketStatusChangeEvent", "event": {"troubleTicket": v4 | {"status": "closed"}}}
    only_the_change = changed | {"event": {"troubleTicket": {"id": "T1", "status": "closed"}}}
    path = write(tmp_path, "export.json", json.dumps([v4, v5, changed, only_the_change]))
    assert pick(sent(path, format="tmf621"), "event_id", "subscriber_id", "text", "channel") == [
        ("T1", "007", "no signal", "app"),
        ("T2", "008", "no signal", "app"),
        ("T1", "007", "no signal", "app"),  # the same id, which the fold counts once
    ]
    assert history(path, format="tmf621").bad_rows == 0
