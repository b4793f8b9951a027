"""Why a subscriber is at risk: the groups of features that, set to their usual level, lower the served score most."""

import math
from collections.abc import Callable

import numpy as np

from churnwatch.features.catalog import catalog
from churnwatch.features.moments import Moments
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.messages import Reason

MOST_REASONS = 3
_LEAST_EFFECT = 0.05  # of the score

Values = dict[str, float]
Wording = tuple[str, tuple[str, ...]]  # the sentence, and the features that it quotes


def _count(number: float, noun: str) -> str:
    return f"{number:.0f} {noun}{'' if round(number) == 1 else 's'}"


def _drops(now: Values, usual: Values) -> Wording:
    days, period = (7, "this week") if now["dropped_calls_7d"] + now["failed_calls_7d"] > 1 else (30, "in 30 days")
    dropped, failed, calls = f"dropped_calls_{days}d", f"failed_calls_{days}d", f"calls_{days}d"
    if now[dropped] >= now[failed]:
        expected = now[calls] * max(0.0, usual["drop_ratio_30d"])
        text = f"dropped {now[dropped]:.0f} of {_count(now[calls], 'call')} {period}, usually {expected:.0f}"
        return text, (dropped, calls)
    return f"{_count(now[failed], 'call')} failed {period}, usually {max(0.0, usual[failed]):.0f}", (failed,)


def _usage(now: Values, usual: Values) -> Wording:
    earlier = (now["calls_30d"] - now["calls_7d"]) * 7 / 23
    text = f"active on {now['active_days_7d']:.0f} of the last 7 days"
    if now["calls_30d"]:
        text += f", with {_count(now['calls_7d'], 'call')} against {earlier:.0f} a week before that"
    return text, ("active_days_7d", "calls_7d", "calls_30d")


def _bill(now: Values, usual: Values) -> Wording:
    if now["bill_change"] >= 1.2:
        return f"last bill {now['last_bill']:.2f}, up {now['bill_change'] - 1:.0%}", ("last_bill", "bill_change")
    return f"charged {now['fees_30d']:.2f} in 30 days, usually {usual['fees_30d']:.2f}", ("fees_30d",)


def _complaints(now: Values, usual: Values) -> Wording:
    text, days = f"{_count(now['tickets_30d'], 'complaint')} in 30 days", now["days_since_ticket"]
    if not math.isnan(days):
        text += f", the last {_count(days, 'day')} ago" if days else ", the last today"
    return text, ("tickets_30d", "days_since_ticket")


def _inactivity(now: Values, usual: Values) -> Wording:
    days = now["days_since_activity"]
    text = "no outgoing use or recharge" + (" yet" if math.isnan(days) else f" for {_count(days, 'day')}")
    return text, ("days_since_activity",)


def _recharges(now: Values, usual: Values) -> Wording:
    text, days = f"{_count(now['recharges_30d'], 'recharge')} in 30 days", now["days_since_recharge"]
    if not math.isnan(days):
        text += f", the last {_count(days, 'day')} ago"
    return text, ("recharges_30d", "days_since_recharge")


def _tenure(now: Values, usual: Values) -> Wording:
    days = now["tenure_days"]
    return "no activation on record" if math.isnan(days) else f"a customer for {_count(days, 'day')}", ("tenure_days",)


WORDINGS: dict[str, Callable[[Values, Values], Wording]] = {
    "drops": _drops,
    "usage": _usage,
    "bill": _bill,
    "complaints": _complaints,
    "inactivity": _inactivity,
    "recharges": _recharges,
    "tenure": _tenure,
}
PROFILE = "profile"


class Explainer:
    def __init__(self, model: ChurnModel) -> None:
        self.model = model
        features = catalog(model.inputs.spec.windows)
        column_groups = [feature.group for feature in features] + [PROFILE] * len(model.inputs.attributes.names)
        self.groups = list(dict.fromkeys(column_groups))
        self._masks = np.array([[owner == group for owner in column_groups] for group in [None, *self.groups]])
        self._usual = np.array(model.serving.usual, np.float32)
        self._usual_by_name = dict(zip(model.inputs.features, self._usual.tolist(), strict=False))

    def __call__(self, moments: Moments) -> list[list[Reason]]:
        inputs = self.model.encode(moments)
        variants = np.where(self._masks, self._usual, inputs[:, None, :])
        scores = self.model.predict(variants.reshape(-1, inputs.shape[1])).reshape(len(inputs), -1)
        reasons = []
        for position, (score, *without) in enumerate(scores.tolist()):
            now = dict(zip(self.model.inputs.features, moments.features[position].tolist(), strict=True))
            ranked = sorted(zip(without, self.groups, strict=True))[:MOST_REASONS]
            profile = moments.profiles[moments.facts["profile"][position]]
            reasons.append(
                [
                    self._reason(group, round(score - lower, 4), now, profile)
                    for rank, (lower, group) in enumerate(ranked)
                    if score - lower > (_LEAST_EFFECT * score if rank else 0)
                ]
            )
        return reasons

    def _reason(self, group: str, effect: float, now: Values, profile: dict) -> Reason:
        if group == PROFILE:
            shown = dict(list(profile.items())[:4])
            text = ", ".join(f"{name} {value}" for name, value in shown.items()) or "none on record"
            return Reason(group, f"profile: {text}", effect, shown)
        text, quoted = WORDINGS[group](now, self._usual_by_name)
        return Reason(group, text, effect, {name: None if math.isnan(now[name]) else now[name] for name in quoted})
