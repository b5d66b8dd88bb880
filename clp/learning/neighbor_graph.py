"""The nearest neighbor graph of the rows: diffusion, cuts and the spectral embedding."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
lazy from scipy.linalg import cho_factor, cho_solve
lazy from scipy.sparse import csr_array, diags_array, eye_array
lazy from scipy.sparse.linalg import splu

from clp.learning.curve_edges import select_curve_edges
from clp.learning.neighbor_search import compute_locality_order, find_neighbors
from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.simd import SIMD_WIDTH, load_vector, store_vector
from clp.runtime.context import RandomStream, RunContext

_NEIGHBOR_COUNT = 10
_BANDWIDTH_FACTOR = 0.8  # times the median squared distance to the second neighbor
_MIN_EDGE_WEIGHT = 1e-6  # keeps every row connected
_MAX_CURVE_DIMENSION = 1.75  # the estimated intrinsic dimension of noisy curves is below this
_MIN_CURVE_NODES, _MAX_CURVE_NODES, _MAX_CURVE_COLUMNS = 60, 2500, 12
_CHUNK_NODES = 1 << 15  # per task of a diffusion step
_MIN_RECEIVED_FRACTION = 0.05  # remains of a row's score after its own contribution is subtracted
_MAX_EIGENVECTORS = 64
_INVERSE_ITERATIONS = 3
_EIGENVALUE_SHIFT = 1e-5
_EIGENVALUE_DAMPING = 0.01  # times the largest computed eigenvalue; bounds the distance between components


@dataclass(frozen=True, slots=True, eq=False)
class NeighborGraph:
    """A symmetric weighted graph, normalized by degree. Identical rows share a node."""

    adjacency: Any  # float32 CSR array: D^-1/2 W D^-1/2
    root_degrees: Float32Array  # per node
    node_of_row: Int64Array
    dimension: float = math.inf  # the intrinsic one, estimated from how fast neighbor distances grow

    @property
    def has_curves(self) -> bool:
        """Whether the rows lie on curves."""
        return self.dimension < _MAX_CURVE_DIMENSION

    @classmethod
    def from_points(cls, points: Any, context: RunContext) -> Self:
        """Connect each distinct row of the dense or CSR array `points` to its nearest neighbors.

        All edges share one bandwidth, so that they are weak where rows are sparse, as they are between clusters.
        Rows on curves get the edges of `select_curve_edges` instead.
        """
        first_rows, node_of_row = _find_distinct_rows(points)
        node_count = len(first_rows)
        if node_count < 3:
            ones = np.ones(node_count, np.float32)
            return cls(diags_array(ones, format="csr"), ones, node_of_row)
        neighbor_count = min(_NEIGHBOR_COUNT, max(node_count // 4, 2))
        rng = context.create_rng(RandomStream.NEIGHBOR_SEARCH)
        node_points = points if node_count == len(node_of_row) else points[first_rows]
        order = compute_locality_order(node_points, rng)
        node_of_row = np.argsort(order)[node_of_row]
        node_points = node_points[order]
        squared_distances, neighbors = find_neighbors(node_points, neighbor_count, context, rng)
        growth = float(np.median(squared_distances[:, -1] / (squared_distances[:, 1] + 1e-30)))
        dimension = 2 * math.log(neighbor_count / 2) / math.log(growth) if growth > 1 else math.inf
        if dimension < _MAX_CURVE_DIMENSION and _can_estimate_tangents(node_points):
            candidates = find_neighbors(node_points, 2 * neighbor_count, context, rng)[1]
            weights, neighbors = select_curve_edges(node_points, candidates, neighbor_count)
        else:
            bandwidth = _BANDWIDTH_FACTOR * float(np.median(squared_distances[:, 1])) + 1e-12
            weights = (np.exp(squared_distances / -bandwidth) + _MIN_EDGE_WEIGHT).astype(np.float32, copy=False)
        loop_weights = (np.bincount(node_of_row) - 1).astype(np.float32)
        degrees = weights.sum(axis=1) + np.bincount(neighbors.ravel(), weights.ravel(), node_count) + loop_weights
        root_degrees = np.sqrt(degrees).astype(np.float32)
        weights /= root_degrees[:, None] * root_degrees[neighbors]
        offsets = np.arange(node_count + 1, dtype=np.int32) * neighbor_count
        directed = csr_array((weights.ravel(), neighbors.ravel(), offsets), (node_count, node_count))
        adjacency = directed + directed.T
        if loop_weights.any():
            adjacency += diags_array(loop_weights / root_degrees**2)
        return cls(adjacency, root_degrees, node_of_row, dimension)

    def diffuse_sources(
        self, sources: Float32Array, restart_probability: float, context: RunContext, is_exact: bool = False
    ) -> None:
        """Replace `sources`, shape (rows, k), by what each row receives from the other rows.

        That is a S (I - a S)^-1 `sources`, for the adjacency S and a = 1 - `restart_probability`, less an estimate of
        what returns to each source. Takes O(edges k / sqrt(`restart_probability`)) time. With `is_exact`, a sparse
        factorization replaces the iteration, which suits long walks on small graphs of low dimension.
        """
        damping = 1 - restart_probability
        transition = self.adjacency * np.float32(damping)
        node_count, node_of_row = len(self.root_degrees), self.node_of_row
        return_fractions = (transition * transition).sum(axis=1) - transition.diagonal() ** 2
        return_fractions /= 1 - np.minimum(return_fractions, 0.9)

        for start in range(0, sources.shape[1], SIMD_WIDTH):
            row_sources = sources[:, start : start + SIMD_WIDTH]
            width = row_sources.shape[1]
            node_sources = np.zeros((node_count, SIMD_WIDTH), np.float32)
            if node_count < len(sources):
                np.add.at(node_sources[:, :width], node_of_row, row_sources)
            else:
                node_sources[node_of_row, :width] = row_sources
            if is_exact:
                system = eye_array(node_count) - damping * self.adjacency.astype(np.float64)
                current = splu(system.tocsc(), "MMD_AT_PLUS_A", 0).solve(node_sources[:, :width].astype(np.float64))
            else:
                current = _solve_iteratively(transition, node_sources, restart_probability, context)[:, :width]
            received = (transition @ np.maximum(current, 0)).take(node_of_row, axis=0)
            returned = return_fractions[node_of_row, None] * row_sources
            row_sources[:] = np.maximum(received - returned, _MIN_RECEIVED_FRACTION * received)

    def count_hops(self, rows: Int64Array, max_hops: int) -> int:
        """Return the most edges between a node and the nearest of `rows` in its component, up to `max_hops`."""
        is_reached = np.zeros(len(self.root_degrees), np.bool_)
        is_reached[self.node_of_row[rows]] = True
        for hop_count in range(max_hops):
            is_adjacent = self.adjacency @ is_reached.astype(np.float32) > 0
            if not (is_adjacent & ~is_reached).any():
                return hop_count
            is_reached |= is_adjacent
        return max_hops

    def compute_cut_ratio(self, labels: Int32Array) -> float:
        """Return the edge weight between the clusters of `labels`, relative to random labels of the same volumes."""
        edges = self.adjacency.tocoo()
        node_labels = np.empty(len(self.root_degrees), np.int64)
        node_labels[self.node_of_row] = labels
        weights = edges.data * self.root_degrees[edges.row] * self.root_degrees[edges.col] * (edges.row != edges.col)
        weights = weights / (weights.sum() or 1.0)
        volumes = np.bincount(node_labels[edges.row], weights)
        cut = weights[node_labels[edges.row] != node_labels[edges.col]].sum()
        return float((cut + 1e-3) / (1 - volumes @ volumes + 1e-3))

    def compute_spectral_embedding(self, k: int, rng: np.random.Generator) -> Float64Array:
        """Return commute-time coordinates of the rows, in which each of `k` curved clusters is compact.

        Takes time cubic in the number of nodes.
        """
        node_count = len(self.root_degrees)
        laplacian = np.diag(np.full(node_count, 1 + _EIGENVALUE_SHIFT)) - self.adjacency.toarray()
        # Block inverse iteration, since Lanczos misses the repeated eigenvalues of a disconnected graph.
        factorization = cho_factor(laplacian, check_finite=False)
        vector_count = min(max(min(8 * k + 24, _MAX_EIGENVECTORS), k + 8), (node_count + 1) // 2)
        basis = rng.normal(size=(node_count, vector_count))
        for _ in range(_INVERSE_ITERATIONS):
            basis = np.linalg.qr(cho_solve(factorization, basis, check_finite=False))[0]
        eigenvalues, rotation = np.linalg.eigh(basis.T @ laplacian @ basis)
        scales = np.sqrt(eigenvalues + _EIGENVALUE_DAMPING * eigenvalues[-1])
        coordinates = basis @ rotation / self.root_degrees[:, None] / scales
        coordinates -= np.average(coordinates, axis=0, weights=self.root_degrees**2)
        # Weakly connected rows lie far out, and would each take a cluster of their own.
        norms = np.linalg.norm(coordinates, axis=1, keepdims=True)
        coordinates /= np.maximum(norms, np.median(norms) + 1e-300)
        return coordinates[self.node_of_row]


def _can_estimate_tangents(points: Any) -> bool:
    """Return whether `points` is dense and small enough for a covariance matrix per edge."""
    node_count, column_count = points.shape
    is_small = _MIN_CURVE_NODES <= node_count <= _MAX_CURVE_NODES and 2 <= column_count <= _MAX_CURVE_COLUMNS
    return is_small and isinstance(points, np.ndarray)


def _solve_iteratively(
    transition: Any, sources: Float32Array, restart_probability: float, context: RunContext
) -> Float32Array:
    """Solve (I - `transition`) x = `sources` by second-order Richardson iteration, to a relative error of about 5%.

    `sources` has `SIMD_WIDTH` columns.
    """
    relaxation = 2 / (1 + math.sqrt(1 - (1 - restart_probability) ** 2))
    matrix = transition.indptr.astype(np.int64), transition.indices.astype(np.int32, copy=False), transition.data
    current, previous = sources.copy(), np.zeros_like(sources)
    for _ in range(math.ceil(4 / math.sqrt(2 * restart_probability))):
        run_step = partial(_run_richardson_step, *matrix, relaxation, sources, current, previous)
        context.map_items(run_step, range(0, len(sources), _CHUNK_NODES))
        current, previous = previous, current
        if context.is_expired:
            break
    return current


@jit_kernel
def _run_richardson_step(
    offsets: Int64Array,
    neighbors: Int32Array,
    weights: Float32Array,
    relaxation: float,
    sources: Float32Array,
    current: Float32Array,
    previous: Float32Array,
    start: int,
) -> None:
    """Overwrite `previous` with the iterate after `current`, for `_CHUNK_NODES` nodes from `start`."""
    for node in range(start, min(start + _CHUNK_NODES, len(sources))):
        total = load_vector(sources, node * SIMD_WIDTH)
        for edge in range(offsets[node], offsets[node + 1]):
            total = total + load_vector(current, np.int64(neighbors[edge]) * SIMD_WIDTH) * weights[edge]
        values = load_vector(previous, node * SIMD_WIDTH)
        store_vector(previous, node * SIMD_WIDTH, (total - values) * relaxation + values)


def _find_distinct_rows(points: Any) -> tuple[Int64Array, Int64Array]:
    """Return the first row of each group of identical rows, in increasing order, and each row's group, by hashing."""
    rng = np.random.default_rng(0)
    if isinstance(points, np.ndarray):
        words = np.ascontiguousarray(points + 0.0).view(np.uint32)  # the addition turns -0.0 into 0.0
        hashes = np.einsum("id,d->i", words, rng.integers(1 << 63, size=words.shape[1], dtype=np.uint64))
    else:
        hashes = points @ rng.standard_normal(points.shape[1])
    _, first_rows, group_of_row = np.unique(hashes, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return first_rows[order], np.argsort(order)[group_of_row]
