"""Account events."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.training.simulator.population import Population
from churnwatch.training.simulator.usage import timestamps

_SCHEMA = pa.schema(
    {
        "event_id": pa.string(),
        "subscriber_id": pa.string(),
        "time": pa.timestamp("s", "UTC"),
        "kind": pa.string(),
        "amount": pa.float64(),
        "attributes": pa.struct(dict.fromkeys(("payment", "plan", "handset", "region"), pa.string())),
        "do_not_contact": pa.bool_(),
        "offer": pa.string(),
        "outcome": pa.string(),
    }
)


class AccountDay:
    """Collects one day's account events."""

    def __init__(self, people: Population, day: int) -> None:
        self._people, self._day = people, day
        self._tables = [_SCHEMA.empty_table()]

    def add(self, kind: str, who: NDArray[np.bool_], time_s: NDArray[np.int64] | int, **fields: Any) -> None:
        """`time_s` and each field are one value for all, or an array with a value for everyone in the population."""
        person = np.flatnonzero(who)
        if not len(person):
            return
        columns: dict[str, Any] = {"kind": kind, "time": time_s} | fields
        columns = {name: np.broadcast_to(value, who.shape)[person] for name, value in columns.items()}
        columns["time"] = timestamps(columns["time"])
        if kind == "profile" and not fields:
            columns["attributes"] = self._people.profiles(person)
        columns["subscriber_id"] = self._people.ids.take(person)
        prefix = f"a{self._day}-{'opt-out' if 'do_not_contact' in fields else kind}-"
        columns["event_id"] = [f"{prefix}{number}" for number in person.tolist()]
        blank = {field.name: pa.nulls(len(person), field.type) for field in _SCHEMA}
        self._tables.append(pa.table(blank | columns, schema=_SCHEMA))

    def table(self) -> pa.Table:
        return pa.concat_tables(self._tables)
