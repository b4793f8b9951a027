"""The records of particular switches and ticket systems, restated in our fields."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.files.cells import each_distinct
from churnwatch.features.files.chunk import Chunk, Mask, dig, joined, key, mask, matches
from churnwatch.features.files.documents import Flatten
from churnwatch.features.schema import Topic

# Our fields, `skip` for rows that are no event, and `identity` for what else tells rows without an id apart.
Derived = dict[str, Any]


@dataclass(frozen=True)
class Preset:
    topic: Topic
    columns: dict[str, str]  # as in `[files.columns]`
    derive: Callable[[Chunk], Derived]
    needs: tuple[str, ...] = ()
    header: list[str] = field(default_factory=list)
    raw_quotes: bool = False
    flatten: Flatten | None = None


# Q.850 causes that mean the network ended an answered call, and those that mean nobody took an unanswered one.
_DROP_CODES = "27 34 38 41 42 44 47 102 111"
_DROP_NAMES = (
    "DESTINATION_OUT_OF_ORDER NORMAL_CIRCUIT_CONGESTION NETWORK_OUT_OF_ORDER NORMAL_TEMPORARY_FAILURE "
    "SWITCH_CONGESTION REQUESTED_CHAN_UNAVAIL RECOVERY_ON_TIMER_EXPIRE PROTOCOL_ERROR "
    "MEDIA_TIMEOUT SYSTEM_SHUTDOWN CRASH"
)
_MISS_CODES = "0 16 17 18 19 20 21 26 31 393216 458752"
_MISS_NAMES = (
    "NONE NORMAL_CLEARING USER_BUSY NO_USER_RESPONSE NO_ANSWER SUBSCRIBER_ABSENT CALL_REJECTED NORMAL_UNSPECIFIED "
    "ORIGINATOR_CANCEL LOSE_RACE PICKED_OFF ALLOTTED_TIMEOUT BLIND_TRANSFER ATTENDED_TRANSFER"
)


def _among(text: pa.Array, words: str) -> Mask:
    keys = set(map(key, words.split()))
    return mask(each_distinct(text, lambda cell: key(cell).removesuffix(".0") in keys, pa.bool_()))


def _choose(*cases: tuple[Mask, str], otherwise: str) -> pa.Array:
    choice = np.select([when for when, _ in cases], range(len(cases)), len(cases))
    return pa.array([*(word for _, word in cases), otherwise]).take(choice)


def _outcome(answered: Mask, cut_off: Mask, not_taken: Mask) -> pa.Array:
    return _choose((answered & cut_off, "dropped"), (answered, "completed"), (not_taken, "missed"), otherwise="failed")


def _asterisk(chunk: Chunk) -> Derived:
    answered = _among(chunk.text("disposition"), "ANSWERED 8")
    return {
        "outcome": _outcome(
            answered, np.zeros_like(answered), _among(chunk.text("disposition"), "NO_ANSWER BUSY CANCEL")
        ),
        "duration_s": pc.if_else(answered, chunk.text("billsec"), "0"),  # voicemail is billed, but is no talk
        "drops_unknown": pa.array(np.ones_like(answered)),
        "identity": chunk.text("channel+dstchannel"),  # uniqueid is optional, and is shared by a channel's rows
    }


def _freeswitch(chunk: Chunk) -> Derived:
    cause = chunk.text("hangup_cause")
    answered = matches(chunk.text("answer_stamp|answer_epoch"), "[1-9]")
    cut_off, not_taken = _among(cause, f"{_DROP_NAMES} {_DROP_CODES}"), _among(cause, f"{_MISS_NAMES} {_MISS_CODES}")
    return {
        "outcome": _outcome(answered, cut_off, not_taken),
        "skip": mask(chunk.text("originating_leg_uuid|originator").is_valid()),  # the call's second leg
    }


def _freeswitch_variables(document: dict[str, Any]) -> dict[str, Any]:
    flow = document.get("callflow")
    profile = dig(flow[-1] if isinstance(flow, list) and flow else flow, ["caller_profile"])  # the oldest is last
    record: dict[str, Any] = {}
    for part in (profile, document.get("variables")):
        if isinstance(part, dict):
            record |= {name: unquote(value) if isinstance(value, str) else value for name, value in part.items()}
    return {name: value for name, value in record.items() if not isinstance(value, dict | list)}


def _cucm(chunk: Chunk) -> Derived:
    causes = chunk.text("origCause_value"), chunk.text("destCause_value")
    cut_off = _among(causes[0], _DROP_CODES) | _among(causes[1], _DROP_CODES)
    not_taken = _among(causes[0], _MISS_CODES) & _among(causes[1], _MISS_CODES)
    return {
        "outcome": _outcome(matches(chunk.text("dateTimeConnect"), "[1-9]"), cut_off, not_taken),
        "skip": _among(chunk.text("cdrRecordType"), "INTEGER 0 2"),  # the row of types, and quality records
    }


def _3gpp(chunk: Chunk) -> Derived:
    kind, cause = chunk.text("recordType"), chunk.text("causeForTerm")
    call, sms = _among(kind, "0 1 moCallRecord mtCallRecord"), _among(kind, "6 7 moSMSRecord mtSMSRecord")
    incoming = _among(kind, "1 7 mtCallRecord mtSMSRecord")
    failed = call & _among(cause, "3 unsuccessfulCallAttempt")
    dropped = call & _among(cause, "4 abnormalRelease stableCallAbnormalTermination")
    peers = chunk.text("callingNumber|originator"), chunk.text("calledNumber|destinationNumber")
    return {
        "service": _choose((sms, "sms"), otherwise="voice"),
        "direction": _choose((incoming, "in"), otherwise="out"),
        "outcome": _choose((failed, "failed"), (dropped, "dropped"), otherwise="completed"),
        "duration_s": pc.if_else(failed, "0", chunk.text("callDuration")),  # an attempt's is its holding time
        # The last piece of a long call has the real cause, and is the one that counts as the call.
        "partial": pa.array(call & _among(cause, "1 2 partialRecord partialRecordCallReestablishment")),
        "drops_unknown": pa.array(call & mask(cause.is_null())),
        "peer": pc.if_else(incoming, *peers),
        "identity": joined([chunk.text(name) for name in ("callReference", "sequenceNumber", "messageReference")], " "),
        "skip": ~call & ~sms & mask(kind.is_valid()),
    }


def _trouble_ticket(document: dict[str, Any]) -> dict[str, Any]:
    ticket = dig(document, ["event", "troubleTicket"])
    ticket = ticket if isinstance(ticket, dict) else document
    parties = ticket.get("relatedParty")
    customers = [
        dig(party, ["partyOrPartyRole", "id"]) or party.get("id")
        for party in (parties if isinstance(parties, list) else ())
        if str(dig(party, ["role"])).casefold() == "customer"
    ]
    channel = dig(ticket, ["channel", "name"]) or dig(ticket, ["channel", "id"])
    customer = customers[0] if customers else None
    return ticket | {"customer": customer, "channel": channel, "eventType": document.get("eventType")}


def _tmf621(chunk: Chunk) -> Derived:
    # An update has its ticket's id and creation date, so it is a repeat. One that carries only the change is no ticket.
    notice = chunk.text("eventType")
    only_a_change = matches(notice, "(?i)change|resolved|required") & ~np.logical_and.reduce(
        [mask(chunk.text(name).is_valid()) for name in ("customer", "creationDate", "description|name")]
    )
    return {"skip": only_a_change | matches(notice, "(?i)delete")}


_FREESWITCH = {
    "event_id": "uuid",
    "caller": "caller_id_number",
    "callee": "destination_number",
    "time": "start_epoch|start_stamp",
    "received_at": "end_epoch|end_stamp",
    "duration_s": "billsec",
}
PRESETS = {
    "asterisk": Preset(
        "cdr",
        {"caller": "src", "callee": "dst", "time": "start", "received_at": "end"},
        _asterisk,
        header="accountcode src dst dcontext clid channel dstchannel lastapp lastdata start answer end duration "  # noqa: SIM905
        "billsec disposition amaflags".split(),
    ),
    "freeswitch": Preset(
        "cdr",
        _FREESWITCH,
        _freeswitch,
        header="caller_id_name caller_id_number destination_number context start_stamp answer_stamp end_stamp "  # noqa: SIM905
        "duration billsec hangup_cause uuid bleg_uuid accountcode".split(),
        raw_quotes=True,
    ),
    "freeswitch-json": Preset("cdr", _FREESWITCH, _freeswitch, flatten=_freeswitch_variables),
    "cucm": Preset(
        "cdr",
        {
            "event_id": "pkid",
            "caller": "callingPartyNumber",
            "callee": "finalCalledPartyNumber",
            "time": "dateTimeOrigination",
            "received_at": "dateTimeDisconnect",
            "duration_s": "duration",
        },
        _cucm,
        needs=("cdrRecordType", "dateTimeConnect", "origCause_value", "destCause_value", "duration"),
    ),
    "3gpp": Preset(
        "cdr",
        {
            "subscriber_id": "servedMSISDN",
            "time": "answerTime|seizureTime|originationTime|deliveryTime|eventTimeStamp|releaseTime",
            "received_at": "releaseTime",
            "cell_id": "cellId|cellIdentifier",
        },
        _3gpp,
        needs=("recordType",),
    ),
    "tmf621": Preset(
        "tickets",
        {
            "event_id": "id",
            "subscriber_id": "customer",
            "time": "creationDate",
            "text": "description|name",
            "channel": "channel",
        },
        _tmf621,
        flatten=_trouble_ticket,
    ),
}
