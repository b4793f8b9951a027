"""The Python peers compute churnwatch's features, and the benchmark notices a peer that doesn't."""

import json
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import pytest

from benchmarks.load import Load
from benchmarks.peers import check, rocks, scoring, seeds, subscriber
from churnwatch.features.decode import decode
from churnwatch.features.settings import Settings

LOAD = Load(300, skewed=True)


class State(dict):
    get_bytes, set_bytes = dict.get, dict.__setitem__


def awkward_records(load, count):
    """The load, with a late record, a repeat and a record too late after every 50th."""
    values = next(load.records(count))[1]
    for number, value in enumerate(values):
        yield value
        if number % 50 == 49:
            record = json.loads(value)
            time = datetime.fromisoformat(record["time"])
            if time.hour:  # churnwatch's day moves a few records after midnight
                for days in (1 + number % 7, 9):
                    late = {"event_id": f"{record['event_id']}-{days}", "time": str(time - timedelta(days))}
                    yield json.dumps(record | late).encode()
            yield values[number // 2]


def test_features_equal_churnwatchs(tmp_path):
    values = list(awkward_records(LOAD, 30_000))  # ten days
    expected = {}

    def observe(moments):
        if moments.events is not None:
            expected.update(zip(moments.events.records["position"].tolist(), moments.model_inputs(), strict=True))

    LOAD.journal(Settings(partitions=1), 0).scorer.fold.feed(decode("cdr", values, np.arange(len(values)))[0], observe)

    seeds.write_arrays(LOAD, 1, tmp_path)
    states, headers = defaultdict(State), {}
    for key, value in rocks.scoped_entries(tmp_path / "0"):
        states[key[:-2].decode()][key[-1:]] = value
    for position, record in enumerate(map(subscriber.decode, values)):
        if header := subscriber.apply(record, states[record.subscriber_id]):
            headers[position] = header

    assert any(key.startswith(subscriber.SPILL) for state in states.values() for key in state)
    assert 30_000 < len(headers) < len(values)
    assert headers.keys() == expected.keys()
    found = scoring.features(np.frombuffer(b"".join(headers.values()), scoring.HEADER))
    np.testing.assert_array_equal(found, [expected[position] for position in headers])


@pytest.mark.parametrize(
    ("scores", "alert_days", "complaint"),
    [
        ("a 0.1\nb 0.9\n", [1, 15], None),
        ("a 0.1001\nb 0.9\n", [1], "1 of 2 scores differ"),
        ("b 0.9\n", [1], "1 of 2 scores differ"),
        ("a 0.1\nb 0.9\nb 0.9\n", [1], "scored twice"),
        ("a 0.1\nb 0.9\n", [], "got no alert"),
        ("a 0.1\nb 0.9\n", [1, 14], "within the cooldown"),
    ],
)
def test_check(tmp_path, scores, alert_days, complaint):
    columns = (["x", "y"], [0, 0], [0, 1], [0.1, 0.9])
    expected = check.Reference(["a", "b"], *map(np.array, columns), threshold=0.5)
    (file := tmp_path / "scores").write_text(scores)
    alerts = [json.dumps({"subscriber_id": "y", "time": f"2024-10-{day:02}T00:00:00Z"}) for day in alert_days]
    if complaint:
        with pytest.raises(check.MismatchError, match=complaint):
            check.compare(expected, file, alerts, np.array([2]))
    else:
        assert check.compare(expected, file, alerts, np.array([2]))["scores_checked"] == 2
