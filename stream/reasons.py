"""Why a subscriber is at risk: the groups of features that, set to their usual level, lower the served score most."""

import math

import numpy as np

from churnwatch.features.catalog import catalog
from churnwatch.features.moments import Moments
from churnwatch.features.schema import Attributes
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.messages import Reason
from churnwatch.stream.reason_words import WORDINGS, Values, usual_levels

MOST_REASONS = 3
PROFILE, MIXED = "profile", "mixed"
_LEAST_EFFECT = 0.05  # of the score


class Explainer:
    def __init__(self, model: ChurnModel) -> None:
        self.model = model
        # Each profile attribute is a group of its own.
        owners = [(feature.group, "") for feature in catalog(model.inputs.spec.windows)]
        owners += [(PROFILE, column.name) for column in model.inputs.attributes.columns for _ in column.names]
        self._groups = list(dict.fromkeys(owners))
        reset = np.array([[owner == group for owner in owners] for group in [None, *self._groups]])
        self._variants = np.vstack([reset, ~reset])
        self._usual = np.array(model.serving.usual, np.float32)
        self._usual_by_name = usual_levels(model.inputs.features, model.serving)

    def __call__(self, moments: Moments) -> list[list[Reason]]:
        """One to three reasons for each moment, the strongest first."""
        if not len(moments):
            return []
        inputs = self.model.encode(moments)
        variants = np.where(self._variants, self._usual, inputs[:, None, :])
        scores = self.model.predict(variants.reshape(-1, inputs.shape[1])).reshape(len(inputs), 2, -1)
        effects = scores[:, 0, :1] - scores[:, 0, 1:]
        # Where either of two groups would do, resetting one changes nothing. What each adds alone shows it.
        weights = (effects + scores[:, 1, 1:] - scores[:, 1, :1]) / 2
        orders = np.argsort(-weights, axis=1, kind="stable").tolist()
        matters = ((weights > _LEAST_EFFECT * scores[:, 0, :1]) & (effects >= 0)).tolist()
        columns = (moments.features.tolist(), moments.facts["profile"].tolist(), effects.tolist(), orders, matters)
        found = []
        for features, profile, effect, order, matter in zip(*columns, strict=True):
            now = dict(zip(self.model.inputs.features, features, strict=True))
            reasons = [
                reason
                for index in order
                if matter[index]
                and (reason := self._reason(self._groups[index], effect[index], now, moments.profiles[profile]))
            ]
            # A profile says who leaves more often, and the other reasons say what can be put right.
            reasons.sort(key=lambda reason: reason.group == PROFILE)
            found.append(reasons[:MOST_REASONS] or [Reason(MIXED, "no single cause stands out", 0.0, {})])
        return found

    def _reason(self, owner: tuple[str, str], effect: float, now: Values, profile: Attributes) -> Reason | None:
        group, attribute = owner
        if group == PROFILE:
            value = profile.get(attribute)
            if value is None:
                return None
            shown = str(value).lower() if isinstance(value, bool) else value
            return Reason(group, f"{attribute} is {shown}", round(effect, 4), {attribute: shown})
        if wording := WORDINGS[group](now, self._usual_by_name):
            values = {name: None if math.isnan(now[name]) else now[name] for name in wording[1]}
            return Reason(group, wording[0], round(effect, 4), dict(values))
        return None
