"""Redis fails, or two workers think that they own a partition."""

import logging
import threading
from unittest.mock import Mock

import msgspec
import pytest
from cluster import produce, views
from feeds import call
from in_process import assert_clean, redis_contents, run, story
from redis.exceptions import NoPermissionError, ResponseError

from benchmarks.chaos.faults import fail_over
from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream import sender
from churnwatch.stream.faults import explain
from churnwatch.stream.redis_client import connect
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.sender import Sender
from churnwatch.stream.store import Fenced, partition_key

HARMS = {
    "killed": ("ConnectionError", lambda redis: redis.kill(), lambda redis: redis.start()),
    "stalled": ("TimeoutError", lambda redis: redis.freeze(), lambda redis: redis.thaw()),
    "full": (
        "Redis is full. Raise its maxmemory.",
        lambda redis: redis.command("CONFIG", "SET", "maxmemory", 1),
        lambda redis: redis.command("CONFIG", "SET", "maxmemory", 0),
    ),
}


@pytest.mark.parametrize("name", HARMS)
def test_the_worker_names_the_fault_and_recovers_alone(name, models, drive, own_redis, caplog):
    cause, harm, mend = HARMS[name]
    worker = drive(redis=f"{own_redis.url}?socket_timeout=1").take(story(0, 69))
    harm(own_redis)
    produce(worker.settings, story(69))
    with caplog.at_level(logging.WARNING):
        worker.until(lambda: len(worker.worker.trouble) == 2)
    assert cause in caplog.text
    mend(own_redis)
    assert_clean(worker.catch_up().settings, models)


def test_a_failover_to_a_replica_that_is_behind_repeats_no_output(models, drive, own_redis):
    worker = drive(redis=own_redis.url).take(story(0, 9))
    switch_to_replica = fail_over(own_redis)
    worker.take([*story(9, 75), ("cdr", "p0", b"bad")])
    switch_to_replica()
    assert "erased" in views(worker.settings)
    assert_clean(worker.take(story(75)).settings, models, bad_values=[b"bad"])


def test_a_redis_that_may_evict_is_refused(drive, own_redis):
    own_redis.command("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    with pytest.raises(ChurnwatchError, match="allkeys-lru"):
        drive(redis=own_redis.url)


@pytest.mark.parametrize("name", ["progress", "log"])
def test_one_missing_key_is_noticed_and_reset_mends_it(name, settings, models, drive):
    worker = drive().take(story(0, 11)).take(story(11, 75))
    assert connect(settings).delete(partition_key(settings, 0, name))
    with pytest.raises(ChurnwatchError, match=r"deleted or evicted.*churnwatch reset"):
        worker.take(story(75))
    assert run(settings, "reset").exit_code == 0
    assert_clean(drive().catch_up().settings, models)


def test_a_former_owner_can_change_neither_the_state_nor_for_long_a_view(settings, models, drive):
    former = drive(partitions=1).take(story(0, 69))
    owner = drive().take(story(69))
    stale = former.worker.partitions[0]
    stale.scorer.fold.subscribers.changed[:] = 1
    with pytest.raises(Fenced):
        while stale.view.refresh(former.worker.models.churn, hurry=True):
            pass
    before = redis_contents(settings)
    former.step()
    assert "another worker has taken it" in former.worker.trouble[0]
    assert redis_contents(settings) == before
    assert_clean(owner.catch_up().catch_up().settings, models)


def test_output_that_a_blocked_former_owner_holds_is_sent_once(settings, models, drive, monkeypatch):
    former, transact, unblock = drive(partitions=1).take(story(0, 69)), Sender._transact, threading.Event()
    blocked = former.worker.partitions[0].sender
    monkeypatch.setattr(blocked, "_transact", lambda entries: (unblock.wait(90), transact(blocked, entries)))
    produce(settings, story(69))
    former.until(lambda: blocked.unsent)

    owner = drive().catch_up()
    unblock.set()
    former.worker.finish_sending()
    former.until(lambda: former.worker.trouble)
    assert_clean(owner.catch_up().settings, models)


def test_a_transaction_that_never_gets_an_answer_is_given_up_and_sent_again(settings, models, drive, monkeypatch):
    worker, unblock = drive(partitions=1).take(story(0, 69)), threading.Event()
    stuck = worker.worker.partitions[0].sender
    calls = {name: getattr(stuck._producer, name) for name in ("begin_transaction", "produce", "purge")}
    stuck._producer = Mock(**calls, send_offsets_to_transaction=lambda *_: unblock.wait(90))
    produce(settings, story(69))
    with monkeypatch.context() as impatient:
        impatient.setattr(sender, "TIMEOUT_S", 1)
        worker.until(lambda: worker.worker.trouble)
    assert "not committed in time" in worker.worker.trouble[0]
    assert_clean(worker.catch_up().settings, models)
    unblock.set()


def test_an_exception_in_the_first_batch_skips_nothing(settings, models, drive, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(Scorer, "_classify", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            drive().take(story())
    assert_clean(drive().catch_up().settings, models)


def test_those_who_are_idle_leave_redis_but_their_opt_out_stays(settings, drive):
    settings = msgspec.structs.replace(settings, idle_days=40)
    feed = [pair for pair in story() if pair[1]["subscriber_id"] != "private" or pair[1]["time"] < "2024-03-10"]
    drive(idle_days=40).take(feed)
    assert not {"private", "faded", "once"} & views(settings).keys()
    drive(idle_days=40).take([call("private", 89), call("faded", 89)])
    assert [views(settings)[who]["do_not_contact"] for who in ("private", "faded")] == [True, False]


@pytest.mark.parametrize(
    "error",
    [
        ResponseError("Command # 1 (MSET ns:subscriber:4477009 {...}) of pipeline caused error: CLUSTERDOWN"),
        ResponseError("unknown command 'MSET', with args beginning with: 'ns:subscriber:4477009'"),
        NoPermissionError("User x has no permissions to access the 'ns:subscriber:4477009' key"),
    ],
)
def test_a_redis_error_is_logged_without_the_subscriber_that_it_quotes(error):
    assert "4477009" not in explain(error)
    assert type(error).__name__ in explain(error)
