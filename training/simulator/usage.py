"""One day's calls, messages and data sessions."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from churnwatch.features.events import CALL_TYPES, COMPLETED, DROPPED, FAILED, MISSED, OUTCOMES, Kind
from churnwatch.features.schema import Service
from churnwatch.training.simulator.population import Population
from churnwatch.training.simulator.scenario import DAY_S

_HOURS = np.array([3, 2, 1, 1, 1, 2, 5, 10, 16, 20, 22, 22, 21, 20, 20, 21, 23, 25, 26, 25, 22, 17, 11, 6])
_HOUR_DRAWS = np.repeat(np.arange(24), _HOURS)
_ROAMING = CALL_TYPES.index("roaming")
_FEE_PER_UNIT = np.array([0.02, 0.05, 0.2, 0.0])  # by call type; a unit is a minute, a message or 10 MB
LATE_SHARE = 0.005


@dataclass(frozen=True)
class Usage:
    table: pa.Table  # without event ids
    person: NDArray[np.int64]
    dropped: NDArray[np.bool_]
    roaming_fee: NDArray[np.floating]


def seconds_of_day(random: np.random.Generator, count: int) -> NDArray[np.int64]:
    return random.choice(_HOUR_DRAWS, count) * 3600 + random.integers(3600, size=count)


def timestamps(seconds: NDArray[np.int64], missing: NDArray[np.bool_] | None = None) -> pa.Array:
    return pa.array(seconds, pa.timestamp("s", "UTC"), mask=missing)


def draw_usage(
    random: np.random.Generator,
    people: Population,
    counts: NDArray[np.int64],
    *,
    midnight_s: int,
    faulty_cells: NDArray[np.bool_],
    roaming: NDArray[np.bool_],
    duration_factor: float,
) -> Usage:
    person = np.repeat(np.arange(people.size), counts)
    size = len(person)
    service_draw, direction_draw, outcome_draw, type_draw, cell_draw, late_draw = random.random((6, size))
    voice = service_draw < people.voice_share[person]
    data = ~voice & (service_draw > 0.8)
    service = np.where(voice, Kind.VOICE, np.where(data, Kind.DATA, Kind.SMS))
    incoming = ~data & (direction_draw < people.incoming_share[person])
    abroad = roaming[person]
    call_type = np.where(abroad, _ROAMING, ~data * ((type_draw < 0.15).astype(np.int8) + (type_draw < 0.02)))
    cell = np.where(cell_draw < 0.85, people.cell[person], random.integers(people.cells, size=size))

    drop_chance = (0.006 + 0.012 * people.weak_cells + 0.008 * people.interfered_cells + 0.4 * faulty_cells)[cell]
    drop_chance = np.where(abroad, 0.006, drop_chance) + 0.008 * people.legacy_handset[person]
    dropped = voice & (outcome_draw < drop_chance)
    unanswered = voice & (outcome_draw > 1 - np.where(incoming, 0.12, 0.02) - drop_chance / 4)
    outcome = np.where(dropped, DROPPED, np.where(unanswered, np.where(incoming, MISSED, FAILED), COMPLETED))

    length = np.minimum(random.lognormal(0, 1, size), 100)
    duration_s = np.ceil(length * np.where(dropped, 35, 80) * duration_factor * ~unanswered).astype(np.int64)
    megabytes = length * 12
    units = np.where(voice, duration_s / 60, np.where(data, megabytes / 10, 1))
    metered = ~incoming & (people.prepaid[person] | (call_type > 0))
    roaming_fee = np.round(abroad * np.minimum(units * 2.5, 40), 2)
    fee = np.round(metered * units * _FEE_PER_UNIT[call_type] + roaming_fee, 2)

    time_s = midnight_s + seconds_of_day(random, size)
    late = late_draw < LATE_SHARE
    received_s = time_s.copy()
    received_s[late] += 60 + np.minimum(random.exponential(DAY_S / 3, late.sum()), 3 * DAY_S).astype(np.int64)
    peer = (person * 7919 + 1 + (10 * random.random(size) ** 2).astype(np.int64) * 104_729) % people.size
    table = pa.table(
        {
            "subscriber_id": people.ids.take(person),
            "time": timestamps(time_s),
            "received_at": timestamps(received_s, ~late),
            "service": _named(service, get_args(Service)),
            "direction": _named(incoming, ("out", "in")),
            "duration_s": pa.array(duration_s, mask=~voice),
            "outcome": _named(outcome, OUTCOMES, ~voice),
            "call_type": _named(call_type, CALL_TYPES, data & ~abroad),
            "fee": pa.array(fee, mask=fee == 0),
            "bytes": pa.array((megabytes * 1e6).astype(np.int64), mask=~data),
            "peer": people.ids.take(pa.array(peer, mask=data)),
            "cell_id": people.cell_ids.take(pa.array(cell, mask=abroad)),
        }
    )
    return Usage(table, person, dropped, roaming_fee)


def _named(codes: NDArray[Any], names: tuple[str, ...], missing: NDArray[np.bool_] | None = None) -> pa.Array:
    return pa.DictionaryArray.from_arrays(pa.array(codes.astype(np.int8), mask=missing), names)
