import base64
import json

from cluster import output, views
from feeds import call, crowd
from in_process import run

PRETTY = json.dumps(call("p0", 2, duration_s="long")[1], indent=2).encode()
CUT = json.dumps(call("p1", 2)[1]).encode()[:-1]


def test_letters_are_listed_mended_and_counted_once(settings, drive, tmp_path):
    worker = drive().take(crowd(range(3)) + [("cdr", "p0", value) for value in (PRETTY, CUT, b"\xff\x1b[2J", None)])
    listed = run(settings, "dead-letters", "list").stdout
    assert "invalid: Expected `float | null`, got `str` - at `$.duration_s`" in listed
    assert f"2  {settings.topic('cdr')}  malformed" in listed and "4  in all" in listed
    assert len(run(settings, "dead-letters", "export", "--reason", "invalid").stdout.splitlines()) == 1

    file = tmp_path / "letters.jsonl"
    file.write_text(run(settings, "dead-letters", "export").stdout)
    invalid, cut, binary, tombstone = map(json.loads, file.read_text().splitlines())
    assert (base64.b64decode(binary["record_base64"]), tombstone["record"]) == (b"\xff\x1b[2J", None)
    refused = run(settings, "dead-letters", "resend", file)
    assert refused.exit_code == 1
    assert "Nothing was sent: 4 of" in refused.stderr and "line 2: malformed" in refused.stderr

    invalid["record"]["duration_s"] = 30
    cut["record"] += "}"
    file.write_text(f"{json.dumps(invalid)}\r\n\r\n{json.dumps(cut)}\r\n", "utf-8-sig")
    for _ in range(2):
        assert "Sent 2 records" in run(settings, "dead-letters", "resend", file).stdout
    worker.catch_up()
    assert [views(settings)[who]["call_seconds_30d"] for who in ("p0", "p1", "p2")] == [210, 240, 180]
    assert len(output(settings, "dead-letters")) == 4


def test_a_line_for_another_topic_is_refused(settings, tmp_path):
    (tmp_path / "letters.jsonl").write_text(json.dumps({"topic": "billing", "record": call("p0", 0)[1]}))
    assert (
        "must be cdr, tickets or accounts" in run(settings, "dead-letters", "resend", tmp_path / "letters.jsonl").stderr
    )
