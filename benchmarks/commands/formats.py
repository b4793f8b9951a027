"""`ingest` of each format, and of another topic in JSON and in Avro."""

import csv
import io
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fastavro
import numpy as np
import pandas as pd
from confluent_kafka import Producer

from benchmarks.commands.timing import timed
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.settings import Settings
from churnwatch.stream.kafka import client_config, create_topics

_AVRO_TYPES = {"duration_s": "long", "fee": "double"}


def calls(count: int) -> pd.DataFrame:
    random = np.random.default_rng(11)

    def numbers() -> pd.Series:
        return "0" + pd.Series(7_000_000_000 + random.integers(0, count // 10 + 1, count)).astype(str)

    starts = pd.Series(pd.to_datetime(1_700_000_000 + np.arange(count) // 3, unit="s"))
    columns = {"event_id": "c" + pd.Series(range(count)).astype(str), "subscriber_id": numbers(), "peer": numbers()}
    columns |= {"time": starts.astype(str) + "+00:00", "duration_s": random.integers(1, 900, count)}
    outcomes = random.choice(["completed", "dropped"], count, p=[0.98, 0.02])
    return pd.DataFrame(columns | {"outcome": outcomes, "fee": random.integers(0, 300, count) / 100})


def _writers(frame: pd.DataFrame) -> dict[str, Callable[[Path], object]]:
    """By the file's name, which ends with the format."""
    ids, caller, callee, seconds = (frame[name] for name in ("event_id", "subscriber_id", "peer", "duration_s"))
    start, epoch = frame["time"].str[:19], pd.to_datetime(frame["time"]).dt.as_unit("s").astype("int64")
    end = pd.to_datetime(epoch + seconds, unit="s").astype(str)

    def headless(preset: str, columns: dict) -> Callable[[Path], object]:
        table = pd.DataFrame(columns).reindex(columns=PRESETS[preset].header)
        return lambda path: table.to_csv(path, index=False, header=False, quoting=csv.QUOTE_ALL)

    def headed(columns: dict) -> Callable[[Path], object]:
        return lambda path: pd.DataFrame(columns).to_csv(path, index=False)

    def nested(columns: dict, wrap: Callable[[dict], dict]) -> Callable[[Path], object]:
        rows = pd.DataFrame(columns).astype(str)
        return lambda path: path.write_text("".join(json.dumps(wrap(row)) + "\n" for row in rows.to_dict("records")))

    asterisk = {"src": caller, "dst": callee, "channel": "SIP/" + ids, "start": start, "answer": start, "end": end}
    freeswitch = {"uuid": ids, "caller_id_number": caller, "destination_number": callee, "billsec": seconds}
    freeswitch |= {"start_stamp": start, "answer_stamp": start, "end_stamp": end, "hangup_cause": "NORMAL_CLEARING"}
    cucm = {"cdrRecordType": 1, "pkid": ids, "callingPartyNumber": caller, "finalCalledPartyNumber": callee}
    cucm |= {"dateTimeOrigination": epoch, "dateTimeConnect": epoch, "dateTimeDisconnect": epoch + seconds}
    switch = {"recordType": "moCallRecord", "servedMSISDN": caller, "calledNumber": callee, "callReference": ids}
    ticket = {"id": ids, "who": caller, "creationDate": frame["time"], "description": "No signal at home " + callee}
    return {
        "cdr.csv": lambda path: frame.to_csv(path, index=False),
        "cdr.tsv": lambda path: frame.to_csv(path, index=False, sep="\t"),
        "cdr.jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "cdr.parquet": frame.to_parquet,
        "cdr.xlsx": lambda path: frame.to_excel(path, index=False),
        "cdr.asterisk": headless("asterisk", asterisk | {"billsec": seconds, "disposition": "ANSWERED"}),
        "cdr.freeswitch": headless("freeswitch", freeswitch),
        "cdr.freeswitch-json": nested(freeswitch, lambda row: {"variables": row}),
        "cdr.cucm": headed(cucm | {"duration": seconds, "origCause_value": 16, "destCause_value": 0}),
        "cdr.3gpp": headed(switch | {"answerTime": frame["time"], "callDuration": seconds, "causeForTerm": 0}),
        "tickets.tmf621": nested(ticket, lambda row: {"relatedParty": [{"role": "customer", "id": row["who"]}], **row}),
    }


@contextmanager
def _registry(schema: dict) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if self.path.startswith("/schemas/ids/") else 404)
            self.end_headers()
            self.wfile.write(json.dumps({"schema": json.dumps(schema), "error_code": 404, "message": ""}).encode())

        def log_message(self, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def time_files(settings: Settings, folder: Path, count: int) -> None:
    for name, write in _writers(calls(count)).items():
        write(path := folder / name)
        kind = path.suffix[1:]
        options = ("--format", kind, "--timezone", "UTC", "--broker", settings.broker, "--topic-prefix", "files.")
        parties = ("--subscribers", "*") if kind in PRESETS and "caller" in PRESETS[kind].columns else ()
        timed(f"ingest {kind}", count, "ingest", path, *options, *parties)


def time_relays(settings: Settings, count: int) -> None:
    records = calls(count).to_dict("records")
    fields = [{"name": name, "type": _AVRO_TYPES.get(name, "string")} for name in records[0]]
    schema = {"type": "record", "name": "Call", "fields": fields}
    parsed = fastavro.parse_schema(schema)

    def avro(record: dict) -> bytes:
        fastavro.schemaless_writer(buffer := io.BytesIO(), parsed, record)
        return b"\0\0\0\0\1" + buffer.getvalue()

    with _registry(schema) as url:
        for kind, encode in (("JSON", json.dumps), ("Avro", avro)):
            topic, producer = f"theirs-{kind}-{count}", Producer(client_config(settings, compression_type="lz4"))
            create_topics(settings, [topic], settings.partitions, {})
            for number, record in enumerate(records, 1):
                producer.produce(topic, encode(record), record["subscriber_id"])
                if number % 50_000 == 0 or number == count:
                    producer.flush()
            options = ("--schema-registry", url, "--until-idle", "--broker", settings.broker)
            timed(f"ingest --topic, {kind}", count, "ingest", "--topic", f"{topic}=cdr", *options)
