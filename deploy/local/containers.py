"""Kafka and Redis in containers, for tests on a machine with a Docker engine."""

import contextlib
from collections.abc import Iterator

from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from deploy.local.kafka import ONE_SMALL_BROKER, Kafka
from deploy.local.process import HOST, START_TIMEOUT_S, free_port
from deploy.local.redis import Redis

KAFKA_IMAGE = "apache/kafka:4.4.0"
REDIS_IMAGE = "redis:7.4-alpine"


@contextlib.contextmanager
def kafka_container() -> Iterator[str]:
    # The broker tells clients its own address, so the port is the same inside and out.
    port = free_port()
    properties = ONE_SMALL_BROKER | {
        "listeners": f"OPEN://:{port},CONTROLLER://:9093",
        "advertised.listeners": f"OPEN://{HOST}:{port}",
        "listener.security.protocol.map": "OPEN:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": "1@localhost:9093",
    }
    container = _container(KAFKA_IMAGE, port, Kafka.ready_line)
    for name, value in properties.items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), str(value))
    with container:
        yield f"{HOST}:{port}"


@contextlib.contextmanager
def redis_container() -> Iterator[str]:
    port = free_port()
    command = f"redis-server --port {port} --appendonly yes --maxmemory-policy noeviction"
    with _container(REDIS_IMAGE, port, Redis.ready_line).with_command(command):
        yield f"redis://{HOST}:{port}"


def _container(image: str, port: int, ready_line: bytes) -> DockerContainer:
    container = DockerContainer(image)
    container.ports[str(port)] = (HOST, port)  # type: ignore[assignment]  # with_bind_ports would open every interface
    return container.waiting_for(LogMessageWaitStrategy(ready_line.decode()).with_startup_timeout(START_TIMEOUT_S))
