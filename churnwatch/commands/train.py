"""`churnwatch train`"""

from pathlib import Path
from typing import Any

import click

from churnwatch import train_complaint
from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.settings import Settings
from churnwatch.file_options import with_file_options
from churnwatch.options import CHURN, FOLD, KAFKA, POLICY, with_settings
from churnwatch.training.methods import CHURN_METHODS

_ABOVE_ZERO = click.FloatRange(0, 1e6, min_open=True)


@click.group()
def command() -> None:
    """Train a model and write it as a bundle."""


@command.command()
@click.argument("source", type=click.Path(path_type=Path), required=False)
@click.option("--out", type=click.Path(path_type=Path, file_okay=False), default="models/churn", show_default=True)
@click.option("--method", type=click.Choice(CHURN_METHODS), default="auto", show_default=True)
@click.option(
    "--time-budget", "time_budget_s", type=_ABOVE_ZERO, metavar="SECONDS", help="For auto's search. The default is 60."
)
@click.option(
    "--scoring-budget",
    "scoring_budget_us",
    type=_ABOVE_ZERO,
    metavar="MICROSECONDS",
    help="What auto's model may cost a row. The default is 2 for events and 1000 for tables.",
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="For every random choice.")
@click.option("--label", metavar="COLUMN", help="SOURCE is a table, and this column says who churned.")
@click.option("--churn-value", metavar="VALUE", multiple=True, help="Tables: the label that means churn.")
@click.option("--id-column", metavar="COLUMN", help="Tables: names the subscriber, whose rows are kept together.")
@click.option("--ignore", metavar="COLUMN", multiple=True, help="Tables: leave this column out.")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Tables: use a seeming id or give-away anyway.")
@with_settings(*FOLD, *CHURN, *POLICY, *KAFKA)
@with_file_options
def churn(source: Path | None, out: Path, settings: Settings, label: str | None, **options: Any) -> None:
    """Train on a folder of events, on the topics if there is no SOURCE, or on a table with --label."""
    columns = {name: options.pop(name) for name in ("churn_value", "id_column", "ignore", "keep")}
    if label is None:
        if given := [name for name, value in columns.items() if value]:
            raise click.UsageError(f"--{given[0].replace('_', '-')} is for tables, which also need --label.")
        click.echo(_from_events(source, out, settings, options))
    elif source is None:
        raise click.UsageError("--label needs a table: name its file.")
    else:
        from churnwatch.training.table import train_from_table
        from churnwatch.training.table_columns import ColumnChoices

        click.echo(train_from_table(source, out, settings, ColumnChoices(label, **columns), **options))


def _from_events(source: Path | None, out: Path, settings: Settings, options: dict[str, Any]) -> str:
    from churnwatch.histories import open_history
    from churnwatch.training.from_events import train_from_events

    try:
        history, settings = open_history(source, settings)
    except ChurnwatchError as error:
        if source is None or not source.is_file():
            raise
        raise ChurnwatchError(f"{error} If this is a table of customers, name its churn column with --label.") from None
    return train_from_events(history, out, settings, **options)


command.add_command(train_complaint.command, "complaint")
