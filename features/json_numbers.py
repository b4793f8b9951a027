"""Rows of numbers as JSON members. JSON libraries want a Python object for each, which is several times slower."""

import functools
from typing import Any

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

_MOST_CHARACTERS = 28
_NULL = np.frombuffer(b"null", np.uint8)
_ZERO, _MINUS, _POINT = b"0-."
_ONE, _TEN = np.uint64(1), np.uint64(10)  # unsigned, so that indexing and dividing need no check of the sign


def number_members(names: tuple[str, ...], numbers: NDArray[np.float64]) -> pa.Array:
    """For each row, `,"name":number` for each column: to 9 decimals, or 6 from 1,000 up, and null for NaN."""
    labels, label_ends = _labels(names)
    text = np.empty(len(numbers) * (len(labels) + _MOST_CHARACTERS * len(names)), np.uint8)
    ends = _write(np.ascontiguousarray(numbers), labels, label_ends, text)
    return pa.Array.from_buffers(pa.binary(), len(numbers), [None, pa.py_buffer(ends), pa.py_buffer(text)])


@functools.cache
def _labels(names: tuple[str, ...]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    labels = [f',"{name}":'.encode() for name in names]
    return np.frombuffer(b"".join(labels), np.uint8), np.cumsum([0, *map(len, labels)])


@njit(cache=True, nogil=True, inline="always")
def _append(text: NDArray[np.uint8], end: Any, source: NDArray[np.uint8], start: int, stop: int) -> Any:
    length = np.uint64(stop - start)
    for index in range(length):
        text[end + np.uint64(index)] = source[np.uint64(start + index)]
    return end + length


@njit(cache=True, nogil=True, inline="always")
def _append_digits(text: NDArray[np.uint8], end: Any, number: Any, digits: Any) -> Any:
    place = end + digits
    while place > end:
        place -= _ONE
        text[place], number = np.uint64(_ZERO) + number % _TEN, number // _TEN
    return end + digits


@njit(cache=True, nogil=True)
def _write(
    numbers: NDArray[np.float64], labels: NDArray[np.uint8], label_ends: NDArray[np.int64], text: NDArray[np.uint8]
) -> NDArray[np.int32]:
    ends, end = np.zeros(len(numbers) + 1, np.int32), np.uint64(0)
    for row in range(len(numbers)):
        for column in range(numbers.shape[1]):
            number = numbers[row, column]
            end = _append(text, end, labels, label_ends[column], label_ends[column + 1])
            if not abs(number) < 9e18:
                end = _append(text, end, _NULL, 0, len(_NULL))
                continue
            if number < 0:
                text[end], end = _MINUS, end + _ONE
            places, unit = (9, 1e9) if abs(number) < 1000 else (6, 1e6)
            whole = np.uint64(abs(number))
            fraction = np.rint((abs(number) - whole) * unit)
            if fraction == unit:
                whole, fraction = whole + _ONE, 0
            digits, rest = _ONE, whole // _TEN
            while rest:
                digits, rest = digits + _ONE, rest // _TEN
            end = _append_digits(text, end, whole, digits)
            if fraction:
                text[end] = _POINT
                end = _append_digits(text, end + _ONE, np.uint64(fraction), np.uint64(places))
                while text[end - _ONE] == _ZERO:
                    end -= _ONE
        ends[row + 1] = end
    return ends
