"""How the annealer reads a problem: its clusters, its objective and its limits."""

from dataclasses import dataclass, replace

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.linear_limits import LinearLimits, build_linear_limits
from clp.numerics.array_types import BoolArray, Float64Array
from clp.problem.definition import Problem, find_protected_rows
from clp.problem.literal_counts import LiteralCounts


@dataclass(frozen=True, slots=True, eq=False)
class Formulation:
    is_required: BoolArray  # per cluster, whether it must hold a row
    opening_costs: Float64Array  # per cluster, charged if it holds a row
    unit: float
    variance_sign: float  # 1 to minimize the sum of squares, -1 to maximize it, 0 if it is not the objective
    has_medoids: bool
    linear_limits: LinearLimits
    has_cost: bool  # if False, any feasible solution is optimal
    has_hard_formulas: bool  # whether a hard rule over the clustering lists its literals

    @property
    def k(self) -> int:
        return len(self.is_required)

    @property
    def has_compact_clusters(self) -> bool:
        """Whether the objective favors clusters of rows that are near each other."""
        return self.has_medoids or self.variance_sign > 0


def build_formulation(problem: Problem, contraction: Contraction) -> Formulation:
    is_k_free = problem.distance_threshold is not None
    k = min(problem.k, len(contraction.blocks)) if is_k_free else problem.k
    has_medoids = problem.objective == "medoids"
    variance_sign = {"variance": 1.0, "diversity": -1.0}.get(problem.objective, 0.0) * bool(problem.points.size)
    return Formulation(
        is_required=np.arange(k) < (len(problem.names) if is_k_free else k),
        opening_costs=np.full(k, problem.cluster_cost),
        unit=float(problem.unit or 0.0),
        variance_sign=variance_sign,
        has_medoids=has_medoids,
        linear_limits=_build_limits(problem, contraction),
        has_cost=bool(has_medoids or variance_sign or problem.cluster_cost or problem.has_soft_constraints),
        has_hard_formulas=any(
            isinstance(constraint, LiteralCounts) and constraint.is_hard and len(constraint.formulas.nodes) > 0
            for constraint in problem.global_constraints
        ),
    )


def _build_limits(problem: Problem, contraction: Contraction) -> LinearLimits:
    """Return limits whose floating-point bounds imply the exact ones, whatever the number of outliers."""
    linear_limits = contraction.linear_limits
    if problem.max_outliers and any(limit.kind == "balanced" for limit in problem.limits):
        outlier_count = min(problem.max_outliers, int(np.count_nonzero(~find_protected_rows(problem))))
        size = max((problem.n_rows - outlier_count) // problem.k, 1)
        limits = tuple(
            replace(limit, kind="size", lower_bound=size, upper_bound=size + 1) if limit.kind == "balanced" else limit
            for limit in problem.limits
        )
        linear_limits = build_linear_limits(replace(problem, limits=limits), contraction.blocks)
    return linear_limits.tighten_bounds() if linear_limits.rounded else linear_limits
