"""How each peer is installed, seeded and started."""

import itertools
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.load import PROFILES, Load
from benchmarks.peers import rocks, seeds
from benchmarks.peers.job import READY, Job
from benchmarks.peers.seeds import HERE, KEPT, kept
from benchmarks.processes import timed_redis
from churnwatch.features.bundle import MODEL
from churnwatch.features.event_model import profile_frame
from churnwatch.features.settings import Settings
from churnwatch.stream.kafka import create_topics, delete_topics, partition_counts
from churnwatch.stream.models import Models, churn_folder
from churnwatch.stream.redis_client import connect
from deploy.local import Redis
from deploy.local.process import Server
from deploy.local.programs import COPY_JARS, program, run

ALERTS = "peer-alerts"
ROOT = HERE.parents[1]
JAVA_OPTIONS = ("-XX:+UseParallelGC", "-Xmx6g", "-Xms6g", "-Xmn1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")


class PeerProcess(Server):
    """Like the servers, it dies with the harness."""

    ready_line = READY.encode()

    def __init__(self, name: str, folder: Path, command: list[str], job: Job) -> None:
        super().__init__(folder)
        self.name, self.command, self.job = name, command, job
        self.redis: Redis | None = None

    def prepare(self) -> list[str]:
        (path := self.folder / "job.json").write_bytes(msgspec.json.encode(self.job))
        return [*self.command, str(path)]


def _python(executable: Path | str, module: str) -> list[str]:
    return ["env", f"PYTHONPATH={ROOT}", "OMP_NUM_THREADS=1", str(executable), "-m", f"benchmarks.peers.{module}"]


def _quix_python() -> Path:
    requirements, constraints = HERE / "quix-requirements.txt", ROOT / "constraints.txt"

    def install(folder: Path) -> None:
        uv = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])) or "uv"
        shared = ("msgspec==", "numpy==", "onnxruntime==", "xxhash==")
        run([uv, "venv", "--relocatable", "--python", sys.executable, str(folder)])
        pins = [line for line in constraints.read_text().splitlines() if line.startswith(shared)]
        run([uv, "pip", "install", "--python", str(folder / "bin/python"), "-r", str(requirements), *pins])

    return kept("quix-environment", [requirements, constraints], install) / "bin/python"


def _java() -> list[str]:
    pom, sources = HERE / "kafka_streams/pom.xml", sorted(HERE.glob("kafka_streams/*.java"))
    maven = [program("mvn"), "--quiet", "--batch-mode", "--file", str(pom), COPY_JARS, "-DincludeScope=runtime"]
    jars = kept("kafka-streams-jars", [pom], lambda folder: run([*maven, f"-DoutputDirectory={folder}"]))
    libraries = os.pathsep.join(map(str, jars.glob("*.jar")))
    javac = [program("java"), "-m", "jdk.compiler/com.sun.tools.javac.Main", "-cp", libraries, *map(str, sources)]
    classes = kept("kafka-streams-classes", [pom, *sources], lambda folder: run([*javac, "-d", str(folder)]))
    return [program("java"), *JAVA_OPTIONS, "-cp", f"{classes}{os.pathsep}{libraries}", "Main"]


def _databases(peer: str, load: Load, partitions: int) -> Path:
    def write(folder: Path) -> None:
        run([*_python(_quix_python(), "rocks"), peer, str(seeds.arrays(load, partitions)), str(folder)])

    return seeds.kept_seed(peer, load, partitions, write)


def _seed_redis(process: PeerProcess, seed: Path, stack: ExitStack) -> None:
    process.redis = stack.enter_context(timed_redis())
    process.job.state = process.redis.url
    client = connect(Settings(redis=process.redis.url))
    content = itertools.chain.from_iterable(map(rocks.scoped_entries, seed.iterdir()))
    while chunk := dict(itertools.islice(content, 1000)):
        client.mset(chunk)


def _seed_quix(process: PeerProcess, seed: Path, _: ExitStack) -> None:
    job = process.job
    for partition in seed.iterdir():
        seeds.copy_database(partition, Path(job.state, job.group, "default", job.topic, partition.name))


def _seed_kafka_streams(process: PeerProcess, seed: Path, _: ExitStack) -> None:
    job = process.job
    for store in seed.glob("*/*/"):
        seeds.copy_database(store, Path(job.state, job.group, f"0_{store.parent.name}", "rocksdb", store.name))


@dataclass(frozen=True)
class Peer:
    command: Callable[[], list[str]]  # installs what it needs
    seed: Callable[[Load, int], Path]
    place_seed: Callable[[PeerProcess, Path, ExitStack], None]
    tuning: dict[str, Any] = field(default_factory=dict)  # fields of Job


PEERS = {
    "faust": Peer(
        lambda: _python(sys.executable, "faust_app"),
        seeds.arrays,
        _seed_redis,
        {"batch": 1000, "batch_wait_ms": 10, "commit_s": 2.8},
    ),
    "quix": Peer(
        lambda: _python(_quix_python(), "quix_app"),
        lambda load, partitions: _databases("quix", load, partitions),
        _seed_quix,
        {"batch_wait_ms": 15, "cache_mb": 4096},
    ),
    "kafka-streams": Peer(
        _java,
        lambda load, partitions: _databases("kafka-streams", load, partitions),
        _seed_kafka_streams,
        {"threads": 2, "warm_up_s": 15, "commit_s": 30},
    ),
}
# Other tunings, as PEER.VARIANT. Where one is measured and wins, it is the peer's figure in the JSON.
VARIANTS = {
    "faust.unbatched": {"batch": 1},
    "kafka-streams.uncached": {"cache_mb": 0},
    "kafka-streams.1-thread": {"threads": 1},
}


@contextmanager
def running(name: str, load: Load, settings: Settings, models: Path, **fields: Any) -> Iterator[PeerProcess]:
    """The peer, seeded and started on the cdr topic. `fields` are Job's. What it made is removed afterwards."""
    peer, group = PEERS[name], f"{name}-{uuid.uuid4().hex[:6]}"
    command, seed = peer.command(), peer.seed(load, settings.partitions)
    attributes = Models.load(models, settings).churn.inputs.attributes
    profiles = attributes.transform(profile_frame([msgspec.json.encode(one) for one in [{}, *PROFILES]]))

    def delete_own_topics() -> None:
        own = [topic for topic in partition_counts(settings) if group in topic]
        delete_topics(settings, [settings.topic(ALERTS), *own])

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=KEPT)))
        job = Job(
            broker=str(settings.broker),
            group=group,
            topic=settings.topic("cdr"),
            alerts_topic=settings.topic(ALERTS),
            model=str((churn_folder(models) / MODEL).resolve()),
            profiles=profiles.tolist(),
            state=str(folder / "state"),
            scores_file=str(folder / "scores.txt"),
            **peer.tuning | fields,
        )
        create_topics(settings, [job.alerts_topic], settings.partitions, {})
        stack.callback(delete_own_topics)
        process = PeerProcess(name, folder, command, job)
        peer.place_seed(process, seed, stack)
        os.sync()
        yield stack.enter_context(process)
