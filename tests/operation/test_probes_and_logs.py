import asyncio
import gc
import json
import logging
import resource
from pathlib import Path
from unittest.mock import Mock

import msgspec
import pytest
import redis
from cluster import produce, progress, views, wait_for, wait_until_done
from confluent_kafka import Producer
from feeds import account, call, ticket
from in_process import story
from prometheus_client.parser import text_string_to_metric_families

from churnwatch.features import schema
from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream import logs
from churnwatch.stream.app import Runner
from churnwatch.stream.dead_letters import read_letters
from churnwatch.stream.kafka import client_config
from churnwatch.stream.startup import prepare_worker
from deploy.local import free_port


def total(worker, name, **labels):
    samples = [it for family in text_string_to_metric_families(worker.get("/metrics")[1]) for it in family.samples]
    return sum(it.value for it in samples if it.name == f"churnwatch_{name}" and labels.items() <= it.labels.items())


def test_probes_follow_a_stall_and_metrics_count_what_happened(settings, spawn, own_redis):
    settings = msgspec.structs.replace(settings, redis=own_redis.url)
    produce(settings, story(0, 60))
    worker = spawn(settings, CHURNWATCH_OPERATION__STALLED_AFTER_S="3")
    wait_until_done(settings)
    wait_for(lambda: worker.is_ready and worker.get("/health/live")[0] == 200, "a healthy worker")

    own_redis.command("CONFIG", "SET", "maxmemory", 1)
    produce(settings, [*story(60), ("cdr", "p0", b"bad")])
    wait_for(lambda: "no progress for" in worker.get("/health/live")[1], "liveness to fail")
    assert worker.get("/health/live")[0] == worker.get("/health/ready")[0] == 503
    assert "Redis is full" in worker.get("/health/ready")[1]

    own_redis.command("CONFIG", "SET", "maxmemory", 0)
    wait_until_done(settings)
    wait_for(lambda: worker.is_ready and worker.get("/health/live")[0] == 200, "the probes to recover")
    wait_for(lambda: total(worker, "lag_records") == 0 and total(worker, "subscribers") == 25, "the gauges")
    assert total(worker, "events_total", result="applied") == len(story())
    assert total(worker, "dead_letters_total", reason="malformed") == 1
    assert total(worker, "alerts_total") == total(worker, "alert_latency_seconds_count") == 2
    assert total(worker, "alerts_suppressed_total", reason="opted_out") > 0
    assert total(worker, "recoveries_total", cause="redis") >= 2


def test_liveness_fails_on_lag_that_one_partition_makes_no_progress_on(settings, spawn):
    worker = spawn(settings, CHURNWATCH_OPERATION__STALLED_AFTER_S="2")
    wait_for(lambda: worker.is_ready, "the worker")
    producer = Producer(client_config(settings, transactional_id=settings.namespace))
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(settings.topic("cdr"), b"never committed", partition=0)
    producer.flush(30)
    wait_for(lambda: worker.get("/health/live")[0] == 503 and total(worker, "lag_records"), "liveness to fail")
    producer.abort_transaction(30)
    wait_for(lambda: worker.get("/health/live")[0] == 200, "liveness to recover")


def test_every_line_of_a_json_log_is_json_and_none_names_a_subscriber(settings, spawn):
    who, text = "447700900123", "my private grievance"
    produce(settings, [*story(), ticket(who, 89, text=text), call(who, 89, duration_s=text), account(who, 89, "erase")])
    worker = spawn(settings, "--log-json", "--clock", "wall")
    wait_until_done(settings)
    producer = Producer(client_config(settings))
    for partition in range(2):  # one of them is wrong, which stops the worker
        producer.produce(settings.topic("cdr"), json.dumps(call(who, 89)[1]), who, partition)
    producer.flush(30)
    assert worker.wait() == 1
    lines = list(map(json.loads, worker.log.splitlines()))
    assert lines[-1]["level"] == "error" and "murmur2" in lines[-1]["message"]
    assert not any(secret in worker.log for secret in (who, text, "dropper"))


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_server_that_goes_away_during_the_start_is_named_without_a_traceback(settings, models, monkeypatch, capfd):
    worker = prepare_worker(settings, models)
    worker.settings = msgspec.structs.replace(worker.settings, broker=f"127.0.0.1:{free_port()}")
    monkeypatch.setattr(gc, "freeze", lambda: None)
    monkeypatch.setattr(gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(logs, "configure_logging", lambda *_: None)

    async def run():
        await Runner(worker).run()

    with pytest.raises(ChurnwatchError, match="Kafka stopped the worker"):
        asyncio.run(run())
    assert "Traceback" not in capfd.readouterr().err
    monkeypatch.setattr(logging.getLogger(logs.__name__), "error", error := Mock())
    with pytest.raises(SystemExit), logs.worker_log("info", False):
        raise redis.ConnectionError("Connection refused.")
    assert "Redis failed" in str(error.call_args) and not error.call_args.kwargs["exc_info"]


def test_records_at_and_past_the_limits_fit_under_a_memory_cap(settings, spawn):
    settings = msgspec.structs.replace(settings, partitions=1)
    produce(settings, story(0, 3))
    worker = spawn(settings)
    wait_until_done(settings)
    wait_for(lambda: views(settings), "the worker to be warm")
    status = dict(line.split(":") for line in Path(f"/proc/{worker.process.pid}/status").read_text().splitlines())
    cap = int(status["VmData"].split()[0]) * 1024 + (500 << 20)
    resource.prlimit(worker.process.pid, resource.RLIMIT_DATA, (cap, cap))

    def attributes(count, first=0):
        return {str(number).rjust(schema.MAX_ID_LENGTH, "a"): "é" * 256 for number in range(first, first + count)}

    within = [
        call("s" * schema.MAX_ID_LENGTH, 2, duration_s=schema.MAX_DURATION_S, bytes=schema.MAX_BYTES),
        ticket("p0", 2, text="é" * schema.MAX_TEXT_LENGTH),
        *(account("p0", 2, "profile", attributes=attributes(schema.MAX_ATTRIBUTES, 100 * n)) for n in range(20)),
        *(call("busy", 2) for _ in range(50_000)),
    ]
    nested = json.dumps(call("p0", 2)[1])[:-1] + ', "extra": ' + "[" * 100_000 + "]" * 100_000 + "}"
    past = [
        call("s" * (schema.MAX_ID_LENGTH + 1), 2),
        ticket("p0", 2, text="a" * (schema.MAX_TEXT_LENGTH + 1)),
        account("p0", 2, "profile", attributes=attributes(schema.MAX_ATTRIBUTES + 1)),
        call("p0", 2, fee=schema.MAX_MONEY + 1),
        ("cdr", "p0", nested),
    ]
    produce(settings, within + past)
    # These compress so well that one fetch holds them all: 540 MB.
    producer = Producer(client_config(settings, compression_type="zstd"))
    for _ in range(600):
        producer.produce(settings.topic("cdr"), b" " * 900_000)
    producer.flush(120)
    wait_for(lambda: progress(settings)[0].refused == 605 or not worker.process.is_alive(), "the dead letters", 240)
    assert worker.process.is_alive(), worker.log

    wait_until_done(settings)
    reasons = [letter.reason for letter in read_letters(settings)]
    assert sorted(reasons) == ["invalid"] * 4 + ["malformed"] + ["too_large"] * 600
    wait_for(lambda: views(settings).get("busy", {}).get("calls_7d") == 50_000, "the view")
    assert len(views(settings)["p0"]["profile"]) == schema.MAX_ATTRIBUTES
