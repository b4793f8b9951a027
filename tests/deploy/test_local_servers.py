"""The launcher keeps data through restarts and leaves nothing running."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.local import Kafka, Redis, SetupError
from deploy.local.process import wait_until
from deploy.local.programs import kafka_classpath, program

ROOT = Path(__file__).resolve().parents[2]

# Stands in for `churnwatch demo`, to show what the launcher passes it and when the servers stop.
FAKE_DEMO = """
import signal, socket, sys, time
def drain(*_):
    time.sleep(0.3)
    socket.create_connection(("127.0.0.1", int(sys.argv[-1].rpartition(":")[2])))
    print("drained", flush=True)
    sys.exit(0)
signal.signal(signal.SIGINT, drain)
print(*sys.argv[1:], flush=True)
time.sleep(120)
"""


def listening(address):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(address.rpartition(":")[2]))) == 0


@pytest.fixture
def checkout(tmp_path):
    """A copy of the launcher with a build/ of its own, so that a developer's `make up` is left alone."""
    shutil.copytree(ROOT / "deploy" / "local", tmp_path / "deploy" / "local")
    return tmp_path


@pytest.fixture
def with_jars(checkout):
    jars = Path(kafka_classpath()).parent
    (checkout / "build").mkdir()
    (checkout / "build" / jars.name).symlink_to(jars)
    return checkout


def test_kafka_keeps_a_transaction_through_a_kill(tmp_path):
    with Kafka(tmp_path / "José's 数据") as kafka:
        options = {"bootstrap.servers": kafka.address, "log_level": 0}
        admin = AdminClient(options)
        admin.create_topics([NewTopic("kept", 1)])["kept"].result(30)
        producer = Producer(options | {"transactional.id": "test"})
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.produce("kept", b"once")
        producer.commit_transaction(30)
        kafka.restart(kill=True)
        consumer = Consumer(options | {"group.id": "test"})
        consumer.assign([TopicPartition("kept", 0, 0)])
        assert consumer.poll(60).value() == b"once"
        consumer.close()


def test_redis_keeps_its_data_until_emptied():
    with Redis() as server:
        server.command("SET", "key", "kept")
        server.restart(kill=True)
        assert server.command("GET", "key") == "kept"
        server.empty()
        assert server.command("DBSIZE") == "0"
    assert not server.folder.exists()


def test_a_replica_can_take_over():
    with Redis() as primary, Redis(replica_of=primary) as replica:
        primary.command("SET", "count", 1)
        wait_until(lambda: replica.command("GET", "count") == "1", "The write was not copied")
        primary.kill()
        replica.promote()
        assert replica.command("INCR", "count") == "2"


def test_a_server_that_cannot_start_says_why():
    with pytest.raises(SetupError, match="no-such-directive"), Redis(config={"no-such-directive": 1}):
        pass


def test_a_server_dies_with_its_owner(tmp_path):
    script = "import sys; from deploy.local import Redis; r = Redis(sys.argv[1]).start(); print(r.address); input()"
    command = [sys.executable, "-u", "-c", script, tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        address = owner.stdout.readline()
        assert listening(address)
        owner.kill()
    wait_until(lambda: not listening(address), "Redis did not stop")


def test_up_and_down(with_jars):
    def launcher(action):
        return subprocess.check_output([sys.executable, "-m", "deploy.local", action], cwd=with_jars, text=True)

    try:
        printed = launcher("up")
        addresses = printed.splitlines()[0].split()[1:]
        assert [listening(address) for address in addresses] == [True, True]
        assert launcher("up") == printed
    finally:
        launcher("down")
    assert not any(map(listening, addresses))
    assert launcher("down") == ""


def start_demo(checkout, **options):
    (checkout / "churnwatch").mkdir()
    (checkout / "churnwatch" / "__init__.py").touch()
    (checkout / "churnwatch" / "__main__.py").write_text(FAKE_DEMO)
    command = [sys.executable, "-m", "deploy.local", "demo", "--seconds", "5"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=checkout, start_new_session=True, **pipes, **options)


def test_ctrl_c_lets_the_demo_drain_and_then_stops_the_servers(with_jars):
    with start_demo(with_jars) as launcher:
        *arguments, redis_url, flag, broker = launcher.stdout.readline().split()
        assert [*arguments, flag] == ["demo", "--seconds", "5", "--redis", "--broker"]
        os.killpg(launcher.pid, signal.SIGINT)
        assert launcher.communicate(timeout=60)[0] == "drained\n"
    assert not listening(redis_url)
    assert not listening(broker)


def test_the_demo_goes_on_without_java(checkout):
    (checkout / "bin").mkdir()
    for path in (shutil.which("sh"), program("redis-server")):
        (checkout / "bin" / Path(path).name).symlink_to(path)
    with start_demo(checkout, env=os.environ | {"PATH": str(checkout / "bin")}) as launcher:
        arguments = launcher.stdout.readline()
        launcher.send_signal(signal.SIGINT)
        assert "embedded stand-in for Kafka" in launcher.communicate(timeout=60)[1]
    assert "--redis" in arguments
    assert "--broker" not in arguments
