"""A churn model trained on events: its input, and what its manifest holds. Training writes it, workers read it."""

import weakref
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from churnwatch.features.moments import Moments
from churnwatch.features.profiles import Profiles
from churnwatch.features.spec import FeatureSpec
from churnwatch.features.table_encoding import TableEncoding

Matrix = NDArray[np.float32]
_RECENT_PROFILES = 20_000  # most updates make a profile that someone already has
_BIN_QUANTILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97)


class EventInputs(msgspec.Struct, kw_only=True):
    """The graph's columns: `features` as `Moments.model_inputs` gives them, then the encoded profile attributes."""

    spec: FeatureSpec
    features: list[str]
    attributes: TableEncoding


class Histogram(msgspec.Struct):
    """Shares of values up to and including each edge, then above the last edge, then missing."""

    edges: list[float]
    shares: list[float]

    @classmethod
    def of(cls, values: NDArray[Any]) -> Self:
        present = values[~np.isnan(values)]
        edges = np.unique(np.quantile(present, _BIN_QUANTILES, method="lower")).tolist() if len(present) else []
        return cls(edges, np.round(cls(edges, []).count(values) / len(values), 6).tolist())

    def count(self, values: NDArray[Any]) -> NDArray[np.int64]:
        bins = np.where(np.isnan(values), len(self.edges) + 1, np.searchsorted(self.edges, values))
        return np.bincount(bins, minlength=len(self.edges) + 2)


class EventServing(msgspec.Struct, kw_only=True):
    horizon_days: int
    thresholds: list[tuple[float, float]]  # (alerts a day as a share of active subscribers, threshold), by rising share
    usual: list[float | None]  # each column's usual level, or None where it is usually missing
    # Over training's rows: alertable subscriber-days, each counting alike.
    histograms: dict[str, Histogram] = {}  # by feature
    score_histogram: Histogram | None = None


def profile_frame(texts: Sequence[bytes]) -> pd.DataFrame:
    return pd.DataFrame([msgspec.json.decode(text) for text in texts], range(len(texts)), dtype=object)


class InputEncoder:
    """Lays out moments as a graph's input. Each profile is encoded once."""

    def __init__(self, attributes: TableEncoding) -> None:
        self.attributes = attributes
        self._encoded: weakref.WeakKeyDictionary[Profiles, tuple[Matrix, int]] = weakref.WeakKeyDictionary()
        self._recent: dict[bytes, Matrix] = {}

    def __call__(self, moments: Moments) -> Matrix:
        width = len(self.attributes.names)
        inputs = moments.model_inputs(extra_columns=width)
        if width:
            inputs[:, -width:] = self._profile_rows(moments.profiles).take(moments.facts["profile"], axis=0)
        return inputs

    def _profile_rows(self, profiles: Profiles) -> Matrix:
        rows, done = self._encoded.get(profiles) or (np.empty((0, len(self.attributes.names)), np.float32), 0)
        if done < len(profiles):
            if len(profiles) > len(rows):
                rows = np.resize(rows, (len(profiles) * 5 // 4 + 16, rows.shape[1]))
            rows[done : len(profiles)] = self._encode(profiles.texts[done:])
            self._encoded[profiles] = rows, len(profiles)
        return rows

    def _encode(self, texts: list[bytes]) -> Matrix:
        new = [text for text in dict.fromkeys(texts) if text not in self._recent]
        if new:
            self._recent |= zip(new, self.attributes.transform(profile_frame(new)), strict=True)
        rows = np.array([self._recent[text] for text in texts])
        if len(self._recent) > _RECENT_PROFILES:
            self._recent = {}
        return rows
