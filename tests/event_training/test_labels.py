"""Horizon 5 days, 6 inactive days, and a steady crowd that keeps the feed alive."""

import numpy as np
import pytest
from feeds import FIRST_DAY, account, as_events, at, by_time, call, crowd, ticket
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from msgspec.structs import replace

from churnwatch.features.events import subscriber_keys
from churnwatch.features.payment import says_prepaid
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.training.rows import labelled_rows

SETTINGS = Settings(horizon_days=5, inactive_days=6, max_silent_days=3, partitions=1, cooldown_days=2)
DAYS = range(60)
SOMEONE_CHURNED = [account("p0", 59, "churned")]


class Feed:
    topics = ("accounts", "tickets", "cdr")

    def __init__(self, feed, batch=10**6):
        self._events, self.count, self._batch = as_events(feed), len(feed), batch

    def events(self):
        return (self._events[start : start + self._batch] for start in range(0, self.count, self._batch))


def rows_of(*feeds, days=DAYS, settings=SETTINGS, batch=10**6, last_hour=23, **options):
    feed = by_time(crowd(days, 40), [call("p1", max(days), last_hour)], *feeds)
    return labelled_rows(Feed(feed, batch), FeatureSpec(), settings, **options)


def labels_of(*feeds, **options):
    """Subscriber x's label for each day that a row stands for."""
    rows, labels, _ = rows_of(*feeds, **options)
    own = rows.person == subscriber_keys(["x"])[0]
    return dict(sorted(zip((rows.standing_for[own] - FIRST_DAY).tolist(), labels[own].tolist(), strict=True)))


def churned_on(labels):
    return [day for day, churned in labels.items() if churned]


def calls(days, subscriber="x", **fields):
    return [call(subscriber, day, **fields) for day in days]


def test_a_churned_event_labels_the_horizon_before_it():
    labels = labels_of(calls(range(41)), [account("x", 40, "churned", 20)])
    assert list(labels) == list(range(30, 41))
    assert churned_on(labels) == [35, 36, 37, 38, 39, 40]


def test_silence_labels_the_horizon_before_it_and_its_first_days():
    labels = labels_of(calls(range(40)))
    assert list(labels) == list(range(30, 42))
    assert churned_on(labels) == [35, 36, 37, 38, 39, 40, 41]


@pytest.mark.parametrize(("back_on", "churned"), [(45, []), (46, [35, 36, 37, 38, 39])])
def test_the_inactive_days_must_all_pass(back_on, churned):
    assert churned_on(labels_of(calls(range(40)), calls(range(back_on, 60)))) == churned


def test_incoming_calls_fees_and_tickets_are_not_activity_and_a_recharge_is():
    passive = [*calls(range(40, 60), direction="in"), account("x", 42, "fee", amount=5), ticket("x", 43)]
    assert 35 in churned_on(labels_of(calls(range(40)), passive))
    assert 35 not in churned_on(labels_of(calls(range(40)), [account("x", 43, "recharge", amount=5)]))


@pytest.mark.parametrize(
    ("signs", "churns"),
    [
        ([], False),
        ([account("x", 3, "recharge", amount=5)], True),
        ([account("x", 0, "profile", attributes={"payment": "Prepaid"})], True),
        (
            [account("x", 0, "profile", attributes={"payment": "postpaid"}), account("x", 3, "recharge", amount=5)],
            False,
        ),
    ],
)
def test_where_churned_events_exist_silence_counts_for_prepaid_alone(signs, churns):
    assert bool(churned_on(labels_of(calls(range(40)), signs, SOMEONE_CHURNED))) == churns


@pytest.mark.parametrize(
    ("attributes", "prepaid"),
    [({"type": "Pre-paid"}, True), ({"is_prepaid": False}, False), ({"Postpaid": "no"}, True), ({"plan": 1}, None)],
)
def test_what_a_profile_says(attributes, prepaid):
    assert says_prepaid(attributes) is prepaid


@pytest.mark.parametrize(("back_on", "churns"), [(47, False), (48, True)])
def test_outage_days_neither_count_nor_break_a_silence(back_on, churns):
    fed = [day for day in DAYS if day not in (42, 43)]
    assert labels_of(calls(range(40)), calls(range(back_on, 60)), days=fed)[39] == churns


