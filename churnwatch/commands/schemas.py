from pathlib import Path

import click
import msgspec

from churnwatch.features.schema import SCHEMAS
from churnwatch.stream import messages

TYPES: dict[str, type] = {
    **{str(topic): kind for topic, kind in SCHEMAS.items()},
    messages.RETENTION: messages.Alert,
    messages.CONTROL: messages.Alert,
    messages.COMPLAINT_CAUSES: messages.ComplaintCause,
    messages.DEAD_LETTERS: messages.DeadLetter,
}


@click.command("schemas")
@click.argument("topic", type=click.Choice(list(TYPES)), required=False)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write TOPIC.json files to this folder.")
def command(topic: str | None, out: Path | None) -> None:
    """Print the JSON Schema of a topic, or those of all by name."""
    schemas = {
        name: {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(kind)}
        for name, kind in TYPES.items()
        if topic in (None, name)
    }
    if out is None:
        click.echo(_text(schemas[topic] if topic else schemas), nl=False)
        return
    out.mkdir(parents=True, exist_ok=True)
    for name, schema in schemas.items():
        (out / f"{name}.json").write_bytes(_text(schema))


def _text(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"
