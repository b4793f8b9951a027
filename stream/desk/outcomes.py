"""Follows the alerted, the control group and a random sample until it is settled whether each churned.

Churn is what the served model was trained to predict. Nobody counts before their whole follow-up has passed, or leavers
would be counted sooner than stayers. The tallies are named:

alerted:VERSION                    everyone on `retention`
treated:SPLIT, control:SPLIT       both sides of a control group
sample:VERSION:BAND                those of the sample whom nobody contacted, by band of score
served:PAIR, shadow:PAIR           the same people under two models; PAIR is VERSION:SHADOW
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import Records, subscriber_keys
from churnwatch.features.moments import Moments, silent_days
from churnwatch.features.payment import says_prepaid
from churnwatch.features.spec import to_ms
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.desk.drift import Scores
from churnwatch.stream.desk.place import Keys, Place
from churnwatch.stream.desk.records import Outcomes, Tally, set_panel
from churnwatch.stream.messages import Alert
from churnwatch.stream.models import Models

BANDS = (0.02, 0.05, 0.1, 0.2, 0.4)  # upper edges
SAMPLE, ALERTED, CONTROL = range(3)
FOLLOWED = np.dtype(
    [
        ("key", "<u8"),  # 0 in a row that was erased
        ("afresh_ms", "<i8"),
        ("day", "<i4"),
        ("horizon_days", "<i2"),
        ("inactive_days", "<i2"),  # 0 if nobody churns by silence
        ("score", "<f4"),
        ("shadow_score", "<f4"),
        ("version", "S12"),
        ("other", "S12"),  # the shadow's version in the sample, and otherwise the split
        ("arm", "u1"),
        ("by_silence", "?"),
        ("churned", "?"),
        ("contacted", "?"),
    ]
)
_MOST_TALLIES = 500


class Follower:
    def __init__(self, place: Place, stored: Outcomes) -> None:
        self._place, self._tallies, self._key = place, stored.tallies, place.key("followed")
        self._hold(np.frombuffer(place.redis.get(self._key) or b"", FOLLOWED))

    def follow_alerts(self, alerts: Sequence[Alert], arm: int, model: ChurnModel) -> None:
        """A second alert within the follow-up is left out: whether it comes depends on how the first was handled."""
        keys = subscriber_keys(alert.subscriber_id for alert in alerts).tolist()
        firsts = {key: it for key, it in zip(keys[::-1], alerts[::-1], strict=True) if key not in self._alerted}
        if firsts:
            self._alerted.update(firsts)
            rows = self._rows(self._place.facts(np.fromiter(firsts, np.uint64)), model)
            rows["day"] = self._place.scorer.fold.spec.days([to_ms(alert.time) for alert in firsts.values()])
            rows["day"] -= [alert.trigger == "silence" for alert in firsts.values()]  # it speaks of the day before
            rows["score"] = [alert.churn_probability for alert in firsts.values()]
            rows["arm"], rows["other"] = arm, self._place.scorer.desk.experiment
            self._append(rows)

    def follow_sample(self, sample: Moments, scores: Scores, which: NDArray[np.bool_], models: Models) -> None:
        facts = self._place.facts(sample.facts["key"])
        which = which & facts["known"] & (facts["afresh_ms"] == sample.facts["afresh_ms"])
        rows = self._rows(facts[which], models.churn)
        rows["day"], rows["score"] = sample.day.number, scores.served[which]
        if models.shadow and scores.shadow is not None:
            rows["other"], rows["shadow_score"] = models.shadow.version, scores.shadow[which]
        self._append(rows)

    def remove(self, keys: Keys) -> None:
        rows = np.frombuffer(self._bytes, FOLLOWED)
        for position in np.flatnonzero(np.isin(rows["key"], keys)).tolist():
            self._alerted.discard(int(rows["key"][position]))
            rows[position] = np.zeros((), FOLLOWED)
            self._place.commands.append(("SETRANGE", self._key, position * rows.itemsize, bytes(rows.itemsize)))

    def settle(self) -> None:
        """Look at everyone once a day, and count those whose follow-up has ended."""
        fold, rows = self._place.scorer.fold, np.frombuffer(self._bytes, FOLLOWED)
        facts, last_day = self._place.facts(rows["key"]), rows["day"] + rows["horizon_days"]
        renewed = facts["afresh_ms"] != rows["afresh_ms"]  # only a leaver's number passes to someone else
        left_day = fold.spec.days(np.where(renewed, facts["afresh_ms"], facts["churned_ms"]))
        silent = rows["by_silence"] & (silent_days(facts, fold.day) > rows["inactive_days"])
        rows["churned"] |= ((renewed | facts["left"]) & (left_day <= last_day)) | (
            silent & ~renewed & (facts["active_day"] < last_day)
        )
        rows["contacted"] |= (facts["contacted_day"] >= rows["day"]) & (facts["contacted_day"] <= last_day)
        remaining = rows["inactive_days"] + 1 - fold.day.days_since(last_day)
        present = facts["known"] & (rows["key"] != 0)
        self._count(rows[present & (remaining <= 0)])
        remaining, rows = remaining[present & (remaining > 0)], rows[present & (remaining > 0)]
        self._hold(rows)
        waiting = remaining[rows["arm"] != SAMPLE]
        next_day = fold.day.number + int(waiting.min()) if len(waiting) else None
        self._place.commands += [
            ("SET", self._key, rows.tobytes()),
            set_panel(self._place.key(), "outcomes", Outcomes(self._tallies, len(waiting), next_day)),
        ]

    def _hold(self, rows: Records) -> None:
        self._bytes = bytearray(rows.tobytes())
        self._alerted = set(rows["key"][rows["arm"] != SAMPLE].tolist())

    def _append(self, rows: Records) -> None:
        if len(rows):
            self._bytes += rows.tobytes()
            self._place.commands.append(("APPEND", self._key, rows.tobytes()))

    def _rows(self, facts: Records, model: ChurnModel) -> Records:
        training, profiles = model.bundle.manifest.training, self._place.scorer.fold.subscribers.profiles
        who, rows = training.get("by_inactivity", "everyone"), np.zeros(len(facts), FOLLOWED)
        rows["key"], rows["afresh_ms"], rows["version"] = facts["key"], facts["afresh_ms"], model.version
        rows["horizon_days"], rows["by_silence"] = model.serving.horizon_days, who == "everyone"
        if who != "nobody":
            rows["inactive_days"] = training.get("definition", {}).get("inactive_days", 30)
        if who == "prepaid":
            indices = facts["profile"].tolist()
            stated = {index: says_prepaid(profiles[index]) for index in set(indices)}
            recharges = (facts["recharge_day"] >= 0).tolist()
            rows["by_silence"] = [
                pays if stated[at] is None else stated[at] for at, pays in zip(indices, recharges, strict=True)
            ]
        return rows

    def _count(self, rows: Records) -> None:
        names = ["arm", "version", "other", "score", "shadow_score", "churned", "contacted"]
        bands = np.searchsorted(BANDS, rows["score"]).tolist()
        for band, (arm, version, other, score, shadow, churned, contacted) in zip(
            bands, rows[names].tolist(), strict=True
        ):
            version, other, scores = version.decode(), other.decode(), {}
            if arm == ALERTED:
                scores[f"alerted:{version}"] = score
            if arm != SAMPLE and other:
                scores[f"{'treated' if arm == ALERTED else 'control'}:{other}"] = score
            if arm == SAMPLE and not contacted:
                scores[f"sample:{version}:{band}"] = score
                if other:
                    scores |= {f"served:{version}:{other}": score, f"shadow:{version}:{other}": shadow}
            for name, said in scores.items():
                # Moved to the end, so that those of long-gone models are the ones dropped.
                tally = self._tallies[name] = self._tallies.pop(name, Tally())
                tally.people += 1
                tally.churned += churned
                tally.predicted += said
                tally.squared_error += (said - churned) ** 2
                tally.contacted += contacted
        self._tallies = dict(list(self._tallies.items())[-_MOST_TALLIES:])
