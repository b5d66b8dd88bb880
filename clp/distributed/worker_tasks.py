"""Tasks that a worker runs on one table partition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clp.dataset.feature_encoding import FeatureEncoding, FeatureRequest
from clp.diagnostics.errors import Diagnostic
from clp.distributed.partitions import TablePartition, localize_rows
from clp.evaluation.evaluator import evaluate_labels
from clp.features.encode import encode_table
from clp.features.fit import FeatureStats, compute_feature_stats
from clp.numerics.array_types import BoolArray, Float32Array, Float64Array, Int32Array, Int64Array, PointArray
from clp.prediction.predict import predict_clusters
from clp.problem.definition import OUTLIER, Problem
from clp.results.fitted_model import Model
from clp.runtime.context import RunContext
from clp.solvers.local_search.nearest_center import find_cheapest_centers


class ClusterStats(NamedTuple):
    """The size, center and sum of squared errors of each cluster, over a subset of the rows."""

    sizes: Int64Array
    centers: Float64Array
    cluster_sse: Float64Array

    @staticmethod
    def from_labels(points: PointArray, labels: Int32Array, k: int) -> ClusterStats:
        if not len(points):
            return ClusterStats(np.zeros(k, np.int64), np.zeros((k, points.shape[1])), np.zeros(k))
        evaluation = evaluate_labels(Problem(points, k, max_outliers=len(points)), labels)
        return ClusterStats(evaluation.sizes, evaluation.centers, evaluation.cluster_sse)

    def merge_stats(self, other: ClusterStats) -> ClusterStats:
        """Return the statistics of the union of two disjoint row subsets."""
        sizes = self.sizes + other.sizes
        differences = other.centers - self.centers
        fractions = other.sizes / np.maximum(sizes, 1)
        between_sse = self.sizes * fractions * np.einsum("cd,cd->c", differences, differences)
        return ClusterStats(
            sizes, self.centers + differences * fractions[:, None], self.cluster_sse + other.cluster_sse + between_sse
        )


@dataclass(frozen=True, slots=True, eq=False)
class AssignmentCosts:
    """The cost of each cluster for an unconstrained row: the squared distance plus a penalty for the row's class."""

    centers: Float64Array
    penalties: Float64Array  # (classes, k): the limits' prices plus `label` rule costs; infinite if forbidden
    boundary_margin: float  # a row is a boundary row if its two cheapest clusters differ in cost by less


class PartitionAssignment(NamedTuple):
    labels: Int32Array  # for every row, its cheapest cluster
    interior_stats: ClusterStats  # of the rows that are neither client rows nor boundary rows
    boundary_rows: Int64Array  # indices into the whole table
    boundary_points: PointArray


def compute_partition_stats(
    partition: TablePartition, requests: Sequence[FeatureRequest], missing_markers: Sequence[str]
) -> list[tuple[int, list[FeatureStats]]]:
    """Return the row count and the statistics of `requests` for each batch of `partition`."""
    return [
        (table.n_rows, compute_feature_stats(table.add_missing_markers(missing_markers), requests))
        for _, table in partition.iterate_batches()
    ]


def gather_partition_points(partition: TablePartition, encoding: FeatureEncoding, rows: Int64Array) -> PointArray:
    """Return the points of the ascending `rows`, which are indices into `partition`."""
    return np.concatenate(
        [points[localize_rows(rows, row_slice)] for row_slice, points in _iterate_point_batches(partition, encoding)]
    )


def assign_partition(
    partition: TablePartition,
    encoding: FeatureEncoding,
    costs: AssignmentCosts,
    classes: Int32Array,
    client_rows: Int64Array,
    max_boundary_fraction: float,
) -> PartitionAssignment:
    """Assign each row of `partition` to its cheapest cluster under `costs`.

    `classes` has the class of each row, or is empty if there is one class. `client_rows` are ascending indices into
    `partition`. At most about `max_boundary_fraction` of the rows are boundary rows, however many are tied.
    """
    k = len(costs.centers)
    context = RunContext(thread_count=1)
    labels = np.empty(partition.n_rows, np.int32)
    interior_stats = None
    boundary_rows = []
    boundary_points = []
    for row_slice, points in _iterate_point_batches(partition, encoding):
        batch_classes = classes[row_slice] if len(classes) else None
        labels[row_slice], _, margins = find_cheapest_centers(
            points, costs.centers, costs.penalties, batch_classes, context
        )
        batch_client_rows = localize_rows(client_rows, row_slice)
        margins[batch_client_rows] = np.inf
        max_count = 1 + int(max_boundary_fraction * len(margins))
        batch_boundary_rows = _select_smallest_margins(margins, margins < costs.boundary_margin, max_count)
        interior_labels = labels[row_slice].copy()
        interior_labels[batch_boundary_rows] = OUTLIER
        interior_labels[batch_client_rows] = OUTLIER
        batch_stats = ClusterStats.from_labels(points, interior_labels, k)
        interior_stats = batch_stats if interior_stats is None else interior_stats.merge_stats(batch_stats)
        boundary_rows.append(partition.first_row + row_slice.start + batch_boundary_rows)
        boundary_points.append(points[batch_boundary_rows])
    assert interior_stats is not None
    return PartitionAssignment(
        labels.astype(np.min_scalar_type(k)),
        interior_stats,
        np.concatenate(boundary_rows),
        np.concatenate(boundary_points),
    )


def predict_partition(
    partition: TablePartition, model: Model
) -> tuple[Int32Array, Float64Array, int, list[Diagnostic]]:
    """Return the labels, the distances, the number of rows that `label` rules reassigned, and the warnings."""
    labels = np.empty(partition.n_rows, np.int32)
    distances = np.empty(partition.n_rows)
    reassigned_count = 0
    warnings: list[Diagnostic] = []
    for row_slice, table in partition.iterate_batches():
        first_row = model.first_row + partition.first_row + row_slice.start
        prediction = predict_clusters(replace(model, first_row=first_row), table)
        labels[row_slice] = prediction.labels
        distances[row_slice] = prediction.distances
        reassigned_count += prediction.reassigned_count
        warnings += prediction.warnings
    return labels, distances, reassigned_count, warnings


def _iterate_point_batches(partition: TablePartition, encoding: FeatureEncoding) -> Iterator[tuple[slice, PointArray]]:
    return ((row_slice, encode_table(table, encoding)) for row_slice, table in partition.iterate_batches())


def _select_smallest_margins(margins: Float32Array | Float64Array, row_mask: BoolArray, max_count: int) -> Int64Array:
    """Return, in ascending order, the up to `max_count` rows in `row_mask` with the smallest `margins`."""
    rows = np.flatnonzero(row_mask)
    return rows if len(rows) <= max_count else np.sort(rows[np.argsort(margins[rows], kind="stable")[:max_count]])
