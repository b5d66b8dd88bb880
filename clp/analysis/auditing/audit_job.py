"""Estimation of which constraints are wrong, hard ones included, from the other constraints and the geometry."""

from dataclasses import replace

import numpy as np

from clp.analysis.auditing.initial_clustering import find_initial_clustering
from clp.analysis.auditing.observations import Observations, build_observations
from clp.analysis.auditing.posterior import sample_posterior
from clp.diagnostics.errors import Diagnostic, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import evaluate_labels
from clp.numerics.array_types import Float64Array, Int32Array
from clp.problem.cluster_count import validate_no_count_objective
from clp.problem.cluster_names import argsort_cluster_names, assign_cluster_names, renumber_labels
from clp.problem.constraints import Links
from clp.problem.definition import OUTLIER, Problem
from clp.problem.geometry_check import validate_geometric_objective
from clp.problem.job import Job
from clp.results.audit import Audit, SourceErrorRate
from clp.results.clustering import reorder_evaluation
from clp.runtime.context import RandomStream, RunContext
from clp.solvers.weight_unit import ensure_weight_unit

_PASS_EFFORTS = (0.4, 1.0)  # the first pass only adapts the centers to the constraints


def audit_job(job: Job, context: RunContext) -> Audit:
    """Return the probability that each link, seed and rule of `job` is wrong. Near-linear in rows plus links."""
    problem = job.problem
    reason = "an audit weighs each constraint against clusters of similar rows"
    validate_geometric_objective(
        problem, "`clp audit`", reason, "`clp solve --json FILE` lists the violated constraints"
    )
    validate_no_count_objective(job.count_objective, "`clp audit`")
    _validate_cluster_count(problem, job.k_range[0] if job.k_range else problem.k)
    observations = build_observations(problem, context.create_rng(RandomStream.AUDIT_OBSERVATIONS))
    if not len(observations):
        raise_input_error("E590", "there are no constraints to audit", help="add links, seeds or rules that match rows")
    initial_job, labels = find_initial_clustering(job, observations, context)
    for effort in _PASS_EFFORTS:
        sampling_problem = replace(initial_job.problem, k=int(labels.max()) + 1)
        posterior = sample_posterior(sampling_problem, observations, labels, context, effort)
        labels = _select_labels(initial_job.problem, labels, posterior.labels)
        if not posterior.is_complete:
            break
    if initial_job.learned is not None:
        job = replace(initial_job, problem=problem)
        problem = replace(problem, points=initial_job.problem.points, sparse=initial_job.problem.sparse)
    notes = list(job.learned.notes) if job.learned else []
    if added_outlier_count := initial_job.problem.max_outliers - problem.max_outliers:
        notes.append(
            f"excluded {format_count(added_outlier_count, 'outlier')} that would occupy a cluster; "
            f"`outliers {added_outlier_count}` does the same"
        )
    cluster_count = max(int(labels.max()) + 1, len(problem.names))
    problem = replace(problem, k=cluster_count, max_outliers=initial_job.problem.max_outliers)
    if problem.has_soft_constraints:
        if problem.distance_threshold is not None:
            problem = replace(problem, unit=initial_job.problem.unit)
        problem = ensure_weight_unit(problem)
    ranked_links, probabilities = _rank_observations(problem, observations, posterior.error_probabilities)
    warnings = job.warnings
    if not posterior.is_complete:
        message = "the audit stopped early, so its probabilities are imprecise"
        warnings += (Diagnostic("W592", message, help="raise `--time-limit`"),)
    names = assign_cluster_names(problem, labels)
    order = argsort_cluster_names(names)
    return Audit(
        replace(job, problem=problem),
        renumber_labels(labels, order),
        tuple(names[cluster] for cluster in order),
        reorder_evaluation(evaluate_labels(problem, labels), order),
        ranked_links,
        probabilities,
        posterior.error_probabilities[: len(problem.links)],
        _compute_source_error_rates(problem, ranked_links, probabilities),
        posterior.geometry_agreement,
        (*notes, *_list_unaudited_notes(problem, observations)),
        warnings,
    )


