"""Which partition a subscriber belongs to: the murmur2 rule of Kafka's Java producer."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from churnwatch.features.events import Events, objects


def partitions_of(subscriber_ids: NDArray[np.object_], partitions: int) -> NDArray[np.int64]:
    _, ends, text = pa.array(subscriber_ids, pa.large_string()).buffers()
    ends = np.frombuffer(ends, np.int64)[: len(subscriber_ids) + 1]
    return _murmur2(np.frombuffer(text or b"", np.uint8), ends) % partitions


def partition_of(subscriber_id: str, partitions: int) -> int:
    return int(partitions_of(objects([subscriber_id]), partitions)[0])


def split_by_partition(events: Events, partitions: int) -> Iterator[tuple[int, Events]]:
    homes = partitions_of(events.subscriber_ids, partitions)
    for partition in np.flatnonzero(np.bincount(homes)).tolist():
        yield partition, events[np.flatnonzero(homes == partition)]


@njit(cache=True, nogil=True)
def _murmur2(text: NDArray[np.uint8], ends: NDArray[np.int64]) -> NDArray[np.int64]:
    multiplier, low_32 = 0x5BD1E995, 0xFFFFFFFF
    hashes = np.empty(len(ends) - 1, np.int64)
    for index in range(len(hashes)):
        start, end = ends[index], ends[index + 1]
        state = 0x9747B28C ^ (end - start)
        for word_start in range(start, end, 4):
            word = np.int64(0)
            for at in range(word_start, min(word_start + 4, end)):
                word |= np.int64(text[at]) << 8 * (at - word_start)
            if word_start + 4 <= end:
                word = word * multiplier & low_32
                state = (state * multiplier ^ (word ^ word >> 24) * multiplier) & low_32
            else:
                state = (state ^ word) * multiplier & low_32
        state = (state ^ state >> 13) * multiplier & low_32
        hashes[index] = (state ^ state >> 15) & 0x7FFFFFFF
    return hashes
