"""Keeps a scorer durable: each batch is appended to a log, and now and then a snapshot replaces the log."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec

from churnwatch.features.events import Events, Kind
from churnwatch.stream.packing import PackedEvents, pack, unpack
from churnwatch.stream.scorer import Decisions, Scorer
from churnwatch.stream.snapshot import Blocks, Snapshots
from churnwatch.stream.store import Store, Stored

# The log may grow to this before a snapshot: more costs Redis memory and recovery time, less costs throughput.
LOG_BYTES_A_SUBSCRIBER = 200
LEAST_LOG_BYTES = 256 * 1024
MOST_LOG_ENTRIES = 20_000  # a live feed makes tiny ones, and each takes time to open
_REDONE_TOGETHER = 5000  # events
_ERASURE_DELAY_S = 1.0  # the least between snapshots that erasures force
_PACKER = ThreadPoolExecutor(1, "churnwatch-snapshot")


class LogEntry(msgspec.Struct):
    admitted: PackedEvents
    decisions: Decisions


def _joined(log: list[bytes]) -> Iterator[tuple[Events, Decisions]]:
    """The log in batches of a useful size. The fold's result does not depend on where batches are cut."""
    parts, decisions, count = [], Decisions(), 0
    for packed in log:
        entry: LogEntry = unpack(packed, LogEntry)
        parts.append(entry.admitted.events())
        decisions.alerted += entry.decisions.alerted
        decisions.causes += entry.decisions.causes
        count += len(parts[-1])
        if count >= _REDONE_TOGETHER:
            yield Events.concat(parts), decisions
            parts, decisions, count = [], Decisions(), 0
    if parts:
        yield Events.concat(parts), decisions


class Journal:
    def __init__(self, scorer: Scorer, stored: Stored) -> None:
        """Bring `scorer` to the state in `stored`."""
        self.scorer = scorer
        self.snapshots = Snapshots(scorer)
        self._holds_erased = False
        self._erasure_due = 0.0
        self._packing: Future[tuple[Blocks, list[str]]] | None = None
        self._packed_entries, self._packing_since = 0, 0.0
        self.snapshots.restore(stored.blocks)
        for admitted, decisions in _joined(stored.log):
            scorer.redo(admitted, decisions)
            self._note(admitted)
        self._log_entries, self._log_bytes = len(stored.log), sum(map(len, stored.log))

    @property
    def unfinished(self) -> bool:
        return self._packing is not None or self._holds_erased

    def entry_for(self, admitted: Events, decisions: Decisions) -> bytes:
        """The log entry for a batch, which the caller must commit."""
        if not len(admitted):
            return b""
        packed = pack(LogEntry(PackedEvents.of(admitted), decisions))
        self._note(admitted)
        self._log_entries += 1
        self._log_bytes += len(packed)
        return packed

    def _note(self, admitted: Events) -> None:
        self.snapshots.note(admitted)
        self._holds_erased |= bool((admitted.records["kind"] == Kind.ERASE).any())

    def compact(self, store: Store, *, hurry: bool = False) -> list[str]:
        """Start a snapshot if one is due, and commit one that is packed. Returns what `Store.commit` does."""
        limit = max(LEAST_LOG_BYTES, LOG_BYTES_A_SUBSCRIBER * self.scorer.fold.subscribers.size)
        erasure_due = self._holds_erased and (hurry or time.monotonic() >= self._erasure_due)
        if self._packing is None and (self._log_bytes > limit or self._log_entries > MOST_LOG_ENTRIES or erasure_due):
            self._start_packing()
        if self._packing is not None and (hurry or self._packing.done()):
            return self._commit_packed(store, {})
        return []

    def save_whole(self, store: Store, fields: Mapping[str, Any]) -> list[str]:
        """Commit a snapshot at once, for state that is not in the log."""
        self._start_packing()
        return self._commit_packed(store, fields)

    def _start_packing(self) -> None:
        self._packing_since = time.monotonic()
        self._packing = _PACKER.submit(self.snapshots.capture())
        self._packed_entries, self._log_entries, self._log_bytes, self._holds_erased = self._log_entries, 0, 0, False

    def _commit_packed(self, store: Store, fields: Mapping[str, Any]) -> list[str]:
        assert self._packing is not None
        (blocks, expired), self._packing = self._packing.result(), None
        stale = store.commit(fields, blocks=blocks, expired_blocks=expired, replaced_entries=self._packed_entries)
        # However many erasures come, their snapshots take a small part of the time.
        now = time.monotonic()
        self._erasure_due = now + max(_ERASURE_DELAY_S, min(20 * (now - self._packing_since), 60))
        return stale
