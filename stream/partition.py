"""One owned partition: fetched records in, one atomic write to Redis, then output to Kafka."""

import logging
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.decode import Refusal
from churnwatch.features.events import Events, subscriber_keys
from churnwatch.features.gate import REPEAT, TOO_LATE, WAITING
from churnwatch.features.moments import Moments
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec, date_of
from churnwatch.stream import lasting_facts, metrics
from churnwatch.stream.cluster import Cluster
from churnwatch.stream.dead_letters import refused_as_future
from churnwatch.stream.intake import Intake
from churnwatch.stream.journal import Journal
from churnwatch.stream.lasting_facts import SENT_KEY, TRAIL_KEY, Sent
from churnwatch.stream.messages import DEAD_LETTERS, DeadLetter, Outgoing
from churnwatch.stream.models import Models
from churnwatch.stream.packing import pack, unpack
from churnwatch.stream.recovery import find_start
from churnwatch.stream.redis_client import Client
from churnwatch.stream.scorer import Scored, Scorer
from churnwatch.stream.sender import OutboxEntry, Sender
from churnwatch.stream.store import Store, read_stored
from churnwatch.stream.trail import LiveOrder, Mark, Offsets, covers
from churnwatch.stream.view import View
from churnwatch.stream.watcher import Command, WatcherFactory

log = logging.getLogger(__name__)

_HEARTBEAT_S = 1.0  # an idle owner still checks that Redis has its state


