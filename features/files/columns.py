"""Which of a file's columns fills which field."""

import difflib
import re
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.files.cells import Cells, each_distinct
from churnwatch.features.files.chunk import Chunk, FileError, as_text, key, mask, matches, spelled
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.settings import FileSettings
from churnwatch.features.files.vocabulary import FIELDS, PARTIES, SKIP, UNITS, fields_of, usual_names
from churnwatch.features.schema import Topic

ATTRIBUTE = "attributes."
_DATES = ("date", "start_date", "call_date", "event_date")  # beside a column with the time of day
_ALL_FIELDS = sorted({field for topic in FIELDS for field in fields_of(topic)})


class Found(NamedTuple):
    name: str  # the file's
    column: pa.Array


def check_fields(settings: FileSettings) -> None:
    for field in (*settings.columns, *settings.set):
        if field not in _ALL_FIELDS and not field.startswith(ATTRIBUTE):
            close = difflib.get_close_matches(field, _ALL_FIELDS, 3, 0.5) or _ALL_FIELDS
            raise ChurnwatchError(f"There is no field {field!r}. Did you mean {' or '.join(close)}?")


def column_for(field: str, chunk: Chunk, settings: FileSettings) -> Found | None:
    """The column that the user names, or else the preset's, or else one with a usual name."""
    preset = PRESETS.get(settings.format or "")
    names = [preset.columns.get(field)] if preset else usual_names(field)
    if chunk.sparse and not preset and {"event_id", "subscriber_id", "time"} <= set(chunk.table.column_names):
        names = [field]  # our own JSON, whose unknown fields the worker ignores
    taken = {key(name) for other, name in settings.columns.items() if other != field}
    for name in [
        settings.columns.get(field),
        *(name for name in names if name == field or key(name or "") not in taken),
    ]:
        if name and (column := chunk.column(name)) is not None:
            dates = [date for spelling in _DATES for date in chunk.spellings(spelling)] if field == "time" else []
            if dates and matches(as_text(column[:20]), r"^\d\d?:\d\d").any():
                return Found(f"{dates[0]}+{name}", chunk.text(f"{dates[0]}+{name}"))
            return Found(next(iter(chunk.spellings(name)), name), column)
    return None


def find_columns(cells: Cells, topic: Topic) -> dict[str, Found]:
    """Each field's column, after `values` and `set`. Marks the rows that the preset or the user skips."""
    chunk, settings = cells.chunk, cells.settings
    fields = fields_of(topic)
    if topic == "accounts":
        fields += [name for name in (*settings.columns, *settings.set) if name.startswith(ATTRIBUTE)]
        fields += [name for name in chunk.table.column_names if name.startswith(ATTRIBUTE)]
    found = {field: column for field in fields if (column := column_for(field, chunk, settings))}
    mapped = {field for field, name in settings.columns.items() if chunk.column(name) is not None}

    if preset := PRESETS.get(settings.format or ""):
        derived = preset.derive(chunk)
        cells.skipped |= derived.pop("skip", False)
        if len(chunk) and cells.skipped.all():  # such as CUCM's quality records, whose columns differ
            return {}
        if absent := [name for name in preset.needs if not chunk.spellings(name) and not chunk.sparse]:
            raise FileError(cells.origin.name, f"this is not {settings.format}: it has no {absent[0]} column.")
        found |= {field: Found(field, column) for field, column in derived.items() if field not in mapped}
    for field, units in UNITS.items():
        if mapped & units.keys():
            found.pop(field, None)
    if mapped & set(PARTIES) and "subscriber_id" not in mapped:
        found.pop("subscriber_id", None)

    for field, translations in settings.values.items():
        name, column = found.get(field) or (field, chunk.column(field))  # any column can skip rows
        if column is not None:
            translated = translate(cells, as_text(column), translations)
            found |= {field: Found(name, translated)} if field in found else {}
    for field in fields:
        if field in settings.set:
            name, column = found.get(field) or (field, pa.nulls(len(chunk)))
            found[field] = Found(name, as_text(column).fill_null(spelled(settings.set[field])))
    _check_needed(cells, topic, found)
    return found


def translate(cells: Cells, text: pa.Array, translations: dict[str, str | bool | int | float]) -> pa.Array:
    """`*` stands for every value that isn't listed, and an empty name for an empty cell."""
    ours = {_value_key(theirs): spelled(value) for theirs, value in translations.items()}
    text = each_distinct(text, lambda cell: ours.get(_value_key(cell), ours.get("*", cell)), pa.string())
    text = text.fill_null(ours[""]) if "" in ours else text
    cells.skipped |= mask(pc.equal(text, SKIP))
    return text


def _value_key(value: str) -> str:
    return value.strip().removesuffix(".0") if re.match(r"\s*-?\d", value) else key(value)


def _check_needed(cells: Cells, topic: Topic, found: dict[str, Found]) -> None:
    chunk, settings = cells.chunk, cells.settings
    if chunk.sparse:
        return
    needed = ["time", *{"cdr": [], "tickets": ["text"], "accounts": ["kind"]}[topic]]
    needed = needed if found.keys() & PARTIES else ["subscriber_id", *needed]
    own = set(fields_of(topic)).difference(*(fields_of(other) for other in FIELDS if other != topic))
    for field in [*needed, *(field for field in settings.columns if field in own)]:
        if field not in found:
            wanted = f"{settings.columns[field]!r}, which is named for " if field in settings.columns else "for "
            remedy = f"Name it with --column {field}=COLUMN" + (" or --set kind=VALUE." if field == "kind" else ".")
            if any(re.fullmatch(r"[-+\d :./]+", name) for name in chunk.table.column_names):
                remedy = f"If it has no header, give --header A,B,... or a --format: {', '.join(PRESETS)}."
            if any("\0" in name for name in chunk.table.column_names):
                raise FileError(
                    cells.origin.name, "this is not plain text. If it is UTF-16, give --encoding utf-16-le."
                )
            has = ", ".join(chunk.table.column_names[:30])[:600]
            raise FileError(cells.origin.name, f"there is no column {wanted}{field} among: {has}. {remedy}")
