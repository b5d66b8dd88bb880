"""Squared distances and nearest-neighbor queries on dense points."""

import numpy as np
lazy from scipy.spatial import KDTree

from clp.numerics.array_types import Float64Array, Int64Array, PointArray

MAX_KD_TREE_DIMENSIONS = 10  # above this, a k-d tree is slower than brute force
_MIN_KD_TREE_SIZE = 500  # points and centers from which a k-d tree finds the single nearest center faster
_NEIGHBOR_CHUNK_CELLS = 1 << 20  # distances held at a time
_CENTER_CHUNK_CELLS = 1 << 17
_MIN_CHUNK_ROWS = 64


def compute_squared_distances(points: PointArray, centers: PointArray) -> Float64Array:
    """Return squared distances, shape (points, centers). Both are centered first, so an offset costs no accuracy."""
    origin = centers.mean(axis=0, dtype=np.float64)
    shifted_points = points - origin
    shifted_centers = centers - origin
    squared_distances = shifted_points @ (-2 * shifted_centers.T)
    squared_distances += np.einsum("id,id->i", shifted_points, shifted_points)[:, None]
    squared_distances += np.einsum("cd,cd->c", shifted_centers, shifted_centers)
    return np.maximum(squared_distances, 0, out=squared_distances)


def find_nearest_neighbors(points: PointArray, landmarks: PointArray, count: int) -> tuple[Float64Array, Int64Array]:
    """Return the squared distances and indices of each point's `count` nearest `landmarks`, nearest first."""
    if landmarks.shape[1] <= MAX_KD_TREE_DIMENSIONS:
        distances, indices = KDTree(landmarks).query(points, range(1, count + 1))
        return distances**2, indices
    chunk_count = 1 + min(len(points) * len(landmarks) // _NEIGHBOR_CHUNK_CELLS, len(points) // _MIN_CHUNK_ROWS)
    results = [_find_neighbors_by_brute_force(chunk, landmarks, count) for chunk in np.array_split(points, chunk_count)]
    squared_distances, neighbors = zip(*results, strict=True)
    return np.concatenate(squared_distances), np.concatenate(neighbors)


def find_nearest_center(points: PointArray, centers: Float64Array) -> tuple[Float64Array, Int64Array]:
    """Return each point's squared distance to the nearest of `centers` and its index, in bounded working memory."""
    n_rows = len(points)
    center_count, dimensions = centers.shape
    if min(center_count, n_rows) >= _MIN_KD_TREE_SIZE and dimensions <= MAX_KD_TREE_DIMENSIONS:
        squared_distances, indices = find_nearest_neighbors(points, centers, 1)
        return squared_distances[:, 0], indices[:, 0]
    squared_distances = np.empty(n_rows)
    indices = np.empty(n_rows, np.int64)
    # A point's norm is constant, so one product ranks the centers; only the nearest distance is computed.
    origin = centers.mean(axis=0)
    centers = centers - origin
    chunk_size = max(_MIN_CHUNK_ROWS, _CENTER_CHUNK_CELLS // max(center_count, dimensions))
    ranking = np.vstack([-2 * centers.T, np.einsum("cd,cd->c", centers, centers)])
    augmented = np.ones((min(chunk_size, n_rows), dimensions + 1))
    for start in range(0, n_rows, chunk_size):
        rows = slice(start, start + chunk_size)
        chunk = augmented[: n_rows - start]
        np.subtract(points[rows], origin, out=chunk[:, :-1])
        indices[rows] = (chunk @ ranking).argmin(axis=1)
        differences = chunk[:, :-1] - centers.take(indices[rows], axis=0)
        squared_distances[rows] = np.einsum("id,id->i", differences, differences)
    return squared_distances, indices


def _find_neighbors_by_brute_force(
    points: PointArray, landmarks: PointArray, count: int
) -> tuple[Float64Array, Int64Array]:
    squared_distances = compute_squared_distances(points, landmarks)
    indices = np.argpartition(squared_distances, count - 1, axis=1)[:, :count]
    squared_distances = np.take_along_axis(squared_distances, indices, axis=1)
    order = np.argsort(squared_distances, axis=1, kind="stable")
    return np.take_along_axis(squared_distances, order, axis=1), np.take_along_axis(indices, order, axis=1)
