"""Contraction of a problem to blocks, with the remaining constraints in the layouts that solvers use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clp.graph.blocks import Blocks, find_blocks
from clp.graph.linear_limits import LinearLimits, build_linear_limits
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, GroupConstraints, Links
from clp.problem.definition import Problem, build_anchor_links

# Up to this many pairs in total, soft groups become explicit edges, for which solvers have more kinds of moves.
_MAX_LISTED_PAIRS = 200_000
_MIN_CLIQUE_SIZE = 4


@dataclass(frozen=True, slots=True, eq=False)
class CountedSets:
    """Signed sets of blocks, too large to list, that solvers track by counting per set and cluster.

    Entries i and j of one set cost `signs[set] * (counts[i] * weights[j] + weights[i] * counts[j]) / 2` when
    their blocks share a cluster. In hard sets each row weighs 1, and the total over them must be zero.
    """

    sets: RaggedArray
    counts: Float64Array  # per entry, the block's rows in the set
    weights: Float64Array  # per entry, the sum of those rows' weights
    signs: Float64Array
    is_hard: BoolArray


@dataclass(frozen=True, eq=False)
class _Adjacency:
    """Edges between blocks, built on first use: that takes most of the time, and some solvers need none."""

    parts: list[Links]
    block_of_node: Int32Array
    block_count: int

    @cached_property
    def arrays(self) -> tuple[RaggedArray, Float64Array]:
        return _build_adjacency(self.parts, self.block_of_node, self.block_count)


@dataclass(frozen=True, slots=True, eq=False)
class Contraction:
    """A problem over blocks. Its costs are in weights, and differ from the penalty by a constant."""

    k: int
    blocks: Blocks
    adjacency: _Adjacency
    cliques: RaggedArray  # sets of blocks of which no two may share a cluster
    counted_sets: CountedSets
    linear_limits: LinearLimits
    has_internal_conflict: bool  # two nodes of one block are cannot-linked, so the problem is infeasible

    @property
    def neighbors(self) -> RaggedArray:
        """Per block, the distinct blocks that it has an edge with."""
        return self.adjacency.arrays[0]

    @property
    def edge_costs(self) -> Float64Array:
        """Per entry of `neighbors`, the cost of sharing a cluster: HARD, or negative for a must-link."""
        return self.adjacency.arrays[1]


def contract_must_links(problem: Problem, max_listed_pairs: float = _MAX_LISTED_PAIRS) -> Contraction:
    """Merge hard must-linked rows into blocks and restate the other constraints on them. Near-linear time.

    Small sets become edges, and so do all soft sets if they have at most `max_listed_pairs` pairs in total.
    """
    blocks = find_blocks(problem)
    block_of_node = blocks.block_of_node
    anchors = RaggedArray.from_arrays([problem.n_rows + np.arange(len(problem.names))])
    remaining = [groups for groups in problem.group_constraints if not (groups.is_hard and groups.is_must_link)]
    remaining.append(GroupConstraints(-1, False, anchors, np.ones(1, np.int32)))
    soft_pair_count = sum(float((groups.sets.sizes**2).sum()) / 2 for groups in remaining if not groups.is_hard)

    links = [problem.links, build_anchor_links(problem)]
    cliques = []
    counted_parts = []
    has_conflict = False
    for groups in remaining:
        sizes = groups.sets.sizes
        if groups.is_hard and not groups.has_only_positive_sets:
            counted_sets = _build_counted_sets(groups, sizes > 1, block_of_node)
            counted_parts.append(counted_sets)
            entry_signs = np.repeat(counted_sets.signs, counted_sets.sets.sizes)
            has_conflict |= float((counted_sets.counts * (counted_sets.counts - 1)) @ entry_signs) > 0
            continue
        if groups.is_hard:
            is_explicit = sizes < _MIN_CLIQUE_SIZE
        else:
            # A soft set's counts take k cells, so listing the sets below about sqrt(k) rows bounds memory both ways.
            is_explicit = (sizes <= 2 + problem.k**0.5) | (soft_pair_count <= max_listed_pairs)
        links.append(_build_explicit_links(groups, is_explicit))
        counted_sets = _build_counted_sets(groups, ~is_explicit, block_of_node)
        if groups.is_hard:
            cliques.append(counted_sets.sets)
            has_conflict |= bool((counted_sets.counts > 1).any())
        else:
            counted_parts.append(counted_sets)
    has_hard_self_loop = any(
        _has_hard_self_loop(part.rows, part.is_must_link, part.weights, block_of_node) for part in links
    )
    return Contraction(
        k=problem.k,
        blocks=blocks,
        adjacency=_Adjacency(links, block_of_node, len(blocks)),
        cliques=RaggedArray.from_parts(cliques),
        counted_sets=_concatenate_counted_sets(counted_parts),
        linear_limits=build_linear_limits(problem, blocks),
        has_internal_conflict=has_conflict or has_hard_self_loop,
    )


def _build_explicit_links(groups: GroupConstraints, set_mask: BoolArray) -> Links:
    """Return the pairs of the sets in `set_mask`. Those of a negative set get negative weights, which cancel others."""
    sets = groups.sets.select_sets(set_mask)
    entries = sets.list_entry_pairs()
    if groups.weights is None:
        return Links.from_arrays(sets.indices[entries], groups.is_must_link)
    weights = groups.weights[np.repeat(set_mask, groups.sets.sizes)] * np.repeat(groups.signs[set_mask], sets.sizes)
    return Links.from_arrays(sets.indices[entries], groups.is_must_link, weights[entries].mean(axis=1))


def _build_counted_sets(groups: GroupConstraints, set_mask: BoolArray, block_of_node: Int32Array) -> CountedSets:
    """Return the sets in `set_mask`, with the rows of each block merged into one entry."""
    sets = groups.sets.select_sets(set_mask)
    offsets = sets.offsets
    blocks = block_of_node[sets.indices]
    counts = np.ones(len(sets.indices))
    weights: Float64Array = (
        np.ones(len(counts)) if groups.weights is None else groups.weights[np.repeat(set_mask, groups.sets.sizes)]
    )
    if len(sets):
        slots = np.empty(len(block_of_node), np.int64)
        _sum_duplicates(offsets.copy(), blocks.copy(), counts, slots)
        _sum_duplicates(offsets, blocks, weights, slots)
    signs = groups.signs[set_mask].astype(np.float64) * (-1 if groups.is_must_link else 1)
    entry_count = offsets[-1]
    block_sets = RaggedArray(offsets, blocks[:entry_count])
    return CountedSets(
        block_sets, counts[:entry_count], weights[:entry_count], signs, np.full(len(sets), groups.is_hard)
    )


def _concatenate_counted_sets(parts: list[CountedSets]) -> CountedSets:
    return CountedSets(
        RaggedArray.from_parts([part.sets for part in parts]),
        np.concatenate([np.empty(0), *(part.counts for part in parts)]),
        np.concatenate([np.empty(0), *(part.weights for part in parts)]),
        np.concatenate([np.empty(0), *(part.signs for part in parts)]),
        np.concatenate([np.empty(0, np.bool_), *(part.is_hard for part in parts)]),
    )


def _build_adjacency(
    parts: list[Links], block_of_node: Int32Array, block_count: int
) -> tuple[RaggedArray, Float64Array]:
    """Return the neighbors and the edge costs, with parallel edges summed."""
    cursors = np.zeros(block_count + 2, np.int64)
    endpoints = [np.take(block_of_node, links.rows) for links in parts]
    for pairs in endpoints:
        _count_edges(pairs, cursors[2:])
    np.cumsum(cursors, out=cursors)
    neighbors = np.empty(cursors[-1], np.int32)
    costs = np.empty(cursors[-1])
    for pairs, links in zip(endpoints, parts, strict=True):
        _insert_edges(pairs, links.is_must_link, links.weights, cursors[1:], neighbors, costs)
    offsets = cursors[:-1]
    _sum_duplicates(offsets, neighbors, costs, np.empty(block_count, np.int64))
    return RaggedArray(offsets, neighbors[: offsets[-1]]), costs[: offsets[-1]]


@jit_kernel
def _has_hard_self_loop(
    pairs: Int32Array, is_must_link: BoolArray, weights: Float64Array, block_of_node: Int32Array
) -> bool:
    """Return whether a hard cannot-link lies within a block."""
    self_loop_count = 0
    for link in range(len(pairs)):
        if weights[link] == HARD and not is_must_link[link]:
            self_loop_count += block_of_node[pairs[link, 0]] == block_of_node[pairs[link, 1]]
    return self_loop_count > 0


@jit_kernel
def _count_edges(pairs: Int32Array, degrees: Int64Array) -> None:
    for link in range(len(pairs)):
        if pairs[link, 0] != pairs[link, 1]:
            degrees[pairs[link, 0]] += 1
            degrees[pairs[link, 1]] += 1


@jit_kernel
def _insert_edges(
    pairs: Int32Array,
    is_must_link: BoolArray,
    weights: Float64Array,
    cursors: Int64Array,
    neighbors: Int32Array,
    costs: Float64Array,
) -> None:
    for link in range(len(pairs)):
        if pairs[link, 0] != pairs[link, 1]:
            for side in range(2):
                slot = cursors[pairs[link, side]]
                cursors[pairs[link, side]] += 1
                neighbors[slot] = pairs[link, 1 - side]
                costs[slot] = -weights[link] if is_must_link[link] else weights[link]


@jit_kernel
def _sum_duplicates(offsets: Int64Array, indices: Int32Array, values: Float64Array, slots: Int64Array) -> None:
    """Compact the sets in place, so that each holds an element once, with the sum of its `values`."""
    for element in range(len(slots)):
        slots[element] = -1
    read_index = write_index = 0
    for set_index in range(len(offsets) - 1):
        set_start = write_index
        while read_index < offsets[set_index + 1]:
            element = indices[read_index]
            if slots[element] >= set_start:
                values[slots[element]] += values[read_index]
            else:
                slots[element] = write_index
                indices[write_index] = element
                values[write_index] = values[read_index]
                write_index += 1
            read_index += 1
        offsets[set_index + 1] = write_index
