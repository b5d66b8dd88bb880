"""The stages from a grounded job to a dendrogram, with or without a checked cut."""

import math
from dataclasses import replace

from clp.conflicts.check import find_quick_conflicts
from clp.diagnostics.errors import Diagnostic
from clp.graph.contraction import Contraction, contract_must_links
from clp.pipeline.solve import solve_job
from clp.problem.definition import Problem
from clp.problem.dendrogram import Dendrogram
from clp.problem.job import Job
from clp.problem.limits import is_monotone_upper_limit
from clp.problem.solver_result import SolverResult
from clp.results.check import Check
from clp.results.tree import Tree
from clp.runtime.context import RunContext
from clp.solvers.hierarchical.build_tree import build_dendrogram
from clp.solvers.hierarchical.cut_tree import cut_and_repair_tree
from clp.solvers.validation import validate_method
from clp.solvers.weight_unit import ensure_weight_unit
lazy from clp.learning.fit_job import fit_metric_and_k


def build_tree_with_cut(job: Job, context: RunContext, method: str) -> Tree | Check:
    """Solve `job` by the linkage `method` and keep its dendrogram, or return a `Check` that says why there is none."""
    dendrogram: Dendrogram | None = None

    def build_and_cut(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
        nonlocal dendrogram
        if not contraction.has_internal_conflict:
            dendrogram = build_dendrogram(method, problem, contraction, context)
        if dendrogram is None:
            return SolverResult(method, None)
        return cut_and_repair_tree(method, dendrogram, problem, contraction, context)

    result = solve_job(job, context, method, solver=build_and_cut)
    if not isinstance(result, Check):
        assert dendrogram is not None, "a result comes only from the cut of a dendrogram"
        return Tree(result.job, method, dendrogram, result)
    is_timed_out = result.status == "unknown" and dendrogram is None and context.is_expired
    return _build_timeout_check(job, context, method) if is_timed_out else result


def build_uncut_tree(job: Job, context: RunContext, method: str) -> Tree | Check:
    """Return the dendrogram of a job whose `k` is its row count, or a `Check` that says why there is none."""
    problem, notes = _select_merge_limits(job.problem)
    validate_method(method, problem)
    contraction = contract_must_links(problem)
    # Any cluster count is acceptable, which a distance threshold of any value expresses.
    free_k_job = replace(job, problem=replace(problem, distance_threshold=1.0))
    if conflicts := find_quick_conflicts(free_k_job, contraction, context):
        return Check(job, "infeasible", conflicts)
    # The weight unit and a learned metric need some k, which must exceed the number of named clusters.
    nominal_k = min(problem.n_rows, max(2, len(problem.names) + 1))
    job = replace(job, problem=replace(problem, k=nominal_k))
    if job.metric_learner:
        job, _ = fit_metric_and_k(job, context, method)
    if job.problem.has_soft_constraints:
        job = replace(job, problem=ensure_weight_unit(job.problem, context))
    dendrogram = build_dendrogram(method, job.problem, contract_must_links(job.problem), context)
    if dendrogram is None:
        return _build_timeout_check(job, context, method)
    return Tree(job, method, dendrogram, None, notes)


def _build_timeout_check(job: Job, context: RunContext, method: str) -> Check:
    diagnostic = Diagnostic("E607", f"{context.expiry_reason} before the tree was complete")
    return Check(job, "unknown", (), diagnostic, method)


def _select_merge_limits(problem: Problem) -> tuple[Problem, tuple[str, ...]]:
    """Return `problem` with only the upper bounds that a merge can be checked against, and a note on each other."""
    merge_limits = []
    notes = []
    for limit in problem.limits:
        upper_limit = replace(limit, lower_bound=-math.inf)
        is_checkable = is_monotone_upper_limit(upper_limit)
        if is_checkable:
            merge_limits.append(upper_limit)
        if not is_monotone_upper_limit(limit):
            subject = "the lower bound of the limit" if is_checkable and limit.upper_bound < math.inf else "the limit"
            span = problem.statements[limit.statement].span
            notes.append(f"{subject} at {span} is not applied, since the tree is not cut")
    return replace(problem, limits=tuple(merge_limits)), tuple(notes)
