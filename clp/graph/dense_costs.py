"""The constraints between blocks as a dense matrix, for exact solvers on small problems."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import Blocks
from clp.graph.contraction import Contraction
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.group_means import compute_group_means
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER, Problem

_MAX_DENSE_BLOCKS = 3_000
_MAX_CLIQUE_PAIRS = 5_000_000


@dataclass(frozen=True, slots=True, eq=False)
class DenseCosts:
    """Costs in the units of the objective. For the variance objective and feasible block labels,

    objective = `constant` + (weighted SSE of the block means) + (`pair_costs` over pairs in the same cluster)

    Soft limits and global constraints are not included. An outlier counts as a cluster of its own.
    """

    pair_costs: Float64Array  # (blocks, blocks), symmetric with a zero diagonal: HARD, or negative for a soft must-link
    base_penalty: float  # the penalty when no two blocks share a cluster
    within_block_sse: float  # the sum of squares within blocks

    @property
    def constant(self) -> float:
        return self.within_block_sse + self.base_penalty


def build_dense_costs(problem: Problem, contraction: Contraction) -> DenseCosts:
    """Expand edges, cliques and counted sets to a matrix, in O(blocks^2). Soft constraints need `problem.unit`."""
    blocks = contraction.blocks
    label_constraints = replace(problem.label_constraints, clusters=blocks.anchors[problem.label_constraints.clusters])
    singletons = replace(problem, k=len(blocks), label_constraints=label_constraints, objective="variance", limits=())
    evaluation = evaluate_labels(replace(singletons, global_constraints=(), fixed_centers=None), blocks.block_of_row)
    pair_costs = compute_pair_weights(contraction)
    pair_costs[pair_costs != HARD] *= problem.unit or 0.0
    return DenseCosts(pair_costs, evaluation.penalty, evaluation.sse)


def compute_block_weights_and_means(problem: Problem, blocks: Blocks) -> tuple[Float64Array, Float64Array]:
    """Return each block's total row weight and weighted mean. A block of weight 0 has the mean 0."""
    if problem.row_weights is None:
        return blocks.row_counts, blocks.compute_means(problem.points)
    total_weights = np.bincount(blocks.block_of_row, problem.row_weights, len(blocks)).astype(np.float64)
    return total_weights, compute_group_means(problem.points, blocks.block_of_row, len(blocks), problem.row_weights)


def compute_pair_weights(contraction: Contraction, block_subset: Int32Array | None = None) -> Float64Array:
    """Return the weight for each two blocks of `block_subset` (default: all) sharing a cluster; HARD if forbidden."""
    neighbors = contraction.neighbors
    counted_sets = contraction.counted_sets
    slots = np.full(len(contraction.blocks), -1, np.int32)
    size = len(slots if block_subset is None else block_subset)
    slots[slice(None) if block_subset is None else block_subset] = np.arange(size)
    weights = np.zeros((size, size))
    forbidden_pair_counts = np.zeros((size, size) if counted_sets.is_hard.any() else 1)
    edges = np.flatnonzero(np.repeat(slots >= 0, neighbors.sizes))
    edges = edges[slots[neighbors.indices[edges]] >= 0]
    sources = np.searchsorted(neighbors.offsets, edges, side="right") - 1
    weights[slots[sources], slots[neighbors.indices[edges]]] = contraction.edge_costs[edges]
    for _, entries in _iterate_selected_entries(contraction.cliques, slots):
        indices = slots[contraction.cliques.indices[entries]]
        weights[np.ix_(indices, indices)] = HARD
    for index, entries in _iterate_selected_entries(counted_sets.sets, slots):
        indices = slots[counted_sets.sets.indices[entries]]
        half_weights = counted_sets.weights[entries] * (counted_sets.signs[index] / 2)
        half_costs = np.outer(counted_sets.counts[entries], half_weights)
        target = forbidden_pair_counts if counted_sets.is_hard[index] else weights
        target[np.ix_(indices, indices)] += half_costs + half_costs.T
    np.copyto(weights, HARD, where=forbidden_pair_counts > 0)
    np.fill_diagonal(weights, 0.0)
    return weights


def list_hard_cannot_links(contraction: Contraction) -> Int64Array | None:
    """Return all hard cannot-linked block pairs, shape (pairs, 2), or None if there are too many."""
    neighbors, cliques = contraction.neighbors, contraction.cliques
    if contraction.counted_sets.is_hard.any():
        if len(contraction.blocks) > _MAX_DENSE_BLOCKS:
            return None
        return np.argwhere(np.triu(compute_pair_weights(contraction) == HARD))
    if cliques.sizes @ cliques.sizes // 2 > _MAX_CLIQUE_PAIRS:
        return None
    edge_mask = (contraction.edge_costs == HARD) & (neighbors.set_indices < neighbors.indices)
    edges = np.column_stack([neighbors.set_indices[edge_mask], neighbors.indices[edge_mask]])
    return np.concatenate([edges, cliques.indices[cliques.list_entry_pairs()]]).astype(np.int64)


def _iterate_selected_entries(sets: RaggedArray, slots: Int32Array) -> Iterator[tuple[int, Int32Array]]:
    """Yield each set that has two or more blocks with a slot, and their indices into `sets.indices`."""
    entries = RaggedArray.from_keys(np.where(slots[sets.indices] >= 0, sets.set_indices, -1), len(sets))
    return ((index, entries[index]) for index in np.flatnonzero(entries.sizes > 1).tolist())


def build_same_cluster_mask(labels: Int32Array) -> BoolArray:
    """Return a (blocks, blocks) mask of the pairs that `labels` puts in one cluster."""
    return (labels[:, None] == labels) & (labels != OUTLIER)


def compute_soft_link_cost(pair_costs: Float64Array, labels: Int32Array) -> float:
    """Return the pair penalty of the feasible block `labels`, excluding the unavoidable part."""
    return float(np.abs(pair_costs[build_same_cluster_mask(labels) == (pair_costs > 0)]).sum()) / 2
