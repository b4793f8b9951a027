"""Arrays and events as compact bytes, for Redis."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from numba import njit, types, uint8, void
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
    if not len(array):
        return b""
    by_row = array.reshape(-1).view(np.uint8).reshape(len(array), -1)
    by_plane = np.empty(by_row.shape[::-1], np.uint8)
    _copy_planes(by_row.T, by_plane)
    return by_plane.tobytes()


def from_planes(data: bytes, rows: int, dtype: DTypeLike) -> NDArray[Any]:
    """The inverse of `planes`, flat."""
    if not rows:
        return np.zeros(0, dtype)
    by_plane = np.frombuffer(data, np.uint8).reshape(-1, rows)
    by_row = np.empty(by_plane.shape[::-1], np.uint8)
    _copy_planes(by_plane, by_row.T)
    return by_row.reshape(-1).view(dtype)


# One signature for any strides, or each shape that occurs would be compiled when it first does.
@njit(void(types.Array(uint8, 2, "A", readonly=True), uint8[:, :]), cache=True, nogil=True)
def _copy_planes(source: NDArray[np.uint8], target: NDArray[np.uint8]) -> None:
    """Several times quicker than NumPy's copy, which loses the processor's cache on these shapes."""
    for first in range(0, source.shape[1], 256):
        for plane in range(len(source)):
            these, those = source[plane, first : first + 256], target[plane, first : first + 256]
            for row in range(len(these)):
                those[row] = these[row]


class _Detail(NamedTuple):
    attributes: Attributes


class PackedEvents(msgspec.Struct):
    """All that the fold reads of events. Ticket text, peers and cells are not in it."""

    records: bytes
    subscriber_ids: list[str]
    attributes: dict[int, bytes]  # as JSON, which unlike MessagePack holds integers of any size

    @classmethod
    def of(cls, events: Events) -> "PackedEvents":
        records = events.records.view(np.uint8).copy().view(RECORD)
        records["arrived_ms"] = records["position"] = 0
        accounts = np.flatnonzero(records["topic"] == TOPICS.index("accounts")).tolist()
        attributes = {
            index: msgspec.json.encode(found) for index in accounts if (found := attributes_of(events.details[index]))
        }
        return cls(planes(records), events.subscriber_ids.tolist(), attributes)

    def events(self) -> Events:
        details = np.empty(len(self.subscriber_ids), object)
        for index, attributes in self.attributes.items():
            details[index] = _Detail(msgspec.json.decode(attributes))
        return Events(from_planes(self.records, len(details), RECORD), objects(self.subscriber_ids), details)
