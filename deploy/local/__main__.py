"""What the Makefile runs to install, start and stop the local servers."""

import argparse
import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator

from deploy.local import Kafka, Redis, SetupError
from deploy.local.browser import install_chromium
from deploy.local.process import wait_until
from deploy.local.programs import BUILD, kafka_classpath, program

STATE = BUILD / "servers"
LOCK, ADDRESSES, LOG = STATE / "lock", STATE / "addresses.json", STATE / "up.log"


def install() -> None:
    """Fetch Kafka and Redis."""
    program("redis-server")
    program("java")
    kafka_classpath()


def install_for_tests() -> None:
    install()
    program("openssl")
    install_chromium()


def up() -> None:
    """Leave Kafka and Redis running, and print their addresses."""
    if not _is_up():
        install()
        shutil.rmtree(STATE)
        STATE.mkdir()
        with LOG.open("w") as log:
            command = [sys.executable, "-m", "deploy.local", "serve"]
            server = subprocess.Popen(
                command, cwd=BUILD.parent, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        try:
            wait_until(lambda: ADDRESSES.exists() or server.poll() is not None, "The servers did not start")
        except BaseException:
            server.terminate()
            raise
    if not ADDRESSES.exists():
        raise SetupError(LOG.read_text() or "The servers are still starting.")
    addresses = json.loads(ADDRESSES.read_text())
    for prefix in ("CHURNWATCH", "TEST"):
        print(f"export {prefix}_BROKER={addresses['broker']} {prefix}_REDIS={addresses['redis']}")


def serve() -> None:
    """Hold the lock and both servers until told to stop."""
    with LOCK.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        LOCK.write_text(str(os.getpid()))
        with Kafka(STATE / "kafka") as kafka, Redis(STATE / "redis") as redis:
            draft = ADDRESSES.with_suffix(".draft")
            draft.write_text(json.dumps({"broker": kafka.address, "redis": redis.url}))
            draft.rename(ADDRESSES)
            while True:
                signal.pause()


def down() -> None:
    """Stop the servers that `up` started, and delete their data."""
    # The lock shows that the process id is still ours, which a stale file after a reboot would not.
    if _is_up():
        os.kill(int(LOCK.read_text()), signal.SIGTERM)
        wait_until(lambda: not _is_up(), "The servers did not stop")
    shutil.rmtree(STATE)


def demo(*arguments: str) -> int:
    """Run `churnwatch demo` on servers of its own."""
    command = [sys.executable, "-m", "churnwatch", "demo", *arguments]
    with contextlib.ExitStack() as stack:
        for flag, kind in (("--redis", Redis), ("--broker", Kafka)):
            print(f"Starting {kind.__name__}", file=sys.stderr)
            try:
                server = stack.enter_context(kind())
            except SetupError as error:
                print(f"{error}\nThe demo uses its embedded stand-in for {kind.__name__}.", file=sys.stderr)
            else:
                command += [flag, server.url if isinstance(server, Redis) else server.address]
        # In its own session the demo hears each signal once, from us, and has the servers until it has drained.
        with subprocess.Popen(command, start_new_session=True) as child, _signals_go_to(child):
            code = child.wait()
    return code if code >= 0 else 128 - code


@contextlib.contextmanager
def _signals_go_to(child: subprocess.Popen[bytes]) -> Iterator[None]:
    def forward(number: int, _: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, number)

    before = {number: signal.signal(number, forward) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_up() -> bool:
    STATE.mkdir(parents=True, exist_ok=True)
    with LOCK.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def main() -> int | str | None:
    actions: dict[str, Callable[..., int | None]] = {
        action.__name__.replace("_", "-"): action for action in (install, install_for_tests, up, serve, down, demo)
    }
    parser = argparse.ArgumentParser(prog="python -m deploy.local", description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return actions[chosen.action](*chosen.arguments)
    except SetupError as error:
        return str(error)
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
