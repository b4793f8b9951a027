import contextlib
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from churnwatch.features.settings import Settings
from churnwatch.options import SERVICES, TIME, in_zone, with_settings
from churnwatch.stream.desk.settings import DeskSettings, Group

if TYPE_CHECKING:
    from churnwatch.stream.alerts import Filter


@click.command("alerts")
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")
@click.option("--follow/--no-follow", default=True, help="Wait for more at the end of the topic.")
@click.option("--new", "new_only", is_flag=True, help="Start at the end of the topic.")
@click.option("--min-probability", type=click.FloatRange(0, 1), default=0, help="Only alerts from this probability.")
@click.option("--team", "teams", metavar="NAME", multiple=True, help="Only this team's.")
@click.option("--reason", "reasons", type=click.Choice(get_args(Group)), multiple=True, help="Only with this reason.")
@click.option("--cause", "causes", metavar="NAME", multiple=True, help="Only with this complaint cause.")
@click.option("--trigger", "triggers", type=click.Choice(["event", "silence"]), multiple=True)
@click.option("--subscriber", "subscribers", metavar="ID", multiple=True, help="Only this subscriber's.")
@click.option("--since", type=TIME, help="Only alerts from this time.")
@click.option(
    "--call-list",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Write today's calls as CSV; - is standard output.",
)
@click.option("--capacity", type=click.IntRange(1), help="The most calls on the list.")
@click.option("--webhook", metavar="URL", envvar="CHURNWATCH_WEBHOOK", help="POST each alert here, signed.")
@click.option("--webhook-name", metavar="NAME", help="Keeps a webhook's place when its URL or filters change.")
@with_settings(*SERVICES, "timezone")
def command(
    settings: Settings,
    as_json: bool,
    follow: bool,
    new_only: bool,
    since: datetime | None,
    call_list: Path | None,
    capacity: int | None,
    webhook: str | None,
    webhook_name: str | None,
    **conditions: Any,
) -> None:
    """Follow the alerts, export a call list or feed a webhook."""
    import msgspec

    from churnwatch.stream.alerts import HEADING, Filter, describe, read_alerts
    from churnwatch.stream.faults import explained
    from churnwatch.stream.logs import configure_logging
    from churnwatch.stream.messages import Alert

    desk, wanted = DeskSettings.of(settings), Filter(**conditions, since_ms=in_zone(since, settings))
    if call_list and (webhook or as_json):
        raise click.UsageError("--call-list writes CSV, and goes with neither --webhook nor --json.")
    if capacity and not call_list:
        raise click.UsageError("--capacity is for --call-list.")
    if call_list:
        return _export(settings, call_list, capacity or desk.capacity, wanted)
    configure_logging("warning")
    heading = [] if as_json else [HEADING]

    def show(alert: Alert) -> None:
        if heading:
            click.echo(heading.pop())
        if as_json:
            sys.stdout.buffer.write(msgspec.json.encode(alert) + b"\n")
        else:
            print(describe(alert))
        if follow or webhook:
            sys.stdout.flush()

    with contextlib.suppress(KeyboardInterrupt), explained():
        if webhook:
            from churnwatch.stream.desk.webhook import Webhook

            hook = Webhook(settings, webhook, desk.webhook_secret, wanted, webhook_name)
            hook.run(show, follow=follow, new_only=new_only)
            click.echo(
                f"Delivered {hook.counts['delivered']:,} alerts. {hook.counts['expired']:,} had expired.", err=True
            )
        else:
            for alert in filter(wanted, read_alerts(settings, follow=follow, new_only=new_only)):
                show(alert)
    sys.stdout.flush()


def _export(settings: Settings, path: Path, capacity: int | None, wanted: "Filter") -> None:
    from churnwatch.stream.desk.call_list import as_csv, call_list
    from churnwatch.stream.desk.reading import Reader, is_fresh
    from churnwatch.stream.faults import explained
    from churnwatch.stream.redis_client import connect

    with explained():
        reader = Reader.of_workers(connect(settings), settings)
        calls, statuses = call_list(reader, capacity, wanted), reader.statuses()
    if str(path) == "-":
        sys.stdout.buffer.write(as_csv(calls).encode())
    else:
        path.write_bytes(as_csv(calls).encode("utf-8-sig"))  # without the mark, Excel misreads all but ASCII
    click.echo(
        f"{len(calls):,} calls, with {sum(call.revenue_at_risk for call in calls):,.2f} a month at risk.", err=True
    )
    if not all(map(is_fresh, statuses)):
        click.echo("Not every partition has a worker, so the list may miss recent opt-outs and contacts.", err=True)
