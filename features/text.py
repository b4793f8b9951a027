"""Text to TF-IDF weights of word and character n-grams. Training and serving share it.

A term is known by a 64-bit hash, so no string is made for it and a bundle holds no customer's words.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

from churnwatch.features.schema import MAX_TEXT_LENGTH

TOKENISER = 1  # changes whenever the same text would give other terms
WORD, PHRASE, PIECE = range(3)  # a term's kind, in the low two bits of its hash
_SPACE, _LETTER, _IDEOGRAPH, _SYMBOL = range(4)
_UNSPACED_SCRIPTS = (
    (0x0E01, 0x0EFF),  # Thai and Lao
    (0x3041, 0x30FF),  # kana
    (0x3400, 0x9FFF),  # Han
    (0x20000, 0x323AF),  # rare Han
)
_TERMS_PER_CHARACTER = 6  # an upper bound: a word, a phrase and four pieces
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
_SLICE = re.compile(r".{1,64}[\u0300-\u036f\u3099\u309a\uff9e\uff9f]{0,4}", re.DOTALL)  # keeps a letter's accents
_SEED, _PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


class TermRows(NamedTuple):
    """Sparse rows: text `i` has `terms[starts[i]:starts[i + 1]]`."""

    weights: NDArray[np.float32]
    terms: NDArray[np.int32]
    starts: NDArray[np.int64]

    def padded(self, rows: NDArray[np.intp], width: int) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """The terms and weights of some rows, filled up with zeros."""
        terms, weights = np.zeros((len(rows), width), np.int32), np.zeros((len(rows), width), np.float32)
        for source, target in ((self.terms, terms), (self.weights.view(np.int32), weights.view(np.int32))):
            _copy_rows(source, self.starts[rows], self.starts[rows + 1], target)
        return terms, weights


@njit(cache=True)
def _copy_rows(
    source: NDArray[np.int32], starts: NDArray[np.int64], ends: NDArray[np.int64], target: NDArray[np.int32]
) -> None:
    for row in range(len(target)):
        for column, value in enumerate(source[starts[row] : ends[row]]):
            target[row, column] = value


def normalise(text: str) -> str:
    """Fold case, full-width forms and curly quotes."""
    if text.isascii():
        return text[:MAX_TEXT_LENGTH].lower()
    # In slices, because NFKC is quadratic in a run of accents, and can turn one ligature into 18 letters.
    folded = ""
    for piece in _SLICE.finditer(text):
        folded += unicodedata.normalize("NFKC", piece[0]).casefold()
        if len(folded) >= MAX_TEXT_LENGTH:
            break
    return folded[:MAX_TEXT_LENGTH].translate(_STRAIGHT_QUOTES)


def distinct_terms(text: str) -> NDArray[np.uint64]:
    characters, _ = _code_points([text])
    hashes = np.empty(_TERMS_PER_CHARACTER * len(characters), np.uint64)
    ordered = np.sort(hashes[: _hash_terms(characters, _character_classes(), hashes)])
    return ordered[np.diff(ordered, prepend=np.uint64(0)) != 0]


class Vocabulary:
    """Terms and their inverse document frequencies. Term 0 is padding, and no text has it."""

    def __init__(self, hashes: NDArray[np.uint64], idf: NDArray[np.float32]) -> None:
        self.hashes, self.idf = hashes, idf
        self._slots = _index_terms(hashes, 1 << (4 * len(hashes)).bit_length())

    @classmethod
    def fit(cls, texts: Sequence[str], max_terms: int = 200_000, pieces: bool = True) -> Self:
        """Keep the commonest terms that are in at least two texts."""
        hashes, counts = np.unique(np.concatenate([distinct_terms(text) for text in texts]), return_counts=True)
        kept = np.flatnonzero((counts >= 2) & (pieces | (hashes & np.uint64(3) != PIECE)))
        kept = kept[np.argsort(-counts[kept], kind="stable")[:max_terms]]
        # Term 0 carries the weight of a term that is not in the vocabulary.
        idf = np.log((1 + len(texts)) / (1 + np.append(1, counts[kept]))) + 1
        return cls(np.append(np.uint64(0), hashes[kept]), idf.astype(np.float32))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        size = len(content) // 12
        return cls(np.frombuffer(content, "<u8", size).copy(), np.frombuffer(content, "<f4", size, 8 * size).copy())

    def to_bytes(self) -> bytes:
        return self.hashes.astype("<u8").tobytes() + self.idf.astype("<f4").tobytes()

    def __len__(self) -> int:
        return len(self.hashes)

    def encode(self, texts: Sequence[str]) -> TermRows:
        """Weigh each term by (1 + log count) x idf, and scale words and pieces each to unit length.

        Unknown terms count toward the length, so that one familiar word in a foreign text is weak evidence.
        """
        characters, ends = _code_points(texts)
        return TermRows(*_weigh_terms(characters, ends, _character_classes(), self._slots, self.hashes, self.idf))


def _code_points(texts: Sequence[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    folded = [normalise(text) for text in texts]
    characters = np.frombuffer("".join(folded).encode("utf-32-le", "surrogatepass"), np.uint32)
    return characters, np.fromiter(map(len, folded), np.int64, len(folded)).cumsum()


@cache
def _character_classes() -> NDArray[np.uint8]:
    characters = np.arange(0x20000, dtype=np.uint32).view("U1")
    classes = np.full(0x110000, _SYMBOL, np.uint8)
    classes[np.flatnonzero(np.strings.isalnum(characters))] = _LETTER
    classes[np.flatnonzero(np.strings.isspace(characters))] = _SPACE
    classes[:0x20] = classes[0x200B:0x2010] = classes[0xFE00:0xFE10] = classes[0xFEFF] = _SPACE  # invisible
    classes[0x300:0x370] = classes[0x900:0x964] = classes[0x980:0xE00] = _LETTER  # accents and Indic vowel signs
    for first, last in _UNSPACED_SCRIPTS:
        classes[first : last + 1] = _IDEOGRAPH
    return classes


@njit(cache=True, inline="always")
def _mix(state: np.uint64, value: np.unsignedinteger) -> np.uint64:
    state = (state ^ np.uint64(value)) * _PRIME
    return state ^ (state >> np.uint64(29))


@njit(cache=True, inline="always")
def _term(state: np.uint64, kind: int) -> np.uint64:
    return (state << np.uint64(2)) | np.uint64(kind)


@njit(cache=True)
def _hash_terms(text: NDArray[np.uint32], classes: NDArray[np.uint8], out: NDArray[np.uint64]) -> int:
    """Write the text's terms to `out`, and return how many.

    A word is a run of letters, an ideograph or a symbol, and a phrase is two neighbouring words. Pieces are 2 to 5
    characters of a word with a space at each end, or 1 to 3 characters of a run of ideographs.
    """
    count, start, previous = 0, 0, np.uint64(0)
    while start < len(text):
        kind, end = classes[text[start]], start + 1
        if kind == _SPACE:
            start = end
            continue
        word = _mix(_SEED, text[start])
        while kind == _LETTER and end < len(text) and classes[text[end]] == _LETTER:
            word = _mix(word, text[end])
            end += 1
        out[count] = _term(word, WORD)
        count += 1
        if kind != _SYMBOL:
            if previous:
                out[count] = _term(_mix(previous * _PRIME, word), PHRASE)
                count += 1
            previous = word
        if kind == _LETTER:
            for first in range(start - 1, end):
                piece = _mix(_SEED, text[first] if first >= start else np.uint32(32))
                for last in range(first + 1, min(first + 5, end + 1)):
                    piece = _mix(piece, text[last] if last < end else np.uint32(32))
                    out[count] = _term(piece, PIECE)
                    count += 1
        elif kind == _IDEOGRAPH:
            piece = _SEED
            for last in range(start, min(start + 3, len(text))):
                if classes[text[last]] != _IDEOGRAPH:
                    break
                piece = _mix(piece, text[last])
                out[count] = _term(piece, PIECE)
                count += 1
        start = end
    return count


@njit(cache=True, inline="always")
def _find_slot(slots: NDArray[np.int32], hashes: NDArray[np.uint64], wanted: np.uint64) -> int:
    slot = int(wanted >> np.uint64(24)) & (len(slots) - 1)
    while slots[slot] and hashes[slots[slot]] != wanted:
        slot = (slot + 1) & (len(slots) - 1)
    return slot


@njit(cache=True)
def _index_terms(hashes: NDArray[np.uint64], size: int) -> NDArray[np.int32]:
    slots = np.zeros(size, np.int32)
    for term in range(1, len(hashes)):
        slots[_find_slot(slots, hashes, hashes[term])] = term
    return slots


@njit(cache=True)
def _weigh_terms(
    characters: NDArray[np.uint32],
    ends: NDArray[np.int64],
    classes: NDArray[np.uint8],
    slots: NDArray[np.int32],
    hashes: NDArray[np.uint64],
    idf: NDArray[np.float32],
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.int64]]:
    found = np.empty(_TERMS_PER_CHARACTER * min(len(characters), MAX_TEXT_LENGTH), np.uint64)
    terms = np.empty(_TERMS_PER_CHARACTER * len(characters), np.int32)
    weights = np.empty(len(terms), np.float32)
    starts = np.zeros(len(ends) + 1, np.int64)
    repeats = np.zeros(len(hashes), np.int32)
    squares = np.zeros(2)  # of words and phrases, and of pieces
    size = 0
    for row in range(len(ends)):
        squares[0] = squares[1] = 0
        for index in range(_hash_terms(characters[ends[row - 1] if row else 0 : ends[row]], classes, found)):
            term = slots[_find_slot(slots, hashes, found[index])]
            if not term:
                squares[int(found[index] & np.uint64(PIECE) != 0)] += idf[0] * idf[0]
                continue
            if not repeats[term]:
                terms[size] = term
                size += 1
            repeats[term] += 1
        for index in range(starts[row], size):
            term = terms[index]
            weights[index] = idf[term] if repeats[term] == 1 else idf[term] * (1 + np.log(repeats[term]))
            squares[int(hashes[term] & np.uint64(PIECE) != 0)] += weights[index] * weights[index]
            repeats[term] = 0
        squares[0], squares[1] = np.sqrt(squares[0]), np.sqrt(squares[1])
        for index in range(starts[row], size):
            weights[index] /= squares[int(hashes[terms[index]] & np.uint64(PIECE) != 0)]
        starts[row + 1] = size
    return weights[:size], terms[:size], starts
