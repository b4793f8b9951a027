"""Delivers alerts to a URL, at least once each, signed as Standard Webhooks describes."""

import asyncio
import base64
import hmac
import logging
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import aiohttp
from confluent_kafka import OFFSET_END, KafkaException, TopicPartition
from xxhash import xxh3_64_hexdigest
from yarl import URL

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.features.spec import to_ms
from churnwatch.stream.alerts import Filter, messages_of, retention_partitions
from churnwatch.stream.cluster import reader
from churnwatch.stream.kafka import TIMEOUT_S
from churnwatch.stream.messages import RETENTION, Alert

log = logging.getLogger(__name__)

FIRST_WAIT_S, _LONGEST_WAIT_S, _REPLY_TIMEOUT_S = 0.5, 60, 15
_WORTH_RETRYING = (408, 409, 425, 429)  # 409: a request with the same idempotency key is under way
_LONGEST_POLL_GAP_MS = 86_400_000  # the most that Kafka's client allows, so that retries don't cost the partitions


def signing_key(secret: str | None) -> bytes:
    if not secret:
        raise ChurnwatchError(
            "Webhooks are signed. Set CHURNWATCH_DESK__WEBHOOK_SECRET, and give the receiver the same."
        )
    try:
        return base64.b64decode(secret[6:], validate=True) if secret.startswith("whsec_") else secret.encode()
    except ValueError:
        raise ChurnwatchError("A webhook secret that begins with whsec_ must go on in base64.") from None


def signed_headers(key: bytes, alert_id: str, body: bytes) -> dict[str, str]:
    sent = str(int(time.time()))
    signature = hmac.digest(key, f"{alert_id}.{sent}.".encode() + body, "sha256")
    return {
        "Content-Type": "application/json",
        "Idempotency-Key": alert_id,
        "Webhook-Id": alert_id,
        "Webhook-Timestamp": sent,
        "Webhook-Signature": f"v1,{base64.b64encode(signature).decode()}",
    }


class Webhook:
    """Its place in the topic is kept under `name`, or else under its URL and filter."""

    def __init__(
        self, settings: Settings, url: str, secret: str | None, wanted: Filter, name: str | None = None
    ) -> None:
        try:
            self._url = URL(url)
        except ValueError:
            self._url = URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ChurnwatchError("Write the webhook as an http:// or https:// URL.")
        self._settings, self._key, self._wanted = settings, signing_key(secret), wanted
        self._group = f"{settings.namespace}-webhook-{name or xxh3_64_hexdigest(f'{url} {wanted}'.encode())}"
        self.counts: Counter[str] = Counter()

    def run(self, on_delivery: Callable[[Alert], None], *, follow: bool = True, new_only: bool = False) -> None:
        partitions = retention_partitions(self._settings)
        consumer: Any = reader(
            self._settings,
            self._group,
            auto_offset_reset="earliest",
            max_poll_interval_ms=_LONGEST_POLL_GAP_MS,
            session_timeout_ms=10_000,
        )
        # Only a request runs in the loop, so that Ctrl-C is heard while waiting for alerts.
        with asyncio.Runner() as loop:
            session = loop.run(_open_session())
            try:
                if new_only:
                    _start_at_the_end(consumer, self._settings.topic(RETENTION), partitions)
                consumer.subscribe([self._settings.topic(RETENTION)])
                for alert, message in messages_of(consumer, None if follow else partitions, lambda: False):
                    outcome = loop.run(self._deliver(session, alert, message)) if self._wanted(alert) else "filtered"
                    self.counts[outcome] += 1
                    try:
                        consumer.commit(message, asynchronous=outcome != "delivered")
                    except KafkaException as error:
                        log.warning("Kafka did not record a delivery, so it may come twice: %s", error.args[0].str())
                    if outcome == "delivered":
                        on_delivery(alert)
            finally:
                consumer.close()
                loop.run(session.close())

    async def _deliver(self, session: aiohttp.ClientSession, alert: Alert, message: Any) -> str:
        # An alert that was past its expiry when it was sent comes from a worker on event time.
        expires_ms, wait_s = to_ms(alert.expires_at), FIRST_WAIT_S
        while not message.timestamp()[1] < expires_ms <= time.time() * 1000:
            headers = signed_headers(self._key, alert.alert_id, message.value())
            try:
                async with session.post(
                    self._url, data=message.value(), headers=headers, allow_redirects=False
                ) as reply:
                    status, asked = reply.status, reply.headers.get("Retry-After", "")
            except aiohttp.ClientSSLError as error:
                raise ChurnwatchError(f"TLS to {self._url.host} failed: {error.__cause__}.") from None
            except (aiohttp.ClientError, TimeoutError) as error:
                # Their messages may quote the URL, which often holds a secret.
                problem, asked = f"did not answer ({type(error).__name__})", ""
            else:
                if 200 <= status < 300:
                    return "delivered"
                if status < 500 and status not in _WORTH_RETRYING:
                    raise ChurnwatchError(
                        f"{self._url.host} answered {status} to the alert {alert.alert_id}. Check the URL and the "
                        "secret, then run this again: it starts with that alert."
                    )
                problem = f"answered {status}"
            pause_s = min(int(asked), 3600) if asked.isdecimal() else wait_s * random.uniform(1, 1.25)
            log.warning("%s %s. Trying again in %.1f s.", self._url.host, problem, pause_s)
            await asyncio.sleep(pause_s)
            wait_s = min(2 * wait_s, _LONGEST_WAIT_S)
        if not self.counts["expired"]:
            log.warning("Alerts that have expired are not delivered.")
        return "expired"


def _start_at_the_end(consumer: Any, topic: str, partitions: set[int]) -> None:
    """Committed, so that a later run also gets the alerts of a partition that had none in this one."""
    places = consumer.committed([TopicPartition(topic, partition) for partition in partitions], TIMEOUT_S)
    if fresh := [TopicPartition(topic, place.partition, OFFSET_END) for place in places if place.offset < 0]:
        consumer.commit(offsets=consumer.offsets_for_times(fresh, TIMEOUT_S), asynchronous=False)


async def _open_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=_REPLY_TIMEOUT_S), trust_env=True)
