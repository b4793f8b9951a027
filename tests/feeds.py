"""Events written by hand, and a churn model simple enough to follow by eye."""

import itertools
import json
from datetime import UTC, datetime, timedelta

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from churnwatch.features.bundle import MODEL, Bundle
from churnwatch.features.catalog import feature_names
from churnwatch.features.decode import decode
from churnwatch.features.event_model import EventInputs, EventServing
from churnwatch.features.events import Events
from churnwatch.features.spec import FeatureSpec
from churnwatch.features.table_encoding import TableEncoding

START = datetime(2024, 3, 1, tzinfo=UTC)
FIRST_DAY = START.toordinal() - datetime(1970, 1, 1).toordinal()
_ids = itertools.count()


def at(day, hour=12.0):
    return (START + timedelta(days=day, hours=hour)).isoformat()


def event(topic, subscriber, day, hour=12.0, **fields):
    return topic, {"event_id": f"e{next(_ids)}", "subscriber_id": subscriber, "time": at(day, hour)} | fields


def call(subscriber, day, hour=12.0, **fields):
    return event("cdr", subscriber, day, hour, **{"direction": "out", "duration_s": 60} | fields)


def ticket(subscriber, day, hour=12.0, text="no signal at home, calls keep dropping", **fields):
    return event("tickets", subscriber, day, hour, text=text, **fields)


def account(subscriber, day, kind, hour=12.0, **fields):
    return event("accounts", subscriber, day, hour, kind=kind, **fields)


def crowd(days, people=20):
    """A call a day from each of `people`, so that the feed has a steady volume."""
    return [call(f"p{person}", day, 8 + person / people) for day in days for person in range(people)]


def by_time(*feeds):
    return sorted(itertools.chain(*feeds), key=lambda pair: datetime.fromisoformat(pair[1]["time"]))


def as_events(feed):
    parts = []
    for topic, run in itertools.groupby(feed, key=lambda pair: pair[0]):
        values = [json.dumps(fields).encode() for _, fields in run]
        events, refused = decode(topic, values, np.arange(len(values)))
        assert not refused
        parts.append(events)
    return Events.concat(parts)


def write_feed(feed, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for topic in {topic for topic, _ in feed}:
        lines = [json.dumps(fields) + "\n" for own, fields in feed if own == topic]
        (folder / f"{topic}.jsonl").write_text("".join(lines))
    return folder


def rule_bundle(spec=None, bias=-7.0, **weights):
    """A logistic rule that passes its threshold, 0.5, after 4 inactive days or 4 dropped calls in a week."""
    spec = spec or FeatureSpec()
    weights = weights or {"days_since_activity": 2.0, "dropped_calls_7d": 2.0}
    names = feature_names(spec.windows)
    constants = {"weights": [weights.get(name, 0) for name in names], "bias": bias, "zero": 0}
    graph = helper.make_graph(
        [
            helper.make_node("IsNaN", ["features"], ["missing"]),
            helper.make_node("Where", ["missing", "zero", "features"], ["filled"]),
            helper.make_node("MatMul", ["filled", "weights"], ["sum"]),
            helper.make_node("Add", ["sum", "bias"], ["logit"]),
            helper.make_node("Sigmoid", ["logit"], ["probability"]),
        ],
        "rule",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, [None, len(names)])],
        [helper.make_tensor_value_info("probability", TensorProto.FLOAT, [None])],
        [numpy_helper.from_array(np.array(value, np.float32), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return Bundle.create(
        "churn-events",
        "rule",
        {MODEL: model.SerializeToString()},
        inputs=EventInputs(spec=spec, features=names, attributes=TableEncoding()),
        serving=EventServing(horizon_days=30, thresholds=[(0.0025, 0.5)], usual=[0.0] * len(names)),
        training={},
    )
