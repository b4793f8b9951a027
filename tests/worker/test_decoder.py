"""The process that decodes backlogs changes no result, and neither it nor the worker suffers from the other's death."""

import json
import subprocess
import sys

import numpy as np
import psutil
import pytest
from cluster import wait_for
from feeds import call

from churnwatch.features.settings import Settings
from churnwatch.stream.decoder import LEAST_RECORDS, Decoder
from churnwatch.stream.intake import Fetched, Intake


def fetch(first, count=LEAST_RECORDS):
    """Calls, some of them dropped, with a tombstone and a malformed record in every 500."""
    values = []
    for number in range(first, first + count):
        outcome = ("completed", "dropped")[number % 2]
        _, fields = call(f"名{number % 50}", 1, number / 1000, outcome=outcome, cell_id="c")
        values.append({7: None, 8: b"\xff{"}.get(number % 500, json.dumps(fields | {"event_id": str(number)}).encode()))
    return Fetched(np.arange(first, first + count), values, lambda index: None, first + count)


def taken(fetches, decoder):
    intake = Intake(Settings(partitions=1), 0, {"accounts": 0, "tickets": 0, "cdr": 0})
    ends, found, refused = intake.positions | {"cdr": fetches[-1].position}, [], []
    for fetched in [*fetches, None]:
        intake.take({"cdr": fetched} if fetched else {}, decoder)
        assert intake.wanted()["cdr"] == (fetched or fetches[-1]).position
        events, letters = intake.release(ends)
        found += zip(events.records.tolist(), events.subscriber_ids, events.details, strict=True)
        refused += letters
        assert len(found) + len(refused) == intake.offsets["cdr"]
    return found, refused


@pytest.fixture
def decoder():
    decoder, sample = Decoder(), fetch(0)
    wait_for(lambda: decoder.submit(sample.values, sample.offsets), "the process").result()
    yield decoder
    decoder.close()


FETCHES = [fetch(0), fetch(2000), fetch(4000, 10), fetch(4010)]


def test_long_and_short_fetches_come_out_as_without_it(decoder):
    found, refused = taken(FETCHES, decoder)
    assert (len(found), len(refused)) == (5984, 26)
    assert (found, refused) == taken(FETCHES, None)


def test_nothing_is_lost_when_the_process_dies(decoder, caplog):
    decoder._process.kill()
    assert taken(FETCHES, decoder) == taken(FETCHES, None)
    assert "carries on without it" in caplog.text


def test_the_process_ends_with_a_worker_that_is_killed():
    script = """
import time, numpy
from churnwatch.stream.decoder import Decoder
decoder = Decoder()
while not decoder.submit([None] * 5000, numpy.arange(5000)): time.sleep(0.05)
print(decoder._process.pid, flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
        child = psutil.Process(int(worker.stdout.readline()))
        assert child.is_running()
        worker.kill()
        assert worker.communicate(timeout=60)[1] == b""  # the child holds this pipe until it ends
