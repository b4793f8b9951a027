"""The rule alerts after 4 inactive days or 4 dropped calls. Horizon 10 days, 10 inactive days."""

import pytest
from feeds import FIRST_DAY, account, as_events, by_time, call, crowd, rule_bundle
from msgspec.structs import replace

from churnwatch.features.bundle import Bundle
from churnwatch.features.events import DAY_MS
from churnwatch.features.settings import Settings
from churnwatch.stream.churn_model import ChurnModel
from churnwatch.stream.models import Models
from churnwatch.stream.replay import Replay
from churnwatch.training.backtest import Backtest
from churnwatch.training.backtest_report import backtest_html, backtest_text

SETTINGS = Settings(inactive_days=10, partitions=1, daily_budget=4)


def model(training=None, **weights):
    rule = rule_bundle(**weights)
    inputs, serving = rule.manifest.inputs, rule.manifest.serving | {"horizon_days": 10}
    return ChurnModel(
        Bundle.create("churn-events", "rule", rule.files, inputs=inputs, serving=serving, training=training or {})
    )


def life(name, until, drops_on=None):
    drops = [call(name, drops_on, 13 + hour, outcome="dropped") for hour in range(4)] if drops_on else []
    return [*(call(name, day) for day in range(until)), *drops]


STORY = [
    *life("warned", 46, drops_on=40),
    account("warned", 46, "churned"),
    *life("unwarned", 50),
    account("unwarned", 50, "churned"),
    *life("stayed", 80, drops_on=42),
    *life("silent", 44),
    account("silent", 1, "recharge", amount=5),
    *life("unsettled", 70, drops_on=65),
    account("unsettled", 70, "churned"),
]


def backtest(story=STORY, models=None, settings=SETTINGS, days=80, start_ms=None):
    models = models or {"rule": model()}
    replay = Replay(settings, Models.of(next(iter(models.values())).bundle, None, settings))
    test = Backtest(models, replay.spec, settings, start_ms)
    events = as_events(by_time(crowd(range(days)), [call("p0", days - 1, 23)], story))
    test.note(events)
    alerts = replay.feed(events, test.observe)
    return test.finish([scorer.fold for scorer in replay.scorers]), alerts


def test_figures_of_a_story_that_can_be_followed_by_hand():
    result, alerts = backtest()
    verdict = result.verdicts["rule"]
    assert [alert.subscriber_id for alert in alerts][:3] == ["warned", "stayed", "silent"]
    assert (result.days[0] - FIRST_DAY, result.days[-1] - FIRST_DAY, result.unsettled_days) == (30, 60, 19)
    overall = verdict.overall
    # Postpaid "unwarned" left without a sign, and the alert for "unsettled" is too recent to judge.
    assert (overall.alerts, overall.churners, overall.caught) == (3, 3, 2)
    assert overall.alerts_a_day == pytest.approx(3 / 31)
    assert overall.precision.value == pytest.approx(2 / 3)
    assert overall.warnings == {-3: 1, 6: 1}
    precisions = {name: part.precision.value for name, part in verdict.parts.items()}
    assert precisions == {"event": 0.5, "silence": 1, "prepaid": 1, "postpaid": 0.5}
    assert f"{verdict.parts['silence'].precision:.1%}" == "100.0% (2.5% to 100.0%)"


def test_other_budgets_are_caps_too():
    story = [event for number in range(20) for event in life(f"d{number}", 80, drops_on=60)]
    result, alerts = backtest(story)
    assert {budget: quality.alerts for budget, quality in result.verdicts["rule"].budgets.items()} == {
        budget: int(budget) for budget in ("1", "2", "4", "8", "16")
    }
    assert sum(alert.time.timestamp() // 86_400 <= result.days[-1] for alert in alerts) == 4


def test_the_contacted_are_left_out_of_precision_and_the_erased_out_of_everything():
    result, _ = backtest([*STORY, account("stayed", 43, "contacted"), account("silent", 75, "erase")])
    overall = result.verdicts["rule"].overall
    assert (overall.alerts, overall.contacted, overall.precision.value, overall.churners) == (2, 1, 1, 2)
    assert "leaves out 1 alerts" in backtest_text(result)


def test_warm_up_is_not_counted():
    result, _ = backtest(start_ms=(FIRST_DAY + 45) * DAY_MS)
    assert (result.days[0] - FIRST_DAY, result.verdicts["rule"].overall.alerts) == (45, 1)


def test_two_models_stand_side_by_side_and_names_stay_text():
    result, _ = backtest(models={"both": model(), "<b>drops</b>": model(dropped_calls_7d=2.0)})
    assert [verdict.overall.caught for verdict in result.verdicts.values()] == [2, 1]
    [line] = [line for line in backtest_text(result).splitlines() if line.startswith("Churners caught")]
    assert line.split()[2:] == ["2", "of", "3", "1", "of", "3"]
    assert "&lt;b&gt;drops" in backtest_html(result)
    assert "<b>drops" not in backtest_html(result)


@pytest.mark.parametrize(("last_day", "overlaps"), [("2024-03-30", False), ("2024-03-31", True)])
def test_an_overlap_with_training_is_stated(last_day, overlaps):
    result, _ = backtest(models={"rule": model({"period": {"first_day": "2023-01-01", "last_day": last_day}})})
    for page in (backtest_text(result), backtest_html(result)):
        assert ("overlaps the training data" in page) == overlaps


@pytest.mark.parametrize(("days", "reason"), [(20, "before the windows have filled"), (40, "19 days to settle")])
def test_a_short_replay_says_why_it_has_no_backtest(days, reason):
    result, _ = backtest([], days=days)
    assert reason in backtest_text(result)
    assert reason in backtest_html(result)


def test_no_alerts_and_no_churners_give_no_figures():
    result, _ = backtest([], settings=replace(SETTINGS, daily_budget=0))
    assert "n/a" in backtest_text(result)
    assert "0 of 0" in backtest_html(result)
