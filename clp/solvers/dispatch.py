"""From a method's name to its solver. Solvers are imported on first use, since a run needs few of them."""

from dataclasses import replace
from pkgutil import resolve_name

from clp.dataset.feature_encoding import is_projection_lossless
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.methods import METHOD_SPECS
lazy from clp.evaluation.distance_budget import compute_linear_distance_budget
lazy from clp.evaluation.extreme_pairs import compute_split_within_budget
lazy from clp.solvers.correlation.solve import find_relaxed_labels, is_decomposable, solve_by_components
lazy from clp.solvers.dp_means.solve import solve_dp_means
lazy from clp.solvers.general.solve import solve_general_problem
lazy from clp.solvers.portfolio import run_portfolio
lazy from clp.solvers.search_selection import requires_annealing
lazy from clp.solvers.sparse_search import solve_sparse


def run_method(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Solve `problem` by `method`, which `validate_method` must have accepted for it."""
    solver = resolve_name(METHOD_SPECS[method].solver_path)
    return solver(method, problem, contraction, context)


def run_general_method(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Solve `problem` by `auto`, `search`, `exact` or `cpsat`."""
    if problem.distance_threshold is not None and method == "cpsat":
        return solve_general_problem(method, problem, contraction, context, run_heuristic)
    if problem.is_correlation_clustering and is_decomposable(problem, contraction):
        return solve_by_components(method, problem, contraction, context)
    if problem.distance_threshold is not None and not requires_annealing(problem):
        return solve_dp_means(method, problem, contraction, context)
    if problem.sparse is not None and not requires_annealing(problem):
        return solve_sparse(method, problem, contraction, context)
    start = find_relaxed_labels(problem, context) if problem.is_correlation_clustering else None
    solver_result = run_portfolio(method, problem, contraction, context, start)
    if problem.objective != "split" or solver_result.labels is None or not context.is_expired:
        return solver_result
    # Evaluating the split of adjacent clusters takes quadratic time, and the evaluator cannot be interrupted.
    distance_budget = compute_linear_distance_budget(problem)
    if compute_split_within_budget(problem, solver_result.labels, distance_budget) is None:
        return SolverResult(solver_result.method, None)
    return solver_result


def run_heuristic(
    problem: Problem, contraction: Contraction, context: RunContext, initial_labels: Int32Array | None = None
) -> SolverResult:
    """Optimize `problem` by the search that fits its objective, features and constraints, without a proof.

    `initial_labels`, of shape (n_rows,), is a starting point that may violate constraints. The result has no labels
    if no feasible clustering was found, which proves nothing.
    """
    if initial_labels is None and problem.is_correlation_clustering and is_decomposable(problem, contraction):
        return solve_by_components("search", problem, contraction, context)
    if requires_annealing(problem):
        return run_portfolio("search", problem, contraction, context, initial_labels)
    if problem.distance_threshold is not None:  # DP-means always starts from singletons
        return solve_dp_means("search", problem, contraction, context)
    if problem.sparse is not None:
        return solve_sparse("search", problem, contraction, context, initial_labels)
    return run_portfolio("search", problem, contraction, context, initial_labels)


def optimize_feasible_labels(
    problem: Problem, contraction: Contraction, context: RunContext, labels: Int32Array
) -> SolverResult:
    """Optimize the objective from `labels`, which satisfy the hard constraints but may ignore the features.

    The result has no labels if they could not be optimized.
    """
    if requires_annealing(problem):
        return run_heuristic(problem, contraction, context, labels)
    if problem.distance_threshold is not None:  # DP-means takes no start, so it would only repeat itself
        return SolverResult("search", None)
    projected_result = run_heuristic(replace(problem, sparse=None), contraction, context, labels)
    if problem.sparse is None or projected_result.labels is None:
        return projected_result
    if problem.distances is not None or is_projection_lossless(problem.sparse):
        return projected_result
    return run_heuristic(problem, contraction, context, projected_result.labels)
