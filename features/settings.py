"""Settings, from `churnwatch.toml`, then `CHURNWATCH_*` variables, then flags."""

import os
import tomllib
import zoneinfo
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.schema import Topic

Days = Annotated[int, Meta(ge=1, le=366)]
Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]*$")]


class Settings(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """docs/settings.md explains each one."""

    # Services
    broker: str | None = None
    redis: str | None = None
    namespace: Annotated[Name, Meta(min_length=1)] = "churnwatch"
    topic_prefix: Name = ""
    partitions: Annotated[int, Meta(ge=1, le=4096)] = 4
    kafka: dict[str, Any] = {}  # librdkafka's names, for every Kafka client

    # Features
    timezone: str | None = None  # days are UTC's when unset; a time without a zone then needs one
    windows: tuple[Days, ...] = (7, 30)
    lateness_days: Days = 7
    idle_days: Annotated[int, Meta(ge=31, le=3660)] = 400
    activity_topic: Topic | None = None  # the bundle's, or the first of cdr, accounts and tickets that a history has

    # Churn
    horizon_days: Days = 30
    inactive_days: Days = 30
    max_silent_days: Days = 14

    # Alerts
    daily_budget: Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^\d+(\.\d+)?%?$")] = "0.25%"
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
    cooldown_days: Days = 14
    alert_lifetime_days: Days = 3
    clock: Literal["wall", "event"] = "wall"

    # Worker
    wrong_partition: Literal["stop", "dead-letter"] = "stop"
    on_gap: Literal["stop", "continue"] = "stop"
    cell_status: str | None = None

    # Tables that the code which uses them checks
    files: dict[str, Any] = {}
    desk: dict[str, Any] = {}
    operation: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if not {7, 30} <= set(self.windows):
            raise ValueError("`windows` must include 7 and 30")
        if self.idle_days <= max(self.windows):
            raise ValueError("`idle_days` must be longer than the longest window")
        try:
            zoneinfo.ZoneInfo(self.timezone or "UTC")
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"`timezone` must be a name such as Europe/London, not {self.timezone!r}") from None

    def topic(self, name: str) -> str:
        """The name in Kafka of one of our topics."""
        return self.topic_prefix + name


def load_settings(path: Path | None = None, **flags: Any) -> Settings:
    """Flags that are None were not given. `CHURNWATCH_KAFKA__SASL_PASSWORD` sets `sasl_password` in `[kafka]`."""
    values = _read_file(path)
    for variable, text in os.environ.items():
        name, _, key = variable.removeprefix("CHURNWATCH_").lower().partition("__")
        if variable.startswith("CHURNWATCH_") and name in Settings.__struct_fields__ and text:
            values[name] = values.get(name, {}) | {key: text} if key else text
    for name, value in flags.items():
        if value is not None:
            values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    if isinstance(values.get("windows"), str):
        values["windows"] = values["windows"].replace(",", " ").split()
    return convert_settings(values, Settings)


def convert_settings(values: dict[str, Any], kind: Any, table: str = "") -> Any:
    """Check `values` against a Struct; `table` is their heading in the file."""
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        where = f" under [{table}]" if table else ""
        raise ChurnwatchError(f"A setting{where} is wrong: {error}. See docs/settings.md.") from None


def _read_file(path: Path | None) -> dict[str, Any]:
    named = path or os.environ.get("CHURNWATCH_CONFIG")
    path = Path(named or "churnwatch.toml")
    if not named and not path.exists():
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ChurnwatchError(f"Can't read the settings in {path}: {error}.") from None
