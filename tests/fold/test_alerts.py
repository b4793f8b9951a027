"""The alert policy, on timelines. The rule model fires after 4 inactive days, or on 4 dropped calls in a week."""

from collections import Counter

import msgspec
import numpy as np
import pytest
from feeds import START, account, as_events, by_time, call, crowd, rule_bundle

from churnwatch.features import fold
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec, to_ms
from churnwatch.stream.models import Models
from churnwatch.stream.replay import Replay
from churnwatch.stream.scorer import Scorer


def replay(feed, batch=10**9, observe=None, **options):
    settings = Settings(**{"partitions": 1, "daily_budget": 1000} | options)
    run, events = Replay(settings, Models.of(rule_bundle(), None, settings)), as_events(feed)
    return [
        alert for start in range(0, len(events), batch) for alert in run.feed(events[start : start + batch], observe)
    ]


def days_of(alerts, who):
    return [(alert.time - START).days for alert in alerts if alert.subscriber_id == who]


def daily(who, days, **fields):
    return [call(who, day, **fields) for day in days]


def drops(who, day, count=4):
    return [call(who, day, 13 + number / 10, outcome="dropped") for number in range(count)]


def test_a_subscriber_who_goes_silent_is_alerted():
    (alert,) = replay(by_time(crowd(range(60)), daily("quiet", range(36))))
    assert (alert.subscriber_id, alert.trigger, (alert.time - START).days) == ("quiet", "silence", 39)
    assert [reason.text for reason in alert.reasons] == ["no outgoing use or recharge for 4 days"]
    assert (alert.expires_at - alert.time).days == 3


def test_incoming_calls_and_fees_are_not_activity():
    passive = daily("x", range(36, 45), direction="in") + [account("x", day, "fee", amount=1) for day in range(36, 45)]
    assert days_of(replay(by_time(crowd(range(45)), daily("x", range(36)), passive)), "x") == [39]


def test_every_event_is_scored_with_the_features_as_of_itself():
    scores = []

    def observe(partition, moments, found):
        scores.extend(found[moments.subscriber_ids == "p0"].tolist())

    (alert,) = replay(by_time(crowd(range(33)), drops("p0", 32, 6)), observe=observe)
    assert len(scores) == 33 + 6
    assert scores[-6:] == pytest.approx([1 / (1 + np.exp(7 - 2 * count)) for count in range(1, 7)], abs=1e-6)
    assert (alert.trigger, alert.time.minute) == ("event", 18)
    assert alert.reasons[0].text == "dropped 4 of 11 calls this week, usually 0"


def test_nobody_is_alerted_before_the_windows_have_filled():
    assert days_of(replay(by_time(crowd(range(32)), *(drops("p0", day) for day in range(32)))), "p0") == [30]


def test_the_cooldown_holds_for_14_full_days():
    alerts = replay(by_time(crowd(range(62)), *(drops("p0", day) for day in range(31, 62))))
    assert days_of(alerts, "p0") == [31, 45, 59]


def test_the_cooldown_also_runs_from_a_contact():
    feed = by_time(crowd(range(50)), [account("p0", 30, "contacted")], *(drops("p0", day) for day in range(31, 50)))
    assert days_of(replay(feed), "p0") == [45]


@pytest.mark.parametrize(
    "bar",
    [
        account("p0", 31, "churned"),
        account("p0", 31, "profile", do_not_contact=True),
        account("p0", 3, "profile", do_not_contact=True),
        account("p0", 300, "profile", do_not_contact=True),
    ],
    ids=["left", "opted out", "opt-out delivered late", "opt-out with a wrong date"],
)
def test_nobody_who_left_or_opted_out_is_alerted(bar):
    alerts = replay([*crowd(range(32)), bar, *crowd([32]), *drops("p0", 32), *drops("p1", 32)])
    assert [alert.subscriber_id for alert in alerts] == ["p1"]


def test_those_silent_for_over_14_days_are_too_late_to_save():
    alerts = replay(by_time(crowd(range(40)), daily("gone", range(16)), daily("going", range(17))))
    assert (days_of(alerts, "gone"), days_of(alerts, "going")) == ([], [30])


