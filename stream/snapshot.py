"""A scorer's state as named blocks, so that only those that changed are written again.

head                 the clock, the policy's memory, profiles and waiting events
facts:PAGE           ids and facts of a page of subscribers
day:DAY:PAGE         their counters for one day
ids:DAY:SERIAL       the event ids of that day that one snapshot added
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.apply import add_day
from churnwatch.features.events import Events, objects
from churnwatch.features.gate import Gate
from churnwatch.features.layout import FACTS, OPAQUE_FACTS, PAGE_ROWS
from churnwatch.features.profiles import Profiles
from churnwatch.features.subscribers import BY_DAY, Subscribers, with_spare_rows
from churnwatch.stream.packing import PackedEvents, from_planes, pack, planes, unpack
from churnwatch.stream.scorer import Scorer

Blocks = dict[str, bytes]
_RESTORING_THREADS = 3  # unpacking and copying release the interpreter's lock


class _Head(msgspec.Struct):
    serial: int
    subscribers: int
    today: int
    first_day: int
    usual_volume: float
    windows_filled: bool
    active_subscribers: int
    volumes: bytes
    shortfalls: bytes
    witnesses: list[int]
    unswept: list[int]
    events_until_sweep: int
    last_alert_ms: dict[int, int]
    budget_day: int
    budget_spent: int
    causes: dict[int, tuple[str, int]]
    waiting: PackedEvents
    profiles: list[bytes] = []


class Snapshots:
    """Restores one scorer, and captures what has changed in it since."""

    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self._serial = 0
        self._stored: set[str] = set()
        self.new_ids: defaultdict[int, list[NDArray[np.uint64]]] = defaultdict(list)

    def note(self, admitted: Events) -> None:
        """Remember ids for the next snapshot."""
        fold = self.scorer.fold
        days = fold.spec.days(admitted.records["time_ms"])
        for day in np.unique_values(days).tolist():
            self.new_ids[day].append(admitted.records["id"][days == day])
        for day in [day for day in self.new_ids if day < fold.gate.oldest_day]:
            del self.new_ids[day]

    def capture(self) -> Callable[[], tuple[Blocks, list[str]]]:
        """Copy the changes. The result packs them, on any thread, and also names the blocks to delete."""
        fold = self.scorer.fold
        state, today, ring = fold.subscribers, fold.day.number, max(fold.spec.windows)
        self._serial += 1
        head, profiles = self._head(), Profiles(state.profiles.texts)
        facts, ids = state.facts.view(OPAQUE_FACTS)[: state.size].copy().view(FACTS), state.ids[: state.size].copy()
        days = {}
        for slot, page in np.argwhere(state.changed_pages).tolist():
            rows = slice(page * PAGE_ROWS, min((page + 1) * PAGE_ROWS, state.size))
            name = f"day:{today - (today - slot) % ring}:{page}"
            days[name] = state.counts[slot, rows].copy(), state.amounts[slot, rows].copy()
        state.changed_pages[:] = False
        new_ids = {f"ids:{day}:{self._serial}": parts for day, parts in self.new_ids.items()}
        self.new_ids.clear()
        oldest = {"day": today - ring + 1, "ids": fold.gate.oldest_day}
        self._stored |= days.keys() | new_ids.keys()
        expired = [name for name in self._stored if int(name.split(":")[1]) < oldest[name[:3]]]
        self._stored -= set(expired)

        def finish() -> tuple[Blocks, list[str]]:
            # Compacting also leaves out the profiles of those who were erased.
            in_use, facts["profile"] = profiles.compacted(facts["profile"])
            head.profiles = in_use.texts
            blocks = {"head": pack(head)}
            for start in range(0, len(facts), PAGE_ROWS):
                page = slice(start, start + PAGE_ROWS)
                blocks[f"facts:{start // PAGE_ROWS}"] = pack((ids[page].tolist(), planes(facts[page])))
            for name, (counts, amounts) in days.items():
                blocks[name] = pack((len(counts), planes(counts), planes(amounts)))
            for name, parts in new_ids.items():
                steps = np.diff(np.sort(np.concatenate(parts)), prepend=np.uint64(0))
                blocks[name] = pack((len(steps), planes(steps)))
            return blocks, expired

        return finish

    def _head(self) -> _Head:
        fold, policy, calendar = self.scorer.fold, self.scorer.policy, self.scorer.fold.calendar
        return _Head(
            serial=self._serial,
            subscribers=fold.subscribers.size,
            today=calendar.today,
            first_day=calendar.first_day,
            usual_volume=calendar.usual_volume,
            windows_filled=calendar.windows_filled,
            active_subscribers=fold.day.active_subscribers,
            volumes=calendar.volumes.tobytes(),
            shortfalls=calendar.shortfalls.tobytes(),
            witnesses=list(fold.gate.witnesses),
            unswept=fold.unswept.tolist(),
            events_until_sweep=fold.events_until_sweep,
            last_alert_ms=dict(policy.last_alert_ms),
            budget_day=policy.day,
            budget_spent=policy.spent,
            causes=dict(self.scorer.causes),
            waiting=PackedEvents.of(Events.concat(fold.waiting)),
        )

    def restore(self, blocks: Blocks) -> None:
        if not blocks:
            return
        head: _Head = unpack(blocks["head"], _Head)
        fold, policy, calendar = self.scorer.fold, self.scorer.policy, self.scorer.fold.calendar
        self._serial, self._stored = head.serial, {name for name in blocks if name.startswith(("day:", "ids:"))}
        calendar.today, calendar.first_day = head.today, head.first_day
        calendar.usual_volume, calendar.windows_filled = head.usual_volume, head.windows_filled
        calendar.volumes[:] = np.frombuffer(head.volumes, np.int64)
        calendar.shortfalls[:] = np.frombuffer(head.shortfalls)
        fold.day = calendar.describe(head.active_subscribers)
        fold.gate.witnesses, fold.waiting = head.witnesses, [head.waiting.events()]
        fold.unswept, fold.events_until_sweep = np.array(head.unswept, np.int64), head.events_until_sweep
        policy.last_alert_ms, policy.day, policy.spent = head.last_alert_ms, head.budget_day, head.budget_spent
        self.scorer.causes = head.causes
        with ThreadPoolExecutor(_RESTORING_THREADS, "churnwatch-restore") as threads:
            ids = threads.submit(_restore_ids, fold.gate, blocks)
            fold.subscribers = _restore_subscribers(head, fold.spec.windows, blocks, threads)
            ids.result()


def read_day(block: bytes) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The counts and amounts in a `day` block, a row a subscriber."""
    rows, counts, amounts = unpack(block, tuple[int, bytes, bytes])
    return from_planes(counts, rows, np.uint32).reshape(rows, -1), from_planes(amounts, rows, np.int64).reshape(
        rows, -1
    )


