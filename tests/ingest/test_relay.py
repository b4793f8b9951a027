"""`ingest --topic`: the operator's own topics, in JSON and Avro."""

import base64
import io
import json
import threading
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro
import msgspec
import pytest
from click.testing import CliRunner
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from reading import pick
from topic_reading import read_topic, read_values

from churnwatch.cli import main
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.partitioning import partition_of
from churnwatch.stream import relay
from churnwatch.stream.ingest import Sender
from churnwatch.stream.kafka import client_config, create_topics
from churnwatch.stream.relay import Relay

START, DAY = 1_700_000_000, 86_400


def fill(settings, name, values, partitions=3, **extra):
    """Unkeyed, and dealt out in turn."""
    create_topics(settings, [settings.topic(name)], partitions, {})
    producer = Producer(client_config(settings))
    for number, value in enumerate(values):
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        producer.produce(settings.topic(name), value, partition=number % partitions, **extra)
    assert producer.flush(30) == 0
    return settings.topic(name)


def call(number, step=1):
    return {"event_id": number, "msisdn": f"0{number % 11}", "start": START + number * step}


def test_records_are_mapped_keyed_and_accounted_for(settings):
    good = [{"party": {"number": f"0{n % 5}"}, "ts": START * 1000, "secs": "60", "way": "MO"} for n in range(30)]
    bad = [b"{broken", None, b"\xff\xfe", b"[1]", good[0] | {"secs": -1}, good[0] | {"ts": "2024-03-14 10:00"}]
    theirs = fill(settings, "usage", good + bad)
    flags = ["--broker", settings.broker, "--topic-prefix", settings.topic_prefix, "--until-idle"]
    for mapping in ("subscriber_id=party.number", "time=ts", "duration_s=secs", "direction=way"):
        flags += ["--column", mapping]
    for expected in ("30 to", "Sent nothing"):
        result = CliRunner().invoke(main, ["ingest", "--topic", f"{theirs}=cdr", *flags])
        assert expected in result.stdout, result.output

    records = read_topic(settings, "cdr")
    assert all(record.partition() == partition_of(record.key().decode(), 4) for record in records)
    events = [json.loads(record.value()) for record in records]
    assert len(set(pick(events, "event_id"))) == len(events) == 30  # identical records stay apart
    assert set(pick(events, "time", "duration_s", "direction")) == {("2023-11-14T22:13:20.000Z", 60, "out")}
    letters = sorted(read_values(settings, "dead-letters"), key=lambda letter: (letter["offset"], letter["partition"]))
    assert pick(letters, "reason") == ["malformed", "tombstone", "malformed", "invalid", "invalid", "invalid"]
    assert base64.b64decode(letters[0]["value"]) == b"{broken" and letters[0]["topic"] == theirs
    assert "--timezone" in letters[-1]["detail"]


