"""Event time rules: what moves the day, and what a wrong date can and can't do."""

import msgspec
import numpy as np
import pytest
from feeds import FIRST_DAY, account, as_events, by_time, call, crowd, ticket

from churnwatch.features.fold import Fold
from churnwatch.features.gate import REPEAT, TOO_LATE, WAITING
from churnwatch.features.rows import to_json
from churnwatch.features.spec import FeatureSpec


def folded(feed, **options):
    fold = Fold(FeatureSpec(), **options)
    return fold, fold.feed(as_events(feed)).verdicts


def shown(fold):
    rows = [row for moments in fold.current(np.arange(fold.subscribers.size)) for row in to_json(moments)]
    return {row["subscriber_id"]: row for row in map(msgspec.json.decode, rows)}


@pytest.mark.parametrize("wrong_day", [21, 23, 60, 400])
@pytest.mark.parametrize("position", [0, 1, 395, 420])
def test_one_wrong_date_does_not_move_the_day_or_change_anyone_else(wrong_day, position):
    feed = crowd(range(21))
    clean, _ = folded(feed)

    fold, verdicts = folded([*feed[:position], call("wrong", wrong_day), *feed[position:]])

    assert fold.day.number == FIRST_DAY + 20
    assert (verdicts <= WAITING).all()
    assert {who: row for who, row in shown(fold).items() if who != "wrong"} == shown(clean)


def test_a_wrong_date_does_not_empty_its_own_subscribers_windows():
    fold, _ = folded([*crowd(range(21)), call("p3", 300)])
    assert shown(fold)["p3"]["calls_30d"] == 21


def test_a_resent_wrong_date_is_not_its_own_witness():
    wrong = call("p0", 22)
    fold, verdicts = folded([*crowd(range(21)), wrong, wrong, wrong])
    assert fold.day.number == FIRST_DAY + 20
    assert verdicts[-2:].tolist() == [REPEAT, REPEAT]


def test_a_burst_from_a_switch_with_a_wrong_clock_does_not_leap():
    fold, verdicts = folded(crowd(range(10)) + crowd([200])[:10] + crowd([10]))
    assert fold.day.number == FIRST_DAY + 10
    assert TOO_LATE not in verdicts


def test_a_feed_that_resumes_after_months_loses_nothing():
    fold, _ = folded(crowd(range(10)) + crowd([200, 201]))
    assert fold.day.number == FIRST_DAY + 201
    assert {row["calls_7d"] for row in shown(fold).values()} == {2}


def test_only_the_activity_topic_moves_the_day():
    early = [ticket(f"p{person}", 15) for person in range(20)] + [account("p0", 15, "recharge", amount=5)]
    fold, _ = folded(crowd(range(3)) + early)
    assert fold.day.number == FIRST_DAY + 2

    fold.feed(as_events(crowd(range(3, 17))))
    assert {row["tickets_7d"] for row in shown(fold).values()} == {1}


@pytest.mark.parametrize(("days", "calls_7d"), [([0], 1), ([0, 0], 2), ([0, 1, 5], 3), ([0, 3, 6, 9], 3)])
def test_a_feed_of_a_few_events_shows_them_all(days, calls_7d):
    fold, _ = folded([call("only", day) for day in days])
    row = shown(fold)["only"]
    assert (row["calls_7d"], row["calls_30d"]) == (calls_7d, len(days))


def test_a_late_event_lands_in_its_own_day():
    #  day 13  14  15 ... 20
    #      |   [--- week --]
    fold, verdicts = folded(crowd(range(21)) + [call("late", day) for day in (12, 13, 14)])
    row = shown(fold)["late"]
    assert verdicts[-3] == TOO_LATE
    assert (row["calls_7d"], row["calls_30d"], row["days_since_activity"]) == (1, 2, 6)


def test_a_late_opt_out_still_counts_but_only_once():
    opt_out = account("p1", 2, "profile", do_not_contact=True)
    fold, verdicts = folded([*crowd(range(21)), opt_out, opt_out])
    assert shown(fold)["p1"]["do_not_contact"] is True
    assert verdicts[-2:].tolist() == [0, TOO_LATE]


def test_stray_early_records_do_not_shorten_the_warm_up():
    strays = [call("stray", -16_000), call("stray", -16_000), call("stray", -20)]
    assert not folded(strays + crowd(range(30), people=100))[0].day.windows_filled
    assert folded(strays + crowd(range(31), people=100))[0].day.windows_filled


def test_profiles_merge_and_an_older_one_only_fills_gaps():
    changes = [
        account("p0", 1, "profile", attributes={"plan": "gold", "region": "north", "age": 30}),
        account("p0", 3, "profile", attributes={"plan": "basic", "age": None}),
        account("p0", 2, "profile", attributes={"plan": "silver", "handset": "5g"}),
    ]
    fold, _ = folded(crowd(range(5)) + changes)
    assert shown(fold)["p0"]["profile"] == {"plan": "basic", "region": "north", "handset": "5g"}


def test_a_number_given_to_a_new_person_starts_afresh():
    before = [account("n", 0, "profile", attributes={"plan": "gold"}, do_not_contact=True), call("n", 1)]
    fold, _ = folded(by_time(crowd(range(6)), before, [account("n", 2, "churned"), account("n", 4, "activated")]))
    row = shown(fold)["n"]
    assert (row["calls_30d"], row["tenure_days"], row["profile"]) == (0, 1, {})
    assert (row["left"], row["do_not_contact"]) == (False, False)


def test_the_idle_are_forgotten_but_not_their_opt_out():
    first = [call("idle", 0), account("refuses", 0, "profile", do_not_contact=True)]
    fold, _ = folded(by_time(crowd(range(40)), first), idle_days=31)
    assert set(fold.subscribers.removed_ids) == {"idle", "refuses"}
    assert {"idle", "refuses"}.isdisjoint(shown(fold))

    fold.feed(as_events([call("refuses", 39), call("new", 39)]))
    rows = shown(fold)
    assert (rows["refuses"]["do_not_contact"], rows["new"]["do_not_contact"]) == (True, False)
    assert fold.subscribers.size == 22


def test_money_adds_up_exactly_and_large_counters_do_not_wrap():
    feed = [call("big", 0, fee=0.1, service="data", bytes=10**15) for _ in range(10_000)]
    row = shown(folded(feed)[0])["big"]
    assert row["fees_30d"] == 1000
    assert row["data_mb_30d"] > 10**10


def test_records_from_decades_ago_do_not_change_which_days_are_outages():
    feed = crowd([0, 1, 2, 4, 5], people=100)
    with_strays, _ = folded([call("stray", -16_000), call("stray", -16_000), *feed])
    assert with_strays.day.outage_days.tolist() == folded(feed)[0].day.outage_days.tolist() == [FIRST_DAY + 3]


def test_a_quiet_day_in_a_feed_that_always_swings_is_no_outage():
    volumes = [60, 30, 90, 45, 100, 35, 70, 25, 85, 0, 50]
    fold, _ = folded([record for day, volume in enumerate(volumes) for record in crowd([day], volume)])
    assert FIRST_DAY + 9 not in fold.day.outage_days
