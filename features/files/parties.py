"""Who the subscribers are: one id for each person, the rule that picks them among callers, and the sample."""

import fnmatch
import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import phonenumbers
import pyarrow as pa
import pyarrow.compute as pc

from churnwatch.features.errors import ChurnwatchError
from churnwatch.features.events import subscriber_keys
from churnwatch.features.files.cells import Cells, each_distinct
from churnwatch.features.files.chunk import FileError, Mask, mask
from churnwatch.features.files.settings import FileSettings

_DIALLED = re.compile(r"(?:tel:|sips?:)?(\+?[\d(][\d ()./-]*)(?:[@;].*)?", re.ASCII)
_NUMBERS_REMEMBERED = 1000  # enough to notice a second form


class Parties:
    def __init__(self, settings: FileSettings) -> None:
        self.country = settings.country and settings.country.upper()
        if self.country and self.country not in phonenumbers.SUPPORTED_REGIONS:
            raise ChurnwatchError(f"`country` must be a two-letter code such as GB or CN, not {settings.country!r}.")
        self.has_rule = bool(settings.subscribers)
        patterns = [part.strip() for rule in settings.subscribers if rule[:1] != "@" for part in rule.split(",")]
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")
        lists = [Path(rule[1:]).read_text("utf-8-sig", "replace") for rule in settings.subscribers if rule[:1] == "@"]
        self._listed = {self._forms(line.strip())[0] for text in lists for line in text.splitlines()}

    def subscribers(self, numbers: pa.Array) -> pa.Array:
        """Each number's subscriber id, or null if the rule leaves it out."""
        return each_distinct(numbers, self._subscriber, pa.string()) if self.has_rule or self.country else numbers

    def _subscriber(self, number: str) -> str | None:
        forms = self._forms(number)
        ours = not self.has_rule or forms[0] in self._listed or any(map(self._pattern.match, forms))
        return forms[0] if ours else None

    def _forms(self, number: str) -> tuple[str, ...]:
        return _written_forms(number, self.country) if self.country else (number,)


@lru_cache(maxsize=1 << 20)
def _written_forms(number: str, country: str | None) -> tuple[str, ...]:
    """E.164 first, then without the plus, then national. An extension or an account number stays as it is."""
    if not (dialled := _DIALLED.fullmatch(number)):
        return (number,)
    try:
        parsed = phonenumbers.parse(dialled[1], country)
    except phonenumbers.NumberParseException:
        return (number,)
    if phonenumbers.is_possible_number_with_reason(parsed) != phonenumbers.ValidationResult.IS_POSSIBLE:
        return (number,)
    international = phonenumbers.format_number(parsed, phonenumbers.PhoneNumberFormat.E164)
    if country and parsed.country_code != phonenumbers.country_code_for_region(country):
        return international, international[1:]
    prefix = phonenumbers.ndd_prefix_for_region(
        phonenumbers.region_code_for_country_code(parsed.country_code or 0), True
    )
    national = phonenumbers.national_significant_number(parsed)
    return international, international[1:], national, (prefix or "") + national


class FormCheck:
    """Stops a history in which one person would count as two because no country is set."""

    def __init__(self) -> None:
        self._international: dict[str, str] = {}  # by their last digits, which all forms share
        self._others: dict[str, str] = {}

    def check(self, subscriber_ids: pa.ChunkedArray, source: Path) -> None:
        plus = mask(pc.starts_with(subscriber_ids, "+"))
        for rows, mine, theirs in (
            (plus, self._international, self._others),
            (~plus, self._others, self._international),
        ):
            if len(mine) > _NUMBERS_REMEMBERED and not theirs:
                continue
            for number in pc.unique(subscriber_ids.filter(rows)).to_pylist():
                if mine.get(number[-8:]) != number:
                    mine[number[-8:]] = number
                    international, other = sorted([number, theirs.get(number[-8:], "")])
                    if international and {other, other[2:]} & set(_written_forms(international, None)):
                        remedy = "Name the country of national numbers with --country, such as GB."
                        raise FileError(source, f"{international} and {other} look like one subscriber. {remedy}")


def need_rule(cells: Cells, callers: pa.Array) -> FileError:
    counts = sorted(pc.value_counts(callers.drop_null()).to_pylist(), key=lambda item: -item["counts"])
    frequent = ", ".join(item["values"] for item in counts[:5])
    return FileError(
        cells.origin.name,
        "each record has a caller and a callee. Say which numbers are subscribers with --subscribers, such as "
        f"'+4477*', '1???', @numbers.txt or '*' for all. Frequent callers: {frequent}.",
    )


def in_sample(subscriber_ids: pa.Array, share: float) -> Mask:
    """The same subscribers in every file and run, and a larger share holds a smaller one."""
    coded = pc.dictionary_encode(subscriber_ids.fill_null(""))
    # Mixed again, so that the sample is independent of whatever else is chosen by a subscriber's key.
    mixed = subscriber_keys(coded.dictionary.to_pylist()) * np.uint64(0xD6E8FEB86659FD93)
    return (mixed / 2.0**64 < share)[coded.indices.to_numpy()]
