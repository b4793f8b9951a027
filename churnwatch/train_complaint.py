"""`churnwatch train complaint`."""

import contextlib
import json
from pathlib import Path
from typing import Any

import click

from churnwatch.features.settings import Settings
from churnwatch.file_options import with_file_options
from churnwatch.options import with_settings

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@click.command("complaint")
@click.argument("tickets", type=click.Path(path_type=Path))
@click.option(
    "--out",
    default="models/complaint",
    show_default=True,
    type=click.Path(path_type=Path, file_okay=False),
    help="The bundle's folder.",
)
@click.option(
    "--text",
    multiple=True,
    default=["text"],
    metavar="COL",
    help="The text's column; repeat to join several.  [default: text]",
)
@click.option("--label", default="cause", show_default=True, metavar="COL", help="The cause's column.")
@click.option("--method", type=click.Choice(["auto", "subspace-er"]), default="auto", show_default=True)
@click.option(
    "--parameter", "parameters", multiple=True, metavar="NAME=VALUE", help="For subspace-er, such as fusion=majority."
)
@click.option(
    "--embeddings",
    is_flag=False,
    flag_value=MULTILINGUAL,
    metavar="[MODEL]",
    help="Add sentence embeddings, from a folder or the model hub. Given alone, a multilingual model.",
)
@click.option(
    "--review-accuracy",
    type=click.FloatRange(0, 1, min_open=True),
    help="How often verdicts that need no review must be right.  [default: 0.9, where that is practical]",
)
@with_settings("timezone", "cell_status")
@with_file_options
def command(tickets: Path, out: Path, parameters: tuple[str, ...], settings: Settings, **options: Any) -> None:
    """Learn the cause of complaints from TICKETS: a file of labelled tickets, or a history folder."""
    import msgspec

    from churnwatch.training.complaint import train_complaint
    from churnwatch.training.complaint_quality import ComplaintQuality

    bundle = train_complaint(tickets, out, settings, parameters=dict(map(_parameter, parameters)), **options)
    click.echo(msgspec.convert(bundle.manifest.training, ComplaintQuality).text())
    click.echo(f"Wrote the model {bundle.manifest.version} to {out}, with report.html.")


def _parameter(given: str) -> tuple[str, Any]:
    name, _, value = given.partition("=")
    with contextlib.suppress(ValueError):
        return name, json.loads(value)
    return name, value
