"""Approximate nearest neighbors: each item is compared with those in a window around it in several sorted lists."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.numerics.top_k import insert_top_k
from clp.runtime.context import RunContext
from clp.solvers.dp_means.items import ItemArrays, Items, get_csr_arrays
from clp.solvers.dp_means.merge_costs import compute_merge_cost, scatter_item

NEIGHBOR_COUNT = 10

_MIN_WINDOW_RADIUS = 16  # items on either side
_PAIR_BUDGET = 4_000_000  # windows grow to evaluate this many pairs, so small problems are searched exhaustively
_POSTING_BUDGET = 1500  # per item, over all its lists; short lists are the most informative, and are read in full
_CANDIDATE_COUNT = 32
_CHUNK_SIZE = 4096


class _ScanBuffers(NamedTuple):
    dense_entries: Float64Array  # see `scatter_item`
    dense_edge_costs: Float64Array
    scores: Float64Array  # per rank, the partial inner product with the current item
    visited: Int32Array  # a stamp per item in `_scan_orderings`; the scored ranks in `_scan_inverted_lists`
    top_keys: Float64Array


def find_neighbors_in_orderings(items: Items, orderings: Int32Array, context: RunContext) -> Int32Array:
    """Return each item's most improving merge partners among those near it in any of the `orderings`.

    `orderings` has one permutation of the items per row. The result has shape (items, NEIGHBOR_COUNT), padded with -1.
    """
    ranks = np.argsort(orderings, axis=1).astype(np.int32)
    budget_divisor = 1 if len(items) ** 2 < _PAIR_BUDGET else len(orderings)
    radius = max(_MIN_WINDOW_RADIUS, _PAIR_BUDGET // (2 * len(items)) // budget_divisor)
    return _scan_in_chunks(items, orderings[0], context, partial(_scan_orderings, orderings, ranks, radius))


def find_neighbors_in_inverted_lists(items: Items, matrix: Any, order: Int32Array, context: RunContext) -> Int32Array:
    """Like `find_neighbors_in_orderings`, among the items that share a column of the sparse `matrix`.

    Of a long column, only the items that are near in the permutation `order` are read.
    """
    inverted_index = matrix.tocsr()[order].tocsc()
    inverted_index.sort_indices()
    list_offsets, ranks, values = get_csr_arrays(inverted_index)
    item_of_posting = order[ranks]
    list_lengths = np.diff(list_offsets)
    list_of_posting = np.repeat(np.arange(len(list_lengths), dtype=np.int32), list_lengths)
    # Each item's postings, those in the shortest lists first.
    postings = np.argsort(item_of_posting * np.int64(len(items) + 1) + list_lengths[list_of_posting], kind="stable")
    item_offsets = np.append(0, np.cumsum(np.bincount(item_of_posting, minlength=len(items))))
    index_arrays = (list_offsets, ranks, values.astype(np.float32), list_of_posting, item_offsets, postings, order)

    def scan_chunk(*arguments: Any) -> None:
        _scan_inverted_lists(*index_arrays, np.empty(_CANDIDATE_COUNT, np.int32), *arguments)

    return _scan_in_chunks(items, order, context, scan_chunk)


def _scan_in_chunks(
    items: Items, order: Int32Array, context: RunContext, scan_chunk: Callable[..., None]
) -> Int32Array:
    """Call `scan_chunk(arrays, chunk, buffers, neighbors)` on chunks of `order` in parallel, and return `neighbors`."""
    item_count = len(items)
    arrays = items.arrays
    neighbors = np.full((item_count, NEIGHBOR_COUNT), -1, np.int32)

    def process_chunk(start: int) -> None:
        if context.is_expired:
            return
        buffers = _ScanBuffers(
            dense_entries=np.zeros(len(arrays.cost_parameters.factors)),
            dense_edge_costs=np.zeros(item_count),
            scores=np.zeros(item_count),
            visited=np.zeros(item_count + 1, np.int32),
            top_keys=np.empty(_CANDIDATE_COUNT),
        )
        scan_chunk(arrays, order[start : start + _CHUNK_SIZE], buffers, neighbors)
        context.report_progress("finding neighbors", start / item_count)

    context.map_items(process_chunk, range(0, item_count, _CHUNK_SIZE))
    return neighbors


@jit_inline
def _reset_keys(keys: Float64Array) -> None:
    """Zero `keys`, so that `insert_top_k` accepts only negative ones."""
    for index in range(len(keys)):
        keys[index] = 0.0


@jit_kernel
def _scan_orderings(
    orderings: Int32Array,
    ranks: Int32Array,
    radius: int,
    arrays: ItemArrays,
    chunk: Int32Array,
    buffers: _ScanBuffers,
    neighbors: Int32Array,
) -> None:
    for index in range(len(chunk)):
        item = to_int64(chunk[index])
        _reset_keys(buffers.top_keys)
        scatter_item(arrays, item, buffers.dense_entries, buffers.dense_edge_costs, True)
        buffers.visited[item] = item + 1
        for ordering in range(len(orderings)):
            item_rank = ranks[ordering, item]
            for rank in range(max(item_rank - radius, 0), min(item_rank + radius + 1, orderings.shape[1])):
                other = to_int64(orderings[ordering, rank])
                if buffers.visited[other] != item + 1:
                    buffers.visited[other] = item + 1
                    cost = compute_merge_cost(arrays, item, other, buffers.dense_entries, buffers.dense_edge_costs)
                    insert_top_k(buffers.top_keys, neighbors[item], cost, other)
        scatter_item(arrays, item, buffers.dense_entries, buffers.dense_edge_costs, False)


@jit_kernel
def _scan_inverted_lists(
    list_offsets: Int64Array,
    ranks: Int32Array,
    values: Float32Array,
    list_of_posting: Int32Array,
    item_offsets: Int64Array,
    postings: Int64Array,
    order: Int32Array,
    candidates: Int32Array,
    arrays: ItemArrays,
    chunk: Int32Array,
    buffers: _ScanBuffers,
    neighbors: Int32Array,
) -> None:
    """For each item of `chunk`, select `candidates` by partial inner product, then rank them by exact merge cost."""
    scores = buffers.scores
    scored_ranks = buffers.visited
    for index in range(len(chunk)):
        item = to_int64(chunk[index])
        scored_count = 0
        remaining_budget = _POSTING_BUDGET
        for entry in range(item_offsets[item], item_offsets[item + 1]):
            posting = postings[entry]
            remaining_lists = item_offsets[item + 1] - entry
            radius = max(remaining_budget // min(2 * remaining_lists, 4), 1)
            start = max(posting - radius, list_offsets[list_of_posting[posting]])
            stop = min(posting + radius + 1, list_offsets[list_of_posting[posting] + 1])
            for other_posting in range(start, stop):
                rank = ranks[other_posting]
                scored_ranks[scored_count] = rank
                scored_count += scores[rank] == 0
                scores[rank] += abs(values[posting] * values[other_posting]) + 1e-300
            remaining_budget -= min(stop - start, remaining_budget // 2)

        _reset_keys(buffers.top_keys)
        for slot in range(scored_count):
            rank = scored_ranks[slot]
            insert_top_k(buffers.top_keys, candidates, -scores[rank], to_int64(order[rank]))
            scores[rank] = 0

        _reset_keys(buffers.top_keys)
        scatter_item(arrays, item, buffers.dense_entries, buffers.dense_edge_costs, True)
        for slot in range(min(scored_count, len(candidates))):
            other = to_int64(candidates[slot])
            if other != item:
                cost = compute_merge_cost(arrays, item, other, buffers.dense_entries, buffers.dense_edge_costs)
                insert_top_k(buffers.top_keys, neighbors[item], cost, other)
        scatter_item(arrays, item, buffers.dense_entries, buffers.dense_edge_costs, False)
