"""Real Kafka and Redis for every test that asks for them. docs/development.md says how they are chosen."""

import os
import signal
import sys
import uuid
from pathlib import Path

import pytest

from churnwatch.features.settings import Settings

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))  # deploy/ and benchmarks/ are not installed

from deploy.local import Kafka, Redis  # noqa: E402


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in [name for name in os.environ if name.startswith("CHURNWATCH_")]:
        del os.environ[name]


@pytest.fixture(scope="session")
def broker():
    """Kafka's host:port. Shared, so a test that stops a server starts its own `deploy.local.Kafka`."""
    if address := os.environ.get("TEST_BROKER"):
        yield address
    elif os.environ.get("TEST_CONTAINERS"):
        from deploy.local.containers import kafka_container

        with kafka_container() as address:
            yield address
    else:
        with Kafka() as server:
            yield server.address


@pytest.fixture(scope="session")
def redis_url():
    """Shared, so never flush it."""
    if url := os.environ.get("TEST_REDIS"):
        yield url
    elif os.environ.get("TEST_CONTAINERS"):
        from deploy.local.containers import redis_container

        with redis_container() as url:
            yield url
    else:
        with Redis() as server:
            yield server.url


@pytest.fixture
def settings(broker, redis_url):
    """Keys, group and topics that no other test uses."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    return Settings(broker=broker, redis=redis_url, namespace=name, topic_prefix=f"{name}.", clock="event")
