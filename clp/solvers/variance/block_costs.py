"""The block-level SSE objective that both CP-SAT formulations share."""

from dataclasses import dataclass, replace

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.dense_costs import (
    build_dense_costs,
    build_same_cluster_mask,
    compute_block_weights_and_means,
    compute_soft_link_cost,
)
from clp.numerics.array_types import Float64Array, Int32Array
from clp.problem.definition import Problem
from clp.solvers.cpsat.limit_constraints import LimitConstraints


@dataclass(frozen=True, slots=True, eq=False)
class BlockCosts:
    """A cluster's SSE is the sum of `weighted_squared_distances` over its block pairs, divided by its total weight.

    Costs omit the objective's constant and have no negative terms, so rounding them causes only a relative error.
    """

    k: int
    weights: Float64Array  # per block, the total weight of its rows
    weighted_squared_distances: Float64Array  # (blocks, blocks): both weights times the means' squared distance
    pair_costs: Float64Array  # as in `DenseCosts`
    limit_constraints: LimitConstraints

    @staticmethod
    def from_problem(problem: Problem, contraction: Contraction) -> BlockCosts:
        weights, means = compute_block_weights_and_means(problem, contraction.blocks)
        squared_distances = np.array([np.square(means - mean).sum(axis=1) for mean in means])
        pair_costs = build_dense_costs(problem, contraction).pair_costs
        limits = LimitConstraints.from_problem(problem, contraction)
        return BlockCosts(problem.k, weights, squared_distances * np.outer(weights, weights), pair_costs, limits)

    def select_first_blocks(self, count: int) -> BlockCosts:
        """Return the SSE and link costs of the first `count` blocks, with their row counts and outlier candidates."""
        limits = self.limit_constraints
        limits = replace(
            limits, row_counts=limits.row_counts[:count], is_outlier_candidate=limits.is_outlier_candidate[:count]
        )
        distances = self.weighted_squared_distances[:count, :count]
        return BlockCosts(self.k, self.weights[:count], distances, self.pair_costs[:count, :count], limits)

    def compute_cost(self, labels: Int32Array) -> float:
        """Return the SSE plus the link and limit penalties of the block labels `labels`."""
        is_same_cluster = build_same_cluster_mask(labels)
        cluster_weights = is_same_cluster @ self.weights
        has_weight = cluster_weights > 0
        distance_sums = (self.weighted_squared_distances * is_same_cluster).sum(axis=1)
        sse = distance_sums[has_weight] @ (0.5 / cluster_weights[has_weight])
        link_cost = compute_soft_link_cost(self.pair_costs, labels)
        return float(sse + link_cost + self.limit_constraints.compute_penalties(labels).sum())
