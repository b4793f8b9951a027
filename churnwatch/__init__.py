"""Streaming churn and complaint-cause scoring for telecom operators."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from churnwatch.client import Client, Subscriber
    from churnwatch.features.errors import ChurnwatchError
    from churnwatch.stream.desk.call_list import Call
    from churnwatch.stream.messages import Alert, ComplaintCause, DeadLetter, Reason

__all__ = ["Alert", "Call", "ChurnwatchError", "Client", "ComplaintCause", "DeadLetter", "Reason", "Subscriber"]
_HOMES = {
    "Call": "stream.desk.call_list",
    "ChurnwatchError": "features.errors",
    "Client": "client",
    "Subscriber": "client",
}


def __getattr__(name: str) -> Any:
    """Names load on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'stream.messages')}"), name)
