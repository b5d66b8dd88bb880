"""Cutting a dendrogram into a feasible clustering, with a repair if the cut is blocked or violates a constraint."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.problem.dendrogram import Dendrogram
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.embedding import embed_by_landmarks
from clp.solvers.hierarchical.build_tree import anchor_soft_names, build_dendrogram
from clp.solvers.local_search.coloring import find_coloring
from clp.solvers.local_search.solve import run_search
lazy from clp.runtime.work_budget import WorkBudget
lazy from clp.solvers.annealing.regions.solve import anneal_regions
lazy from clp.solvers.feasibility.assignment_model import decide_feasibility

_CPSAT_WORK = 5.0  # in the units of `WorkBudget`
_MAX_LANDMARKS = 64
_COLORING_EFFORT = 0.02  # low, since a false negative only reverts more merges


class _SubtreeProblem(NamedTuple):
    """A problem in which the rows of each subtree are must-linked."""

    problem: Problem
    contraction: Contraction
    coloring: Int32Array | None  # feasible block labels, if any were found


def solve_hierarchical(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Build the dendrogram and cut it into `problem.k` clusters, or at the height `problem.distance_threshold`."""
    tree = None if contraction.has_internal_conflict else build_dendrogram(method, problem, contraction, context)
    if tree is None:
        return SolverResult(method, None)
    return cut_and_repair_tree(method, tree, problem, contraction, context)


def cut_and_repair_tree(
    method: str, tree: Dendrogram, problem: Problem, contraction: Contraction, context: RunContext
) -> SolverResult:
    """Return the cut of `tree` if it is feasible, or else feasible labels that keep large subtrees intact."""
    k = problem.k
    if problem.distance_threshold is not None:
        k = max(tree.count_clusters_at_height(problem.distance_threshold), len(problem.names))
    if not len(problem.names) <= k <= tree.n_rows - tree.must_link_merge_count:
        return SolverResult(method, None)
    labels = None
    if tree.n_trees <= k:
        labels = _align_with_names(tree.cut_tree(k), problem, contraction, k)
        violation_counts = evaluate_labels(problem, labels).hard_violation_counts
        if not violation_counts.any():
            return SolverResult(method, labels)
        cause = f"the cut violated {problem.statements[int(np.flatnonzero(violation_counts)[0])].span}"
    else:
        cause = f"the constraints blocked merging at {format_count(tree.n_trees, 'cluster')}"
    if problem.global_constraints:  # `connected by`, which reassigning subtrees would violate
        labels = anneal_regions(
            _build_variance_problem(problem, k), contract_must_links(replace(problem, k=k)), context, labels
        ).labels
        outcome = "and no repair was found" if labels is None else "so the regions come from annealing"
        return SolverResult(method, labels, notes=(f"{cause}, {outcome}",))
    repaired_labels, subtree_count = _repair_cut(tree, _build_variance_problem(problem, k), context)
    if repaired_labels is None:
        return SolverResult(method, None, notes=(f"{cause}, and no repair was found",))
    note = f"{cause}, so the cut was repaired by reassigning {format_count(subtree_count, 'subtree')}"
    return SolverResult(method, repaired_labels, notes=(note,))


def _align_with_names(labels: Int32Array, problem: Problem, contraction: Contraction, k: int) -> Int32Array:
    """Return `labels` renumbered so that cluster c has name c. A name without a row gets an unnamed cluster."""
    if not problem.names:
        return labels
    blocks = anchor_soft_names(problem, contraction).blocks
    block_labels = blocks.contract_labels(labels)
    block_labels[blocks.block_of_row] = labels
    is_empty = blocks.row_counts[blocks.anchors] == 0
    unnamed_clusters = np.setdiff1d(np.arange(k), block_labels[blocks.anchors[~is_empty]])
    block_labels[blocks.anchors[is_empty]] = unnamed_clusters[: is_empty.sum()]
    return blocks.expand_labels(block_labels, k)


def _build_variance_problem(problem: Problem, k: int) -> Problem:
    """Return `problem` as the local search needs it: dense points, the variance objective and `k` clusters."""
    points = problem.points
    if problem.distances is not None:
        points = embed_by_landmarks(problem.distances, stride=-(-problem.n_rows // _MAX_LANDMARKS))
    return replace(
        problem, points=points, k=k, objective="variance", distances=None, sparse=None, distance_threshold=None
    )


def _build_subtree_problem(
    tree: Dendrogram, problem: Problem, subtree_count: int, context: RunContext
) -> _SubtreeProblem:
    subtree_of_row = tree.cut_tree(subtree_count)
    first_rows = np.unique(subtree_of_row, return_index=True)[1]
    must_links = Links.from_arrays(np.column_stack([first_rows[subtree_of_row], np.arange(tree.n_rows)]))
    linked_problem = replace(problem, links=problem.links.concatenate_constraints(must_links))
    contraction = contract_must_links(linked_problem)
    return _SubtreeProblem(linked_problem, contraction, find_coloring(contraction, context, _COLORING_EFFORT))


def _repair_cut(tree: Dendrogram, problem: Problem, context: RunContext) -> tuple[Int32Array | None, int]:
    """Revert the last merges until the subtrees fit into k feasible clusters, and assign them by the local search.

    Returns the labels, or None, and the number of subtrees, which is found by exponential and then binary search.
    """
    failed_count = max(tree.n_trees, problem.k)
    max_count = tree.n_rows - tree.must_link_merge_count
    step = 1
    subtree_count = min(failed_count + step, max_count)
    subtrees = _build_subtree_problem(tree, problem, subtree_count, context)
    while subtrees.coloring is None and subtree_count < max_count:
        if context.is_expired:
            return None, subtree_count
        failed_count = subtree_count
        step *= 2
        subtree_count = min(failed_count + step, max_count)
        subtrees = _build_subtree_problem(tree, problem, subtree_count, context)
    while subtrees.coloring is not None and subtree_count - failed_count > 1 + subtree_count // 16:
        if context.is_expired:
            break
        middle_count = (failed_count + subtree_count) // 2
        candidate = _build_subtree_problem(tree, problem, middle_count, context)
        if candidate.coloring is None:
            failed_count = middle_count
        else:
            subtrees, subtree_count = candidate, middle_count

    linked_problem, contraction, coloring = subtrees
    labels = run_search(linked_problem, contraction, context).labels
    if labels is None and coloring is not None:
        initial_labels = contraction.blocks.expand_labels(coloring, problem.k)
        labels = run_search(linked_problem, contraction, context, initial_labels).labels
    if labels is None and any(limit.is_hard for limit in problem.limits) and not context.is_expired:
        return _repair_with_cpsat(problem, context), max_count
    return labels, subtree_count


def _repair_with_cpsat(problem: Problem, context: RunContext) -> Int32Array | None:
    """Return feasible labels with every merge reverted, for limits so tight that the search cannot satisfy them."""
    contraction = contract_must_links(problem)
    block_labels = decide_feasibility(contraction, WorkBudget(context, _CPSAT_WORK)).labels
    if block_labels is None:
        return None
    initial_labels = expand_labels_with_outliers(contraction.blocks, block_labels, problem.k)
    labels = run_search(problem, contraction, context, initial_labels).labels
    return initial_labels if labels is None and not context.is_expired else labels
