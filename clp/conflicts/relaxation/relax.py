"""Relaxation of an infeasible job by removing as few hard pairs and seeds as possible."""

from dataclasses import replace

import numpy as np

from clp.conflicts.counting_cores import count_nonempty_blocks
from clp.conflicts.feasibility_check import build_search_geometry, check_feasibility, check_k_range_feasibility
from clp.conflicts.hard_constraints import Core, HardPairs, replace_constraints
from clp.conflicts.k_range_cores import get_k_range
from clp.conflicts.limit_cores import list_hard_bounds
from clp.conflicts.relaxation.constraint_removal import (
    MAX_REMOVED_PAIRS,
    raise_removal_limit_error,
    remove_violated_constraints,
)
from clp.conflicts.relaxation.maxsat import compute_removal_lower_bounds, minimize_violations
from clp.conflicts.relaxation.penalty_search import (
    compute_weight_schedule,
    count_violations,
    find_conflict_nodes,
    repair_violations,
    search_with_penalties,
)
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.conflicts import RelaxedProblem
from clp.problem.definition import OUTLIER, Problem
from clp.problem.facts import build_label_facts, build_link_facts
from clp.problem.job import Job
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.feasibility.find_labels import requires_general_model
lazy from clp.conflicts.relaxation.general_relaxation import minimize_general_violations

_PROOF_WORK = 2.0


def relax_constraints(job: Job, context: RunContext) -> RelaxedProblem:
    """Remove hard facts until the rest are feasible. Among equally few, prefer those that the distances contradict.

    Nothing is removed if feasible labels are found, if `context` expires before a search has selected the facts, or if
    the limits, global constraints and required statements alone are infeasible.
    Raises `InputError` if one rule would lose more than `MAX_REMOVED_PAIRS` pairs,
    and `ContextExpiredError` if a step is aborted.
    """
    problem = job.problem
    if len(problem.names) > problem.k:
        return _relax_excess_names(job, context)
    k_range = get_k_range(job)
    contraction = contract_must_links(problem)
    labels, cores = check_k_range_feasibility(problem, contraction, k_range, context)
    if labels is not None or context.is_expired:
        return RelaxedProblem(problem, (), labels is not None, None if job.k_range else labels)

    context.report_progress("selecting constraints to remove", None)
    known_cores = cores if len(k_range) == 1 else None
    # Without limits, an additional cluster never adds violations as long as there are enough blocks to fill it.
    has_only_pairs = not (list_hard_bounds(problem) or problem.global_constraints)
    if has_only_pairs and count_nonempty_blocks(contraction.blocks) >= problem.k:
        k_range = k_range[-1:]
    results = [
        _minimize_removals(replace(problem, k=k), known_cores, context)
        for k in reversed(k_range)
        if k >= len(problem.names)
    ]
    candidates = [
        (*remove_violated_constraints(problem, labels), labels) for labels, _ in results if labels is not None
    ]
    if not candidates:
        return RelaxedProblem(problem, (), is_proven_minimum=False)
    relaxed, removed_pairs, labels = min(candidates, key=lambda candidate: len(candidate[1]))
    is_proven_minimum = all(is_proven for _, is_proven in results)
    removed_facts = build_link_facts(job, removed_pairs)
    return RelaxedProblem(relaxed, removed_facts, is_proven_minimum, None if job.k_range else labels)


