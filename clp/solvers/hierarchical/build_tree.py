"""Construction of a problem's dendrogram."""

from dataclasses import replace

import numpy as np
lazy from scipy.cluster.hierarchy import linkage
lazy from scipy.spatial.distance import pdist, squareform

from clp.graph.blocks import Blocks
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem
from clp.problem.dendrogram import Dendrogram
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.agglomerate import agglomerate_blocks
from clp.solvers.hierarchical.merge_state import MergeState

# With tied distances, the tree depends on the last digit of every update. SciPy is fast up to this size, so it gets
# the unconstrained problems, and users get exactly the tree that they know from SciPy.
_MAX_SCIPY_ROWS = 3000


def build_dendrogram(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> Dendrogram | None:
    """Return the dendrogram for `method`, a linkage or `ccl`, or None if `context` expires.

    `contraction` must have no internal conflict, and `problem` needs a `unit` if any constraint is soft. Raises
    `InputError` if a distance matrix is needed and does not fit in memory.
    """
    has_constraints = problem.has_pair_constraints or problem.limits or problem.global_constraints
    is_dense_and_unweighted = problem.row_weights is None and problem.sparse is None
    if not has_constraints and is_dense_and_unweighted and 1 < problem.n_rows <= _MAX_SCIPY_ROWS:
        return _build_scipy_dendrogram("complete" if method == "ccl" else method, problem)
    return build_constrained_dendrogram(method, problem, contraction, context)


def build_constrained_dendrogram(
    method: str, problem: Problem, contraction: Contraction, context: RunContext
) -> Dendrogram | None:
    """Like `build_dendrogram`, but never delegates to SciPy."""
    contraction = anchor_soft_names(problem, contraction)
    merge_state = agglomerate_blocks(method, problem, contraction, context)
    return None if merge_state is None else _expand_merges(contraction.blocks, merge_state)


def anchor_soft_names(problem: Problem, contraction: Contraction) -> Contraction:
    """Return a contraction in which each cluster name with only soft seeds is fixed to one of them.

    Such a name's anchor has no row, and so no position. It gets the most central of its seeds of highest net weight.
    """
    blocks = contraction.blocks
    label_constraints = problem.label_constraints
    is_anchored = np.zeros(len(blocks), np.bool_)
    is_anchored[blocks.anchors] = True
    rows, clusters = [], []
    for cluster in np.flatnonzero(blocks.row_counts[blocks.anchors] == 0):
        constraints = label_constraints.select_constraints(label_constraints.clusters == cluster)
        seed_blocks = blocks.block_of_row[constraints.rows]
        signed_weights = np.where(constraints.is_positive, constraints.weights, -constraints.weights)
        net_weights = np.bincount(seed_blocks, signed_weights, len(blocks))[seed_blocks]
        is_candidate = constraints.is_positive & ~is_anchored[seed_blocks] & (net_weights > -np.inf)
        if is_candidate.any():
            candidate_rows = constraints.rows[is_candidate]
            points = problem.points[candidate_rows]
            squared_distances = ((points - points.mean(axis=0)) ** 2).sum(axis=1)
            row = candidate_rows[np.lexsort((squared_distances, -net_weights[is_candidate]))[0]]
            is_anchored[blocks.block_of_row[row]] = True
            rows.append(row)
            clusters.append(cluster)
    if not rows:
        return contraction
    label_constraints = label_constraints.concatenate_constraints(LabelConstraints.from_arrays(rows, clusters))
    return contract_must_links(replace(problem, label_constraints=label_constraints))


def _build_scipy_dendrogram(method: str, problem: Problem) -> Dendrogram:
    distances = pdist(problem.points) if problem.distances is None else squareform(problem.distances, checks=False)
    merges = linkage(distances, method)
    return Dendrogram(problem.n_rows, merges[:, :2].astype(np.int64), merges[:, 2].copy())


def _expand_merges(blocks: Blocks, merge_state: MergeState) -> Dendrogram:
    """Return the dendrogram over rows: each block's rows merge one by one at height 0, then the blocks merge."""
    n_rows = len(blocks.block_of_row)
    merge_count = int(merge_state.merge_count[0])
    block_rows = RaggedArray.from_keys(blocks.block_of_row, len(merge_state.cluster_of_block))
    is_merged = np.ones(n_rows, np.bool_)  # per entry of `block_rows`: it is not the first of its block
    is_merged[block_rows.offsets[:-1]] = False
    # The node that each entry forms with the earlier entries of its block.
    prefix_nodes = np.where(is_merged, n_rows + np.cumsum(is_merged) - 1, block_rows.indices)
    must_link_merges = np.column_stack([prefix_nodes[np.flatnonzero(is_merged) - 1], block_rows.indices[is_merged]])

    block_nodes = prefix_nodes[block_rows.offsets[1:] - 1]
    new_nodes = np.concatenate([block_nodes, n_rows + len(must_link_merges) + np.arange(merge_count)])
    block_merges = new_nodes[merge_state.children[:merge_count]]
    children = np.sort(np.concatenate([must_link_merges, block_merges]), axis=1)
    block_heights = np.sqrt(np.maximum(merge_state.costs[:merge_count], 0))
    heights = np.concatenate([np.zeros(len(must_link_merges)), block_heights])
    return Dendrogram(n_rows, children, heights, len(must_link_merges))
