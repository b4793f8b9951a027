import click
import msgspec

from churnwatch.features.settings import Settings, convert_settings
from churnwatch.options import SERVICES, with_settings


@click.command("repartition")
@click.argument("count", type=int)
@click.option("--to-namespace", required=True, help="A namespace that is not in use.")
@click.option("--to-prefix", required=True, help="A topic prefix that is not in use.")
@with_settings(*SERVICES, "on_gap")
def command(settings: Settings, count: int, to_namespace: str, to_prefix: str) -> None:
    """Copy the inputs and the lasting facts to new topics of COUNT partitions.

    Stop the feeds and the workers first. No opt-out, departure or cooldown is lost, and nothing is sent twice.
    """
    from churnwatch.stream.faults import explained
    from churnwatch.stream.repartition import repartition

    changes = {"partitions": count, "namespace": to_namespace, "topic_prefix": to_prefix}
    new = convert_settings(msgspec.structs.asdict(settings) | changes, Settings)
    with explained():
        copied = repartition(settings, new)
    click.echo(
        f'Copied {copied:,} records. Set namespace = "{to_namespace}", topic_prefix = "{to_prefix}" and '
        f"partitions = {count}, then start the workers and the feeds. Alerts will go to {new.topic('retention')}."
    )
