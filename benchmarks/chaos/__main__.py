"""python -m benchmarks.chaos: seeded faults on real servers, with nothing lost, counted twice or alerted twice."""

import shutil
import tempfile
from pathlib import Path

import click

from benchmarks.chaos.inputs import simulated_history, trained_models, with_models
from benchmarks.chaos.run import run_chaos


@click.command()
@click.option("--faults", default=200, show_default=True)
@click.option("--subscribers", default=13_000, show_default=True, help="Each has about 400 events.")
@click.option("--seed", default=1, show_default=True, help="Fixes the history and the faults, but not their timing.")
@with_models
def main(faults: int, subscribers: int, seed: int, models: Path | None) -> None:
    folder = Path(tempfile.mkdtemp(prefix="churnwatch-chaos-"))
    click.echo(f"The workers' logs are in {folder}, which stays if the run fails.", err=True)
    history, models = simulated_history(folder, subscribers, days=90, seed=seed), models or trained_models(folder)
    result = run_chaos(history, models, folder, faults, seed)
    for name, count in sorted(result.faults.items()):
        click.echo(f"{count:>10,}  {name}")
    click.echo(f"{result.traps_sprung:>10,}  of the faults at a step met it; the others ended in a plain kill")
    click.echo("Compared with a clean run:")
    for name, count in result.compared.items():
        click.echo(f"{count:>10,}  {name}")
    if result.problems:
        raise click.ClickException("\n".join(result.problems))
    click.echo("Nothing was lost, counted twice or alerted twice.")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
