"""Training rows: a capped, even sample of the fold's alertable subscriber-days, one moment from each.

A day's moment is drawn evenly from its n, which in expectation is a weight of 1/n for each. Draws are hashes, so the
sample does not depend on how events were batched.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from tqdm import tqdm

from churnwatch.features.catalog import feature_names
from churnwatch.features.event_model import Matrix, profile_frame
from churnwatch.features.events import Events, objects
from churnwatch.features.history_fold import HistoryFold
from churnwatch.features.moments import Moments
from churnwatch.features.schema import Topic
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.features.table_encoding import TableEncoding
from churnwatch.stream.policy import bars
from churnwatch.training.labels import STAYED, Days, Definition, Keys, Mask, Outcomes, mixed, persons
from churnwatch.training.ledger import Ledger

MAX_ROWS = 400_000


class EventSource(Protocol):
    """Files or topics, which can be read more than once."""

    @property
    def topics(self) -> tuple[Topic, ...]: ...

    @property
    def count(self) -> int: ...

    def events(self) -> Iterator[Events]: ...


@dataclass(frozen=True)
class Rows:
    draw: Keys  # the same for all moments of a subscriber-day
    person: Keys
    day: Days  # of the moment
    silence: Mask
    silent_days: Days
    features: Matrix
    profile: NDArray[np.object_]  # JSON

    def __len__(self) -> int:
        return len(self.draw)

    def __getitem__(self, which: Any) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    @property
    def standing_for(self) -> Days:
        return self.day - self.silence

    def fit_attributes(self) -> TableEncoding:
        """Fitted on a row a person, so that a value of one person's, such as a name, is no category."""
        return TableEncoding.fit(profile_frame(self.profile[np.unique(self.person, return_index=True)[1]].tolist()))

    def inputs(self, attributes: TableEncoding) -> Matrix:
        codes, texts = pd.factorize(self.profile)
        return np.hstack([self.features, attributes.transform(profile_frame(texts.tolist()))[codes]])


class Sampler:
    def __init__(self, spec: FeatureSpec, settings: Settings, seed: int = 0, max_rows: int = MAX_ROWS) -> None:
        self._settings, self._salt, self._max_rows = settings, mixed(seed + 1), max_rows
        self._limit = np.uint64(2**64 - 1)
        keys, days = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        features = np.zeros((0, len(feature_names(spec.windows))), np.float32)
        self._parts = [(Rows(keys, keys, days, np.zeros(0, bool), days, features, objects(())), keys)]
        self._held = 0

    def observe(self, moments: Moments) -> None:
        if not moments.day.windows_filled:
            return
        who, silence = persons(moments.facts), moments.events is None
        draws = mixed(who ^ mixed(self._salt + (moments.day.number - silence)))
        drawn = np.flatnonzero((draws <= self._limit) & (bars(moments, self._settings) == 0))
        if not len(drawn):
            return
        ranks = draws if moments.events is None else mixed(moments.events.records["id"] ^ self._salt)
        drawn = drawn[_one_for_each(draws[drawn], ranks[drawn])]
        chosen, texts = moments[drawn], moments.profiles.texts
        rows = Rows(
            draws[drawn],
            who[drawn],
            np.full(len(drawn), moments.day.number),
            np.full(len(drawn), silence),
            chosen.silent_days,
            chosen.model_inputs(),
            objects(texts[index] for index in chosen.facts["profile"].tolist()),
        )
        self._parts.append((rows, ranks[drawn]))
        self._held += len(rows)
        if self._held > 1.5 * self._max_rows:
            self.rows()

    def rows(self) -> Rows:
        """The sample so far, in random order."""
        ranks = np.concatenate([ranks for _, ranks in self._parts])
        rows = Rows(*(np.concatenate([getattr(part, f.name) for part, _ in self._parts]) for f in fields(Rows)))
        self._parts = []
        kept = _one_for_each(rows.draw, ranks)[: self._max_rows]
        rows = rows[kept]
        self._parts, self._held = [(rows, ranks[kept])], len(rows)
        if len(rows) == self._max_rows:
            self._limit = rows.draw[-1]
        return rows


def _one_for_each(draws: Keys, ranks: Keys) -> NDArray[np.intp]:
    """The position of the lowest rank of each draw, by rising draw."""
    order = np.argsort(ranks)
    return order[np.unique(draws[order], return_index=True)[1]]


def batches(history: EventSource, doing: str) -> Iterator[Events]:
    with tqdm(total=history.count, desc=doing, unit=" events", unit_scale=True, disable=None, leave=False) as progress:
        for events in history.events():
            yield events
            progress.update(len(events))


def labelled_rows(
    history: EventSource, spec: FeatureSpec, settings: Settings, seed: int = 0, max_rows: int = MAX_ROWS
) -> tuple[Rows, Mask, Outcomes]:
    """Rows whose outcome is settled and untouched by a contact, and whether each churned."""
    fold, ledger, sampler = HistoryFold(spec, settings), Ledger(spec), Sampler(spec, settings, seed, max_rows)

    def observe(partition: int, moments: Moments) -> None:
        ledger.observe(partition, moments)
        sampler.observe(moments)

    for events in batches(history, "Building rows"):
        ledger.note(events)
        fold.feed(events, observe)
    rows, outcomes = sampler.rows(), ledger.settle(fold.folds, Definition.of(settings))
    person, day = outcomes.number(rows.person), rows.standing_for
    usable = (rows.day <= outcomes.last_settled_day) & ~outcomes.erased[person] & ~outcomes.contacted(person, day)
    return rows[usable], (outcomes.leaving_day(person, day) != STAYED)[usable], outcomes
