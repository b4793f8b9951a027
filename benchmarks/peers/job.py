"""What a peer is told, in a JSON file whose path is its only argument."""

import gc
import sys
from pathlib import Path

import msgspec

READY = "peer ready"


class Job(msgspec.Struct, kw_only=True):
    broker: str
    group: str
    topic: str
    alerts_topic: str
    model: str  # the ONNX file
    profiles: list[list[float | None]]  # each profile's encoded columns; the first is the empty profile
    threshold: float
    state: str = ""  # a folder, or a Redis URL
    scores_file: str = ""  # gets a line for each event whose id sorts before `checked_before`
    checked_before: str = ""
    batch: int = 256  # events in one call of the model
    batch_wait_ms: int = 5
    threads: int = 1
    cache_mb: int = 1536
    warm_up_s: float = 10
    commit_s: float = 5


def read_job() -> Job:
    return msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=Job)


def announce_ready() -> None:
    # The frameworks make many short-lived objects for each event, and few cycles.
    gc.freeze()
    gc.set_threshold(100_000)
    print(READY, flush=True)
