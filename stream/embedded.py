"""Stand-ins for Kafka and Redis inside this process, for the demo. They keep nothing and prove nothing."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer
from fakeredis import TcpFakeServer


@contextmanager
def embedded_kafka(topics: Iterable[str]) -> Iterator[str]:
    """librdkafka's own cluster. It makes a topic of four partitions on first use, and keeps 5 MB of each."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    for topic in topics:
        host.list_topics(topic, timeout=10)
    (broker,) = host.list_topics(timeout=10).brokers.values()
    yield f"{broker.host}:{broker.port}"


@contextmanager
def embedded_redis() -> Iterator[str]:
    with TcpFakeServer(("127.0.0.1", 0)) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, name="embedded-redis", daemon=True).start()
        try:
            yield f"redis://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
