"""The proposal graph: for each block, blocks whose cluster it may gain by joining."""

import numpy as np
from scipy.spatial import KDTree

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.annealing.formulation import Formulation
from clp.solvers.annealing.kinds.formula_counts import list_attracting_pairs
from clp.solvers.annealing.kinds.variance import compute_block_means

_NEAREST_COUNT = 12
_MAX_TREE_DIMENSIONS = 8
_MAX_EXACT_BLOCKS = 20_000  # above this, the k-d tree returns approximate neighbors
_CHUNK_SIZE = 8_192
_SET_NEIGHBOR_COUNT = 2


def build_proposal_graph(
    problem: Problem, contraction: Contraction, formulation: Formulation, context: RunContext
) -> RaggedArray:
    """Return each block's nearest blocks, nearest first, and then those that a soft must-link or a rule favors."""
    is_must_link = contraction.edge_costs < 0
    rule_pairs = contraction.blocks.block_of_node[list_attracting_pairs(problem)]
    edges = [
        (rule_pairs.ravel(), rule_pairs[:, ::-1].ravel()),
        (contraction.neighbors.set_indices[is_must_link], contraction.neighbors.indices[is_must_link]),
        _sample_set_edges(contraction, context.create_rng()),
    ]
    if formulation.has_compact_clusters:
        edges.insert(0, _list_nearest_edges(problem, contraction, context))
    sources, targets = (np.concatenate(endpoints) for endpoints in zip(*edges, strict=True))
    order = RaggedArray.from_keys(sources, len(contraction.blocks))
    return RaggedArray(order.offsets, targets[order.indices].astype(np.int32))


def _sample_set_edges(contraction: Contraction, rng: np.random.Generator) -> tuple[Int32Array, Int32Array]:
    """Join each member of a counted set that rewards sharing a cluster to a few random members of it."""
    counted_sets = contraction.counted_sets
    sets = counted_sets.sets.select_sets((counted_sets.signs < 0) & ~counted_sets.is_hard)
    set_indices = np.tile(sets.set_indices, _SET_NEIGHBOR_COUNT)
    entries = sets.offsets[set_indices] + rng.integers(sets.sizes[set_indices])
    return np.tile(sets.indices, _SET_NEIGHBOR_COUNT), sets.indices[entries]


def _list_nearest_edges(
    problem: Problem, contraction: Contraction, context: RunContext
) -> tuple[Int32Array, Int32Array]:
    """Return edges to the nearest blocks. If `context` expires, the remaining blocks have none."""
    blocks = contraction.blocks
    block_count = int(np.count_nonzero(blocks.row_counts))
    count = min(_NEAREST_COUNT + 1, block_count)
    nearest = np.repeat(np.arange(block_count, dtype=np.int32)[:, None], count, axis=1)
    if problem.distances is not None:
        first_rows = np.unique(blocks.block_of_row, return_index=True)[1]
        for block, row in enumerate(first_rows):
            distances = problem.distances[row, first_rows]
            candidates = np.argpartition(distances, count - 1)[:count]
            nearest[block] = candidates[np.argsort(distances[candidates], kind="stable")]
    else:
        points = _project_points(compute_block_means(problem, blocks)[1][:block_count], context.create_rng())
        tree, error = KDTree(points, balanced_tree=False), 0.0 if block_count <= _MAX_EXACT_BLOCKS else 2.0

        def query_chunk(start: int) -> None:
            if not context.is_expired:
                chunk = tree.indices[start : start + _CHUNK_SIZE]
                nearest[chunk] = tree.query(points[chunk], count, eps=error)[1].reshape(len(chunk), count)

        context.map_items(query_chunk, range(0, block_count, _CHUNK_SIZE))
    sources = np.repeat(np.arange(block_count, dtype=np.int32), count)
    is_edge = sources != nearest.ravel()
    return sources[is_edge], nearest.ravel()[is_edge]


def _project_points(points: Float64Array, rng: np.random.Generator) -> Float64Array:
    """Return the leading principal components, with noise that keeps duplicates from degrading the k-d tree."""
    if points.shape[1] > _MAX_TREE_DIMENSIONS:
        sample = points[:: 1 + len(points) // 500]
        points = points @ np.linalg.svd(sample, full_matrices=False)[2][:_MAX_TREE_DIMENSIONS].T
    return points + rng.standard_normal(points.shape) * 1e-9 * (np.abs(points).max() or 1.0)
