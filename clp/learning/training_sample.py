"""The sampled rows, and the views of them that depend on no constraint and so serve every fold."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clp.dataset.transforms import LinearTransform
from clp.learning.linear_maps import MAX_FULL_DIMENSIONS, compute_principal_axes, fit_standardization
from clp.learning.mixture import compute_variance_floors
from clp.learning.neighbor_graph import NeighborGraph
from clp.numerics.array_types import Float64Array
from clp.runtime.context import RandomStream, RunContext


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """The features of the sampled rows."""

    points: Float64Array
    k: int  # the largest number of clusters that will be fitted
    context: RunContext
    sparse: Any = None  # the sparse features of which `points` is a projection, if any

    @cached_property
    def standardization(self) -> LinearTransform:
        return fit_standardization(self.points)

    @cached_property
    def standardized_points(self) -> Float64Array:
        return self.standardization(self.points)

    @cached_property
    def standardized_floors(self) -> Float64Array:
        return compute_variance_floors(self.standardized_points)

    @property
    def is_wide(self) -> bool:
        """Whether there are too many dimensions for a full covariance matrix."""
        return self.points.shape[1] > MAX_FULL_DIMENSIONS

    @cached_property
    def reduction(self) -> LinearTransform:
        """The map to the space of full covariances: standardized columns, or the principal axes of wide data."""
        return self.fit_principal_axes(MAX_FULL_DIMENSIONS) if self.is_wide else self.standardization

    @cached_property
    def reduced_points(self) -> Float64Array:
        return self.reduction(self.points) if self.is_wide else self.standardized_points

    @cached_property
    def reduced_floors(self) -> Float64Array:
        return compute_variance_floors(self.reduced_points) if self.is_wide else self.standardized_floors

    @cached_property
    def euclidean_space(self) -> tuple[LinearTransform, Float64Array]:
        """A map that centers the points and keeps their distances up to a factor, and the mapped points."""
        if self.is_wide:
            return self.reduction, self.reduced_points
        projection = LinearTransform(self.points.mean(axis=0), np.ones(self.points.shape[1]))
        return projection, projection(self.points)

    @cached_property
    def graph(self) -> NeighborGraph:
        return NeighborGraph.from_points(self.points if self.sparse is None else self.sparse, self.context)

    @cached_property
    def spectral_points(self) -> Float64Array:
        return self.graph.compute_spectral_embedding(self.k, self.context.create_rng(RandomStream.SPECTRAL_EMBEDDING))

    def fit_principal_axes(self, max_dimensions: int) -> LinearTransform:
        """Return the map to at most `max_dimensions` principal axes of the points, with mean variance 1."""
        origin = self.points.mean(axis=0)
        centered = self.points - origin
        axes = compute_principal_axes(centered, min(max_dimensions, len(centered)))
        return LinearTransform(origin, axes / (np.std(centered @ axes) or 1.0))
