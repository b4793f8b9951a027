"""Kafka no longer has what the stored offsets point at, or holds what must not count."""

import json

import pytest
from cluster import produce, views
from confluent_kafka import Producer
from feeds import call
from in_process import STORY_ALERTS, alerts, assert_clean, delete_records, lose_redis, story

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.kafka import client_config, delete_topics
from churnwatch.stream.redis_client import connect
from churnwatch.stream.store import partition_key


def test_aborted_input_is_not_counted_and_an_open_transaction_only_delays(settings, models, drive):
    worker = drive().take(story(0, 40))
    producer = Producer(client_config(settings, transactional_id=settings.namespace, partitioner="murmur2_random"))
    producer.init_transactions(30)
    producer.begin_transaction()
    for _, fields in (call(f"p{person}", 40) for person in range(20)):
        producer.produce(settings.topic("cdr"), json.dumps(fields), fields["subscriber_id"])
    producer.flush(30)
    produce(settings, story(40))
    worker.step()
    producer.abort_transaction(30)
    assert_clean(worker.catch_up().settings, models)


def test_records_deleted_before_they_were_read_stop_the_worker(settings, drive):
    cluster = drive().take(story(0, 60)).worker.cluster
    produce(settings, story(60, 61))
    delete_records(settings, cluster.ends(range(2)))
    with pytest.raises(ChurnwatchError, match=r"has deleted offsets \d+ to \d+ of .*retention.ms.*--on-gap"):
        drive().catch_up()

    drive(on_gap="continue").catch_up()
    drive().take(story(61))
    assert alerts(settings) == STORY_ALERTS
    assert views(settings)["p0"]["calls_30d"] == 29


@pytest.mark.parametrize("topics", [["cdr"], ["cdr", "tickets", "accounts", "churnwatch-facts"]])
def test_a_topic_made_again_is_noticed_even_if_it_has_grown_past_the_offsets(topics, settings, models, drive):
    drive().take(story(0, 20))
    delete_topics(settings, list(map(settings.topic, topics)))
    produce(settings, story(20, 75))
    with pytest.raises(ChurnwatchError, match=r"was deleted and made again.*keep the state.*--on-gap continue"):
        drive().catch_up()

    drive(on_gap="continue").catch_up()
    assert_clean(settings, models, story(0, 75))
    lose_redis(settings)
    drive().take(story(75))
    assert_clean(settings, models, counted=False)


def test_offsets_past_the_end_of_a_topic_stop_the_worker_and_going_back_counts_nothing_twice(settings, models, drive):
    worker = drive().take(story(0, 72))
    for day in range(72, 76):
        worker.take(story(day, day + 1))
    redis, key = connect(settings), partition_key(settings, 0, "progress")
    progress = json.loads(redis.hget(key, "progress"))
    progress["offsets"]["cdr"] += 1000  # as after an unclean leader election
    redis.hset(key, "progress", json.dumps(progress))
    with pytest.raises(ChurnwatchError, match="Kafka lost records"):
        drive().catch_up()

    drive(on_gap="continue").catch_up()
    assert_clean(drive().take(story(76)).settings, models)
