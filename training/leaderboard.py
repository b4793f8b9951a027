"""What cross-validation inside the training rows found."""

import sys
from collections.abc import Callable, Sequence

import msgspec

Progress = Callable[[str], None]


class Entry(msgspec.Struct, frozen=True):
    """One model, measured on subscribers that it had not seen."""

    name: str
    auc: float
    log_loss: float
    share: float = 0.0  # of the final model
    note: str = ""


def format_leaderboard(entries: Sequence[Entry]) -> str:
    width = max(len(name) for name in ["cross-validated", *(entry.name for entry in entries)])
    lines = [f"{'cross-validated':{width}}  AUC     log loss  share"]
    for entry in entries:
        share = f"{entry.share:.0%}" if entry.share else ""
        lines.append(f"{entry.name:{width}}  {entry.auc:.4f}  {entry.log_loss:<8.4f}  {share:>5}  {entry.note}")
    return "\n".join(line.rstrip() for line in lines)


def show_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
