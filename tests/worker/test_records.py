"""Every record is accounted for, and what a worker can't work with stops it with the cause and the remedy."""

import base64
import json

import zstandard
from cluster import output, produce, progress, views, wait_for, wait_until_done
from confluent_kafka import Producer
from feeds import account, call, crowd, rule_bundle

from churnwatch.features.partitioning import partition_of
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.kafka import client_config, create_topics, ensure_topics
from churnwatch.stream.redis_client import connect


def raw(**fields):
    return json.dumps(call("p0", 20)[1] | fields).encode()


BAD = [
    ("malformed", b'{"event_id": "cut'),
    ("malformed", raw() + raw()),
    ("malformed", b"\xff\xfe"),
    ("malformed", b""),
    ("malformed", raw()[:-1] + b', "extra": ' + b"[" * 100_000 + b"}"),
    ("invalid", raw(duration_s="long")),
    ("invalid", raw(duration_s=-1)),
    ("invalid", raw(subscriber_id=7)),
    ("invalid", raw(time="2024-03-21T12:00:00")),
    ("invalid", b"[]"),
    ("tombstone", None),
    ("future", raw(time="2099-01-01T00:00:00Z")),
    ("too_late", raw(time="2024-03-02T00:00:00Z")),
    ("too_large", raw(peer="9" * 300_000)),
]


def test_each_bad_record_costs_only_itself(settings, rule_models, start_worker):
    good = crowd(range(21), people=40)
    bad = [("cdr", "p0", value) for _, value in BAD]
    produce(settings, good[:-40] + bad + good[-40:] + good[-10:])

    worker = start_worker(settings, rule_models)
    wait_until_done(settings)
    worker.stop()

    letters = sorted(output(settings, "dead-letters"), key=lambda letter: letter["offset"])
    assert [(found["reason"], found["value"] and base64.b64decode(found["value"])) for found in letters] == [
        (reason, value if value != b"" else "") for reason, value in BAD
    ]
    assert "duration_s" in letters[6]["detail"]
    assert [row["calls_30d"] for row in views(settings).values()] == [21] * 40
    counts = [sum(getattr(found, name) for found in progress(settings)) for name in ("applied", "repeats", "refused")]
    assert counts == [len(good), 10, len(BAD)]


def test_a_file_sent_again_after_a_restart_counts_once(settings, rule_models, start_worker):
    feed = crowd(range(21), people=40)
    for _ in range(2):
        produce(settings, feed)
        worker = start_worker(settings, rule_models)
        wait_until_done(settings)
        worker.stop()
    assert [row["calls_30d"] for row in views(settings).values()] == [21] * 40
    assert sum(found.repeats for found in progress(settings)) == 8 * 40
    assert len(output(settings, "dead-letters")) == 13 * 40


def test_any_redis_client_reads_features_with_one_get_and_an_erasure_leaves_no_trace(
    settings, rule_models, start_worker
):
    redis, key = connect(settings), f"{settings.namespace}:subscriber:007700900123"
    start_worker(settings, rule_models)
    produce(settings, [call("007700900123", 0, fee=0.1), call("007700900123", 0, fee=0.2, outcome="dropped")])
    row = json.loads(wait_for(lambda: redis.get(key), "the view"))
    assert (row["calls_7d"], row["fees_30d"], row["drop_ratio_30d"], row["tenure_days"]) == (2, 0.3, 0.5, None)
    assert (row["as_of"], row["churn_probability"]) == ("2024-03-01T12:00:00.000Z", 0.0067)

    def stored():
        prefix = f"{{{settings.namespace}:{partition_of('007700900123', 4)}}}:"
        blobs = (
            redis.hvals(prefix + "blocks")
            + redis.lrange(prefix + "log", 0, -1)
            + redis.lrange(prefix + "outbox", 0, -1)
        )
        return b"".join(map(zstandard.decompress, blobs))

    produce(settings, [account("007700900123", 0, "profile", attributes={"name": "a secret"})])
    wait_for(lambda: b"007700900123" in stored() and b"a secret" in stored(), "the profile to be stored")
    produce(settings, [account("007700900123", 0, "erase", hour=13)])
    wait_for(lambda: not redis.exists(key) and b"007700900123" not in stored(), "the erasure")
    assert b"a secret" not in stored()


def test_unequal_partition_counts_stop_the_worker(settings, rule_models, start_worker):
    create_topics(settings, [settings.topic("cdr")], 4, {})
    create_topics(settings, [settings.topic("tickets")], 2, {})
    log = start_worker(settings, rule_models).failure()
    assert "same number of partitions" in log and "tickets has 2" in log


def test_an_event_in_the_wrong_partition_stops_the_worker_until_it_is_told_what_to_do(
    settings, rule_models, start_worker
):
    ensure_topics(settings)
    producer = Producer(client_config(settings))
    producer.produce(settings.topic("cdr"), raw(), "p0", (partition_of("p0", 4) + 1) % 4)
    producer.flush(30)

    assert "partitioner=murmur2_random" in start_worker(settings, rule_models).failure()

    start_worker(settings, rule_models, "--wrong-partition", "dead-letter")
    wait_until_done(settings)
    assert [letter["reason"] for letter in output(settings, "dead-letters")] == ["wrong_partition"]


def test_a_bundle_made_for_other_features_stops_the_worker(settings, start_worker, tmp_path):
    rule_bundle(FeatureSpec(windows=(7, 30, 60))).save(tmp_path / "churn")
    assert "made for other features: windows" in start_worker(settings, tmp_path).failure()
