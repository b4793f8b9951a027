"""The commands under 'Going live' in docs/operation.md, as they are written there."""

import contextlib
import re
import shlex
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from cluster import environment, output, progress, wait_for, wait_until_done
from feeds import START, by_time, call, crowd, write_feed

MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "operation.md").read_text()


def test_history_is_taken_in_silence_and_the_live_feed_then_alerts(settings, models, tmp_path):
    section = MANUAL.partition("## Going live")[2].partition("\n## ")[0]
    train, load, doctor, work, verify, feed = re.findall(r"^ +(churnwatch .*)$", section, re.MULTILINE)
    assert train.endswith("--out models/churn")  # a rule stands in for it, so that the alerts are known
    yesterday = (datetime.now(UTC) - START).days - 1

    def dropping(day):
        return [call("unhappy", day, 9 + hour, outcome="dropped") for hour in range(4)]

    usual = [call("unhappy", yesterday - days) for days in (8, 6, 4, 2)]
    history = by_time(crowd(range(yesterday - 45, yesterday)), dropping(yesterday - 12), usual)
    live = by_time(crowd([yesterday]), dropping(yesterday))
    write_feed(history, tmp_path / "history")
    write_feed(history[-5:] + live, tmp_path / "incoming")  # an overlap
    variables = environment(settings) | {"CHURNWATCH_CLOCK": ""}

    with contextlib.ExitStack() as stack:

        def start(command):
            words = [sys.executable, "-m", *shlex.split(command)]
            process = subprocess.Popen(words, cwd=tmp_path, env=variables, stderr=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        assert start(load).wait(120) == start(doctor).wait(120) == 0
        worker = start(work)
        wait_until_done(settings)
        assert start(verify).wait(120) == 0
        assert output(settings, "retention") == []

        start(feed)
        wait_for(lambda: sum(found.applied for found in progress(settings)) == len(history) + len(live), "the feed")
        wait_until_done(settings)
        worker.send_signal(signal.SIGTERM)
        assert "would already have expired" in worker.communicate(timeout=60)[1]
    assert worker.returncode == 0
    assert [alert["subscriber_id"] for alert in output(settings, "retention")] == ["unhappy"]
    assert output(settings, "dead-letters") == []
