"""What `churnwatch models` does: check a bundle, change the plan, and wait until the workers have followed it."""

import time
from pathlib import Path

from churnwatch.features.bundle import Bundle
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.stream.desk.reading import Reader, is_fresh
from churnwatch.stream.desk.records import Status
from churnwatch.stream.desk.registry import KINDS, Entry, Kind, Registry
from churnwatch.stream.desk.switching import try_out
from churnwatch.stream.models import churn_folder
from churnwatch.stream.redis_client import connect

_WAIT_S = 60
_NO_WORKER = "No worker is running. Each follows this when it starts."


class Rollout:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._redis = settings, connect(settings)
        self.registry = Registry(self._redis, settings)

    def publish(self, folder: Path, note: str = "") -> Entry:
        bundle = Bundle.load(churn_folder(folder) if (folder / "churn").is_dir() else folder)
        try_out(bundle, self._settings)
        return self.registry.publish(bundle, note)

    def resolve(self, name: str) -> Entry:
        """A published version, or its beginning, or a folder to publish."""
        return self.publish(Path(name)) if name and Path(name).is_dir() else self.registry.find(name)

    def promote(self, name: str) -> str:
        entry = self.resolve(name)
        self.registry.promote(entry)
        try:
            outcome = self._wait_for(entry.kind, entry.version)
        except ChurnwatchError:
            self.registry.withdraw(entry)
            raise
        if self.registry.plan().shadow == entry.version:
            self.registry.set_shadow(None)
        return f"Promoted {entry.kind} {entry.version}. {outcome}"

    def shadow(self, name: str) -> str:
        entry, before = self.resolve(name), self.registry.plan().shadow
        if entry.kind != "churn":
            raise ChurnwatchError(f"{entry.version} is a complaint model, and only a churn model can be a shadow.")
        if any(status.models["churn"] == entry.version for status in self.running()):
            raise ChurnwatchError(f"{entry.version} is the model being served. A shadow must be another.")
        self.registry.set_shadow(entry.version)
        try:
            return f"{entry.version} is the shadow. {self._wait_for('shadow', entry.version)}"
        except ChurnwatchError:
            self.registry.set_shadow(before)
            raise

    def roll_back(self, kind: Kind) -> str:
        withdrawn = self.registry.roll_back(kind)
        earlier = getattr(self.registry.plan(), kind)[-1:]
        outcome = self._wait_for(kind, earlier[0] if earlier else None)
        return f"Rolled {kind} back from {withdrawn} to {earlier[0] if earlier else 'the --models folder'}. {outcome}"

    def table(self) -> list[tuple[str, ...]]:
        """Published versions, and those that workers serve from their folders."""
        plan, running = self.registry.plan(), self.running()
        roles = {plan.shadow: "shadow"} | {
            version: "promoted" for kind in KINDS for version in getattr(plan, kind)[-1:]
        }

        def workers(version: str) -> str:
            return str(len({status.worker for status in running if version in status.models.values()}))

        rows: dict[str, tuple[str, ...]] = {
            it.version: (
                it.kind,
                roles.get(it.version, "published"),
                it.method,
                f"{it.trained:%Y-%m-%d %H:%M}",
                it.note,
            )
            for it in self.registry.entries()
        }
        for status in running:
            for kind, version in status.models.items():
                rows.setdefault(version, (kind, "--models", "", "", ""))
        header = ("version", "workers", "kind", "state", "method", "trained", "note")
        return [header, *((version, workers(version), *row) for version, row in rows.items())]

    def running(self) -> list[Status]:
        if not Reader(self._redis, self._settings).statuses():
            return []
        return list(filter(is_fresh, Reader.of_workers(self._redis, self._settings).statuses()))

    def _wait_for(self, role: str, version: str | None) -> str:
        """With no version, until each serves its own folder's."""
        deadline = time.monotonic() + _WAIT_S
        while running := self.running():
            if why := next((status.refused[version] for status in running if version in status.refused), None):
                raise ChurnwatchError(f"A worker refused {version}, so the model before it goes on serving. {why}")
            wanted = [version or status.own_models.get(role) for status in running]
            if wanted == [status.models.get(role) for status in running]:
                count = len({status.worker for status in running})
                return "The worker has switched." if count == 1 else f"All {count} workers have switched."
            if time.monotonic() > deadline:
                return "Not every worker has switched yet. `churnwatch models list` shows which have."
            time.sleep(0.1)
        return _NO_WORKER
