"""Evaluation of labels against the problem as stated. It shares no code with any solver."""

from dataclasses import dataclass, replace

import numpy as np

from clp.evaluation.limits import compute_limit_excess
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_kernel
from clp.problem.constraints import HARD, GroupConstraints
from clp.problem.definition import OUTLIER, Problem, find_protected_rows
from clp.problem.fixed_centers import overlay_fixed_centers
lazy from clp.evaluation.extreme_pairs import compute_diameter, compute_split
lazy from clp.evaluation.global_constraints import evaluate_global_constraint
lazy from clp.evaluation.medoids import compute_matrix_sse, find_medoids


@dataclass(frozen=True, slots=True, eq=False)
class Evaluation:
    """The objective value of a clustering and the constraints that it violates."""

    sizes: Int64Array  # rows per cluster
    centers: Float64Array  # (k, dimensions): the fixed centers, and otherwise the means
    cluster_sse: Float64Array  # per cluster, the sum of squared distances to its center
    geometric_cost: float  # the objective without penalties and cluster costs
    violated_links: Int64Array  # indices into `Problem.links`
    violated_label_constraints: Int64Array
    hard_violation_counts: Int64Array  # per statement, the pairs, rows or clusters that violate it
    soft_violation_counts: Int64Array
    statement_penalties: Float64Array  # per statement, unit times the violated weight
    cluster_count_cost: float = 0.0  # k times `Problem.cluster_cost`
    has_invalid_outliers: bool = False  # more than `max_outliers`, or one with a hard constraint
    is_maximized: bool = False

    @property
    def sse(self) -> float:
        return float(self.cluster_sse.sum())

    @property
    def penalty(self) -> float:
        return float(self.statement_penalties.sum())

    @property
    def objective(self) -> float:
        if self.is_maximized:
            return self.geometric_cost - self.cluster_count_cost - self.penalty
        return self.geometric_cost + self.cluster_count_cost + self.penalty

    @property
    def loss(self) -> float:
        """The objective, negated if it is maximized, so that lower is always better."""
        return -self.objective if self.is_maximized else self.objective

    @property
    def is_valid(self) -> bool:
        """Whether all hard constraints are satisfied and no cluster is empty."""
        return bool(self.sizes.all() and not self.hard_violation_counts.any() and not self.has_invalid_outliers)


