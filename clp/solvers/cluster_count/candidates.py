"""A small integer program that proposes how many clusters of each type to use."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Int64Array
from clp.runtime.context import RunContext
from clp.solvers.cluster_count.capacities import DEMAND, MAX_COVERAGE, CapacityConditions, ClusterType
from clp.solvers.cpsat.model_builder import UNBOUNDED, CpSatModelBuilder
from clp.solvers.cpsat.runner import run_cpsat

_MODEL_WORK = 1.0
_COVERAGE_STEPS = 1_000


class Candidate(NamedTuple):
    cost: int  # lower is better
    counts: tuple[int, ...]  # per type


@dataclass(eq=False)
class CandidateModel:
    """The counts per type that satisfy `conditions`, have `min_count` to `max_count` clusters and are not excluded."""

    types: list[ClusterType]
    conditions: CapacityConditions
    min_count: int
    max_count: int
    context: RunContext  # without a deadline, so that a bound is available after the time limit
    excluded: list[Candidate] = field(default_factory=list)

    def find_candidate(
        self, min_cost: int = -UNBOUNDED, max_cost: int = UNBOUNDED, is_descending: bool = False
    ) -> Candidate | None:
        """Return the cheapest candidate in the cost range, or the costliest if `is_descending`, or None.

        Ties go to the candidate with the most spare capacity, which is the most likely to be feasible.
        """
        builder, counts = self._build_model(min_cost, max_cost)
        builder.minimize_objective(counts, -self._costs if is_descending else self._costs)
        values = run_cpsat(builder.cp_model, self.context, _MODEL_WORK).values
        if values is None:
            return None
        cost, best_counts = int(self._costs @ values[counts]), values[counts]
        if sum(item.min_count < item.max_count for item in self.types) > 1:
            builder, counts = self._build_model(cost, cost)
            coverage = builder.add_variables([MAX_COVERAGE * _COVERAGE_STEPS])
            for capacities in self.conditions.capacities:
                coefficients = [*capacities, -DEMAND // _COVERAGE_STEPS]
                builder.add_linear_constraints([*counts, *coverage], coefficients, 0)
            builder.minimize_objective(coverage, np.array([-1]))
            if (values := run_cpsat(builder.cp_model, self.context, _MODEL_WORK).values) is not None:
                best_counts = values[counts]
        return Candidate(cost, tuple(best_counts.tolist()))

    def compute_cost_bound(self) -> float:
        """Return a proven lower bound on the cost of the remaining candidates; infinite if there is none."""
        builder, counts = self._build_model(-UNBOUNDED, UNBOUNDED)
        builder.minimize_objective(counts, self._costs)
        result = run_cpsat(builder.cp_model, self.context, _MODEL_WORK)
        if result.status == "infeasible":
            return math.inf
        return max(result.bound, sum(min(item.cost, 0) * item.max_count for item in self.types))

    @property
    def _costs(self) -> Int64Array:
        return np.array([item.cost for item in self.types], np.int64)

    def _build_model(self, min_cost: int, max_cost: int) -> tuple[CpSatModelBuilder, Int64Array]:
        """Return the model and its variable for each type."""
        builder = CpSatModelBuilder()
        counts = builder.add_variables([item.max_count for item in self.types], [item.min_count for item in self.types])
        builder.add_linear_constraints(counts, 1, self.min_count)
        builder.add_linear_constraints(counts, 1, upper_bound=self.max_count)
        builder.add_linear_constraints(counts, self._costs, min_cost)
        builder.add_linear_constraints(counts, self._costs, upper_bound=max_cost)
        for capacities in self.conditions.capacities:
            builder.add_linear_constraints(counts, capacities, DEMAND)
        for loads in self.conditions.minimum_loads:
            builder.add_linear_constraints(counts, loads, upper_bound=DEMAND)
        for candidate in self.excluded:
            is_below, is_above = builder.add_variables(np.ones((2, len(counts))))
            values = np.array(candidate.counts)
            builder.add_linear_constraints(counts[:, None], 1, upper_bound=values - 1, enforcement_literals=is_below)
            builder.add_linear_constraints(counts[:, None], 1, lower_bound=values + 1, enforcement_literals=is_above)
            builder.add_bool_or([*is_below, *is_above])
        return builder, counts