def _restore_ids(gate: Gate, blocks: Blocks) -> None:
    ids = [(day, *unpack(block, tuple[int, bytes])) for day, _, block in _named("ids", blocks)]
    gate.reserve(sum(count for _, count, _ in ids))
    for day, count, steps in ids:
        gate.remember(from_planes(steps, count, np.uint64).cumsum(), day)


def _restore_days(state: Subscribers, today: int, page: int, days: dict[int, bytes]) -> None:
    for day, block in days.items():
        counts, amounts = read_day(block)
        slot, rows = day % len(state.counts), slice(page * PAGE_ROWS, page * PAGE_ROWS + len(counts))
        state.counts[slot, rows], state.amounts[slot, rows] = counts, amounts
        for window, length in enumerate(state.windows.tolist()):
            if today - day < length:
                add_day(state.totals[rows], window, counts, amounts, 1)


def _restore_subscribers(
    head: _Head, windows: tuple[int, ...], blocks: Blocks, threads: ThreadPoolExecutor
) -> Subscribers:
    state = Subscribers(windows, with_spare_rows(head.subscribers))
    state.size, state.profiles = head.subscribers, Profiles(head.profiles)
    pages: defaultdict[int, dict[int, bytes]] = defaultdict(dict)
    for day, page, block in _named("day", blocks):
        pages[page][day] = block
    restoring = threads.map(partial(_restore_days, state, head.today), pages, pages.values())
    for page, block in _named("facts", blocks):
        ids, facts = unpack(block, tuple[list[str | None], bytes])
        rows = slice(page * PAGE_ROWS, page * PAGE_ROWS + len(ids))
        state.ids[rows], state.facts.view(OPAQUE_FACTS)[rows] = objects(ids), from_planes(facts, len(ids), OPAQUE_FACTS)
    state.reindex()
    list(restoring)
    # The last owner may have stopped before the view caught up.
    state.changed[: state.size] = BY_DAY
    return state


def _named(kind: str, blocks: Blocks) -> Iterable[tuple[Any, ...]]:
    """The numbers in the name, then the block, of each block of a kind."""
    return [(*map(int, name.split(":")[1:]), block) for name, block in blocks.items() if name.startswith(kind + ":")]
