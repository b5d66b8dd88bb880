"""Checks of the annealer's incremental costs against the evaluator, and generators of problems for it."""

import itertools
import math
from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.jit import jit_kernel, to_int64
from clp.problem.definition import OUTLIER, Problem
from clp.solvers.annealing.formulation import build_formulation
from clp.solvers.annealing.partition import NO_BLOCK, build_partition
from clp.solvers.annealing.terms import apply_move, build_terms, estimate_exchange, measure_terms
from tests.support.brute_force import compute_best_objective, generate_limit_outlier_problem
from tests.support.small_problems import add_limit


@jit_kernel
def _execute_exchange(terms, partition, block, target, partner):
    """Return the estimated and the applied change in (cost, penalty), and then the measured cost and violation."""
    source = to_int64(partition.labels[block])
    source_cost, source_penalty = estimate_exchange(terms, partition, source, partner, block)
    target_cost, target_penalty = estimate_exchange(terms, partition, target, block, partner)
    cost, penalty = apply_move(terms, partition, block, target)
    if partner != NO_BLOCK:
        partner_cost, partner_penalty = apply_move(terms, partition, partner, source)
        cost, penalty = cost + partner_cost, penalty + partner_penalty
    return (
        (source_cost + target_cost, source_penalty + target_penalty),
        (cost, penalty),
        measure_terms(terms, partition),
    )


def assert_terms_match_evaluator(problem, seed=0, move_count=60, has_exact_estimates=True, max_listed_pairs=1000):
    """Assert that on random moves and swaps, the annealer's costs and feasibility agree with the evaluator's.

    With `has_exact_estimates`, the estimate of each move must also equal its applied change.
    """
    contraction, rng = contract_must_links(problem, max_listed_pairs), np.random.default_rng(seed)
    blocks, formulation = contraction.blocks, build_formulation(problem, contraction)
    movable_blocks = np.setdiff1d(np.arange(len(blocks)), blocks.anchors)
    if contraction.has_internal_conflict or not len(movable_blocks) or formulation.k < 2:
        return
    partition, terms = build_partition(blocks, formulation.is_required), build_terms(problem, contraction, formulation)
    initial_labels = rng.integers(formulation.k, size=len(blocks))
    initial_labels[blocks.anchors] = np.arange(len(blocks.anchors))
    for block, cluster in enumerate(initial_labels.tolist()):
        previous_cost, _ = _execute_exchange(terms, partition, block, cluster, NO_BLOCK)[2]
    offset = None
    for _ in range(move_count):
        block, partner = rng.choice(movable_blocks, 2).tolist()
        target = int(partition.labels[partner])
        if rng.random() < 0.5:
            target, partner = int(rng.integers(OUTLIER if problem.max_outliers else 0, formulation.k)), NO_BLOCK
        if target == partition.labels[block] or (
            OUTLIER in (target, partition.labels[block]) and terms.outliers.is_protected[[block, partner]].any()
        ):
            continue
        estimate, change, (cost, violation) = _execute_exchange(terms, partition, block, target, partner)
        if has_exact_estimates and estimate[1] < math.inf:
            np.testing.assert_allclose(estimate, change, atol=1e-8)
        np.testing.assert_allclose(change[0], cost - previous_cost, atol=1e-8)
        previous_cost, labels = cost, partition.labels[blocks.block_of_row]
        if (partition.row_counts[:-1] == 0)[formulation.is_required].any() or (labels == OUTLIER).all():
            assert violation > 0
            continue
        labels = np.where(labels == OUTLIER, OUTLIER, np.cumsum(partition.row_counts > 0)[labels] - 1)
        evaluation = evaluate_labels(problem, labels)
        assert (violation == 0) == evaluation.is_valid
        if terms.hard_links.cluster_costs.any():  # the contraction drops a soft link that is parallel to a hard one
            continue
        offset = evaluation.loss - cost if offset is None else offset
        np.testing.assert_allclose(cost + offset, evaluation.loss, atol=1e-8)


def generate_annealing_problem(seed):
    """Return a small problem with links, limits and possibly outliers; `seed` selects the objective and a free k."""
    objective = ("variance", "medoids", "diversity", "penalty")[seed % 4]
    has_free_k = objective in ("variance", "penalty") and seed % 8 >= 4
    max_row_count = 5 if has_free_k or objective == "diversity" else 7  # their brute force is slower
    problems = (generate_limit_outlier_problem(seed + 100_003 * attempt, "variance") for attempt in itertools.count())
    problem = replace(next(problem for problem in problems if problem.n_rows <= max_row_count), objective=objective)
    if objective == "penalty":
        problem = replace(problem, points=np.empty((problem.n_rows, 0)))
    if has_free_k:
        limits = tuple(limit for limit in problem.limits if limit.kind != "balanced")
        problem = replace(problem, k=problem.n_rows, distance_threshold=float(objective == "variance"), limits=limits)
    return problem


def compute_least_loss(problem):
    """Return the least `Evaluation.loss` of a small problem by brute force; infinite if it is infeasible."""
    if problem.distance_threshold is None:
        return _compute_least_fixed_k_loss(problem)
    k_values = range(max(len(problem.names), 1), problem.n_rows + 1)
    fixed_k_problems = (replace(problem, k=k, distance_threshold=None) for k in k_values)
    return min(_compute_least_fixed_k_loss(fixed) + fixed.k * problem.cluster_cost for fixed in fixed_k_problems)


def _compute_least_fixed_k_loss(problem):
    if problem.objective != "diversity":
        return compute_best_objective(replace(problem, objective=problem.objective.replace("penalty", "variance")))
    labelings = itertools.product(range(OUTLIER if problem.max_outliers else 0, problem.k), repeat=problem.n_rows)
    evaluations = (evaluate_labels(problem, np.array(labels)) for labels in labelings)
    return min((evaluation.loss for evaluation in evaluations if evaluation.is_valid), default=math.inf)


def generate_planted_problem(seed, row_count, cluster_size, limit_count, slack):
    """Return a problem with tight limits, and labels that satisfy them but ignore the features.

    Each limit is on a column of integers from 1 to 99 whose mean is exactly 50 in every planted cluster. Limits
    alternate between `sum <= average` and `mean = 50`, both widened by the fraction `slack`.
    """
    rng, k = np.random.default_rng(seed), row_count // cluster_size
    row_count = k * cluster_size
    labels = rng.permutation(row_count).astype(np.int32) % k
    problem = add_limit(Problem(rng.normal(size=(row_count, 2)), k), "size", 1, cluster_size, cluster_size)
    for index in range(limit_count):
        values = rng.integers(1, 100, row_count)
        for rows in np.argsort(labels, kind="stable").reshape(k, cluster_size):
            while shortfall := 50 * cluster_size - values[rows].sum():
                row = rng.choice(rows)
                values[row] = np.clip(values[row] + shortfall, 1, 99)
        margin = round(50 * slack, 3)
        if (index + seed) % 2:
            problem = add_limit(problem, "mean", values, round(50 - margin, 3), round(50 + margin, 3))
        else:
            problem = add_limit(problem, "sum", values, high=round((50 + margin) * cluster_size, 3))
    return problem, labels
