"""Whatever the events, batch cuts, zone and restarts, the fold agrees with the plain reference."""

import math
from datetime import timedelta

import pytest
from feeds import START, as_events
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from reference import Reference

from churnwatch.features.catalog import feature_names
from churnwatch.features.gate import APPLIED, REPEAT, TOO_LATE, WAITING
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.journal import Journal
from churnwatch.stream.scorer import Decisions, Scorer
from churnwatch.stream.store import Progress, Stored

VERDICTS = {APPLIED: "admitted", WAITING: "admitted", REPEAT: "repeat", TOO_LATE: "too_late"}
ROUNDED = ("out_in_ratio_30d", "calls_trend", "data_trend", "activity_trend", "bill_change")

money = st.sampled_from([0.1, 0.2, 0.000001, 19.99, -5.0, 999_999_999.0])
calls = st.fixed_dictionaries(
    {},
    optional={
        "service": st.sampled_from(["voice", "voice", "sms", "data"]),
        "direction": st.sampled_from(["in", "out"]),
        "duration_s": st.sampled_from([0, 0.001, 61.5, 86_400]),
        "outcome": st.sampled_from(["completed", "dropped", "failed", "missed"]),
        "call_type": st.sampled_from(["local", "roaming"]),
        "fee": money,
        "bytes": st.sampled_from([1, 2**32, 10**13]),
        "drops_unknown": st.booleans(),
        "partial": st.booleans(),
    },
)
kinds = st.sampled_from(["activated", "fee", "fee", "recharge", "recharge", "churned", "contacted", "erase"])
contents = st.one_of(
    *[st.tuples(st.just("cdr"), calls)] * 2,
    st.tuples(st.just("cdr"), st.just({})),
    st.tuples(st.just("tickets"), st.just({"text": ""})),
    st.tuples(st.just("accounts"), st.fixed_dictionaries({"kind": kinds, "amount": money})),
)
# Steps and lateness land on the edges of the windows and of the allowed lateness, and hours on midnight in each zone.
steps = st.sampled_from([0, 0, 0, 0, 1, 1, 1, 2, 6, 7, 8, 22, 29, 30])
displacements = st.sampled_from([0] * 10 + [-1, -6, -7, -8, -30, 1, 8, 200])
hours = st.sampled_from([0, 4, 5, 12, 18.25, 18.25 - 1 / 3_600_000, 24 - 1 / 3_600_000])
specs = st.builds(
    FeatureSpec,
    timezone=st.sampled_from(["UTC", "America/New_York", "Asia/Kathmandu"]),
    windows=st.sampled_from([(7, 30), (1, 7, 30, 45)]),
    activity_topic=st.sampled_from(["cdr", "cdr", "accounts"]),
)


@st.composite
def feeds(draw):
    feed, day = [], 0
    for number in range(draw(st.integers(5, 60))):
        day += draw(steps)
        if feed and draw(st.integers(0, 9)) == 0:
            feed.append(draw(st.sampled_from(feed)))
            continue
        topic, content = draw(contents)
        time = START + timedelta(days=min(day + draw(displacements), 900), hours=draw(hours))
        who = draw(st.sampled_from(["007", "7", "用户"]))
        feed.append((topic, {"event_id": f"e{number % 50}", "subscriber_id": who, "time": time.isoformat()} | content))
    return feed


class StoreInMemory:
    def __init__(self):
        self.stored = Stored(Progress(), {}, {}, [], [])

    def commit(self, fields, *, blocks, expired_blocks, replaced_entries):
        self.stored.blocks.update(blocks)
        for name in expired_blocks:
            self.stored.blocks.pop(name, None)
        del self.stored.log[:replaced_entries]


def run_fold(spec, feed, cuts):
    """Each cut says what happens after that event: nothing, a new batch, a snapshot, or a restart."""
    store, moments, verdicts, start = StoreInMemory(), [], [], 0
    journal = Journal(Scorer(spec, Settings(idle_days=3000), 0), store.stored)

    def observe(found):
        for who, row in zip(found.subscriber_ids, found.features.tolist(), strict=True):
            moments.append(
                (found.trigger, who, found.day.number, dict(zip(feature_names(spec.windows), row, strict=True)))
            )

    for stop, cut in enumerate([*cuts[: len(feed) - 1], "batch"], 1):
        if cut:
            events, start = as_events(feed[start:stop]), stop
            found = journal.scorer.fold.feed(events, observe).verdicts
            verdicts += [VERDICTS[verdict] for verdict in found]
            store.stored.log.extend(filter(None, [journal.entry_for(events[found <= WAITING], Decisions())]))
        if "snapshot" in cut:
            journal.save_whole(store, {})
        if "restart" in cut:
            journal = Journal(Scorer(spec, Settings(idle_days=3000), 0), store.stored)
    assume(not journal.scorer.fold.calendar.shortfalls.any())
    return verdicts, moments


def in_fixed_order(moments):
    """The order within one day's silent subscribers is the fold's own affair."""
    events = [moment for moment in moments if moment[0] == "event"]
    return events + sorted((moment for moment in moments if moment[0] == "silence"), key=lambda moment: moment[1:3])


cuts = st.sampled_from(["", "", "", "", "batch", "batch", "restart", "snapshot", "snapshot and restart"])


@settings(max_examples=300, deadline=None, suppress_health_check=list(HealthCheck))
@given(specs, feeds(), st.lists(cuts, min_size=60, max_size=60))
def test_every_moment_and_verdict_equals_the_reference(spec, feed, cuts):
    reference = Reference(spec)
    for topic, fields in feed:
        reference.feed(topic, fields)

    verdicts, moments = run_fold(spec, feed, cuts)

    assert verdicts == reference.verdicts
    found, expected = in_fixed_order(moments), in_fixed_order(reference.moments)
    assert [moment[:3] for moment in found] == [moment[:3] for moment in expected]
    for (*_, features), (*_, wanted) in zip(found, expected, strict=True):
        for name, value in features.items():
            if wanted[name] is None:
                assert math.isnan(value), name
            elif name in ROUNDED:
                assert value == pytest.approx(float(wanted[name]), abs=1e-4, rel=1e-12), name
            elif abs(value) < 2**53 / 10**6:  # beyond this a float can't show millionths
                assert value == float(wanted[name]), name
            else:
                assert value == pytest.approx(float(wanted[name]), rel=1e-15), name
