"""The load's subscribers in the peers' layout, with full windows and eight days of event ids. Built once and kept."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import benchmarks.load
from benchmarks.load import EVENTS_A_DAY, TODAY, Load
from benchmarks.peers import subscriber as at
from benchmarks.peers.scoring import BUCKET, HEADER
from churnwatch.features.partitioning import partitions_of
from deploy.local.programs import BUILD

HERE = Path(__file__).parent
KEPT = BUILD / "bench"
_ID_DAYS = np.repeat(np.arange(TODAY - at.LATENESS_DAYS, TODAY + 1, dtype=np.uint64), EVENTS_A_DAY)
_CURRENT = np.dtype([("header", HEADER), ("ids", "<u8", len(_ID_DAYS))])


def kept(name: str, sources: list[Path], make: Callable[[Path], object]) -> Path:
    """A folder that `make` fills, once for each version of `sources`. It is moved into place whole."""
    version = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]
    folder = KEPT / f"{name}.{version}"
    if not folder.exists():
        KEPT.mkdir(parents=True, exist_ok=True)
        for stale in KEPT.glob(f"{name}.*"):
            shutil.rmtree(stale)
        with tempfile.TemporaryDirectory(dir=KEPT) as scratch:
            (made := Path(scratch) / name).mkdir()
            make(made)
            made.rename(folder)
    return folder


def kept_seed(kind: str, load: Load, partitions: int, make: Callable[[Path], object]) -> Path:
    sources = [Path(benchmarks.load.__file__), *(HERE / name for name in ("seeds.py", "rocks.py", "subscriber.py"))]
    return kept(f"{kind}-{load.subscribers}-{partitions}-{load.seed}", sources, make)


def arrays(load: Load, partitions: int) -> Path:
    return kept_seed("arrays", load, partitions, lambda folder: write_arrays(load, partitions, folder))


def write_arrays(load: Load, partitions: int, folder: Path) -> None:
    """For each partition P, in key order: P/keys.npy, and rows of bytes in P/c.npy (CURRENT) and P/d.npy (DAYS)."""
    ring = np.empty((at.WINDOW_DAYS, load.subscribers), BUCKET)
    current = np.zeros(load.subscribers, _CURRENT)
    header, total = current["header"], np.zeros((load.subscribers, at.COUNTERS), np.int64)
    for age in range(at.WINDOW_DAYS):
        counters = load.counters(TODAY - age)
        _fill(ring[(TODAY - age) % at.WINDOW_DAYS], counters)
        total += counters
        if row := {1: "today", at.WEEK_DAYS: "week", at.WINDOW_DAYS: "month"}.get(age + 1):
            _fill(header[row], total)
    facts = load.facts
    known = (facts["profile"] + 1, facts["activated_day"], facts["active_day"], facts["recharge_day"])
    header["facts"] = np.column_stack(np.broadcast_arrays(TODAY, *known, at.NEVER))
    current["ids"] = np.random.default_rng(load.seed).integers(0, 2**48, current["ids"].shape, np.uint64)
    current["ids"] |= _ID_DAYS << np.uint64(48)

    keys, homes = load.ids.astype(bytes), partitions_of(load.ids, partitions)
    rows = current.view(np.uint8).reshape(load.subscribers, -1)
    days = ring.view(np.uint8).reshape(at.WINDOW_DAYS, load.subscribers, -1).transpose(1, 0, 2)
    for partition in range(partitions):
        own = np.flatnonzero(homes == partition)
        own = own[np.argsort(keys[own], kind="stable")]
        (place := folder / str(partition)).mkdir()
        np.save(place / "keys.npy", keys[own])
        np.save(place / f"{at.CURRENT.decode()}.npy", rows[own])
        np.save(place / f"{at.DAYS.decode()}.npy", np.ascontiguousarray(days[own]).reshape(len(own), -1))


def _fill(buckets: np.ndarray, counters: np.ndarray) -> None:
    buckets["counts"], buckets["amounts"] = np.split(counters, [at.CALL_MS], axis=1)


def copy_database(source: Path, target: Path) -> None:
    """RocksDB never changes a table file, so those are linked."""
    target.mkdir(parents=True)
    for file in source.iterdir():
        if file.suffix == ".sst":
            (target / file.name).hardlink_to(file)
        else:
            shutil.copy(file, target)
