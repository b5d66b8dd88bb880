"""The subproblem at a branch-and-bound node, in which some pairs of blocks are merged or cannot-linked."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clp.graph.contraction import Contraction
from clp.graph.dense_costs import build_dense_costs, compute_block_weights_and_means
from clp.numerics.array_types import BoolArray, Float64Array, Int64Array
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.sdp.limit_constraints import find_over_capacity_pairs

_MIN_RELATIVE_WEIGHT = 1e-6  # of the median positive block weight


class BranchDecision(NamedTuple):
    """A must-link or cannot-link between the blocks `first < second`, indexed as in the parent node."""

    first: int
    second: int
    is_must_link: bool


@dataclass(frozen=True, slots=True, eq=False)
class Subproblem:
    """A clustering problem on blocks, as dense matrices. Blocks without rows (empty anchors) come last.

    The cost of a clustering is the sum of `constant`, each cluster's `weighted_squared_distances` divided by its
    weight, `abs(pair_costs)` of each violated pair, and the limit penalties. No term is negative, so there is no
    cancellation.
    """

    k: int
    weights: Float64Array  # (n_blocks,): the total row weight, at least 1 for a block with rows
    # (n_blocks, n_blocks): half the squared distance, summed over ordered pairs of rows
    weighted_squared_distances: Float64Array
    pair_costs: Float64Array  # (n_blocks, n_blocks): positive or HARD for a cannot-link, negative for a must-link
    constant: float
    merged_block_of_block: Int64Array  # maps each block of the contraction to a block of this node
    limit_constraints: LimitConstraints

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def nonempty_count(self) -> int:
        """The number of blocks with rows."""
        return int(np.count_nonzero(self.weights))

    @property
    def open_pairs(self) -> BoolArray:
        """The strictly upper triangular mask of the pairs that may still share a cluster."""
        return np.triu(self.pair_costs != HARD, 1)

    def compute_cost(self, labels: Int64Array) -> float:
        """Return the cost of the block `labels`; infinite for a hard violation or an empty cluster."""
        cluster_weights = np.bincount(labels, self.weights, self.k)
        if not cluster_weights.all():
            return np.inf
        is_same_cluster = labels[:, None] == labels
        violation_costs = np.abs(self.pair_costs[is_same_cluster == (self.pair_costs > 0)])
        penalty = violation_costs.sum() / 2 + self.limit_constraints.compute_penalties(labels).sum()
        sse = (self.weighted_squared_distances * is_same_cluster).sum(axis=1) @ (1 / cluster_weights[labels])
        return float(self.constant + sse + penalty)

    def apply_decision(self, decision: BranchDecision) -> Subproblem:
        """Return the child node for `decision`."""
        first, second, is_must_link = decision
        if is_must_link:
            return self._merge_blocks(first, second)
        pair_mask = np.zeros(self.pair_costs.shape, np.bool_)
        pair_mask[first, second] = pair_mask[second, first] = True
        return self._add_cannot_links(pair_mask)

    def prune_pairs(self, upper_bound: float) -> Subproblem:
        """Return this node with a cannot-link on each pair that alone costs more than `upper_bound` or exceeds a limit.

        The distances of those pairs never enter the cost, so they are capped. This keeps distant rows from degrading
        the precision of the bound.
        """
        distances = self.weighted_squared_distances
        diagonal = distances.diagonal()
        pair_weights = np.maximum(self.weights[:, None] + self.weights, 1)
        max_cost = max(upper_bound - self.constant, 0.0)
        pair_sse = (diagonal[:, None] + diagonal + 2 * distances) / pair_weights
        is_pruned = pair_sse + np.maximum(self.pair_costs, 0) > max_cost
        is_pruned |= find_over_capacity_pairs(self.limit_constraints)
        np.fill_diagonal(is_pruned, False)
        capped_distances = np.where(is_pruned, np.minimum(distances, max_cost * pair_weights), distances)
        return replace(self._add_cannot_links(is_pruned), weighted_squared_distances=capped_distances)

    def _merge_blocks(self, first: int, second: int) -> Subproblem:
        # A third block with a must-link to one and a cannot-link to the other now incurs at least the smaller cost.
        first_costs, second_costs = self.pair_costs[first], self.pair_costs[second]
        has_opposite_signs = np.sign(first_costs) * np.sign(second_costs) < 0
        smaller_costs = np.minimum(np.abs(first_costs), np.abs(second_costs))
        fixed_penalty = smaller_costs[has_opposite_signs].sum() + max(first_costs[second], 0.0)
        pair_costs = merge_matrix_indices(self.pair_costs, first, second)
        pair_costs[first, first] = 0.0
        new_indices = build_merge_mapping(len(self), first, second)
        weights = np.bincount(new_indices, self.weights).astype(np.float64)
        return Subproblem(
            self.k,
            weights,
            merge_matrix_indices(self.weighted_squared_distances, first, second),
            pair_costs,
            self.constant + float(fixed_penalty),
            new_indices[self.merged_block_of_block],
            self.limit_constraints.merge_blocks(new_indices, len(weights)),
        )

    def _add_cannot_links(self, pair_mask: BoolArray) -> Subproblem:
        """Return this node with hard cannot-links on the symmetric `pair_mask`, paying for its soft must-links."""
        fixed_penalty = -float(np.minimum(self.pair_costs[pair_mask], 0).sum()) / 2
        pair_costs = np.where(pair_mask, HARD, self.pair_costs)
        return replace(self, pair_costs=pair_costs, constant=self.constant + fixed_penalty)


def build_root_node(problem: Problem, contraction: Contraction, context: RunContext) -> Subproblem:
    """Return the whole problem as a node, in O(n_blocks^2 * n_features).

    If `context` expires, the remaining distances stay 0, which keeps the bound valid.
    """
    block_weights, means = compute_block_weights_and_means(problem, contraction.blocks)
    block_count = len(block_weights)
    # Weights occur only as divisors, so raising those of zero-weight blocks keeps the bound valid.
    has_rows = contraction.blocks.row_counts > 0
    min_weight = _MIN_RELATIVE_WEIGHT * np.median(block_weights[block_weights > 0])
    clipped_weights = np.maximum(block_weights, min_weight) * has_rows
    scale = 1.0 if problem.row_weights is None else clipped_weights[has_rows].min()

    distances = np.zeros((block_count, block_count))
    for block in range(1, block_count):
        if context.is_expired:
            break
        differences = means[:block] - means[block]  # a Gram matrix would lose the small distances
        distances[block, :block] = np.einsum("ij,ij->i", differences, differences)
    distances = (distances + distances.T) * np.outer(block_weights, block_weights / (2 * scale))

    dense_costs = build_dense_costs(problem, contraction)
    # A must-link costs when violated instead of earning when satisfied. The factor covers this difference's rounding.
    fixed_penalty = dense_costs.base_penalty * (1 - 1e-13) + float(np.minimum(dense_costs.pair_costs, 0).sum()) / 2
    return Subproblem(
        problem.k,
        clipped_weights / scale,
        distances,
        dense_costs.pair_costs,
        dense_costs.within_block_sse + max(fixed_penalty, 0.0),
        np.arange(block_count),
        LimitConstraints.from_problem(problem, contraction),
    )


def build_merge_mapping(block_count: int, first: int, second: int) -> Int64Array:
    """Return each block's index after `second` is merged into `first`, where `first < second`."""
    new_indices = np.arange(block_count)
    new_indices[second:] -= 1
    new_indices[second] = first
    return new_indices


def merge_matrix_indices(matrix: Float64Array, first: int, second: int) -> Float64Array:
    """Return `matrix` with row and column `second` added to `first` and then deleted, where `first < second`."""
    merged_rows = np.delete(matrix, second, axis=0)
    merged_rows[first] += matrix[second]
    result = np.delete(merged_rows, second, axis=1)
    result[:, first] += merged_rows[:, second]
    return np.ascontiguousarray(result)
