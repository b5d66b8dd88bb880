"""The stage before solving: choose the number of clusters, and then learn the metric."""

from dataclasses import replace
from importlib import import_module

from clp.diagnostics.errors import raise_input_error
from clp.learning.metric_learning import MIN_AUTO_ROWS, learn_metric
from clp.problem.job import Job
from clp.problem.solver_result import SolverResult
from clp.runtime.blas_threads import limit_blas_threads
from clp.runtime.context import RunContext
from clp.solvers.methods import HIERARCHICAL_METHODS
lazy from clp.learning.k_selection import select_cluster_count
lazy from clp.learning.mpck import run_mpck_means
lazy from clp.learning.penalty_k_selection import select_k_by_penalty

MAX_CLUSTERS = 300  # the models hold a number per row and cluster


def will_learn_metric(job: Job) -> bool:
    """Return whether the method `auto` learns a metric for `job`, once that has enough links."""
    is_default_learned = job.allows_default_metric and job.problem.k <= MAX_CLUSTERS
    metric_learner = "auto" if is_default_learned else job.metric_learner
    return job.problem.n_rows >= MIN_AUTO_ROWS if metric_learner == "auto" else metric_learner is not None


def fit_metric_and_k(job: Job, context: RunContext, method: str) -> tuple[Job, SolverResult | None]:
    """Return `job` with a fixed k and its points in the learned space, and the clustering if it is a by-product.

    If no k of a range is feasible, `job` is returned unchanged, so that the conflict is explained for all of them.
    """
    if job.is_metric_default and job.problem.k > MAX_CLUSTERS:
        job = replace(job, metric_learner=None)
    _validate_learning(job, method)
    if job.k_range and job.problem.objective == "penalty":
        return select_k_by_penalty(job, context, method)
    if job.metric_learner in ("auto", "graph", "euclidean_graph"):
        import_module("scipy.linalg")  # its own BLAS must be loaded before the thread limit can reach it
    with limit_blas_threads():
        if job.k_range:
            job = select_cluster_count(job, context, method)
            if job.k_range:
                return job, None
        if method == "mpck" and job.metric_learner in (None, "diagonal", "full"):
            return run_mpck_means(job, context, is_full_matrix=job.metric_learner == "full")
        if job.metric_learner:
            problem = job.problem
            is_euclidean_variance = problem.objective == "variance" and not (
                problem.limits or problem.global_constraints
            )
            job = learn_metric(
                job, context, needs_geometry=not is_euclidean_variance or method in (*HIERARCHICAL_METHODS, "mpck")
            )
        return run_mpck_means(job, context, is_full_matrix=False) if method == "mpck" else (job, None)


def _validate_learning(job: Job, method: str) -> None:
    """Raise `InputError` if the metric or the number of clusters of `job` cannot be learned."""
    problem, distance = job.problem, job.metric_learner
    if problem.distance_threshold is not None:
        subject = "`--method mpck`" if method == "mpck" else f"`distance {distance}`"
        notes = ["the distance after `within` is stated in the scaled features, which learning would change"]
        help_text = "weight features with `* 2`"
        raise_input_error("E700", f"{subject} cannot be used with `clusters any`", notes=notes, help=help_text)
    if job.k_range and problem.objective == "diversity":
        message = "`maximize variance` needs one number of clusters, got {}..{}".format(*job.k_range)
        notes = ["fewer clusters always resemble each other more, so the objective cannot choose"]
        raise_input_error("E664", message, notes=notes, help=f"write `clusters {job.k_range[0]}`, or pass `-k`")
    if problem.k > MAX_CLUSTERS and (job.k_range or (distance and not distance.startswith("xing"))):
        subject = "the number of clusters is chosen" if job.k_range else f"`distance {distance}` is learned"
        help_text = (
            "give one number, or a lower range" if job.k_range else "use `distance xing_diagonal` or `xing_full`"
        )
        raise_input_error("E701", f"{subject} for at most {MAX_CLUSTERS} clusters, not {problem.k:,}", help=help_text)
