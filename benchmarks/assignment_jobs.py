"""Assignment jobs as users write them, beside a direct CP-SAT model that is given ten times clp's CPU time.

The jobs are in `cases/jobs`, next to the `--data` directory. Both results are scored by the evaluator, which shares no
code with either solver.
"""

import itertools
import math
import time
from collections.abc import Iterator
from concurrent import futures
from functools import partial

import numpy as np
from ortools.sat.python import cp_model
from scipy.spatial import KDTree

import clp
from benchmarks.harness import Benchmark, BenchmarkOptions, BenchmarkResult, run_benchmarks
from clp.evaluation.evaluator import evaluate_labels
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from tests.support.metrics import Array, compute_sse
from tests.support.small_problems import list_constrained_pairs

JOB_NAMES = (
    "teams",
    "seating",
    "tight-means",
    "tight-capacity",
    "pairs",
    "batches",
    "one-to-one",
    "minimum-size",
    "equal-means",
)
TIME_FACTOR, MIN_SECONDS = 10, 10.0
WORKER_COUNT = 8  # the fewest with which CP-SAT runs its whole portfolio, neighborhood search included
COEFFICIENT_SCALE = 10**6
COORDINATE_SCALE = 100
MATCHING_NEIGHBOR_COUNT = 15


def solve_model(model: cp_model.CpModel, seconds: float) -> cp_model.CpSolver | None:
    """Return the solver if it finds a solution within `seconds` of CPU time, or `MIN_SECONDS` if that is more."""
    solver, end_time = cp_model.CpSolver(), time.process_time() + max(seconds, MIN_SECONDS)
    solver.parameters.num_workers = WORKER_COUNT
    with futures.ThreadPoolExecutor(1) as executor:
        status = executor.submit(solver.solve, model)
        while futures.wait([status], timeout=0.1).not_done:
            if time.process_time() > end_time:
                solver.stop_search()
    return solver if status.result() in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None


def sum_weighted(literals: Array, coefficients: Array) -> cp_model.LinearExpr:
    return cp_model.LinearExpr.weighted_sum(list(literals), np.rint(coefficients).astype(int).tolist())


def solve_matching_model(problem: Problem, seconds: float) -> Array | None:
    """Return labels for clusters of two, from one Boolean per pair of near rows."""
    neighbors = KDTree(problem.points).query(problem.points, MATCHING_NEIGHBOR_COUNT + 1)[1][:, 1:]
    pairs = np.unique(np.sort([(row, other) for row, others in enumerate(neighbors) for other in others]), axis=0)
    model = cp_model.CpModel()
    literals = np.array([model.new_bool_var("") for _ in pairs])
    for row in range(problem.n_rows):
        model.add_exactly_one(literals[(pairs == row).any(axis=1)])
    costs = ((problem.points[pairs[:, 0]] - problem.points[pairs[:, 1]]) ** 2).sum(axis=1)
    model.minimize(sum_weighted(literals, COEFFICIENT_SCALE * costs))
    if (solver := solve_model(model, seconds)) is None:
        return None
    labels = np.empty(problem.n_rows, np.int32)
    labels[pairs[[solver.boolean_value(literal) for literal in literals]]] = np.arange(problem.k)[:, None]
    return labels


def solve_subset_model(problem: Problem, seconds: float) -> Array | None:
    """Return labels for a few rows and a free k, from one Boolean per subset that satisfies the hard constraints."""
    masks = np.array(list(itertools.product([False, True], repeat=problem.n_rows))[1:])
    costs = problem.cluster_cost + np.array(
        [compute_sse(problem.points[mask], np.zeros(mask.sum(), int)) for mask in masks]
    )
    for limit in problem.limits:
        totals = masks @ limit.values
        costs[(totals < limit.lower_bound) | (totals > limit.upper_bound)] = math.inf
    for first, second, is_must_link, weight, _ in list_constrained_pairs(problem):
        costs[masks[:, first] & (masks[:, second] != is_must_link)] += problem.unit * weight
    masks, costs = masks[np.isfinite(costs)], costs[np.isfinite(costs)]
    model = cp_model.CpModel()
    literals = np.array([model.new_bool_var("") for _ in masks])
    for is_member in masks.T:
        model.add_exactly_one(literals[is_member])
    model.minimize(sum_weighted(literals, COEFFICIENT_SCALE * costs))
    if (solver := solve_model(model, seconds)) is None:
        return None
    return masks[[solver.boolean_value(literal) for literal in literals]].argmax(axis=0)


