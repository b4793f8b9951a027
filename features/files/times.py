"""Times in their usual spellings, as milliseconds since 1970. What could mean two things is asked, not guessed."""

from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from churnwatch.features.events import DAY_MS
from churnwatch.features.files.cells import Cells, each_distinct, says_nothing
from churnwatch.features.files.chunk import Mask, as_text, mask, matches

Ints = NDArray[np.int64]

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NUMBERS = {name[:cut]: number for number, name in enumerate(_MONTHS, 1) for cut in (3, 4, 9)}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_FRACTION = r"(?:[.,](?P<fraction>\d{1,3})\d*)?"
_CLOCK = rf"(?P<hour>\d\d?)[:.时](?P<minute>\d\d)分?(?:[:.]?(?P<second>\d\d){_FRACTION}秒?)? ?(?P<half>[ap]\.?m\.?)?"
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
_ZONE = rf" ?(?P<zone>z|(?:utc|gmt)(?:{_OFFSET})?|{_OFFSET})?(?: utc|\[.+\]| \(.+\))?"
_TIME = rf"(?:(?:t|_|,? |,? at ){_CLOCK}{_ZONE})?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_PACKED_CLOCK = r"(?P<hour>\d\d):?(?P<minute>\d\d)"
_EITHER_ORDER = r"(?P<first>\d\d?)[-/.](?P<middle>\d\d?)[-/.](?P<last>\d{4}|\d\d)"
_SPELLINGS = [
    rf"(?P<year>\d{{4}})[-/.年](?P<month>\d\d?|[a-z]{{3,9}})[-/.月]{_DAY}日?{_TIME}",
    rf"{_EITHER_ORDER}{_TIME}",
    rf"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)"
    rf"(?:[t _-]?{_PACKED_CLOCK}:?(?P<second>\d\d){_FRACTION}{_ZONE})?",
    rf"{_DAY}[-/. ]+(?P<month>[a-z]{{3,9}})[-/., ]+(?P<year>\d{{4}}|\d\d)(?:(?:,? |:|,? at ){_CLOCK}{_ZONE})?",
    rf"(?P<month>[a-z]{{3,9}})\.? {_DAY},? (?P<year>\d{{4}}){_TIME}",
    rf"(?P<month>[a-z]{{3}}) {_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})",  # C's and Java's
    rf"(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d){_PACKED_CLOCK}(?P<second>\d\d) ?(?P<zone>[-+]\d{{4}})",  # 3GPP's
]
# Seconds, then milliseconds from 1990: fewer than that in twelve digits is more likely YYMMDDhhmmss.
_EPOCHS = {r"^\d{9,10}(\.\d+)?$": 1e6, r"^(6[3-9]\d{10}|[7-9]\d{11}|1\d{12}|[2-4]\d{12})(\.\d+)?$": 1e3}
_FINER_EPOCH = r"^1\d{15}(\d{3})?$"
_SPREADSHEET_DAYS = r"^[3-5]\d{4}(\.\d+)?$"
_SPREADSHEET_1970 = 25_569


def read_times(cells: Cells, name: str, column: pa.Array) -> pa.Array:
    """Null where the cell is empty. Rows whose cell is not a time are refused."""
    times = _Times(len(column))
    if pa.types.is_timestamp(column.type):
        times.put_typed(column)
    else:
        column = as_text(column)
        if layout := cells.settings.time_format:
            times.put_iso(each_distinct(column, lambda cell: _reformat(cell, layout), pa.string()), cells, name)
        else:
            times.put_iso(column, cells, name)
        if not times.known.all():
            reason = f"{name} is not a date or time: {{}}; --time-format describes an unusual one"
            cells.refuse(~times.known & ~says_nothing(column), reason, column)
    local = times.known & ~times.zoned
    if zone := cells.settings.timezone:
        times.ms[local] = _from_local(times.ms[local], zone)
    else:  # a date alone is that day, and days are UTC's
        remedy = "Name it with --timezone, such as UTC or Europe/London"
        cells.ask(local & times.clocked, f"{{}} in {name} has no time zone. {remedy}", column)
    return pa.array(times.ms, mask=~times.known)


