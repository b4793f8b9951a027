"""python -m benchmarks.soak: a worker's memory under a steady feed, and then while idle."""

import tempfile
import time
from pathlib import Path
from statistics import median

import click

from benchmarks.chaos.inputs import simulated_history, trained_models, with_models
from benchmarks.processes import running_workers, wait_for
from churnwatch.features.files import History
from churnwatch.features.settings import Settings
from churnwatch.stream.ingest import ingest
from churnwatch.stream.redis_client import connect
from deploy.local import Kafka, Redis

_FED_SHARE = 0.9  # of the time; the rest is idle
_SAMPLE_S = 5
_PERIODS = 10
_MOST_GROWTH = 0.05


@click.command()
@click.option("--minutes", default=30.0, show_default=True)
@click.option("--subscribers", default=3000, show_default=True, help="Simulated for 180 days.")
@with_models
def main(minutes: float, subscribers: int, models: Path | None) -> None:
    with tempfile.TemporaryDirectory(prefix="churnwatch-soak-") as folder, Kafka() as kafka, Redis() as redis:
        history_folder = simulated_history(Path(folder), subscribers, days=180, seed=1)
        models = models or trained_models(Path(folder))
        settings = Settings(broker=kafka.address, redis=redis.url, clock="event")
        history, client, seconds = History(history_folder, settings), connect(settings), minutes * 60
        samples: list[tuple[float, ...]] = []
        with running_workers(settings, models) as (worker,):
            wait_for(lambda: worker.metric("churnwatch_subscribers"))
            began = time.monotonic()

            def sample_until(due_s: float) -> None:
                while True:
                    elapsed_s = time.monotonic() - began
                    if not samples or elapsed_s >= samples[-1][0] + _SAMPLE_S:
                        resident, files, held = map(sum, map(worker.metric, _SAMPLED))
                        samples.append((elapsed_s, resident / 1e6, client.info()["used_memory"] / 1e6, files, held))
                    if elapsed_s >= due_s:
                        return
                    time.sleep(min(due_s - elapsed_s, 1))

            ingest(history, settings, 1000, lambda sent: sample_until(seconds * _FED_SHARE * sent / history.count))
            sample_until(seconds)
            taken, alerts = sum(worker.metric("churnwatch_events_total")), sum(worker.metric("churnwatch_alerts_total"))
    click.echo(f"{taken:,.0f} of {history.count:,} events taken, {alerts:,.0f} alerts.")
    growth = _show(samples)
    if taken != history.count or growth > _MOST_GROWTH:
        raise click.ClickException("The worker lost events, or its memory grew.")


_SAMPLED = ("process_resident_memory_bytes", "process_open_fds", "churnwatch_subscribers")


def _show(samples: list[tuple[float, ...]]) -> float:
    """Print each period's medians. Returns the growth since the fourth, by which the windows have filled."""
    click.echo("| minute | worker MB | Redis MB | open files | subscribers |\n|---|---|---|---|---|")
    resident, period_s = [], samples[-1][0] / _PERIODS
    for period in range(1, _PERIODS + 1):
        within = [sample[1:] for sample in samples if period - 1 <= sample[0] / period_s <= period]
        worker_mb, redis_mb, files, held = map(median, zip(*within, strict=True))
        click.echo(f"| {period * period_s / 60:.0f} | {worker_mb:.0f} | {redis_mb:.1f} | {files:.0f} | {held:,.0f} |")
        resident.append(worker_mb)
    growth = max(resident[3:]) / resident[3] - 1
    click.echo(f"The worker's memory grew {growth:.1%} from the fourth period on.")
    return growth


if __name__ == "__main__":
    main()