def _minimize_removals(
    problem: Problem, cores: list[Core] | None, context: RunContext
) -> tuple[Int32Array | None, bool]:
    """Return labels that satisfy the limits and violate few hard pairs (or None), and whether no better ones exist.

    `cores` are the cores of `problem`, or None if it has not been checked yet.
    """
    if context.is_expired:
        return None, False
    contraction = contract_must_links(problem)
    if cores is None:
        labels, cores = check_feasibility(problem, contraction, context)
        if labels is not None:
            return labels, True
    core_bounds = compute_removal_lower_bounds(problem, cores)
    has_required_statements = bool(problem.find_required_statements())
    if core_bounds.max(initial=0) > MAX_REMOVED_PAIRS:
        raise_removal_limit_error(problem, int(cores[core_bounds.argmax()].hard_pairs.statements[0]))
    if problem.global_constraints or has_required_statements or requires_general_model(problem):
        return minimize_general_violations(problem, context)
    fallback_labels, are_limits_infeasible = _find_labels_for_limits(problem, context)
    if fallback_labels is None:
        return None, are_limits_infeasible

    # An outlier violates all of its hard pairs, so only limits can make one worthwhile.
    max_outliers = problem.max_outliers if fallback_labels.min() == OUTLIER else 0
    search_problem = replace(build_search_geometry(problem, context), max_outliers=max_outliers)
    weights = compute_weight_schedule(search_problem)
    labels = search_with_penalties(search_problem, find_conflict_nodes(contraction, cores), weights, context)
    if labels is None:
        if context.is_expired:  # `fallback_labels` ignore the data, so they must not decide what is removed
            return None, False
        labels = fallback_labels

    lower_bound = int(core_bounds.sum())
    if problem.distance_threshold is None:
        lower_bound = max(lower_bound, problem.k - count_nonempty_blocks(contraction.blocks))
    labels = repair_violations(search_problem, labels, weights, lower_bound, context)
    if count_violations(search_problem, labels) <= lower_bound:
        return labels, True
    if context.is_expired:
        return labels, False
    proof_problem = replace(search_problem, max_outliers=problem.max_outliers)
    return minimize_violations(proof_problem, labels, cores, WorkBudget(context, _PROOF_WORK))


def _find_labels_for_limits(problem: Problem, context: RunContext) -> tuple[Int32Array | None, bool]:
    """Return labels for the limits alone, without outliers if possible, and whether the limits are infeasible."""
    if problem.distance_threshold is None and not list_hard_bounds(problem):
        if problem.n_rows < problem.k:
            return None, True
        return np.arange(problem.n_rows, dtype=np.int32) % problem.k, False
    limits_only = replace_constraints(problem, HardPairs.create_empty_pairs(), problem.limits)
    for max_outliers in sorted({0, problem.max_outliers}):
        subproblem = replace(limits_only, max_outliers=max_outliers)
        labels, cores = check_feasibility(subproblem, contract_must_links(limits_only), context)
        if labels is not None:
            break
    return labels, bool(cores)


def _relax_excess_names(job: Job, context: RunContext) -> RelaxedProblem:
    """Relax a job with more than k names, retaining those of limits and required seeds, then those with most seeds."""
    problem = job.problem
    label_constraints = problem.label_constraints
    is_hard_seed = label_constraints.is_hard & label_constraints.is_positive
    is_required_seed = is_hard_seed & np.isin(label_constraints.statements, problem.find_required_statements())
    limited_clusters = [limit.cluster for limit in problem.limits if limit.cluster is not None]
    limited_clusters = sorted({*limited_clusters, *label_constraints.clusters[is_required_seed].tolist()})
    if len(limited_clusters) > problem.k or problem.global_constraints:  # these may refer to any name
        return RelaxedProblem(problem, (), is_proven_minimum=False)
    priorities = np.bincount(label_constraints.clusters[is_hard_seed], minlength=len(problem.names))
    priorities[limited_clusters] += len(label_constraints)
    retained_clusters = np.sort(np.argsort(-priorities, kind="stable")[: problem.k])

    is_retained = np.isin(label_constraints.clusters, retained_clusters)
    new_clusters = np.searchsorted(retained_clusters, label_constraints.clusters).astype(np.int32)
    new_index_of_cluster = {cluster: index for index, cluster in enumerate(retained_clusters.tolist())}
    reduced_problem = replace(
        problem,
        names=tuple(problem.names[cluster] for cluster in retained_clusters),
        label_constraints=replace(label_constraints, clusters=new_clusters).select_constraints(is_retained),
        limits=tuple(replace(limit, cluster=new_index_of_cluster.get(limit.cluster)) for limit in problem.limits),
    )
    relaxed = relax_constraints(replace(job, problem=reduced_problem), context)

    is_removed_seed = label_constraints.is_positive & ~is_retained
    is_proven_minimum = (
        not relaxed.removed_facts
        and relaxed.is_proven_minimum
        and bool(label_constraints.is_hard[is_removed_seed].all())
    )
    removed_facts = build_label_facts(job, np.flatnonzero(is_removed_seed)) + relaxed.removed_facts
    return RelaxedProblem(relaxed.problem, removed_facts, is_proven_minimum, relaxed.labels)