class _Times:
    def __init__(self, count: int) -> None:
        self.ms = np.zeros(count, np.int64)
        self.known, self.zoned, self.clocked = np.zeros((3, count), bool)

    def put(self, rows: Ints | slice, ms: Ints, zoned: Mask | bool, clocked: Mask | bool, known: Mask | bool) -> None:
        self.ms[rows], self.zoned[rows], self.clocked[rows], self.known[rows] = ms, zoned, clocked, known

    def put_typed(self, column: pa.Array, clocked: Mask | bool = True) -> None:
        ticks = column.cast(pa.int64()).fill_null(0).to_numpy()
        ms = ticks * 1000 if column.type.unit == "s" else ticks // {"ms": 1, "us": 10**3, "ns": 10**6}[column.type.unit]
        self.put(slice(None), ms, column.type.tz is not None, clocked, mask(column.is_valid()))

    def put_iso(self, text: pa.Array, cells: Cells, name: str) -> None:
        """Arrow's parser if the whole column is ISO 8601, and otherwise each spelling in turn."""
        for kind in (pa.timestamp("us", "UTC"), pa.timestamp("us")):
            try:
                text[:20].cast(kind)  # fails sooner
                return self.put_typed(text.cast(kind), mask(pc.greater(pc.binary_length(text), 10)))
            except pa.ArrowInvalid:
                continue
        text = _tidy(text)
        self._put_numbers(text)
        for spelling in _SPELLINGS:
            left = np.flatnonzero(~self.known & mask(text.is_valid()))
            pattern = f"^{_WEEKDAY}{spelling}$"
            rows = left[matches(text.take(left), pattern)] if len(left) else left
            if len(rows):
                found = pc.extract_regex(text.take(rows), pattern)
                parts = {field.name: found.field(field.name) for field in found.type}
                if "first" in parts:
                    parts |= _order_date(parts, cells, name, rows, text)
                self._put_parts(rows, parts)

    def _put_numbers(self, text: pa.Array) -> None:
        if not matches(text, r"^[\d.]+$").any():
            return
        for pattern, microseconds in _EPOCHS.items():
            rows = np.flatnonzero(matches(text, pattern))
            count = text.take(rows).cast(pa.float64()).to_numpy()
            self.put(rows, np.rint(count * microseconds).astype(np.int64) // 1000, True, True, True)
        rows = np.flatnonzero(matches(text, _FINER_EPOCH))
        self.put(rows, _integers(pc.utf8_slice_codeunits(text.take(rows), 0, 13)), True, True, True)
        rows = np.flatnonzero(matches(text, _SPREADSHEET_DAYS))
        days = text.take(rows).cast(pa.float64()).to_numpy() - _SPREADSHEET_1970
        self.put(rows, np.rint(days * 86_400).astype(np.int64) * 1000, False, days % 1 > 0, True)

    def _put_parts(self, rows: Ints, parts: dict[str, pa.Array]) -> None:
        absent = pa.repeat("", len(rows))
        year, day, hour, minute, second = (_integers(parts[p]) for p in ("year", "day", "hour", "minute", "second"))
        year = np.where(matches(parts["year"], "^..$"), (year + 30) % 100 + 1970, year)
        month = each_distinct(parts["month"], _month, pa.int64()).to_numpy()
        start = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
        date = start.astype("datetime64[D]") + (day - 1)
        halved, afternoon = (matches(parts.get("half", absent), pattern) for pattern in (".", "p"))
        valid = (month >= 1) & (month <= 12) & (date.astype("datetime64[M]") == start)
        valid &= (hour <= np.where(halved, 12, 23)) & (minute < 60) & (second <= 60)
        hour = np.where(halved, hour % 12 + 12 * afternoon, hour)
        offset = each_distinct(parts["zone"], _offset_minutes, pa.int64()).to_numpy()
        seconds = (hour * 60 + minute - offset) * 60 + np.minimum(second, 59)
        fraction = _integers(pc.utf8_rpad(parts.get("fraction", absent), 3, "0"))
        ms = date.astype(np.int64) * DAY_MS + seconds * 1000 + fraction
        self.put(rows, ms, matches(parts["zone"], "."), matches(parts["hour"], "."), valid & (abs(offset) <= 15 * 60))


def _tidy(text: pa.Array) -> pa.Array:
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFKC")
    if matches(text, "  ").any():
        text = pc.replace_substring_regex(text, " +", " ")
    return pc.ascii_lower(text)


def _order_date(parts: dict[str, pa.Array], cells: Cells, name: str, rows: Ints, text: pa.Array) -> dict[str, pa.Array]:
    order = cells.settings.date_order or cells.origin.settle("order", name, lambda chunk: _orders(chunk.text(name)))
    if order is None:
        doubtful = np.zeros(len(text), bool)
        doubtful[rows] = True
        remedy = "Name the order with --date-order dmy, mdy or ymd"
        cells.ask(doubtful, f"{{}} in {name} can be read as more than one date. {remedy}", text)
    return dict(zip([{"d": "day", "m": "month", "y": "year"}[letter] for letter in order or "dmy"],
                    [parts["first"], parts["middle"], parts["last"]], strict=True))  # fmt: skip


def _orders(text: pa.Array) -> set[str]:
    """The orders that some date proves. 14/03/24 proves none: it may begin with the year."""
    above_12, month = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])"
    proofs = {"dmy": rf"{above_12}[-/.]{month}[-/.]\d{{4}}", "mdy": rf"{month}[-/.]{above_12}[-/.]\d\d"}
    return {order for order, proof in proofs.items() if matches(_tidy(text), f"^{_WEEKDAY}{proof}").any()}


def _integers(digits: pa.Array) -> Ints:
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _month(text: str) -> int:
    return int(text) if text.isdigit() else _MONTH_NUMBERS.get(text, 0)


def _offset_minutes(zone: str) -> int:
    digits = "".join(filter(str.isdigit, zone)) or "0"
    minutes = int(digits) * 60 if len(digits) <= 2 else int(digits[:-2]) * 60 + int(digits[-2:])
    return -minutes if "-" in zone else minutes


def _reformat(cell: str, layout: str) -> str | None:
    """A cell that the user's format doesn't fit may still have a usual spelling."""
    try:
        moment = datetime.strptime(cell, layout)
    except ValueError:
        return cell
    return moment.isoformat() if any(code in layout for code in ("%H", "%I", "%X", "%c")) else str(moment.date())


def _from_local(ms: Ints, zone: str) -> Ints:
    """The hour that occurs twice in autumn is read as its first pass; one that is skipped in spring, as its end."""
    if not len(ms) or zone == "UTC":
        return ms
    import pandas as pd

    # Zone rules cover a limited span, and a time beyond it is refused later whatever its offset.
    clipped = pd.DatetimeIndex(np.clip(ms, -DAY_MS, 200 * 365 * DAY_MS).astype("datetime64[ms]"))
    placed = clipped.tz_localize(zone, ambiguous=np.ones(len(ms), bool), nonexistent="shift_forward")
    return placed.tz_convert(None).to_numpy("datetime64[ms]").astype(np.int64)
