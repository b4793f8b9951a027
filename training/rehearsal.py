"""A second run through the history, with the models, to fit thresholds and to try the alerts on the test period."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from churnwatch.features.event_model import EventInputs, InputEncoder
from churnwatch.features.history_fold import HistoryFold
from churnwatch.features.moments import Moments
from churnwatch.features.settings import Settings
from churnwatch.stream.policy import Candidates, Curve, bars, budget_share
from churnwatch.training.backtest import OTHER_BUDGETS, Trial
from churnwatch.training.backtest_figures import Verdict
from churnwatch.training.event_split import Split, in_share
from churnwatch.training.fit import FittedChurn
from churnwatch.training.labels import Keys, Outcomes, persons
from churnwatch.training.rows import EventSource, batches
from churnwatch.training.thresholds import ThresholdFit, validation_days

# A larger history is rehearsed on a share of its subscribers, so that memory does not follow its events.
MAX_KEPT_MOMENTS = 4_000_000
_PANEL_SALT = 1


@dataclass(frozen=True)
class Model:
    fitted: FittedChurn
    sample_scores: NDArray[np.float32]


def rehearse(
    history: EventSource, inputs: EventInputs, settings: Settings, outcomes: Outcomes, split: Split, **models: Model
) -> tuple[Curve, Verdict]:
    """The thresholds of the model named `final`, and how the alerts of the one named `tested` did."""
    final, tested = models["final"], models["tested"]
    newest_days = validation_days(outcomes.last_day, settings)
    tested_validation = validation_days(split.test_days.start - 1, settings) if split.held_out is None else newest_days
    # Alerts before and after the test period catch some of those who leave in it.
    trial_days = range(
        split.test_days.start - outcomes.definition.horizon_days, split.test_days.stop + settings.max_silent_days + 1
    )
    kept_days = {*tested_validation, *trial_days}

    budget = budget_share(settings, len(outcomes.keys))
    kept_share = min(max(2 * max(OTHER_BUDGETS) * budget * settings.cooldown_days, 0.25), 1)
    floor = float(np.quantile(tested.sample_scores, 1 - kept_share, method="lower")) if kept_share < 1 else 0.0
    floor = min(floor, 1 if settings.threshold is None else settings.threshold)
    expected = history.count * min(len(kept_days) / outcomes.fed_days, 1) * kept_share
    panel = min(MAX_KEPT_MOMENTS / expected, 1)
    if panel < 1 and not str(settings.daily_budget).endswith("%"):
        settings = replace(settings, daily_budget=round(float(settings.daily_budget) * panel))

    final_fit = ThresholdFit(final.sample_scores, settings, newest_days)
    kept: list[tuple[int, Candidates, Keys]] = []
    encode = InputEncoder(inputs.attributes)

    def observe(partition: int, moments: Moments) -> None:
        number = moments.day.number
        if not moments.day.windows_filled or not (number in kept_days or number in newest_days):
            return
        chosen = bars(moments, settings) == 0
        if panel < 1:
            chosen &= in_share(persons(moments.facts), panel, _PANEL_SALT)
        moments = moments[chosen]
        day = dataclasses.replace(moments.day, active_subscribers=round(moments.day.active_subscribers * panel))
        rows = encode(moments)
        if number in newest_days:
            final_fit.observe(partition, Candidates.of(moments, final.fitted.predict(rows), settings)._replace(day=day))
        if number in kept_days:
            scores = tested.fitted.predict(rows)
            risky = moments[scores >= floor]
            candidates = Candidates.of(risky, scores[scores >= floor], settings)._replace(day=day)
            kept.append((partition, candidates, persons(risky.facts)))

    fold = HistoryFold(inputs.spec, settings)
    for events in batches(history, "Fitting thresholds"):
        fold.feed(events, observe)

    tested_fit = ThresholdFit(tested.sample_scores, settings, tested_validation, floor)
    for partition, candidates, _ in kept:
        tested_fit.observe(partition, candidates)
    trial = Trial(tested_fit.curve(), settings)
    for partition, candidates, who in kept:
        if candidates.day.number in trial_days:
            trial.observe(partition, candidates, who)
    among = in_share(outcomes.keys.to_numpy(), panel, _PANEL_SALT)
    among = among if split.held_out is None else among & split.held_out
    days = sorted(trial.days.intersection(split.test_days))
    return final_fit.curve(), trial.judge(outcomes, days, among)
