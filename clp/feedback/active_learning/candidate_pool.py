"""The rows that queries are selected from: all rows of a small table, or a sample of a large one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clp.feedback.active_learning.constraint_closure import ConstraintClosure
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.problem.definition import Problem

RowPair = tuple[int, int]

_MAX_RECENT_ROWS = 400
_MAX_NEIGHBORHOOD_ROWS = 400  # over all neighborhoods
_MAX_COMPARED_ROWS = 2000


@dataclass(frozen=True, eq=False)
class CandidatePool:
    """Some rows of a problem. Strategies refer to them by their index in `rows`."""

    rows: Int32Array  # ascending
    points: Float64Array  # centered
    shuffled_indices: Int32Array
    distance_matrix: Float64Array | None  # the submatrix of `distances from`
    sparse: Any  # the sparse features of which `points` is a projection, if any

    @classmethod
    def from_rows(cls, problem: Problem, shuffled_rows: Int32Array) -> CandidatePool:
        """Return the pool of `shuffled_rows`, which may repeat."""
        rows, first_indices = np.unique(shuffled_rows, return_index=True)
        distance_matrix = None if problem.distances is None else problem.distances[np.ix_(rows, rows)]
        points = problem.points[rows].astype(np.float64)
        sparse = None if problem.sparse is None else problem.sparse[rows]
        return cls(
            rows, points - points.mean(axis=0), np.argsort(first_indices).astype(np.int32), distance_matrix, sparse
        )

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def squared_distances(self) -> Float64Array:
        """The squared distances between the rows, shape (rows, rows)."""
        if self.distance_matrix is not None:
            return self.distance_matrix**2
        return compute_squared_distances(self.points, self.points)


def list_answered_rows(closure: ConstraintClosure, answered_pairs: Int32Array) -> Int32Array:
    """Return the rows that a new pool needs: those of the latest `answered_pairs`, and some of each neighborhood."""
    quota = max(1, _MAX_NEIGHBORHOOD_ROWS // max(1, len(closure.neighborhoods)))
    neighborhood_rows = (closure.block_rows[block][:quota] for block in closure.neighborhoods)
    return np.concatenate([answered_pairs.ravel()[-_MAX_RECENT_ROWS:], *neighborhood_rows])


def find_nearest_block_row(closure: ConstraintClosure, row: int, block: int) -> int:
    """Return the row of `block` that is nearest to `row`, among those with the fewest unknown answers."""
    block_rows = closure.block_rows[block]
    block_rows = block_rows[:: 1 + len(block_rows) // _MAX_COMPARED_ROWS]
    unknown_counts = closure.unknown_answer_counts[block_rows]
    block_rows = block_rows[unknown_counts == unknown_counts.min()]
    points = closure.problem.points
    return int(block_rows[compute_squared_distances(points[block_rows], points[[row]]).argmin()])
