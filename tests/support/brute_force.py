"""Brute-force optima for every objective, and generators of small edge cases."""

import itertools
import math
from dataclasses import replace
from unittest import mock

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.definition import find_protected_rows
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers import portfolio
from clp.solvers.dispatch import run_method
from clp.solvers.variance import set_partitioning
from tests.support.small_problems import (
    compute_penalties,
    enumerate_labelings,
    generate_limit_problem,
    generate_random_problem,
)

OBJECTIVES = ("variance", "medoids", "diameter", "split")
EXACT_SOLVERS = ("subsets", "pairs", "semidefinite", *OBJECTIVES[1:])


def generate_edge_case_problem(seed, objective):
    """Return a problem that may have duplicate rows, extreme scales, unseeded names or non-metric distances."""
    rng = np.random.default_rng([seed, 1])
    problem = generate_random_problem(seed, soft_probability=0.0 if objective in ("diameter", "split") else 0.6)
    points = problem.points
    variant = rng.integers(8)
    n = problem.n_rows
    if variant == 0:
        points = np.round(points / 2) * 0.1
    elif variant == 1:
        points = points + 1e6 * rng.integers(problem.k, size=(n, 1))
    elif variant == 2:
        points = points * 1e-7
    problem = replace(problem, points=points, objective=objective)
    if rng.random() < 0.4:
        label_constraints = problem.label_constraints
        problem = replace(
            problem,
            label_constraints=replace(
                label_constraints,
                is_positive=label_constraints.is_positive & (rng.random(len(label_constraints)) < 0.5),
            ),
        )
    if objective != "variance" and variant == 3:
        upper = np.triu(rng.exponential(size=(n, n)), 1)
        problem = replace(problem, points=np.empty((n, 0)), distances=upper + upper.T)
    return problem


