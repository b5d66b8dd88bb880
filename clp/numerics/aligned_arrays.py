"""Arrays that start on a cache line, since a SIMD vector that spans two lines takes twice as long to load."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINE_BYTES = 64


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Return a C-contiguous array of zeros that starts on a cache line and shares no line with another array."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + 2 * CACHE_LINE_BYTES, np.uint8)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES
    return buffer[offset : offset + byte_count].view(dtype).reshape(shape)


def copy_aligned(array: NDArray[Any]) -> NDArray[Any]:
    """Return a C-contiguous copy of `array` that starts on a cache line."""
    copy = allocate_aligned_zeros(array.shape, array.dtype)
    copy[...] = array
    return copy
