"""The acquisition function: how much the cluster of each row is worth knowing, under the graph model.

A row's gain is the reduction in every row's squared distance to its nearest labeled row, weighted by that row's
uncertainty. While all rows are uncertain, this picks the centers of dense regions, as greedy k-medoids does. Later it
picks the centers of the regions where the clusters meet.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clp.feedback.active_learning.candidate_pool import CandidatePool
from clp.graph.supervision import Supervision
from clp.learning.candidate_metrics import fit_graph_whitening
from clp.learning.diffusion import propagate_labels
from clp.learning.neighbor_graph import NeighborGraph
from clp.learning.training_sample import TrainingSample
from clp.numerics.array_types import Float32Array, Int64Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.problem.constraints import HARD, LabelConstraints, Links
from clp.runtime.context import RunContext
lazy from clp.numerics.sparse_centers import compute_sparse_squared_distances

MAX_RANKED_ROWS = 4000  # a ranker holds the squared distances of all pairs

_MIN_UNCERTAINTY = 0.03
_MIN_LABELS_PER_CLUSTER = 2  # on average, before a metric is learned
_REFIT_GROWTH = 1.25  # the metric is fitted again when the number of labels has grown by this factor
_CHUNK_ROWS = 64


@dataclass(frozen=True, slots=True, eq=False)
class RowRanking:
    probabilities: Float32Array  # (rows, known clusters)
    gains: Float32Array  # per row


class RowRanker:
    """Ranks the rows of `pool` for a problem with at most `max_clusters` clusters."""

    def __init__(self, pool: CandidatePool, max_clusters: int, context: RunContext) -> None:
        self._max_clusters = max_clusters
        self._context = context
        points = pool.points if pool.points.shape[1] else np.zeros((len(pool), 1))
        self._sample = TrainingSample(points, max_clusters, context, pool.sparse)
        self._can_learn_metric = pool.sparse is None and pool.distance_matrix is None and bool(points.any())
        self._next_refit_count = 0.0
        self._graph = self._sample.graph
        self._squared_distances = _compute_pair_distances(points if pool.sparse is None else pool.sparse)

    def rank_rows(self, labeled_indices: Int64Array, clusters: Int64Array) -> RowRanking:
        """Return the ranking, given that the rows at `labeled_indices` are in `clusters`, numbered densely from 0."""
        row_count = len(self._squared_distances)
        cluster_sizes = np.bincount(clusters)
        if len(cluster_sizes) < 2:
            probabilities = np.ones((row_count, len(cluster_sizes)), np.float32)
            return RowRanking(probabilities, self._compute_gains(labeled_indices, np.ones(row_count, np.float32)))
        probabilities = self._predict_clusters(labeled_indices, clusters)
        min_label_count = max(self._next_refit_count, _MIN_LABELS_PER_CLUSTER * len(cluster_sizes))
        if self._can_learn_metric and len(clusters) >= min_label_count:
            self._next_refit_count = _REFIT_GROWTH * len(clusters)
            self._refit_metric(probabilities)
            probabilities = self._predict_clusters(labeled_indices, clusters)
        second_best, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
        uncertainties = 1 - (best - second_best) + _MIN_UNCERTAINTY
        if len(cluster_sizes) < self._max_clusters:  # the Good-Turing probability that a row is in an unseen cluster
            uncertainties += (np.count_nonzero(cluster_sizes == 1) + 1) / (len(clusters) + 1)
        return RowRanking(probabilities, self._compute_gains(labeled_indices, uncertainties))

    def _predict_clusters(self, labeled_indices: Int64Array, clusters: Int64Array) -> Float32Array:
        """Diffuse the labels over the graph. A component without any follows its nearest labeled rows."""
        one_hot = np.eye(clusters.max() + 1, dtype=np.float32)
        seeds = LabelConstraints.from_arrays(labeled_indices, clusters, True, HARD)
        supervision = Supervision(len(self._squared_distances), Links.from_arrays(), seeds)
        nearest_clusters = clusters[self._squared_distances[labeled_indices].argmin(axis=0)]
        probabilities = propagate_labels(self._graph, supervision, one_hot[nearest_clusters], self._context)
        probabilities[labeled_indices] = one_hot[clusters]
        return probabilities

    def _refit_metric(self, probabilities: Float32Array) -> None:
        sample = self._sample
        whitening = fit_graph_whitening(sample.reduced_points, probabilities, sample.reduced_floors)
        points = sample.reduced_points @ whitening
        self._graph = NeighborGraph.from_points(points, self._context)
        self._squared_distances = _compute_pair_distances(points)

    def _compute_gains(self, labeled_indices: Int64Array, uncertainties: Float32Array) -> Float32Array:
        squared_distances = self._squared_distances
        if len(labeled_indices):
            nearest_distances = squared_distances[labeled_indices].min(axis=0)
        else:
            nearest_distances = squared_distances.max(axis=0)
        gains = np.empty(len(squared_distances), np.float32)
        for start in range(0, len(gains), _CHUNK_ROWS):
            reductions = nearest_distances - squared_distances[start : start + _CHUNK_ROWS]
            gains[start : start + _CHUNK_ROWS] = np.maximum(reductions, 0, out=reductions) @ uncertainties
        return gains


def _compute_pair_distances(points: Any) -> Float32Array:
    """Return the squared distances between the rows of the dense or CSR array `points`, up to a common factor."""
    points = points / (abs(points).max() or 1.0)  # so that the squares fit single precision
    compute_distances = (
        compute_squared_distances if isinstance(points, np.ndarray) else compute_sparse_squared_distances
    )
    row_count, chunk_rows = points.shape[0], 8 * _CHUNK_ROWS
    squared_distances = np.empty((row_count, row_count), np.float32)
    for start in range(0, row_count, chunk_rows):
        squared_distances[start : start + chunk_rows] = compute_distances(points[start : start + chunk_rows], points)
    return squared_distances
