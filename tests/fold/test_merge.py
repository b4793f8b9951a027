import numpy as np
from aiokafka.partitioner import murmur2
from hypothesis import given, settings
from hypothesis import strategies as st

from churnwatch.features.events import RECORD, Events, objects
from churnwatch.features.merge import Merge
from churnwatch.features.partitioning import partitions_of
from churnwatch.features.schema import TOPICS


def arriving(topic, times):
    records = np.zeros(len(times), RECORD)
    records["arrived_ms"], records["topic"] = times, TOPICS.index(topic)
    return Events(records, objects(["s"] * len(times)), objects([None] * len(times)))


def order(events):
    return events.records[["arrived_ms", "topic"]].tolist()


def test_a_topic_without_a_backlog_holds_nothing_up():
    merge = Merge()
    merge.add("cdr", arriving("cdr", range(100)))
    assert len(merge.release(backlog=[])) == 100


def test_a_small_topic_does_not_run_ahead_of_one_with_a_backlog():
    merge = Merge()
    merge.add("cdr", arriving("cdr", range(100)))
    merge.add("tickets", arriving("tickets", [50, 5000]))
    assert [time for time, topic in order(merge.release(backlog=["cdr"])) if TOPICS[topic] == "tickets"] == [50]


def test_a_wrong_date_does_not_hold_up_its_topic():
    merge = Merge()
    merge.add("cdr", arriving("cdr", range(100)))
    merge.add("tickets", arriving("tickets", [10**12, 20, 30]))
    merge.release(backlog=["cdr"])
    assert len(merge.queues["tickets"]) == 0


@settings(deadline=None)
@given(st.lists(st.lists(st.integers(0, 30), max_size=40), min_size=3, max_size=3), st.booleans(), st.randoms())
def test_a_backlog_merges_alike_however_it_is_fetched(times, in_order, random):
    streams = {t: arriving(t, sorted(own) if in_order else own) for t, own in zip(TOPICS, times, strict=True)}
    whole = Merge()
    for topic, events in streams.items():
        whole.add(topic, events)
    expected = order(whole.release())

    merge, found = Merge(), []
    while any(map(len, streams.values())):
        topic, count = random.choice([t for t in TOPICS if len(streams[t])]), random.randint(1, 12)
        merge.add(topic, streams[topic][:count])
        streams[topic] = streams[topic][count:]
        found += order(merge.release([topic for topic in TOPICS if len(streams[topic])]))

    assert found == expected
    assert not in_order or found == sorted(found)


@settings(deadline=None)
@given(st.lists(st.text(min_size=1), min_size=1), st.integers(1, 100))
def test_partitions_are_those_of_kafkas_own_producers(ids, partitions):
    expected = [(murmur2(text.encode()) & 0x7FFFFFFF) % partitions for text in ids]
    assert partitions_of(objects(ids), partitions).tolist() == expected
