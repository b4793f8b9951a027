"""The demo as a process, on its embedded stand-ins and on real servers."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import urllib.request

import pytest
from cluster import wait_for

from churnwatch.stream.kafka import partition_counts
from churnwatch.stream.redis_client import connect

ALERT = re.compile(r"^2020-\d\d-\d\d \d\d:\d\d  \d{11} +\d+%  (event|silence) .* \w+")


@pytest.fixture
def demo(tmp_path):
    started, scratch = [], tmp_path / "scratch"
    scratch.mkdir()

    def start(*flags, stdout=subprocess.PIPE, **variables):
        command = [sys.executable, "-m", "churnwatch", "demo", "--web", "127.0.0.1:0", *flags]
        variables = os.environ | {"TMPDIR": str(scratch)} | variables
        started.append(
            subprocess.Popen(command, env=variables, cwd=scratch, stdout=stdout, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
    assert list(scratch.iterdir()) == []


def read_until(stream, words):
    lines = []
    while words not in "".join(lines[-1:]):
        lines.append(stream.readline())
        assert lines[-1], "".join(lines)
    return "".join(lines)


def leftovers(settings):
    topics = {topic for topic in partition_counts(settings) if topic.startswith("demo-")}
    return topics | set(connect(settings).scan_iter("*demo-*", count=10_000))


def test_the_embedded_demo_runs_to_its_end_and_other_commands_can_join(demo):
    process = demo("--seconds", "15")
    said = read_until(process.stderr, "The retention desk is at")
    assert ALERT.match(process.stdout.readline())
    with urllib.request.urlopen(said.split()[-1] + "/api/status") as response:
        assert json.load(response)["models"].keys() == {"churn", "complaint"}
    joined = os.environ | dict(re.findall(r"export (\w+)=(.*)", said))
    command = [sys.executable, "-m", "churnwatch", "alerts", "--call-list", "-"]
    assert subprocess.check_output(command, env=joined, text=True).count("\n") > 1
    alerts, rest = process.communicate(timeout=300)
    assert process.returncode == 0, rest
    assert all(map(ALERT.match, alerts.splitlines()[1:]))
    assert re.search(r"raised \d\d+ alerts", rest) and len((said + rest).splitlines()) < 20, said + rest


def test_on_a_terminal_it_opens_the_page_and_runs_until_ctrl_c_then_leaves_nothing(demo, settings, tmp_path):
    before, (screen, terminal), browser = leftovers(settings), pty.openpty(), tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    flags = ("--broker", settings.broker, "--redis", settings.redis)
    process = demo(*flags, stdout=terminal, DISPLAY=":0", BROWSER=str(browser))
    url = read_until(process.stderr, "The retention desk is at").split()[-1]
    with open(screen) as shown:
        assert ALERT.match(shown.readline())
        assert (tmp_path / "opened").read_text().strip() == url
        assert leftovers(settings) > before
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate(timeout=120)[1]
    os.close(terminal)
    assert process.returncode == 0
    wait_for(lambda: leftovers(settings) <= before, "the demo's topics and keys to go", 10)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_can_be_stopped_while_it_trains(demo, stop):
    process = demo()
    read_until(process.stderr, "Simulating")
    process.send_signal(stop)
    assert process.communicate(timeout=120) == ("", "The demo was stopped.\n")
    assert process.returncode == 0
