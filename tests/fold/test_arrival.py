"""Nothing is seen before it arrived."""

import numpy as np
from feeds import FIRST_DAY, START, at, call, crowd, rule_bundle, write_feed

from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.models import Models
from churnwatch.stream.replay import Replay
from churnwatch.training.rows import labelled_rows

SETTINGS = Settings(horizon_days=5, inactive_days=6, partitions=1, daily_budget=100)
ARRIVAL_DAY = 38


def test_a_record_changes_no_alert_or_training_row_from_before_it_was_received(tmp_path):
    held_up = [call("p0", 35, outcome="dropped", received_at=at(ARRIVAL_DAY)) for _ in range(4)]
    without = History(write_feed(crowd(range(60)), tmp_path / "without"), SETTINGS)
    history = History(write_feed(crowd(range(60)) + held_up, tmp_path / "with"), SETTINGS)

    replay = Replay(SETTINGS, Models.of(rule_bundle(), None, SETTINGS))
    alerts = [alert for events in history.events() for alert in replay.feed(events)]
    assert [(alert.subscriber_id, (alert.time - START).days) for alert in alerts] == [("p0", ARRIVAL_DAY)]

    rows, plain = (labelled_rows(one, FeatureSpec(), SETTINGS)[0] for one in (history, without))
    before = rows.day < FIRST_DAY + ARRIVAL_DAY
    assert before.any()
    np.testing.assert_array_equal(rows.features[before], plain.features[before])
    assert not np.array_equal(rows.features[~before], plain.features[~before], equal_nan=True)
