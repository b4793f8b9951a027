"""The ways through a change of windows or partitions."""

import json

import msgspec
import pytest
from cluster import output, produce, views, wait_for
from confluent_kafka.admin import NewPartitions
from feeds import call, rule_bundle
from in_process import STORY_ALERTS, admin, alerts, assert_clean, delete_records, redis_contents, run, story

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream import repartition
from churnwatch.stream.kafka import partition_counts


def test_longer_windows_are_refused_until_reset_and_then_filled_from_the_topics(settings, drive, tmp_path):
    drive().take(story(0, 75))
    windows, longer = (7, 30, 60), tmp_path / "longer"
    rule_bundle(FeatureSpec(windows=windows)).save(longer / "churn")
    with pytest.raises(ChurnwatchError, match=r"built with windows.*churnwatch reset"):
        drive(longer, windows=windows)

    assert run(settings, "reset", CHURNWATCH_WINDOWS="7,30,60").exit_code == 0
    assert redis_contents(settings) == {}
    drive(longer, windows=windows).take(story(75))
    assert views(settings)["p0"]["calls_60d"] == 60
    assert alerts(settings) == STORY_ALERTS


def test_reset_deletes_nothing_that_could_not_be_rebuilt(settings, drive):
    deleted = drive().take(story(0, 40)).worker.cluster.ends(range(2))
    drive().take(story(40))
    delete_records(settings, deleted)
    before = redis_contents(settings)
    assert "needs the last 60 days whole" in run(settings, "reset", CHURNWATCH_WINDOWS="7,30,60").stderr
    assert redis_contents(settings) == before
    assert run(settings, "reset").exit_code == 0


def test_reset_and_repartition_refuse_while_a_worker_runs(settings, spawn):
    worker = spawn(settings)
    wait_for(lambda: worker.is_ready, "the worker")
    for command in (["reset"], ["repartition", 3, "--to-namespace", "x", "--to-prefix", settings.topic("x.")]):
        assert "has running workers (1)" in run(settings, *command).stderr


def moved(settings, partitions):
    changes = {"namespace": settings.namespace + "-b", "topic_prefix": settings.topic("b."), "partitions": partitions}
    flags = ("--to-namespace", changes["namespace"], "--to-prefix", changes["topic_prefix"])
    return changes, ("repartition", partitions, *flags)


def test_partitions_added_in_place_stop_the_worker_and_repartition_loses_nothing(settings, models, drive):
    deleted = drive().take(story(0, 40)).worker.cluster.ends(range(2))
    worker = drive().take([*story(40, 75), ("cdr", "p0", b"refused before")])
    delete_records(settings, deleted)
    client, names = admin(settings), [settings.topic(topic) for topic in ("cdr", "tickets", "accounts")]
    for added in client.create_partitions([NewPartitions(name, 3) for name in names]).values():
        added.result(30)
    wait_for(lambda: {partition_counts(settings)[name] for name in names} == {3}, "the new partitions")
    produce(settings, [*story(75, 80), ("cdr", "p0", b"not yet read")])
    for stopped in (worker.catch_up, drive):
        with pytest.raises(ChurnwatchError, match="Changing the partitions"):
            stopped()
    assert "Changing the partitions" in run(settings, "reset").stderr

    changes, command = moved(settings, 3)
    assert run(settings, *command).exit_code == 0
    new = drive(**changes).take(story(80)).settings

    assert (alerts(settings), alerts(new)) == (STORY_ALERTS[:1], STORY_ALERTS[1:])
    assert len(output(settings, "dead-letters") + output(new, "dead-letters")) == 2
    clean = drive(namespace=settings.namespace + "-c", topic_prefix=settings.topic("c."), partitions=3).take(story())
    assert_clean(clean.settings, models)
    assert views(new) == views(clean.settings)
    assert run(new, "verify").exit_code == 0
    drive(**changes).take([call("erased", 89)])
    assert views(new)["erased"]["do_not_contact"]


def test_topics_of_an_unfinished_repartition_are_refused(settings, drive, monkeypatch):
    drive().take(story(0, 75))
    changes, command = moved(settings, 1)
    with monkeypatch.context() as broken, pytest.raises(json.JSONDecodeError):
        broken.setattr(repartition, "_moved_facts", lambda *_: json.loads(""))
        run(settings, *command)
    with pytest.raises(ChurnwatchError, match="has not finished"):
        drive(**changes)
    assert "Choose a prefix that is not in use" in run(settings, *command).stderr
    assert "has not finished" in run(msgspec.structs.replace(settings, **changes), "reset").stderr
