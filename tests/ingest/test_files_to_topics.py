"""`ingest PATH` on a real broker."""

import time

import pytest
from click.testing import CliRunner
from reading import write
from topic_reading import read_topic

from churnwatch.cli import main
from churnwatch.features.files import History
from churnwatch.features.partitioning import partition_of
from churnwatch.features.schema import TOPICS
from churnwatch.stream.ingest import Sender, ingest


@pytest.fixture
def folder(tmp_path):
    rows = [f"0{n % 37},{1_600_000_000 + (n * 7919) % 300}" for n in range(300)]
    write(tmp_path, "cdr.csv", "user,time\n" + "".join(f"{row}\n" for row in rows))
    write(tmp_path, "tickets.csv", "user,time,text\n" + "".join(f"{row},信号\n" for row in rows[:30]))
    write(tmp_path, "recharges.csv", "user,time,amount\n" + "".join(f"{row},5\n" for row in rows[:60]))
    return tmp_path


def test_each_partition_gets_its_subscribers_events_in_order(folder, settings):
    flags = ["--broker", settings.broker, "--topic-prefix", settings.topic_prefix]
    result = CliRunner().invoke(main, ["ingest", str(folder), *flags])
    assert f"300 to {settings.topic('cdr')}" in result.stdout, result.output
    messages = [message for batch in History(folder, settings).messages() for message in batch]
    for topic in TOPICS:
        expected = [(partition_of(who, 4), who.encode(), value) for of, who, value in messages if of == topic]
        records = read_topic(settings, topic)
        assert [(r.partition(), r.key(), r.value()) for r in records] == sorted(expected, key=lambda row: row[0])
        assert all(record.timestamp()[1] / 1000 > time.time() - 600 for record in records)


def test_an_interrupted_ingest_leaves_whole_transactions_across_all_topics(folder, settings, monkeypatch):
    send, progress = Sender.send, []

    def interrupted_in_the_third(sender, records):
        send(sender, records)
        if len(progress) == 2:
            sender.producer.flush()
            raise KeyboardInterrupt

    monkeypatch.setattr(Sender, "send", interrupted_in_the_third)
    history = History(folder, settings)
    with pytest.raises(KeyboardInterrupt):
        ingest(history, settings, 100, progress.append)
    assert progress == [100, 200]
    visible = {record.value() for topic in TOPICS for record in read_topic(settings, topic)}
    assert visible == {value for _, _, value in next(history.messages())[:200]}
