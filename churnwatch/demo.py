"""The demo: simulate an operator, train on it, then stream another simulated history through a real worker."""

import asyncio
import io
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, redirect_stderr
from itertools import chain, islice
from pathlib import Path

import click
import msgspec

from churnwatch.features.files import History
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.alerts import HEADING, describe, read_alerts
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.embedded import embedded_kafka, embedded_redis
from churnwatch.stream.faults import explained
from churnwatch.stream.ingest import Sender
from churnwatch.stream.kafka import delete_topics, partition_counts
from churnwatch.stream.messages import OUTPUT_TOPICS
from churnwatch.stream.redis_client import Client, connect
from churnwatch.stream.serve import parse_address, serving
from churnwatch.stream.startup import prepare_worker
from churnwatch.stream.worker import Worker
from churnwatch.training.complaint import train_complaint
from churnwatch.training.from_events import train
from churnwatch.training.simulator import Scenario, write_history

TRAINING = Scenario(subscribers=3000, days=105, seed=1, events_per_day=3)
LIVE = Scenario(subscribers=1000, days=150, seed=2, events_per_day=3)
WARM_UP_DAYS = 32
OPEN_ENDED_S = 600  # how long the feed lasts in a demo that runs until it is stopped
_STEP_S = 0.25
_TRANSACTION_RECORDS = 10_000
_MOST_LAG = 20_000  # the embedded broker drops what is not read in time


class _EmbeddedCluster(Cluster):
    def topic_ids(self, topics: Iterable[str]) -> dict[str, str]:
        """The embedded broker has no controller to ask, and its topics are never made again."""
        return dict.fromkeys(topics, "embedded")


def say(text: str) -> None:
    click.echo(text, err=True)


def run_demo(given: Settings, seconds: float | None, web: str | None, on_page: Callable[[str], object]) -> None:
    """With no `seconds`, the page stays up until a signal comes."""
    parse_address(web)
    with explained(), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="churnwatch-demo-")))
        settings = stack.enter_context(_services(given))
        live = stack.enter_context(ThreadPoolExecutor(1)).submit(_simulate_live, folder / "live", settings)
        stack.callback(_ignore_signals)  # runs first, so that a second Ctrl-C can't cut the cleaning short
        _train(folder, msgspec.structs.replace(settings, partitions=1))  # a fold costs less with one
        worker = prepare_worker(settings, folder / "models")
        if not given.broker:
            worker.cluster.close()
            worker.cluster = _EmbeddedCluster(worker.settings)
        _show_how_to_join(settings, folder)
        alerts = asyncio.run(_stream(worker, live.result(), seconds, web, on_page))
        say(f"The demo raised {alerts:,} alerts, all on simulated subscribers.")


def _ignore_signals() -> None:
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)


@contextmanager
def _services(given: Settings) -> Iterator[Settings]:
    """Settings under a name of the demo's own, so that it can't mix with live topics or state."""
    name = f"demo-{uuid.uuid4().hex[:6]}"
    settings = Settings(
        broker=given.broker,
        redis=given.redis,
        # The embedded broker leaves the checksums out of its transaction markers.
        kafka=given.kafka if given.broker else {"check.crcs": False},
        desk={"control_share": 0.2} | given.desk,
        daily_budget="0.6%",
        namespace=name,
        topic_prefix=f"{name}.",
        clock="event",
    )
    topics = [settings.topic(topic) for topic in (*TOPICS, *OUTPUT_TOPICS, lasting_facts.topic_of(settings))]
    if embedded := [service for service, address in (("Kafka", given.broker), ("Redis", given.redis)) if not address]:
        say(f"Using an embedded stand-in for {' and for '.join(embedded)}. Nothing is kept.")
    with ExitStack() as stack:
        if given.broker:
            partition_counts(settings)
            stack.callback(delete_topics, settings, topics)
        else:
            settings = msgspec.structs.replace(settings, broker=stack.enter_context(embedded_kafka(topics)))
        if given.redis:
            stack.callback(_delete_keys, connect(settings), name)
        else:
            settings = msgspec.structs.replace(settings, redis=stack.enter_context(embedded_redis()))
        yield settings


