"""Flags that several commands share."""

import functools
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from churnwatch.features.settings import Settings, load_settings

Command = Callable[..., Any]

_FLAGS: dict[str, dict[str, Any]] = {
    "broker": {"metavar": "HOST:PORT", "help": "Kafka's address."},
    "redis": {"metavar": "URL", "help": "Redis's address, such as redis://localhost:6379."},
    "namespace": {"help": "Names the Redis keys and the consumer group."},
    "topic_prefix": {"help": "Goes before the name of every topic."},
    "partitions": {"type": int, "help": "Partitions of the input topics."},
    "timezone": {"metavar": "ZONE", "help": "Where days begin, and the zone of times written without one."},
    "activity_topic": {"metavar": "TOPIC", "help": "The topic whose records move the day."},
    "horizon_days": {"type": int, "help": "How far ahead churn is predicted."},
    "inactive_days": {"type": int, "help": "Inactive days that count as churn."},
    "max_silent_days": {"type": int, "help": "Those silent for longer are not trained on or alerted."},
    "daily_budget": {"metavar": "N|N%", "help": "Most alerts a day: a number, or a share of active subscribers."},
    "threshold": {"type": float, "help": "Alert from this probability, in place of the fitted threshold."},
    "cooldown_days": {"type": int, "help": "Days between alerts for one subscriber."},
    "clock": {"type": click.Choice(["wall", "event"]), "help": "`event` also sends alerts that have expired by now."},
    "wrong_partition": {"type": click.Choice(["stop", "dead-letter"]), "help": "For records keyed wrongly."},
    "on_gap": {"type": click.Choice(["stop", "continue"]), "help": "When Kafka has deleted records still needed."},
    "cell_status": {"metavar": "FILE", "help": "A table of cell states, for flags that tickets lack."},
}
KAFKA = ("broker", "namespace", "topic_prefix", "partitions")
SERVICES = (*KAFKA, "redis")
FOLD = ("timezone", "activity_topic")
CHURN = ("horizon_days", "inactive_days", "max_silent_days")
POLICY = ("daily_budget", "threshold", "cooldown_days")


class _Time(click.ParamType):
    name = "time"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            time = datetime.fromisoformat(value)
        except ValueError:
            self.fail(f"write a time as 2025-03-01 or 2025-03-01T12:00:00Z, not {value!r}", param, ctx)
        if not 1970 <= time.year < 2149:
            self.fail(f"the year must be from 1970 to 2148, not {time.year}", param, ctx)
        return time


TIME = _Time()


def in_zone(time: datetime | None, settings: Settings) -> int | None:
    """A TIME flag in epoch milliseconds. One without a zone is in the zone of the settings."""
    if time is None:
        return None
    return int(time.replace(tzinfo=time.tzinfo or ZoneInfo(settings.timezone or "UTC")).timestamp() * 1000 + 0.001)


def with_settings(*names: str) -> Callable[[Command], Command]:
    """Add `--config` and a flag for each named setting, and pass the command `settings` in their place."""
    names = tuple(dict.fromkeys(names))

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(config: Path | None, **arguments: Any) -> Any:
            settings = load_settings(config, **{name: arguments.pop(name) for name in names})
            return command(settings=settings, **arguments)

        for name in reversed(names):
            click.option("--" + name.replace("_", "-"), **_FLAGS[name])(run)
        return click.option("--config", type=click.Path(path_type=Path), help="In place of ./churnwatch.toml.")(run)

    return decorate
