"""The distinct feasible clusters that a worker has visited, for `recombination`."""

import itertools
from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray

_MAX_MEAN_CLUSTER_SIZE = 32  # in blocks; larger clusters are rarely visited twice, and rarely fit together
_CLUSTERS_PER_BLOCK = 3
_MIN_CAPACITY = 2_000


class PooledCluster(NamedTuple):
    blocks: Int32Array
    cost: float


class ClusterPool:
    """Holds the most recently visited clusters, by a hash of their blocks. A collision only loses a cluster."""

    def __init__(self, block_count: int) -> None:
        self.clusters: dict[float, PooledCluster] = {}
        self._capacity = max(_CLUSTERS_PER_BLOCK * block_count, _MIN_CAPACITY)
        # Integers small enough that their sums are exact in any order.
        self._block_hashes = np.random.default_rng(0).integers(1, 2**53 // block_count, block_count).astype(np.float64)

    def hash_clusters(self, labels: Int32Array, k: int = 0) -> Float64Array:
        """Return the key of each of at least `k` clusters; 0 for an empty one."""
        return np.bincount(labels, self._block_hashes, k)

    def mark_new_clusters(self, labels: Int32Array, k: int) -> BoolArray:
        """Return a mask, shape (k,), of the clusters of `labels` to add, and mark the others as recently visited."""
        keys, is_new = self.hash_clusters(labels, k), np.zeros(k, np.bool_)
        clusters = np.flatnonzero(keys)
        if len(labels) <= _MAX_MEAN_CLUSTER_SIZE * len(clusters):
            for cluster, key in zip(clusters.tolist(), keys[clusters].tolist(), strict=True):
                if key in self.clusters:
                    self.clusters[key] = self.clusters.pop(key)
                else:
                    is_new[cluster] = True
        return is_new

    def add_clusters(self, labels: Int32Array, cluster_mask: BoolArray, costs: Float64Array) -> None:
        """Add the clusters of `labels` in `cluster_mask` with their `costs`, and evict the least recently visited."""
        keys, member_indices = self.hash_clusters(labels), RaggedArray.from_keys(labels, len(cluster_mask))
        for cluster in np.flatnonzero(cluster_mask).tolist():
            self.clusters[float(keys[cluster])] = PooledCluster(member_indices[cluster].copy(), float(costs[cluster]))
        for key in list(itertools.islice(self.clusters, max(len(self.clusters) - self._capacity, 0))):
            del self.clusters[key]
