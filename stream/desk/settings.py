"""The `[desk]` table of the settings. docs/desk.md explains each one."""

import hashlib
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta

from churnwatch.features.settings import Settings, convert_settings

Group = Literal["drops", "bill", "complaints", "usage", "inactivity", "recharges", "tenure", "profile", "mixed"]


class Rule(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A row of the action table. A condition that is left out matches anything."""

    reason: Group | None = None  # the group of the alert's first reason
    cause: str | None = None  # of the subscriber's latest complaint
    action: str
    team: str


class DeskSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    token: str | None = None
    webhook_secret: str | None = None
    capacity: Annotated[int, Meta(ge=1)] | None = None
    not_reached: tuple[str, ...] = ("no_answer", "busy", "voicemail", "not_reached", "unreachable", "failed")
    control_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.0
    control_salt: str = "control"
    actions: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        return convert_settings(settings.desk, cls, "desk")

    def in_control(self, subscriber_id: str) -> bool:
        """Stable across workers, restarts and replays. A larger share keeps those who were in the smaller one."""
        if not self.control_share:
            return False
        digest = hashlib.sha256(f"{self.control_salt}:{subscriber_id}".encode()).digest()
        return int.from_bytes(digest[:4]) < self.control_share * 2**32

    @property
    def experiment(self) -> str:
        """Names this split. Outcomes under different splits are never pooled."""
        split = f"{self.control_salt}:{self.control_share}"
        return hashlib.sha256(split.encode()).hexdigest()[:12] if self.control_share else ""

    def was_reached(self, outcome: str | None) -> bool:
        return _plain(outcome or "") not in map(_plain, self.not_reached)


def _plain(word: str) -> str:
    return "".join(filter(str.isalnum, word.lower()))
