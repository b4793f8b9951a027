"""The one reader behind every command that takes a file."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from churnwatch.features.files.history import History
    from churnwatch.features.files.table import read_table

__all__ = ["History", "read_table"]
_HOMES = {"History": "history", "read_table": "table"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` can import the settings without Arrow and pandas.
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
