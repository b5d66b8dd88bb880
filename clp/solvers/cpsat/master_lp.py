"""The restricted master LP of column generation for set partitioning, solved by GLOP."""

import math
from collections.abc import Iterable

import numpy as np
lazy from ortools.math_opt.python import mathopt  # type: ignore[import-untyped]

from clp.numerics.array_types import Float64Array


class MasterLp:
    """Covers each block exactly once, by `k` subsets and at most `max_outliers` outliers, at minimum cost."""

    def __init__(self, k: int, outlier_costs: Float64Array, max_outliers: int) -> None:
        """`outlier_costs` has shape (blocks,), and is infinite for a block that cannot be an outlier."""
        self._model = mathopt.Model()
        self._cover_constraints = [self._model.add_linear_constraint(lb=1, ub=1) for _ in outlier_costs]
        self._cluster_count_constraint = self._model.add_linear_constraint(lb=k, ub=k)
        outlier_count_constraint = self._model.add_linear_constraint(lb=0, ub=max_outliers)
        for block in np.flatnonzero(outlier_costs < np.inf):
            self._add_column(outlier_costs[block], 1, outlier_count_constraint, self._cover_constraints[block])
        self._solver = mathopt.IncrementalSolver(self._model, mathopt.SolverType.GLOP)
        self._parameters = mathopt.SolveParameters(presolve=mathopt.Emphasis.OFF)
        # Only the duals are read, and converting the other values would take longer than the solve.
        empty_filter = mathopt.VariableFilter(filtered_items=())
        self._filters = mathopt.ModelSolveParameters(
            variable_values_filter=empty_filter, reduced_costs_filter=empty_filter
        )

    def add_subset(self, cost: float, blocks: Iterable[int]) -> None:
        """Add the column of the cluster that consists of `blocks`."""
        cover_constraints = (self._cover_constraints[block] for block in blocks)
        self._add_column(cost, math.inf, self._cluster_count_constraint, *cover_constraints)

    def compute_duals(self) -> tuple[Float64Array, float] | None:
        """Return the duals of the blocks and of the cluster count, or None if the LP is not solved to optimality."""
        solution = self._solver.solve(params=self._parameters, model_params=self._filters)
        if solution.termination.reason != mathopt.TerminationReason.OPTIMAL:
            return None
        block_duals = np.array(solution.dual_values(self._cover_constraints))
        return block_duals, solution.dual_values(self._cluster_count_constraint)

    def _add_column(self, cost: float, upper_bound: float, *constraints: mathopt.LinearConstraint) -> None:
        variable = self._model.add_variable(lb=0, ub=upper_bound)
        self._model.objective.set_linear_coefficient(variable, cost)
        for constraint in constraints:
            constraint.set_coefficient(variable, 1)
