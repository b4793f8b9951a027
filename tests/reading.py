"""Small files, and what the reader makes of them."""

import json

from churnwatch.features.files import History
from churnwatch.features.settings import Settings


def write(folder, name, content, encoding="utf-8"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, list):
        content = "".join(json.dumps(record) + "\n" for record in content)
    path.write_bytes(content.encode(encoding))
    return path


def history(source, zone=None, **files):
    return History(source, Settings(timezone=zone, files=files))


def sent(source, zone=None, **files):
    """The events as `ingest` would send them."""
    return [json.loads(value) for batch in history(source, zone, **files).messages() for _, _, value in batch]


def pick(events, *fields):
    rows = [tuple(event.get(field) for field in fields) for event in events]
    return [row[0] for row in rows] if len(fields) == 1 else rows


def bad_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
