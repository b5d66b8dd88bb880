"""Distances between rows, computed from points or read from a precomputed matrix."""

import math
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_inline, jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.squared_distance import compute_squared_distance


class PairwiseDistances(NamedTuple):
    points: PointArray
    matrix: Float64Array  # empty unless the distances are given

    @property
    def steps_per_distance(self) -> int:
        """The work units of computing one distance."""
        return 4 + self.points.shape[1] // 2

    def sum_distances(
        self, sites: Int32Array, groups: RaggedArray, weights: Float64Array | None = None
    ) -> Float64Array:
        """Return the weighted distance sums from the rows `sites` to each of `groups`; shape (sites, groups)."""
        sums = np.zeros((len(sites), len(groups)))
        entry_weights = np.ones(len(groups.indices)) if weights is None else weights[groups.indices]
        _accumulate_distances(self, np.asarray(sites, np.int32), groups.offsets, groups.indices, entry_weights, sums)
        return sums

    def compute_distances(self, sites: Int32Array, rows: Int32Array) -> Float64Array:
        return self.sum_distances(sites, build_singleton_sets(rows))


def build_singleton_sets(rows: Int32Array) -> RaggedArray:
    return RaggedArray(np.arange(len(rows) + 1), np.asarray(rows, np.int32))


@jit_inline
def compute_distance(points: PointArray, matrix: Float64Array, first: int, second: int) -> float:
    if len(matrix):
        return matrix[first, second]
    return math.sqrt(compute_squared_distance(points, first, second))


@jit_kernel
def _accumulate_distances(
    distances: PairwiseDistances,
    sites: Int32Array,
    offsets: Int64Array,
    rows: Int32Array,
    entry_weights: Float64Array,
    sums: Float64Array,
) -> None:
    for group in range(len(offsets) - 1):
        for entry in range(offsets[group], offsets[group + 1]):
            for site in range(len(sites)):
                sums[site, group] += entry_weights[entry] * compute_distance(
                    distances.points, distances.matrix, sites[site], rows[entry]
                )
