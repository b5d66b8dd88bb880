"""The cliques and counted sets of a contraction, indexed by block for solvers that move or merge blocks."""

from typing import NamedTuple

import numpy as np

from clp.graph.contraction import Contraction, CountedSets
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline
from clp.numerics.ragged_array import RaggedArray


class SetEntryIndex(NamedTuple):
    """The entries of block `b` are `offsets[b]` to `offsets[b + 1]`, in the order of their sets."""

    offsets: Int64Array
    sets: Int32Array  # per entry
    values: Float64Array  # (entries, 2): the block's row count in the set, and the total weight of those rows


def index_sets_by_block(sets: RaggedArray, block_count: int) -> RaggedArray:
    """Return, for each block, the indices of the `sets` that contain it. Linear time."""
    entries = RaggedArray.from_keys(sets.indices, block_count)
    return RaggedArray(entries.offsets, sets.set_indices[entries.indices])


def index_entries_by_block(counted_sets: CountedSets, block_count: int) -> SetEntryIndex:
    """Return the entries of `counted_sets` grouped by block, in new arrays. Linear time."""
    entries = RaggedArray.from_keys(counted_sets.sets.indices, block_count)
    values = np.column_stack([counted_sets.counts[entries.indices], counted_sets.weights[entries.indices]])
    return SetEntryIndex(entries.offsets, counted_sets.sets.set_indices[entries.indices], values)


def build_sets_with_cliques(contraction: Contraction) -> CountedSets:
    """Return the counted sets of `contraction`, followed by its cliques as hard sets."""
    counted_sets = contraction.counted_sets
    cliques = contraction.cliques
    entry_ones = np.ones(len(cliques.indices))
    return CountedSets(
        sets=RaggedArray.from_parts([counted_sets.sets, cliques]),
        counts=np.concatenate([counted_sets.counts, entry_ones]),
        weights=np.concatenate([counted_sets.weights, entry_ones]),
        signs=np.concatenate([counted_sets.signs, np.ones(len(cliques))]),
        is_hard=np.concatenate([counted_sets.is_hard, np.ones(len(cliques), np.bool_)]),
    )


@jit_inline
def compute_set_cost(sign: float, row_count: float, weight: float, other_count: float, other_weight: float) -> float:
    """Return the cost of two disjoint parts of a counted set sharing a cluster, from their row counts and weights."""
    return sign * (row_count * other_weight + weight * other_count) / 2
