"""Which columns a history used: told to the user, and checked against their mapping."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from churnwatch.features.files.bad_rows import say
from churnwatch.features.files.chunk import Chunk, FileError, key
from churnwatch.features.files.columns import ATTRIBUTE
from churnwatch.features.files.presets import PRESETS
from churnwatch.features.files.settings import FileSettings
from churnwatch.features.files.sources import Source
from churnwatch.features.files.vocabulary import fields_of
from churnwatch.features.schema import Topic


@dataclass
class _Use:
    settings: FileSettings
    seen: dict[str, None] = field(default_factory=dict)
    used: dict[str, str] = field(default_factory=dict)  # by field
    taken: set[str] = field(default_factory=set)  # keys, also of the parts of `a+b`


class ColumnUse:
    def __init__(self) -> None:
        self._topics: dict[Topic, _Use] = {}

    def note(self, source: Source, chunk: Chunk, used: dict[str, str]) -> None:
        use = self._topics.setdefault(source.topic, _Use(source.settings))
        use.seen |= dict.fromkeys(chunk.table.column_names)
        use.used |= used
        use.taken |= {key(part) for name in used.values() for part in (name, *re.split(r"[+|.]", name))}

    def check(self, source: str | Path) -> None:
        """A shared mapping need not fit every topic's files, but one that fits none is misspelt."""
        taken = {name for use in self._topics.values() for name in use.taken}
        for topic, use in self._topics.items():
            for ours, theirs in use.settings.columns.items():
                applies = ours in fields_of(topic) or (topic == "accounts" and ours.startswith(ATTRIBUTE))
                if applies and key(theirs) not in taken:
                    has = ", ".join(use.seen)[:600]
                    raise FileError(source, f"no {ours} was found under {theirs!r}. The columns are: {has}.")

    def describe(self) -> None:
        for topic, use in self._topics.items():
            renamed = ", ".join(
                f"{ours} from {theirs}" for ours, theirs in use.used.items() if key(ours) != key(theirs)
            )
            unused = ", ".join([name for name in use.seen if key(name) not in use.taken][:20])
            if (renamed or unused) and use.settings.format not in PRESETS:
                say(f"Columns of {topic}: {'; '.join(filter(None, [renamed, unused and f'not used: {unused}']))}")
