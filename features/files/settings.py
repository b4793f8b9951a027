"""The `[files]` table of churnwatch.toml. Light to import, as the command line needs it."""

import codecs
import zoneinfo
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from churnwatch.features.schema import TOPICS, Topic
from churnwatch.features.settings import Settings, convert_settings

Format = Literal[
    "csv", "tsv", "jsonl", "parquet", "xlsx", "asterisk", "freeswitch", "freeswitch-json", "cucm", "3gpp", "tmf621"
]
DateOrder = Literal["dmy", "mdy", "ymd"]
Scalar = str | bool | int | float


class FileSettings(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    """docs/data.md explains each one."""

    # The file
    format: Format | None = None
    records: Topic | None = None
    pattern: str | None = None
    encoding: str = "utf-8"
    separator: Annotated[str, Meta(pattern=r"^([ -~\t]|tab|\\t|space)$")] | None = None
    header: list[str] = []
    sheet: str | None = None

    # Its values
    date_order: DateOrder | None = None
    time_format: str | None = None
    timezone: str | None = None
    decimal: Literal[".", ","] | None = None

    # Their meaning
    columns: dict[str, str] = {}
    values: dict[str, dict[str, Scalar]] = {}
    set: dict[str, Scalar] = {}
    country: str | None = None
    subscribers: list[str] = []

    # What is kept
    sample: float | str = 1.0
    max_bad: float | str = 0.5
    bad_rows: str | None = None

    def __post_init__(self) -> None:
        if not 0 < self.sample_share <= 1:
            raise ValueError("`sample` must be a share above 0, such as 0.1 or 10%")
        if not 0 <= self.max_bad_share <= 1:
            raise ValueError("`max_bad` must be a share, such as 0.1 or 10%")
        try:
            "".encode(codecs.lookup(self.encoding).name)
            zoneinfo.ZoneInfo(self.timezone or "UTC")
        except (LookupError, OSError) as error:
            raise ValueError(str(error).strip("'")) from None

    @property
    def sample_share(self) -> float:
        return _share(self.sample)

    @property
    def max_bad_share(self) -> float:
        return _share(self.max_bad)


def file_settings(settings: Settings, topic: Topic | None = None) -> FileSettings:
    """`[files]`, overlaid with `[files.TOPIC]`. Times without a zone are in `settings.timezone` by default."""
    shared = {name: value for name, value in settings.files.items() if name not in TOPICS}
    own = convert_settings(settings.files.get(topic or "", {}), dict[str, Any], f"files.{topic}")
    values = overlay({"timezone": settings.timezone} | shared, own)
    return convert_settings(values, FileSettings, f"files.{topic}" if own else "files")


def overlay(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for name, value in above.items():
        both_tables = isinstance(value, dict) and isinstance(below.get(name), dict)
        merged[name] = overlay(below[name], value) if both_tables else value
    return merged


def _share(value: float | str) -> float:
    text = str(value).strip()
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return -1
