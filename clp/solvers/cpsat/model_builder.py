"""Vectorized construction of CP-SAT models from arrays."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from ortools.sat.python import cp_model

from clp.numerics.array_types import Float64Array, Int64Array
from clp.runtime.context import RunContext

UNBOUNDED = 2**62
MAX_CONSTRAINTS = 600_000  # a larger model takes seconds to load and gigabytes to solve

_MAX_DENOMINATOR = 10**6
_CONSTRAINTS_PER_CHECK = 5_000


class CpSatModelBuilder:
    """Variables are indices, and `~v` negates the Boolean `v`. Each row of an array argument is one constraint."""

    def __init__(self, context: RunContext | None = None) -> None:
        """If `context` is provided, adding constraints raises once it has expired."""
        self._context = context
        self.cp_model = cp_model.CpModel()
        self.proto: Any = self.cp_model.proto
        self._upper_bounds: list[int] = []

    @cached_property
    def true_literal(self) -> int:
        return self.add_constant(1)

    def _iterate_until_expired[Row](self, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield `rows`, raising before a batch if the context has expired."""
        for batch in batched(rows, _CONSTRAINTS_PER_CHECK, strict=False):
            if self._context is not None:
                self._context.raise_if_expired()
            yield from batch

    def add_variables(
        self, upper_bound: ArrayLike, lower_bound: ArrayLike = 0, hint: ArrayLike | None = None
    ) -> Int64Array:
        """Return new integer variables in the shape of `upper_bound`, with the solution hint `hint`."""
        upper_bounds = np.asarray(upper_bound, np.int64)
        first_index = len(self.proto.variables)
        add_variable = self.proto.variables.add
        lower_bounds = _broadcast_to_list(lower_bound, upper_bounds.shape)
        for domain in zip(lower_bounds, upper_bounds.ravel().tolist(), strict=True):
            add_variable().domain.extend(domain)
        self._upper_bounds.extend(upper_bounds.ravel().tolist())
        variables = np.arange(first_index, first_index + upper_bounds.size)
        if hint is not None:
            self.proto.solution_hint.vars.extend(variables.tolist())
            self.proto.solution_hint.values.extend(_broadcast_to_list(hint, upper_bounds.shape))
        return variables.reshape(upper_bounds.shape)

    def add_constant(self, value: int) -> int:
        """Return a new variable that is fixed to `value`."""
        return int(self.add_variables(value, value, value))

    def get_upper_bounds(self, variables: Int64Array) -> Int64Array:
        """Return the upper bound of each of `variables`, none of which is negated."""
        upper_bounds = [self._upper_bounds[variable] for variable in variables.ravel().tolist()]
        return np.array(upper_bounds, np.int64).reshape(variables.shape)

    def resolve_negations(self, literals: ArrayLike) -> Int64Array:
        """Return `literals` with each negation replaced by a new, equal variable, as linear expressions require."""
        variables = np.array(literals, np.int64, ndmin=1)
        is_negated = variables < 0
        if is_negated.any():
            complements = self.add_variables(np.ones(np.count_nonzero(is_negated)))
            self.add_exactly_one(np.column_stack([complements, ~variables[is_negated]]))
            variables[is_negated] = complements
        return variables

    def add_bool_or(self, literals: ArrayLike) -> None:
        """Require at least one true literal in each row of `literals`."""
        add_constraint = self.proto.constraints.add
        for row in self._iterate_until_expired(np.atleast_2d(literals).tolist()):
            add_constraint().bool_or.literals.extend(row)

    def add_exactly_one(self, literals: ArrayLike) -> None:
        """Require exactly one true literal in each row of `literals`."""
        add_constraint = self.proto.constraints.add
        for row in self._iterate_until_expired(np.atleast_2d(literals).tolist()):
            add_constraint().exactly_one.literals.extend(row)

    def add_linear_constraints(
        self,
        variables: ArrayLike,
        coefficients: ArrayLike,
        lower_bound: ArrayLike = -UNBOUNDED,
        upper_bound: ArrayLike = UNBOUNDED,
        enforcement_literals: Int64Array | None = None,
    ) -> None:
        """Bound each row's sum of `coefficients * variables`, if its `enforcement_literals`, one or a row, are true."""
        variable_rows = np.atleast_2d(variables)
        row_count = len(variable_rows)
        coefficient_rows = np.broadcast_to(np.asarray(coefficients, np.int64), variable_rows.shape).tolist()
        lower_bounds = _broadcast_to_list(lower_bound, (row_count,))
        domains = zip(lower_bounds, _broadcast_to_list(upper_bound, (row_count,)), strict=True)
        conditions = [()] * row_count if enforcement_literals is None else np.c_[enforcement_literals].tolist()
        rows = zip(variable_rows.tolist(), coefficient_rows, domains, conditions, strict=True)
        add_constraint = self.proto.constraints.add
        for row_variables, row_coefficients, domain, condition in self._iterate_until_expired(rows):
            constraint = add_constraint()
            constraint.enforcement_literal.extend(condition)
            linear = constraint.linear
            linear.vars.extend(row_variables)
            linear.coeffs.extend(row_coefficients)
            linear.domain.extend(domain)

    def minimize_objective(self, variables: Int64Array, coefficients: Int64Array, upper_bound: int = UNBOUNDED) -> None:
        """Minimize `coefficients @ variables`, and require it to be at most `upper_bound`."""
        objective = self.proto.objective
        objective.vars.extend(variables.tolist())
        objective.coeffs.extend(coefficients.tolist())
        objective.domain.extend([-UNBOUNDED, int(upper_bound)])


def find_integer_scale(values: Float64Array) -> float | None:
    """Return the smallest factor that makes all `values` integers up to rounding; None if one would exceed 10**6."""
    max_magnitude = float(np.abs(values).max()) or 1.0
    denominator = 1
    while True:
        scaled = values * (denominator / max_magnitude)
        is_fractional = np.abs(scaled - np.rint(scaled)) > 1e-13 * denominator
        if not is_fractional.any():
            return denominator / max_magnitude
        fraction = Fraction(float(scaled[is_fractional.argmax()])).limit_denominator(_MAX_DENOMINATOR // denominator)
        if fraction.denominator == 1:
            return None
        denominator *= fraction.denominator


def _broadcast_to_list(values: ArrayLike, shape: tuple[int, ...]) -> list[int]:
    return np.broadcast_to(np.asarray(values, np.int64), shape).ravel().tolist()
