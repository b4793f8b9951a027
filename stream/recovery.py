"""Where a new owner starts reading, and whether Kafka still has all that it needs."""

import logging
from typing import NamedTuple

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.lasting_facts import Remembered
from churnwatch.stream.store import Offsets, Stored

log = logging.getLogger(__name__)


class Start(NamedTuple):
    offsets: Offsets
    sent: Offsets | None  # output up to here is in Kafka already
    remembered: Remembered | None  # set if Redis is behind `sent`, so that state must be rebuilt up to there


def covers(ahead: Offsets | None, behind: Offsets) -> bool:
    return bool(ahead) and all(ahead[topic] >= behind[topic] for topic in behind)  # type: ignore[index]


def find_start(settings: Settings, cluster: Cluster, partition: int, stored: Stored) -> Start:
    """Call this once the last owner can send no more."""
    offsets, sent, remembered = stored.progress.offsets, cluster.sent(partition), None
    if sent is None or not covers(offsets, sent):
        remembered = lasting_facts.read(settings, partition)
        sent = sent or remembered.sent
    if sent is None or covers(offsets, sent):
        remembered = None
    beginnings, ends = cluster.beginnings([partition])[partition], cluster.ends([partition])[partition]

    needed = offsets or (_needed_for_windows(settings, remembered) if remembered else beginnings)
    for topic in TOPICS:
        where = f"{settings.topic(topic)} partition {partition}"
        reached = max(offsets.get(topic, 0), sent[topic] if sent else 0)
        if reached > ends[topic]:
            raise ChurnwatchError(
                f"{where} ends at offset {ends[topic]}, yet it was read up to {reached}: the topic was made again or "
                "lost records. Start with a new `namespace`, which builds new state from what the topics hold."
            )
        if needed[topic] < beginnings[topic]:
            what = (
                "were never read" if offsets and not remembered else "are needed to rebuild the state lost from Redis"
            )
            gap = f"Kafka has deleted offsets {needed[topic]} to {beginnings[topic] - 1} of {where}, which {what}."
            if settings.on_gap == "stop":
                raise ChurnwatchError(
                    f"{gap} Raise the topic's retention.ms. Then restore Redis from a backup, or start with "
                    "--on-gap continue to go on without those records."
                )
            log.warning("%s Going on without them.", gap)
    return Start({topic: max(offsets.get(topic, 0), beginnings[topic]) for topic in TOPICS}, sent, remembered)


def _needed_for_windows(settings: Settings, remembered: Remembered) -> Offsets:
    """Offsets from before the longest window began, or else those at which the namespace started."""
    days = sorted(remembered.day_offsets)
    if not days:
        return dict.fromkeys(TOPICS, 0)
    early_enough = [day for day in days if day < days[-1] - max(settings.windows)]
    return remembered.day_offsets[early_enough[-1] if early_enough else days[0]]
