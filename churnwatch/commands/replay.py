from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import click

from churnwatch.features.settings import Settings
from churnwatch.file_options import with_file_options
from churnwatch.options import FOLD, KAFKA, POLICY, TIME, in_zone, with_settings


@click.command("replay")
@click.argument("source", required=False)
@click.option("--models", type=click.Path(path_type=Path), default="models", help="Holds churn/ and complaint/.")
@click.option(
    "--alerts", type=click.Path(path_type=Path), help="Write alerts here as JSON Lines; - is standard output."
)
@click.option("--alerts-topic", metavar="NAME", help="Send alerts to this topic, which must not be a live one.")
@click.option("--from", "start", type=TIME, help="Earlier events only warm up the features.")
@click.option("--to", "end", type=TIME, help="Stop at this time.")
@click.option("--speed", type=click.FloatRange(0, min_open=True), help="Times real time. The default is full speed.")
@click.option("--compare", type=click.Path(path_type=Path), help="A second churn bundle to backtest beside the first.")
@click.option("--report", type=click.Path(dir_okay=False, path_type=Path), help="Also write the backtest as HTML.")
@with_settings(*KAFKA, *FOLD, *POLICY, "max_silent_days", "cell_status")
@with_file_options
def command(
    settings: Settings,
    source: str | None,
    models: Path,
    alerts: Path | None,
    alerts_topic: str | None,
    start: datetime | None,
    end: datetime | None,
    speed: float | None,
    compare: Path | None,
    report: Path | None,
) -> None:
    """Replay history to alerts and a backtest.

    SOURCE is a folder, file or glob. Without it the input topics are read, and left as they are.
    """
    from tqdm import tqdm

    from churnwatch.features.bundle import Bundle
    from churnwatch.features.history_fold import up_to
    from churnwatch.histories import open_history
    from churnwatch.stream.alert_sinks import file_sink, topic_sink
    from churnwatch.stream.churn_model import ChurnModel
    from churnwatch.stream.models import Models, churn_folder
    from churnwatch.stream.replay import Replay, erasures, paced, shown
    from churnwatch.training.backtest import Backtest
    from churnwatch.training.backtest_report import backtest_html, backtest_text

    start_ms, end_ms = in_zone(start, settings), in_zone(end, settings)
    if start_ms is not None and end_ms is not None and start_ms >= end_ms:
        raise click.UsageError("--from must be before --to.")
    served = Models.load(models, settings)
    compared = {str(models): served.churn}
    if compare:
        compared[f"{compare} (compared)"] = ChurnModel(Bundle.load(churn_folder(compare)))
    for model in compared.values():
        model.spec_for(settings)
    history, settings = open_history(source, settings)
    replay = Replay(settings, served)
    backtest = Backtest(compared, replay.spec, settings, start_ms)
    erased = erasures(history.events(("accounts",)))

    def has_started(time_ms: int) -> bool:
        filled = any(scorer.fold.day.windows_filled for scorer in replay.scorers)
        return filled if start_ms is None else time_ms >= start_ms

    batches = history.events() if end_ms is None else up_to(history.events(), end_ms)
    count = 0
    with ExitStack() as stack:
        sinks = [stack.enter_context(topic_sink(settings, alerts_topic))] if alerts_topic else []
        sinks += [stack.enter_context(file_sink(alerts))] if alerts else []
        progress = stack.enter_context(
            tqdm(total=history.count, desc="Replaying", unit=" events", unit_scale=True, disable=None, leave=False)
        )
        for events in paced(batches, speed, has_started) if speed else batches:
            backtest.note(events)
            raised = shown(replay.feed(events, backtest.observe), start_ms, erased)
            count += len(raised)
            for sink in sinks:
                sink(raised)
            progress.update(len(events))

    click.echo(
        f"Replayed {replay.events:,} events to {count:,} alerts. Left out: {replay.repeats:,} repeats, "
        f"{replay.too_late:,} that came too late and {history.bad_rows:,} bad records.",
        err=True,
    )
    result = backtest.finish([scorer.fold for scorer in replay.scorers])
    click.echo(backtest_text(result), err=str(alerts) == "-")
    if report:
        report.write_text(backtest_html(result), encoding="utf-8")
