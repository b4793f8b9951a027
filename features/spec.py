"""The settings that decide what features mean. Training, bundles and stored state must agree on them."""

import functools
from collections.abc import Container
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from churnwatch.features.events import DAY_MS
from churnwatch.features.schema import Topic
from churnwatch.features.settings import Settings

DAYS = 65_535  # days are numbered from 1970-01-01 and fit 16 bits
NOT_STARTED = -1  # the day of a feed that has had no events
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class FeatureSpec(msgspec.Struct, frozen=True, kw_only=True):
    timezone: str = "UTC"
    windows: tuple[int, ...] = (7, 30)
    lateness_days: int = 7
    activity_topic: Topic = "cdr"

    @classmethod
    def from_settings(cls, settings: Settings, activity_topic: Topic = "cdr") -> Self:
        """`activity_topic` applies where the settings name none."""
        return cls(
            timezone=settings.timezone or "UTC",
            windows=tuple(sorted(set(settings.windows))),
            lateness_days=settings.lateness_days,
            activity_topic=settings.activity_topic or activity_topic,
        )

    @classmethod
    def for_history(cls, settings: Settings, topics: Container[str]) -> Self:
        """The spec for a history that holds `topics`."""
        by_preference: tuple[Topic, ...] = ("cdr", "accounts", "tickets")
        return cls.from_settings(settings, next((topic for topic in by_preference if topic in topics), "cdr"))

    def differences(self, wanted: Self) -> list[str]:
        """Each setting that differs, in words."""
        pairs = ((name, getattr(self, name), getattr(wanted, name)) for name in self.__struct_fields__)
        return [f"{name} = {ours} (the settings say {theirs})" for name, ours, theirs in pairs if ours != theirs]

    def days(self, time_ms: Any) -> NDArray[np.int64]:
        """The number of the calendar day, in our zone, of each time."""
        if self.timezone == "UTC":
            return np.asarray(time_ms) // DAY_MS
        return np.maximum(np.searchsorted(_day_starts(self.timezone), time_ms, side="right") - 1, 0)

    def day_start_ms(self, day: int) -> int:
        return _day_start_ms(ZoneInfo(self.timezone), day)


def date_of(day: int) -> date:
    return _EPOCH.date() + timedelta(days=day)


def to_ms(time: datetime) -> int:
    return (time - _EPOCH) // timedelta(milliseconds=1)


def from_ms(time_ms: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=time_ms)


def _day_start_ms(zone: ZoneInfo, day: int) -> int:
    return to_ms(_EPOCH.replace(tzinfo=zone) + timedelta(days=day))


@functools.cache
def _day_starts(timezone: str) -> NDArray[np.int64]:
    zone = ZoneInfo(timezone)
    return np.array([_day_start_ms(zone, day) for day in range(DAYS)])
