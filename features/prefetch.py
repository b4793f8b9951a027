"""Asks the processor for memory before it is needed. Nearly every event is another subscriber, and a cache miss."""

from typing import Any

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

AHEAD = 8  # events
_LINE_BYTES = 64


@intrinsic
def _prefetch_line(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = cgutils.int32_t
        kind = cgutils.ir.FunctionType(cgutils.ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        to_read, keep_close, is_data = word(0), word(3), word(1)
        builder.call(function, [builder.inttoptr(arguments[0], cgutils.voidptr_t), to_read, keep_close, is_data])

    return types.void(types.intp), generate


@njit(cache=True, nogil=True, inline="always")
def prefetch(array: NDArray[Any], row: int) -> None:
    start = np.int64(array.ctypes.data) + row * array.strides[0]
    for address in range(start - start % _LINE_BYTES, start + array.strides[0], _LINE_BYTES):
        _prefetch_line(address)  # type: ignore[call-arg]
