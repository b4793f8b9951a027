"""A second process, which decodes a backlog's call records while the worker scores the ones before them.

Decoding holds the interpreter's lock, so a thread would gain nothing. The process ends when its input closes, and so
never outlives the worker.
"""

import contextlib
import logging
import pickle
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.decode import Refusal, decode
from churnwatch.features.events import Events

log = logging.getLogger(__name__)

Decoded = tuple[Events, list[Refusal]]
LEAST_RECORDS = 2000  # fewer mean that the worker keeps up, and the trip would only delay alerts


class Decoder:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "churnwatch-decoder")
        self._started: Future[None] | None = None
        self._process: Any = None

    def submit(self, values: Sequence[bytes | None], offsets: NDArray[np.int64]) -> Future[Decoded] | None:
        """None if the caller should decode these itself. The first backlog starts the process."""
        if len(values) < LEAST_RECORDS:
            return None
        self._started = self._started or self._thread.submit(self._start)
        if not self._started.done() or self._process is None:
            return None
        return self._thread.submit(self._decode, values, offsets)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._stop()

    def _start(self) -> None:
        # In a session of its own, so that Ctrl-C leaves it running while the worker drains.
        command, pipe = [sys.executable, "-P", "-m", __name__], subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, pipesize=1 << 20, start_new_session=True)
        self._decode([None], np.zeros(1, np.int64))

    def _decode(self, values: Sequence[bytes | None], offsets: NDArray[np.int64]) -> Decoded:
        if self._process is not None:
            try:
                pickle.dump((msgspec.msgpack.encode(values), offsets), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                log.warning("The decoding process has ended. The worker carries on without it, more slowly.")
                self._stop()
        return decode("cdr", values, offsets)

    def _stop(self) -> None:
        if self._process is not None:
            with contextlib.suppress(BrokenPipeError), self._process as process:
                self._process = None
                process.kill()


def _serve() -> None:
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), open(1, "wb") as replies:
        while True:
            values, offsets = pickle.load(sys.stdin.buffer)
            replies.write(pickle.dumps(decode("cdr", msgspec.msgpack.decode(values), offsets), 5))
            replies.flush()


if __name__ == "__main__":
    _serve()
