"""Sums over all subsets of a short array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_subset_sums(values: NDArray[Any]) -> NDArray[Any]:
    """Return an array of length 2**len(values) whose entry s is the sum of the `values` whose bit is set in s."""
    sums = np.zeros(2 ** len(values), values.dtype)
    for bit, value in enumerate(values):
        np.add(sums[: 2**bit], value, out=sums[2**bit : 2 ** (bit + 1)])
    return sums
