"""How far the last week's features and scores are from training's, as the population stability index."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.moments import Moments
from churnwatch.stream.desk.records import Drift, DriftDay
from churnwatch.stream.models import Models

SCORE = "score"
DRIFT_DAYS = 7  # a whole week, since weekends differ
MODERATE, LARGE = 0.1, 0.25
_LEAST_ROWS_A_DAY = 200  # with fewer, chance alone gives a large index
_LEAST_SHARE, _LEAST_KNOWN_SHARE = 0.001, 0.05


class Scores(NamedTuple):
    served: NDArray[np.float32]
    shadow: NDArray[np.float32] | None


class FeatureDrift(msgspec.Struct):
    feature: str
    index: float
    level: str  # steady, moderate or large


def add_day(drift: Drift, sample: Moments, scores: Scores, models: Models, thresholds: Sequence[float]) -> Drift:
    """`thresholds` are the served and the shadow model's. Another served model starts the week afresh."""
    model, shadow_version = models.churn, models.shadow.version if models.shadow else ""
    histograms = dict(model.serving.histograms)
    columns = dict(zip(model.inputs.features, sample.model_inputs().T, strict=True)) | {SCORE: scores.served}
    if model.serving.score_histogram:
        histograms[SCORE] = model.serving.score_histogram
    today = DriftDay({name: histogram.count(columns[name]).tolist() for name, histogram in histograms.items()})
    if scores.shadow is not None:
        served, shadow = scores.served >= thresholds[0], scores.shadow >= thresholds[1]
        sums = (scores.served, scores.shadow, served, shadow, served & shadow)
        today.shadow = [len(sample), *(float(column.sum()) for column in sums)]
    days = {
        number: day if drift.shadow_version == shadow_version else DriftDay(day.counts)
        for number, day in drift.days.items()
        if drift.version == model.version and number > sample.day.number - DRIFT_DAYS
    }
    shares = {name: histogram.shares for name, histogram in histograms.items()}
    return Drift(model.version, shadow_version, shares, days | {sample.day.number: today})


def measure(partitions: Sequence[Drift], version: str) -> list[FeatureDrift]:
    """The largest first. Empty until a week has been sampled."""
    partitions = [drift for drift in partitions if drift.version == version and drift.shares]
    if not partitions or len({number for drift in partitions for number in drift.days}) < DRIFT_DAYS:
        return []
    found = []
    for name, shares in partitions[0].shares.items():
        counts = np.sum([day.counts[name] for drift in partitions for day in drift.days.values()], axis=0)
        live, trained = _comparable(name, counts), _comparable(name, np.array(shares))
        if live.sum() >= _LEAST_ROWS_A_DAY * DRIFT_DAYS and trained.sum() >= _LEAST_KNOWN_SHARE:
            live, trained = (np.maximum(bins / bins.sum(), _LEAST_SHARE) for bins in (live, trained))
            index = round(float((live - trained) @ np.log(live / trained)), 4)
            level = "large" if index > LARGE else "moderate" if index > MODERATE else "steady"
            found.append(FeatureDrift(name, index, level))
    return sorted(found, key=lambda drift: -drift.index)


def _comparable(feature: str, bins: NDArray[Any]) -> NDArray[Any]:
    """Two features are missing less often as a feed grows older, which is no drift. The last bin is the missing."""
    if feature == "bill_change":  # it takes two bills
        return bins[:-1]
    if feature == "days_since_recharge":  # before the feed began is long ago
        return np.append(bins[:-3], bins[-3:].sum())
    return bins
