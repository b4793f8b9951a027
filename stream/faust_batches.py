"""Whole fetched batches inside a Faust worker.

Agents cost about 150 microseconds an event and acknowledge what they failed on, so the worker takes over Faust's
fetch loop instead. Every private name of Faust and aiokafka that churnwatch uses is in this module.
"""

import asyncio
import logging
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, NamedTuple, Self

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

_FEW_RECORDS, _TOP_UP_S = 200, 0.008
_REBALANCE_TIMEOUT_MS = 30_000
_MOST_UNPACKED_BYTES = 8 << 20
_OFFSET, _KEY, _VALUE = map(attrgetter, ("offset", "key", "value"))


class Fetch(NamedTuple):
    assigned: frozenset[TopicPartition] | None  # None while the group rebalances
    records: dict[TopicPartition, Fetched]
    out_of_range: tuple[TopicPartition, ...] = ()


class _Unpacked(NamedTuple):
    offsets: Sequence[int]
    keys: list[bytes | None]
    values: list[bytes | None]
    timestamp_ms: int


class _WholeBatch:
    """Passes through aiokafka's checks as one record, which spares each real one a microsecond in its loops."""

    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __next__(self) -> Any:
        return next(self._batch)  # a transaction's marker

    def __iter__(self) -> Iterator[Self]:
        self._records = list(self._batch)
        if self._records:
            self.offset = self._records[-1].offset
            yield self

    def unpacked(self) -> _Unpacked:
        records, self._records = self._records, []
        offsets: Sequence[int] = range(records[0].offset, self.offset + 1)
        if len(offsets) != len(records):
            offsets = list(map(_OFFSET, records))
        return _Unpacked(offsets, list(map(_KEY, records)), list(map(_VALUE, records)), records[0].timestamp)


def _take_some(result: Any, max_records: None) -> list[_Unpacked]:
    """A small fetch of compressed records may unpack to gigabytes. What is not taken stays for the next call."""
    taken, size = [], 0
    while size < _MOST_UNPACKED_BYTES and (found := FetchResult.getall(result, 1)):
        taken += found
        size += sum(map(len, filter(None, found[0].values))) + len(found[0].values)
    return taken


class _WholeResults(dict):
    """aiokafka's buffer of fetch results, told to hand out whole batches."""

    def __setitem__(self, place: TopicPartition, result: Any) -> None:
        if records := getattr(result, "_partition_records", None):
            batches = records._records
            records._records = SimpleNamespace(
                has_next=batches.has_next, next_batch=lambda: _WholeBatch(batches.next_batch())
            )
            records._consumer_record = lambda place, batch: batch.unpacked()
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
        self._ensure_consumer()._fetcher._records = _WholeResults()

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
                    drained = await consumer._fetcher.fetched_records(wanted)
                    # Those were fetched as the last batch began. If they are few, what came since can join them.
                    if sum(len(batch.values) for batch in chain(*drained.values())) < _FEW_RECORDS:
                        fresh = await consumer._fetcher.fetched_records(wanted, _TOP_UP_S if drained else timeout_s)
                        drained = {place: drained.get(place, []) + fresh.get(place, []) for place in wanted}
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
        records = {place: _columns(drained.get(place, []), wanted[place], at) for place, at in moved.items()}
        return Fetch(assignment.tps, records, out_of_range)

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


def _columns(batches: list[_Unpacked], start: int, position: int) -> Fetched:
    keys, values = [], []
    for batch in batches:
        keys += batch.keys
        values += batch.values
    if batches and batches[-1].offsets[-1] - batches[0].offsets[0] == len(values) - 1:
        offsets = np.arange(len(values)) + batches[0].offsets[0]
    else:
        offsets = np.fromiter(chain.from_iterable(batch.offsets for batch in batches), np.int64)
    earlier = int(offsets.searchsorted(start))  # a fetch begins where a batch does
    del keys[:earlier], values[:earlier]
    return Fetched(offsets[earlier:], values, keys.__getitem__, position, batches[0].timestamp_ms if batches else 0)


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
