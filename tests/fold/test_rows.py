"""Features as users read them."""

import csv
import io
import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from feeds import account, as_events, at, by_time, call, crowd, ticket, write_feed
from hypothesis import given, settings
from hypothesis import strategies as st

from churnwatch.cli import main
from churnwatch.features.catalog import feature_names
from churnwatch.features.fold import Fold
from churnwatch.features.json_numbers import number_members
from churnwatch.features.rows import to_json
from churnwatch.features.spec import FeatureSpec


def written(number):
    (member,) = number_members(("x",), np.array([[number]])).to_pylist()
    return json.loads(b"{" + member[1:] + b"}")["x"]


@settings(deadline=None)
@given(st.integers(-(2 * 10**15), 2 * 10**15))
def test_money_is_written_exactly(millionths):
    assert written(millionths / 10**6) == millionths / 10**6


@settings(deadline=None)
@given(st.floats(-8e18, 8e18))
def test_any_number_is_written_closely(number):
    assert written(number) == pytest.approx(number, rel=1e-9, abs=1e-9)


def test_json_holds_every_feature():
    fold, who = Fold(FeatureSpec()), 'quote " and \\ and 用户'
    own = [call(who, 0), call(who, 9, outcome="dropped"), call(who, 9, direction="in", fee=-0.25), ticket(who, 8)]
    fold.feed(as_events(by_time(crowd(range(10)), own)))
    moments = fold.moments(fold.known_rows())

    rows = list(map(json.loads, to_json(moments)))

    assert [row["subscriber_id"] for row in rows] == moments.subscriber_ids.tolist()
    for row, features in zip(rows, moments.features.tolist(), strict=True):
        found = [math.nan if row[name] is None else row[name] for name in feature_names()]
        assert found == pytest.approx(features, abs=1e-9, nan_ok=True)
    assert all(isinstance(row["calls_30d"], int) for row in rows)


def features(*arguments):
    result = CliRunner().invoke(main, ["features", *map(str, arguments)])
    assert result.exit_code == 0, result.output
    return {row["subscriber_id"]: row for row in csv.DictReader(io.StringIO(result.stdout))}


def test_features_at_a_time_see_only_what_had_happened_and_arrived(tmp_path):
    feed = [call("007", 0), call("007", 5), call("007", 6, received_at=at(9)), call("007", 7, 13), call("7", 1)]
    write_feed(feed, tmp_path)

    early, late = (features(tmp_path, "--at", at(day))["007"] for day in (7, 12))

    assert (early["calls_7d"], early["calls_30d"], early["days_since_activity"]) == ("1", "2", "2")
    assert (late["calls_7d"], late["calls_30d"], late["tenure_days"]) == ("2", "4", "")


def test_days_begin_in_the_configured_zone(tmp_path):
    write_feed([call("a", 0, 15.5), call("a", 0, 16.5)], tmp_path)  # either side of midnight in Shanghai
    row = features(tmp_path, "--at", "2024-03-08T12:00", "--timezone", "Asia/Shanghai")["a"]
    assert (row["calls_7d"], row["active_days_30d"]) == ("1", "2")


def test_text_that_a_spreadsheet_would_run_stays_text(tmp_path):
    write_feed([account("+4477", 0, "profile", attributes={"note": "=1+1"}), call("@x", 0)], tmp_path)
    rows = features(tmp_path, "--at", at(1))
    assert (set(rows), rows["+4477"]["profile.note"]) == ({"+4477", "'@x"}, "'=1+1")