def generate_limit_outlier_problem(seed, objective):
    """Return a problem with limits that may also have row weights, unseeded names or outliers."""
    rng = np.random.default_rng([seed, 2])
    problem = generate_limit_problem(
        seed, soft_probability=0.0 if objective in ("diameter", "split") else 0.4, row_range=(4, 7)
    )
    if objective in ("diameter", "split"):  # all constraints are hard, so use fewer of them
        problem = replace(
            problem,
            links=problem.links.select_constraints(slice(2)),
            group_constraints=problem.group_constraints[: seed % 3 // 2],
        )
    label_constraints = problem.label_constraints
    variant = rng.integers(6)
    label_constraints = replace(
        label_constraints, is_positive=label_constraints.is_positive & (rng.random(len(label_constraints)) < 0.7)
    )
    problem = replace(problem, objective=objective, label_constraints=label_constraints)
    if variant == 0:
        problem = replace(problem, row_weights=rng.exponential(size=problem.n_rows))
    elif variant == 1 and objective in ("variance", "medoids"):
        problem = replace(problem, row_weights=np.r_[1.0, rng.integers(3, size=problem.n_rows - 1)])
    if rng.random() < 0.5:
        links = problem.links.select_constraints(rng.random(len(problem.links)) < 0.5)
        problem = replace(problem, links=links, max_outliers=int(rng.integers(1, 3)), limits=problem.limits[seed % 2 :])
    return problem


def _enumerate_labelings(problem):
    """Return every labeling with no empty cluster and only permitted outliers."""
    if not problem.max_outliers:
        return enumerate_labelings(problem)
    labelings = np.indices((problem.k + 1,) * problem.n_rows).reshape(problem.n_rows, -1).T - 1
    is_outlier = labelings < 0
    is_nonempty = (labelings[:, :, None] == np.arange(problem.k)).any(axis=1)
    has_no_empty_cluster = is_nonempty.all(axis=1)
    is_within_budget = is_outlier.sum(axis=1) <= problem.max_outliers
    has_protected_outlier = is_outlier @ find_protected_rows(problem)
    return labelings[has_no_empty_cluster & is_within_budget & ~has_protected_outlier]


def _compute_penalties(problem, labelings):
    """Return each labeling's penalty, treating each outlier as a singleton cluster exempt from limits."""
    singleton_labelings = np.where(labelings < 0, -1 - np.arange(problem.n_rows), labelings)
    outlier_counts = (labelings < 0).sum(axis=1)
    penalties = np.zeros(len(labelings))
    for count in range(problem.max_outliers + 1):
        size_bounds = {"kind": "size", "lower_bound": (problem.n_rows - count) // problem.k}
        size_bounds["upper_bound"] = math.ceil((problem.n_rows - count) / problem.k)
        limits = [replace(limit, **size_bounds) if limit.kind == "balanced" else limit for limit in problem.limits]
        penalties[outlier_counts == count] = compute_penalties(
            replace(problem, limits=limits), singleton_labelings[outlier_counts == count]
        )
    return penalties


def compute_best_objective(problem, should_negate_sse=False):
    """Return the optimal objective over all labelings; infinite if `problem` is infeasible."""
    labelings = _enumerate_labelings(problem)
    penalties = _compute_penalties(problem, labelings)
    labelings, penalties = labelings[penalties < math.inf], penalties[penalties < math.inf]
    if not len(labelings):
        return math.inf
    distances = problem.distances
    if distances is None:
        distances = np.linalg.norm(problem.points[:, None] - problem.points, axis=2)
    is_clustered_pair = (labelings[:, :, None] >= 0) & (labelings[:, None, :] >= 0)
    is_same_cluster = is_clustered_pair & (labelings[:, :, None] == labelings[:, None, :])
    if problem.objective == "split":
        return np.where(is_clustered_pair & ~is_same_cluster, distances, math.inf).min(axis=(1, 2)).max()
    if problem.objective == "diameter":
        return (is_same_cluster * distances).max(axis=(1, 2)).min()
    weights = np.ones(problem.n_rows) if problem.row_weights is None else problem.row_weights
    if problem.objective == "variance":
        total_weights = np.maximum(is_same_cluster @ weights, 1e-300)
        mean_squared_distances = (is_same_cluster * distances**2) @ weights / total_weights
        sse = mean_squared_distances @ weights / 2
        return (penalties - sse if should_negate_sse else penalties + sse).min()
    sums = (is_same_cluster * distances) @ weights
    medoid_costs = [np.where(labelings == cluster, sums, math.inf).min(axis=1) for cluster in range(problem.k)]
    return (sum(medoid_costs) + penalties).min()


def matches_brute_force(problem, solver_result):
    """Return whether `solver_result` proves the brute-force optimum or infeasibility, with a valid bound."""
    optimum = compute_best_objective(problem)
    if solver_result.labels is None or solver_result.bound is None:
        return solver_result.is_infeasible and optimum == math.inf
    evaluation = evaluate_labels(problem, solver_result.labels)
    ordered_values = [solver_result.bound, optimum, evaluation.objective][:: -1 if problem.objective == "split" else 1]
    ordered = all(low <= high * (1 + 1e-8) + 1e-30 for low, high in itertools.pairwise(ordered_values))
    return bool(evaluation.is_valid and ordered and ordered_values[0] >= ordered_values[2] * (1 - 1e-4))


def is_optimum_proven(solver_name, generate_problem, seed):
    """Return whether the exact solver `solver_name` matches brute force with the heuristic search disabled."""
    problem = generate_problem(seed, solver_name if solver_name in OBJECTIVES else "variance")
    if solver_name == "semidefinite":
        problem = replace(problem, max_outliers=0)
    with (
        mock.patch.object(portfolio, "run_search", lambda _, __, ___, start=None: SolverResult("search", start)),
        mock.patch.object(
            portfolio, "_run_objective_heuristic", lambda _, __, labels, ___: SolverResult("search", labels)
        ),
        mock.patch.object(
            portfolio,
            "MAX_SET_PARTITIONING_BLOCKS",
            0 if solver_name == "semidefinite" else portfolio.MAX_SET_PARTITIONING_BLOCKS,
        ),
        mock.patch.object(set_partitioning, "MAX_BLOCKS", 0 if solver_name == "pairs" else set_partitioning.MAX_BLOCKS),
    ):
        return matches_brute_force(
            problem, run_method("exact", problem, contract_must_links(problem, 1000 * (seed % 3)), RunContext(seed))
        )
