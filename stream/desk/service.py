"""The desk inside a running worker: it switches models, answers other workers and keeps the gauges current."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import msgspec

from churnwatch.features.partitioning import partition_of
from churnwatch.stream.app import Runner
from churnwatch.stream.desk import gauges, overview
from churnwatch.stream.desk.lookup import Mailbox, look_up
from churnwatch.stream.desk.reading import Reader, is_fresh
from churnwatch.stream.desk.registry import Registry
from churnwatch.stream.desk.switching import Switcher
from churnwatch.stream.desk.watcher import Desk
from churnwatch.stream.faults import REDIS_FAULTS, explained

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_MODELS_EVERY_S, _GAUGES_EVERY_S, _RETRY_S = 0.5, 5, 2


class DeskService:
    def __init__(self, runner: Runner) -> None:
        self._runner, worker = runner, runner.worker
        self.reader = Reader(worker.redis, worker.settings)
        self._desk = worker.watch = Desk(worker, uuid.uuid4().hex[:12], worker.models.versions)
        self._mailbox = Mailbox(worker.redis, worker.settings)
        self._switcher = Switcher(Registry(worker.redis, worker.settings), worker.settings, worker.spec, worker.models)
        self._threads = ThreadPoolExecutor(8, "churnwatch-desk")

    async def aside(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run what blocks, on neither the event loop nor the worker's thread."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    def stop(self) -> None:
        self._desk.is_closing = True
        self._runner.stop()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        # Before the first batch, so that a restart never scores with the folder's model in place of the promoted one.
        with explained():
            await self._switch_models()
            await self.aside(self.reader.statuses)  # refuses a later format
        await self.aside(partition_of, "", 1)  # loads compiled code, which the first look-up would wait for
        jobs = ((self._switch_models, _MODELS_EVERY_S), (self._show_gauges, _GAUGES_EVERY_S), (self._answer, 0))
        tasks = [asyncio.create_task(self._repeat(*job)) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            with suppress(*REDIS_FAULTS, TimeoutError):  # ends the wait for a question
                await asyncio.wait_for(self.aside(self._mailbox.send, self._desk.name, b""), 1)
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def subscriber(self, subscriber_id: str) -> dict[str, Any] | None:
        found, home = await self.aside(overview.subscriber, self.reader, subscriber_id)
        if home and home.worker == self._desk.name:
            found |= msgspec.json.decode(await self._runner.call(look_up, self._runner.worker, subscriber_id))
        elif home and is_fresh(home):
            found |= msgspec.json.decode(await self.aside(self._mailbox.ask, home.worker, subscriber_id))
        return found if found["features"] else None

    async def _switch_models(self) -> None:
        if models := await self.aside(self._switcher.poll):
            await self._runner.call(setattr, self._runner.worker, "models", models)
        self._desk.refused = self._switcher.refused

    async def _show_gauges(self) -> None:
        gauges.show(self._runner.worker.models.versions, await self.aside(overview.model, self.reader))

    async def _answer(self) -> None:
        if question := await self.aside(self._mailbox.next_question, self._desk.name):
            reply_to, subscriber_id = question
            answer = await self._runner.call(look_up, self._runner.worker, subscriber_id)
            await self.aside(self._mailbox.send, reply_to, answer)

    async def _repeat(self, job: Callable[[], Awaitable[None]], every_s: float) -> None:
        while True:
            await asyncio.sleep(every_s)
            try:
                await job()
            except REDIS_FAULTS:
                await asyncio.sleep(_RETRY_S)  # the worker says what is wrong with Redis
            except Exception:
                if not self._desk.is_closing:
                    log.exception("The desk failed, and will try again. Scoring goes on.")
                await asyncio.sleep(_RETRY_S)
