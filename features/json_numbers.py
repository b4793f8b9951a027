"""Rows of numbers as JSON members. JSON libraries want a Python object for each, which is several times slower."""

import functools

import numpy as np
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

_MOST_CHARACTERS = 28
_NULL = np.frombuffer(b"null", np.uint8)
_ZERO, _MINUS, _POINT = b"0-."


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


@njit(cache=True, nogil=True)
def _write(
    numbers: NDArray[np.float64], labels: NDArray[np.uint8], label_ends: NDArray[np.int64], text: NDArray[np.uint8]
) -> NDArray[np.int32]:
    ends, end = np.zeros(len(numbers) + 1, np.int32), 0
    for row in range(len(numbers)):
        for column, number in enumerate(numbers[row]):
            for character in labels[label_ends[column] : label_ends[column + 1]]:
                text[end], end = character, end + 1
            if not abs(number) < 9e18:
                for character in _NULL:
                    text[end], end = character, end + 1
                continue
            if number < 0:
                text[end], end = _MINUS, end + 1
            places, unit = (9, 1e9) if abs(number) < 1000 else (6, 1e6)
            whole = int(abs(number))
            fraction = round((abs(number) - whole) * unit)
            if fraction == unit:
                whole, fraction = whole + 1, 0
            digits, rest = 1, whole // 10
            while rest:
                digits, rest = digits + 1, rest // 10
            for place in range(end + digits - 1, end - 1, -1):
                text[place], whole = _ZERO + whole % 10, whole // 10
            end += digits
            if fraction:
                text[end] = _POINT
                for place in range(end + places, end, -1):
                    text[place], fraction = _ZERO + fraction % 10, fraction // 10
                end += places + 1
                while text[end - 1] == _ZERO:
                    end -= 1
        ends[row + 1] = end
    return ends
