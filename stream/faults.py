"""Failures of Redis and Kafka, in words that are safe to log."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaException
from redis.exceptions import RedisClusterException, RedisError

from churnwatch.features.errors import ChurnwatchError

REDIS_FAULTS = (RedisError, RedisClusterException)
KAFKA_FAULTS = (KafkaException, BufferError)


def explain(error: Exception) -> str:
    if not isinstance(error, REDIS_FAULTS):
        return f"Kafka failed ({error.args[0].str() if isinstance(error, KafkaException) else error})."
    if "maxmemory" in str(error):
        return "Redis is full. Raise its maxmemory."
    # Around the server's own words, a message may quote the command or its key, and with it a subscriber.
    text = str(error).rpartition("caused error: ")[2].partition(", with args")[0].partition(" to access the ")[0]
    return f"Redis failed ({type(error).__name__}: {text[:200].rstrip('.')})."


@contextmanager
def explained() -> Iterator[None]:
    """For commands, which stop at a fault where a worker would try again."""
    try:
        yield
    except (*REDIS_FAULTS, *KAFKA_FAULTS) as error:
        raise ChurnwatchError(f"{explain(error)} `churnwatch doctor` checks the connections.") from None