def evaluate_labels(problem: Problem, labels: Int32Array) -> Evaluation:
    """Evaluate `labels`, shape (n_rows,), each in 0..k-1 or `OUTLIER`. Linear time for the variance objective.

    With a `distance_threshold`, k is the number of clusters that `labels` uses.
    """
    labels = np.require(labels, np.int32, ["C", "W"])
    if labels.shape != (problem.n_rows,) or (min_label := labels.min()) < OUTLIER or labels.max() >= problem.k:
        raise ValueError(f"expected {problem.n_rows} labels from 0 to {problem.k - 1}")
    if problem.distance_threshold is not None:
        problem = replace(problem, k=int(labels.max()) + 1)
    sizes = np.zeros(problem.k, np.int64)
    cluster_sse = np.zeros(problem.k)
    centers = np.zeros((problem.k, problem.points.shape[1]))
    row_weights = np.empty(0) if problem.row_weights is None else problem.row_weights
    total_weights = np.zeros(problem.k)
    _compute_cluster_moments(problem.points, row_weights, labels, sizes, total_weights, centers, cluster_sse)
    if problem.fixed_centers is not None:
        means, centers = centers, overlay_fixed_centers(centers, problem.fixed_centers)
        cluster_sse += total_weights * ((centers - means) ** 2).sum(axis=1)
    if problem.sparse is not None:
        cluster_sse = _compute_sparse_sse(problem, labels)
    if problem.distances is not None and problem.objective == "variance":
        cluster_sse = compute_matrix_sse(problem, labels)

    links = problem.links
    is_violated = np.empty(len(links), np.bool_)
    _mark_violated_links(links.rows, links.is_must_link, labels, is_violated)
    violated_links = np.flatnonzero(is_violated)
    label_constraints = problem.label_constraints
    is_in_cluster = labels[label_constraints.rows] == label_constraints.clusters
    violated_labels = np.flatnonzero(is_in_cluster != label_constraints.is_positive)

    statements = np.concatenate([links.statements[violated_links], label_constraints.statements[violated_labels]])
    weights = np.concatenate([links.weights[violated_links], label_constraints.weights[violated_labels]])
    is_soft = weights != HARD
    statement_count = len(problem.statements)
    hard_counts = np.bincount(statements[~is_soft], minlength=statement_count)
    soft_counts = np.bincount(statements[is_soft], minlength=statement_count)
    violated_weights = np.bincount(statements[is_soft], weights[is_soft], minlength=statement_count).astype(np.float64)
    for groups in problem.group_constraints:
        pair_count, weight = _count_group_violations(groups, labels, problem.k)
        (hard_counts if groups.is_hard else soft_counts)[groups.statement] += pair_count
        violated_weights[groups.statement] += weight
    for limit in problem.limits:
        excess = compute_limit_excess(limit, labels, problem.k)
        (hard_counts if limit.is_hard else soft_counts)[limit.statement] += np.count_nonzero(excess)
        violated_weights[limit.statement] += 0.0 if limit.is_hard else limit.weight * np.abs(excess).sum()
    for constraint in problem.global_constraints:
        violation = evaluate_global_constraint(constraint, problem, labels)
        (hard_counts if constraint.is_hard else soft_counts)[constraint.statement] += violation.violation_count
        violated_weights[constraint.statement] += 0.0 if constraint.is_hard else constraint.weight * violation.amount
    if problem.unit is None and soft_counts.any():
        raise ValueError("`problem.unit` must be set to evaluate violated soft constraints, got None")

    if problem.objective in ("variance", "diversity", "penalty"):
        geometric_cost = float(cluster_sse.sum())
    else:
        geometric_cost = _compute_pairwise_objective(problem, labels)
    outliers = np.flatnonzero(labels == OUTLIER) if min_label == OUTLIER else ()
    has_invalid_outliers = len(outliers) > 0 and (
        len(outliers) > problem.max_outliers or bool(find_protected_rows(problem)[outliers].any())
    )
    return Evaluation(
        sizes=sizes,
        centers=centers,
        cluster_sse=cluster_sse,
        geometric_cost=geometric_cost,
        violated_links=violated_links,
        violated_label_constraints=violated_labels,
        hard_violation_counts=hard_counts,
        soft_violation_counts=soft_counts,
        statement_penalties=violated_weights * (problem.unit or 0.0),
        cluster_count_cost=problem.k * problem.cluster_cost,
        has_invalid_outliers=has_invalid_outliers,
        is_maximized=problem.is_maximized,
    )


def _compute_sparse_sse(problem: Problem, labels: Int32Array) -> Float64Array:
    """Return each cluster's SSE on `problem.sparse`. Implicit zeros are summed per cell, a (cluster, column) pair."""
    entries = problem.sparse.tocoo()
    weights = problem.effective_row_weights
    total_weights = np.bincount(labels - OUTLIER, weights, problem.k + 1)[1:]
    entry_mask = labels[entries.row] != OUTLIER
    rows = entries.row[entry_mask]
    values = entries.data[entry_mask].astype(np.float64)
    column_count = entries.shape[1]
    cell_codes = labels[rows].astype(np.int64) * column_count + entries.col[entry_mask]
    cells, cell_of_entry = np.unique(cell_codes, return_inverse=True)
    clusters = cells // column_count
    divisors = np.where(total_weights > 0, total_weights, 1)[clusters]
    centers = np.bincount(cell_of_entry, weights[rows] * values) / divisors
    stored_sse = np.bincount(cell_of_entry, weights[rows] * (values - centers[cell_of_entry]) ** 2)
    zero_sse = np.maximum(total_weights[clusters] - np.bincount(cell_of_entry, weights[rows]), 0) * centers**2
    return np.bincount(clusters, stored_sse + zero_sse, problem.k).astype(np.float64)


