"""The squared Euclidean distance between two points, for use inside kernels."""

from typing import Any

import numpy as np

from clp.numerics.array_types import PointArray
from clp.numerics.jit import jit_inline


@jit_inline
def compute_squared_distance(points: PointArray, first: int, second: int) -> float:
    """Return the squared distance between the rows `first` and `second` of `points`, in double precision."""
    total = 0.0
    for axis in range(np.uint64(points.shape[1])):  # an unsigned index lets the loop be vectorized
        difference = np.float64(points[first, axis]) - points[second, axis]
        total += difference * difference
    return total


@jit_inline
def compute_native_squared_distance(first: PointArray, second: PointArray) -> float:
    """Return the squared distance between two vectors in their own dtype, which is twice as fast for float32."""
    total: Any = first.dtype.type(0)
    for axis in range(len(first)):
        difference = first[axis] - second[axis]
        total += difference * difference
    return total
