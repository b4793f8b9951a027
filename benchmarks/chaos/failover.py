"""python -m benchmarks.chaos.failover: the time from a worker's kill until others run all of its partitions."""

import tempfile
import time
from pathlib import Path
from statistics import median

import click

from benchmarks.chaos.inputs import simulated_history, trained_models, with_models
from benchmarks.chaos.workers import FaultyWorker
from benchmarks.processes import servers, wait_for
from churnwatch.features.files import History
from churnwatch.stream.ingest import ingest


def partitions_run_by(worker: FaultyWorker) -> int:
    return worker.get("/metrics")[1].count("\nchurnwatch_subscribers{")


def failover_s(victim: FaultyWorker, others: list[FaultyWorker], partitions: int) -> float:
    """Metrics change once a second, so this may be up to a second too long."""
    began = time.monotonic()
    victim.kill()
    wait_for(lambda: sum(map(partitions_run_by, others)) == partitions, 120)
    return time.monotonic() - began


@click.command()
@click.option("--kills", default=5, show_default=True)
@with_models
def main(kills: int, models: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder, servers() as settings:
        history = simulated_history(Path(folder), subscribers=2000, days=40, seed=1)
        models = models or trained_models(Path(folder))
        ingest(History(history, settings), settings)
        workers, seconds = [FaultyWorker(settings, models, Path(folder, "first.log"))], []
        try:
            for kill in range(kills):
                workers.append(FaultyWorker(settings, models, Path(folder, f"{kill}.log")))
                wait_for(lambda: [partitions_run_by(worker) for worker in workers] == [settings.partitions // 2] * 2)
                seconds.append(failover_s(workers.pop(0), workers, settings.partitions))
        finally:
            for worker in workers:
                worker.kill()
    click.echo(
        f"Failover took {median(seconds):.1f} s at the median of {kills} kills, and {max(seconds):.1f} s at most."
    )


if __name__ == "__main__":
    main()
