"""`churnwatch score`"""

import sys
from pathlib import Path

import click

from churnwatch.features.settings import Settings
from churnwatch.file_options import with_file_options
from churnwatch.options import with_settings


@click.command()
@click.argument("bundle", type=click.Path(path_type=Path))
@click.argument("file", type=click.Path(path_type=Path))
@with_settings("timezone", "cell_status")
@with_file_options
def command(bundle: Path, file: Path, settings: Settings) -> None:
    """Score a table or tickets, and write CSV in row order.

    A churn model gives churn_probability, after the subscriber's id if there is one. A model trained on events scores
    what `churnwatch features` writes. A complaint model gives cause and confidence.
    """
    from churnwatch.features.bundle import Bundle
    from churnwatch.features.rows import as_text
    from churnwatch.stream.table_scoring import score_file

    scores = score_file(Bundle.load(bundle), file, settings)
    for name in scores.select_dtypes(exclude=["number", "bool"]):
        scores[name] = as_text(scores[name].tolist())
    scores.to_csv(sys.stdout.buffer, index=False, lineterminator="\n")
