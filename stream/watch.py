"""Follow a folder that keeps filling. Each finished file is sent once, also across crashes."""

import hashlib
import os
import stat
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64, xxh3_64_hexdigest

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.bad_rows import say
from churnwatch.features.files.chunk import FileError
from churnwatch.features.files.containers import container_by_name
from churnwatch.features.files.history import History
from churnwatch.features.files.settings import file_settings
from churnwatch.features.files.sources import list_files
from churnwatch.features.files.text import COMPRESSIONS
from churnwatch.features.settings import Settings
from churnwatch.stream.ingest import TRANSACTION_RECORDS, Sender, feed_name, transactions
from churnwatch.stream.kafka import create_topics, ensure_topics, partition_counts
from churnwatch.stream.watch_ledger import LEDGER_TOPIC, Ledger, Progress, SentFile

_GROUP_FILES = 20_000  # their hashes fit one Kafka record
_CUT_LINE_PATIENCE = 6  # times as long, for a file that ends in the middle of a line
_REMEMBER_S = 30 * 86_400

Stamp = tuple[int, int]  # size, and time of change


@dataclass
class _File:
    stamp: Stamp
    since: float
    digest: str | None = None
    failed: bool = False
    unwanted: bool = False


class Watcher:
    """A file is finished once `marker` is beside it, or, with no marker, once it has not changed for `settle_s`."""

    def __init__(
        self,
        folder: Path,
        settings: Settings,
        settle_s: float = 10,
        marker: str | None = None,
        transaction_records: int = TRANSACTION_RECORDS,
    ) -> None:
        if not folder.is_dir():
            raise ChurnwatchError(f"--watch follows a folder, and {folder} is not one. --pattern picks files in it.")
        self.folder, self.settings, self.settle_s, self.marker = folder.resolve(), settings, settle_s, marker
        self.sent: Counter[str] = Counter()
        self._transaction_records = transaction_records
        self._files: dict[Path, _File] = {}
        self._unsettled = False

        ensure_topics(settings)
        if settings.topic(LEDGER_TOPIC) not in partition_counts(settings):
            create_topics(settings, [settings.topic(LEDGER_TOPIC)], 1, {"cleanup.policy": "compact"})
        feed = feed_name(settings, "watch", (self.folder, file_settings(settings).pattern))
        self._sender = Sender(settings, feed)  # first, as it ends the last run's transaction
        self._ledger = Ledger(settings, feed)
        for digest, file in self._ledger.files.items():
            self._files[self.folder / os.fsdecode(file.name)] = _File((file.size, file.modified_ns), 0, digest)

    @property
    def failed(self) -> list[Path]:
        return [path for path, file in self._files.items() if file.failed]

    def run(self, until_idle: bool = False) -> None:
        while True:
            if not self.step():
                if until_idle and not self._unsettled:
                    return
                time.sleep(min(1, max(self.settle_s / 4, 0.1)))

    def step(self) -> bool:
        """Send the files that have finished, merged by time. Returns whether there were any."""
        ready = self._finished_files()
        if self._ledger.unfinished and ready.keys() >= set(self._ledger.unfinished):
            ready = {digest: ready[digest] for digest in self._ledger.unfinished}
        oldest = sorted(ready.values(), key=lambda path: (self._files[path].stamp[1], path))[:_GROUP_FILES]
        with suppress(FileNotFoundError):  # moved meanwhile; the next look sees where
            history = self._read(sorted(oldest)) if oldest else None
            if history and history.files and all(_stamp(path) == self._files[path].stamp for path in history.files):
                self._send(history, {self._files[path].digest or "": path for path in history.files})
        return bool(ready)

    def _read(self, paths: list[Path]) -> History | None:
        try:
            history = History(self.folder, self.settings, paths)
        except FileError as error:
            if len(paths) > 1:
                readable = [path for path in paths if self._read([path])]
                return self._read(readable) if len(readable) < len(paths) else None
            self._fail(paths[0], error)
            return None
        # Not recorded as sent: under another name, such as after rotation, the same content may be wanted.
        for path in set(paths).difference(history.files):
            self._files[path].unwanted = True
        return history

    def _fail(self, path: Path, error: Exception) -> None:
        say(f"Not sent, until the file changes or ingest restarts: {error}")
        self._files[path].failed = True

    def _finished_files(self) -> dict[str, Path]:
        now, known = time.monotonic(), self._files
        ready: dict[str, Path] = {}
        self._files, self._unsettled = {}, False
        for path in list_files(self.folder):
            if (self.marker and path.name.endswith(self.marker)) or not (stamp := _stamp(path)):
                continue
            file = self._files[path] = (
                known[path] if path in known and known[path].stamp == stamp else _File(stamp, now)
            )
            try:
                if file.digest is None and not file.failed and self._is_finished(path, now - file.since):
                    with path.open("rb") as stream:
                        file.digest = hashlib.file_digest(stream, xxh3_64).hexdigest()
            except OSError as error:
                self._fail(path, error)
            if file.digest and not (file.failed or file.unwanted) and file.digest not in self._ledger.files:
                ready.setdefault(file.digest, path)
        return ready

    def _is_finished(self, path: Path, unchanged_s: float) -> bool:
        if self.marker:
            return any(Path(f"{name}{self.marker}").exists() for name in (path, path.with_suffix("")))
        finished = unchanged_s >= self.settle_s and (
            unchanged_s >= self.settle_s * _CUT_LINE_PATIENCE or not _ends_inside_a_line(path)
        )
        self._unsettled |= not finished
        return finished

    def _send(self, history: History, group: dict[str, Path]) -> None:
        ledger, sender = self._ledger, self._sender
        reading = xxh3_64_hexdigest(ascii((group, history.count, self.settings.files, self.settings.timezone)).encode())
        done = ledger.progress.sent if ledger.progress.reading == reading else 0
        opening = ledger.begin(list(group))
        for messages in transactions(history, self._transaction_records, done) if done < history.count else [[]]:
            done += len(messages)
            with sender.transaction():
                sender.send(messages)
                if done < history.count:
                    sender.send(opening + ledger.advance(Progress(reading, done)))
                else:
                    sender.send(ledger.finish({digest: self._entry(path) for digest, path in group.items()}))
                    sender.send(
                        ledger.forget({f.digest or "" for f in self._files.values()}, time.time() - _REMEMBER_S)
                    )
            opening = []
            self.sent.update(topic for topic, _, _ in messages)
        first = next(iter(group.values())).name
        say(f"Sent {history.count:,} events from {first}" + (f" and {len(group) - 1:,} more" if len(group) > 1 else ""))

    def _entry(self, path: Path) -> SentFile:
        return SentFile(os.fsencode(path.relative_to(self.folder)), *self._files[path].stamp, time.time())


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _ends_inside_a_line(path: Path) -> bool:
    if container_by_name(path) not in ("csv", "jsonl") or path.suffix.lower() in (*COMPRESSIONS, ".json"):
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 1, 0))
        return file.read() not in b"\r\n\0"
