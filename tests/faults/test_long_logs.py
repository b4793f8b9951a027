"""A live feed leaves a log of many tiny entries."""

from in_process import Driver, assert_clean, story

from churnwatch.stream import journal
from churnwatch.stream.redis_client import connect
from churnwatch.stream.store import read_stored


def test_the_log_stays_short_and_is_redone_across_days_and_alerts(settings, models, monkeypatch):
    monkeypatch.setattr(journal, "MOST_LOG_ENTRIES", 5)
    first = Driver(settings, models).take(story(0, 64))
    for day in range(64, 73):
        first.take(story(day, day + 1))
    first.close()
    stored = [read_stored(connect(settings), settings, partition) for partition in range(settings.partitions)]
    assert all(one.blocks and len(one.log) <= 5 for one in stored)
    assert any(len(one.log) > 1 for one in stored)

    Driver(settings, models).take(story(73)).close()
    assert_clean(settings, models)
