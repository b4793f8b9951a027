import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from churnwatch.features.settings import Settings
from churnwatch.options import SERVICES, with_settings


@click.group("models")
def command() -> None:
    """Change the models of running workers.

    MODEL is a bundle's folder, or the beginning of a published version.
    """


def _with_rollout(act: Callable[..., str]) -> Callable[..., None]:
    @with_settings(*SERVICES)
    @functools.wraps(act)
    def run(settings: Settings, **arguments: Any) -> None:
        from churnwatch.stream.desk.rollout import Rollout
        from churnwatch.stream.faults import explained

        with explained():
            click.echo(act(Rollout(settings), **arguments))

    return run


@command.command("publish")
@click.argument("bundle", type=click.Path(path_type=Path))
@click.option("--note", default="", help="Shown in the list.")
@_with_rollout
def publish(rollout: Any, bundle: Path, note: str) -> str:
    """Check a bundle, store it in Redis and print its version."""
    return rollout.publish(bundle, note).version


@command.command("list")
@_with_rollout
def list_models(rollout: Any) -> str:
    """Show the versions, and how many workers use each."""
    rows = rollout.table()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@command.command("shadow")
@click.argument("model", required=False)
@click.option("--stop", is_flag=True, help="End the comparison.")
@_with_rollout
def shadow(rollout: Any, model: str | None, stop: bool) -> str:
    """Compare a churn model with the served one. It raises no alerts."""
    if stop == bool(model):
        raise click.UsageError("Give either MODEL or --stop.")
    if stop:
        rollout.registry.set_shadow(None)
    return "There is no shadow now." if stop else rollout.shadow(model)


@command.command("promote")
@click.argument("model")
@_with_rollout
def promote(rollout: Any, model: str) -> str:
    """Serve a model on all workers, with no restart."""
    return rollout.promote(model)


@command.command("rollback")
@click.argument("kind", type=click.Choice(["churn", "complaint"]), default="churn")
@_with_rollout
def rollback(rollout: Any, kind: str) -> str:
    """Undo the last promotion."""
    return rollout.roll_back(kind)


@command.command("remove")
@click.argument("version")
@_with_rollout
def remove(rollout: Any, version: str) -> str:
    """Delete a published version from Redis."""
    entry = rollout.registry.find(version)
    rollout.registry.remove(entry)
    return f"Removed {entry.version}."