def _compute_pairwise_objective(problem: Problem, labels: Int32Array) -> float:
    if problem.objective == "medoids":
        return float(find_medoids(problem, labels)[1].sum())
    if problem.objective == "diameter":
        return compute_diameter(problem, labels).distance
    return compute_split(problem, labels).distance


def _count_group_violations(groups: GroupConstraints, labels: Int32Array, k: int) -> tuple[int, float]:
    """Return the count and the total weight of the pairs in `groups` that `labels` violates."""
    sets = groups.sets
    neighbor_counts = np.empty(len(sets.indices), np.int64)
    _count_same_cluster_neighbors(sets.offsets, labels[sets.indices], np.zeros(k + 1, np.int64), neighbor_counts)
    violations = np.repeat(sets.sizes - 1, sets.sizes) - neighbor_counts if groups.is_must_link else neighbor_counts
    violations *= np.repeat(groups.signs, sets.sizes)
    pair_count = int(violations.sum()) // 2
    if groups.weights is None or pair_count == 0:
        return pair_count, 0.0
    return pair_count, float((violations * groups.weights).sum()) / 2


@jit_kernel
def _count_same_cluster_neighbors(
    offsets: Int64Array, clusters: Int32Array, histogram: Int64Array, neighbor_counts: Int64Array
) -> None:
    """For each entry of a set, count the other entries in its cluster. Outliers use the last bin of `histogram`."""
    for index in range(len(offsets) - 1):
        for entry in range(offsets[index], offsets[index + 1]):
            histogram[clusters[entry]] += 1
        for entry in range(offsets[index], offsets[index + 1]):
            neighbor_counts[entry] = histogram[clusters[entry]] - 1 if clusters[entry] != OUTLIER else 0
        for entry in range(offsets[index], offsets[index + 1]):
            histogram[clusters[entry]] = 0


@jit_kernel
def _mark_violated_links(rows: Int32Array, is_must_link: BoolArray, labels: Int32Array, is_violated: BoolArray) -> None:
    for link in range(len(rows)):
        first, second = labels[rows[link, 0]], labels[rows[link, 1]]
        is_same_cluster = (first == second) & ((first != OUTLIER) | (rows[link, 0] == rows[link, 1]))
        is_violated[link] = is_same_cluster != is_must_link[link]


@jit_kernel
def _compute_cluster_moments(
    points: PointArray,
    weights: Float64Array,
    labels: Int32Array,
    sizes: Int64Array,
    total_weights: Float64Array,
    centers: Float64Array,
    cluster_sse: Float64Array,
) -> None:
    """Fill the zeroed `sizes`, `total_weights`, `centers` and `cluster_sse`. Empty `weights` means 1 per row.

    Uses two passes in double precision, so that an offset in the data costs no accuracy.
    """
    n_rows, dimensions = points.shape
    for row in range(n_rows):
        cluster = labels[row]
        if cluster == OUTLIER:
            continue
        weight = weights[row] if len(weights) else 1.0
        sizes[cluster] += 1
        total_weights[cluster] += weight
        for axis in range(dimensions):
            centers[cluster, axis] += weight * points[row, axis]
    for cluster in range(len(sizes)):
        for axis in range(dimensions):
            centers[cluster, axis] /= total_weights[cluster] or 1.0
    for row in range(n_rows):
        cluster = labels[row]
        if cluster == OUTLIER:
            continue
        squared_distance = 0.0
        for axis in range(dimensions):
            difference = points[row, axis] - centers[cluster, axis]
            squared_distance += difference * difference
        cluster_sse[cluster] += squared_distance * (weights[row] if len(weights) else 1.0)
