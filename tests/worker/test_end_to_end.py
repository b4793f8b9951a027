"""The same history through files and through live workers gives the same features and alerts."""

import csv
import io
import json
import subprocess
import sys

from cluster import churnwatch, environment, output, progress, views, wait_for, wait_until_done

from churnwatch.features.files import History
from churnwatch.features.history_fold import feature_rows


def replayed(settings, models, tmp_path, *source):
    churnwatch(settings, "replay", *source, "--models", models, "--alerts", tmp_path / "alerts.jsonl")
    return by_id(map(json.loads, (tmp_path / "alerts.jsonl").read_text().splitlines()))


def by_id(alerts):
    return sorted(alerts, key=lambda alert: alert["alert_id"])


def test_three_workers_and_a_kill_give_the_features_and_alerts_of_the_files(
    settings, trained_models, unseen_history, start_worker, tmp_path
):
    workers = [start_worker(settings, trained_models) for _ in range(3)]
    wait_for(lambda: sum("Took partition" in worker.log for worker in workers) > 1, "the partitions to be shared")
    command = [sys.executable, "-m", "churnwatch", "ingest", str(unseen_history)]
    with subprocess.Popen(command, env=environment(settings)) as ingest:
        wait_for(lambda: sum(found.applied for found in progress(settings)) > 110_000, "alerts to begin")
        workers.sort(key=lambda worker: worker.log.rpartition(" INFO Took partition")[0][-23:], reverse=True)
        workers[0].kill()  # the last to take a partition, so it still has one
    assert ingest.returncode == 0
    wait_until_done(settings)

    history = History(unseen_history, settings)
    expected = feature_rows(history, settings)
    wait_for(lambda: views(settings) == expected, "the view to equal the files' features", 20)
    alerts = replayed(settings, trained_models, tmp_path, unseen_history)
    assert len(alerts) > 50
    assert by_id(output(settings, "retention")) == alerts
    tickets = [json.loads(line)["event_id"] for line in (unseen_history / "tickets.jsonl").read_text().splitlines()]
    assert sorted(cause["event_id"] for cause in output(settings, "complaint-causes")) == sorted(tickets)
    assert output(settings, "dead-letters") == []
    assert sum(found.applied for found in progress(settings)) == history.count

    who = alerts[0]["subscriber_id"]
    (live,) = csv.DictReader(io.StringIO(churnwatch(settings, "features", "--subscriber", who).stdout))
    (filed,) = csv.DictReader(io.StringIO(churnwatch(settings, "features", unseen_history, "--subscriber", who).stdout))
    assert 0 <= float(live.pop("churn_probability")) <= 1
    assert live == filed
    for worker in workers[1:]:
        worker.stop()


def test_a_90_day_backlog_and_a_topic_replay_match_the_files_and_dead_letter_nothing(
    settings, trained_models, unseen_history, start_worker, tmp_path
):
    churnwatch(settings, "ingest", unseen_history)
    alerts = replayed(settings, trained_models, tmp_path, unseen_history)

    assert replayed(settings, trained_models, tmp_path) == alerts
    between = replayed(settings, trained_models, tmp_path, "--from", "2020-02-15", "--to", "2020-03-01T12:00")
    assert between == [alert for alert in alerts if "2020-02-15" <= alert["time"] < "2020-03-01T12"]
    assert (output(settings, "retention"), views(settings)) == ([], {})

    worker = start_worker(settings, trained_models)
    wait_until_done(settings)
    worker.stop()
    assert output(settings, "dead-letters") == []
    assert views(settings) == feature_rows(History(unseen_history, settings), settings)
    followed = churnwatch(settings, "alerts", "--json", "--no-follow").stdout.splitlines()
    assert by_id(map(json.loads, followed)) == alerts


def test_a_live_worker_catches_up_on_old_history_in_silence_and_says_so(
    settings, trained_models, unseen_history, start_worker
):
    churnwatch(settings, "ingest", unseen_history)
    worker = start_worker(settings, trained_models, "--clock", "wall")
    wait_until_done(settings)
    worker.stop()
    assert output(settings, "retention") == []
    assert "would already have expired" in worker.log
