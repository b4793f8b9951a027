"""The fields that a file can fill, and other people's names for them and for their values."""

from typing import Any

import msgspec.inspect as types

from churnwatch.features.files.chunk import key
from churnwatch.features.files.settings import FileSettings
from churnwatch.features.schema import SCHEMAS, Topic


def _fields(topic: Topic) -> dict[str, Any]:
    struct: Any = types.type_info(SCHEMAS[topic])
    return {f.name: f.type.types[0] if isinstance(f.type, types.UnionType) else f.type for f in struct.fields}


# The type and limits of each field, from the schema that the worker checks.
FIELDS: dict[Topic, dict[str, Any]] = {topic: _fields(topic) for topic in SCHEMAS}
# A field in other units: its name, and what to multiply by.
UNITS: dict[str, dict[str, float]] = {
    "duration_s": {"duration_ms": 0.001, "duration_min": 60},
    "bytes": {"kilobytes": 10**3, "megabytes": 10**6},
    "fee": {"fee_cents": 0.01},
    "amount": {"amount_cents": 0.01},
}
PARTIES = ("caller", "callee")

_ALIASES = {
    "event_id": "record_id cdr_id ticket_id transaction_id",
    "subscriber_id": "subscriber msisdn served_msisdn customer_id user_id user customer phone_number",
    "time": "timestamp datetime event_time start_time start call_time call_date created_at created date",
    "caller": "calling_number calling_party a_number src",
    "callee": "called_number called_party b_number dst",
    "duration_s": "billsec duration_seconds duration_sec duration(s) duration call_duration seconds",
    "duration_min": "duration_minutes duration(min) minutes",
    "duration_ms": "duration(ms)",
    "outcome": "disposition",
    "fee": "charge cost",
    "peer": "other other_party",
    "cell_id": "cell",
    "text": "description complaint complaint_text",
}
# Columns that show what a file holds, where its name doesn't.
TELLTALES: dict[Topic, tuple[str, ...]] = {
    "cdr": ("service", "direction", "duration_s", "duration_ms", "duration_min", "call_type", "bytes", "fee", *PARTIES),
    "accounts": ("kind",),
    "tickets": ("text",),
}

SKIP = "skip"
_SYNONYMS = {
    "service": {"voice": "call tel", "sms": "text mms message", "data": "gprs internet"},
    "direction": {
        "out": "outgoing outbound mo moc originating o",
        "in": "incoming inbound mt mtc terminating i missed",
    },
    "outcome": {
        "completed": "answered complete success successful ok normal",
        "dropped": "drop",
        "failed": "fail failure blocked congestion",
        "missed": "no_answer unanswered busy cancelled canceled rejected",
    },
    "call_type": {"long_distance": "national", "international": "intl idd", "roaming": "roam"},
    "kind": {"activated": "activation", "recharge": "top_up", "churned": "churn", "contacted": "contact"},
}
_FLAG_WORDS = {"true": "t yes y 1 1.0 是", "false": "f no n 0 0.0 否"}


def fields_of(topic: Topic) -> list[str]:
    """What `[files.columns]` may name for a topic."""
    in_other_units = [unit for name in FIELDS[topic] for unit in UNITS.get(name, ())]
    return [*FIELDS[topic], *in_other_units, *(PARTIES if topic == "cdr" else ())]


def usual_names(field: str) -> list[str]:
    return [field, *_ALIASES.get(field, "").split()]


def known_names(settings: FileSettings) -> set[str]:
    usual = [name for topic in FIELDS for field in fields_of(topic) for name in usual_names(field)]
    return set(map(key, [*usual, *settings.columns.values()]))


def meanings(field: str, words: tuple[str, ...]) -> dict[str, int]:
    """The index in `words` that each spelling stands for."""
    synonyms = _SYNONYMS.get(field, _FLAG_WORDS)
    return {key(name): at for at, word in enumerate(words) for name in [word, *synonyms.get(word, "").split()]}
