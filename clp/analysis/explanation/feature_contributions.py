"""Distances from a row to clusters, and the contribution of each feature to them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from clp.dataset.feature_encoding import Feature
from clp.evaluation.evaluator import Evaluation
from clp.numerics.array_types import Float64Array, Int32Array
from clp.problem.definition import OUTLIER
from clp.problem.job import Job
from clp.results.explanation import FeatureContribution

_MAX_SHOWN_FEATURES = 5


@dataclass(frozen=True, slots=True, eq=False)
class DistanceExplainer:
    """Measures the objective's distances for `labels`, which use the cluster indices of the problem."""

    job: Job
    labels: Int32Array
    evaluation: Evaluation

    def find_nearest_clusters(self, row: int, count: int) -> list[int]:
        """Return up to `count` nonempty clusters other than that of `row`, nearest first.

        Without features, the nearest clusters are those that links draw `row` to the most.
        """
        if self.job.problem.objective == "penalty":
            return self._find_linked_clusters(row)[:count]
        order = np.argsort(self._compute_cluster_distances(row), kind="stable")
        return order[(order != self.labels[row]) & (self.evaluation.sizes[order] > 0)][:count].tolist()

    def _find_linked_clusters(self, row: int) -> list[int]:
        """Return the other clusters by descending net weight of soft links; under a free k, only the linked ones."""
        problem = self.job.problem
        links = problem.links.select_constraints((problem.links.rows == row).any(axis=1) & ~problem.links.is_hard)
        weights = np.zeros(problem.n_rows)
        np.add.at(weights, links.rows.sum(axis=1) - row, np.where(links.is_must_link, links.weights, -links.weights))
        for groups in problem.group_constraints:
            if groups.weights is not None:
                set_indices = groups.sets.set_indices
                entries = np.isin(set_indices, set_indices[groups.sets.indices == row])
                signs = groups.signs[set_indices[entries]] * (1 if groups.is_must_link else -1)
                np.add.at(weights, groups.sets.indices[entries], signs * groups.weights[entries])
        sizes = self.evaluation.sizes
        totals = np.bincount(self.labels - OUTLIER, weights, len(sizes) + 1)[1:]
        is_candidate = (sizes > 0) & ((totals != 0) | (problem.distance_threshold is None))
        order = np.argsort(-totals, kind="stable")
        return order[is_candidate[order] & (order != self.labels[row])].tolist()

    def compute_cluster_distance(self, row: int, cluster: int) -> float | None:
        """Return the distance to the center of `cluster`; with a matrix, the mean distance to its other rows.

        Like the other distances, it is None without features.
        """
        if self.job.problem.objective == "penalty":
            return None
        if (sparse := self.job.problem.sparse) is None:
            return float(self._compute_cluster_distances(row)[cluster])
        return math.dist(_get_dense_row(sparse, row), self._compute_center(sparse, cluster))

    def compute_row_distance(self, first: int, second: int) -> float | None:
        problem = self.job.problem
        if problem.objective == "penalty":
            return None
        if problem.distances is not None:
            return float(problem.distances[first, second])
        matrix = problem.points if problem.sparse is None else problem.sparse
        return math.dist(_get_dense_row(matrix, first), _get_dense_row(matrix, second))

    def compute_rms_distance(self, cluster: int) -> float | None:
        """Return the root mean square distance of the rows of `cluster` to its center; None with a matrix."""
        if self.job.problem.distances is not None or self.job.problem.objective == "penalty":
            return None
        return math.sqrt(self.evaluation.cluster_sse[cluster] / (self._get_row_weights(cluster).sum() or 1.0))

    def compute_feature_contributions(self, row: int, other_cluster: int) -> tuple[FeatureContribution, ...]:
        """Return the features that most favor either the cluster of `row` or `other_cluster`.

        For an outlier, return those that contribute most to its distance from `other_cluster`.
        """
        features = self.job.features
        current_cluster = int(self.labels[row])
        if self.job.problem.distances is not None or self.job.problem.objective in ("penalty", "diversity"):
            return ()
        matrix = features.points if features.sparse is None else features.sparse
        point = _get_dense_row(matrix, row)
        other_center = self._compute_center(matrix, other_cluster)
        current_center = point if current_cluster == OUTLIER else self._compute_center(matrix, current_cluster)
        slices = features.encoding.slices
        margins = (point - other_center) ** 2 - (point - current_center) ** 2
        contributions = np.add.reduceat(margins, [columns.start for columns in slices])
        if features.sparse is None and self.job.learned is not None and self.job.learned.importances:
            midpoint = (current_center + other_center) / 2
            contributions = self._compute_learned_contributions(point, midpoint, current_cluster, other_cluster)
        results = []
        for index in np.argsort(-np.abs(contributions), kind="stable")[:_MAX_SHOWN_FEATURES]:
            feature = features.fitted_features[index]
            columns = slices[index]
            cells = self._format_cells(row, feature, point[columns])
            centers = current_center[columns], other_center[columns]
            current_text, other_text = self._format_centers(feature, point[columns], centers, all(cells))
            if current_cluster == OUTLIER:
                current_text = ""
            value = ", ".join(cells) if all(cells) else "missing"
            results.append(
                FeatureContribution(feature.name, value, current_text, other_text, float(contributions[index]))
            )
        return tuple(results)

    def _format_centers(
        self, feature: Feature, point: Float64Array, centers: tuple[Float64Array, Float64Array], has_value: bool
    ) -> list[str]:
        """Describe the current and the other of `centers` relative to `point`, all in the coordinates of `feature`."""
        current_center, other_center = centers
        if feature.kind == "text":  # the row's terms that weigh more in each center than in the other
            return [feature.describe_coordinates(point * sign * (current_center - other_center)) for sign in (1, -1)]
        if self.job.features.encoding.is_cosine:  # a mean of unit vectors cannot be unscaled
            return ["", ""]
        if feature.kind == "tags":  # the tag that most favors the row's cluster
            level = int(((point - other_center) ** 2 - (point - current_center) ** 2).argmax())
            fractions = [abs(feature.unscale_coordinates(center)[level]) for center in centers]
            return [f"{feature.levels[level]} {fraction:.0%}" for fraction in fractions]
        if feature.kind == "category" and has_value:
            level = int(feature.unscale_coordinates(point).argmax())
            return [f"{abs(feature.unscale_coordinates(center)[level]):.0%} of rows" for center in centers]
        return [feature.describe_coordinates(center, self.job.features.tolerance) for center in centers]

    def _format_cells(self, row: int, feature: Feature, coordinates: Float64Array) -> list[str]:
        if feature.term_kind == "columns":
            return [feature.describe_coordinates(coordinates)]
        cells = [self.job.table.get_column(name).get_text(row) for name in feature.columns]
        if feature.kind == "tags":
            return [cells[0] or "none"]
        return [" ".join(filter(None, cells))] if feature.kind == "text" else cells

    def _compute_learned_contributions(
        self, point: Float64Array, midpoint: Float64Array, current_cluster: int, other_cluster: int
    ) -> Float64Array:
        """Return, per feature, the loss of margin for `current_cluster` when that feature is set to `midpoint`."""
        assert self.job.learned is not None
        slices = self.job.features.encoding.slices
        variants = np.tile(point, (len(slices) + 1, 1))
        for variant, columns in zip(variants, slices, strict=False):
            variant[columns] = midpoint[columns]
        transformed = self.job.learned.transform_points(variants)
        current_center = transformed[-1] if current_cluster == OUTLIER else self.evaluation.centers[current_cluster]
        other_center = self.evaluation.centers[other_cluster]
        margins = ((transformed - other_center) ** 2 - (transformed - current_center) ** 2).sum(axis=1)
        return margins[-1] - margins[:-1]

    def _compute_cluster_distances(self, row: int) -> Float64Array:
        problem = self.job.problem
        sizes = self.evaluation.sizes
        if problem.distances is None:
            return np.linalg.norm(self.evaluation.centers - problem.points[row], axis=1)
        other_row_counts = sizes - (np.arange(len(sizes)) == self.labels[row])
        distance_sums = np.bincount(self.labels - OUTLIER, problem.distances[row], len(sizes) + 1)[1:]
        return distance_sums / np.maximum(other_row_counts, 1)

    def _get_row_weights(self, cluster: int) -> Float64Array:
        weights = self.job.problem.row_weights
        return np.ones(self.evaluation.sizes[cluster]) if weights is None else weights[self.labels == cluster]

    def _compute_center(self, matrix: Any, cluster: int) -> Float64Array:
        if self.job.problem.fixed_centers is not None:
            return self.evaluation.centers[cluster]
        weights = self._get_row_weights(cluster)
        return weights @ matrix[np.flatnonzero(self.labels == cluster)] / (weights.sum() or 1.0)


def _get_dense_row(matrix: Any, row: int) -> Float64Array:
    """Return `row` of the dense or sparse `matrix` as a dense vector."""
    return np.ones(1) @ matrix[[row]]
