"""The Faust app: it joins the consumer group and fetches, and a `Worker` on its own thread does the rest."""

import asyncio
import contextlib
import gc
import logging
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import faust
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS
from churnwatch.stream.decoder import Decoder
from churnwatch.stream.faust_batches import FAUST_LOG, BatchConsumer, Fetch, use_batches
from churnwatch.stream.security import aiokafka_options, librdkafka_options
from churnwatch.stream.worker import Place, Worker

log = logging.getLogger(__name__)
Result = TypeVar("Result")

SESSION_TIMEOUT_S = 6.0  # the least that brokers allow by default; it sets the failover time
_IDLE_WAIT_S = 0.1
_HANDOVER_S = 3.0
_LEAVING_S = 5.0
_FETCH_BYTES = 512 * 1024


class _ConsumerOnly(faust.App):
    logger = FAUST_LOG

    class BootStrategy(faust.App.BootStrategy):  # type: ignore[valid-type, misc]
        enable_kafka_producer = False
        enable_web = False

    def _create_directories(self) -> None:
        """There are no tables, and the working directory may be read-only."""


class Runner:
    def __init__(self, worker: Worker) -> None:
        """Call this inside the event loop that will run it."""
        self.worker, settings = worker, worker.settings
        worker.decoder = Decoder()
        brokers = (settings.broker or "").removeprefix("kafka://").split(",")
        self.app = _ConsumerOnly(
            settings.namespace,
            broker=[f"kafka://{broker}" for broker in brokers],
            broker_client_id="churnwatch",
            broker_session_timeout=SESSION_TIMEOUT_S,
            broker_heartbeat_interval=1.0,
            topic_disable_leader=True,
            topic_allow_declare=False,
            loop=asyncio.get_running_loop(),
        )
        self._topics = {settings.topic(topic): topic for topic in TOPICS}
        use_batches(
            self.app,
            list(self._topics),
            self._turn,
            bootstrap_servers=brokers,
            fetch_max_wait_ms=int(_IDLE_WAIT_S * 1000),
            max_partition_fetch_bytes=_FETCH_BYTES,
            check_crcs=librdkafka_options(settings).get("check.crcs") != "false",
            **aiokafka_options(settings),
        )
        self.app.on_partitions_revoked.connect(self._on_revoked)  # type: ignore[arg-type]
        self._thread = ThreadPoolExecutor(1, "churnwatch-worker")
        self._in_turn = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._error: BaseException | None = None
        self._wanted: dict[Place, int] = {}
        self._next_showing = 0.0

    def stop(self) -> None:
        self._stopping.set()

    async def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run `function` on the worker's thread, between batches."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def run(self) -> None:
        """Work until `stop`, then drain. Raises what made the worker stop by itself."""
        gc.freeze()  # or a collection would pause alerts to walk through every library's objects
        # An alert crosses several threads, and by default each would wait 5 ms for the interpreter.
        sys.setswitchinterval(0.0005)
        watchers = [asyncio.create_task(self._stopping.wait()), asyncio.create_task(self._run_app())]
        try:
            await asyncio.wait(watchers, return_when=asyncio.FIRST_COMPLETED)
            self._stopping.set()
            async with self._in_turn:
                await self.call(self.worker.drain if self._error is None else self.worker.finish_sending)
                if self.worker.assigned:
                    await self._show_offsets(self.app.consumer)  # type: ignore[arg-type]
        finally:
            # A broker that is down never answers the goodbye.
            await asyncio.wait([asyncio.create_task(self.app.stop())], timeout=_LEAVING_S)
            for watcher in watchers:
                watcher.cancel()
            await self.call(self.worker.close)
            self._thread.shutdown()
        error = self._error or self.app.crash_reason
        if isinstance(error, KafkaError):
            raise ChurnwatchError(f"Kafka stopped the worker: {error!r}. Check the broker and its access rules.")
        if error:
            raise error

    async def _run_app(self) -> None:
        try:
            await self.app.start()
            await self.app.wait_for_stopped()
        except Exception as error:
            self._error = error

    async def _turn(self, consumer: BatchConsumer) -> None:
        if self._stopping.is_set():
            await asyncio.sleep(_IDLE_WAIT_S)
            return
        try:
            # The lock is not held while fetching, which waits for the end of any rebalance.
            fetch = await consumer.fetch(self._in_kafka(self._wanted), 0 if self.worker.is_busy else _IDLE_WAIT_S)
            async with self._in_turn:
                if fetch.assigned is None or self._stopping.is_set():
                    self.worker.is_busy = False
                    return
                self._wanted = await self.call(self._step, fetch)
            if time.monotonic() >= self._next_showing:
                await self._show_offsets(consumer)
        except Exception as error:
            self._error = error
            self._stopping.set()

    def _step(self, fetch: Fetch) -> dict[Place, int]:
        self.worker.assign(place.partition for place in fetch.assigned or ())
        for place in fetch.out_of_range:
            self.worker.reload(place.partition, f"Kafka no longer has the next record of {place.topic}.")
        self.worker.step({(self._topics[at.topic], at.partition): records for at, records in fetch.records.items()})
        return self.worker.wanted()

    async def _show_offsets(self, consumer: BatchConsumer) -> None:
        self._next_showing = time.monotonic() + 1
        await consumer.commit_for_monitors(self._in_kafka(await self.call(self.worker.committed)))

    async def _on_revoked(self, app: faust.App, revoked: Any, **_: Any) -> None:
        """Finish the batch in flight. The state stays, in case the same partitions come back.

        A stalled Redis or a blocked send must not hold up the group. Fencing makes it safe to stop waiting.
        """
        if not self._stopping.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_HANDOVER_S), self._in_turn:
                    await self.call(self.worker.finish_sending)

    def _in_kafka(self, offsets: dict[Place, int]) -> dict[TopicPartition, int]:
        name = self.worker.settings.topic
        return {TopicPartition(name(topic), partition): offset for (topic, partition), offset in offsets.items()}
