"""The graphs of `connected by`, contracted to blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from clp.graph.blocks import Blocks
from clp.graph.edge_lists import build_adjacency, contract_edges, label_components
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem


@dataclass(frozen=True, slots=True, eq=False)
class RegionGraph:
    """The disjoint union of one graph per `connected by` statement.

    A *node* is a connected component of one block's rows in one graph. Must-linked rows need not be adjacent, so a
    block may have several nodes in a graph. An anchor without rows has none.
    """

    weights: Float64Array  # per graph, that of its statement
    graph_of_node: Int32Array
    block_of_node: Int32Array
    block_nodes: RaggedArray
    edges: Int32Array  # (edges, 2), between nodes
    neighbors: RaggedArray  # per node
    block_edges: Int32Array  # (edges, 2): the blocks that are adjacent in any graph
    block_neighbors: RaggedArray

    def build_matrix(self, entry_mask: Any) -> csr_array:
        """Return the adjacency matrix of the nodes, with the entries of `neighbors` that `entry_mask` selects."""
        offsets = np.append(0, np.cumsum(entry_mask))[self.neighbors.offsets]
        shape = (len(self.neighbors), len(self.neighbors))
        return csr_array((np.ones(offsets[-1]), self.neighbors.indices[entry_mask], offsets), shape)


def build_region_graph(problem: Problem, blocks: Blocks) -> RegionGraph:
    constraints, block_of_row = list_connectivity_constraints(problem), blocks.block_of_row
    node_blocks, edge_parts, node_count = [], [], 0
    for constraint in constraints:
        node_of_row = label_components(constraint.edges, block_of_row)
        block_of_node = np.empty(node_of_row.max() + 1, np.int32)
        block_of_node[node_of_row] = block_of_row
        edge_parts.append(node_count + contract_edges(constraint.edges, node_of_row))
        node_blocks.append(block_of_node)
        node_count += len(block_of_node)
    block_of_node, edges = np.concatenate(node_blocks), np.concatenate(edge_parts)
    neighbors = build_adjacency(edges, node_count)
    is_identity = np.array_equal(block_of_node, np.arange(len(blocks)))
    block_edges = edges if is_identity else contract_edges(edges, block_of_node)
    return RegionGraph(
        weights=np.array([constraint.weight for constraint in constraints]),
        graph_of_node=np.repeat(np.arange(len(constraints), dtype=np.int32), list(map(len, node_blocks))),
        block_of_node=block_of_node,
        block_nodes=RaggedArray.from_keys(block_of_node, len(blocks)),
        edges=edges,
        neighbors=neighbors,
        block_edges=block_edges,
        block_neighbors=neighbors if is_identity else build_adjacency(block_edges, len(blocks)),
    )
