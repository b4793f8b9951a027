"""Features, scores and alerts for a batch of subscriber headers, for both Python peers."""

from pathlib import Path

import msgspec
import numpy as np
import onnxruntime

from benchmarks.peers import subscriber as at
from benchmarks.peers.job import Job
from benchmarks.peers.subscriber import CallRecord, State

COOLDOWN_MS = 14 * 86_400_000
BUCKET = np.dtype([("counts", "<u4", 9), ("amounts", "<i8", 6)])
HEADER = np.dtype([("facts", "<i4", 6), ("week", BUCKET), ("month", BUCKET), ("today", BUCKET)])


class Model:
    def __init__(self, job: Job) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.job, self.session = job, onnxruntime.InferenceSession(job.model, options)
        self.profiles = np.array(job.profiles, np.float32)

    def at_risk(self, records: list[CallRecord], headers: list[bytes]) -> list[tuple[int, float]]:
        """Score every record. Returns the position and score of those over the threshold."""
        if not records:
            return []
        state = np.frombuffer(b"".join(headers), HEADER)
        rows = np.hstack([features(state), self.profiles[state["facts"][:, at.PROFILE]]])
        scores = self.session.run(["probability"], {"features": rows})[0].reshape(-1)
        before = self.job.checked_before
        if checked := [f"{one.event_id} {scores[n]}\n" for n, one in enumerate(records) if one.event_id < before]:
            with Path(self.job.scores_file).open("a") as file:
                file.writelines(checked)
        return [(position, float(scores[position])) for position in np.flatnonzero(scores >= self.job.threshold)]


def alert(record: CallRecord, score: float, state: State) -> bytes | None:
    """The message to send, unless the subscriber's cooldown holds."""
    time_ms, last = round(record.time.timestamp() * 1000), state.get_bytes(at.ALERTED)
    if last and time_ms < int.from_bytes(last) + COOLDOWN_MS:
        return None
    state.set_bytes(at.ALERTED, time_ms.to_bytes(8))
    return msgspec.json.encode(
        {"subscriber_id": record.subscriber_id, "time": record.time, "churn_probability": score, "trigger": "event"}
    )


def features(state: np.ndarray) -> np.ndarray:
    """The 36 features of churnwatch's catalog, in its order."""
    week, month = (np.hstack([state[row]["counts"], state[row]["amounts"]]).T for row in ("week", "month"))
    facts, missing = state["facts"].T, np.full(len(state), np.nan)

    def age(fact: int) -> np.ndarray:
        return np.where(facts[fact] == at.NEVER, np.nan, facts[at.DAY] - facts[fact])

    with np.errstate(divide="ignore", invalid="ignore"):
        columns = [
            *_windowed(week),
            *_windowed(month),
            *(month[[at.BASE_FEES, at.LONG_DISTANCE_FEES, at.RECHARGED]] / 1e6),
            _ratio(month[at.OUTGOING_CALLS], month[at.CALLS] - month[at.OUTGOING_CALLS]),
            *(_ratio(week[counter] * (30 / 7), month[counter]) for counter in (at.CALLS, at.BYTES, at.ACTIVE_DAYS)),
            *(missing, missing),  # call records carry no bills
            *(age(at.ACTIVATED_DAY), age(at.ACTIVE_DAY), age(at.DAY), age(at.RECHARGE_DAY)),
            missing,  # nor tickets
        ]
    return np.array(columns, np.float32).T


def _windowed(total: np.ndarray) -> list[np.ndarray]:
    return [
        *(total[at.CALLS], total[at.CALL_MS] / 1000, total[at.SMS], total[at.BYTES] / 1e6, total[at.ACTIVE_DAYS]),
        *(total[at.DROPPED_CALLS], total[at.DROPPED_CALLS] / total[at.CALLS], total[at.FAILED_CALLS]),
        *(total[at.FEES] / 1e6, total[at.RECHARGES], total[at.TICKETS]),
    ]


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, np.rint(part / whole * 1e4) / 1e4, np.nan)
