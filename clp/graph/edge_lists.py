"""Undirected graphs as arrays of edges, shape (edges, 2)."""

import numpy as np

from clp.graph.blocks import find_components
from clp.numerics.array_types import Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import Links


def label_components(edges: Int32Array, labels: Int32Array) -> Int32Array:
    """Return each node's component under the `edges` whose ends have equal `labels`, numbered by first appearance."""
    return find_components(len(labels), [Links.from_arrays(edges[labels[edges[:, 0]] == labels[edges[:, 1]]])])


def contract_edges(edges: Int32Array, group_of_node: Int32Array) -> Int32Array:
    """Return the distinct edges between different groups: sorted, the smaller group first."""
    first, second = group_of_node[edges[:, 0]], group_of_node[edges[:, 1]]
    codes = (np.minimum(first, second).astype(np.int64) << 32 | np.maximum(first, second))[first != second]
    codes.sort()
    codes = codes[np.diff(codes, prepend=-1) > 0]
    return np.column_stack([(codes >> 32).astype(np.int32), codes.astype(np.int32)])


def build_adjacency(edges: Int32Array, node_count: int) -> RaggedArray:
    """Return the neighbors of each node."""
    endpoints = edges.ravel()
    entries = RaggedArray.from_keys(endpoints, node_count)
    return RaggedArray(entries.offsets, endpoints[entries.indices ^ 1])
