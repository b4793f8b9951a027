"""Freezes what this release stores, as tests/operation/frozen/format-N. Run it once, when a format is released:

PYTHONPATH=.:tests python tests/operation/frozen/freeze.py
"""

import base64
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
from cluster import produce, views
from feeds import rule_bundle
from in_process import Driver, run, story

from churnwatch.features.settings import Settings
from churnwatch.stream import lasting_facts
from churnwatch.stream.cluster import read_to_end
from churnwatch.stream.store import FORMAT, partition_key
from churnwatch.training.simulator import Scenario, write_history
from deploy.local import Kafka, Redis


def text(data):
    return data and base64.b64encode(data).decode()


def freeze_state(out, scratch):
    """Days 0 to 74 of the story: a snapshot, a log, and in the outbox an alert that was never sent."""
    rule_bundle().save(scratch / "churn")
    with Kafka() as kafka, Redis() as server:
        settings = Settings(broker=kafka.address, redis=server.url, partitions=1, clock="event")
        driver = Driver(settings, scratch).take(story(0, 60)).take(story(60, 70))
        facts = read_to_end(settings, lasting_facts.topic_of(settings), [0])
        records = {text(message.key()): text(message.value()) for message in facts}
        partition, redis = driver.worker.partitions[0], driver.worker.redis
        partition.sender.send = lambda *_: None
        produce(settings, story(70, 75))
        driver.until(lambda: partition.progress.applied == len(story(0, 75))).worker.drain()
        state = {
            name: {
                field.decode(): text(value) for field, value in redis.hgetall(partition_key(settings, 0, name)).items()
            }
            for name in ("progress", "blocks")
        } | {name: list(map(text, redis.lrange(partition_key(settings, 0, name), 0, -1))) for name in ("log", "outbox")}
        assert all(state.values())
        for name, content in {"redis": state, "lasting-facts": records, "views": views(settings)}.items():
            (out / f"{name}.json").write_text(json.dumps(content, indent=0, sort_keys=True) + "\n")
        driver.close()


def freeze_bundles(out, scratch):
    """A bundle of each task, each with some rows and the scores that it gave them."""
    history, table = scratch / "history", scratch / "table.csv"
    write_history(Scenario(subscribers=1500, days=120, seed=4, events_per_day=2), history)
    rows = churnwatch("features", history, "--at", "2020-03-15")
    table.write_text(rows)
    customers = pd.read_csv(table)[["calls_30d", "fees_30d", "profile.plan", "left"]]
    customers.to_csv(table, index=False)
    tickets = pd.read_json(history / "tickets.jsonl", lines=True, dtype=False)[["text"]]
    for task, training, inputs in (
        ("churn-events", ["churn", history, "--method", "xgboost"], rows),
        ("churn-table", ["churn", table, "--label", "left", "--method", "xgboost"], table.read_text()),
        ("complaint", ["complaint", history / "tickets.jsonl"], tickets.to_csv(index=False)),
    ):
        churnwatch("train", *training, "--out", out / task)
        (out / task / "report.html").unlink()
        (out / f"{task}-rows.csv").write_text("".join(inputs.splitlines(keepends=True)[:11]))
        (out / f"{task}-scores.csv").write_text(churnwatch("score", out / task, out / f"{task}-rows.csv"))


def churnwatch(*arguments):
    result = run(Settings(), *arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"format-{FORMAT}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    with tempfile.TemporaryDirectory() as temporary:
        freeze_state(folder, Path(temporary))
        freeze_bundles(folder, Path(temporary))
