"""The stages from a grounded job to a checked result, which every front end runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from clp.conflicts.check import check_hard_constraints, find_quick_conflicts
from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.graph.contraction import Contraction, contract_must_links
from clp.pipeline.result_builder import OBJECTIVE_TOLERANCE, build_failure, build_result, build_unknown_reason
from clp.problem.cluster_count import validate_no_count_objective
from clp.problem.conflicts import CheckOutcome, RelaxedProblem
from clp.problem.definition import Problem
from clp.problem.facts import format_fact_lines
from clp.problem.job import Job
from clp.problem.solver_result import SolverResult
from clp.results.check import Check
from clp.results.clustering import Result
from clp.runtime.context import ContextExpiredError, RunContext, describe_expiry
from clp.solvers.dispatch import optimize_feasible_labels, run_method
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.methods import MethodSpec
from clp.solvers.validation import validate_method
from clp.solvers.weight_unit import ensure_weight_unit
lazy from clp.conflicts.relaxation.relax import relax_constraints
lazy from clp.learning.fit_job import fit_metric_and_k
lazy from clp.pipeline.cluster_count import check_count_job, solve_count_job
lazy from clp.pipeline.screened_learning import solve_screened_job
lazy from clp.pipeline.warm_start import run_warm_start
lazy from clp.problem.partition import Partition
lazy from clp.solvers.correlation.splitting import split_disconnected_clusters

Solver = Callable[[str, Problem, Contraction, RunContext], SolverResult]

_MAX_SHOWN_FACTS = 20
_SCREENING_ROWS = 20_000  # above this, the default learns a distance only if the Euclidean result falls short
_CONTRACTION_WORK_PER_LINK = 100  # in the local search's units of work


def check_job(job: Job, context: RunContext) -> Check:
    """Decide whether any clustering satisfies the hard constraints of `job`."""
    try:
        if job.count_objective is not None:
            return check_count_job(job, job.count_objective, context)
        check_outcome = check_hard_constraints(job, contract_must_links(job.problem), context)
    except ContextExpiredError:
        check_outcome = CheckOutcome("unknown")
    unknown_reason = None
    if check_outcome.status == "unknown":
        unknown_reason = build_unknown_reason(context, "the check stopped at its work limit")
    return Check(job, check_outcome.status, check_outcome.conflicts, unknown_reason)


def solve_job(
    job: Job,
    context: RunContext,
    method: str = "auto",
    relax: bool = False,
    warm_start: Partition | None = None,
    solver: Solver | None = None,
) -> Result | Check:
    """Return a clustering that the evaluator accepts, or a `Check` that says why there is none.

    `relax` removes hard links and seeds until the rest is feasible. `warm_start` gives the clusters their names and,
    if `method` supports it, the search its starting point. Raises `InputError` if `method` does not support `job`.
    """
    spec = validate_method(method, job.problem)
    if relax or spec.family != "general":
        validate_no_count_objective(job.count_objective, "`--relax`" if relax else f"method `{method}`")
    try:
        if job.count_objective is not None:
            solve_fixed_job = partial(solve_job, context=context, method=method, warm_start=warm_start)
            return solve_count_job(job, job.count_objective, context, method, warm_start, solve_fixed_job)
        run_stages = partial(
            _run_stages, context=context, spec=spec, relax=relax, warm_start=warm_start, solver=solver or run_method
        )
        if job.is_metric_default and spec.name == "auto" and job.problem.n_rows > _SCREENING_ROWS and not job.k_range:
            return solve_screened_job(job, context, run_stages)
        return run_stages(job)
    except ContextExpiredError:
        return Check(job, "unknown", (), describe_expiry(context), method)


def _run_stages(
    job: Job, context: RunContext, spec: MethodSpec, relax: bool, warm_start: Partition | None, solver: Solver
) -> Result | Check:
    """Relax, learn, solve and evaluate. Raises `ContextExpiredError` if a stage is aborted without a result."""
    if is_grace_exhausted(context, job.problem.n_rows, _CONTRACTION_WORK_PER_LINK * len(job.problem.links)):
        raise ContextExpiredError
    relaxation = RelaxedProblem(job.problem, (), False)
    if relax:
        job, relaxation = _relax_job(job, context)
    contraction = contract_must_links(job.problem)
    if conflicts := find_quick_conflicts(job, contraction, context):
        return Check(job, "infeasible", conflicts)

    learned_result = None
    if job.is_metric_default and spec.name == "auto":
        job = replace(job, metric_learner="auto")
    if job.metric_learner or job.k_range or spec.learns_metric:
        job, learned_result = fit_metric_and_k(job, context, spec.name)
        contraction = contract_must_links(job.problem)
    if job.problem.has_soft_constraints:
        job = replace(job, problem=ensure_weight_unit(job.problem, context))
    problem = job.problem

    warm_result = None
    start = warm_start or job.previous_start
    if start is not None and spec.supports_warm_start:
        warm_result = run_warm_start(problem, context, start)
    solver_result = warm_result or learned_result or solver(spec.name, problem, contraction, context)
    evaluation = _evaluate_if_valid(problem, solver_result)

    # Labels from relaxation or from the feasibility check are a second start for the search, and never a result.
    check_outcome = CheckOutcome("feasible", labels=relaxation.labels if relaxation.removed_facts else None)
    if evaluation is None and check_outcome.labels is None:
        is_expired = context.is_expired
        check_outcome = CheckOutcome("unknown") if is_expired else check_hard_constraints(job, contraction, context)
    may_improve = problem.objective == "variance" and warm_result is None and not context.is_expired
    if check_outcome.labels is not None and spec.allows_local_search and (evaluation is None or may_improve):
        second_result = optimize_feasible_labels(problem, contraction, context, check_outcome.labels)
        second_evaluation = _evaluate_if_valid(problem, second_result)
        if evaluation is None:
            solver_result, evaluation = second_result, second_evaluation
        elif second_evaluation and second_evaluation.objective < evaluation.objective * (1 - OBJECTIVE_TOLERANCE):
            solver_result, evaluation = replace(solver_result, labels=second_result.labels), second_evaluation

    if evaluation is None:
        return build_failure(job, context, solver_result, check_outcome)
    if problem.is_correlation_clustering and solver_result.labels is not None:
        labels, evaluation = split_disconnected_clusters(problem, solver_result.labels, evaluation, context)
        solver_result = replace(solver_result, labels=labels)
    result = build_result(job, context, solver_result, evaluation, job.previous or warm_start)
    return replace(result, relaxed=relaxation.removed_facts, is_proven_minimum=relaxation.is_proven_minimum)


def _relax_job(job: Job, context: RunContext) -> tuple[Job, RelaxedProblem]:
    """Return `job` without the constraints that relaxation removed. A warning lists them, so no option hides them."""
    relaxation = relax_constraints(job, context)
    removed_facts = relaxation.removed_facts
    if not removed_facts:
        if not relaxation.is_proven_minimum:
            context.raise_if_expired()
        return job, relaxation
    removed_count = format_count(len(removed_facts), "hard link or seed", "hard links or seeds")
    minimality = "this is the minimum" if relaxation.is_proven_minimum else "fewer may suffice"
    message = f"removed {removed_count} to make the problem feasible; {minimality}"
    help_text = "`--json` lists them all" if len(removed_facts) > _MAX_SHOWN_FACTS + 1 else None
    warning = Diagnostic("W510", message, None, tuple(format_fact_lines(removed_facts, _MAX_SHOWN_FACTS)), help_text)
    return replace(job, problem=relaxation.problem, warnings=(*job.warnings, warning)), relaxation


def _evaluate_if_valid(problem: Problem, solver_result: SolverResult) -> Evaluation | None:
    """Return the evaluation of the solver's labels, or None if it has none or they violate a hard constraint."""
    if solver_result.labels is None:
        return None
    evaluation = evaluate_labels(problem, solver_result.labels)
    return evaluation if evaluation.is_valid else None
