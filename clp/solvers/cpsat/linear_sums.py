"""Bounds on linear sums whose coefficients are not small integers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clp.numerics.array_types import Int64Array
from clp.numerics.rationals import IntegerArray, Rational, pack_integers
from clp.solvers.cpsat.model_builder import CpSatModelBuilder, find_integer_scale

MAX_INTEGER_TOTAL = 2.0**48  # of the absolute coefficients of one constraint

_LIMB_BITS = 24  # a sum whose total exceeds `MAX_INTEGER_TOTAL` is split into limbs of this width
_EXCESS_RESOLUTION = 2.0**30  # the largest absolute value of a rounded sum


def require_sum(
    builder: CpSatModelBuilder,
    variables: ArrayLike,
    coefficients: ArrayLike,
    lower_bound: Rational = -math.inf,
    upper_bound: Rational = math.inf,
    conditions: Sequence[int] | Int64Array = (),
) -> None:
    """Bound `coefficients @ variables` exactly, if all the literals `conditions` are true.

    `variables`, shape (terms,), may include negated literals. `coefficients` are integers of any magnitude, and the
    bounds may be fractions.
    """
    indices = builder.resolve_negations(variables)
    values = np.broadcast_to(np.asarray(coefficients), indices.shape).tolist()
    integers = np.array([int(value) for value in values], object)
    if integers.tolist() != values:
        raise ValueError("`coefficients` of a hard sum must be integers")
    max_terms = integers * builder.get_upper_bounds(indices).astype(object)
    enforcement_literals = np.array([conditions], np.int64)
    for sign, bound in ((1, upper_bound), (-1, -lower_bound)):
        signed_terms = sign * max_terms
        if bound >= signed_terms[signed_terms > 0].sum():
            continue
        capacity = math.floor(max(bound, signed_terms[signed_terms < 0].sum() - 1))
        row = np.append(indices, builder.true_literal)[None]
        row_coefficients = pack_integers(np.append(sign * integers, np.array([-capacity], object)))
        constrain_nonpositive(builder, row, row_coefficients, None, enforcement_literals)


def add_excess_variable(
    builder: CpSatModelBuilder,
    variables: ArrayLike,
    coefficients: ArrayLike,
    lower_bound: Rational = -math.inf,
    upper_bound: Rational = math.inf,
    conditions: Sequence[int] | Int64Array = (),
) -> tuple[int, float]:
    """Return a variable and a step, whose product is at least the distance of the sum from its bounds.

    The arguments are those of `require_sum`, but `coefficients` may be any real numbers. Rounding only lowers the
    minimum of the product, so bounds on a cost remain valid. The minimum is 0 if one of `conditions` is false.
    """
    indices = builder.resolve_negations(variables)
    values = np.broadcast_to(np.asarray(coefficients, np.float64), indices.shape)
    max_values = builder.get_upper_bounds(indices)
    sides = [(sign, float(bound)) for sign, bound in ((1, upper_bound), (-1, -lower_bound)) if bound < math.inf]
    sides = [(sign, bound) for sign, bound in sides if bound < np.maximum(sign * values, 0) @ max_values]
    bounds = np.array([bound for _, bound in sides])
    max_total = float(np.abs(values) @ np.maximum(max_values, 1) + np.abs(bounds).sum()) or 1.0
    scale = find_integer_scale(np.concatenate([values, bounds, [0.0]]))
    round_down: Any = np.rint
    if scale is None or scale * max_total > _EXCESS_RESOLUTION:
        scale, round_down = _EXCESS_RESOLUTION / max_total, np.floor
    excess = int(builder.add_variables(math.ceil(scale * max_total) if sides else 0))
    for sign, bound in sides:
        builder.add_linear_constraints(
            np.append(indices, excess),
            np.append(round_down(sign * values * scale), -1),
            upper_bound=-round_down(-bound * scale),
            enforcement_literals=np.array([conditions], np.int64),
        )
    return excess, 1 / scale


def constrain_nonpositive(
    builder: CpSatModelBuilder,
    variables: Int64Array,
    coefficients: IntegerArray,
    hint: Int64Array | None,
    enforcement_literals: Int64Array | None = None,
) -> None:
    """Require `variables @ coefficients <= 0` for each row of `variables`, with `coefficients` of any magnitude.

    Large coefficients are split as in long addition: the sum of their low limbs, rounded up, carries into the rest.
    """
    base = 1 << _LIMB_BITS
    carry = np.empty((len(variables), 0), np.int64)
    carry_hint = np.zeros(len(variables), np.int64)
    while np.abs(coefficients).sum() > MAX_INTEGER_TOTAL:
        limbs = (coefficients % base).astype(np.int64)
        coefficients = coefficients // base
        if hint is not None:
            carry_hint = -(-(hint @ limbs + carry_hint) // base)
        max_carries = builder.get_upper_bounds(variables).sum(axis=1) + 1
        carry_out = builder.add_variables(max_carries, hint=None if hint is None else carry_hint)
        weights = np.concatenate([limbs, np.ones(carry.shape[1], np.int64), [-base]])
        builder.add_linear_constraints(np.column_stack([variables, carry, carry_out]), weights, upper_bound=0)
        carry = carry_out[:, None]
    weights = np.append(coefficients.astype(np.int64), np.ones(carry.shape[1], np.int64))
    builder.add_linear_constraints(
        np.column_stack([variables, carry]), weights, upper_bound=0, enforcement_literals=enforcement_literals
    )
