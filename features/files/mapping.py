"""Anyone's rows to our events, as Arrow tables. Files and relayed topics both come through here."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.decode import refuse_impossible_times
from churnwatch.features.events import RECORD, Events
from churnwatch.features.files.cells import Cells, Origin
from churnwatch.features.files.chunk import BadRow, Chunk, Mask, as_text, key, mask, matches
from churnwatch.features.files.columns import ATTRIBUTE, Found, check_fields, find_columns
from churnwatch.features.files.fields import arrow_type, read_attributes, read_field, words_of
from churnwatch.features.files.parties import Parties, in_sample, need_rule
from churnwatch.features.files.settings import FileSettings
from churnwatch.features.files.vocabulary import FIELDS, PARTIES, UNITS
from churnwatch.features.schema import Topic


class Mapped(NamedTuple):
    table: pa.Table  # the topic's fields, `line` and `identity`; `event_id` is null where the row has none
    rows: int  # good and bad, without the skipped
    bad: list[BadRow]
    skipped: int  # rows that are no event, or concern no subscriber
    used: dict[str, str]  # the column that filled each field


class Mapper:
    def __init__(self, topic: Topic, settings: FileSettings) -> None:
        check_fields(settings)
        self.topic, self.settings, self.fields = topic, settings, FIELDS[topic]
        self.parties = Parties(settings)

    def map(self, chunk: Chunk, origin: Origin) -> Mapped:
        cells = Cells(chunk, origin)
        found = find_columns(cells, self.topic)
        sides = self._sides(cells, found)
        columns = {field: self._read(cells, field, found) for field in self.fields if field != "subscriber_id"}
        if self.topic == "cdr":
            self._infer_outcomes(cells, found, columns)
        self._check(cells, found, columns)
        columns["line"] = pa.array(chunk.lines)
        columns["identity"] = found["identity"].column if "identity" in found else pa.nulls(len(chunk), pa.string())

        tables = []
        for side in sides:
            kept = ~cells.bad & ~cells.skipped & mask(side["subscriber_id"].is_valid())
            if self.settings.sample_share < 1:
                kept &= in_sample(side["subscriber_id"], self.settings.sample_share)
            table = pa.table({name: side.get(name, columns.get(name)) for name in (*self.fields, "line", "identity")})
            tables.append(table if kept.all() else table.filter(kept))
        table = tables[0] if len(tables) == 1 else pa.concat_tables(tables).sort_by("line")
        used = {field: name for field, (name, _) in found.items()}
        skipped = int((cells.skipped & ~cells.bad).sum())
        return Mapped(table, len(chunk) + len(chunk.unreadable) - skipped, cells.bad_rows(), skipped, used)

    def _read(self, cells: Cells, field: str, found: dict[str, Found]) -> pa.Array:
        if field == "attributes":
            single = {name.removeprefix(ATTRIBUTE): it for name, it in found.items() if name.startswith(ATTRIBUTE)}
            return read_attributes(cells, found[field].column if field in found else None, dict(single))
        for source, scale in {field: 1, **UNITS.get(field, {})}.items():
            if source in found:
                return read_field(cells, field, self.fields[field], *found[source], scale)
        return pa.nulls(len(cells.chunk), arrow_type(self.fields[field]))

    def _sides(self, cells: Cells, found: dict[str, Found]) -> list[dict[str, pa.Array]]:
        """For each party that a row counts for, the fields that are that party's own."""
        count = len(cells.chunk)

        def numbers(source: str) -> pa.Array:
            given = found.get(source) or Found(source, pa.nulls(count))
            return read_field(cells, "subscriber_id", self.fields["subscriber_id"], *given)

        if "subscriber_id" in found or not found.keys() & PARTIES:
            given = numbers("subscriber_id")
            cells.refuse(mask(given.is_null()), self._absent("subscriber_id", found))
            subscribers = self.parties.subscribers(given)
            cells.skipped |= mask(subscribers.is_null())
            return [{"subscriber_id": subscribers}]
        callers, callees = map(numbers, PARTIES)
        found.pop("direction", None)  # the switch's, not either party's
        if count and not self.parties.has_rule:
            raise need_rule(cells, callers)
        cells.refuse(mask(callers.is_null()) & mask(callees.is_null()), "it has neither a caller nor a callee")
        calling, called = self.parties.subscribers(callers), self.parties.subscribers(callees)
        called = pc.if_else(
            mask(pc.equal(calling, called)), None, called
        )  # calling oneself, for voicemail, is one call
        cells.skipped |= mask(calling.is_null()) & mask(called.is_null())
        everywhere = np.ones(count, bool)
        return [
            {"subscriber_id": calling, "peer": callees, "direction": self._word("direction", "out", everywhere)},
            {
                "subscriber_id": called,
                "peer": callers,
                "direction": self._word("direction", "in", everywhere),
                "fee": pa.nulls(count, pa.float64()),  # the caller pays
            },
        ]

    def _word(self, field: str, word: str, where: Mask) -> pa.Array:
        return pa.array(np.full(len(where), words_of(self.fields[field]).index(word), np.uint8), mask=~where)

    def _infer_outcomes(self, cells: Cells, found: dict[str, Found], columns: dict[str, pa.Array]) -> None:
        if "direction" in found and "outcome" not in found:  # a handset's log has a third direction
            missed = matches(as_text(found["direction"].column), "(?i)^missed$")
            columns["outcome"] = self._word("outcome", "missed", missed)
            columns["duration_s"] = (
                pc.if_else(missed, 0.0, columns["duration_s"]) if missed.any() else columns["duration_s"]
            )
        # Our own JSON leaves out an outcome that is the default. Any other source without one can't show drops.
        ours = cells.chunk.sparse and all(key(name) == key(field) for field, (name, _) in found.items())
        blind = key(found["outcome"].name) == "disposition" if "outcome" in found else not ours
        if blind and "drops_unknown" not in found and "outcome" not in self.settings.values:
            voice = words_of(self.fields["service"]).index("voice")
            calls = columns["service"].fill_null(voice).to_numpy() == voice
            columns["drops_unknown"] = self._word("drops_unknown", "true", calls)

    def _check(self, cells: Cells, found: dict[str, Found], columns: dict[str, pa.Array]) -> None:
        cells.refuse(mask(columns["time"].is_null()), self._absent("time", found))
        if self.topic == "tickets":  # flags alone can make a ticket
            cells.refuse(np.full(len(cells.chunk), "text" not in found), self._absent("text", found))
            columns["text"] = columns["text"].fill_null("")
        if self.topic == "accounts":
            cells.refuse(mask(columns["kind"].is_null()), self._absent("kind", found))
            priced = pa.array([words_of(self.fields["kind"]).index(kind) for kind in ("fee", "recharge")], pa.uint8())
            unpriced = mask(pc.is_in(columns["kind"], priced)) & mask(columns["amount"].is_null())
            cells.refuse(unpriced, self._absent("amount", found))

        records = np.zeros(len(cells.chunk), RECORD)
        records["position"] = np.arange(len(records))
        records["time_ms"] = columns["time"].fill_null(0)
        records["arrived_ms"] = pc.coalesce(columns["received_at"], columns["time"]).fill_null(0)
        nothing = np.empty(len(records), object)
        _, impossible = refuse_impossible_times(Events(records, nothing, nothing))
        for detail in sorted({refusal.detail for refusal in impossible}):
            rows = [refusal.position for refusal in impossible if refusal.detail == detail]
            cells.refuse(np.isin(records["position"], rows), detail)

    def _absent(self, field: str, found: dict[str, Found]) -> str:
        if field in found:
            return f"{found[field].name} is empty"
        return f"it has no {self.settings.columns.get(field, field)}; --column {field}=NAME says where to find it"
