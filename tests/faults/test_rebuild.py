"""State that Redis has lost comes back from Kafka as it was, and nobody is alerted again."""

import json
import time

import pytest
from cluster import produce, views
from feeds import account, at, by_time, call, crowd, ticket
from in_process import STORY, STORY_ALERTS, admin, alerts, assert_clean, delete_records, lose_redis, story

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.kafka import delete_topics
from churnwatch.stream.verify import verify

BAD = ("cdr", "p0", b"not JSON")


def test_a_running_worker_rebuilds_an_emptied_redis(settings, models, drive):
    worker = drive().take([*story(0, 75), BAD])
    before = views(settings)
    lose_redis(settings)
    assert views(worker.catch_up().settings) == before
    worker.take(story(75))
    assert alerts(settings) == STORY_ALERTS
    assert_clean(settings, models, bad_values=[BAD[2]])


def test_lasting_facts_stand_in_for_the_records_that_kafka_has_deleted(settings, models, drive):
    worker = drive().take(story(0, 40))
    deleted = worker.worker.cluster.ends(range(2))
    worker.take(story(40, 75))
    delete_records(settings, deleted)
    lose_redis(settings)

    drive().take(story(75))

    assert alerts(settings) == STORY_ALERTS
    assert_clean(settings, models, counted=False)
    found = views(settings)
    assert (found["private"]["do_not_contact"], found["left"]["left"], "erased" in found) == (True, True, False)
    assert (found["faded"]["tenure_days"], found["faded"]["profile"]) == (89, {"plan": "gold"})
    assert (found["once"]["days_since_activity"], found["p1"]["days_since_recharge"]) == (83, 84)
    assert (found["p3"]["bill_change"], found["p4"]["bill_change"]) == (round(29 / 24, 4), round(80 / 29, 4))
    drive().take([call("erased", 89)])
    assert views(settings)["erased"]["do_not_contact"]


def test_a_rebuild_with_a_gap_is_refused_and_if_forced_still_keeps_opt_outs_and_cooldowns(settings, drive):
    worker = drive().take(story(0, 50))
    deleted = worker.worker.cluster.ends(range(2))
    worker.take(story(50, 75))
    delete_records(settings, deleted)
    lose_redis(settings)

    with pytest.raises(ChurnwatchError, match=r"deleted records .* up to 2024-04-19.*30 days.*--on-gap continue"):
        drive().catch_up()

    drive(on_gap="continue").take(story(75))
    assert alerts(settings) == STORY_ALERTS
    drive().catch_up()  # the flag is needed only once


def test_records_that_were_refused_stay_refused(settings, models, drive, monkeypatch):
    worker = drive().take(story(0, 75))
    refused = [ticket("p5", 60), account("p5", 60, "fee", amount=9), call("p5", 60), call("p5", 80)]
    with monkeypatch.context() as on_day_75:
        on_day_75.setattr(time, "time_ns", lambda: int((1709251200 + 75 * 86_400) * 1e9))
        worker.take(refused)
    worker.take(story(75))
    assert verify(settings, 1000).differences == []

    lose_redis(settings)
    drive().catch_up()
    assert_clean(settings, models, bad_values=[json.dumps(fields).encode() for _, fields in refused])


def test_the_days_budget_is_not_spent_twice(settings, drive):
    def dropped(who, day):
        return [call(who, day, 10, outcome="dropped") for _ in range(4)]

    # The late calls raise an alert on day 35 that is dated at its start.
    drive(partitions=1, daily_budget=1).take(by_time(crowd(range(36))) + dropped("late", 34))
    lose_redis(settings)
    drive(daily_budget=1).take(dropped("p1", 35))
    assert alerts(drive().settings) == [("late", at(35)[:10])]


def test_kafka_may_have_forgotten_the_offsets_of_what_was_sent(settings, models, drive):
    drive().take(story(0, 75))
    client = admin(settings)
    (deleted,) = client.delete_consumer_groups([f"{settings.topic(settings.namespace)}-sent"]).values()
    deleted.result(30)
    lose_redis(settings)
    drive().take(story(75))
    assert_clean(settings, models)


def test_lasting_facts_that_were_deleted_are_written_again_from_redis(settings, drive):
    drive().take(story(0, 40))
    delete_topics(settings, [settings.topic("churnwatch-facts")])
    deleted = drive().catch_up().worker.cluster.ends(range(2))
    drive().take(story(40, 75))
    delete_records(settings, deleted)
    lose_redis(settings)
    drive().take(story(75))
    assert alerts(settings) == STORY_ALERTS


def test_losing_both_redis_and_the_lasting_facts_stops_the_worker(settings, drive):
    drive().take(story(0, 75))
    delete_topics(settings, [settings.topic("churnwatch-facts")])
    lose_redis(settings)
    with pytest.raises(ChurnwatchError, match="held the cooldowns and old opt-outs"):
        drive().catch_up()


def test_a_second_namespace_on_the_same_topics_is_refused(settings, drive):
    produce(settings, STORY)
    drive().catch_up()
    with pytest.raises(ChurnwatchError, match=f"belong to the namespace {settings.namespace}"):
        drive(namespace=settings.namespace + "-2")