@pytest.mark.parametrize("partitions", [1, 4])
def test_the_budget_is_a_cap_over_all_partitions(partitions):
    at_risk = [daily(f"q{number}", range(32)) for number in range(200)]
    alerts = replay(by_time(crowd(range(42), people=400), *at_risk), daily_budget=7, partitions=partitions)
    assert Counter((alert.time - START).days for alert in alerts) == dict.fromkeys(range(35, 42), 7)


@pytest.mark.parametrize("survivors", [0, 10])
def test_an_outage_counts_as_neither_inactivity_nor_a_trend(survivors):
    seen = {}

    def observe(partition, moments, scores):
        seen.update(zip(moments.subscriber_ids, moments.model_inputs().tolist(), strict=True))

    outage = crowd(range(35, 41), people=survivors)
    assert replay(crowd(range(35), people=200) + outage + crowd(range(41, 43), people=200), observe=observe) == []
    calls_7d, *_ = seen["p199"]
    assert calls_7d == pytest.approx(7, rel=0.15)


def test_someone_who_really_stops_during_an_outage_is_alerted_after_it():
    feed = by_time(crowd([*range(35), *range(38, 50)], people=200), daily("quiet", range(35)))
    assert [(alert.subscriber_id, (alert.time - START).days) for alert in replay(feed)] == [("quiet", 41)]


def test_quiet_weekends_are_not_outages():
    feed = [record for day in range(45) for record in crowd([day], people=40 if day % 7 > 4 else 200)]
    scorer = Scorer(FeatureSpec(), Settings(), 0)
    scorer.fold.feed(as_events(feed))
    assert scorer.fold.day.exposure == {7: 7, 30: 30}


def test_alerts_do_not_depend_on_batch_size_even_when_the_silent_are_rescored_in_slices(monkeypatch):
    monkeypatch.setattr(fold, "SWEEP_ROWS", 8)
    silent = [daily(f"q{number}", range(30 + number % 5)) for number in range(60)]
    feed = by_time(crowd(range(40), people=100), *silent, *(drops(f"p{n}", 33 + n % 6) for n in range(40)))
    whole = replay(feed, daily_budget=15)
    assert {alert.trigger for alert in whole} == {"event", "silence"}
    for batch in (7, 333):
        assert sorted(map(msgspec.json.encode, replay(feed, batch, daily_budget=15))) == sorted(
            map(msgspec.json.encode, whole)
        )


def test_slices_of_the_silent_start_close_together_and_end_far_apart(monkeypatch):
    monkeypatch.setattr(fold, "SWEEP_ROWS", 2)
    silent = [daily(f"q{number}", range(3)) for number in range(80)]
    folding, seen = fold.Fold(FeatureSpec()), []
    folding.feed(as_events(by_time(crowd(range(5), people=2000), *silent)), seen.append)

    triggers = np.array([moments.trigger == "silence" for moments in seen])
    events_so_far = np.cumsum([len(moments) for moments in seen] * ~triggers)
    gaps = np.diff(events_so_far[triggers]).tolist()
    assert sum(len(moments) for moments in seen if moments.trigger == "silence") == 80
    assert gaps == sorted(gaps) and (gaps[0], gaps[-1]) == (16, 96)


def test_an_expired_alert_is_not_sent_and_starts_no_cooldown():
    settings = Settings(partitions=1, daily_budget=10)
    scorer, models = Scorer(FeatureSpec(), settings, 0), Models.of(rule_bundle(), None, settings)
    feed = by_time(crowd(range(41)), *(drops("p0", day) for day in range(31, 41)))

    alerts = scorer.process(as_events(feed), models, now_ms=to_ms(START) + 41 * 86_400_000).alerts

    assert days_of(alerts, "p0") == [38]
    assert scorer.policy.suppressed["expired"] > 0


@pytest.mark.parametrize("other", [{"timezone": "Asia/Shanghai"}, {"windows": (7, 30, 90)}])
def test_a_bundle_made_for_other_features_is_refused(other):
    with pytest.raises(ChurnwatchError, match=f"other features: {next(iter(other))}.*train it again"):
        replay(crowd([0]), **other)
