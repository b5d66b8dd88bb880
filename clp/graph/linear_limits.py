"""Limits as linear bounds on sums over blocks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.rationals import IntegerArray, Rational, get_array_key, multiply_integers, pack_integers, sum_by_label
from clp.problem.definition import Problem
from clp.problem.limits import Limit

_FLOAT_SUM_BITS = 52  # float64 adds integers exactly while their absolute values sum to about 2**52
_MAX_BOUND = 10**300


class IntegerLimit(NamedTuple):
    """One hard resource in exact integers."""

    coefficients: IntegerArray  # per block
    lower_bounds: NDArray[np.object_]  # per cluster, a Python integer or an infinity
    upper_bounds: NDArray[np.object_]
    margin: float  # by how much `LinearLimits` widens the bounds to cover its rounding; 0 if it does not round

    def mark_violations(self, totals: IntegerArray, names: Any) -> BoolArray:
        """Return which `totals` lie outside the bounds of the clusters `names`; the two are broadcast."""
        return np.asarray((totals > self.upper_bounds[names]) | (totals < self.lower_bounds[names]), np.bool_)


@dataclass(frozen=True, slots=True, eq=False)
class LinearLimits:
    """In cluster c, the sum of `coefficients[:, r]` must lie between `lower_bounds[r, c]` and `upper_bounds[r, c]`.

    A resource's coefficients are integer multiples of a power of two and about 1 on average. Their sums in float64
    are exact in any order, so solvers compare them with the bounds without a tolerance. If a limit needs more than
    52 bits, its coefficients are rounded and its bounds widened: the floats are then a relaxation, and `integers`
    decides. Limits that no clustering can violate are omitted.
    """

    coefficients: Float64Array  # (blocks, resources)
    lower_bounds: Float64Array  # (resources, k)
    upper_bounds: Float64Array
    weights: Float64Array  # per resource, the cost per unit of violation, or HARD
    integers: tuple[IntegerLimit | None, ...] = ()  # per resource; None if soft

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def has_per_cluster_bounds(self) -> bool:
        """Whether clusters differ in their bounds, so that the anchor of name c must be in cluster c."""
        bounds = [
            self.lower_bounds,
            self.upper_bounds,
            *(np.stack([limit.lower_bounds, limit.upper_bounds]) for limit in self.rounded.values()),
        ]
        return any((table != table[:, :1]).any() for table in bounds)

    @property
    def rounded(self) -> dict[int, IntegerLimit]:
        """By index, the hard resources whose floats are only a relaxation."""
        return {resource: limit for resource, limit in enumerate(self.integers) if limit and limit.margin}

    def mark_rounded_violations(self, labels: Int32Array | Int64Array, anchors: Int32Array) -> BoolArray:
        """Return which clusters violate a `rounded` resource. `labels` has a cluster or -1 per block."""
        names = np.full(max(self.lower_bounds.shape[1], int(labels.max()) + 1), -1)
        names[labels[anchors]] = np.arange(len(anchors))
        violated = np.zeros(len(names), np.bool_)
        for limit in self.rounded.values():
            violated |= limit.mark_violations(sum_by_label(labels, limit.coefficients, len(names)), names)
        return violated

    def tighten_bounds(self, clearance: float = 0.0) -> LinearLimits:
        """Return limits whose float bounds imply the exact hard limits, with `clearance` to spare."""
        shifts = np.array([2 * limit.margin + clearance if limit else 0.0 for limit in self.integers])[:, None]
        return replace(self, lower_bounds=self.lower_bounds + shifts, upper_bounds=self.upper_bounds - shifts)


class _Resource(NamedTuple):
    coefficients: IntegerArray  # per block
    lower_bounds: NDArray[np.object_]  # per cluster; fractions if the limit is soft
    upper_bounds: NDArray[np.object_]
    unit: Fraction  # the limit's steps per integer
    limit: Limit


def build_linear_limits(problem: Problem, blocks: Blocks) -> LinearLimits:
    """Return the limits of `problem` over `blocks`. Hard ones with equal coefficients merge into one resource."""
    resources: dict[object, _Resource] = {}
    for limit in problem.limits:
        for row_coefficients, low, high, unit in iterate_linear_forms(limit, problem):
            coefficients = sum_by_label(blocks.block_of_row, row_coefficients, len(blocks))
            min_total = int(coefficients[coefficients < 0].sum())
            max_total = int(coefficients[coefficients > 0].sum())
            low = low if low > min_total else -math.inf
            high = high if high < max_total else math.inf
            if low == -math.inf and high == math.inf:
                continue
            if limit.is_hard:
                low = low if low == -math.inf else min(math.ceil(low), 2 * max_total + 1)
                high = high if high == math.inf else max(math.floor(high), 2 * min_total - 1)
            lower_bounds, upper_bounds = np.full(problem.k, -math.inf, object), np.full(problem.k, math.inf, object)
            key = get_array_key(coefficients) if limit.is_hard else object()
            _, lower_bounds, upper_bounds, *_ = resources.setdefault(
                key, _Resource(coefficients, lower_bounds, upper_bounds, unit, limit)
            )
            clusters = slice(None) if limit.cluster is None else slice(limit.cluster, limit.cluster + 1)
            lower_bounds[clusters] = np.maximum(lower_bounds[clusters], np.array(low, object))
            upper_bounds[clusters] = np.minimum(upper_bounds[clusters], np.array(high, object))
    parts = [_convert_to_floats(resource) for resource in resources.values()]
    return LinearLimits(
        np.array([part[0] for part in parts]).reshape(len(parts), len(blocks)).T.copy(),
        np.array([part[1] for part in parts]).reshape(len(parts), problem.k),
        np.array([part[2] for part in parts]).reshape(len(parts), problem.k),
        np.array([part[3] for part in parts], np.float64),
        tuple(part[4] for part in parts),
    )


def iterate_linear_forms(limit: Limit, problem: Problem) -> Iterator[tuple[IntegerArray, Rational, Rational, Fraction]]:
    """Yield coprime integer coefficients per row, the two bounds on their sum, and the limit's steps per integer."""
    values = limit.exact_values
    low, high = limit.compute_exact_bounds(problem.n_rows, problem.k)
    forms: list[tuple[IntegerArray, int, Rational, Rational]] = []
    if limit.denominators is None:
        forms.append((values.numerators, 1, low, high))
    else:
        sides: list[tuple[Rational, Rational]] = [(Fraction(0), math.inf), (-math.inf, Fraction(0))]
        for bound, side in zip((low, high), sides, strict=True):
            if isinstance(bound, Fraction):
                offsets = multiply_integers(limit.denominators.astype(np.int64), bound.numerator * values.denominator)
                coefficients = pack_integers(multiply_integers(values.numerators, bound.denominator) - offsets)
                forms.append((coefficients, bound.denominator, *side))
    for coefficients, factor, low, high in forms:
        divisor = abs(int(np.gcd.reduce(coefficients))) or 1
        scale = Fraction(factor * values.denominator, divisor)
        error = Fraction(values.error, values.denominator)
        yield (
            coefficients if divisor == 1 else pack_integers(coefficients // divisor),
            (low - error) * scale if isinstance(low, Fraction) else low,
            (high + error) * scale if isinstance(high, Fraction) else high,
            1 / (scale * Fraction(limit.step)),
        )


def _convert_to_floats(
    resource: _Resource,
) -> tuple[Float64Array, Float64Array, Float64Array, float, IntegerLimit | None]:
    """Return the fields of `LinearLimits` for one resource."""
    coefficients, lower_bounds, upper_bounds, unit, limit = resource
    scale = Fraction(2) ** (unit.numerator.bit_length() - unit.denominator.bit_length())  # floats per integer
    shift = max(int(np.abs(coefficients).sum()).bit_length() - _FLOAT_SUM_BITS, 0)
    spacing = float(scale * 2**shift)
    rounded = (coefficients + (1 << shift >> 1) >> shift).astype(np.float64) * spacing
    margin = (np.count_nonzero(coefficients) // 2 + 2) * spacing if shift else 0.0

    def convert_bounds(bounds: NDArray[np.object_]) -> Float64Array:
        floats = {
            bound: bound if isinstance(bound, float) else float(min(max(bound * scale, -_MAX_BOUND), _MAX_BOUND))
            for bound in set(bounds.tolist())
        }
        return np.array([floats[bound] for bound in bounds.tolist()])

    integers = IntegerLimit(coefficients, lower_bounds, upper_bounds, margin) if limit.is_hard else None
    weight = limit.weight * float(unit / scale)
    return rounded, convert_bounds(lower_bounds) - margin, convert_bounds(upper_bounds) + margin, weight, integers
