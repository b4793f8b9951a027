"""Subscribers' profile attributes. A profile never changes: an update adds one, so that moments can refer to it."""

from collections.abc import Iterable
from typing import Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.schema import MAX_ATTRIBUTES, Attributes

_encode = msgspec.json.Encoder(order="sorted").encode


class Profiles:
    def __init__(self, texts: Iterable[bytes] = (b"{}",)) -> None:
        self.texts = list(texts)  # JSON objects; the first is the empty profile

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> Attributes:
        return msgspec.json.decode(self.texts[index])

    def reserve(self, count: int) -> NDArray[np.int32]:
        self.texts += [b"{}"] * count
        return np.arange(len(self) - count, len(self), dtype=np.int32)

    def update(self, new: int, old: int, attributes: Attributes) -> None:
        """Make profile `new` from `old`. A null removes an attribute. With ~old, only missing ones are filled."""
        merged = self[old] | attributes if old >= 0 else attributes | self[~old]
        kept = [(name, value) for name, value in merged.items() if value is not None]
        self.texts[new] = _encode(dict(kept[-MAX_ATTRIBUTES:]))

    def compacted(self, in_use: NDArray[np.int32]) -> tuple[Self, NDArray[np.int32]]:
        """Only the profiles in use, each once, and the new index of each of `in_use`."""
        distinct, inverse = np.unique(in_use, return_inverse=True)
        numbers = {b"{}": 0}
        renumbered = [numbers.setdefault(self.texts[index], len(numbers)) for index in distinct.tolist()]
        return type(self)(numbers), np.array(renumbered, np.int32)[inverse]
