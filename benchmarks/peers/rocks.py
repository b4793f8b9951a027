"""Turns seed arrays into RocksDB databases. It runs in Quix Streams' environment, which has the bindings.

python -m benchmarks.peers.rocks quix|kafka-streams ARRAYS OUT
"""

import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.peers.subscriber import CURRENT, DAYS

Entries = Iterator[tuple[bytes, bytes]]
_ENTRIES_A_FILE = 60_000


def entries(partition: Path, kind: bytes) -> Entries:
    values = np.load(partition / f"{kind.decode()}.npy", mmap_mode="r")
    return zip(np.load(partition / "keys.npy").tolist(), map(np.ndarray.tobytes, np.asarray(values)), strict=True)


def scoped_entries(partition: Path) -> Entries:
    """Both kinds, under the keys that Quix Streams and the Faust peer use."""
    for (key, current), (_, days) in zip(entries(partition, CURRENT), entries(partition, DAYS), strict=True):
        yield key + b"|" + CURRENT, current
        yield key + b"|" + DAYS, days


def write_database(folder: Path, content: Entries, compress: bool) -> None:
    """A fully compacted database, which is the quickest to read."""
    import rocksdict

    options, table = rocksdict.Options(raw_mode=True), rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4() if compress else rocksdict.DBCompressionType.none())
    folder.mkdir(parents=True)
    database, file = rocksdict.Rdict(str(folder), options), str(folder.parent / "next.sst")
    moving = rocksdict.IngestExternalFileOptions()
    moving.set_move_files(True)
    while chunk := list(itertools.islice(content, _ENTRIES_A_FILE)):
        writer = rocksdict.SstFileWriter(options)
        writer.open(file)
        for key, value in chunk:
            writer[key] = value
        writer.finish()
        database.ingest_external_file([file], moving)
    database.close()


def main(peer: str, arrays: str, out: str) -> None:
    for partition in Path(arrays).iterdir():
        folder = Path(out) / partition.name
        if peer == "quix":
            write_database(folder, scoped_entries(partition), compress=True)
        else:
            write_database(folder / "current", entries(partition, CURRENT), compress=False)
            write_database(folder / "days", entries(partition, DAYS), compress=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