def _delete_keys(redis: Client, namespace: str) -> None:
    for pattern in (f"{namespace}:*", f"{{{namespace}:*"):
        if keys := list(redis.scan_iter(pattern, count=10_000)):
            redis.delete(*keys)


def _simulate_live(folder: Path, settings: Settings) -> History:
    write_history(LIVE, folder, "parquet")
    return History(folder, settings)


def _train(folder: Path, settings: Settings) -> None:
    say(f"Simulating {TRAINING.subscribers:,} subscribers for {TRAINING.days} days, and training on them.")
    write_history(TRAINING, folder / "history", "parquet")
    with redirect_stderr(io.StringIO()):
        bundle = train(History(folder / "history", settings), settings, method="xgboost").bundle
        train_complaint(folder / "history" / "tickets.parquet", folder / "models" / "complaint", settings)
    bundle.save(folder / "models" / "churn")


def _show_how_to_join(settings: Settings, folder: Path) -> None:
    names = ["broker", "namespace", "topic_prefix"] + ["redis"] * ("@" not in (settings.redis or ""))  # no password
    exports = "".join(f"  export CHURNWATCH_{name.upper()}={getattr(settings, name)}\n" for name in names)
    say(f"\nTo try `churnwatch alerts` or `churnwatch models` on this demo, in another terminal:\n{exports}")
    say(f"Its history and models are in {folder} until it ends.")


async def _stream(
    worker: Worker, history: History, seconds: float | None, web: str | None, on_page: Callable[[str], object]
) -> int:
    stopped = threading.Event()
    async with serving(worker, web) as (runner, url):
        loop = asyncio.get_running_loop()
        say(f"The retention desk is at {url}")
        say(f"Streaming {LIVE.subscribers:,} other subscribers. Alerts begin after 30 days. Ctrl-C stops the demo.\n")
        threading.Thread(target=on_page, args=(url,), daemon=True).start()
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


def _feed(worker: Worker, history: History, seconds: float | None, stopped: threading.Event) -> None:
    """The warm-up goes as fast as the worker takes it, and the other days are spread over `seconds`."""
    sender, messages = (
        Sender(worker.settings, worker.settings.namespace + "-feed"),
        chain.from_iterable(history.messages()),
    )
    warm_up, sent = history.count * WARM_UP_DAYS // LIVE.days, 0

    def lag() -> int:
        owned = [partition.progress for partition in list(worker.partitions.values())]
        return sent - sum(done.applied + done.repeats + done.refused for done in owned)

    def send_up_to(count: float) -> None:
        nonlocal sent
        while sent < min(int(count), history.count) and not stopped.is_set():
            if lag() > _MOST_LAG:
                stopped.wait(0.02)
                continue
            part = list(islice(messages, min(int(count) - sent, _TRANSACTION_RECORDS)))
            with sender.transaction():
                sender.send(part)
            sent += len(part)

    send_up_to(warm_up)
    began, share = time.monotonic(), 0.0
    while share < 1 and not stopped.wait(_STEP_S):
        share = (time.monotonic() - began) / (seconds or OPEN_ENDED_S)
        # A worker that can't keep the pace gets less of the feed, so that the demo still ends on time.
        send_up_to(min(warm_up + share * (history.count - warm_up), sent + _TRANSACTION_RECORDS))
    while lag() and not stopped.wait(_STEP_S):
        pass
    if not seconds and not stopped.is_set():
        say("The simulated feed has ended. The desk stays up until Ctrl-C.")
    stopped.wait(1 if seconds else None)  # for the last alerts


def _show_alerts(settings: Settings, stopped: threading.Event) -> int:
    count = 0
    for count, alert in enumerate(read_alerts(settings, stop=stopped.is_set), 1):
        if count == 1:
            say(HEADING)
        click.echo(describe(alert))
    return count
