"""Published bundles, in Redis, and which of them workers should serve.

{NAMESPACE:models}:bundle:VERSION     a hash of the bundle's files
{NAMESPACE:models}:published          a hash of `Entry`, by version
{NAMESPACE:models}:promoted:KIND      a list of versions, of which the last is served
{NAMESPACE:models}:shadow             a version
"""

from datetime import UTC, datetime
from itertools import chain
from typing import Any, Literal, NamedTuple

import msgspec

from churnwatch.features.bundle import Bundle
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.redis_client import Client

Kind = Literal["churn", "complaint"]
KINDS: tuple[Kind, ...] = ("churn", "complaint")


class Entry(msgspec.Struct):
    version: str
    kind: Kind
    method: str
    trained: datetime
    published: datetime
    note: str


class Plan(NamedTuple):
    """With nothing promoted, each worker serves its own folder."""

    churn: list[str]
    complaint: list[str]
    shadow: str | None


class Registry:
    def __init__(self, redis: Client, settings: Settings) -> None:
        self._redis: Any = redis
        self._prefix = f"{{{settings.namespace}:models}}:"

    def publish(self, bundle: Bundle, note: str = "") -> Entry:
        manifest, now = bundle.manifest, datetime.now(UTC).replace(microsecond=0)
        kind: Kind = "complaint" if manifest.task == "complaint" else "churn"
        entry = Entry(manifest.version, kind, manifest.method, manifest.created, now, note)
        files = chain.from_iterable(bundle.contents().items())
        self._redis.execute_command("HSET", f"{self._prefix}bundle:{entry.version}", *files)
        self._redis.hset(self._prefix + "published", entry.version, msgspec.json.encode(entry))
        return entry

    def entries(self) -> list[Entry]:
        found = [msgspec.json.decode(text, type=Entry) for text in self._redis.hvals(self._prefix + "published")]
        return sorted(found, key=lambda entry: (entry.published, entry.trained))

    def find(self, beginning: str) -> Entry:
        found = [entry for entry in self.entries() if beginning and entry.version.startswith(beginning)]
        if len(found) != 1:
            problem = "Several published versions begin with" if found else "No folder or published version is called"
            raise ChurnwatchError(f"{problem} {beginning!r}. See `churnwatch models list`.")
        return found[0]

    def bundle(self, version: str) -> Bundle:
        files = self._redis.hgetall(f"{self._prefix}bundle:{version}")

        def read(name: str) -> bytes:
            if name.encode() not in files:
                raise ChurnwatchError(f"The published bundle {version} has no {name}. Publish it again.")
            return files[name.encode()]

        return Bundle.read(read, version)

    def plan(self) -> Plan:
        pipeline = self._redis.pipeline(transaction=False)
        for kind in KINDS:
            pipeline.lrange(f"{self._prefix}promoted:{kind}", 0, -1)
        churn, complaint, shadow = pipeline.get(self._prefix + "shadow").execute()
        return Plan(list(map(bytes.decode, churn)), list(map(bytes.decode, complaint)), shadow and shadow.decode())

    def promote(self, entry: Entry) -> None:
        if getattr(self.plan(), entry.kind)[-1:] != [entry.version]:
            self._redis.rpush(f"{self._prefix}promoted:{entry.kind}", entry.version)

    def withdraw(self, entry: Entry) -> None:
        """Undo the newest promotion of this version."""
        self._redis.lrem(f"{self._prefix}promoted:{entry.kind}", -1, entry.version)

    def roll_back(self, kind: Kind) -> str:
        """Returns the version that is no longer served."""
        if not (version := self._redis.rpop(f"{self._prefix}promoted:{kind}")):
            raise ChurnwatchError(f"No {kind} model is promoted, so workers already serve their --models folder.")
        return version.decode()

    def set_shadow(self, version: str | None) -> None:
        if version:
            self._redis.set(self._prefix + "shadow", version)
        else:
            self._redis.delete(self._prefix + "shadow")

    def remove(self, entry: Entry) -> None:
        plan = self.plan()
        if entry.version in (*plan.churn[-1:], *plan.complaint[-1:], plan.shadow):
            raise ChurnwatchError(
                f"{entry.version} is in service. Promote another, roll back or stop the shadow first."
            )
        self._redis.lrem(f"{self._prefix}promoted:{entry.kind}", 0, entry.version)
        self._redis.hdel(self._prefix + "published", entry.version)
        self._redis.delete(f"{self._prefix}bundle:{entry.version}")
