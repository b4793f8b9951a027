from pathlib import Path

import click

from churnwatch.features.settings import Settings
from churnwatch.options import FOLD, POLICY, SERVICES, with_settings


@click.command("worker")
@click.option("--models", type=click.Path(path_type=Path), default="models", help="Holds churn/ and complaint/.")
@click.option("--web", metavar="HOST:PORT", help="For the page, metrics and probes. The default is 127.0.0.1:6066.")
@click.option("--log-level", type=click.Choice(["debug", "info", "warning"]), default="info")
@click.option("--log-json", is_flag=True, envvar="CHURNWATCH_LOG_JSON", help="Log JSON lines.")
@with_settings(*SERVICES, *FOLD, *POLICY, "max_silent_days", "clock", "cell_status", "wrong_partition", "on_gap")
def command(settings: Settings, models: Path, web: str | None, log_level: str, log_json: bool) -> None:
    """Score live events from Kafka and send retention alerts."""
    import asyncio

    from churnwatch.stream.logs import worker_log
    from churnwatch.stream.serve import serve
    from churnwatch.stream.startup import prepare_worker

    with worker_log(log_level, log_json):
        asyncio.run(serve(prepare_worker(settings, models), web))
