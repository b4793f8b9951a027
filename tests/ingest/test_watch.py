"""`ingest --watch`: finished files only, each once."""

import subprocess
import sys

import msgspec
import pytest
from reading import pick, write
from topic_reading import read_values

from churnwatch.features.errors import ChurnwatchError
from churnwatch.stream.watch import Watcher


def calls(first, count):
    return "event_id,user,fee,time\n" + "".join(f"{n},{n % 9},1,{10**9 + n}\n" for n in range(first, first + count))


def ids(settings):
    return sorted(map(int, pick(read_values(settings, "cdr"), "event_id")))


def test_only_finished_files_are_sent_and_none_twice(tmp_path, settings):
    watcher = Watcher(tmp_path, settings, settle_s=1000)
    first, unfinished = write(tmp_path, "a.csv", calls(0, 3)), write(tmp_path, "b.csv.part", calls(3, 2))
    cut = write(tmp_path, "c.csv", calls(5, 2)[:-4])
    assert not watcher.step()
    for file in watcher._files.values():
        file.since -= 1001
    assert watcher.step() and ids(settings) == [0, 1, 2]

    cut.write_text(calls(5, 2))
    unfinished.rename(tmp_path / "b.csv")
    first.rename(tmp_path / "a.csv.1")
    Watcher(tmp_path, settings, settle_s=0).run(until_idle=True)
    assert ids(settings) == list(range(7))
    write(tmp_path, "d.csv", calls(7, 1))
    watcher.settle_s = 0
    with pytest.raises(ChurnwatchError, match="took over"):
        watcher.step()


def test_a_file_outside_the_pattern_is_sent_once_it_is_rotated(tmp_path, settings):
    watcher = Watcher(tmp_path, msgspec.structs.replace(settings, files={"pattern": "Master.csv.*"}), settle_s=0)
    live = write(tmp_path, "Master.csv", calls(0, 3))
    watcher.run(until_idle=True)
    assert ids(settings) == []
    live.rename(tmp_path / "Master.csv.1")
    watcher.run(until_idle=True)
    assert ids(settings) == [0, 1, 2]


def test_a_marker_says_that_a_file_is_finished(tmp_path, settings):
    watcher = Watcher(tmp_path, settings, marker=".ready")
    write(tmp_path, "a.csv", calls(0, 2))
    write(tmp_path, "b.csv", calls(2, 2))
    write(tmp_path, "b.csv.ready", "")
    watcher.run(until_idle=True)
    assert ids(settings) == [2, 3]


def test_an_unreadable_file_waits_to_be_mended_and_holds_up_no_other(tmp_path, settings, capsys):
    watcher = Watcher(tmp_path, settings, settle_s=0)
    wrong = write(tmp_path, "a.csv", "event_id,user,fee,time\n0,1,1,2024-03-14 10:00\n")
    write(tmp_path, "b.csv", calls(1, 2))
    watcher.run(until_idle=True)
    assert (watcher.failed, ids(settings)) == ([wrong], [1, 2])
    assert "a.csv, line 2" in capsys.readouterr().err
    wrong.write_text(calls(0, 1))
    watcher.run(until_idle=True)
    assert (watcher.failed, ids(settings)) == ([], [0, 1, 2])


DIES_IN_THE_THIRD_TRANSACTION = """
import os, sys, pathlib
from churnwatch.features.settings import Settings
from churnwatch.stream.watch import Watcher
folder, broker, namespace, prefix = sys.argv[1:]
watcher = Watcher(pathlib.Path(folder), Settings(broker=broker, namespace=namespace, topic_prefix=prefix), 0, None, 100)
send = watcher._sender.send
def send_and_die(records):
    send(records)
    if watcher.sent.total() == 200:
        watcher._sender.producer.flush()
        os._exit(9)
watcher._sender.send = send_and_die
watcher.run(until_idle=True)
"""


def test_a_crash_inside_a_file_resumes_where_it_was(tmp_path, settings):
    write(tmp_path, "a.csv", calls(0, 250))
    write(tmp_path, "b.csv", calls(250, 250))
    arguments = [str(tmp_path), settings.broker, settings.namespace, settings.topic_prefix]
    assert subprocess.run([sys.executable, "-c", DIES_IN_THE_THIRD_TRANSACTION, *arguments]).returncode == 9
    write(tmp_path, "a0.csv", calls(500, 10))
    watcher = Watcher(tmp_path, settings, settle_s=0)
    watcher.run(until_idle=True)
    assert watcher.sent.total() == 310
    assert ids(settings) == list(range(510))


def test_the_command_follows_a_folder_until_it_is_stopped(tmp_path, settings):
    flags = ["--broker", settings.broker, "--topic-prefix", settings.topic_prefix, "--settle", "0.2"]
    command = [sys.executable, "-m", "churnwatch", "ingest", str(tmp_path), "--watch", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Following" in process.stderr.readline()
            write(tmp_path, "2024/a.csv", calls(0, 4))
            assert "Sent 4 events from a.csv" in process.stderr.readline()
        finally:
            process.terminate()
        assert "4 to" in process.stdout.read()
    assert process.returncode == 0
