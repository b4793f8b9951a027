"""What is kept for each subscriber. This layout is stored in Redis: a change needs a new state format."""

import numpy as np

# Counters, kept for each day and summed for each window. Counts come first, then amounts.
COUNTS = (
    "calls",
    "outgoing_calls",
    "dropped_calls",
    "unrated_calls",  # calls from a switch that can't show drops
    "failed_calls",
    "sms",
    "recharges",
    "tickets",
    "active_days",
)
AMOUNTS = ("call_ms", "bytes", "fees", "base_fees", "long_distance_fees", "recharged")
COUNTERS = COUNTS + AMOUNTS
CALLS, OUTGOING_CALLS, DROPPED_CALLS, UNRATED_CALLS, FAILED_CALLS, SMS, RECHARGES, TICKETS, ACTIVE_DAYS = range(9)
CALL_MS, BYTES, FEES, BASE_FEES, LONG_DISTANCE_FEES, RECHARGED = range(9, 15)

# A day's counter stops here, so that no window of up to a year can wrap.
MAX_COUNT = 2**32 - 1
MAX_AMOUNT = (2**63 - 1) // 366

NEVER = -1  # a day or a time

FACTS = np.dtype(
    [
        ("key", "u8"),  # 0 in a free row
        ("newest_ms", "i8"),
        ("afresh_ms", "i8"),  # earlier events belong to a person who left or was erased
        ("activated_ms", "i8"),
        ("churned_ms", "i8"),
        ("consent_ms", "i8"),
        ("profile_ms", "i8"),
        ("ticket_ms", "i8"),
        ("ticket_id", "u8"),
        ("bill_ms", "i8"),
        ("bill", "i8"),
        ("previous_bill_ms", "i8"),
        ("previous_bill", "i8"),
        ("first_day", "i4"),
        ("seen_day", "i4"),  # the last day on which an event was applied
        ("event_day", "i4"),  # the day of the newest event
        ("waiting_day", "i4"),  # the day of the last event to arrive, if it waits for that day
        ("active_day", "i4"),
        ("activated_day", "i4"),
        ("recharge_day", "i4"),
        ("ticket_day", "i4"),
        ("contacted_day", "i4"),
        ("profile", "i4"),  # index in Profiles
        ("opted_out", "?"),
        ("left", "?"),
        ("known", "?"),  # false once erased or idle, when only the hashed key remains
    ],
    align=True,
)
OPAQUE_FACTS = np.dtype((np.void, FACTS.itemsize))  # copies many times faster

BLANK = np.zeros(1, FACTS)
for _name in FACTS.names or ():
    if _name.endswith(("_ms", "_day")):
        BLANK[_name] = NEVER

PAGE_ROWS = 4096  # rows are stored, and marked as changed, by the page
