"""The expected number of rows that a k-means clustering corrects when the cluster of one row becomes known."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.numerics.probabilities import compute_softmax, match_columns

_BOUNDARY_FRACTION = 0.3  # of the median margin; the cluster of a row this near a boundary is uncertain
_INDIRECT_GAIN_WEIGHT = 2.0  # above 1, because the rows that follow a center move it further
_STABILITY_WEIGHT = 1.5
_SAFE_MARGIN = 0.15  # in median margins per assigned row; above it, two anchors are unlikely to swap clusters
_ASSIGNED_ROW_WEIGHT = 0.01  # in the centers of the unassigned rows; positive, so that every center is defined


@dataclass(frozen=True, eq=False)
class SoftAssignment:
    """Centered points and their memberships in two or more clusters.

    In the methods, `probabilities`, shape (rows, k), are those of each row's true cluster, and `is_assigned` marks
    the rows that are must-linked to the anchor of their cluster.
    """

    points: Float64Array
    memberships: Float64Array  # (rows, k)

    @cached_property
    def centers(self) -> Float64Array:
        return self.memberships.T @ self.points / np.maximum(self.memberships.sum(axis=0), 1e-9)[:, None]

    @cached_property
    def squared_distances(self) -> Float64Array:
        """The squared distances to the centers, shape (rows, k)."""
        return compute_squared_distances(self.points, self.centers)

    @cached_property
    def median_margin(self) -> float:
        """The median difference between a row's two smallest `squared_distances`. It is positive."""
        sorted_distances = np.sort(self.squared_distances, axis=1)
        margins = sorted_distances[:, 1] - sorted_distances[:, 0]
        return max(float(np.median(margins)), 1e-9 * float(sorted_distances.max())) or 1.0

    @property
    def boundary_width(self) -> float:
        """The softmax temperature that converts `squared_distances` to probabilities."""
        return _BOUNDARY_FRACTION * self.median_margin

    def align_clusters(self, probabilities: Float64Array, is_assigned: BoolArray) -> SoftAssignment:
        """Return the assignment with the clusters of the unassigned rows permuted to match `probabilities`.

        This reverts a swap of clusters between anchors.
        """
        permutation = match_columns(probabilities[~is_assigned].T @ self.memberships[~is_assigned])
        memberships = np.where(is_assigned[:, None], self.memberships, self.memberships[:, permutation])
        return SoftAssignment(self.points, memberships)

    def compute_expected_gain(self, probabilities: Float64Array, is_assigned: BoolArray) -> Float64Array:
        """Return the expected gain of assigning each row, in corrected rows."""
        # The centers converge to those of `probabilities`, so a row that they will correct counts half.
        future_labels = SoftAssignment(self.points, probabilities).squared_distances.argmin(axis=1)
        future_memberships = np.eye(probabilities.shape[1])[future_labels]
        direct_gains = 1 - (self.memberships + future_memberships) / 2
        gains = direct_gains * (1 + _INDIRECT_GAIN_WEIGHT * self._compute_indirect_gains(probabilities, is_assigned))
        return (probabilities * (gains + _STABILITY_WEIGHT * self._compute_stability_gains(is_assigned))).sum(axis=1)

    def _compute_indirect_gains(self, probabilities: Float64Array, is_assigned: BoolArray) -> Float64Array:
        """Return, per row and cluster, how many other rows that move corrects by shifting centers, to first order."""
        responsibilities = compute_softmax(-self.squared_distances / (2 * self.boundary_width))
        accuracies = (responsibilities * probabilities).sum(axis=1, keepdims=True)
        slopes = responsibilities * (probabilities - accuracies) / self.boundary_width * ~is_assigned[:, None]
        gradients = slopes.T @ self.points - slopes.sum(axis=0)[:, None] * self.centers
        gradients /= np.maximum(self.memberships.sum(axis=0), 1)[:, None]
        gains = self.points @ gradients.T - (self.centers * gradients).sum(axis=1)
        return gains - (gains * self.memberships).sum(axis=1, keepdims=True)

    def _compute_stability_gains(self, is_assigned: BoolArray) -> Float64Array:
        """Return, per row and cluster, how much adding the row to the anchor's block prevents a swap of anchors.

        A block that collects only misassigned rows becomes cheaper in a competing cluster, and after that swap all of
        its rows are misassigned again.
        """
        row_weights = np.where(is_assigned, _ASSIGNED_ROW_WEIGHT, 1)
        unassigned = SoftAssignment(self.points, self.memberships * row_weights[:, None])
        squared_distances, median_margin = unassigned.squared_distances, unassigned.median_margin
        block_costs = self.memberships[is_assigned].T @ squared_distances[is_assigned]  # (anchors, clusters)
        block_sizes = self.memberships[is_assigned].sum(axis=0)
        move_costs = (block_costs - np.diag(block_costs)[:, None]) / median_margin
        swap_costs = np.maximum(move_costs + move_costs.T, 0)
        swap_risks = np.exp(-swap_costs / (1 + _SAFE_MARGIN * np.add.outer(block_sizes, block_sizes)))
        np.fill_diagonal(swap_risks, 0)
        margins = (squared_distances[:, swap_risks.argmax(axis=1)] - squared_distances) / median_margin
        return np.clip(margins, -2, 2) * swap_risks.max(axis=1)
