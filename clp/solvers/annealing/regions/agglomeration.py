"""Ward's method on a graph, approximated by rounds of simultaneous merges. Near-linear time."""

import math
from dataclasses import dataclass, replace

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.edge_lists import contract_edges, label_components
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.group_means import compute_group_means
from clp.problem.definition import Problem
from clp.solvers.annealing.formulation import Formulation
from clp.solvers.annealing.kinds.variance import compute_block_means

_MIN_WEIGHT = 1e-9  # relative to the mean, so that a block of weight 0 has a cost too


@dataclass(frozen=True, slots=True, eq=False)
class Groups:
    """Disjoint sets of blocks, each connected by the edges that it started from."""

    group_of_block: Int32Array
    edges: Int32Array  # between groups
    weights: Float64Array
    means: Float64Array  # (groups, dimensions); no columns unless clusters are compact
    # What is added to each squared distance, relative to their mean. With 1, the groups grow to similar weights.
    smoothing: float

    def __len__(self) -> int:
        return len(self.weights)


def build_singleton_groups(
    problem: Problem, contraction: Contraction, formulation: Formulation, edges: Int32Array
) -> Groups:
    """Return one group per block. Under limits, a group's weight is its share of their resources."""
    weights, means = compute_block_means(problem, contraction.blocks)
    loads = np.abs(formulation.linear_limits.coefficients)
    if loads.any():
        weights = (loads / np.maximum(loads.sum(axis=0), 1e-300)).sum(axis=1)
    weights = np.maximum(weights, _MIN_WEIGHT * (weights.mean() or 1.0))
    means = means if formulation.has_compact_clusters else means[:, :0]
    return Groups(np.arange(len(weights), dtype=np.int32), edges, weights, means, 1.0 if loads.any() else 1e-12)


def merge_groups(
    groups: Groups,
    target_count: int,
    round_fraction: float,
    rng: np.random.Generator,
    noise: float,
    max_cost: float = math.inf,
) -> Groups:
    """Merge adjacent groups until `target_count` remain, or no edge costs at most `max_cost`.

    In a round, each group selects its cheapest edge, and the cheapest of those merge, up to `round_fraction` of the
    groups. Each cost is multiplied by a random factor from 1 to 1 + `noise`.
    """
    while len(groups) > target_count and len(groups.edges):
        first, second = groups.edges.T
        costs = _compute_merge_costs(groups) * (1 + noise * rng.random(len(first)))
        min_costs = np.full(len(groups), math.inf)
        np.minimum.at(min_costs, first, costs)
        np.minimum.at(min_costs, second, costs)
        selected = np.flatnonzero(((costs == min_costs[first]) | (costs == min_costs[second])) & (costs <= max_cost))
        if not len(selected):
            break
        merge_count = min(len(groups) - target_count, math.ceil(round_fraction * len(groups)), len(selected))
        selected = selected[np.argpartition(costs[selected], merge_count - 1)[:merge_count]]
        groups = _merge_along_edges(groups, groups.edges[selected])
    return groups


def _merge_along_edges(groups: Groups, edges: Int32Array) -> Groups:
    """Return the connected components of `groups` under `edges`, a subset of their edges."""
    parents = label_components(edges, np.zeros(len(groups), np.int32))
    weights = np.bincount(parents, groups.weights)
    return replace(
        groups,
        group_of_block=parents[groups.group_of_block],
        edges=contract_edges(groups.edges, parents),
        weights=weights,
        means=compute_group_means(groups.means, parents, len(weights), groups.weights),
    )


def _compute_merge_costs(groups: Groups) -> Float64Array:
    """Return, per edge, the increase in the sum of squares, with `groups.smoothing`."""
    first, second = groups.edges.T
    squared_distances = np.zeros(len(first))
    for coordinates in groups.means.T:
        squared_distances += (coordinates[first] - coordinates[second]) ** 2
    squared_distances += groups.smoothing * (squared_distances.mean() or 1.0)
    return squared_distances / (1 / groups.weights[first] + 1 / groups.weights[second])
