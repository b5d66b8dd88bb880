"""The finest clustering, which is feasible if any clustering is when the number of clusters is free."""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import maximum_bipartite_matching

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD

_MAX_MATCHING_EDGES = 5_000_000


def find_singleton_labels(contraction: Contraction) -> Int32Array | None:
    """Return one cluster per nonempty block, with each rowless name matched to a block; None if the matching fails."""
    blocks, neighbors, limits = contraction.blocks, contraction.neighbors, contraction.linear_limits
    labels = np.arange(len(blocks), dtype=np.int32)
    empty_names = np.flatnonzero(blocks.row_counts[blocks.anchors] == 0).tolist()
    if not empty_names:
        return labels
    if len(blocks.anchors) > contraction.k:
        return None
    is_unnamed = np.ones(len(blocks), np.bool_)
    is_unnamed[blocks.anchors] = False
    is_hard = limits.weights == HARD
    coefficients = limits.coefficients[:, is_hard]
    rng = np.random.default_rng(0)

    def sample_candidates(name: int, should_use_seeds: bool) -> Int32Array:
        anchor = int(blocks.anchors[name])
        costs = contraction.edge_costs[neighbors.offsets[anchor] : neighbors.offsets[anchor + 1]]
        if should_use_seeds:
            candidates = neighbors[anchor][costs < 0]
        else:
            candidates = np.delete(labels, neighbors[anchor][costs == HARD])
        is_within_limits = (coefficients[candidates] <= limits.upper_bounds[is_hard, name]).all(axis=1)
        candidates = candidates[is_unnamed[candidates] & is_within_limits]
        for integer_limit in limits.rounded.values():
            candidates = candidates[integer_limit.coefficients[candidates] <= integer_limit.upper_bounds[name]]
        return rng.permutation(candidates)[: min(len(empty_names), _MAX_MATCHING_EDGES // len(empty_names))]

    for should_use_seeds in (True, False):
        edges = RaggedArray.from_arrays(sample_candidates(name, should_use_seeds) for name in empty_names)
        graph = csr_array((np.ones(len(edges.indices)), edges.indices, edges.offsets), (len(empty_names), len(blocks)))
        matched_blocks = maximum_bipartite_matching(graph, "column")
        if matched_blocks.min() >= 0:
            labels[blocks.anchors[empty_names]] = matched_blocks
            return labels
    return None
