"""The diameter and split objectives with limits and outliers.

The scalable solvers do not support outliers, so they receive only the incumbent's clustered rows. Any remaining gap is
closed by bisection with all row pairs in a CP-SAT model, which scales to some hundreds of rows.
"""

from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction, contract_must_links
from clp.graph.dense_costs import list_hard_cannot_links
from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER, Problem
from clp.problem.row_subset import select_problem_rows
from clp.problem.solver_result import SolverResult
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.cpsat.budgeted_solve import format_model_size_note
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS
from clp.solvers.embedding import build_pairwise_distances
from clp.solvers.feasibility.assignment_model import HardConstraints, solve_assignment_model
lazy from clp.solvers.bottleneck.diameter import minimize_diameter
lazy from clp.solvers.bottleneck.split import maximize_split

MAX_ROWS = 1_500

_DISTANCE_TOLERANCE = 1e-12


def optimize_bottleneck(
    problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget, should_prove: bool
) -> SolverResult:
    """Improve the feasible row labels `labels`, and bound the objective if `should_prove`."""
    optimize = minimize_diameter if problem.objective == "diameter" else maximize_split
    if problem.max_outliers:
        is_clustered = labels != OUTLIER
        subproblem = replace(select_problem_rows(problem, is_clustered), row_weights=None)
        subproblem_result = optimize(subproblem, contract_must_links(subproblem), labels[is_clustered], budget, False)
        assert subproblem_result.labels is not None
        labels = labels.copy()
        labels[is_clustered] = subproblem_result.labels
        result = SolverResult("search", labels)
    else:
        result = optimize(problem, contraction, labels, budget, should_prove)
    can_have_gap = problem.max_outliers or (problem.objective == "diameter" and len(contraction.linear_limits))
    return _bisect_threshold(problem, contraction, result, budget) if should_prove and can_have_gap else result


def _bisect_threshold(
    problem: Problem, contraction: Contraction, start: SolverResult, budget: WorkBudget
) -> SolverResult:
    """Close the gap of `start` by bisection over all block distances.

    Distances are negated for the split, so both objectives are minimized. A pair above the threshold is a cannot-link
    for the diameter and a must-link for the split.
    """
    assert start.labels is not None
    blocks, labels = contraction.blocks, start.labels
    sign = 1 if problem.objective == "diameter" else -1
    initial_cost = sign * evaluate_labels(problem, labels).geometric_cost
    if start.bound is not None and start.bound >= initial_cost * (1 - 1e-8):
        return start
    if problem.n_rows > MAX_ROWS or (cannot_links := list_hard_cannot_links(contraction)) is None:
        return replace(start, notes=(_format_size_note(problem),)) if np.isinf(budget.remaining_work) else start
    rows = np.arange(problem.n_rows, dtype=np.int32)
    limits = LimitConstraints.from_problem(problem, contraction)
    distances = np.full((len(blocks), len(blocks)), -np.inf)
    cells = np.ix_(blocks.block_of_row, blocks.block_of_row)
    np.maximum.at(distances, cells, sign * build_pairwise_distances(problem).compute_distances(rows, rows))
    # The optimum is one of these distances, and the diameter is at least that of every block.
    min_threshold = max(distances.diagonal().max(), start.bound or 0.0) if sign > 0 else -np.inf
    thresholds = np.unique(distances[(distances >= min_threshold) & np.isfinite(distances)])
    budget.consume_work(WORK_PER_STEP * 100 * problem.n_rows**2)

    def find_index(cost: float) -> int:
        return int(np.searchsorted(thresholds, cost - abs(cost) * _DISTANCE_TOLERANCE))

    bound_index = 0  # all lower thresholds are proven infeasible
    low, high = 0, find_index(initial_cost)
    notes = start.notes
    while low < high and not budget.is_exhausted:
        middle = high - 1 if low == 0 and labels is start.labels else (low + high) // 2
        pairs = np.argwhere(np.triu(distances > thresholds[middle], 1))
        if sign > 0:
            constraints = HardConstraints(limits, np.concatenate([cannot_links, pairs]))
        else:
            constraints = HardConstraints(limits, cannot_links, pairs)
        coloring = solve_assignment_model(constraints, budget, blocks.contract_labels(labels))
        if coloring.labels is not None:
            labels = expand_labels_with_outliers(blocks, coloring.labels, problem.k)
            high = min(middle, find_index(sign * evaluate_labels(problem, labels).geometric_cost))
        else:
            low = middle + 1
            if coloring.is_infeasible:
                bound_index = low
            if constraints.constraint_count > MAX_CONSTRAINTS and np.isinf(budget.remaining_work):
                notes = (format_model_size_note(constraints.constraint_count),)
        budget.report_gap(abs(thresholds[high]), abs(thresholds[bound_index]))
    bound = sign * thresholds[bound_index] * (1 - sign * _DISTANCE_TOLERANCE)
    return SolverResult("cpsat", labels, float(bound), notes=notes if bound_index < high else ())


def _format_size_note(problem: Problem) -> str:
    """Return the note for a problem that is too large for the threshold bisection."""
    feature = "outliers" if problem.max_outliers else "limits"
    if problem.n_rows > MAX_ROWS:
        return f"gap not closed: with {feature}, the proof supports at most {MAX_ROWS:,} rows, got {problem.n_rows:,}"
    return f"gap not closed: with {feature}, there are too many hard cannot-link pairs to enumerate"
