import csv
import io

import pytest
from desk_rig import Rig, drops
from feeds import account, by_time, crowd, ticket

from churnwatch import ChurnwatchError, Client
from churnwatch.stream.desk.call_list import as_csv, call_list

PEOPLE = 80
EVERYONE = ["p4", "p3", "p2", "p1"]  # by revenue


def alerted(settings, **changes):
    fees = [account(f"p{number}", 20, "fee", amount=10 * number) for number in range(1, 5)]
    return Rig(settings, **changes).feed(by_time(crowd(range(33), PEOPLE), fees, *(drops(who, 32) for who in EVERYONE)))


def listed(rig, capacity=None):
    return [call.subscriber_id for call in call_list(rig.reader, capacity)]


def test_calls_are_ranked_by_probability_times_revenue_and_cut_to_capacity(settings):
    rig = alerted(settings)
    first, second = call_list(rig.reader, 2)
    assert (first.rank, first.subscriber_id, first.monthly_revenue, second.subscriber_id) == (1, "p4", 40, "p3")
    assert first.revenue_at_risk == pytest.approx(40 * first.churn_probability, abs=0.01)
    assert listed(rig) == EVERYONE


@pytest.mark.parametrize(
    ("kind", "fields"),
    [
        ("churned", {}),
        ("erase", {}),
        ("profile", {"do_not_contact": True}),
        ("recharge", {"do_not_contact": True, "amount": 5}),
        ("contacted", {}),
        ("contacted", {"offer": "discount", "outcome": "declined"}),
    ],
)
@pytest.mark.parametrize("day", [32, 33], ids=["today", "before the feed reaches its day"])
def test_those_who_since_left_opted_out_or_were_contacted_make_room(settings, kind, fields, day):
    rig = alerted(settings)
    rig.restart()
    rig.feed([account("p4", day, kind, hour=20, **fields)], tick=False)
    assert listed(rig, 2) == ["p3", "p2"]


def test_someone_who_was_not_reached_stays_until_they_are(settings):
    rig = alerted(settings).feed([account("p4", 32, "contacted", hour=20, outcome="No answer")])
    assert [(call.subscriber_id, call.attempts) for call in call_list(rig.reader, 1)] == [("p4", 1)]
    rig.feed([account("p4", 32, "contacted", hour=21, outcome="accepted")])
    rig.feed([account("p4", 32, "contacted", hour=22, outcome="busy") for _ in range(9)])
    assert listed(rig, 1) == ["p3"]


def test_the_next_holder_of_a_number_is_not_called(settings):
    rig = alerted(settings).feed([account("p4", 32, "churned", hour=20), account("p4", 32, "activated", hour=21)])
    assert listed(rig) == EVERYONE[1:]


def test_alerts_stay_on_the_list_until_they_expire_on_the_workers_clock(settings):
    rig = alerted(settings).feed(crowd([33, 34, 35], PEOPLE))
    assert listed(rig) == EVERYONE
    assert listed(rig.feed(crowd([36], PEOPLE))) == []


def test_on_the_wall_clock_an_old_feed_has_no_open_alerts(settings):
    assert listed(alerted(settings, clock="wall")) == []


@pytest.mark.parametrize("text", ['=HYPERLINK("http://x")', "+1+cmd|' /C calc'!A0", "@SUM(A1)", "\t=1"])
def test_ticket_text_stays_text_in_a_spreadsheet(settings, text):
    rig = alerted(settings).feed([ticket("p4", 32, 20, text=text), ticket("p3", 32, 20, text='信号差,"\nagain')])
    first, second, *_ = csv.DictReader(io.StringIO(as_csv(call_list(rig.reader, None))))
    assert (first["latest_complaint"], second["latest_complaint"]) == ("'" + text, '信号差,"\nagain')


def test_the_client_finds_the_workers_partitions(settings):
    client = Client(redis=settings.redis, namespace=settings.namespace)
    with pytest.raises(ChurnwatchError, match="No worker has run"):
        client.call_list()
    alerted(settings, partitions=6)
    assert [call.subscriber_id for call in client.call_list(team="network")] == EVERYONE
    assert client.call_list(team="billing") == []
