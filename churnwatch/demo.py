"""The demo: simulate an operator, train on it, then stream another simulated history through a real worker."""

import asyncio
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import msgspec

from churnwatch.features.files import History
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.alerts import describe, read_alerts
from churnwatch.stream.embedded import embedded_kafka, embedded_redis
from churnwatch.stream.ingest import ingest
from churnwatch.stream.kafka import delete_topics, partition_counts
from churnwatch.stream.messages import OUTPUT_TOPICS
from churnwatch.stream.redis_client import connect
from churnwatch.stream.serve import serving
from churnwatch.stream.startup import prepare_worker
from churnwatch.stream.worker import Worker
from churnwatch.training.complaint import train_complaint
from churnwatch.training.from_events import train
from churnwatch.training.simulator import Scenario, write_history

TRAINING = Scenario(subscribers=3000, days=120, seed=1, events_per_day=3)
LIVE = Scenario(subscribers=1200, days=120, seed=2, events_per_day=3)
WARM_UP_DAYS = 31
_TRANSACTION_RECORDS = 2000
_MOST_LAG = 10_000  # the embedded broker drops what is not read in time


class _Stopped(Exception):
    pass


def say(text: str) -> None:
    click.echo(text, err=True)


def run_demo(settings: Settings, seconds: float, web: str | None, on_page: Callable[[str], None]) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="churnwatch-demo-")))
        settings = stack.enter_context(_services(settings))
        _train(folder, settings)
        write_history(LIVE, folder / "live")
        worker = prepare_worker(settings, folder / "models")
        say(
            "To use other commands on this demo while it runs:\n"
            f"  export CHURNWATCH_BROKER={settings.broker} CHURNWATCH_REDIS={settings.redis.rpartition('@')[2]} \\\n"
            f"    CHURNWATCH_NAMESPACE={settings.namespace} CHURNWATCH_TOPIC_PREFIX={settings.topic_prefix} "
            f"CHURNWATCH_CLOCK=event\nIts models and histories are in {folder}."
        )
        alerts = asyncio.run(_stream(worker, History(folder / "live", settings), seconds, web, on_page))
        say(f"The demo raised {alerts:,} alerts, all on simulated subscribers.")


@contextmanager
def _services(given: Settings) -> Iterator[Settings]:
    """Settings under a name of the demo's own, so that it can't mix with live topics or state."""
    name = f"demo-{uuid.uuid4().hex[:6]}"
    settings = Settings(
        broker=given.broker,
        redis=given.redis,
        # The embedded broker leaves the checksums out of its transaction markers.
        kafka=given.kafka if given.broker else {"check.crcs": False},
        desk=given.desk,
        namespace=name,
        topic_prefix=f"{name}.",
        clock="event",
    )
    topics = [settings.topic(topic) for topic in (*TOPICS, *OUTPUT_TOPICS, lasting_facts.topic_of(settings))]
    with ExitStack() as stack:
        if given.broker:
            partition_counts(settings)
            stack.callback(delete_topics, settings, topics)
        else:
            say("No --broker was given, so an embedded broker runs in this process. Nothing is kept.")
            settings = msgspec.structs.replace(settings, broker=stack.enter_context(embedded_kafka(topics)))
        if given.redis:
            redis = connect(settings)
            stack.callback(lambda: [redis.delete(key) for key in redis.scan_iter(f"*{name}:*", count=10_000)])
        else:
            say("No --redis was given, so an embedded Redis runs in this process. Nothing is kept.")
            settings = msgspec.structs.replace(settings, redis=stack.enter_context(embedded_redis()))
        yield settings


def _train(folder: Path, settings: Settings) -> None:
    say(f"Simulating {TRAINING.subscribers:,} subscribers for {TRAINING.days} days, and training on them.")
    write_history(TRAINING, folder / "history", "parquet")
    bundle = train(History(folder / "history", settings), settings, method="xgboost").bundle
    bundle.save(folder / "models" / "churn")
    train_complaint(folder / "history" / "tickets.parquet", folder / "models" / "complaint", settings)


async def _stream(
    worker: Worker, history: History, seconds: float, web: str | None, on_page: Callable[[str], None]
) -> int:
    stopped = threading.Event()
    async with serving(worker, web) as (runner, url):
        loop = asyncio.get_running_loop()
        on_page(url)
        say(f"Streaming {LIVE.subscribers:,} other simulated subscribers. The first 30 days only fill the windows.")
        feeding = loop.run_in_executor(None, _feed, worker, history, seconds, stopped)
        showing = loop.run_in_executor(None, _show_alerts, worker.settings, stopped)
        for job in (feeding, showing):
            job.add_done_callback(lambda _: runner.stop())
        try:
            await runner.run()
        finally:
            stopped.set()
        await feeding
        return await showing


def _feed(worker: Worker, history: History, seconds: float, stopped: threading.Event) -> None:
    """The warm-up goes as fast as the worker takes it, and the other days are spread over `seconds`."""
    warm_up = history.count * WARM_UP_DAYS // LIVE.days
    began: float | None = None

    def wait(wait_s: float) -> None:
        if stopped.wait(wait_s):
            raise _Stopped

    def pace(sent: int) -> None:
        nonlocal began
        while sent - sum(owned.progress.applied for owned in list(worker.partitions.values())) > _MOST_LAG:
            wait(0.02)
        if sent >= warm_up:
            began = began or time.monotonic()
            if time.monotonic() > began + seconds:
                raise _Stopped
            wait(began + seconds * (sent - warm_up) / (history.count - warm_up) - time.monotonic())

    try:
        ingest(history, worker.settings, _TRANSACTION_RECORDS, pace)
    except _Stopped:
        pass
    stopped.wait(1)  # for the last alerts


def _show_alerts(settings: Settings, stopped: threading.Event) -> int:
    count = 0
    for count, alert in enumerate(read_alerts(settings, stop=stopped.is_set), 1):  # noqa: B007
        click.echo(describe(alert))
    return count
