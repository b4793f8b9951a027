"""Where a new owner starts reading, and whether Kafka still has all that it needs."""

import logging
from typing import NamedTuple

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.spec import NOT_STARTED, date_of
from churnwatch.stream import lasting_facts
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.lasting_facts import Remembered
from churnwatch.stream.store import Stored
from churnwatch.stream.trail import Mark, Offsets, Trail, covers

log = logging.getLogger(__name__)


class Start(NamedTuple):
    offsets: Offsets
    trail: Trail
    sent: Offsets | None  # the outbox up to here is in Kafka already
    remembered: Remembered | None  # set if Redis is behind `sent`
    rebuild_until: Offsets | None
    kafka_changed: bool  # what Kafka remembers of this partition is wrong or gone, and must be written again


def find_start(settings: Settings, cluster: Cluster, partition: int, stored: Stored) -> Start:
    """Call this once the last owner can send no more."""
    offsets, sent, remembered = stored.progress.offsets, cluster.sent(partition), None
    if sent is None or not covers(offsets, sent):
        remembered = lasting_facts.read(settings, partition)
        sent = sent or remembered.sent.offsets or None
    if sent is None or covers(offsets, sent):
        remembered = None
    beginnings, ends = cluster.beginnings([partition])[partition], cluster.ends([partition])[partition]
    ids = cluster.topic_ids([*TOPICS, lasting_facts.topic_of(settings)])

    def still_valid(reached: Offsets, trail: Trail) -> Offsets:
        valid = dict(reached)
        for topic, offset in reached.items():
            where = f"{settings.topic(topic)} partition {partition}"
            if not trail.is_on({topic: ids[topic]}):
                problem, valid[topic] = f"The topic {settings.topic(topic)} was deleted and made again.", 0
            elif offset > ends[topic]:
                problem = f"{where} ends at offset {ends[topic]}, yet it was read up to {offset}: Kafka lost records."
                # Records may have been added since, so go back by some days. Their ids tell the repeats.
                kept = [mark.offsets[topic] for mark in trail.marks if mark.offsets[topic] <= ends[topic]]
                valid[topic] = kept[-4:][0] if kept else 0
            else:
                continue
            _refuse_unless_told(settings, problem, "keep the state and read what the topic holds now")
            valid[topic] = max(valid[topic], beginnings[topic])
        return valid

    trail = remembered.trail if remembered else stored.trail
    start, sent_now = still_valid(offsets, stored.trail), still_valid(sent or {}, trail)
    changed = start != offsets or sent_now != (sent or {}) or not trail.is_on(ids)
    if remembered and not remembered.sent.offsets:
        facts_topic = settings.topic(lasting_facts.topic_of(settings))
        problem = f"Redis has lost state, and {facts_topic}, which held the cooldowns and old opt-outs, is empty."
        _refuse_unless_told(settings, problem, "rebuild without them, which may alert people again")
    elif remembered and not offsets:
        check_rebuild(settings, partition, trail, beginnings)
    for topic in start:
        if start[topic] < beginnings[topic]:
            problem = (
                f"Kafka has deleted offsets {start[topic]} to {beginnings[topic] - 1} of {settings.topic(topic)} "
                f"partition {partition}, which the state in Redis lacks. Raise the topic's retention.ms."
            )
            if remembered and trail.fills(max(settings.windows), beginnings):
                problem += " The topics still fill the windows, so `churnwatch reset` would rebuild the state."
            _refuse_unless_told(settings, problem, "go on without those records")

    start = {topic: max(start.get(topic, 0), beginnings[topic]) for topic in TOPICS}
    until = {topic: max(sent_now[topic], start[topic]) for topic in TOPICS} if remembered else None
    marks = [] if changed and remembered else trail.marks or [Mark(NOT_STARTED, start)]
    return Start(start, Trail(marks, ids, trail.refused_future and not changed), sent, remembered, until, changed)


def check_rebuild(settings: Settings, partition: int, trail: Trail, beginnings: Offsets) -> None:
    """Refuse to build state from topics that no longer fill the longest window."""
    if not trail.fills(max(settings.windows), beginnings):
        problem = (
            f"Kafka has deleted records of partition {partition} up to {date_of(trail.lost_through(beginnings))}, and "
            f"a rebuild needs the last {max(settings.windows)} days whole. Raise the input topics' retention.ms. "
            "If Redis has lost its state, restore it from a backup."
        )
        _refuse_unless_told(settings, problem, "build from what is left, and send no alerts until the windows fill")


def _refuse_unless_told(settings: Settings, problem: str, consequence: str) -> None:
    if settings.on_gap == "stop":
        raise ChurnwatchError(f"{problem} To {consequence}, pass --on-gap continue.")
    log.warning("%s As --on-gap asks, the choice is to %s.", problem, consequence)
