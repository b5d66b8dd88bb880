"""Construction of a `Model` from a clustering result."""

from dataclasses import replace
from typing import Any

import numpy as np

from clp.dataset.feature_encoding import SparseProjection
from clp.diagnostics import raise_input_error
from clp.numerics.array_types import Float64Array, Int32Array
from clp.prediction.predict import iterate_row_chunks
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.fixed_centers import overlay_fixed_centers
from clp.problem.geometry_check import validate_geometric_objective
from clp.problem.job import Job
from clp.results.clustering import Result
from clp.results.fitted_model import Model
lazy from clp.evaluation.medoids import find_medoids
lazy from clp.numerics.group_means import build_averaging_matrix

_CHAINING_METHODS = ("single",)  # like `maximize split`, their clusters need not surround the mean


def validate_model_support(job: Job) -> None:
    """Raise `InputError` if the clusters of `job` do not extend to new rows by their features."""
    reason = "a model assigns a new row to the cluster with the most similar features"
    help_text = "solve again with the new rows, and pass the earlier clusters to `--start`"
    validate_geometric_objective(job.problem, "a model", reason, help_text)
    if constraints := list_connectivity_constraints(job.problem):
        span = job.problem.get_span(constraints[0].statement)
        notes = [f"{reason}, which it need not be adjacent to"]
        raise_input_error("E760", "a model cannot be built with `connected by`", span, notes=notes, help=help_text)
    if job.problem.distances is not None:
        notes = ["a distance matrix has no distances to new rows"]
        raise_input_error(
            "E760", "a model cannot be built with `distances from`", notes=notes, help="cluster on features"
        )


def build_model(result: Result) -> Model:
    """Return the model that assigns new rows to the clusters of `result`."""
    job, problem = result.job, result.problem
    validate_model_support(job)
    learned = job.learned if job.learned is not None and job.learned.transforms else None
    points = problem.points if learned is not None or job.features.sparse is None else job.features.sparse
    prototypes, cluster_of_prototype = _compute_prototypes(result, points)
    if problem.fixed_centers is not None:
        fixed_centers = problem.fixed_centers[[problem.names.index(name) for name in result.names]]
        prototypes = overlay_fixed_centers(prototypes, fixed_centers)
    max_distance = problem.distance_threshold
    if (result.labels < 0).any() and len(cluster_of_prototype) == result.k:
        max_squared_distance = 0.0
        for rows, squared_distances in iterate_row_chunks(points, prototypes, cluster_of_prototype):
            labels = result.labels[rows]
            assigned_distances = squared_distances[labels >= 0, labels[labels >= 0]]
            max_squared_distance = max(max_squared_distance, float(assigned_distances.max(initial=0)))
        max_distance = max_squared_distance**0.5
    return Model(
        job.features.encoding,
        result.names,
        prototypes,
        cluster_of_prototype,
        job.table.names,
        job.table.get_loaded_kinds(),
        None if job.row_ids.ids is None else job.row_ids.ids.name,
        job.row_ids.first_number,
        job.label_rules,
        problem.unit,
        problem.objective != "medoids",
        max_distance,
        None if learned is None else _extend_projection(job.features.projection, learned.sparse_coefficients),
        learned,
        job.table.collect_formats(),
    )


def _extend_projection(
    projection: SparseProjection | None, coefficients: Float64Array | None
) -> SparseProjection | None:
    """Return `projection` with a further dimension for each column of `coefficients`, shape (sparse columns, m)."""
    if projection is None or coefficients is None:
        return projection
    components = np.zeros((len(coefficients), len(projection.origin)))
    components[projection.projected_columns] = projection.components
    origin = np.append(projection.origin, np.zeros(coefficients.shape[1]))
    all_columns = np.arange(len(coefficients))
    return SparseProjection(projection.passthrough_columns, all_columns, np.hstack([components, coefficients]), origin)


def _compute_prototypes(result: Result, points: Any) -> tuple[Any, Int32Array]:
    """Return the prototypes, shape (prototypes, dimensions), and the cluster of each, in ascending order."""
    problem, labels = result.problem, result.labels
    all_clusters = np.arange(result.k, dtype=np.int32)
    if problem.objective == "split" or (result.method in _CHAINING_METHODS and problem.distance_threshold is None):
        rows = np.argsort(labels, kind="stable")[np.count_nonzero(labels < 0) :]
        return points[rows].astype(np.float64), labels[rows]
    if problem.objective == "medoids":
        return points[find_medoids(replace(problem, fixed_centers=None), labels)[0][: result.k]].astype(
            np.float64
        ), all_clusters
    weights = problem.row_weights
    if weights is not None:  # a cluster of zero total weight uses its unweighted mean
        has_zero_weight = np.bincount(labels + 1, weights, result.k + 1) == 0
        weights = np.where(has_zero_weight[labels + 1], 1.0, weights)
    elif isinstance(points, np.ndarray):
        return result.evaluation.centers, all_clusters
    return build_averaging_matrix(labels, result.k, weights) @ points, all_clusters
