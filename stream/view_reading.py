"""Where a subscriber's view lies in Redis. Readers load this without the fold and the models."""

from typing import Any

import msgspec

from churnwatch.features.settings import Settings
from churnwatch.stream.redis_client import Client


def view_key(settings: Settings, subscriber_id: str) -> str:
    return f"{settings.namespace}:subscriber:{subscriber_id}"


def read_view(redis: Client, settings: Settings, subscriber_id: str) -> dict[str, Any] | None:
    text = redis.get(view_key(settings, subscriber_id))
    return None if text is None else msgspec.json.decode(text)
