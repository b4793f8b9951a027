"""stream/faust_batches.py leans on private names. An upgrade that moves one must fail here, not in silence."""

import asyncio
import gc
import inspect
import json

import faust
import pytest
from aiokafka.consumer.fetcher import FetchResult, PartitionRecords
from aiokafka.errors import GroupAuthorizationFailedError
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from cluster import WorkerProcess, produce, wait_until_done
from confluent_kafka import Producer
from faust.transport.drivers import aiokafka as driver
from feeds import call
from in_process import assert_clean, story

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream import app, faust_batches
from churnwatch.stream.kafka import client_config
from churnwatch.stream.startup import prepare_worker


@pytest.mark.parametrize(
    ("theirs", "ours", "names"),
    [
        (faust.App, app._ConsumerOnly, ["_create_directories"]),
        (
            driver.AIOKafkaConsumerThread,
            faust_batches._ConsumerThread,
            ["_create_worker_consumer", "on_start", "on_thread_stop", "on_crash", "_start_thread"],
        ),
        (
            driver.Consumer,
            faust_batches.BatchConsumer,
            ["_new_consumer_thread", "_wait_next_records", "perform_seek", "verify_event_path"],
        ),
    ],
)
def test_each_override_still_overrides_something_of_the_same_shape(theirs, ours, names):
    for name in names:
        original, override = getattr(theirs, name), vars(ours)[name]
        assert list(inspect.signature(original).parameters) == list(inspect.signature(override).parameters), name
        assert inspect.iscoroutinefunction(original) == inspect.iscoroutinefunction(override), name


def test_the_attributes_that_are_replaced_are_still_the_ones_in_use():
    assert "self._consumer_record(" in inspect.getsource(PartitionRecords)
    assert "records = self._records" in inspect.getsource(PartitionRecords)
    assert "self._partition_records" in inspect.getsource(FetchResult.getall)


def test_a_live_consumer_gives_whole_batches_stays_in_its_group_and_reports_its_error(settings, models, monkeypatch):
    kinds, columns = set(), faust_batches._columns
    monkeypatch.setattr(
        faust_batches, "_columns", lambda found, *span: kinds.update(map(type, found)) or columns(found, *span)
    )
    monkeypatch.setattr(app, "aiokafka_options", lambda _: {"max_poll_interval_ms": 8000})  # not five minutes
    monkeypatch.setattr(gc, "freeze", lambda: None)
    produce(settings, story(0, 5))

    async def scenario():
        runner = app.Runner(prepare_worker(settings, models))
        running = asyncio.create_task(runner.run())
        try:
            await asyncio.to_thread(wait_until_done, settings)
            await asyncio.sleep(9)
            assert runner.worker.cluster.workers() == 1
            thread = runner.app.consumer._thread
            thread.thread_loop.call_soon_threadsafe(
                thread._consumer._coordinator._push_error_to_user, GroupAuthorizationFailedError()
            )
            await asyncio.wait([running], timeout=60)
        finally:
            runner.stop()
            await running

    with pytest.raises(ChurnwatchError, match="Kafka stopped the worker: GroupAuthorizationFailedError"):
        asyncio.run(scenario())
    assert kinds == {faust_batches._Unpacked}


def test_a_fetch_may_begin_inside_a_batch_that_compaction_has_thinned():
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
    for offset in (0, 1, 4, 9):
        builder.append(offset, 1000, b"key %d" % offset, None if offset == 4 else b"value %d" % offset, [])
    (batch,) = faust_batches._WholeBatch(DefaultRecordBatch(bytes(builder.build())))
    fetched = faust_batches._columns([batch.unpacked()], 1, 10)
    assert (fetched.offsets.tolist(), fetched.values) == ([1, 4, 9], [b"value 1", None, b"value 9"])
    assert fetched.key_at(2) == b"key 9"


def test_a_live_consumer_passes_over_aborted_batches(settings, models, tmp_path):
    produce(settings, story(0, 5))
    producer = Producer(client_config(settings, transactional_id=settings.namespace, partitioner="murmur2_random"))
    producer.init_transactions(30)
    producer.begin_transaction()
    for _, fields in (call(f"p{person}", 5) for person in range(20)):
        producer.produce(settings.topic("cdr"), json.dumps(fields), fields["subscriber_id"])
    producer.flush(30)
    producer.abort_transaction(30)
    produce(settings, story(5, 10))
    worker = WorkerProcess(settings, models, tmp_path / "log")
    try:
        wait_until_done(settings)
    finally:
        worker.stop()
    assert_clean(settings, models, story(0, 10))
