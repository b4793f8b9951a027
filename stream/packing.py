"""Arrays and events as compact bytes, for Redis."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from numpy.typing import DTypeLike, NDArray

from churnwatch.features.events import RECORD, Events, objects
from churnwatch.features.schema import TOPICS, Attributes
from churnwatch.features.subscribers import attributes_of


def pack(value: Any) -> bytes:
    return zstandard.compress(msgspec.msgpack.encode(value), 1)


def unpack(packed: bytes, kind: Any) -> Any:
    return msgspec.msgpack.decode(zstandard.decompress(packed), type=kind)


def planes(array: NDArray[Any]) -> bytes:
    """The first byte of every row, then the second, and so on: like bytes side by side compress far better."""
    return array.reshape(-1).view(np.uint8).reshape(len(array), -1).T.tobytes() if len(array) else b""


def from_planes(data: bytes, rows: int, dtype: DTypeLike) -> NDArray[Any]:
    """The inverse of `planes`, flat."""
    if not rows:
        return np.zeros(0, dtype)
    return np.frombuffer(data, np.uint8).reshape(-1, rows).T.copy().reshape(-1).view(dtype)


class _Detail(NamedTuple):
    attributes: Attributes


class PackedEvents(msgspec.Struct):
    """All that the fold reads of events. Ticket text, peers and cells are not in it."""

    records: bytes
    subscriber_ids: list[str]
    attributes: dict[int, Attributes]

    @classmethod
    def of(cls, events: Events) -> "PackedEvents":
        records = events.records.view(np.uint8).copy().view(RECORD)
        records["arrived_ms"] = records["position"] = 0
        accounts = np.flatnonzero(records["topic"] == TOPICS.index("accounts")).tolist()
        attributes = {index: found for index in accounts if (found := attributes_of(events.details[index]))}
        return cls(planes(records), events.subscriber_ids.tolist(), attributes)

    def events(self) -> Events:
        details = np.empty(len(self.subscriber_ids), object)
        for index, attributes in self.attributes.items():
            details[index] = _Detail(attributes)
        return Events(from_planes(self.records, len(details), RECORD), objects(self.subscriber_ids), details)
