"""Entry points for checking the hard constraints of a job and reporting their conflicts.

Every solve calls this module, so the modules that extract cores are imported lazily, once a conflict is possible.
"""

import math

import numpy as np

from clp.graph.cliques import has_coloring_obstruction
from clp.graph.contraction import Contraction
from clp.problem.conflicts import CheckOutcome, Conflict
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.runtime.context import RunContext
lazy from clp.conflicts.core_search import find_quick_cores
lazy from clp.conflicts.feasibility_check import check_k_range_feasibility, replace_cluster_count
lazy from clp.conflicts.hard_constraints import Core
lazy from clp.conflicts.k_range_cores import get_k_range
lazy from clp.conflicts.messages import build_conflict
lazy from clp.conflicts.nearest_bound import suggest_feasible_bound


def find_quick_conflicts(job: Job, contraction: Contraction, context: RunContext) -> tuple[Conflict, ...]:
    """Return the conflicts that can be found without a solver, at a small fraction of the cost of a solve.

    An empty result does not prove feasibility.
    """
    if not _can_have_quick_core(job.problem, contraction):
        return ()
    k_range = get_k_range(job)
    problem, contraction = replace_cluster_count(job.problem, contraction, k_range[-1])
    cores = find_quick_cores(problem, contraction, context, min_k=k_range[0])
    return build_conflicts(job, cores, context)


def check_hard_constraints(job: Job, contraction: Contraction, context: RunContext) -> CheckOutcome:
    """Find labels that satisfy the hard constraints and hard limits, or conflicts that prove infeasibility.

    With a range of cluster counts, any count in it proves feasibility, but labels are returned only if they have
    `job.problem.k` clusters. The check is limited by counted work; if `context` has a deadline, the last attempt runs
    until that deadline instead.
    """
    problem = job.problem
    has_deadline = math.isfinite(context.deadline)
    labels, cores = check_k_range_feasibility(problem, contraction, get_k_range(job), context, has_deadline)
    if cores:
        return CheckOutcome("infeasible", build_conflicts(job, cores, context))
    if labels is None:
        return CheckOutcome("unknown")
    has_expected_cluster_count = problem.distance_threshold is not None or labels.max() + 1 == problem.k
    return CheckOutcome("feasible", labels=labels if has_expected_cluster_count else None)


def build_conflicts(job: Job, cores: list[Core], context: RunContext) -> tuple[Conflict, ...]:
    """Return `cores` as conflicts, with a feasible value for a bound if they all share one."""
    has_bounds = bool(cores) and all(core.bounds for core in cores)
    suggestion = suggest_feasible_bound(job, cores, context) if has_bounds else None
    return tuple(build_conflict(job, core, suggestion) for core in cores)


def _can_have_quick_core(problem: Problem, contraction: Contraction) -> bool:
    """Return False only if `find_quick_cores` would return no core."""
    k = problem.k
    if contraction.has_internal_conflict or k == 1 or len(problem.names) > k:
        return True
    if any(limit.is_hard for limit in problem.limits) or any(item.is_hard for item in problem.global_constraints):
        return True
    if problem.distance_threshold is not None:
        return False
    cannot_link_groups = (group for group in problem.group_constraints if group.is_hard and not group.is_must_link)
    if any(not group.has_only_positive_sets or group.sets.sizes.max(initial=0) > k for group in cannot_link_groups):
        return True
    return int(np.count_nonzero(contraction.blocks.row_counts)) < k or has_coloring_obstruction(contraction)