def test_a_backlog_is_merged_by_time_whatever_one_date_says(settings, monkeypatch):
    monkeypatch.setattr(relay, "_POLL_RECORDS", 300)
    monkeypatch.setattr(relay, "_HELD_RECORDS", 400)
    values = [call(number, step=90 * DAY // 3000) for number in range(3000)]
    values[100]["start"], values[2000]["start"] = START + 300 * DAY, 320_000_000
    settings = msgspec.structs.replace(settings, partitions=1)
    Relay({fill(settings, "usage", values): "cdr"}, settings).run(until_idle=True)
    order = list(map(int, pick(read_values(settings, "cdr"), "event_id")))
    assert sorted(order) == list(range(3000))
    assert max(abs(number - place) for place, number in enumerate(order)) < 20


def test_a_failure_before_the_commit_loses_and_repeats_nothing(settings, monkeypatch):
    monkeypatch.setattr(relay, "_POLL_RECORDS", 100)
    sources = {fill(settings, "usage", map(call, range(900))): "cdr"}
    first, send = Relay(sources, settings), Sender.send

    def fail_later(sender, records):
        send(sender, records)
        if first.sent.total():
            sender.producer.flush()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Sender, "send", fail_later)
        first.run(until_idle=True)
    assert 0 < first.sent.total() < 900
    Relay(sources, settings).run(until_idle=True)
    assert sorted(map(int, pick(read_values(settings, "cdr"), "event_id"))) == list(range(900))


def test_a_mapping_that_does_not_fit_stops_before_anything_is_lost(settings):
    sources = {fill(settings, "usage", [{"who": n, "start": START} for n in range(60)]): "cdr"}
    with pytest.raises(ChurnwatchError, match="no subscriber_id; --column"):
        Relay(sources, settings).run(until_idle=True)
    mended = msgspec.structs.replace(settings, files={"columns": {"subscriber_id": "who"}})
    Relay(sources, mended).run(until_idle=True)
    assert (len(read_topic(settings, "cdr")), read_topic(settings, "dead-letters")) == (60, [])


def test_records_deleted_before_they_were_relayed_stop_the_relay(settings):
    sources = {(theirs := fill(settings, "usage", map(call, range(3)), 1)): "cdr"}
    Relay(sources, settings).run(until_idle=True)
    fill(settings, "usage", map(call, range(3, 8)), 1)
    admin = AdminClient(client_config(settings))
    for deleted in admin.delete_records([TopicPartition(theirs, 0, 6)]).values():
        deleted.result()
    with pytest.raises(ChurnwatchError, match="deleted them"):
        Relay(sources, settings).run(until_idle=True)
    Relay(sources, msgspec.structs.replace(settings, on_gap="continue")).run(until_idle=True)
    assert sorted(pick(read_values(settings, "cdr"), "event_id")) == ["0", "1", "2", "6", "7"]


def test_an_updated_ticket_keeps_its_id(settings):
    ticket = {"created": START, "description": "no signal", "status": "open"}
    updates = [ticket, ticket | {"status": "closed", "description": "no signal (mended)", "cause": "network"}]
    settings = msgspec.structs.replace(settings, files={"columns": {"subscriber_id": "kafka:key"}})
    Relay({fill(settings, "crm", updates, key="007"): "tickets"}, settings).run(until_idle=True)
    tickets = pick(read_values(settings, "tickets"), "subscriber_id", "event_id")
    assert len(tickets) == 2 and len(set(tickets)) == 1 and tickets[0][0] == "007"


def test_our_own_topic_and_a_missing_one_are_refused(settings):
    for name, message in (("cdr", "topic_prefix"), ("absent", "has no topic")):
        with pytest.raises(ChurnwatchError, match=message):
            Relay({settings.topic(name): "cdr"}, settings)


GUID = uuid.UUID(int=7)
SCHEMA = {
    "type": "record",
    "name": "Call",
    "fields": [
        {"name": "msisdn", "type": "string"},
        {"name": "start", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "charge", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 3}]},
    ],
}


class Registry(BaseHTTPRequestHandler):
    """Schema Registry's look-ups by id and by GUID, for one schema."""

    def do_GET(self):
        path = self.path.partition("?")[0]
        if self.server.locked:
            status, body = 401, {"error_code": 401, "message": "Unauthorized"}
        elif path in ("/schemas/ids/1", f"/schemas/guids/{GUID}"):
            status, body = 200, {"schema": json.dumps(SCHEMA)}
        else:
            status, body = 404, {"error_code": 40403 if path.startswith("/schemas") else 404, "message": "Not found"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry():
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.locked, server.url = False, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def avro(who):
    record = {"msisdn": who, "start": datetime.fromtimestamp(START, UTC), "charge": Decimal("1.250")}
    fastavro.schemaless_writer(buffer := io.BytesIO(), SCHEMA, record)
    return buffer.getvalue()


def test_avro_in_all_three_framings(settings, registry):
    by_id, by_guid = b"\0\0\0\0\1", b"\1" + GUID.bytes
    theirs = fill(
        settings, "usage", [by_id + avro("01"), by_guid + avro("02"), by_id + b"\x7e", b"\0\0\0\0\2" + avro("x")]
    )
    fill(settings, "usage", [avro("03")], headers={"__value_schema_id": by_guid})

    registry.locked = True
    with pytest.raises(ChurnwatchError, match=r"Schema Registry .* Unauthorized"):
        Relay({theirs: "cdr"}, settings, registry.url).run(until_idle=True)
    registry.locked = False
    Relay({theirs: "cdr"}, settings, registry.url).run(until_idle=True)
    assert sorted(pick(read_values(settings, "cdr"), "subscriber_id", "time", "fee")) == [
        (who, "2023-11-14T22:13:20.000Z", 1.25) for who in ("01", "02", "03")
    ]
    assert pick(read_values(settings, "dead-letters"), "reason") == ["malformed"] * 2


def test_a_registry_that_is_down_stops_the_relay_and_hides_its_password(settings, registry):
    theirs = fill(settings, "usage", [b"\0\0\0\0\1" + avro("01")])
    registry.shutdown()
    registry.server_close()
    with pytest.raises(ChurnwatchError, match="Schema Registry") as failure:
        Relay({theirs: "cdr"}, settings, registry.url.replace("//", "//ann:secret@")).run(until_idle=True)
    assert "secret" not in str(failure.value)
    assert read_topic(settings, "dead-letters") == []
