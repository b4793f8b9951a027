"""Reasons, actions and the control group."""

import re

import msgspec
import pytest
from desk_rig import drops
from feeds import account, as_events, by_time, call, crowd, rule_bundle, ticket

from benchmarks.desk_reasons import alerts_with_causes
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.actions import suggest
from churnwatch.stream.desk.settings import DeskSettings
from churnwatch.stream.models import Models
from churnwatch.stream.scorer import Scorer
from churnwatch.training.simulator import Scenario


def score(feed, bundle=None, batch=10**9, **options):
    settings = Settings(**{"partitions": 1, "daily_budget": 1000} | options)
    scorer, events = Scorer(FeatureSpec(), settings, 0), as_events(feed)
    models = Models.of(bundle or rule_bundle(), None, settings)
    return [scorer.process(events[start : start + batch], models) for start in range(0, len(events), batch)]


def reasons(own, **weights):
    (scored,) = score(by_time(crowd(range(32)), own), rule_bundle(**weights))
    return next([reason.text for reason in it.reasons] for it in scored.alerts if it.subscriber_id == "p0")


def test_the_first_reason_names_the_planted_cause_and_none_is_empty_news(trained, tmp_path):
    alerts = alerts_with_causes(trained, Scenario(3000, 70, seed=22, events_per_day=3), "1%", tmp_path)
    caused = alerts[alerts.planted != "none"]
    assert len(caused) > 150 and {"drops", "bill_shock", "fading"} <= set(caused.planted)
    assert (caused.planted == caused.named).mean() >= 0.8
    assert not [text for text in alerts.reasons if re.search(r"\bnan\b|dropped [01] |\b0 compl|for [01] day|-\d", text)]


def test_reasons_come_from_the_served_model():
    own = [*drops("p0", 30), ticket("p0", 29), ticket("p0", 30, 9)]
    assert reasons(own, tickets_30d=4) == ["2 complaints in 30 days, the last today"]
    assert reasons(own, dropped_calls_7d=2) == ["dropped 4 of 11 calls this week, usually 0"]


def test_two_causes_are_both_named_when_either_alone_would_do():
    own = [*drops("p0", 29), ticket("p0", 29)]
    assert len(reasons(own, tickets_30d=40, dropped_calls_7d=10)) == 2


def test_a_bill_is_put_in_words():
    assert reasons([call("p0", 30, call_type="roaming", fee=80)], fees_30d=1) == [
        "charged 80.00 in 30 days, 80.00 of it for roaming and long distance"
    ]
    bills = [account("p0", 0, "fee", amount=20), account("p0", 30, "fee", amount=30)]
    assert reasons(bills, bill_change=5) == ["last bill 30.00, up 50%"]


def test_steady_use_is_no_reason_even_if_the_model_leans_on_it():
    assert reasons([], calls_7d=2) == ["no single cause stands out"]


def test_the_settings_table_goes_before_the_default_one():
    table = [{"reason": "drops", "cause": "Billing", "action": "Refund", "team": "care"}]
    rules = DeskSettings.of(Settings(desk={"actions": table})).actions
    (alert,) = score(by_time(crowd(range(32)), drops("p0", 31)), desk={"actions": table})[0].alerts
    assert alert.team == "network"
    assert suggest(msgspec.structs.replace(alert, complaint_cause="billing"), rules) == ("Refund", "care")


@pytest.mark.parametrize("desk", [{"control_share": 10}, {"actions": [{"reason": "drop", "action": "", "team": ""}]}])
def test_a_wrong_setting_is_named(desk):
    with pytest.raises(ChurnwatchError, match=rf"\[desk\].*{next(iter(desk))}"):
        score([], desk=desk)


def test_the_control_group_only_moves_alerts_to_its_own_topic_whatever_the_batches():
    feed = by_time(crowd(range(50), 200), *(drops(f"p{n}", day + n % 3) for n in range(200) for day in (31, 47)))
    (everyone,) = score(feed, daily_budget=50)
    (split,) = score(feed, daily_budget=50, desk={"control_share": 0.25})
    assert sorted(map(msgspec.json.encode, split.alerts + split.withheld)) == sorted(
        map(msgspec.json.encode, everyone.alerts)
    )
    withheld, sent = ({alert.subscriber_id for alert in alerts} for alerts in (split.withheld, split.alerts))
    assert 30 < len(withheld) < 70 and not withheld & sent
    assert {it.key.decode() for it in split.messages() if it.topic == "retention-control"} == withheld
    cut = score(feed, batch=97, daily_budget=50, desk={"control_share": 0.25})
    assert [alert for scored in cut for alert in scored.withheld] == split.withheld
