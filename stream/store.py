"""One partition's keys in Redis: a snapshot, the log since, the outbox, and the offsets that they all stand at."""

import uuid
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import Topic
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.redis_client import Client

FORMAT = 1
KEYS = ("progress", "log", "outbox", "blocks", "stale")
_COMMIT = files(__package__).joinpath("commit.lua").read_text()

Offsets = dict[Topic, int]  # the next offset to read on each topic


class Fenced(Exception):
    """Redis no longer holds what this worker last wrote: another has the partition, or Redis lost data."""


class Progress(msgspec.Struct):
    """How far a partition has come. Every record before `offsets` is in one of the three counts."""

    offsets: Offsets = {}
    applied: int = 0
    repeats: int = 0
    refused: int = 0
    day: int = -1


class Stored(NamedTuple):
    progress: Progress
    day_offsets: dict[int, Offsets]  # offsets from shortly before each day began
    blocks: dict[str, bytes]
    log: list[bytes]
    outbox: list[bytes]


class _Layout(msgspec.Struct):
    spec: FeatureSpec
    partitions: int
    topic_prefix: str


def partition_key(settings: Settings, partition: int, name: str) -> str:
    return f"{{{settings.namespace}:{partition}}}:{name}"


def read_progress(redis: Client, settings: Settings, partition: int) -> Progress:
    return _decode(redis.hget(partition_key(settings, partition, "progress"), "progress"), Progress)


def check_stored(redis: Client, settings: Settings, spec: FeatureSpec, partition: int) -> None:
    """Refuse state that this worker would misread."""
    found_format, layout = redis.hmget(partition_key(settings, partition, "progress"), "format", "layout")
    if found_format is None:
        return
    where = f"The state in Redis under the namespace {settings.namespace}"
    if found_format != str(FORMAT).encode():
        raise ChurnwatchError(
            f"{where} has format {found_format.decode()}, and this release reads {FORMAT}. "
            "It was left untouched. Upgrade churnwatch."
        )
    stored: _Layout = _decode(layout, _Layout)
    if stored.topic_prefix != settings.topic_prefix:
        raise ChurnwatchError(
            f"{where} belongs to the topics with prefix {stored.topic_prefix!r}. Give these topics their own namespace."
        )
    if stored.partitions != settings.partitions:
        raise ChurnwatchError(
            f"{where} was built on {stored.partitions} partitions, and the topics now have {settings.partitions}, "
            "which moves subscribers away from their history. See 'Changing the partitions' in docs/operation.md."
        )
    if differences := stored.spec.differences(spec):
        raise ChurnwatchError(
            f"{where} was built with {', '.join(differences)}. Go back to those settings, or stop all workers and "
            "run `churnwatch reset` to rebuild the state from the topics."
        )


def read_stored(redis: Client, settings: Settings, partition: int) -> Stored:
    """Several commands, so the result is whole only if nothing was committed meanwhile."""
    progress, log, outbox, blocks, _ = (partition_key(settings, partition, name) for name in KEYS)
    so_far, day_offsets = redis.hmget(progress, "progress", "day_offsets")
    return Stored(
        _decode(so_far, Progress),
        _decode(day_offsets, dict[int, Offsets]),
        {name.decode(): block for name, block in redis.hscan_iter(blocks, count=100)},
        redis.lrange(log, 0, -1),
        redis.lrange(outbox, 0, -1),
    )


class Store:
    """The owner's access. Making one takes the partition from whoever had it."""

    def __init__(self, redis: Client, settings: Settings, spec: FeatureSpec, partition: int) -> None:
        self._redis = redis
        self.keys = {name: partition_key(settings, partition, name) for name in KEYS}
        self._owner = uuid.uuid4().hex
        self._serial = 0
        check_stored(redis, settings, spec, partition)
        layout = msgspec.json.encode(_Layout(spec, settings.partitions, settings.topic_prefix))
        claim = {"owner": self._owner, "serial": self._serial, "format": FORMAT, "layout": layout}
        redis.hset(self.keys["progress"], mapping=claim)

    def commit(
        self,
        fields: Mapping[str, Any] = {},
        log_entry: bytes = b"",
        outbox_entry: bytes = b"",
        *,
        sent_entries: int = 0,
        blocks: Mapping[str, bytes] = {},
        expired_blocks: Sequence[str] = (),
        replaced_entries: int = 0,
        commands: Sequence[Sequence[Any]] = (),
    ) -> list[str]:
        """Write all of it or raise `Fenced`. Returns the subscribers whose view a former owner may have spoiled."""
        commands = [
            *(("HSET", self.keys["progress"], name, msgspec.json.encode(value)) for name, value in fields.items()),
            *(("HSET", self.keys["blocks"], name, block) for name, block in blocks.items()),
            *(("HDEL", self.keys["blocks"], name) for name in expired_blocks),
            *commands,
        ]
        stale = self._redis.eval(
            *(_COMMIT, len(KEYS), *self.keys.values(), self._owner, self._serial),
            *(log_entry, outbox_entry, sent_entries, replaced_entries),
            *chain.from_iterable((len(command), *command) for command in commands),
        )
        if stale is None:
            raise Fenced
        self._serial += 1
        return [subscriber_id.decode() for subscriber_id in stale]

    def confirm_view(self, subscriber_ids: Sequence[str]) -> None:
        """Views lie outside the hash tag and can't be fenced, so a former owner reports the ones that it wrote."""
        if self._redis.hget(self.keys["progress"], "owner") != self._owner.encode():
            self._redis.sadd(self.keys["stale"], *subscriber_ids)
            raise Fenced


def _decode(text: bytes | None, kind: Any) -> Any:
    return msgspec.json.decode(text or b"{}", type=kind)
