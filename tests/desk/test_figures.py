"""Drift and live outcomes, against what the simulator planted."""

import dataclasses

import pytest
from desk_rig import Rig, drops
from feeds import account, by_time, call, crowd
from prometheus_client import REGISTRY

from churnwatch.features.files import History
from churnwatch.features.spec import to_ms
from churnwatch.stream.desk import gauges, overview
from churnwatch.stream.desk.figures import difference, group
from churnwatch.stream.desk.records import Tally
from churnwatch.training.simulator import Offer, Scenario, Shift, simulate, write_history


def run(settings, models, scenario, folder, **changes):
    write_history(scenario, folder, "parquet")
    rig = Rig(settings, models, partitions=2, **changes)
    for events in History(folder, settings).events():
        rig.feed(events)
    return rig


@pytest.mark.parametrize("shift", [None, Shift(40, usage=1.0, duration=2.0), Shift(40, usage=2.0)], ids=str)
def test_a_planted_shift_is_flagged_and_a_steady_stream_is_not(settings, trained, tmp_path, shift):
    rig = run(settings, trained, Scenario(1500, 56, seed=23, events_per_day=3, shift=shift), tmp_path, daily_budget=4)
    figures = overview.model(rig.reader)
    print(figures.drift[:2])
    flagged = {drift.feature for drift in figures.drift if drift.level != "steady"}
    assert {"score", "calls_7d", "days_since_recharge"} < {drift.feature for drift in figures.drift}
    assert "call_seconds_7d" in flagged if shift else not flagged
    assert ("calls_7d" in flagged) == bool(shift and shift.usage > 1)
    gauges.show(trained.versions, figures)
    assert (REGISTRY.get_sample_value("churnwatch_drift", {"feature": "call_seconds_7d"}) > 0.25) == bool(shift)


def test_a_planted_offer_effect_falls_inside_the_interval(settings, trained, tmp_path):
    scenario = Scenario(3000, 120, seed=24, events_per_day=2)
    options = {"daily_budget": "2%", "desk": {"control_share": 0.5}}
    plain = run(settings, trained, scenario, tmp_path, namespace=f"{settings.namespace}-plain", **options)
    truth = simulate(scenario)
    firsts = {it.subscriber_id: int(truth.day_of(to_ms(it.time))) for it in reversed(plain.alerts)}
    before = overview.model(plain.reader)
    assert before.effect.difference.low < 0 < before.effect.difference.high

    for effect in (0.9, -3):
        offered = dataclasses.replace(scenario, offer=Offer(firsts, effect))
        rig = run(settings, trained, offered, tmp_path, namespace=f"{settings.namespace}-{effect}", **options)
        after = overview.model(rig.reader).effect
        # Up to the offers, both runs alert the same people, so the change among them is the offer's exact effect.
        planted = after.alerted.churn.value - before.effect.alerted.churn.value
        print(planted, after)
        assert after.alerted.people == pytest.approx(before.effect.alerted.people, rel=0.03)
        assert after.difference.low < planted < after.difference.high
        assert planted < -0.02 if effect > 0 else after.difference.low > 0

    days = {who: day for who, day in firsts.items() if day <= scenario.days - 62}
    left = truth.leaving_day(list(days)) <= [day + 30 for day in days.values()]
    assert before.precision.churn.value == pytest.approx(left.mean(), abs=0.02)
    people = sum(band.people for band in before.calibration)
    assert 0.025 < sum(band.churn.value * band.people for band in before.calibration) / people < 0.065


def test_outcomes_count_only_when_the_whole_follow_up_has_passed(settings):
    last_active = {"stays": 99, "cancels": 39, "late": 69, "fades": 60, "fades later": 62}
    feed = [call(who, day) for who, last in last_active.items() for day in range(last + 1)]
    feed += [record for who in last_active for record in drops(who, 31)]
    feed += [account("cancels", 40, "churned"), account("late", 70, "churned"), account("stays", 33, "contacted")]
    feed = by_time(crowd(range(100)), feed)
    end_of_day_91 = next(at for at, (_, fields) in enumerate(feed) if fields["time"] >= "2024-06-01")

    rig = Rig(settings, partitions=1).feed(feed[:end_of_day_91])
    early = overview.model(rig.reader)
    assert (early.precision, early.waiting, str(early.next_outcomes)) == (None, 5, "2024-06-01")
    rig.restart()
    precision = overview.model(rig.feed(feed[end_of_day_91:]).reader).precision
    assert (precision.people, precision.churn.value, precision.contacted) == (5, 2 / 5, 1)


def test_the_intervals_match_newcombes_worked_example():
    found = difference(group(Tally(70, 56)).churn, group(Tally(80, 48)).churn)
    assert (found.low, found.high) == pytest.approx((0.0524, 0.3339), abs=1e-4)
