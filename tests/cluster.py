"""Workers as real processes, and what users would see of them in Kafka and Redis."""

import json
import os
import signal
import subprocess
import sys
import time

from confluent_kafka import Producer

from churnwatch.stream.cluster import Cluster, read_to_end
from churnwatch.stream.kafka import client_config, ensure_topics
from churnwatch.stream.redis_client import connect
from churnwatch.stream.store import partition_key, read_progress
from churnwatch.stream.view_reading import view_key


def environment(settings):
    names = ("broker", "redis", "namespace", "topic_prefix", "partitions", "clock", "daily_budget")
    return os.environ | {f"CHURNWATCH_{name.upper()}": str(getattr(settings, name) or "") for name in names}


def churnwatch(settings, *arguments, check=True):
    command = [sys.executable, "-m", "churnwatch", *map(str, arguments)]
    done = subprocess.run(command, env=environment(settings), capture_output=True, text=True, timeout=300)
    assert not check or done.returncode == 0, done.stderr
    return done


def wait_for(condition, what, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


class WorkerProcess:
    def __init__(self, settings, models, log_path, *flags):
        self.log_path = log_path
        command = [sys.executable, "-m", "churnwatch", "worker", "--models", str(models), *flags]
        with log_path.open("w") as log:
            self.process = subprocess.Popen(command, env=environment(settings), stdout=log, stderr=log)

    @property
    def log(self):
        return self.log_path.read_text()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()

    def failure(self):
        """The log of a worker that stops by itself."""
        assert self.process.wait(90) == 1, self.log
        assert "Traceback" not in self.log, self.log
        return self.log


def produce(settings, feed):
    """Send (topic, fields) pairs, or (topic, key, raw value) triples, in one transaction."""
    ensure_topics(settings)
    options = {"transactional_id": f"{settings.namespace}-test", "partitioner": "murmur2_random"}
    producer = Producer(client_config(settings, message_max_bytes=2_000_000, **options))
    producer.list_topics(settings.topic("cdr"), 30)  # connects, which spares the next call a retry
    producer.init_transactions(30)
    producer.begin_transaction()
    for topic, *record in feed:
        key, value = record if len(record) == 2 else (record[0]["subscriber_id"], json.dumps(record[0]))
        producer.produce(settings.topic(topic), value, key)
    producer.commit_transaction(30)


def progress(settings):
    redis = connect(settings)
    return [read_progress(redis, settings, partition) for partition in range(settings.partitions)]


def wait_until_done(settings, timeout_s=120):
    """Until every record is committed in Redis, and all output is in Kafka."""
    cluster, redis, partitions = Cluster(settings), connect(settings), range(settings.partitions)

    def done():
        return all(
            sum(read_progress(redis, settings, partition).offsets.values()) == sum(ends.values())
            and not redis.llen(partition_key(settings, partition, "outbox"))
            for partition, ends in cluster.ends(partitions).items()
        )

    try:
        wait_for(done, "the workers to catch up", timeout_s)
    finally:
        cluster.close()


def output(settings, topic):
    return [json.loads(message.value()) for message in read_to_end(settings, topic, range(settings.partitions))]


def views(settings):
    """Every subscriber's view, without the score."""
    redis = connect(settings)
    texts = [redis.get(key) for key in set(redis.scan_iter(view_key(settings, "*"), count=10_000))]
    return {row["subscriber_id"]: row | {"churn_probability": None} for row in map(json.loads, filter(None, texts))}
