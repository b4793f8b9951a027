"""What a release stored, later ones open whole; what a later one stored, this one leaves alone."""

import io
import json
from base64 import b64decode
from pathlib import Path

import msgspec
import pandas as pd
import pytest
from cluster import views
from confluent_kafka import Producer
from in_process import STORY_ALERTS, alerts, assert_clean, redis_contents, run, story

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.kafka import client_config, create_topics, ensure_topics
from churnwatch.stream.redis_client import connect
from churnwatch.stream.store import partition_key

FROZEN = Path(__file__).with_name("frozen") / "format-1"


def frozen(name):
    return json.loads((FROZEN / f"{name}.json").read_text())


def put_facts(settings, records):
    create_topics(settings, [settings.topic("churnwatch-facts")], settings.partitions, {})
    producer = Producer(client_config(settings))
    for key, value in records.items():
        producer.produce(settings.topic("churnwatch-facts"), value, key, 0)
    assert producer.flush(30) == 0


def test_redis_state_of_format_1_opens_whole_and_carries_on(settings, models, drive):
    redis = connect(settings)
    for name, content in frozen("redis").items():
        key = partition_key(settings, 0, name)
        if isinstance(content, list):
            redis.rpush(key, *map(b64decode, content))
        else:
            redis.hset(key, mapping={field: b64decode(value) for field, value in content.items()})
    key = partition_key(settings, 0, "progress")
    redis.hset(key, "layout", json.dumps(json.loads(redis.hget(key, "layout")) | {"topic_prefix": settings.topic("")}))

    worker = drive(partitions=1, on_gap="continue").catch_up()  # these topics are new to it

    found = views(settings)
    assert {who: {name: found[who][name] for name in row} for who, row in frozen("views").items()} == frozen("views")
    assert alerts(worker.settings) == STORY_ALERTS[:1]
    assert alerts(worker.take(story(75)).settings) == STORY_ALERTS


def test_lasting_facts_of_format_1_are_restored(settings, drive):
    settings = msgspec.structs.replace(settings, partitions=1)
    ensure_topics(settings)
    records = {b64decode(key): value and b64decode(value) for key, value in frozen("lasting-facts").items()}
    records[b"claim"] = json.dumps(json.loads(records[b"claim"]) | {"namespace": settings.namespace})
    put_facts(settings, records)

    drive(on_gap="continue").catch_up().take(story(70, 72))

    found = views(settings)
    assert (found["private"]["do_not_contact"], found["left"]["left"], "erased" in found) == (True, True, False)
    assert (found["faded"]["tenure_days"], found["faded"]["profile"]) == (71, {"plan": "gold"})
    assert (found["p3"]["last_bill"], found["p1"]["days_since_recharge"]) == (29, 66)


@pytest.mark.parametrize("task", ["churn-events", "churn-table", "complaint"])
def test_bundles_of_format_1_give_the_scores_that_they_gave(task, settings):
    result = run(settings, "score", FROZEN / task, FROZEN / f"{task}-rows.csv")
    assert result.exit_code == 0, result.output
    expected = pd.read_csv(FROZEN / f"{task}-scores.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout))[expected.columns], expected, atol=1e-4)


def test_redis_state_of_an_unknown_format_is_refused_untouched(settings, models, drive):
    worker = drive().take(story(0, 5))
    key = partition_key(settings, 1, "progress")
    connect(settings).hset(key, "format", 2)
    before = redis_contents(settings)
    with pytest.raises(ChurnwatchError, match="has format 2, and this release reads 1"):
        drive()
    for command in (["reset"], ["reset", "--on-gap", "continue"], ["verify"], ["doctor", "--models", models]):
        result = run(settings, *command)
        assert (result.exit_code, "has format 2" in result.output) == (1, True)
    assert redis_contents(settings) == before

    connect(settings).hset(key, "format", 1)
    assert_clean(worker.take(story(5)).settings, models)


def test_lasting_facts_of_an_unknown_format_are_refused(settings, drive):
    put_facts(settings, {b"claim": b'{"format": 2}'})
    with pytest.raises(ChurnwatchError, match="churnwatch-facts has format 2"):
        drive()


def test_a_bundle_of_an_unknown_format_is_refused_before_anything_is_written(settings, models, drive):
    manifest = models / "churn" / "manifest.json"
    manifest.write_text('{"format": 2}')
    with pytest.raises(ChurnwatchError, match="has format 2, and this release reads 1"):
        drive()
    assert (manifest.read_text(), redis_contents(settings)) == ('{"format": 2}', {})