def _validate_cluster_count(problem: Problem, min_clusters: int) -> None:
    """Raise `InputError` for an infeasible cluster count, which removing single statements cannot repair."""
    if min_clusters > problem.n_rows:
        message = f"{format_count(problem.n_rows, 'row')} cannot fill {min_clusters:,} clusters"
        raise_input_error("E591", message, help="lower `k`")
    if problem.k < len(problem.names):
        help_text = f"correct the names, which `clp check` lists, or use `-k {len(problem.names)}`"
        message = f"there are {len(problem.names):,} cluster names, but only {format_count(problem.k, 'cluster')}"
        raise_input_error("E591", message, help=help_text)


def _select_labels(problem: Problem, previous_labels: Int32Array, sampled_labels: Int32Array) -> Int32Array:
    """Return `sampled_labels` without empty clusters, or `previous_labels` if a required cluster is empty."""
    is_nonempty = np.bincount(sampled_labels - OUTLIER, minlength=previous_labels.max() + 2)[1:] > 0
    if problem.distance_threshold is None or not is_nonempty[: len(problem.names)].all():
        return sampled_labels if is_nonempty.all() else previous_labels
    return (np.cumsum(is_nonempty, dtype=np.int32) - 1)[sampled_labels]


def _rank_observations(
    problem: Problem, observations: Observations, error_probabilities: Float64Array
) -> tuple[Links, Float64Array]:
    """Return one observation per link, seed and rule, with its error probability, in descending order.

    A statement with several observations is represented by the most probably wrong. A rule's probability is the
    weighted mean over its observations.
    """
    statements = observations.links.statements
    statement_count = len(problem.statements)
    order = np.argsort(-error_probabilities, kind="stable")
    is_link = np.array([statement.kind == "link" for statement in problem.statements])
    is_selected = ~(observations.is_from_rule | is_link[statements])
    pooled_indices = order[~is_selected[order]]
    _, first_indices = np.unique(statements[pooled_indices], return_index=True)
    is_selected[pooled_indices[first_indices]] = True
    if observations.is_from_rule.any():
        total_weights = np.bincount(statements, observations.effective_weights, statement_count)
        weighted_sums = np.bincount(statements, observations.effective_weights * error_probabilities, statement_count)
        means = weighted_sums / np.where(total_weights > 0, total_weights, 1)
        error_probabilities = np.where(observations.is_from_rule, means[statements], error_probabilities)
        order = order[np.argsort(-error_probabilities[order], kind="stable")]
    order = order[is_selected[order]]
    return observations.links.select_constraints(order), error_probabilities[order]


def _compute_source_error_rates(
    problem: Problem, ranked_links: Links, probabilities: Float64Array
) -> tuple[SourceErrorRate, ...]:
    """Return the mean error probability per file and constraint kind, excluding rules."""
    index_by_file: dict[str, int] = {}
    file_indices = [
        -1 if "rule" in statement.kind else index_by_file.setdefault(statement.file, len(index_by_file))
        for statement in problem.statements
    ]
    file_of_link: Int32Array = np.array(file_indices, np.int32)[ranked_links.statements]
    kind_indices = np.where(ranked_links.rows[:, 1] >= problem.n_rows, 2, ~ranked_links.is_must_link)
    keys = (3 * file_of_link + kind_indices)[file_of_link >= 0]
    counts = np.bincount(keys)
    error_sums = np.bincount(keys, probabilities[file_of_link >= 0])
    names = list(index_by_file)
    kinds = ("must-link", "cannot-link", "seed")
    return tuple(
        SourceErrorRate(names[key // 3], kinds[key % 3], int(counts[key]), float(error_sums[key] / counts[key]))
        for key in np.flatnonzero(counts)
    )


def _list_unaudited_notes(problem: Problem, observations: Observations) -> tuple[str, ...]:
    """Return a note for each rule without observations, and one if there are limits."""
    observation_counts = np.bincount(observations.links.statements, minlength=len(problem.statements))
    spans = {
        str(problem.statements[groups.statement].span): None
        for groups in problem.group_constraints
        if not observation_counts[groups.statement]
    }
    notes = [f"{span} was not audited: random sampling found none of its pairs" for span in spans]
    if problem.limits:
        notes.append("limits are not audited, and were ignored in auditing the other constraints")
    return tuple(notes)
