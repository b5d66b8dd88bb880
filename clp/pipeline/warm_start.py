"""Warm starts: a previous clustering as the search's initial labels, and as the source of cluster names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clp.analysis.scoring.score import match_cluster_names
from clp.dataset.row_ids import RowIds
from clp.diagnostics import Diagnostic, Span, format_count, format_name_list
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.constraints import LabelConstraints, Statement
from clp.problem.definition import OUTLIER, Problem
from clp.problem.partition import Partition
from clp.problem.solver_result import SolverResult
from clp.results.row_move import RowMove
from clp.runtime.context import RunContext
from clp.solvers.dispatch import run_heuristic
from clp.solvers.local_search.nearest_center import find_nearest_centers
from clp.solvers.weight_unit import ensure_weight_unit

_MAX_LOST_NAME_NOTES = 5
_MOVE_WEIGHT = 1.0  # a clear gain is more than one `soft` constraint per moved row


def run_warm_start(problem: Problem, context: RunContext, warm_start: Partition) -> SolverResult | None:
    """Search from the clusters of `warm_start`, and move a row only for a constraint or a clear gain.

    Returns None if the problem takes no start, or if no labels are found.
    """
    if problem.objective in ("diameter", "split") or problem.distance_threshold is not None:
        return None
    initial_labels = _build_initial_labels(problem, warm_start, context)
    if len(warm_start.names) == problem.k:
        previous_labels = _renumber_previous_labels(problem, warm_start)
        problem = _add_move_costs(ensure_weight_unit(problem, context), previous_labels)
    labels = run_heuristic(problem, contract_must_links(problem), context, initial_labels).labels
    if labels is None:
        return None
    if len(warm_start.names) == problem.k:
        initial, final = (evaluate_labels(problem, candidate) for candidate in (initial_labels, labels))
        labels = initial_labels if initial.is_valid and initial.loss <= final.loss else labels
    return SolverResult("search", labels, notes=(f"warm start from {warm_start.source}",))


def _add_move_costs(problem: Problem, previous_labels: Int32Array) -> Problem:
    """Return `problem` with every cluster named, and a soft seed for each row that has a previous label."""
    rows = np.flatnonzero(previous_labels != OUTLIER)
    statement = Statement("seed", Span("<start>"), "start", _MOVE_WEIGHT)
    seeds = LabelConstraints.from_arrays(rows, previous_labels[rows], True, _MOVE_WEIGHT, len(problem.statements))
    return replace(
        problem,
        statements=(*problem.statements, statement),
        names=(*problem.names, *(f"<start {cluster}>" for cluster in range(len(problem.names), problem.k))),
        label_constraints=problem.label_constraints.concatenate_constraints(seeds),
    )


def _build_initial_labels(problem: Problem, warm_start: Partition, context: RunContext) -> Int32Array:
    """Return the labels of `warm_start` in the numbering of `problem`, with exactly `problem.k` clusters.

    Surplus clusters are dropped, smallest first, and missing ones come from bisecting those with the largest sse.
    New rows and rows of dropped clusters join the nearest center. The labels may violate any constraint.
    """
    labels = _renumber_previous_labels(problem, warm_start)
    if (labels == OUTLIER).all():
        labels[:] = 0
    evaluation = evaluate_labels(Problem(problem.points, problem.k), labels)
    unassigned_rows = np.flatnonzero(labels == OUTLIER)
    if len(unassigned_rows) > problem.max_outliers:
        nonempty_clusters = np.flatnonzero(evaluation.sizes)
        nearest_centers = np.arange(len(unassigned_rows), dtype=np.int32) % len(nonempty_clusters)
        if problem.points.shape[1]:
            centers = evaluation.centers[nonempty_clusters]
            nearest_centers, _ = find_nearest_centers(problem.points[unassigned_rows], centers, context)
        labels[unassigned_rows] = nonempty_clusters[nearest_centers]
    cluster_sse = evaluation.cluster_sse.copy() if problem.points.shape[1] else evaluation.sizes.astype(np.float64)
    for empty_cluster in np.flatnonzero(evaluation.sizes == 0):
        widest_cluster = int(cluster_sse.argmax())
        labels[_select_far_half(problem, np.flatnonzero(labels == widest_cluster))] = empty_cluster
        cluster_sse[widest_cluster] = cluster_sse[empty_cluster] = cluster_sse[widest_cluster] / 4
    return labels


def _renumber_previous_labels(problem: Problem, warm_start: Partition) -> Int32Array:
    """Map each row to a cluster of `problem` by name and then by descending size, or to `OUTLIER` if it has none."""
    named_count = len(problem.names)
    cluster_of_previous = match_cluster_names(problem, warm_start)
    previous_sizes = np.bincount(warm_start.labels[warm_start.labels >= 0], minlength=len(cluster_of_previous))
    unnamed = np.flatnonzero(cluster_of_previous >= named_count)
    largest_first = unnamed[np.argsort(-previous_sizes[unnamed], kind="stable")]
    cluster_of_previous[largest_first] = named_count + np.arange(len(unnamed))
    surviving_clusters = np.where(cluster_of_previous < problem.k, cluster_of_previous, OUTLIER)
    labels = np.append(surviving_clusters, OUTLIER).astype(np.int32)[warm_start.labels]
    # A name that the previous clustering lacks starts from its seeds.
    seeds = problem.label_constraints.select_constraints(problem.label_constraints.is_positive)
    has_new_name = ~np.isin(seeds.clusters, cluster_of_previous)
    labels[seeds.rows[has_new_name]] = seeds.clusters[has_new_name]
    return labels


def _select_far_half(problem: Problem, rows: Int64Array) -> Int64Array:
    """Return the half of `rows` that lies toward the row farthest from their mean."""
    if len(rows) < 2:
        return rows[:0]
    offsets = problem.points[rows] - problem.points[rows].mean(axis=0)
    farthest = np.einsum("id,id->i", offsets, offsets).argmax()
    projections = offsets @ offsets[farthest]
    return rows[np.argsort(projections, kind="stable")[len(rows) // 2 :]]


def inherit_cluster_names(problem: Problem, labels: Int32Array, warm_start: Partition) -> dict[int, str]:
    """Return a name from `warm_start` for each cluster that the rules do not name; largest overlaps match first."""
    is_comparable = (labels >= len(problem.names)) & (warm_start.labels >= 0)
    previous_count = len(warm_start.names)
    pair_codes = labels[is_comparable].astype(np.int64) * previous_count + warm_start.labels[is_comparable]
    distinct_codes, overlaps = np.unique(pair_codes, return_counts=True)
    name_of_cluster: dict[int, str] = {}
    used_names = set(problem.names)
    for code in distinct_codes[np.argsort(-overlaps, kind="stable")].tolist():
        cluster, previous_cluster = divmod(code, previous_count)
        name = warm_start.names[previous_cluster]
        if cluster not in name_of_cluster and name not in used_names:
            name_of_cluster[cluster] = name
            used_names.add(name)
    return name_of_cluster


def warn_about_lost_names(labels: Int32Array, names: tuple[str, ...], warm_start: Partition) -> tuple[Diagnostic, ...]:
    """Return W596 if a cluster name of `warm_start` is not among `names`, the names of the new `labels`."""
    current_names = set(names)
    lost_clusters = [cluster for cluster, name in enumerate(warm_start.names) if name not in current_names]
    if not lost_clusters:
        return ()
    notes = []
    for cluster in lost_clusters[:_MAX_LOST_NAME_NOTES]:
        counts = np.bincount(labels[(warm_start.labels == cluster) & (labels >= 0)], minlength=len(names))
        if counts.any():
            moved_rows = format_count(int(counts.max()), "row")
            notes.append(f"{moved_rows} of `{warm_start.names[cluster]}` moved to `{names[int(counts.argmax())]}`")
    lost_names = format_name_list([warm_start.names[cluster] for cluster in lost_clusters])
    subject = f"cluster {lost_names}" if len(lost_clusters) == 1 else f"clusters {lost_names}"
    message = f"the result has no successor to the {subject} of {warm_start.source}"
    help_text = "to keep a cluster, give it a `seed` under its name, or raise the number of clusters"
    return (Diagnostic("W596", message, None, tuple(notes), help_text),)


def list_moved_rows(
    labels: Int32Array, names: Sequence[str], warm_start: Partition, row_ids: RowIds
) -> tuple[RowMove, ...]:
    """Return the rows that had a cluster in `warm_start` and are now in a cluster of another name, or outliers."""
    cluster_of_name = {name: cluster for cluster, name in enumerate(names)}
    expected_clusters = np.array([cluster_of_name.get(name, len(names)) for name in warm_start.names])
    rows = np.flatnonzero((warm_start.labels >= 0) & (expected_clusters[warm_start.labels] != labels))
    target_names = (*names, None)
    moves = zip(rows.tolist(), warm_start.labels[rows].tolist(), labels[rows].tolist(), strict=True)
    return tuple(
        RowMove(row_ids.get_id(row), warm_start.names[source], target_names[target]) for row, source, target in moves
    )
