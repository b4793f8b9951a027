"""One partition's keys in Redis: a snapshot, the log since, the outbox, and the offsets that they all stand at."""

import uuid
from collections.abc import Mapping, Sequence
from importlib.resources import files
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.features.spec import FeatureSpec
from churnwatch.stream.redis_client import Client
from churnwatch.stream.trail import Offsets, Trail

FORMAT = 1
KEYS = ("progress", "log", "outbox", "blocks", "stale")
_COMMIT = files(__package__).joinpath("commit.lua").read_text()
_READ_UNLESS_REPLACED = """
if (redis.call('HGET', KEYS[4], 'head') or '') ~= ARGV[1] then return false end
return {redis.call('HMGET', KEYS[1], 'progress', 'trail'), redis.call('LRANGE', KEYS[2], 0, -1),
        redis.call('LRANGE', KEYS[3], 0, -1)}
"""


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
    trail: Trail
    blocks: dict[str, bytes]
    log: list[bytes]
    outbox: list[bytes]


class Layout(msgspec.Struct):
    spec: FeatureSpec
    partitions: int
    topic_prefix: str


def partition_key(settings: Settings, partition: int, name: str) -> str:
    return f"{{{settings.namespace}:{partition}}}:{name}"


def read_progress(redis: Client, settings: Settings, partition: int) -> Progress:
    return _decode(redis.hget(partition_key(settings, partition, "progress"), "progress"), Progress)


def read_trail(redis: Client, settings: Settings, partition: int) -> Trail:
    return _decode(redis.hget(partition_key(settings, partition, "progress"), "trail"), Trail)


def check_format(found: str, what: str) -> None:
    if found != str(FORMAT):
        raise ChurnwatchError(
            f"{what} has format {found}, and this release reads {FORMAT}. It was left untouched. Upgrade churnwatch."
        )


def read_layout(redis: Client, settings: Settings, partition: int) -> Layout | None:
    """What the stored state was built with, if there is any."""
    found: list[Any] = redis.hmget(partition_key(settings, partition, "progress"), "format", "layout")
    found_format, layout = found
    if found_format is None:
        return None
    check_format(found_format.decode(), _where(settings))
    return _decode(layout, Layout)


def check_stored(redis: Client, settings: Settings, spec: FeatureSpec, partition: int) -> None:
    """Refuse state that this worker would misread."""
    if (stored := read_layout(redis, settings, partition)) is None:
        return
    check_layout(stored, settings)
    if differences := stored.spec.differences(spec):
        raise ChurnwatchError(
            f"{_where(settings)} was built with {', '.join(differences)}. Go back to those settings, or stop all "
            "workers and run `churnwatch reset` to rebuild the state from the topics."
        )


def check_layout(stored: Layout, settings: Settings) -> None:
    where = _where(settings)
    if stored.topic_prefix != settings.topic_prefix:
        raise ChurnwatchError(
            f"{where} belongs to the topics with prefix {stored.topic_prefix!r}. Give these topics their own namespace."
        )
    if stored.partitions != settings.partitions:
        raise ChurnwatchError(
            f"{where} was built on {stored.partitions} partitions, and the topics now have {settings.partitions}, "
            "which moves subscribers away from their history. See 'Changing the partitions' in docs/operation.md."
        )


def _where(settings: Settings) -> str:
    return f"The state in Redis under the namespace {settings.namespace}"


def read_stored(redis: Client, settings: Settings, partition: int) -> Stored:
    """The state as of one commit, even while an owner writes. Blocks change only with a new head."""
    keys = [partition_key(settings, partition, name) for name in KEYS]
    while True:
        head = redis.hget(keys[3], "head") or b""
        blocks = {name.decode(): block for name, block in redis.hscan_iter(keys[3], count=100)}
        if found := redis.eval(_READ_UNLESS_REPLACED, len(keys), *keys, head):
            (progress, trail), log, outbox = found
            return Stored(_decode(progress, Progress), _decode(trail, Trail), blocks, log, outbox)


class Store:
    """The owner's access. Making one takes the partition from whoever had it."""

    def __init__(self, redis: Client, settings: Settings, spec: FeatureSpec, partition: int) -> None:
        self._redis = redis
        self.keys = {name: partition_key(settings, partition, name) for name in KEYS}
        self._owner = uuid.uuid4().hex
        self._serial = 0
        check_stored(redis, settings, spec, partition)
        layout = msgspec.json.encode(Layout(spec, settings.partitions, settings.topic_prefix))
        claim: dict[Any, Any] = {"owner": self._owner, "serial": self._serial, "format": FORMAT, "layout": layout}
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
        arguments: list[Any] = [self._owner, self._serial, log_entry, outbox_entry, sent_entries, replaced_entries]
        arguments += chain.from_iterable((len(command), *command) for command in commands)
        stale = self._redis.eval(_COMMIT, len(KEYS), *self.keys.values(), *arguments)
        if stale is None:
            raise Fenced
        if stale == 0:
            raise ChurnwatchError(
                f"Part of the state beside {self.keys['progress']} is gone from Redis: a key was deleted or evicted. "
                "Stop all workers and run `churnwatch reset` to rebuild the state from the topics."
            )
        self._serial += 1
        return [subscriber_id.decode() for subscriber_id in stale]

    def confirm_view(self, subscriber_ids: Sequence[str]) -> None:
        """Views lie outside the hash tag and can't be fenced, so a former owner reports the ones that it wrote."""
        if self._redis.hget(self.keys["progress"], "owner") != self._owner.encode():
            self._redis.sadd(self.keys["stale"], *subscriber_ids)
            raise Fenced


def _decode(text: bytes | str | None, kind: Any) -> Any:
    return msgspec.json.decode(text or b"{}", type=kind)
