"""The k-core of the hard cannot-link graph, the only part that may not be k-colorable."""

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD


def compute_k_core(contraction: Contraction) -> Int32Array:
    """Return each block's degree in the k-core of the hard cannot-link graph, or 0 for a block outside it.

    The graph is k-colorable exactly when its k-core is. Runs in O(blocks + edges).
    """
    neighbors = contraction.neighbors
    k = contraction.k
    degrees = neighbors.sizes.astype(np.int32)
    if np.count_nonzero(degrees >= k) <= k:
        return np.zeros_like(degrees)
    _reduce_to_k_core(neighbors.offsets, neighbors.indices, contraction.edge_costs, k, degrees, np.empty_like(degrees))
    return degrees


def list_k_core_edges(contraction: Contraction, degrees: Int32Array) -> Int32Array:
    """Return each hard edge of the k-core once, shape (edges, 2). `degrees` comes from `compute_k_core`."""
    sources = contraction.neighbors.set_indices
    targets = contraction.neighbors.indices
    edge_mask = (sources < targets) & (contraction.edge_costs == HARD) & (degrees[sources] > 0)
    edge_mask &= degrees[targets] > 0
    return np.column_stack([sources[edge_mask], targets[edge_mask]])


def filter_k_core_edges(edges: Int32Array, k: int) -> Int32Array:
    """Return the `edges`, shape (edges, 2), that are in their k-core, in the original order."""
    endpoints = edges.ravel()
    half_edges = RaggedArray.from_keys(endpoints, int(endpoints.max(initial=0)) + 1)
    degrees = half_edges.sizes.astype(np.int32)
    neighbors = endpoints[half_edges.indices ^ 1]
    _reduce_to_k_core(half_edges.offsets, neighbors, np.full(len(endpoints), HARD), k, degrees, np.empty_like(degrees))
    return edges[degrees[edges].all(axis=1)]


@jit_kernel
def _reduce_to_k_core(
    offsets: Int64Array, neighbors: Int32Array, costs: Float64Array, k: int, degrees: Int32Array, stack: Int32Array
) -> None:
    """Replace `degrees`, which count hard and soft edges, with the degrees in the k-core of the hard edges."""
    stack_size = 0
    for block in range(len(degrees)):
        if degrees[block] < k:
            degrees[block] = 0
    for block in range(len(degrees)):
        if degrees[block] > 0:
            degree = 0
            for edge in range(offsets[block], offsets[block + 1]):
                if costs[edge] == HARD and offsets[neighbors[edge] + 1] - offsets[neighbors[edge]] >= k:
                    degree += 1
            degrees[block] = degree
            if degree < k:
                degrees[block] = 0
                stack[stack_size] = block
                stack_size += 1
    while stack_size > 0:
        stack_size -= 1
        block = stack[stack_size]
        for edge in range(offsets[block], offsets[block + 1]):
            neighbor = neighbors[edge]
            if costs[edge] == HARD and degrees[neighbor] > 0:
                degrees[neighbor] -= 1
                if degrees[neighbor] < k:
                    degrees[neighbor] = 0
                    stack[stack_size] = neighbor
                    stack_size += 1
