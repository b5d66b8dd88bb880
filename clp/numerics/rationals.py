"""Exact arithmetic on columns: integer numerators over a common denominator."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array

# Dtype int64 if the absolute values sum to less than 2**61, so that no subset sum overflows; else Python integers.
IntegerArray = NDArray[Any]
Rational = Fraction | float  # a float only if infinite

FLOAT_DIGITS = 15  # decimals with up to this many significant digits round-trip through float64
_INT64_SUM_LIMIT = 2**61
_MAX_DECIMAL_PLACES = 22  # 1e22 is the largest power of ten that float64 holds exactly
_PLACES_SAMPLE_SIZE = 256
_MAX_DISPLAY_DIGITS = 40


class ExactFloat(float):
    """The float nearest to `fraction`, which it retains. Arithmetic on it returns plain floats."""

    fraction: Fraction

    def __new__(cls, fraction: Fraction | float) -> Self:
        number = super().__new__(cls, fraction)
        number.fraction = Fraction(fraction)
        return number


def to_rational(number: float) -> Rational:
    """Return the exact value of an `ExactFloat`, or the shortest decimal that rounds to a plain float."""
    if isinstance(number, ExactFloat):
        return number.fraction
    return Fraction(repr(float(number))) if math.isfinite(number) else float(number)


def pack_integers(integers: IntegerArray) -> IntegerArray:
    """Return `integers` in the dtype that `IntegerArray` requires for their magnitude."""
    magnitude = np.abs(integers).sum(dtype=object if integers.dtype == object else np.float64)
    return integers.astype(np.int64 if magnitude < _INT64_SUM_LIMIT else object, copy=False)


def multiply_integers(integers: IntegerArray, factor: int) -> IntegerArray:
    """Return `integers * factor` without overflow."""
    if factor == 1:
        return integers
    fits_int64 = integers.dtype != object and (int(np.abs(integers).sum()) + 1) * abs(factor) < _INT64_SUM_LIMIT
    return (integers if fits_int64 else integers.astype(object)) * factor


def sum_by_label(labels: Int32Array | Int64Array, integers: IntegerArray, label_count: int) -> IntegerArray:
    """Return the exact sum of `integers` for each label in `range(label_count)`. Label -1 is skipped."""
    sums = np.zeros(label_count + 1, integers.dtype)
    np.add.at(sums, labels, integers)
    return sums[:-1]


def count_decimal_places(numbers: Float64Array) -> int | None:
    """Return the fewest decimal places that represent all of `numbers` but NaN, or None if that is ambiguous.

    It is ambiguous if a number then has more than `FLOAT_DIGITS` digits, unless all are integers up to 2**53.
    """
    numbers = numbers[~np.isnan(numbers)]
    max_magnitude = float(np.abs(numbers).max(initial=0))
    sample = numbers[:_PLACES_SAMPLE_SIZE]
    for places in range(_MAX_DECIMAL_PLACES + 1):
        scale = 10.0**places
        if max_magnitude * scale > (10**FLOAT_DIGITS if places else 2**53):
            break
        if all(np.array_equal(np.rint(part * scale) / scale, part) for part in (sample, numbers)):
            return places
    return None


@dataclass(frozen=True, slots=True, eq=False)
class RationalArray:
    """The numbers `numerators / denominator`."""

    numerators: IntegerArray
    denominator: int = 1
    error: int = 0  # a bound on the floating-point error of any sum of numerators; 0 if the numbers are exact

    @staticmethod
    def from_floats(numbers: Float64Array) -> RationalArray:
        """Read finite `numbers` as short decimals if they all are, and else as approximations with an `error`."""
        if (places := count_decimal_places(numbers)) is not None:
            return RationalArray(pack_integers(np.rint(numbers * 10.0**places).astype(np.int64)), 10**places)
        exponent = 60 - math.frexp(float(np.abs(numbers).sum()))[1]
        numerators = np.rint(np.ldexp(numbers, exponent)).astype(np.int64)
        # 16 units in the last place of each number, and the rounding above.
        error = 2 ** (60 - 48) + len(numbers)
        factor = 2 ** max(-exponent, 0)
        return RationalArray(multiply_integers(numerators, factor), 2 ** max(exponent, 0), error * factor)

    def take(self, rows: NDArray[Any]) -> RationalArray:
        return replace(self, numerators=self.numerators[rows])

    def sum(self) -> Fraction:
        return Fraction(int(self.numerators.sum()), self.denominator)


def get_array_key(integers: IntegerArray) -> object:
    """Return a hashable value that is equal for equal arrays of one dtype."""
    return tuple(integers.tolist()) if integers.dtype == object else integers.tobytes()


def format_rational(value: Rational, digits: int = _MAX_DISPLAY_DIGITS, references: Iterable[Rational] = ()) -> str:
    """Format `value` with its whole integer part and up to `digits` significant digits.

    Digits are added until the text compares with each of `references` as `value` does.
    """
    if isinstance(value, float) or value == 0:
        return f"{float(value):g}"
    magnitude = Decimal(abs(value.numerator)) / value.denominator
    places = max(digits - 1 - magnitude.adjusted(), 0)
    finite = [reference for reference in references if not isinstance(reference, float)]
    for _ in range(_MAX_DISPLAY_DIGITS):
        rounded = round(value, places)
        if all((rounded > other, rounded < other) == (value > other, value < other) for other in finite):
            break
        places += 1
    text = f"{value:,.{places}f}"
    return text.rstrip("0").rstrip(".") if places else text
