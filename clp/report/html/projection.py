"""Two-dimensional projections of the rows for the scatter plot."""

from dataclasses import dataclass

import numpy as np

from clp.dataset.feature_encoding import Feature
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.group_means import compute_group_means
from clp.problem.job import Job
from clp.report.html.axes import Axis
from clp.report.text_layout import truncate_text

_MAX_LANDMARKS = 64
_WITHIN_CLUSTER_WEIGHT = 0.3  # of within-cluster relative to between-cluster deviations, when choosing the plane
_POWER_ITERATION_COUNT = 12
_MAX_TITLE_FEATURES = 3
_DIRECTION_WORDS = {"number": ("low", "high"), "ordinal": ("low", "high"), "date": ("early", "late")}


@dataclass(frozen=True, slots=True, eq=False)
class PlaneProjection:
    """Plot coordinates with their axis descriptions."""

    points: Float64Array  # (n_rows, 2)
    axes: tuple[Axis, Axis]
    caption: str
    has_equal_aspect: bool = True


def project_to_plane(job: Job, rows: Int64Array, labels: Int32Array) -> PlaneProjection:
    """Project `rows` onto their features if two axes suffice, or else onto a plane that separates their `labels`."""
    features, problem = job.features, job.problem
    if problem.distances is not None:
        # After subtracting their mean, squared distances to landmarks are linear in a row's coordinates.
        squared_distances = problem.distances[np.ix_(rows, rows[:: 1 + len(rows) // _MAX_LANDMARKS])] ** 2
        points, _, _ = _fit_plane(squared_distances - squared_distances.mean(axis=1, keepdims=True), labels)
        return PlaneProjection(points, (Axis(), Axis()), "An approximate embedding of the distance matrix.")
    kinds = [feature.kind for feature in features.fitted_features]
    if not features.encoding.is_cosine and len(kinds) <= 2 and set(kinds) <= {"number", "date"}:
        return _project_onto_features(features.fitted_features, features.points[rows].astype(np.float64))
    points, axes, variance_fraction = _fit_plane(problem.points[rows].astype(np.float64), labels)
    is_feature_space = features.sparse is None and problem.points is features.points
    x_title, y_title = (_format_axis_title(job, axis) if is_feature_space else "" for axis in axes.T)
    space = "the learned space" if job.learned is not None and job.learned.importances else "the features"
    caption = f"A projection of {space} that shows {variance_fraction:.0%} of the variance."
    return PlaneProjection(points, (Axis(x_title), Axis(y_title)), caption)


def _project_onto_features(features: tuple[Feature, ...], points: Float64Array) -> PlaneProjection:
    """Use one axis per feature; a single feature gets vertical jitter."""
    if len(features) == 2:
        return PlaneProjection(points, (_build_axis(features[0]), _build_axis(features[1])), "", False)
    points = np.column_stack([points, np.random.default_rng(0).random(len(points))])
    return PlaneProjection(points, (_build_axis(features[0]), Axis()), "Heights are random, to spread the rows.", False)


def _build_axis(feature: Feature) -> Axis:
    offset = float(feature.unscale_coordinates(np.zeros(1))[0])
    return Axis(feature.name, "date" if feature.kind == "date" else "number", 1 / feature.factor, offset)


def _fit_plane(points: Float64Array, labels: Int32Array) -> tuple[Float64Array, Float64Array, float]:
    """Return the projected points (n_rows, 2), the axes (n_dimensions, 2) and the explained variance fraction."""
    points = points - points.mean(axis=0)
    points /= np.abs(points).max() or 1.0
    points = np.pad(points, ((0, 0), (0, max(2 - points.shape[1], 0))))
    clusters, cluster_of_row = np.unique(labels, return_inverse=True)
    centers = compute_group_means(points, cluster_of_row, len(clusters))
    shrunk_points = _WITHIN_CLUSTER_WEIGHT * points + (1 - _WITHIN_CLUSTER_WEIGHT) * centers[cluster_of_row]
    basis = np.random.default_rng(0).normal(size=(points.shape[1], min(points.shape[1], 6)))
    for _ in range(_POWER_ITERATION_COUNT):
        basis = np.linalg.qr(shrunk_points.T @ (shrunk_points @ basis))[0]
    reduced = shrunk_points @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced)[1][:, [-1, -2]]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    projected = points @ axes
    total_sse = (points**2).sum()
    return projected, axes, float((projected**2).sum() / total_sse) if total_sse else 1.0


def _format_axis_title(job: Job, axis: Float64Array) -> str:
    """Name the features with the largest squared loadings on `axis`."""
    slices = job.features.encoding.slices
    loadings = np.add.reduceat(axis**2, [columns.start for columns in slices])
    ranking = np.argsort(-loadings, kind="stable")[:_MAX_TITLE_FEATURES]
    top_features = [index for index in ranking if loadings[index] > 0.25 * loadings.max()]
    names = ", ".join(
        _format_direction(job.features.fitted_features[index], axis[slices[index]]) for index in top_features
    )
    ellipsis = ", ..." if loadings[top_features].sum() < 0.6 else ""
    return f"{names}{ellipsis} \N{RIGHTWARDS ARROW}"


def _format_direction(feature: Feature, axis: Float64Array) -> str:
    name = truncate_text(feature.name, 18)
    if feature.kind in ("category", "tags"):
        return f"{name} {truncate_text(feature.levels[int(axis.argmax())], 10)}"
    words = _DIRECTION_WORDS.get(feature.kind)
    return name if words is None else f"{words[int(axis[0] > 0)]} {name}"
