"""A Faust agent with its state in Redis. At least once: offsets are committed after the state is written."""

import asyncio
from typing import Any

import faust
import uvloop
from redis.asyncio import Redis

from benchmarks.peers import subscriber
from benchmarks.peers.job import Job, announce_ready, read_job
from benchmarks.peers.scoring import Model, alert


class Batch:
    """The keys that one batch of events reads and writes."""

    def __init__(self, redis: Redis) -> None:
        self.redis = redis
        self.read: dict[bytes, bytes | None] = {}
        self.written: dict[bytes, bytes] = {}

    async def fetch(self, keys: list[bytes]) -> None:
        if keys:
            self.read.update(zip(keys, await self.redis.mget(keys), strict=True))


class State:
    """One subscriber's keys in a batch."""

    __slots__ = ("batch", "prefix")

    def __init__(self, batch: Batch, subscriber_id: str) -> None:
        self.batch, self.prefix = batch, subscriber_id.encode() + b"|"

    def get_bytes(self, key: bytes) -> bytes | None:
        key = self.prefix + key
        return self.batch.written.get(key) or self.batch.read.get(key)

    def set_bytes(self, key: bytes, value: bytes) -> None:
        self.batch.written[self.prefix + key] = value


class QuietMonitor(faust.Monitor):
    """Faust's monitor, without its timing of every event."""

    def _skip(self, *_: Any, **__: Any) -> None:
        pass

    on_message_in = on_message_out = on_stream_event_in = on_stream_event_out = _skip


def build(job: Job) -> faust.App:
    app = faust.App(
        job.group,
        broker=f"kafka://{job.broker}",
        key_serializer="raw",
        value_serializer="raw",
        monitor=QuietMonitor(),
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        broker_commit_interval=job.commit_s,
        broker_max_poll_records=4 * job.batch,
        stream_buffer_maxsize=16_384,
        stream_recovery_delay=0,
    )
    alerts, model, redis = app.topic(job.alerts_topic), Model(job), Redis.from_url(job.state)

    async def process(values: list[bytes]) -> None:
        batch, records = Batch(redis), list(map(subscriber.decode, values))
        states = [State(batch, record.subscriber_id) for record in records]
        await batch.fetch([state.prefix + subscriber.CURRENT for state in states])
        await batch.fetch(
            [
                state.prefix + key
                for record, state in zip(records, states, strict=True)
                for key in subscriber.further_keys(record, state.get_bytes(subscriber.CURRENT))
            ]
        )
        headers = list(map(subscriber.apply, records, states))
        applied = [position for position, header in enumerate(headers) if header]
        records, states, headers = ([column[n] for n in applied] for column in (records, states, headers))
        at_risk = model.at_risk(records, headers)
        await batch.fetch([states[position].prefix + subscriber.ALERTED for position, _ in at_risk])
        # Faust's commit waits for these sends.
        for position, score in at_risk:
            if message := alert(records[position], score, states[position]):
                await alerts.send(key=records[position].subscriber_id.encode(), value=message)
        if batch.written:
            await redis.mset(batch.written)

    @app.agent(app.topic(job.topic))
    async def score(stream: faust.Stream) -> None:
        announce_ready()
        if job.batch == 1:
            async for value in stream:
                await process([value])
        else:
            async for values in stream.take(job.batch, within=job.batch_wait_ms / 1000):
                await process(values)

    return app


if __name__ == "__main__":
    asyncio.set_event_loop_policy(uvloop.EventLoopPolicy())
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    faust.Worker(build(read_job()), loop=loop, loglevel="warning", redirect_stdouts=False).execute_from_commandline()
