"""Upper bounds on the diameter or the radius of every cluster."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array
from clp.problem.fixed_centers import mark_fixed_clusters
from clp.problem.global_constraints import GlobalConstraint

DISTANCE_TOLERANCE = 1e-9  # relative; a distance that equals the bound up to rounding satisfies it


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class ExtentLimit(GlobalConstraint):
    """No two rows of a cluster, or with `is_radius` no row and its cluster's center, are over `max_distance` apart.

    Each such pair or row is one unit of violation. The coordinates are its own, so a learned metric has no effect.
    A center is the fixed one, else the medoid if there are `medoid_points`, else the mean.
    """

    is_radius: bool
    max_distance: float  # Euclidean, and already widened by `DISTANCE_TOLERANCE`
    points: Float64Array  # (rows, dimensions); no columns with `distances`
    distances: Float64Array | None = None  # (rows, rows)
    sphere_radius: float = 0.0  # if positive, `points` lie on this sphere, onto which a mean is projected
    fixed_centers: Float64Array | None = None  # of a radius; like `Problem.fixed_centers`, in the space of `points`
    medoid_points: Float64Array | None = None  # of a radius; the space of the medoids, with no columns with `distances`
    cited_rows: tuple[int, ...] = ()  # the rows that a conflict names

    @property
    def max_pair_distance(self) -> float:
        """The distance beyond which two rows cannot share a cluster."""
        if not self.is_radius:
            return self.max_distance
        return 2 * self.max_distance if self.distances is None else np.inf  # a matrix need not be a metric

    def select_rows(self, row_mask: BoolArray) -> Self:
        distances = None if self.distances is None else self.distances[np.ix_(row_mask, row_mask)]
        medoid_points = None if self.medoid_points is None else self.medoid_points[row_mask]
        return replace(self, points=self.points[row_mask], distances=distances, medoid_points=medoid_points)

    def get_fact_rows(self, index: int) -> tuple[int, ...]:
        return self.cited_rows


def is_fixed_radius(constraint: GlobalConstraint, k: int) -> bool:
    """Return whether `constraint` is a `radius` around `k` fixed centers, which each row satisfies independently."""
    return isinstance(constraint, ExtentLimit) and bool(mark_fixed_clusters(constraint.fixed_centers, k).all())
