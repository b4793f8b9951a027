"""Reproduces each paper's comparison and ablation, and measures `auto`. docs/methods.md describes the data."""

from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.papers import complaints, default, ensembles, networks
from benchmarks.papers.tables import TABLES

PARTS = ("auto", "methods", "fisher-risk", "rwbc", "iga-bp", "swa-dnn", "complaint-auto", "subspace-er")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--on", "tables", multiple=True, type=click.Choice(list(TABLES)), help="For auto and methods.")
@click.option("--repeats", type=click.IntRange(1), default=1, help="Of rwbc's five folds. Its paper has two.")
@click.option(
    "--imbens-python",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python with imbalanced-ensemble, for five more of rwbc's baselines.",
)
def main(parts: tuple[str, ...], data: Path, tables: tuple[str, ...], repeats: int, imbens_python: Path | None) -> None:
    """Print Markdown tables for PARTS, or for all of them. The folder --data holds tables/ and text/."""
    runs: dict[str, Callable[[], None]] = {
        "auto": lambda: default.compare_auto(data, tables or list(TABLES)),
        "methods": lambda: default.compare_methods(data, tables or ["telco", "cell2cell"]),
        "fisher-risk": lambda: ensembles.compare_fisher_risk(data),
        "rwbc": lambda: ensembles.compare_rwbc(data, repeats, imbens_python),
        "iga-bp": lambda: networks.compare_iga_bp(data),
        "swa-dnn": lambda: networks.compare_swa_dnn(data),
        "complaint-auto": lambda: complaints.main(["auto", str(data)], standalone_mode=False),
        "subspace-er": lambda: complaints.main(["paper", str(data)], standalone_mode=False),
    }
    for part in parts or PARTS:
        runs[part]()


if __name__ == "__main__":
    main()
