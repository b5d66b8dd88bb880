"""The comparison of a heuristic solver with brute force on small problems."""

import math
from collections.abc import Callable, Iterable
from typing import Any

from benchmarks.harness import BenchmarkResult
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext


def compare_with_brute_force(
    workload: str,
    problems: Iterable[Problem],
    run_solver: Callable[..., Any],
    compute_optimum: Callable[[Problem], float],
    criterion: str,
) -> BenchmarkResult:
    """Count the valid and the optimal results. `criterion` names the evaluation's attribute that is minimized."""
    feasible_count = valid_count = optimal_count = 0
    for problem in problems:
        if math.isinf(optimum := compute_optimum(problem)):
            continue
        labels = run_solver(problem, contract_must_links(problem), RunContext(thread_count=1)).labels
        evaluation = None if labels is None else evaluate_labels(problem, labels)
        feasible_count += 1
        valid_count += evaluation is not None and evaluation.is_valid
        optimal_count += evaluation is not None and getattr(evaluation, criterion) <= optimum + 1e-6
    measured = f"of {feasible_count} feasible, {valid_count} valid and {optimal_count} optimal"
    is_passed = valid_count == feasible_count and optimal_count >= 0.98 * feasible_count
    return BenchmarkResult(workload, "all valid, 98% optimal", measured, is_passed)
