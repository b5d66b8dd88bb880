"""Conversion of a solver's claim into a checked `Result`, or into a `Check` that says why there is none."""

import warnings
from dataclasses import replace

import numpy as np

from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count, format_name_list
from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.problem.cluster_names import argsort_cluster_names, assign_cluster_names, renumber_labels
from clp.problem.conflicts import CheckOutcome, Conflict
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.problem.solver_result import SolverResult
from clp.results.check import Check
from clp.results.clustering import Result, reorder_evaluation
from clp.results.row_move import RowMove
from clp.runtime.context import RunContext, describe_expiry
from clp.solvers.methods import METHOD_SPECS
lazy from clp.pipeline.warm_start import inherit_cluster_names, list_moved_rows, warn_about_lost_names
lazy from clp.problem.partition import Partition

OBJECTIVE_TOLERANCE = 1e-9  # the relative difference allowed between two sums of the same terms
_CENTER_TOLERANCE = 8 * np.finfo(np.float64).eps  # the relative rounding error of a cluster's mean


class InvalidBoundWarning(RuntimeWarning):
    """A prover's bound excludes a clustering that the evaluator accepted. The test suite treats this as an error."""


def build_result(
    job: Job,
    context: RunContext,
    solver_result: SolverResult,
    evaluation: Evaluation,
    warm_start: Partition | None = None,
) -> Result:
    """Name and order the clusters of `solver_result`, whose labels have the valid `evaluation`.

    With `warm_start`, clusters inherit its names, and a note counts the rows that moved.
    """
    labels = solver_result.labels
    assert labels is not None
    job = replace(job, problem=replace(job.problem, k=len(evaluation.sizes)))
    notes = solver_result.notes
    diagnostics = job.warnings
    moved: tuple[RowMove, ...] = ()
    if warm_start is None:
        names = assign_cluster_names(job.problem, labels)
    else:
        inherited_names = inherit_cluster_names(job.problem, labels, warm_start)
        names = assign_cluster_names(job.problem, labels, inherited_names, warm_start.names)
        moved = list_moved_rows(labels, names, warm_start, job.row_ids)
        moved_rows = format_count(len(moved), "row")
        lost_name_warnings = warn_about_lost_names(labels, tuple(names), warm_start)
        diagnostics += warm_start.warnings + lost_name_warnings
        subject = "the remaining clusters" if lost_name_warnings else "clusters"
        notes += warm_start.notes
        notes += (f"{subject} keep their names from {warm_start.source}; {moved_rows} changed cluster",)
    order = argsort_cluster_names(names)
    result = Result(
        job,
        renumber_labels(labels, order),
        tuple(names[cluster] for cluster in order),
        reorder_evaluation(evaluation, order),
        method=solver_result.method,
        bound=_check_bound(solver_result, job.problem, evaluation),
        notes=notes,
        moved=moved,
        warnings=diagnostics,
    )
    if context.is_expired and not result.is_proven_optimal:
        return replace(result, notes=(*notes, f"{context.expiry_reason}; this is the best clustering found by then"))
    return result


def _check_bound(solver_result: SolverResult, problem: Problem, evaluation: Evaluation) -> float | None:
    """Return the solver's bound clipped to the evaluated objective, or None if it has none or an invalid one."""
    objective = evaluation.objective
    is_maximized = problem.is_maximized
    if not is_maximized and objective <= _compute_zero_tolerance(problem, evaluation):
        return objective
    if solver_result.bound is None:
        return None
    bound = float(solver_result.bound)
    excess = objective - bound if is_maximized else bound - objective
    if excess > OBJECTIVE_TOLERANCE * abs(objective):
        message = f"ignored the bound {bound!r} of method {solver_result.method}: the objective is {objective!r}"
        warnings.warn(message, InvalidBoundWarning, stacklevel=1)
        return None
    return max(bound, objective) if is_maximized else min(max(bound, 0.0), objective)


def _compute_zero_tolerance(problem: Problem, evaluation: Evaluation) -> float:
    """Return the largest objective that counts as zero. The mean of identical rows can be off in its last digits."""
    if problem.objective != "variance" or evaluation.penalty != 0:
        return 0.0
    squared_norms = (evaluation.centers**2).sum(axis=1)
    return _CENTER_TOLERANCE**2 * float(evaluation.sizes @ squared_norms)


def build_failure(job: Job, context: RunContext, solver_result: SolverResult, check_outcome: CheckOutcome) -> Check:
    """Explain a run without valid labels: `infeasible` if either argument proves it, and otherwise `unknown`."""
    method = solver_result.method
    if check_outcome.status == "infeasible" or (solver_result.is_infeasible and check_outcome.status == "unknown"):
        conflicts = check_outcome.conflicts or (build_unexplained_conflict(method),)
        return Check(job, "infeasible", conflicts, method=method)
    if context.is_expired:
        return Check(job, "unknown", (), describe_expiry(context), method)
    is_search = method not in METHOD_SPECS or METHOD_SPECS[method].allows_local_search
    if solver_result.labels is None:
        cause = f"method {method} stopped {'at its work limit ' if is_search else ''}without a feasible clustering"
    else:
        cause = f"method {method} violated a hard constraint, so its result was discarded"
    if check_outcome.status == "unknown":
        details = (*_describe_best_attempt(job.problem, solver_result), *solver_result.notes)
        return Check(job, "unknown", (), build_unknown_reason(context, cause, details), method)
    notes = ("the hard constraints are satisfiable, so a feasible clustering exists",)
    if is_search:
        help_text = "raise `--effort`, or use `--method exact` or another `--seed`"
    else:
        help_text = "use `--method search`, which can revise its assignments"
    return Check(job, "unknown", (), Diagnostic("E511", cause, None, notes, help_text), method)


def build_unknown_reason(context: RunContext, cause: str, notes: tuple[str, ...] = ()) -> Diagnostic:
    """Return E510, which cites the expiry of `context` if it has expired, and otherwise `cause` and `notes`."""
    message = "found neither a feasible clustering nor a proof of infeasibility"
    if context.is_expired:
        help_text = "raise `--time-limit`, or make uncertain constraints soft"
        return Diagnostic("E510", message, None, (context.expiry_reason,), help_text)
    help_text = "raise `--effort`, widen a limit, make uncertain constraints soft, or use `clp solve --relax`"
    return Diagnostic("E510", message, None, (cause, *notes), help_text)


def _describe_best_attempt(problem: Problem, solver_result: SolverResult) -> list[str]:
    """Return a note that names the hard statements that the solver's least infeasible labels violate, if known."""
    labels = solver_result.infeasible_labels
    if labels is None or problem.names:  # infeasible labels need not be numbered by name
        return []
    objective = problem.objective if problem.global_constraints else "penalty"  # skips the pairwise objectives
    counts = evaluate_labels(replace(problem, objective=objective), labels).hard_violation_counts
    statements = [" ".join(problem.statements[index].text.split()) for index in np.flatnonzero(counts)]
    return [f"its best attempt violates {format_name_list(statements, 4)}"] if statements else []


def build_unexplained_conflict(method: str) -> Conflict:
    notes = (f"method {method} proved it, but the conflicting statements were not isolated within the work limit",)
    message = "no clustering satisfies all hard constraints"
    return Conflict("general", False, (), (), Diagnostic("E308", message, None, notes, "run `clp check`"))
