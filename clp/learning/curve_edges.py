"""Graph edges for rows that lie on curves, where a gap in one curve can be wider than the distance to the next."""

import numpy as np

from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, PointArray

_TANGENT_ITERATIONS = 3
_BANDWIDTH_NEIGHBOR = 2  # the index of the neighbor whose distance is the bandwidth of a row's local covariance
_COVARIANCE_RIDGE = 0.04  # as a fraction of the trace; a step across a curve is then at most about 5 times longer
_WEIGHT_DECAY = 8.0  # the negative log weight of an edge to a row's farthest neighbor
_MIN_EDGE_WEIGHT = 1e-9


def select_curve_edges(
    points: PointArray, candidates: Int32Array, neighbor_count: int
) -> tuple[Float32Array, Int32Array]:
    """Return the weights and endpoints, each of shape (rows, `neighbor_count`), of the edges that follow the curves.

    `candidates` lists each row's nearest rows, nearest first; `points` must be distinct. An edge's length is its
    Mahalanobis distance under the local covariances of both endpoints, which are estimated from the shortest edges.
    """
    offsets: Float64Array = points[candidates].astype(np.float64) - points[:, None]
    offsets /= np.abs(offsets).max()
    lengths = np.einsum("ina,ina->in", offsets, offsets) + 1e-30
    ridge = _COVARIANCE_RIDGE * np.eye(points.shape[1])
    for _ in range(_TANGENT_ITERATIONS):
        weights = np.exp(-lengths / np.sort(lengths, axis=1)[:, _BANDWIDTH_NEIGHBOR, None])
        covariances = (offsets * weights[:, :, None]).swapaxes(1, 2) @ offsets
        traces = np.trace(covariances, axis1=1, axis2=2)[:, None, None] + 1e-300
        precisions = np.linalg.inv(covariances / traces + ridge)
        lengths = np.einsum("ina,inab,inb->in", offsets, precisions[:, None] + precisions[candidates], offsets) + 1e-30
    order = np.argsort(lengths, axis=1, kind="stable")[:, :neighbor_count]
    lengths, neighbors = np.take_along_axis(lengths, order, axis=1), np.take_along_axis(candidates, order, axis=1)
    radii = np.sqrt(lengths[:, -1])
    weights = np.exp(-_WEIGHT_DECAY * lengths / (radii[:, None] * radii[neighbors])) + _MIN_EDGE_WEIGHT
    return weights.astype(np.float32), neighbors
