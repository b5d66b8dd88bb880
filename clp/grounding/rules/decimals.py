"""Decimal precision of operands, so that `1.1 - 1.0` equals `0.1` in a rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array

_MAX_DECIMALS = 14
_MAX_SCALED_MAGNITUDE = 2.0**49  # below this, one operation's floating-point error is under half a unit
_SAMPLE_SIZE = 64


class Precision(NamedTuple):
    """Every value is a multiple of `10**-decimals`, and at most `magnitude` in absolute value."""

    decimals: int
    magnitude: float

    @property
    def is_exact(self) -> bool:
        """Whether rounding a float64 result to `decimals` recovers its exact decimal value."""
        return self.decimals <= _MAX_DECIMALS and self.magnitude * 10.0**self.decimals < _MAX_SCALED_MAGNITUDE


def detect_precision(numbers: Float64Array) -> Precision | None:
    """Return the smallest precision that represents all of `numbers`, ignoring NaN, or None if none is exact."""
    magnitude = float(np.fmax.reduce(np.abs(numbers), initial=0))
    precision = Precision(0, magnitude)
    while precision.is_exact:
        arrays = (numbers[:_SAMPLE_SIZE], numbers)  # the sample rejects most precisions cheaply
        if all(np.array_equal(np.round(array, precision.decimals), array, equal_nan=True) for array in arrays):
            return precision
        precision = Precision(precision.decimals + 1, magnitude)
    return None


def combine_precisions(operator: str, operands: Sequence[Precision | None]) -> Precision | None:
    """Return the precision of the result of `operator`; for `/`, the common precision of the two operands."""
    precisions = [operand for operand in operands if operand is not None]
    if len(precisions) < len(operands):
        return None
    if operator == "*":
        left, right = precisions
        result = Precision(left.decimals + right.decimals, left.magnitude * right.magnitude)
    else:
        decimals = max(precision.decimals for precision in precisions)
        result = Precision(decimals, sum(precision.magnitude for precision in precisions))
    return result if result.is_exact else None
