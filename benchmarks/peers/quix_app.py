"""A Quix Streams application with its state in RocksDB and a changelog. At least once."""

import time
from typing import Any

from quixstreams import Application, State
from quixstreams.sinks import BaseSink
from quixstreams.state.rocksdb import RocksDBOptions

from benchmarks.peers import subscriber
from benchmarks.peers.job import Job, announce_ready, read_job
from benchmarks.peers.scoring import Model, alert


class ScoringSink(BaseSink):
    """Scores in batches. A checkpoint flushes its sinks first, so each `State` is still open when it is used here."""

    def __init__(self, app: Application, job: Job) -> None:
        super().__init__()
        self.job, self.model, self.producer = job, Model(job), app.get_producer()
        self.pending: list[tuple[subscriber.CallRecord, bytes, State]] = []
        self.due = 0.0

    def add(self, value: Any, *_: Any, **__: Any) -> None:
        if value:
            self.pending.append(value)
        if len(self.pending) >= self.job.batch or time.monotonic() > self.due:
            self.score()

    def score(self) -> None:
        pending, self.pending = self.pending, []
        for position, score in self.model.at_risk([one[0] for one in pending], [one[1] for one in pending]):
            record, _, state = pending[position]
            if message := alert(record, score, state):
                self.producer.produce(self.job.alerts_topic, message, record.subscriber_id.encode())
        self.due = time.monotonic() + self.job.batch_wait_ms / 1000

    def flush(self) -> None:
        self.score()
        self.producer.flush()


def fold(value: bytes, state: State) -> tuple[subscriber.CallRecord, bytes, State] | None:
    record = subscriber.decode(value)
    header = subscriber.apply(record, state)
    return (record, header, state) if header else None


def main(job: Job) -> None:
    app = Application(
        job.broker,
        consumer_group=job.group,
        auto_offset_reset="earliest",
        commit_interval=job.commit_s,
        state_dir=job.state,
        rocksdb_options=RocksDBOptions(block_cache_size=job.cache_mb << 20, use_fsync=False),
        # Otherwise librdkafka stops fetching for a second each time that its queue fills.
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        producer_extra_config={"linger.ms": 5},
        broker_availability_timeout=0,  # a check that runs for each event
        loglevel="WARNING",
    )
    records = app.dataframe(app.topic(job.topic, value_deserializer="bytes"))
    records.apply(fold, stateful=True).sink(ScoringSink(app, job))
    announce_ready()
    app.run()


if __name__ == "__main__":
    main(read_job())
