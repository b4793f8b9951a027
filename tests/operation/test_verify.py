import json
import threading

import pytest
from cluster import produce, wait_until_done
from feeds import call
from in_process import delete_records, redis_contents, run, story

from churnwatch.stream import verify
from churnwatch.stream.redis_client import connect
from churnwatch.stream.store import partition_key
from churnwatch.stream.view_reading import view_key


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(verify, "_VIEW_WAIT_S", 0.1)


def test_it_agrees_with_sound_state_and_writes_nothing(settings, drive):
    drive().take(story())
    before = redis_contents(settings)
    result = run(settings, "verify")
    assert result.exit_code == 0
    assert result.stdout == "Compared 25 subscribers with the topics and 25 views with the state: 0 differences.\n"
    assert "Compared 1 subscribers" in run(settings, "verify", "--subscriber", "dropper").stdout
    assert redis_contents(settings) == before


def test_a_changed_missing_or_leftover_view_is_a_difference(settings, drive):
    drive().take(story())
    redis = connect(settings)
    row = json.loads(redis.get(view_key(settings, "p1")))
    redis.set(view_key(settings, "p1"), json.dumps(row | {"calls_7d": 8}))
    redis.set(view_key(settings, "p2"), "not JSON")
    redis.rename(view_key(settings, "p3"), view_key(settings, "erased"))
    result = run(settings, "verify")
    assert result.exit_code == 1
    assert "'p1': calls_7d is 7 in the state and 8 in the view" in result.stdout
    assert "'p3' is in the state, and not in the view" in result.stdout
    assert "3 differences" in result.stdout
    assert "is in the view, and not in the state" in run(settings, "verify", "--subscriber", "erased").stdout


def test_a_record_that_the_state_skipped_is_a_difference(settings, drive):
    cluster = drive(partitions=1).take(story()).worker.cluster
    produce(settings, [call("p1", 89)])
    redis, key = connect(settings), partition_key(settings, 0, "progress")
    redis.hset(key, "progress", json.dumps(json.loads(redis.hget(key, "progress")) | {"offsets": cluster.ends([0])[0]}))
    result = run(settings, "verify")
    assert result.exit_code == 1
    assert "'p1': " in result.stdout and "calls_7d is 8 in the topics and 7 in the state" in result.stdout


def test_it_says_what_deleted_records_keep_it_from_comparing(settings, drive):
    worker, ends = drive(), []
    for days in ((0, 40), (40, 70), (70, 88), (88, 90)):
        ends.append(worker.take(story(*days)).worker.cluster.ends(range(2)))
    for deleted, code, words in zip(
        ends,
        (0, 0, 1),
        ("up to 2024-04-09, so only its sums over 7 and 30 days", "only its sums over 7 days", "nothing was"),
        strict=False,
    ):
        delete_records(settings, deleted)
        result = run(settings, "verify")
        assert (result.exit_code, words in result.stdout, " 0 differences" in result.stdout) == (code, True, True)


def test_it_finds_no_difference_while_a_worker_is_being_fed_and_takes_no_partition(settings, spawn, monkeypatch):
    monkeypatch.undo()
    produce(settings, story(0, 40))
    worker = spawn(settings)
    wait_until_done(settings)
    feeding = threading.Thread(target=lambda: [produce(settings, story(day, day + 1)) for day in range(40, 65)])
    feeding.start()
    results = [run(settings, "verify")]
    while feeding.is_alive():
        results.append(run(settings, "verify"))
    assert [result.output for result in results if result.exit_code] == []
    assert "paused" not in worker.log


def test_without_state_it_says_so(settings):
    produce(settings, story(0, 2))
    assert "Redis has no state" in run(settings, "verify").stderr
