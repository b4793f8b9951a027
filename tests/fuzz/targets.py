"""What must hold for any bytes. `python tests/fuzz/targets.py decode|readers -max_total_time=120` runs atheris."""

import contextlib
import gzip
import inspect
import io
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from churnwatch.features.decode import decode
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files import History, read_table
from churnwatch.features.fold import Fold
from churnwatch.features.partitioning import partitions_of
from churnwatch.features.rows import to_json
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.dead_letters import to_line
from churnwatch.stream.messages import DeadLetter
from churnwatch.stream.packing import PackedEvents, pack, unpack

DECODE_SEEDS = [
    b'\0{"event_id":"a","subscriber_id":"7","time":"2024-03-01T12:00:00Z","kind":"fee","amount":1.5,'
    b'"attributes":{"plan":"gold","age":41,"x":null,"y":1e3},"do_not_contact":true}',
    b'\1{"event_id":"b","subscriber_id":"7","time":"2024-03-01T12:00:00+05:30","text":"\\u4fe1 no","hotspot":true}',
    b'\2{"event_id":"c","subscriber_id":"7","time":"2024-03-01T12:00:00.123Z","received_at":"2024-03-02T00:00:00Z",'
    b'"service":"voice","duration_s":60.5,"outcome":"dropped","fee":-0.1,"bytes":100,"cell_id":"c1"}',
]
FILE_NAMES = (
    "cdr.csv",
    "cdr.jsonl",
    "accounts.csv",
    "tickets.json",
    "table.csv",
    "cdr.csv.gz",
    "cdr.parquet",
    "t.xlsx",
)
READER_SEEDS = [
    b'\0subscriber_id,time,duration_s,outcome,fee\n007,2024-03-01 12:00:00,60,dropped,"1.5"\n8,2024-03-02,1,,\n',
    b"\0MSISDN;Time;Duration;Fee\r\n+4477009;13/03/2024 12:00;00:01:00;1,5\r\n",
    b"\0subscriber_id,time,bytes\n7,1709294400000,100\n",
    b"\1" + DECODE_SEEDS[2][1:] + b"\n",
    b"\2subscriber_id,time,kind,amount,plan,do_not_contact\n7,2024-03-01T12:00:00Z,fee,20,gold,yes\n",
    b"\3[" + DECODE_SEEDS[1][1:] + b"]",
    b"\4Title\n\nid,age,plan,charge,churn\n007,41,gold,$1.5,Yes\n8,,basic,12%,No\nTotal,41,,,\n",
]
READER_SEEDS.append(b"\5" + gzip.compress(READER_SEEDS[0][1:], mtime=0))
for _kind, _write in ((b"\6", "to_parquet"), (b"\7", "to_excel")):
    getattr(pd.read_csv(io.BytesIO(READER_SEEDS[0][1:]), dtype=str), _write)(_file := io.BytesIO(), index=False)
    READER_SEEDS.append(_kind + _file.getvalue())


def decode_any(data):
    """The record is applied or refused, its neighbour is not harmed, and what it leaves can be stored and shown."""
    which, value = sum(data[:1]) % 3, data[1:]
    events, refusals = decode(TOPICS[which], [value, DECODE_SEEDS[which][1:]], np.arange(2))
    assert [refusal.position for refusal in refusals] + events.records["position"].tolist() == [0, 1]
    for _, reason, detail in refusals:
        letter = DeadLetter(topic="cdr", partition=0, offset=0, reason=reason, detail=detail, key=None, value=value)
        assert b"\n" not in to_line(letter)
    if not refusals:
        partitions_of(events.subscriber_ids, 4)
        fold = Fold(FeatureSpec())
        fold.feed(unpack(pack(PackedEvents.of(events)), PackedEvents).events())
        for moments in fold.current(np.arange(fold.subscribers.size)):
            assert all(json.loads(text)["subscriber_id"] for text in to_json(moments))


def read_any(data):
    """The file gives events that the worker accepts, or a table, or a message for the user."""
    name, settings = FILE_NAMES[sum(data[:1]) % len(FILE_NAMES)], Settings(timezone="Europe/London")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.suppress(ChurnwatchError),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        (path := Path(folder, name)).write_bytes(data[1:])
        if not name.startswith(("cdr", "accounts", "tickets")):
            read_table(path, settings)
            return
        history = History(path, settings)
        assert sum(map(len, history.events())) == history.count
        for topic, _, value in (message for batch in history.messages() for message in batch):
            assert decode(topic, [value], np.zeros(1, np.int64))[1] == []


TARGETS = {"decode": (decode_any, DECODE_SEEDS), "readers": (read_any, READER_SEEDS)}

if __name__ == "__main__":
    import atheris

    target, seeds = TARGETS[sys.argv.pop(1)]
    for seed in seeds:
        target(seed)
    # Only Python is instrumented: numba can't compile the probes, and msgspec and Arrow are native.
    for name, module in list(sys.modules.items()):
        if name.startswith(("churnwatch.features.files.", "churnwatch.features.decode", "churnwatch.stream.dead_l")):
            members = [it for it in vars(module).values() if getattr(it, "__module__", None) == name]
            members += [it for owner in members if inspect.isclass(owner) for it in vars(owner).values()]
            for function in filter(inspect.isfunction, members):
                atheris.instrument_func(function)
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        atheris.Setup([*sys.argv, corpus], atheris.instrument_func(target))
        atheris.Fuzz()
