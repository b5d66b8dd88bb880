"""Evaluation of an external clustering against the constraints and the ground truth."""

from dataclasses import replace
from typing import NoReturn

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from clp.analysis.scoring.metrics import compute_external_metrics
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list
from clp.evaluation.evaluator import evaluate_labels
from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER, Problem
from clp.problem.job import Job, select_job_clusters
from clp.problem.partition import Partition
from clp.results.clustering import reorder_evaluation
from clp.results.score import ScoreResult
from clp.solvers.weight_unit import ensure_weight_unit

_MAX_SHOWN_NAMES = 8


def score_partition(job: Job, clusters: Partition, truth: Partition | None, requested_k: int | None) -> ScoreResult:
    """Evaluate `clusters`, which may have any names and count. `requested_k` determines the weight unit."""
    outlier_count = int(np.count_nonzero(clusters.labels < 0))
    if outlier_count and not (job.problem.max_outliers and clusters.names):
        raise_unlabeled_rows_error(job, clusters)
    cluster_count = len(clusters.names)
    if job.has_cluster_table:
        job = _select_table_clusters(job, clusters)
    problem = job.problem
    if problem.has_soft_constraints:
        problem = ensure_weight_unit(replace(problem, k=requested_k or cluster_count))
    problem = replace(problem, k=max(cluster_count, len(problem.names)))
    if job.has_cluster_table:
        index_by_name = {name: index for index, name in enumerate(problem.names)}
        cluster_indices = np.array([index_by_name[name] for name in clusters.names], np.int32)
    else:
        cluster_indices = match_cluster_names(problem, clusters)
    notes = [*clusters.notes, *(truth.notes if truth else ())]
    if job.metric_learner:
        notes.append("distances use the scaled features; no metric is learned for an external clustering")
    if requested_k not in (None, cluster_count):
        notes.append(f"{clusters.source} has {format_count(cluster_count, 'cluster')}, but `k` is {requested_k:,}")
    name_pairs = [
        (name, problem.names[index])
        for name, index in zip(clusters.names, cluster_indices, strict=True)
        if index < len(problem.names)
    ]
    if renamed := [f"`{provided_name}` for `{name}`" for provided_name, name in name_pairs if provided_name != name]:
        ellipsis = ", ..." if len(renamed) > _MAX_SHOWN_NAMES else ""
        notes.append(f"clusters matched to names by their seeds: {', '.join(renamed[:_MAX_SHOWN_NAMES])}{ellipsis}")
    problem_labels = np.append(cluster_indices, OUTLIER)[clusters.labels]
    evaluation = reorder_evaluation(evaluate_labels(problem, problem_labels), cluster_indices)
    if evaluation.has_invalid_outliers:
        if outlier_count > problem.max_outliers:
            reason = f"`outliers` is {problem.max_outliers:,}"
        else:
            reason = "hard constraints apply to some of them"
        notes.append(f"{clusters.source} has {format_count(outlier_count, 'outlier')}, but {reason}")
    if truth is not None and not truth.names:
        raise_unlabeled_rows_error(job, truth)
    metrics = None if truth is None else compute_external_metrics(clusters.labels, truth.labels)
    return ScoreResult(
        replace(job, problem=problem), clusters.labels, clusters.names, evaluation, cluster_indices, metrics, (*notes,)
    )


def _select_table_clusters(job: Job, clusters: Partition) -> Job:
    """Return `job` without the optional clusters that `clusters` leaves unused. Raises E284 for an unlisted name."""
    used_names = set(clusters.names)
    if unknown_names := sorted(used_names.difference(job.problem.names)):
        message = f"{clusters.source} uses {format_name_list(unknown_names)}, which `clusters from` does not list"
        raise_input_error("E284", message, Span(clusters.source), help="label each row with a name from that table")
    if job.count_objective is None:
        return job
    used_clusters = [cluster for cluster, name in enumerate(job.problem.names) if name in used_names]
    return select_job_clusters(job, used_clusters, len(used_clusters))


def raise_unlabeled_rows_error(job: Job, partition: Partition) -> NoReturn:
    """Raise `InputError` listing the rows that `partition` does not label."""
    unlabeled_rows = np.flatnonzero(partition.labels < 0)
    names = [job.row_ids.get_id(row) for row in unlabeled_rows[:5]]
    message = f"{partition.source} has no label for {format_count(len(unlabeled_rows), 'row')} of the data"
    notes = [f"{'such as' if len(unlabeled_rows) > len(names) else 'namely'} {format_name_list(names)}"]
    raise_input_error("E525", message, Span(partition.source), notes=notes, help="list every row with a label")


def match_cluster_names(problem: Problem, clusters: Partition) -> Int32Array:
    """Return the cluster index in `problem` of each cluster of `clusters`.

    A cluster with a name from the rules gets that name's index. The remaining names are assigned to maximize the
    weight of satisfied seeds. So are numeric names, since other programs number their clusters arbitrarily.
    """
    index_by_name = {name: index for index, name in enumerate(problem.names)}
    exact_matches = np.array([index_by_name.get(name, -1) for name in clusters.names], np.int32)
    cluster_indices = np.where([name.lstrip("-").isdecimal() for name in clusters.names], np.int32(-1), exact_matches)
    unmatched_names = np.setdiff1d(np.arange(len(index_by_name)), cluster_indices)
    unmatched_clusters = np.flatnonzero(cluster_indices < 0)
    if len(unmatched_names) and len(unmatched_clusters):
        constraints = problem.label_constraints.select_constraints(clusters.labels[problem.label_constraints.rows] >= 0)
        gains = np.zeros((len(index_by_name), len(clusters.names)))
        hard_weight = 1 + constraints.weights[~constraints.is_hard].sum()  # outweighs all soft constraints
        weights = np.where(constraints.is_hard, hard_weight, constraints.weights)
        signed_weights = np.where(constraints.is_positive, weights, -weights)
        np.add.at(gains, (constraints.clusters, clusters.labels[constraints.rows]), signed_weights)
        gains[exact_matches[exact_matches >= 0], exact_matches >= 0] += 1e-9 * weights.max(initial=1)  # breaks ties
        name_indices, matched_indices = linear_sum_assignment(
            gains[np.ix_(unmatched_names, unmatched_clusters)], maximize=True
        )
        cluster_indices[unmatched_clusters[matched_indices]] = unmatched_names[name_indices]
    is_unnamed = cluster_indices < 0
    cluster_indices[is_unnamed] = len(index_by_name) + np.arange(np.count_nonzero(is_unnamed))
    return cluster_indices