class Partition:
    def __init__(
        self,
        number: int,
        settings: Settings,
        spec: FeatureSpec,
        redis: Client,
        cluster: Cluster,
        watch: WatcherFactory | None,
    ) -> None:
        """Take the partition from its last owner, load its state, and send what that owner left unsent."""
        self.number, self.settings = number, settings
        self.store = Store(redis, settings, spec, number)
        self.sender = Sender(settings, number, cluster.sent_group)
        try:
            self._load(spec, redis, cluster)
            self._watcher = watch and watch(number, self.scorer)
        except BaseException:
            self.sender.close()
            raise

    def _load(self, spec: FeatureSpec, redis: Client, cluster: Cluster) -> None:
        settings, number = self.settings, self.number
        stored = read_stored(redis, settings, number)
        self.scorer = Scorer(spec, settings, number)
        self.view = View(redis, settings, self.store, self.scorer.fold)
        start = find_start(settings, cluster, number, stored)
        outbox: list[OutboxEntry] = [unpack(entry, OutboxEntry) for entry in stored.outbox]
        unsent = [entry for entry in outbox if not covers(start.sent, entry.offsets)]
        # This also proves that the state is whole, and still ours.
        self.view.mark_stale(self.store.commit(sent_entries=len(outbox) - len(unsent)))
        self.journal = Journal(self.scorer, stored)
        self.progress, self._trail, self._kafka_changed = stored.progress, start.trail, start.kafka_changed
        self.progress.offsets, self._remembered = start.offsets, start.remembered
        self.intake = Intake(settings, number, start.offsets, start.rebuild_until)
        future = refused_as_future(settings, number) if start.remembered and start.trail.refused_future else None
        self._live_order = LiveOrder(start.trail.marks, future)
        self._trimmed, self._next_heartbeat, self._trail_is_sent = 0, 0.0, False
        for entry in unsent:
            self.sender.send(entry)
        if start.remembered:
            log.warning("Redis lacks state of partition %d. Rebuilding it from the topics, in silence.", number)
        else:
            self._commit([], self._begin())

    def _begin(self) -> dict[str, Any]:
        """Make Kafka agree with the loaded state. Returns the fields that Redis needs for that."""
        if self._kafka_changed:
            # Offsets may go back here, and the outbox is trimmed by offset, so it must be empty first.
            self.sender.flush()
            self._commit([])
            state = self.scorer.fold.subscribers
            self._trail.marks, self._trail_is_sent = [Mark(self.progress.day, self.progress.offsets)], False
            everyone = filter(None, state.facts["key"][: state.size].tolist())
            self.sender.send(self._entry(lasting_facts.describe(self.scorer, everyone)))
            self.sender.flush()
            self._trimmed += 1
        return {"progress": self.progress, "trail": self._trail}

    def _entry(self, messages: list[Outgoing]) -> OutboxEntry:
        """The messages, with the notes that a rebuild needs to carry on right after them."""
        policy, offsets = self.scorer.policy, self.progress.offsets
        notes: dict[bytes, Any] = {SENT_KEY: Sent(offsets, (policy.day, policy.spent))}
        if not self._trail_is_sent:
            notes[TRAIL_KEY], self._trail_is_sent = self._trail, True
        noted = [lasting_facts.note(self.settings, self.number, key, value) for key, value in notes.items()]
        return OutboxEntry(offsets, messages + noted)

    @property
    def is_rebuilding(self) -> bool:
        return self._remembered is not None

    def wanted(self) -> Offsets:
        return {} if self.sender.is_full else self.intake.wanted()

    def process(self, ends: Offsets, models: Models) -> None:
        """Take in all that the merge releases."""
        events, letters = self.intake.release(ends)
        if self._remembered is not None:
            self._rebuild(events, letters, models)
        elif self.intake.offsets != self.progress.offsets:
            self._score(events, letters, models)

    def _score(self, events: Events, letters: list[DeadLetter], models: Models) -> None:
        fold, fields = self.scorer.fold, dict[str, Any](progress=self.progress)
        day_before, offsets_before = fold.day.number, self.progress.offsets
        changed = lasting_facts.changed_by(events)

        def observe(moments: Moments, scores: NDArray[np.float32]) -> None:
            if moments.events is not None and moments.day.number != day_before:  # these may have waited
                changed.extend(lasting_facts.changed_by(moments.events))
            if self._watcher:
                self._watcher.observe(moments, scores)

        now_ms = time.time_ns() // 1_000_000 if self.settings.clock == "wall" else None
        scored = self.scorer.process(events, models, now_ms, observe)
        letters += self._too_late(events, scored.verdicts)
        admitted = self._account(events, scored.verdicts, len(letters))

        changed += [key for key, _, _ in scored.decisions.alerted] + subscriber_keys(
            fold.subscribers.removed_ids
        ).tolist()
        if fold.day.number != day_before:
            self._trail.add(Mark(day_before, offsets_before), Mark(fold.day.number, self.progress.offsets))
            self._trail_is_sent = False
            changed += lasting_facts.aged_since(fold, day_before)
        if not self._trail.refused_future and any(letter.reason == "future" for letter in letters):
            self._trail.refused_future, self._trail_is_sent = True, False
        if not self._trail_is_sent:
            fields["trail"] = self._trail
        messages = scored.messages() + [Outgoing(DEAD_LETTERS, it.key, msgspec.json.encode(it)) for it in letters]
        messages += lasting_facts.describe(self.scorer, set(changed)) if changed else []
        entry = self._entry(messages) if messages or not self._trail_is_sent else None

        commands = self._watcher.record(events, scored) if self._watcher else []
        self._commit(
            commands, fields, self.journal.entry_for(admitted, scored.decisions), pack(entry) if entry else b""
        )
        if entry:
            self.sender.send(entry, self._latency_timer(len(scored.alerts)))
        self._report(events, scored, letters)

    def _rebuild(self, events: Events, letters: list[DeadLetter], models: Models) -> None:
        """Nothing is committed until the end, so a crash on the way only starts the rebuild again."""
        assert self._remembered is not None and self.intake.until is not None
        events = self._live_order.take(events, self.intake.offsets)
        verdicts = self.scorer.retrace(events, models).verdicts
        refused = len(letters) + int(np.count_nonzero(verdicts == TOO_LATE))
        self.journal.snapshots.note(self._account(events, verdicts, refused))
        if covers(self.intake.offsets, self.intake.until):
            lasting_facts.restore(self.scorer, self._remembered)
            self._remembered = self.intake.until = None
            self.progress.refused += self._live_order.left_out
            self.view.remove_departed()
            self.view.mark_stale(self.journal.save_whole(self.store, self._begin()))
            log.info("Rebuilt partition %d up to %s.", self.number, date_of(self.progress.day))

    def _too_late(self, events: Events, verdicts: NDArray[np.uint8]) -> list[DeadLetter]:
        detail = f"more than {self.scorer.fold.spec.lateness_days} days older than the feed"
        late = events[np.flatnonzero(verdicts == TOO_LATE)].records[["topic", "position"]].tolist()
        return [self.intake.dead_letter(TOPICS[topic], Refusal(offset, "too_late", detail)) for topic, offset in late]

    def _account(self, events: Events, verdicts: NDArray[np.uint8], refused: int) -> Events:
        """Move `progress` past a release. Returns the events that were admitted."""
        admitted = events if (verdicts <= WAITING).all() else events[verdicts <= WAITING]
        self.progress.offsets, self.progress.day = dict(self.intake.offsets), self.scorer.fold.day.number
        self.progress.applied += len(admitted)
        self.progress.repeats += int(np.count_nonzero(verdicts == REPEAT))
        self.progress.refused += refused
        return admitted

    def _commit(self, commands: list[Command], *writes: Any) -> None:
        sent = self.sender.sent
        self.view.mark_stale(self.store.commit(*writes, sent_entries=sent - self._trimmed, commands=commands))
        self._trimmed = sent

    def tidy(self, models: Models, *, behind: bool) -> bool:
        """The work between batches. True if more of it is due now."""
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + _HEARTBEAT_S
            self._tick(models)
        if self.is_rebuilding:
            return False
        # Before any snapshot, which would forget whose views are still to be deleted.
        self.view.remove_departed()
        self.view.mark_stale(self.journal.compact(self.store))
        return not behind and self.view.refresh(models.churn)

    def drain(self, models: Models, deadline: float) -> None:
        """Leave nothing for the next owner, as far as time allows."""
        if not self.is_rebuilding:
            self.view.remove_departed()
            while self.journal.unfinished:
                self.view.mark_stale(self.journal.compact(self.store, hurry=True))
            while time.monotonic() < deadline and self.view.refresh(models.churn, hurry=True):
                pass
        self.sender.drain(deadline - time.monotonic())
        self._tick(models)

    def _tick(self, models: Models) -> None:
        self._commit(self._watcher.tick(models) if self._watcher and not self.is_rebuilding else [])

    def _latency_timer(self, alerts: int) -> Callable[[], None] | None:
        produced_s = self.intake.oldest_timestamp_ms / 1000

        def observe() -> None:
            for _ in range(alerts):
                metrics.ALERT_LATENCY.observe(max(time.time() - produced_s, 0))

        return observe if alerts else None

    def _report(self, events: Events, scored: Scored, letters: list[DeadLetter]) -> None:
        for result, which in (("applied", scored.verdicts <= WAITING), ("repeat", scored.verdicts == REPEAT)):
            for topic, count in zip(TOPICS, np.bincount(events.records["topic"][which]).tolist(), strict=False):
                metrics.EVENTS.labels(topic, result).inc(count)
        for letter in letters:
            metrics.EVENTS.labels(letter.topic.removeprefix(self.settings.topic_prefix), "refused").inc()
            metrics.DEAD_LETTERS.labels(letter.reason).inc()
        for alert in scored.alerts:
            metrics.ALERTS.labels(alert.trigger).inc()
