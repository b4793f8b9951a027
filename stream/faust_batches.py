"""Whole fetched batches inside a Faust worker.

Agents cost about 150 microseconds an event and acknowledge what they failed on, so the worker takes over Faust's
fetch loop instead. Every private name of Faust and aiokafka that churnwatch uses is in this module.
"""

import asyncio
import logging
import weakref
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import aiokafka
import faust
import numpy as np
from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.transport.drivers import aiokafka as driver

from churnwatch.stream.intake import Fetched

log = logging.getLogger(__name__)
FAUST_LOG = logging.getLogger("faust")  # or our subclasses would chatter in our own log

_FEW_RECORDS, _TOP_UP_S = 200, 0.003
_REBALANCE_TIMEOUT_MS = 30_000
_MOST_UNPACKED_BYTES, _SAMPLE_RECORDS = 8 << 20, 64


class Fetch(NamedTuple):
    assigned: frozenset[TopicPartition] | None  # None while the group rebalances
    records: dict[TopicPartition, Fetched]
    out_of_range: tuple[TopicPartition, ...] = ()


def _as_it_is(place: TopicPartition, record: Any) -> Any:
    return record


def _take_some(result: Any, max_records: None) -> list[Any]:
    """A small fetch of compressed records may unpack to gigabytes. What is not taken stays for the next call."""
    taken, size, count = [], 0, 1
    while size < _MOST_UNPACKED_BYTES and result.has_more():
        if part := FetchResult.getall(result, count):
            taken += part
            each = len(part[-1].value or b"") + 1  # measuring every record would cost too much
            size, count = size + count * each, min(2 * count, _SAMPLE_RECORDS, _MOST_UNPACKED_BYTES // each + 1)
    return taken


class _RawResults(dict):
    """aiokafka's buffer of fetch results, told not to copy each record into a dataclass, which costs a microsecond."""

    def __setitem__(self, place: TopicPartition, result: Any) -> None:
        if records := getattr(result, "_partition_records", None):
            records._consumer_record = _as_it_is
            result.getall = partial(_take_some, weakref.proxy(result))
        super().__setitem__(place, result)


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    logger = FAUST_LOG

    def _create_worker_consumer(self, transport: Any) -> aiokafka.AIOKafkaConsumer:
        conf = self.app.conf
        return aiokafka.AIOKafkaConsumer(
            client_id=conf.broker_client_id,
            group_id=conf.id,
            partition_assignment_strategy=[self.app.assignor],
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_heartbeat_interval * 1000),
            rebalance_timeout_ms=_REBALANCE_TIMEOUT_MS,
            enable_auto_commit=False,
            isolation_level="read_committed",
            auto_offset_reset="none",
            **transport.consumer_options,
        )

    async def on_start(self) -> None:
        await super().on_start()
        self._ensure_consumer()._fetcher._records = _RawResults()

    def on_crash(self, msg: str, *fmt: Any, **kwargs: Any) -> None:
        """Faust would print a traceback past the log. The error reaches the runner, which explains it."""

    def _start_thread(self) -> None:
        with suppress(KafkaError):  # as in `on_crash`
            super()._start_thread()

    async def on_thread_stop(self) -> None:
        with suppress(asyncio.CancelledError):  # from aiokafka's own fetches, when the broker is down
            await super().on_thread_stop()

    async def fetch(self, wanted: Mapping[TopicPartition, int], timeout_s: float) -> Fetch:
        consumer = self._ensure_consumer()
        # Faust never asks, and one group error would leave the worker alive and idle for good.
        consumer._coordinator.check_errors()
        assignment = self._assignment()
        wanted = {place: offset for place, offset in wanted.items() if assignment and place in assignment.tps}
        for place, offset in wanted.items():
            state = assignment.state_value(place)
            if not state.has_valid_position or state.position != offset:
                consumer.seek(place, offset)
        drained, out_of_range = {}, ()
        # Outside this context the consumer counts as idle, and leaves the group for good after five minutes.
        with consumer._subscription.fetch_context():
            try:
                if wanted:
                    drained = await consumer._fetcher.fetched_records(wanted, timeout=timeout_s)
                    if 0 < sum(map(len, drained.values())) < _FEW_RECORDS:
                        # These were fetched before the last batch began. What came since can join them.
                        for place, fresh in (
                            await consumer._fetcher.fetched_records(wanted, timeout=_TOP_UP_S)
                        ).items():
                            drained[place] = drained.get(place, []) + fresh
                else:
                    await asyncio.sleep(timeout_s)
            except OffsetOutOfRangeError as error:
                out_of_range = tuple(error.args[0])
            except NoOffsetForPartitionError:
                pass  # from before the first seek
        if assignment is None or assignment is not self._assignment():
            return Fetch(None, {})
        positions = {place: assignment.state_value(place).position for place in wanted}
        moved = {place: position for place, position in positions.items() if position != wanted[place]}
        return Fetch(assignment.tps, {p: _columns(drained.get(p, []), at) for p, at in moved.items()}, out_of_range)

    async def commit_for_monitors(self, offsets: Mapping[TopicPartition, int]) -> None:
        assignment = self._assignment()
        offsets = {place: offset for place, offset in offsets.items() if assignment and place in assignment.tps}
        try:
            if offsets:
                await asyncio.wait_for(self._ensure_consumer().commit(offsets), 2)
        except (KafkaError, TimeoutError) as error:
            log.debug("Offsets were not shown to lag monitors: %r", error)

    def _assignment(self) -> Any:
        state = self._ensure_consumer()._subscription
        return None if state.subscription is None or state.reassignment_in_progress else state.subscription.assignment


def _columns(records: list[Any], position: int) -> Fetched:
    if records and records[-1].offset - records[0].offset == len(records) - 1:
        offsets = np.arange(records[0].offset, records[-1].offset + 1)
    else:
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64)
    values = list(map(attrgetter("value"), records))
    return Fetched(offsets, values, lambda index: records[index].key, position, records[0].timestamp if records else 0)


class BatchConsumer(driver.Consumer):
    logger = FAUST_LOG
    _thread: _ConsumerThread

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def fetch(self, wanted: Mapping[TopicPartition, int], timeout_s: float) -> Fetch:
        """Records from exactly the wanted offsets. A fetch that straddles a rebalance comes back empty."""
        return await self._thread.call_thread(self._thread.fetch, wanted, timeout_s)

    async def commit_for_monitors(self, offsets: Mapping[TopicPartition, int]) -> None:
        """Redis holds the offsets that count; these only let Kafka's tools show the lag."""
        await self._thread.call_thread(self._thread.commit_for_monitors, offsets)

    async def _wait_next_records(self, timeout: float) -> tuple[None, None]:
        await self.transport.turn(self)  # type: ignore[attr-defined]
        return None, None

    async def perform_seek(self) -> None:
        """Faust would seek to the group's offsets after each rebalance."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would look for agents' acknowledgements."""


class _BatchTransport(driver.Transport):
    Consumer = BatchConsumer
    turn: Callable[[BatchConsumer], Awaitable[None]]
    consumer_options: dict[str, Any]


def use_batches(
    app: faust.App, topics: list[str], turn: Callable[[BatchConsumer], Awaitable[None]], **consumer_options: Any
) -> None:
    """Subscribe `app` to `topics`, and have its fetcher call `turn` again and again."""
    transport = app.transport = _BatchTransport(app.conf.broker_consumer, app, loop=app.loop)
    transport.turn, transport.consumer_options = turn, consumer_options
    for topic in topics:
        app.topics.add(app.topic(topic, acks=False))
