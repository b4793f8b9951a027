"""What the desk keeps: it survives a new owner, stays bounded, and forgets the erased."""

import msgspec
import pytest
from desk_rig import Rig, drops
from feeds import account, as_events, by_time, call, crowd, ticket

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import subscriber_keys
from churnwatch.stream.desk import complaints, overview
from churnwatch.stream.desk.call_list import call_list
from churnwatch.stream.desk.lookup import Mailbox
from churnwatch.stream.desk.records import desk_key
from churnwatch.stream.desk.registry import Registry
from churnwatch.stream.embedded import embedded_redis
from deploy.local import RedisCluster

WHO = "0700secret"
KEY = int(subscriber_keys([WHO])[0])
TRACES = (WHO.encode(), b"private words", b"%016x" % KEY, KEY.to_bytes(8, "little"))


def eventful(settings, **changes):
    own = [call(WHO, day) for day in range(33)] + drops(WHO, 32, 6, cell_id="C1") + drops("p1", 31, 2, cell_id="C2")
    tickets = [ticket(WHO, 31, text="private words", cell_id="C2"), ticket("p2", 30), ticket("p2", 31)]
    return Rig(settings, **changes).feed(by_time(crowd(range(33), 80), own, tickets))


def pages(rig):
    return [answer(rig.reader) for answer in (overview.alerts, overview.at_risk, overview.complaints)]


def check_pages(rig):
    alerts, at_risk, found = pages(rig)
    assert [(alert["subscriber_id"], alert["state"]) for alert in alerts] == [(WHO, "open")]
    assert [entry.subscriber_id for entry in at_risk[:2]] == [WHO, "p1"]
    assert at_risk[0].reasons[0].text == "dropped 6 of 13 calls this week, usually 0"
    assert found["causes"]["unclassified"][-3:] == [1, 2, 0]
    assert [tuple(cell.values()) for cell in found["cells_by_drops"]] == [("C1", 6, 0), ("C2", 2, 1)]
    assert len(found["latest"]) == 3


def test_the_pages_cover_all_partitions_and_survive_a_new_owner(settings):
    rig = eventful(settings)
    check_pages(rig)
    rig.restart()
    rig.tick()
    check_pages(rig)


@pytest.mark.parametrize("server", [RedisCluster, embedded_redis])
def test_the_desk_works_on_a_cluster_and_on_the_demos_redis(settings, server):
    with server() as running:
        rig = eventful(settings, redis=getattr(running, "url", running))
        rig.restart()
        check_pages(rig)
        assert [row.latest_complaint for row in call_list(rig.reader, None)] == ["private words"]
        registry, mailbox = Registry(rig.redis, settings), Mailbox(rig.redis, settings)
        registry.promote(registry.publish(rig.models.churn.bundle))
        assert registry.bundle(registry.plan().churn[0]) == rig.models.churn.bundle
        mailbox.send("worker", b'["back", "007"]')
        assert mailbox.next_question("worker") == ("back", "007")
        rig.feed([account(WHO, 32, "erase", hour=23)])
        assert not any(trace in rig.stored() for trace in TRACES)


def test_a_repeated_record_counts_once(settings):
    feed = [*crowd([0], 80), ticket("p1", 0), *drops("p1", 0, cell_id="C1")]
    found = overview.complaints(Rig(settings).feed(feed).feed(feed).reader)
    assert (sum(found["causes"]["unclassified"]), found["cells_by_drops"][0]["drops"]) == (1, 4)


@pytest.mark.parametrize("day", [32, 33], ids=["at once", "after waiting for its day"])
def test_an_erasure_leaves_no_trace_and_a_late_ticket_brings_none_back(settings, day):
    rig = eventful(settings)
    assert all(trace in rig.stored() for trace in TRACES)
    rig.feed([account(WHO, day, "erase", hour=23)], tick=False)
    assert not any(trace in rig.stored() for trace in TRACES)
    rig.feed([ticket(WHO, 32, 20, text="private words")]).feed(crowd([33, 34], 80))
    assert not any(trace in rig.stored() for trace in TRACES)


def test_an_erasure_that_only_a_rebuild_read_is_followed_too(settings):
    rig = eventful(settings, partitions=1)
    rig.restart()
    rig.scorers[0].retrace(as_events([account(WHO, 32, "erase", hour=23)]), rig.models)
    rig.tick()
    assert not any(trace in rig.stored() for trace in TRACES)


def test_old_records_go(settings):
    rig = eventful(settings)
    for day in range(33, 96):
        rig.feed([*crowd([day], 80), call(WHO, day)])
    alerts, _, found = pages(rig)
    assert (alerts, found["causes"], found["cells_by_drops"], found["latest"]) == ([], {}, [], [])
    assert b"private words" not in rig.stored()


def test_a_flood_of_long_tickets_is_bounded(settings, monkeypatch):
    monkeypatch.setattr(complaints, "_MOST_TICKETS", 100)
    rig = Rig(settings, partitions=1).feed(crowd([0]))
    rig.feed([ticket(f"q{number}", 0, 10 + number / 100, text="x" * 20_000) for number in range(500)])
    assert len(rig.stored()) < 100 * 800
    assert overview.complaints(rig.reader)["latest"][0].subscriber_id == "q499"


def test_the_at_risk_list_is_the_true_top_without_those_who_may_not_be_called(settings):
    rig = Rig(settings, partitions=1).feed(crowd(range(32), 400))
    risky = [drops(f"p{number}", 31, 1 + number) for number in range(6)]
    rig.feed(by_time(*risky, [account("p5", 31, "profile", 20, do_not_contact=True), account("p3", 31, "churned", 20)]))
    assert [entry.subscriber_id for entry in overview.at_risk(rig.reader)[:4]] == ["p4", "p2", "p1", "p0"]
    rig.feed(by_time(crowd(range(32, 40), 400), drops("p399", 39, 1)))
    assert overview.at_risk(rig.reader)[0].subscriber_id == "p399"


def test_a_new_owner_lists_those_whom_the_last_one_had_no_time_to_show(settings):
    rig = Rig(settings, partitions=1).feed(crowd(range(32), 400)).feed(drops("p399", 31), tick=False)
    rig.restart()
    rig.tick()
    assert overview.at_risk(rig.reader)[0].subscriber_id == "p399"


def test_records_of_a_later_format_are_refused(settings):
    rig = Rig(settings)
    rig.redis.hset(desk_key(settings, 0), "format", msgspec.json.encode(2))
    with pytest.raises(ChurnwatchError, match="format 2"):
        rig.restart()
