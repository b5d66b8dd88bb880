"""A first solution, which need not be feasible."""

import numpy as np
from scipy.sparse import csgraph, csr_array

from clp.graph.blocks import Blocks
from clp.numerics.array_types import Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.solvers.annealing.formulation import Formulation


def draw_initial_labels(
    blocks: Blocks, formulation: Formulation, graph: RaggedArray, rng: np.random.Generator
) -> Int32Array:
    """Return a cluster per block: the cells of random seeds in `graph` if clusters are compact, else a random deal."""
    block_count, k = len(blocks), formulation.k
    order = rng.permutation(block_count)
    labels = np.empty(block_count, np.int32)
    labels[order] = np.arange(block_count) % k
    if formulation.has_compact_clusters and len(graph.indices) and k < block_count:
        seeds = order[:k]
        matrix = csr_array((np.ones(len(graph.indices)), graph.indices, graph.offsets), (block_count, block_count))
        nearest_seeds = csgraph.dijkstra(matrix, False, seeds, True, min_only=True)[2]
        labels = np.where(nearest_seeds >= 0, labels[np.maximum(nearest_seeds, 0)], labels)
    labels[blocks.anchors] = np.arange(len(blocks.anchors))
    return labels
