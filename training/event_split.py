"""Which rows test a model trained on events, and which train it."""

from dataclasses import dataclass

import numpy as np

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.spec import FeatureSpec
from churnwatch.training.fit import MIN_PER_CLASS, check_classes
from churnwatch.training.labels import Keys, Mask, Outcomes, mixed
from churnwatch.training.rows import Rows

LEAST_DAYS = 14  # of training rows, and of test rows, in a test on later time
MOST_TEST_DAYS = 60
HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Split:
    train: Mask
    test: Mask
    train_days: range
    test_days: range
    held_out: Mask | None  # by person number; None in a test on later time
    why_not_later: str = ""


def in_share(keys: Keys, share: float, salt: int) -> Mask:
    """A stable, random share of persons."""
    return (mixed(keys ^ mixed(salt)) >> 11) < share * 2**53


def split_rows(rows: Rows, labels: Mask, outcomes: Outcomes, spec: FeatureSpec, seed: int) -> Split:
    if not len(rows):
        raise _no_rows(outcomes, spec)
    check_classes(*_classes(rows.person, labels), needed=2 * MIN_PER_CLASS)
    first, end, gap = int(rows.day.min()), int(rows.day.max()) + 1, outcomes.settling_days
    spare_days = end - first - gap
    test_days = range(end - min(max(LEAST_DAYS, spare_days // 4), MOST_TEST_DAYS), end)
    train_days = range(first, test_days.start - gap)
    train, test = rows.day < train_days.stop, rows.day >= test_days.start
    if len(train_days) < LEAST_DAYS:
        needed = max(spec.windows) + 2 * (gap + LEAST_DAYS)
        why = f"The history is too short to test on later time, which takes {needed} days without an outage."
    elif min(*_classes(rows.person[train], labels[train]), *_classes(rows.person[test], labels[test])) < MIN_PER_CLASS:
        why = "The earlier or the later time has too few churners or stayers for a test on later time."
    else:
        return Split(train, test, train_days, test_days, None)

    # Churners are dealt out apart, so that each side has its share of even a few.
    person = outcomes.number(rows.person)
    churned = np.bincount(person, labels, len(outcomes.keys)) > 0
    order = np.lexsort((mixed(outcomes.keys.to_numpy() ^ mixed(seed + 2)), churned))
    held_out = np.argsort(order) % round(1 / HELD_OUT_SHARE) == 0
    test_days = range(max(first, end - MOST_TEST_DAYS), end)
    test = held_out[person] & (rows.day >= test_days.start)
    return Split(~held_out[person], test, range(first, end), test_days, held_out, why)


def _classes(person: Keys, labels: Mask) -> tuple[int, int]:
    return len(np.unique(person[labels])), len(np.unique(person[~labels]))


def _no_rows(outcomes: Outcomes, spec: FeatureSpec) -> ChurnwatchError:
    warm_up, settling = max(spec.windows), outcomes.settling_days
    needed = warm_up + settling + 1
    sum_up = (
        f"{needed} days are needed: {warm_up} to fill the windows, at least 1 to learn from, "
        f"and {settling} for its outcomes to settle"
    )
    if outcomes.fed_days < needed:
        return ChurnwatchError(
            f"The history is too short: it has {outcomes.fed_days} whole days of {spec.activity_topic} records, and "
            f"{sum_up}. Give a longer history, or lower --horizon-days or --inactive-days."
        )
    return ChurnwatchError(
        f"No subscriber has a day to learn from. {sum_up}; outages and gaps in the {spec.activity_topic} records don't "
        f"count. Nor do subscribers who have left, opted out, been erased or contacted, or had no outgoing use or "
        f"recharge for over {outcomes.definition.max_silent_days} days."
    )
