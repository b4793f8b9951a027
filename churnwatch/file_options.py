"""The flags of every command that reads a file."""

import functools
from typing import Any, get_args

import click
import msgspec

from churnwatch.features.files.settings import DateOrder, Format, file_settings, overlay
from churnwatch.features.schema import TOPICS
from churnwatch.features.settings import Settings
from churnwatch.options import Command

_FLAGS: dict[str, dict[str, Any]] = {
    "format": {
        "type": click.Choice(get_args(Format), case_sensitive=False),
        "metavar": "FORMAT",
        "help": f"One of {', '.join(get_args(Format))}. By default the file's name decides.",
    },
    "records": {"type": click.Choice(TOPICS), "help": "What the files hold, where their names don't say."},
    "pattern": {"metavar": "GLOB", "help": "In a folder, read only the files with such names."},
    "encoding": {"metavar": "NAME", "help": "Such as gbk, cp1252 or utf-16. The default is utf-8."},
    "separator": {"metavar": "CHAR", "help": "Between columns: a character, tab or space."},
    "header": {"metavar": "A,B,...", "help": "Column names for files that have none."},
    "sheet": {"metavar": "NAME", "help": "The sheet of a workbook."},
    "column": {"metavar": "FIELD=COLUMN", "multiple": True, "help": "Take a field from this column."},
    "value": {"metavar": "FIELD:THEIRS=OURS", "multiple": True, "help": "Translate a value, or `skip` its rows."},
    "set": {"metavar": "FIELD=VALUE", "multiple": True, "help": "The value of a field where the file has none."},
    "date_order": {"type": click.Choice(get_args(DateOrder)), "help": "How to read 01/02/03."},
    "time_format": {"metavar": "FORMAT", "help": "A strptime format, for unusual times."},
    "file_timezone": {"metavar": "ZONE", "help": "The zone of the files' times, if not that of --timezone."},
    "decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "country": {"metavar": "CODE", "help": "Subscriber ids are phone numbers, national ones being of this country."},
    "subscribers": {
        "metavar": "PATTERN",
        "multiple": True,
        "help": "Which callers and callees are subscribers: '+4477*', '1???' or @FILE.",
    },
    "sample": {"metavar": "SHARE", "help": "Keep a stable share of subscribers, such as 0.1 or 10%."},
    "max_bad": {"metavar": "SHARE", "help": "Stop if more of a file's rows are bad. The default is 50%."},
    "bad_rows": {"metavar": "FILE", "help": "Where bad rows are written. The default is a temporary file."},
}


def with_file_options(command: Command) -> Command:
    """Add the reader's flags and fold them into `settings.files`. It goes below `with_settings`."""

    @functools.wraps(command)
    def run(settings: Settings, **arguments: Any) -> Any:
        flags = {name: arguments.pop(f"files_{name}") for name in _FLAGS}
        settings = msgspec.structs.replace(settings, files=overlay(settings.files, _as_table(flags)))
        for topic in TOPICS:
            file_settings(settings, topic)
        return command(settings=settings, **arguments)

    for name in reversed(_FLAGS):
        click.option("--" + name.replace("_", "-"), f"files_{name}", **_FLAGS[name])(run)
    return run


def _as_table(flags: dict[str, Any]) -> dict[str, Any]:
    assignments = {flag: flags.pop(flag) for flag in ("column", "value", "set")}
    flags["timezone"] = flags.pop("file_timezone")
    flags["header"] = flags["header"] and flags["header"].split(",")
    table = {name: value for name, value in flags.items() if value}
    for flag, texts in assignments.items():
        for text in texts:
            table = overlay(table, _assignment(flag, text))
    return table


def _assignment(flag: str, text: str) -> dict[str, Any]:
    """`tickets.time=opened` becomes `[files.tickets.columns] time = "opened"`."""
    field, _, value = text.partition(":" if flag == "value" else "=")
    theirs, equals, ours = value.rpartition("=")
    if not field or not value or (flag == "value" and not equals):
        raise click.BadParameter(f"write {_FLAGS[flag]['metavar']}, not {text!r}", param_hint=f"--{flag}")
    topic, _, rest = field.partition(".")
    own = topic in TOPICS
    heading = {"column": "columns", "value": "values", "set": "set"}[flag]
    table = {heading: {rest if own else field: {theirs: ours} if flag == "value" else value}}
    return {topic: table} if own else table
