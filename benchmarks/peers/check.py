"""Holds each peer's scores and alerts to churnwatch's scores, on the first records of the load."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.load import Load
from benchmarks.peers.scoring import COOLDOWN_MS
from churnwatch.features.decode import decode
from churnwatch.features.moments import Moments
from churnwatch.features.partitioning import split_by_partition
from churnwatch.features.settings import Settings
from churnwatch.stream.models import Models

PREFIX = 100_000
TOLERANCE = 1e-5
_LEAST_ALERTING_SHARE = 0.00025  # the default budget, at ten events a day


class MismatchError(Exception):
    """A peer is not doing churnwatch's job, so its speed means nothing."""


@dataclass(frozen=True)
class Reference:
    """For each record of the prefix."""

    event_ids: list[str]
    subscriber_ids: np.ndarray
    partitions: np.ndarray
    offsets: np.ndarray
    scores: np.ndarray  # NaN for a record that was not scored
    threshold: float

    @property
    def checked_before(self) -> str:
        return max(self.event_ids) + "~"


def reference(load: Load, settings: Settings, models_folder: Path, values: list[bytes]) -> Reference:
    """Scores `values` in this process, with the worker's own code."""
    models = Models.load(models_folder, settings)
    events, refusals = decode("cdr", values, np.arange(len(values)))
    assert not refusals, refusals[0]
    scores, (partitions, offsets) = np.full(len(values), np.nan), np.zeros((2, len(values)), int)

    def observe(moments: Moments, batch: np.ndarray) -> None:
        if moments.events is not None:
            scores[moments.events.records["position"]] = batch

    for partition, own in split_by_partition(events, settings.partitions):
        partitions[own.records["position"]], offsets[own.records["position"]] = partition, np.arange(len(own))
        scorer = load.journal(settings, partition).scorer
        threshold = scorer.policy.threshold(scorer.fold.day, models.churn.serving.thresholds)
        scorer.process(own, models, observe=observe)
    # Should the model's own threshold alert nobody here, the peers' alerts would go unchecked.
    threshold = min(threshold, float(np.nanquantile(scores, 1 - _LEAST_ALERTING_SHARE)))
    event_ids = [json.loads(value)["event_id"] for value in values]
    return Reference(event_ids, events.subscriber_ids, partitions, offsets, scores, threshold)


def compare(expected: Reference, scores_file: Path, alerts: list[bytes], committed: np.ndarray) -> dict[str, Any]:
    """Each record that the peer has committed must have churnwatch's score, once, and its alert."""
    lines = [line.split() for line in scores_file.read_text().split("\n")[:-1]]
    found = {event_id: float(score) for event_id, score in lines}
    if len(found) < len(lines):
        raise MismatchError(f"{len(lines) - len(found)} events were scored twice.")
    due = np.flatnonzero((expected.offsets < committed[expected.partitions]) & ~np.isnan(expected.scores))
    if not len(due):
        raise MismatchError("No score could be compared.")
    scores = np.array([found.get(expected.event_ids[position], np.nan) for position in due])
    differences = np.abs(scores - expected.scores[due])
    if len(wrong := np.flatnonzero(~(differences <= TOLERANCE))):
        first = due[wrong[0]]
        raise MismatchError(
            f"{len(wrong)} of {len(due)} scores differ from churnwatch's. The first is {expected.event_ids[first]}: "
            f"{scores[wrong[0]]}, against {expected.scores[first]}."
        )
    _check_alerts(alerts, set(expected.subscriber_ids[due[scores > expected.threshold + TOLERANCE]]))
    return {"scores_checked": len(due), "largest_score_difference": float(differences.max()), "alerts": len(alerts)}


def _check_alerts(alerts: list[bytes], at_risk: set[str]) -> None:
    last: dict[str, datetime] = {}
    for alert in map(json.loads, alerts):
        subscriber_id, time = alert["subscriber_id"], datetime.fromisoformat(alert["time"])
        if subscriber_id in last and time - last[subscriber_id] < timedelta(milliseconds=COOLDOWN_MS):
            raise MismatchError(f"{subscriber_id} was alerted twice within the cooldown.")
        last[subscriber_id] = time
    if missed := at_risk - last.keys():
        raise MismatchError(f"{len(missed)} subscribers over the threshold got no alert, such as {min(missed)}.")
