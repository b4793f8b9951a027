"""The partition's riskiest subscribers who may be called.

Everyone is scored daily, so it is enough to look again at those on the list and those who scored above its end.
A new owner or model has seen none of those scores, and goes through everyone once.
"""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import subscriber_keys
from churnwatch.features.moments import Moments
from churnwatch.stream.desk.place import Chore, Keys, Place
from churnwatch.stream.desk.records import AtRisk, set_panel
from churnwatch.stream.models import Models
from churnwatch.stream.policy import bars, bars_on
from churnwatch.stream.scorer import monthly_revenue

SHOWN = 25
_WATCHED = 200  # so that there is someone to move up when those shown recover
_MOST_CANDIDATES = 20_000
_SURVEYED_AT_ONCE = 2048


class AtRiskList:
    def __init__(self, place: Place, stored: list[AtRisk], models: Callable[[], Models]) -> None:
        self._place, self._models, self._shown = place, models, stored
        self._watched = subscriber_keys(entry.subscriber_id for entry in stored)
        self._floor = -1.0
        self._candidates: list[tuple[Keys, NDArray[np.float32]]] = []
        self._held = 0
        self._unsurveyed = np.zeros(0, np.int64)
        self.refresh = Chore(self._refresh)

    def observe(self, moments: Moments, scores: NDArray[np.float32]) -> None:
        self.refresh.is_wanted = True
        over = (scores > self._floor).nonzero()[0]
        if len(over):
            self._candidates.append((moments.facts["key"][over], scores[over]))
            self._held += len(over)
            if self._held > _MOST_CANDIDATES:
                self._refresh()

    def survey(self, *, afresh: bool) -> None:
        """Score a few more of those whom this owner has not seen with this model."""
        fold = self._place.scorer.fold
        if afresh and fold.day.windows_filled:
            self._unsurveyed, self._floor = fold.known_rows(), -1.0
        rows, self._unsurveyed = np.split(self._unsurveyed, [_SURVEYED_AT_ONCE])
        if len(rows):
            moments = fold.moments(rows)
            self.observe(moments, self._models().churn.score(moments))

    def remove(self, subscriber_ids: Collection[str]) -> None:
        kept = [entry for entry in self._shown if entry.subscriber_id not in subscriber_ids]
        if len(kept) < len(self._shown):
            self._show(kept)
            self.refresh.is_wanted = True

    def _refresh(self) -> None:
        scorer, models = self._place.scorer, self._models()
        rows = scorer.fold.subscribers.find(np.unique(np.concatenate([self._watched, self._best_candidates()])))
        moments = scorer.fold.moments(rows[rows >= 0])
        moments = moments[moments.facts["known"] & (bars(moments, scorer.settings) == 0)]
        if scorer.desk.control_share:
            moments = moments[~np.fromiter(map(scorer.desk.in_control, moments.subscriber_ids), bool)]
        scores = models.churn.score(moments)
        order = np.argsort(-scores, kind="stable")[:_WATCHED]
        self._watched = moments.facts["key"][order]
        self._floor = float(scores[order[-1]]) if len(order) == _WATCHED else -1.0
        top = moments[order[:SHOWN]]
        shadow = _rounded(models.shadow.score(top)) if models.shadow else [None] * len(top)
        revenue = monthly_revenue(top).round(2).tolist()
        self._show(list(map(AtRisk, top.subscriber_ids, _rounded(scores[order]), shadow, revenue, models.explain(top))))

    def _best_candidates(self) -> Keys:
        candidates, self._candidates, self._held = self._candidates, [], 0
        if not candidates:
            return self._watched
        keys, scores = map(np.concatenate, zip(*candidates, strict=True))
        # Those who are long gone score highest, and must not crowd out the rest.
        scorer = self._place.scorer
        allowed = np.flatnonzero(bars_on(scorer.fold.day, self._place.facts(keys), scorer.settings) == 0)
        by_score = keys[allowed[np.argsort(-scores[allowed])]]
        return by_score[np.sort(np.unique(by_score, return_index=True)[1])[: 2 * _WATCHED]]

    def _show(self, entries: list[AtRisk]) -> None:
        if entries != self._shown:
            self._shown = entries
            self._place.commands.append(set_panel(self._place.key(), "at_risk", entries))


def _rounded(scores: NDArray[np.float32]) -> list[Any]:
    return scores.astype(float).round(4).tolist()
