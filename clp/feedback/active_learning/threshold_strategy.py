"""The default strategy under `clusters any within D`: query the nearest neighbors that are about D apart."""

from collections.abc import Iterator

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool, RowPair
from clp.feedback.active_learning.constraint_closure import ConstraintClosure
from clp.numerics.array_types import Int32Array
from clp.numerics.nearest_neighbors import find_nearest_neighbors
from clp.problem.definition import Problem

_NEIGHBOR_COUNT = 3
_MAX_DISTANCE_RATIO = 2.0  # to D
_CHUNK_CELLS = 10_000_000


class ThresholdStrategy:
    """Pairs each row of `pool` with its nearest neighbors among all rows of `problem`."""

    def __init__(self, pool: CandidatePool, problem: Problem) -> None:
        assert problem.distance_threshold
        points = problem.points
        neighbor_count = min(_NEIGHBOR_COUNT + 1, problem.n_rows)  # a row is its own nearest neighbor
        chunks = np.array_split(pool.rows, min(len(pool), 1 + len(pool) * len(points) // _CHUNK_CELLS))
        results = [find_nearest_neighbors(points[chunk], points, neighbor_count) for chunk in chunks]
        squared_distances, neighbors = map(np.concatenate, zip(*results, strict=True))
        ratios = np.sqrt(squared_distances.ravel()) / problem.distance_threshold
        order = np.argsort(np.abs(ratios - 1), kind="stable")
        pairs = np.column_stack([np.repeat(pool.rows, neighbor_count), neighbors.ravel()])
        self._pairs = pairs[order[ratios[order] < _MAX_DISTANCE_RATIO]]

    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        blocks = closure.block_of_row[self._pairs]
        return ((first, second) for first, second in self._pairs[blocks[:, 0] != blocks[:, 1]].tolist())
