"""The maximum split: merge the closest rows, as in single linkage, while the hard constraints remain feasible.

A clustering whose split exceeds an edge's length has both endpoints in one cluster. So the first edge that cannot be
merged is an upper bound for any edge set, and the bound is attained if the edges are a minimum spanning tree.
"""

import math
from dataclasses import replace

import numpy as np

from clp.evaluation.distance_budget import compute_linear_distance_budget, raise_distance_budget_error
from clp.evaluation.extreme_pairs import compute_split, compute_split_within_budget
from clp.graph.blocks import find_blocks
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.embedding import embed_distance_matrix
from clp.solvers.feasibility.find_labels import find_block_labels
from clp.solvers.local_search.fixed_cost_assignment import select_representatives
from clp.solvers.local_search.solve import run_search
from clp.solvers.spanning_tree import SortedEdges, SpanningTreeBuilder

_INITIAL_ROUND_WORK = 0.5  # per Borůvka round; a proof increases it at each pass
_HEURISTIC_PASSES = 3
_COLORING_EFFORT = 0.05
_BOUND_TOLERANCE = 1e-12
_MAX_UNMEASURED_ROWS = 200_000  # beyond this, even the split of a few isolated rows is too slow to compute


def maximize_split(
    problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget, should_prove: bool
) -> SolverResult:
    """Improve the feasible `labels`. If `should_prove`, CP-SAT decides the merges on which local search fails."""
    initial_split = compute_split_within_budget(problem, labels, compute_linear_distance_budget(problem))
    if initial_split is None and problem.n_rows > _MAX_UNMEASURED_ROWS:
        raise_distance_budget_error(problem)
    tree_builder = SpanningTreeBuilder(problem, budget)
    merged = replace(problem, points=embed_distance_matrix(problem), distances=None, objective="variance")
    components = contraction.blocks.block_of_row
    best_split = initial_split.distance if initial_split else 0.0
    bound = math.inf
    round_work = _INITIAL_ROUND_WORK
    pass_count = 0
    while bound > best_split * (1 + 1e-9) and not budget.is_exhausted:
        if not should_prove and pass_count >= _HEURISTIC_PASSES:
            break
        budget.context.report_progress("joining near rows", None)
        if (tree := tree_builder.connect_components(components, round_work)) is None:
            break
        edges, is_minimum_tree = tree
        edge_count, new_labels, new_bound = _find_longest_prefix(merged, edges, best_split, budget, should_prove)
        bound = min(bound, max(new_bound, best_split) * (1 + _BOUND_TOLERANCE))
        if new_labels is not None:
            linked = _add_must_links(merged, edges[:edge_count])
            new_labels, split = _complete_labels(problem, linked, new_labels, budget, initial_split is not None)
            if split > best_split:
                labels, best_split = new_labels, split
        if is_minimum_tree:
            break
        # The tree was approximate. Any better clustering merges its short edges, so the next pass starts from them.
        merged = _add_must_links(merged, edges[: np.searchsorted(edges.lengths, best_split, side="right")])
        components = find_blocks(merged).block_of_row
        round_work *= 4 if should_prove else 1
        pass_count += 1
    return SolverResult("cpsat" if should_prove else "search", labels, bound if bound < math.inf else None)


def _add_must_links(problem: Problem, edges: SortedEdges) -> Problem:
    return replace(problem, links=problem.links.concatenate_constraints(Links.from_arrays(edges.rows)))


def _find_longest_prefix(
    problem: Problem, edges: SortedEdges, best_split: float, budget: WorkBudget, should_prove: bool
) -> tuple[int, Int32Array | None, float]:
    """Return the mergeable prefix length of `edges`, its labels if they can exceed `best_split`, and an upper bound."""
    lengths = edges.lengths
    labels = None
    # Up to `low` edges are mergeable or gain nothing; `high` edges failed, as all edges do, which leave one cluster.
    low = int(np.searchsorted(lengths, best_split, side="right")) - 1
    high = len(lengths)
    bound = float(lengths.max(initial=0))
    unconstrained_count = len(lengths) + 1 - problem.k
    while high - low > 1 and not budget.context.is_expired:
        likely_counts = (unconstrained_count + 1, unconstrained_count)
        edge_count = next((count for count in likely_counts if low < count < high), (low + high) // 2)
        contraction = contract_must_links(_add_must_links(problem, edges[:edge_count]))
        budget.consume_work(WORK_PER_STEP * (1e6 + 50 * (problem.n_rows + len(problem.links))))
        proof_budget = budget if should_prove else WorkBudget(budget.context, 0.0)
        coloring = find_block_labels(contraction, proof_budget, _COLORING_EFFORT)
        if coloring.labels is not None:
            low = edge_count
            labels = contraction.blocks.expand_labels(coloring.labels, problem.k)
        else:
            high = edge_count
            if coloring.is_infeasible:
                bound = float(lengths[edge_count - 1]) if edge_count else 0.0
        budget.report_gap(best_split if labels is None else float(lengths[low]), max(bound, best_split))
    return low, labels, bound


def _complete_labels(
    problem: Problem, merged: Problem, labels: Int32Array, budget: WorkBudget, should_minimize_sse: bool
) -> tuple[Int32Array, float]:
    """Return labels that satisfy the must-links of `merged`, and their split.

    The split is indifferent to the remaining blocks, but users expect compact clusters, so the SSE breaks the tie,
    unless the split of those clusters exceeds the distance budget.
    """
    contraction = contract_must_links(merged)
    if np.count_nonzero(contraction.blocks.row_counts) > merged.k:
        sse_labels = run_search(merged, contraction, budget.context).labels if should_minimize_sse else None
        if sse_labels is not None:
            split = compute_split_within_budget(problem, sse_labels, compute_linear_distance_budget(problem))
            if split:
                return sse_labels, split.distance
        if not len(contraction.linear_limits):
            labels = _move_to_largest_cluster(contraction, labels)
    return labels, compute_split(problem, labels).distance


def _move_to_largest_cluster(contraction: Contraction, row_labels: Int32Array) -> Int32Array:
    """Return `row_labels` with every block that the constraints allow in the largest cluster, and none empty."""
    labels = contraction.blocks.contract_labels(row_labels)
    largest_cluster = np.bincount(row_labels).argmax()
    neighbors = contraction.neighbors
    is_fixed = np.zeros(len(labels), np.bool_)
    is_fixed[contraction.cliques.indices] = True
    is_fixed[contraction.counted_sets.sets.indices] = True
    is_fixed[select_representatives(contraction, labels)] = True
    is_fixed[contraction.blocks.anchors] = True
    for cluster in range(contraction.k):  # a cluster's blocks have no cannot-link among them, so they move together
        is_blocked = is_fixed.copy()
        is_blocked[neighbors.set_indices[labels[neighbors.indices] == largest_cluster]] = True
        labels[(labels == cluster) & ~is_blocked] = largest_cluster
    return contraction.blocks.expand_labels(labels, contraction.k)
