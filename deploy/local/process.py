"""A server process that can be stopped, killed, frozen and started again on the same port and data."""

import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Self

from deploy.local.programs import SetupError

HOST = "127.0.0.1"
START_TIMEOUT_S = 180
STOP_TIMEOUT_S = 60

_given_ports: set[int] = set()


def free_port() -> int:
    """Below the range of outgoing connections, so that none takes the port while its server restarts."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 1000):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        if port not in _given_ports:
            _given_ports.add(port)
            return port
    raise SetupError("No loopback port is free.")


def wait_until(condition: Callable[[], object], failure: str, timeout_s: float = START_TIMEOUT_S) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise SetupError(f"{failure} within {timeout_s} s.")
        time.sleep(0.05)


class Server(ABC):
    """As a context manager it starts, and at the end is killed and its temporary folder removed."""

    ready_line: bytes

    def __init__(self, folder: Path | None = None) -> None:
        self.name = type(self).__name__
        self.port = free_port()
        self._temporary = folder is None
        self.folder = Path(folder or tempfile.mkdtemp(prefix=f"churnwatch-{self.name.lower()}-")).resolve()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.log = self.folder / "server.log"
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None

    @abstractmethod
    def prepare(self) -> list[str]:
        """Write the server's files, and return the command that runs it."""

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        return self._started().pid

    def start(self, wait: bool = True) -> Self:
        if self.running:
            raise SetupError(f"{self.name} is already running.")
        self.kill()
        command = self.prepare()
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            # Its own session keeps Ctrl-C from stopping the server under clients that are still draining.
            self._process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        # The pipe closes however this process ends, even by kill -9, so no server is left behind.
        self._guard = subprocess.Popen(
            ["sh", "-c", f"read _; kill -9 {self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if wait:
            self.wait_ready()
        return self

    def wait_ready(self) -> None:
        def ready() -> bool:
            running, output = self.running, self.log.read_bytes()[self._log_start :]
            if not running:
                raise SetupError(f"{self.name} stopped while starting:\n{output[-3000:].decode(errors='replace')}")
            return self.ready_line in output

        wait_until(ready, f"{self.name} did not start")

    def stop(self) -> None:
        """A clean shutdown."""
        if self.running:
            self.thaw()
            self._started().terminate()
            self._started().wait(STOP_TIMEOUT_S)
        self.kill()

    def kill(self) -> None:
        for process in (self._guard, self._process):
            if process:
                process.kill()
                process.communicate()
        self._guard = self._process = None

    def restart(self, kill: bool = False) -> None:
        if kill:
            self.kill()
        self.stop()
        self.start()

    def freeze(self) -> None:
        """Connections stay open and nothing is answered, until `thaw`."""
        self._started().send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._started().send_signal(signal.SIGCONT)

    def close(self) -> None:
        self.kill()
        if self._temporary:
            shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise SetupError(f"{self.name} is not running.")
        return self._process
