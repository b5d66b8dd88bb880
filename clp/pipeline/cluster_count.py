"""Solving and checking a job with `minimize clusters` or `maximize clusters`."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace

from clp.pipeline.count_conflicts import find_count_conflicts, find_count_independent_conflicts
from clp.pipeline.count_search import CountSearch, Trial
from clp.pipeline.result_builder import build_result, build_unexplained_conflict, build_unknown_reason
from clp.problem.cluster_count import CountObjective, CountResult
from clp.problem.job import Job, select_job_clusters
from clp.problem.partition import Partition
from clp.results.check import Check
from clp.results.clustering import Result
from clp.runtime.context import ContextExpiredError, RunContext
from clp.solvers.methods import METHOD_SPECS


def check_count_job(job: Job, objective: CountObjective, context: RunContext) -> Check:
    """Decide whether any allowed number or subset of clusters is feasible."""
    if conflicts := find_count_independent_conflicts(job, context):
        return Check(job, "infeasible", conflicts)
    search = CountSearch(job, objective, context, None)
    with contextlib.suppress(ContextExpiredError):
        search.find_feasible_candidate()
    return Check(job, "feasible") if search.best_trial else _build_failure(job, objective, context, search)


def solve_count_job(
    job: Job,
    objective: CountObjective,
    context: RunContext,
    method: str,
    warm_start: Partition | None,
    solve_fixed_job: Callable[[Job], Result | Check],
) -> Result | Check:
    """Optimize `objective`, and then the problem's own objective.

    `solve_fixed_job` runs all stages for the chosen clusters, which a learned metric or a warm start needs.
    """
    if conflicts := find_count_independent_conflicts(job, context):
        return Check(job, "infeasible", conflicts)
    search = CountSearch(job, objective, context, method)
    with contextlib.suppress(ContextExpiredError):
        search.find_feasible_candidate()
        search.optimize_candidates()
    best = search.best_trial
    if best is None or best.evaluation is None:
        return replace(_build_failure(job, objective, context, search), method=method)
    cost, start = best.candidate.cost, job.previous or warm_start
    solver_result = replace(best.result, bound=search.compute_objective_bound(cost))
    result = build_result(best.job, context, solver_result, best.evaluation, start)
    search_start = warm_start or job.previous_start
    if job.metric_learner or (search_start is not None and METHOD_SPECS[method].supports_warm_start):
        if search_start is None:
            fixed_result = solve_fixed_job(best.job)
        else:
            fixed_result = _solve_from_start(job, objective, best, search_start, solve_fixed_job)
        if isinstance(fixed_result, Result):
            result = replace(fixed_result, bound=None if objective.has_optional_names else fixed_result.bound)
        else:
            result = replace(result, notes=(*result.notes, "solved without a learned metric or a warm start"))
    scale = -objective.cost_unit if objective.is_maximized else objective.cost_unit
    used_names = set(result.names)
    count_result = CountResult(
        float(cost * scale),
        float(round(search.compute_cost_bound()) * scale),
        objective.is_maximized,
        objective.cost_attribute,
        tuple(name for name in job.problem.names if name not in used_names),
    )
    return replace(result, cluster_count=count_result)


def _solve_from_start(
    job: Job, objective: CountObjective, best: Trial, start: Partition, solve_fixed_job: Callable[[Job], Result | Check]
) -> Result | Check:
    """Solve for the clusters that `start` uses if they are as good as those of `best` and feasible, else for those."""
    clusters = [cluster for cluster, name in enumerate(job.problem.names) if name in start.names]
    if objective.has_optional_names and objective.min_count <= len(clusters) <= objective.max_count:
        cost = sum(objective.costs[cluster] for cluster in clusters) if objective.costs else len(clusters)
        start_job = select_job_clusters(job, clusters, len(clusters))
        is_tie = cost == abs(best.candidate.cost) and start_job.problem.names != best.job.problem.names
        if is_tie and isinstance(result := solve_fixed_job(start_job), Result):
            return result
    return solve_fixed_job(best.job)


def _build_failure(job: Job, objective: CountObjective, context: RunContext, search: CountSearch) -> Check:
    """Return `infeasible` if every candidate is proven infeasible, and otherwise `unknown`."""
    if search.compute_cost_bound() < math.inf:
        return Check(job, "unknown", (), build_unknown_reason(context, "no tried number of clusters was feasible"))
    conflicts = find_count_conflicts(job, objective, context)
    return Check(job, "infeasible", conflicts or (build_unexplained_conflict("cpsat"),))
