"""The interface through which one hard or soft constraint is added to a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from clp.graph.blocks import Blocks
from clp.numerics.array_types import Int64Array
from clp.numerics.rationals import Rational
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.solvers.cpsat.assignment import AssignmentModel
from clp.solvers.cpsat.linear_sums import add_excess_variable, require_sum


@dataclass(frozen=True, slots=True, eq=False)
class ConstraintEncoder:
    """Adds requirements if `weight` is `HARD`, and otherwise the cost of their violation."""

    problem: Problem
    blocks: Blocks
    model: AssignmentModel
    row_literals: Int64Array  # (n_rows, k)
    weight: float
    enforcement_literals: tuple[int, ...] = ()  # a hard constraint applies only if these are true

    @property
    def is_hard(self) -> bool:
        return self.weight == HARD

    @property
    def row_outlier_literals(self) -> Int64Array:
        return self.model.outlier_literals[self.blocks.block_of_row]

    def get_same_literals(self, first_rows: ArrayLike, second_rows: ArrayLike) -> Int64Array:
        """Return, for each pair of rows, a literal that is true exactly if both are in one cluster."""
        block_of_row = self.blocks.block_of_row
        first, second = np.asarray(first_rows, np.int64), np.asarray(second_rows, np.int64)
        return self.model.get_same_literals(block_of_row[first], block_of_row[second])

    def require_clauses(self, literals: ArrayLike, amount: ArrayLike = 1.0) -> None:
        """Require a true literal in each row of `literals`. A row without one is a violation of `amount`."""
        clauses = np.atleast_2d(np.asarray(literals, np.int64))
        self.model.reserve_constraints(len(clauses))
        if self.is_hard:
            exemptions = np.tile(~np.array(self.enforcement_literals, np.int64), (len(clauses), 1))
        else:
            exemptions = self.model.builder.add_variables(np.ones((len(clauses), 1)))
            self.add_violations(exemptions[:, 0], amount)
        self.model.builder.add_bool_or(np.column_stack([clauses, exemptions]))

    def bound_sum(
        self,
        variables: ArrayLike,
        coefficients: ArrayLike,
        lower_bound: Rational = -math.inf,
        upper_bound: Rational = math.inf,
        conditions: Sequence[int] | Int64Array = (),
        amount: float = 1.0,
    ) -> None:
        """Bound `coefficients @ variables`, shape (terms,), if all the literals `conditions` are true.

        Each unit beyond a bound is a violation of `amount`. A hard sum is exact, and needs integer `coefficients`,
        which may have any magnitude.
        """
        builder = self.model.builder
        self.model.reserve_constraints(2 + np.size(variables) // 8)
        if self.is_hard:
            all_conditions = [*conditions, *self.enforcement_literals]
            require_sum(builder, variables, coefficients, lower_bound, upper_bound, all_conditions)
        else:
            excess, step = add_excess_variable(builder, variables, coefficients, lower_bound, upper_bound, conditions)
            self.add_violations([excess], amount * step)

    def add_violations(self, variables: ArrayLike, amount: ArrayLike = 1.0) -> None:
        """Require each of `variables` to be 0. Each unit of a variable is a violation of its `amount`."""
        if self.is_hard:
            self.bound_sum(np.ravel(variables), 1, upper_bound=0)
        else:
            assert self.problem.unit is not None, "`problem.unit` must be set to encode a soft constraint"
            self.model.add_costs(variables, np.asarray(amount, np.float64) * (self.weight * self.problem.unit))
