"""What the alerts would have been worth. Training's test and replay's backtest both run a `Trial`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import Events
from churnwatch.features.fold import Fold
from churnwatch.features.moments import Moments
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec, date_of
from churnwatch.stream.policy import Candidates, Curve, Policy
from churnwatch.training.backtest_figures import ALERT, Verdict, judge
from churnwatch.training.labels import Definition, Keys, Mask, Outcomes, persons
from churnwatch.training.ledger import Ledger

if TYPE_CHECKING:
    from churnwatch.stream.churn_model import ChurnModel

OTHER_BUDGETS = (0.25, 0.5, 2, 4)  # times the budget that is set


class Trial:
    """One model's alerts under the policy: at the budget that is set, and at others."""

    def __init__(self, curve: Curve, settings: Settings) -> None:
        self._curve = curve
        self._budget = _times(settings.daily_budget, 1)
        budgets = sorted((1, *OTHER_BUDGETS))
        variants = {
            budget: msgspec.structs.replace(settings, daily_budget=budget, threshold=None)
            for budget in (_times(settings.daily_budget, factor) for factor in budgets)
        } | {self._budget: settings}
        self._policies = {
            budget: [Policy(variant, partition) for partition in range(settings.partitions)]
            for budget, variant in variants.items()
        }
        self._alerts = {budget: [np.zeros(0, ALERT)] for budget in variants}
        self.days: set[int] = set()  # on which alerts were possible

    def lowest_threshold(self, partition: int, moments: Moments) -> float:
        return min(policies[partition].threshold(moments.day, self._curve) for policies in self._policies.values())

    def observe(self, partition: int, candidates: Candidates, who: Keys) -> None:
        if candidates.day.windows_filled:
            self.days.add(candidates.day.number)
        if not len(who):
            return
        for budget, policies in self._policies.items():
            policy = policies[partition]
            if chosen := policy.select(candidates, policy.threshold(candidates.day, self._curve)):
                alerts = np.empty(len(chosen), ALERT)
                alerts["person"], alerts["score"] = who[chosen], candidates.scores[chosen]
                alerts["day"], alerts["silence"] = candidates.day.number, candidates.trigger == "silence"
                self._alerts[budget].append(alerts)

    def judge(self, outcomes: Outcomes, days: Sequence[int], among: Mask | None = None) -> Verdict:
        """`among` marks the persons to count, whose alerts a day are scaled up to everyone's."""
        alerts = {budget: np.concatenate(parts) for budget, parts in self._alerts.items()}
        return judge(alerts, self._budget, outcomes, days, among)


def _times(budget: int | str, factor: float) -> str:
    text = str(budget)
    if text.endswith("%"):
        return np.format_float_positional(float(text[:-1]) * factor, precision=8, trim="-") + "%"
    return str(int(int(float(text)) * factor))


@dataclass(frozen=True)
class BacktestResult:
    outcomes: Outcomes
    days: list[int]  # with settled outcomes
    unsettled_days: int
    verdicts: dict[str, Verdict]  # by model; empty if no day is settled
    cautions: list[str]


class Backtest:
    """Follows a replay. Every model is judged by the definition of churn that the first was trained on."""

    def __init__(
        self, models: Mapping[str, "ChurnModel"], spec: FeatureSpec, settings: Settings, start_ms: int | None = None
    ) -> None:
        self._models, self._settings = models, settings
        self._first_day = 0 if start_ms is None else int(spec.days(start_ms))
        self._ledger = Ledger(spec)
        self._trials = {name: Trial(model.serving.thresholds, settings) for name, model in models.items()}

    def note(self, events: Events) -> None:
        self._ledger.note(events)

    def observe(self, partition: int, moments: Moments, scores: NDArray[np.float32]) -> None:
        """`scores` are the first model's."""
        self._ledger.observe(partition, moments)
        if not moments.day.windows_filled:
            return
        for number, (name, trial) in enumerate(self._trials.items()):
            scores = self._models[name].score(moments) if number else scores
            over = np.flatnonzero(scores >= trial.lowest_threshold(partition, moments))
            risky = moments[over]
            trial.observe(partition, Candidates.of(risky, scores[over], self._settings), persons(risky.facts))

    def finish(self, folds: Sequence[Fold]) -> BacktestResult:
        first = next(iter(self._models))
        outcomes = self._ledger.settle(folds, self._definition(first))
        replayed = sorted(day for day in self._trials[first].days if day >= self._first_day)
        days = [day for day in replayed if day <= outcomes.last_settled_day]
        verdicts = {name: trial.judge(outcomes, days) for name, trial in self._trials.items() if days}
        cautions = [
            f"{name} was trained on another definition of churn, and is judged here by that of {first}."
            for name in verdicts
            if self._definition(name) != outcomes.definition
        ]
        if verdicts and Definition.of(self._settings) not in (outcomes.definition, Definition.of(Settings())):
            cautions.append(f"Churn is defined as when {first} was trained, and not as the settings now say.")
        for name in verdicts:
            period = self._models[name].bundle.manifest.training.get("period")
            if period and _overlaps(days, *(date.fromisoformat(period[end]) for end in ("first_day", "last_day"))):
                cautions.append(
                    f"This period overlaps the training data of {name} ({period['first_day']} to {period['last_day']})."
                    " If these are the same subscribers, the model has seen their outcomes and the figures flatter it."
                )
        return BacktestResult(outcomes, days, len(replayed) - len(days), verdicts, cautions)

    def _definition(self, name: str) -> Definition:
        model = self._models[name]
        unstated = msgspec.structs.replace(Definition.of(self._settings), horizon_days=model.serving.horizon_days)
        stated = model.bundle.manifest.training.get("definition")
        return msgspec.convert(stated, Definition) if stated else unstated


def _overlaps(days: list[int], first: date, last: date) -> bool:
    return date_of(days[0]) <= last and first <= date_of(days[-1])
