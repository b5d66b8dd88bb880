"""Single linkage from a minimum spanning tree, which takes near-linear time in few dimensions."""

import math

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.jit import jit_kernel, to_int64
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.hierarchical.merge_state import MergeState, merge_clusters, order_by_size
from clp.solvers.spanning_tree import SpanningTreeBuilder

_MAX_DIMENSIONS = 5  # in more, a k-d tree prunes too little


def can_merge_by_spanning_tree(problem: Problem) -> bool:
    """Return whether `problem` has few dimensions, and no constraint but hard must-links."""
    links = problem.links
    has_constraints = len(problem.label_constraints) or problem.limits or problem.global_constraints
    return (
        problem.points.shape[1] <= _MAX_DIMENSIONS
        and not has_constraints
        and bool((links.is_must_link & np.isinf(links.weights)).all())
        and all(groups.is_must_link and groups.is_hard for groups in problem.group_constraints)
    )


def merge_by_spanning_tree(
    problem: Problem, contraction: Contraction, merge_state: MergeState, context: RunContext
) -> bool:
    """Make all merges of single linkage in `merge_state`. Returns False if `context` expires."""
    block_of_row = contraction.blocks.block_of_row
    tree = SpanningTreeBuilder(problem, WorkBudget(context, math.inf)).connect_components(block_of_row, math.inf)
    if tree is not None:
        _merge_along_edges(merge_state, block_of_row[tree[0].rows], tree[0].lengths)
    return tree is not None


@jit_kernel
def _merge_along_edges(merge_state: MergeState, blocks: Int32Array, lengths: Float64Array) -> None:
    """Merge the clusters of each pair of `blocks` in turn. Tied edges may form a cycle, whose last edge is skipped."""
    for edge in range(len(lengths)):
        first = to_int64(merge_state.cluster_of_block[blocks[edge, 0]])
        second = to_int64(merge_state.cluster_of_block[blocks[edge, 1]])
        if first != second:
            surviving, absorbed = order_by_size(merge_state, first, second)
            merge_clusters(merge_state, surviving, absorbed, lengths[edge] ** 2)
