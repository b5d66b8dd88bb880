"""A heuristic for the diameter and the split under any constraints: bisection, with each threshold as hard links."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links
from clp.problem.definition import OUTLIER, Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.embedding import build_pairwise_distances

Search = Callable[[Problem, Contraction, RunContext, Int32Array | None], SolverResult]

MAX_ROWS = 500  # every pair of rows may become a link

_MAX_ROUNDS = 12
_ROUND_EFFORT = 0.1


def improve_bottleneck(problem: Problem, labels: Int32Array, context: RunContext, search: Search) -> Int32Array:
    """Return row labels no worse than the feasible `labels`, using `search` to satisfy each threshold.

    Distances are negated for the split. A pair above the threshold is then a cannot-link for the diameter and a
    must-link for the split, unless one of its rows is an outlier in the incumbent.
    """
    if problem.n_rows > MAX_ROWS:
        return labels
    sign = -1 if problem.is_maximized else 1
    rows = np.arange(problem.n_rows, dtype=np.int32)
    pairs = np.column_stack(np.triu_indices(problem.n_rows, 1))
    distances = sign * build_pairwise_distances(problem).compute_distances(rows, rows)[*pairs.T]
    thresholds = np.unique(distances)

    def find_rank(labels: Int32Array) -> int:
        """Return the index in `thresholds` of the loss of `labels`."""
        first, second = labels[pairs.T]
        is_counted = ((first == second) != problem.is_maximized) & (first != OUTLIER) & (second != OUTLIER)
        return int(np.searchsorted(thresholds, distances[is_counted].max(initial=-np.inf)))

    low, high = 0, find_rank(labels)
    round_context = replace(context.disable_progress(), effort=context.effort * _ROUND_EFFORT)
    for _ in range(_MAX_ROUNDS):
        if low >= high or context.is_expired:
            break
        middle = (low + high) // 2
        is_linked = (distances > thresholds[middle]) & (labels[pairs] != OUTLIER).all(axis=1)
        links = problem.links.concatenate_constraints(Links.from_arrays(pairs[is_linked], problem.is_maximized))
        subproblem = replace(problem, links=links)
        contraction = contract_must_links(subproblem)
        is_impossible = contraction.has_internal_conflict or np.count_nonzero(contraction.blocks.row_counts) < problem.k
        new_labels = None if is_impossible else search(subproblem, contraction, round_context, None).labels
        if new_labels is not None and find_rank(new_labels) < high and evaluate_labels(problem, new_labels).is_valid:
            labels, high = new_labels, find_rank(new_labels)
        else:
            low = middle + 1
    return labels
