"""The conflicts of a job with a count objective: they hold for every allowed number or subset of clusters."""

from dataclasses import replace

import numpy as np

from clp.conflicts.check import build_conflicts, check_hard_constraints, find_quick_conflicts
from clp.conflicts.core_bisection import build_full_core, minimize_by_bisection
from clp.conflicts.core_search import find_quick_cores
from clp.conflicts.hard_constraints import Core, replace_constraints
from clp.conflicts.k_range_cores import get_k_range
from clp.conflicts.messages import build_conflict
from clp.graph.contraction import contract_must_links
from clp.pipeline.count_search import CountSearch
from clp.problem.cluster_count import CountObjective
from clp.problem.conflicts import Conflict
from clp.problem.definition import Problem
from clp.problem.job import Job, select_job_clusters
from clp.problem.limits import is_monotone_upper_limit
from clp.runtime.context import ContextExpiredError, RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.feasibility.find_labels import FeasibilityResult

_MAX_EXPLAINED_COUNTS = 40  # a conflict for a range is minimized against each of its counts
_MAX_VERIFIED_CORES = 10
_MINIMIZATION_WORK = 5.0
_WORK_PER_CANDIDATE, _WORK_PER_ROW = 0.01, 1e-3


def find_count_independent_conflicts(job: Job, context: RunContext) -> tuple[Conflict, ...]:
    """Return the quick conflicts of a relaxation: k is free, and only the clusters with a hard seed are named."""
    problem = job.problem
    constraints = problem.label_constraints.select_constraints(problem.label_constraints.is_hard)
    seeded_clusters = np.unique(constraints.clusters[constraints.is_positive]).tolist()
    relaxation = replace(
        problem,
        label_constraints=constraints,
        limits=tuple(limit for limit in problem.limits if is_monotone_upper_limit(limit)),
        global_constraints=(),
        distance_threshold=1.0,
    )
    k = max(problem.n_rows, len(seeded_clusters))
    relaxed_job = select_job_clusters(replace(job, problem=relaxation), seeded_clusters, k)
    relaxed_job = replace(relaxed_job, problem=replace(relaxed_job.problem, protected_rows=()))
    cores = find_quick_cores(relaxed_job.problem, contract_must_links(relaxed_job.problem), context)
    # No bound is suggested, since one that makes the relaxation feasible need not make `job` feasible.
    return tuple(build_conflict(relaxed_job, core, None) for core in cores)


def find_count_conflicts(job: Job, objective: CountObjective, context: RunContext) -> tuple[Conflict, ...]:
    """Return the conflicts of `job`, which is proven infeasible; none if they are not isolated in the work limit."""
    problem = job.problem
    contraction = contract_must_links(problem)
    budget = WorkBudget(context, _MINIMIZATION_WORK * context.effort)

    def run_trial(subproblem: Problem) -> FeasibilityResult:
        search = CountSearch(replace(job, problem=subproblem), objective, context, None)
        try:
            return search.decide_feasibility()
        finally:
            budget.consume_work((1 + search.trial_count) * (_WORK_PER_CANDIDATE + _WORK_PER_ROW * problem.n_rows))

    def is_infeasible(core: Core) -> bool:
        subproblem = replace_constraints(problem, core.hard_pairs.explicit_pairs, core.bounds, core.global_constraints)
        return run_trial(subproblem).is_infeasible

    conflicts: tuple[Conflict, ...] = ()
    try:
        if not objective.has_optional_names:
            is_range_short = objective.max_count - objective.min_count < _MAX_EXPLAINED_COUNTS
            if is_range_short:
                conflicts = check_hard_constraints(job, contraction, context).conflicts
            else:
                conflicts = find_quick_conflicts(job, contraction, context)
        elif problem.k == objective.max_count:
            # A core that is minimal with all the clusters is also minimal for their subsets, if it holds for them.
            cores = find_quick_cores(problem, contraction, context)[:_MAX_VERIFIED_CORES]
            cores = [core for core in cores if core.kind == "group" or (core.is_minimal and is_infeasible(core))]
            conflicts = build_conflicts(job, cores, context)
        if conflicts:
            return conflicts
        core = build_full_core(problem, contraction.blocks)
        core = minimize_by_bisection(problem, core, get_k_range(job), budget, run_trial)
    except ContextExpiredError:
        return ()
    return () if core.kind == "unlisted" else (build_conflict(job, core),)