def test_a_late_record_breaks_a_silence_on_its_own_day():
    late = call("x", 43, received_at=at(48))
    feed = by_time(crowd(DAYS, 40), calls(range(40)), calls(range(49, 60)), [call("p1", 48, 12.5)])
    feed.insert(next(place for place, (_, fields) in enumerate(feed) if fields["time"] == at(48, 12.5)), late)
    assert not labelled_rows(Feed(feed), FeatureSpec(), SETTINGS)[1].any()


def test_a_reactivated_number_is_a_new_person():
    story = [account("x", 36, "churned", 20), account("x", 38, "activated"), *calls([*range(37), *range(39, 60)])]
    rows, labels, outcomes = rows_of(story)
    assert sorted(rows.day[labels] - FIRST_DAY) == [31, 32, 33, 34, 35, 36]
    assert len(outcomes.keys) == len(np.unique(rows.person)) == 42


def test_the_erased_are_in_no_row_though_a_later_holder_is():
    story = [account("x", 33, "churned"), account("x", 34, "activated"), account("x", 40, "erase", 20), *calls(DAYS)]
    rows, _, _ = rows_of(story)
    others = np.isin(rows.person, subscriber_keys(f"p{person}" for person in range(40)))
    assert rows.day[~others].min() - FIRST_DAY == 41


@pytest.mark.parametrize("last_day", [43, 59])
def test_rows_whose_horizon_holds_a_contact_are_left_out_whatever_the_outcome(last_day):
    labels = labels_of(calls(range(last_day + 1)), [account("x", 40, "contacted")])
    assert set(range(30, 44)) - set(labels) == set(range(35, 43))


@pytest.mark.parametrize(
    ("story", "last_hour", "last_day"), [([], 23, 49), ([], 10, 48), ([account("x", 57, "churned")], 23, 54)]
)
def test_unsettled_rows_are_left_out_by_time_even_where_churn_is_known(story, last_hour, last_day):
    rows, _, outcomes = rows_of(calls(range(57)), story, last_hour=last_hour)
    assert rows.day.max() == outcomes.last_settled_day == FIRST_DAY + last_day


def test_a_busy_day_is_one_row_and_each_of_its_moments_is_as_likely():
    busy = [call(f"b{person}", day, 9 + hour) for person in range(50) for day in DAYS for hour in range(4)]
    rows, _, _ = rows_of(busy)
    calls_7d = rows.features[:, 0]
    assert len(rows) == 90 * 20
    assert np.bincount(calls_7d[calls_7d > 8].astype(int))[25:] == pytest.approx([250] * 4, abs=50)


def test_the_capped_sample_is_the_same_for_any_batch_size():
    whole, pieces, uncapped = rows_of(max_rows=200)[0], rows_of(max_rows=200, batch=37)[0], rows_of()[0]
    assert 100 < len(whole) <= 200
    np.testing.assert_array_equal(whole.features, pieces.features)
    np.testing.assert_array_equal(whole.draw, uncapped.draw[: len(whole)])


def test_a_personal_attribute_does_not_become_a_category():
    profiles = [account(f"p{n}", 0, "profile", attributes={"name": f"N{n}", "plan": "AB"[n % 2]}) for n in range(40)]
    assert sorted(rows_of(profiles)[0].fit_attributes().names) == ["plan=a", "plan=b"]


@hypothesis_settings(max_examples=40, deadline=None)
@given(
    active=st.sets(st.integers(25, 59), min_size=1, max_size=14),
    outages=st.sets(st.integers(31, 57), max_size=3),
    horizon=st.integers(1, 8),
    inactive=st.integers(1, 8),
)
def test_labels_agree_with_the_definition_read_literally(active, outages, horizon, inactive):
    def quiet_from(start):
        until = min((day for day in active if day >= start), default=60)
        return len(set(range(start, until)) - outages) >= inactive

    settings = replace(SETTINGS, horizon_days=horizon, inactive_days=inactive, max_silent_days=30)
    labels = labels_of(calls(active), days=[day for day in DAYS if day not in outages], settings=settings)
    assert labels == {day: any(map(quiet_from, range(day + 1, day + horizon + 1))) for day in labels}
    assert all(len(set(range(day + horizon, 60)) - outages) >= inactive for day in labels)
