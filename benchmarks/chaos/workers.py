"""Real workers that can be killed or frozen at a chosen step. The steps are wrapped from outside the product."""

import functools
import http.client
import multiprocessing
import os
import signal
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

from churnwatch.cli import main
from churnwatch.features.settings import Settings
from churnwatch.stream import sender
from churnwatch.stream.scorer import Scorer
from churnwatch.stream.store import Store
from deploy.local import free_port

COMMIT_STEPS = (
    *("before_redis_write", "after_redis_write", "output_written", "offsets_added", "after_kafka_commit"),
    *("before_snapshot", "after_snapshot", "view_written"),
)
_PASSED = ("broker", "redis", "namespace", "topic_prefix", "partitions", "clock", "daily_budget", "on_gap")

# Workers are forked from a process that has done the imports, which take most of a start.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["churnwatch.stream.serve", "churnwatch.stream.startup"])


class FaultyWorker:
    def __init__(self, settings: Settings, models: Path, log_path: Path, *flags: str, **variables: str) -> None:
        self.log_path, self._trap = log_path, log_path.with_suffix(".trap")
        self.address = f"127.0.0.1:{free_port()}"
        log_path.touch()
        variables |= {f"CHURNWATCH_{name.upper()}": str(getattr(settings, name)) for name in _PASSED}
        arguments = ["worker", "--models", str(models), "--web", self.address, *flags]
        self.process = _PROCESSES.Process(target=_work, args=(arguments, variables, log_path, self._trap), daemon=True)
        self.process.start()

    @property
    def log(self) -> str:
        return self.log_path.read_text()

    def get(self, path: str) -> tuple[int, str]:
        """The status and the body, or (0, "") while it does not answer."""
        try:
            with closing(http.client.HTTPConnection(self.address, timeout=5)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
        except OSError:
            return 0, ""

    @property
    def is_ready(self) -> bool:
        return self.get("/health/ready")[0] == 200

    @property
    def trap_is_set(self) -> bool:
        return self._trap.exists()

    def set_trap(self, step: str, then: signal.Signals = signal.SIGKILL) -> None:
        """The worker sends itself that signal when it next reaches the step."""
        self._trap.with_suffix(".new").write_text(f"{step} {then.value}")
        self._trap.with_suffix(".new").replace(self._trap)

    def clear_trap(self) -> None:
        self._trap.unlink(missing_ok=True)

    def send(self, signal_number: signal.Signals) -> None:
        if self.process.is_alive() and self.process.pid:
            os.kill(self.process.pid, signal_number)

    def wait(self, timeout_s: float = 90) -> int | None:
        self.process.join(timeout_s)
        return self.process.exitcode

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.wait()


def _work(arguments: list[str], variables: dict[str, str], log_path: Path, trap: Path) -> None:
    with log_path.open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ.update(variables)
    _wrap_steps(functools.partial(_spring, trap))
    main(arguments)


def _spring(trap: Path, step: str) -> None:
    try:
        wanted, signal_number = trap.read_text().split()
        if wanted == step:
            trap.unlink()
            os.kill(os.getpid(), int(signal_number))
    except FileNotFoundError:
        pass


def _wrap_steps(reach: Callable[[str], None]) -> None:
    commit, confirm_view, retrace = Store.commit, Store.confirm_view, Scorer.retrace

    def trapped_commit(store: Store, fields: Any = {}, entry: bytes = b"", output: bytes = b"", **rest: Any) -> Any:  # noqa: B006
        write = "snapshot" if rest.get("blocks") else "redis_write" if output else "other"
        reach(f"before_{write}")
        stale = commit(store, fields, entry, output, **rest)
        reach(f"after_{write}")
        return stale

    def trapped_confirm(*arguments: Any) -> None:
        reach("view_written")
        confirm_view(*arguments)

    def trapped_retrace(*arguments: Any) -> Any:
        retraced = retrace(*arguments)
        reach("rebuilding")
        return retraced

    class TrappedProducer(Producer):
        def send_offsets_to_transaction(self, *arguments: Any) -> None:
            self.flush(15)
            reach("output_written")
            super().send_offsets_to_transaction(*arguments)
            reach("offsets_added")

        def commit_transaction(self, *arguments: Any) -> None:
            super().commit_transaction(*arguments)
            reach("after_kafka_commit")

    Store.commit, Store.confirm_view, Scorer.retrace = trapped_commit, trapped_confirm, trapped_retrace
    sender.Producer = TrappedProducer
