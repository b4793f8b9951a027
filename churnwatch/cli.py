"""The `churnwatch` command."""

import gc
import importlib
import os
import pkgutil
import sys
from typing import Any

import click

from churnwatch import commands
from churnwatch.features.errors import ChurnwatchError


class Commands(click.Group):
    """Each module in `churnwatch.commands` is the command of that name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader, such as `head`, has what it wanted; without this Python complains again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(0)
        except (ChurnwatchError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="churnwatch")
def main() -> None:
    """Find subscribers who are about to leave, and why customers complain."""
    # A batch is tens of thousands of short-lived objects, and none of them is in a cycle.
    gc.set_threshold(200_000, 20, 100)
