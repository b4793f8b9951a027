"""`churnwatch simulate`."""

from datetime import datetime
from pathlib import Path
from typing import Literal

import click


@click.command(context_settings={"show_default": True})
@click.option("--subscribers", type=click.IntRange(1), default=5_000, help="The size of the base.")
@click.option("--days", type=click.IntRange(1), default=180, help="The length of the history.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The same seed gives the same files.")
@click.option("--events-per-day", type=float, default=5.0, help="Usage records a subscriber, on average.")
@click.option("--start", type=click.DateTime(["%Y-%m-%d"]), default="2020-01-01", help="The first day, in UTC.")
@click.option("--format", "file_format", type=click.Choice(["jsonl", "parquet"]), default="jsonl")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The folder to write.")
def command(
    subscribers: int,
    days: int,
    seed: int,
    events_per_day: float,
    start: datetime,
    file_format: Literal["jsonl", "parquet"],
    out: Path,
) -> None:
    """Write a simulated operator's history."""
    from tqdm import tqdm

    from churnwatch.training.simulator import Scenario, write_history

    scenario = Scenario(subscribers, days, seed, events_per_day, start.date())
    with tqdm(total=days, desc="Simulating", unit="day", disable=None, leave=False) as progress:
        counts = write_history(scenario, out, file_format, progress.update)
    click.echo(
        f"Simulated {days:,} days from {scenario.start} for {subscribers:,} subscribers in {out}: "
        f"{counts['cdr']:,} usage records, {counts['tickets']:,} tickets and {counts['accounts']:,} account events."
    )