def solve_assignment_model(problem: Problem, seconds: float) -> Array | None:
    """Return labels from one Boolean per row and cluster. The variance is exact only for clusters of equal size."""
    model, objective_terms = cp_model.CpModel(), []
    literals = np.array([[model.new_bool_var("") for _ in range(problem.k)] for _ in range(problem.n_rows)])

    def sum_cluster(cluster: int, coefficients: Array) -> cp_model.LinearExpr:
        return sum_weighted(literals[:, cluster], coefficients)

    for row_literals in literals:
        model.add_exactly_one(row_literals)
    for limit in problem.limits:
        for sign, bound in zip((-1, 1), limit.compute_bounds(problem.n_rows, problem.k), strict=True):
            if math.isfinite(bound):
                is_mean = limit.denominators is not None
                coefficients = (
                    sign * COEFFICIENT_SCALE * (limit.values - bound * limit.denominators if is_mean else limit.values)
                )
                for cluster in range(problem.k):
                    model.add(
                        sum_cluster(cluster, coefficients)
                        <= (0 if is_mean else round(sign * COEFFICIENT_SCALE * bound))
                    )
    for first, second, is_must_link, weight, _ in list_constrained_pairs(problem):
        is_satisfied = model.new_constant(1) if weight == HARD else model.new_bool_var("")
        for first_literal, second_literal in zip(literals[first], literals[second], strict=True):
            model.add_bool_or([~is_satisfied, ~first_literal, second_literal if is_must_link else ~second_literal])
        if weight != HARD:
            objective_terms.append(round(COORDINATE_SCALE * weight) * is_satisfied)
    for column in COORDINATE_SCALE * (problem.points - problem.points.mean(axis=0)).T:
        max_total = int(np.abs(column).sum()) + problem.n_rows
        for cluster in range(problem.k):
            total, square = model.new_int_var(-max_total, max_total, ""), model.new_int_var(0, max_total**2, "")
            model.add(total == sum_cluster(cluster, column))
            model.add_multiplication_equality(square, [total, total])
            objective_terms.append(-square if problem.objective == "diversity" else square)
    model.maximize(sum(objective_terms))
    if (solver := solve_model(model, seconds)) is None:
        return None
    return np.array([[solver.boolean_value(literal) for literal in row] for row in literals]).argmax(axis=1)


def compare_job(name: str, options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    directory = options.data_directory.parent / "cases" / "jobs" / name
    solve = partial(clp.solve, directory / "data.csv", directory / "rules.clp")
    solve(effort=0.05)  # loads the kernels
    start_time = time.process_time()
    result = solve()
    seconds = time.process_time() - start_time
    problem = result.job.problem
    evaluation = evaluate_labels(problem, result.labels)
    solve_directly = solve_matching_model if problem.n_rows == 2 * problem.k else solve_assignment_model
    if problem.distance_threshold is not None:
        solve_directly = solve_subset_model
    peer_labels = solve_directly(problem, TIME_FACTOR * seconds)
    peer = None if peer_labels is None else evaluate_labels(problem, peer_labels)
    peer_text = f"{peer.objective:.6g}" if peer and peer.is_valid else "no valid result"
    is_passed = evaluation.is_valid and not (peer and peer.is_valid and peer.loss < evaluation.loss - 1e-9)
    measured = (
        f"objective {evaluation.objective:.6g} at k = {problem.k} in {seconds:.1f} CPU seconds; CP-SAT: {peer_text}"
    )
    yield BenchmarkResult(name, "valid, and CP-SAT is no better", measured, is_passed)


def define_benchmark(name: str) -> Benchmark:
    benchmark = partial(compare_job, name)
    benchmark.__name__ = name
    return benchmark


if __name__ == "__main__":
    run_benchmarks(*map(define_benchmark, JOB_NAMES))
