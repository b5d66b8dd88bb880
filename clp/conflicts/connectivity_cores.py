"""Conflicts of `connected by` that the components of its graph prove, at any size."""

from dataclasses import replace

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs, list_cannot_link_pairs
from clp.conflicts.limit_cores import compute_integer_bounds, list_hard_bounds
from clp.conflicts.must_link_graph import list_spanning_must_links
from clp.diagnostics.formatting import format_count
from clp.graph.blocks import Blocks
from clp.graph.edge_lists import label_components
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.rationals import sum_by_label
from clp.problem.connectivity import Connectivity
from clp.problem.definition import Problem

_MAX_CITED_ROWS = 20
_MAX_CORES = 10  # per statement and cause
_MAX_GROUP_PAIRS = 200_000
_MAX_BARRIER_WORK = 20_000_000  # rows and edges, summed over the blocks that are tested for a barrier


def find_connectivity_cores(constraint: Connectivity, problem: Problem, blocks: Blocks) -> list[Core]:
    """Return cores of the hard `constraint` that hold for `problem.k` and for every smaller cluster count."""
    island_of_row = label_components(constraint.edges, np.zeros(problem.n_rows, np.int32))
    if island_of_row.any():
        cores = _find_excess_islands(constraint, problem, island_of_row)
        cores += _find_small_islands(constraint, problem, island_of_row)
        if cores := cores + _find_links_across_islands(constraint, problem, blocks, island_of_row):
            return cores
    return _find_barriers(constraint, problem, blocks)


def _build_core(constraint: Connectivity, rows: np.ndarray, explanation: str, pairs: HardPairs | None = None) -> Core:
    cited = replace(constraint, cited_rows=tuple(rows[:_MAX_CITED_ROWS].tolist()))
    pairs = HardPairs.create_empty_pairs() if pairs is None else pairs
    return Core("global", pairs, is_minimal=False, global_constraints=(cited,), explanation=explanation)


def _find_excess_islands(constraint: Connectivity, problem: Problem, island_of_row: Int32Array) -> list[Core]:
    """Each component of the graph needs a cluster of its own, unless all its rows are outliers."""
    sizes = np.bincount(island_of_row)
    order = np.argsort(sizes, kind="stable")
    excusable_count = int(np.searchsorted(np.cumsum(sizes[order]), problem.max_outliers, "right"))
    if len(sizes) - excusable_count <= problem.k:
        return []
    explanation = f"no path joins any two of them, and the graph has {len(sizes):,} components"
    if excusable_count:
        explanation += f", of which at most {excusable_count:,} can be outliers"
    first_rows = np.unique(island_of_row, return_index=True)[1]
    return [_build_core(constraint, first_rows[order], explanation)]


def _find_small_islands(constraint: Connectivity, problem: Problem, island_of_row: Int32Array) -> list[Core]:
    """A cluster lies within one component, so each component must be able to reach every lower bound."""
    sizes = np.bincount(island_of_row)
    cores: list[Core] = []
    is_clustered = sizes > problem.max_outliers
    for bound in list_hard_bounds(problem):
        if bound.cluster is not None or bound.denominators is not None:
            continue
        coefficients, min_total, _ = compute_integer_bounds(problem, bound)
        if min_total <= 0:
            continue
        max_totals = sum_by_label(island_of_row, np.maximum(coefficients, 0), len(sizes))
        islands = np.flatnonzero(is_clustered & (max_totals < min_total))[: _MAX_CORES - len(cores)]
        is_clustered[islands] = False
        for island in islands:
            rows = np.flatnonzero(island_of_row == island)
            amount = bound.format_amount(bound.measure_rows(rows[coefficients[rows] > 0]), 6)
            size = format_count(len(rows), "row")
            explanation = (
                f"a component of {size} has no edge to the rest, and its `{bound.subject}` is at most {amount}"
            )
            cores.append(replace(_build_core(constraint, rows, explanation), bounds=(bound,)))
    return cores


def _find_links_across_islands(
    constraint: Connectivity, problem: Problem, blocks: Blocks, island_of_row: Int32Array
) -> list[Core]:
    """Return the must-links between two components, and the pairs of seeds of one cluster in two components."""
    pairs = list_spanning_must_links(problem, blocks)
    first, second = np.sort(pairs.rows, axis=1).T
    is_seed = second >= problem.n_rows
    # A seed stands for a link to the first seed of the same cluster.
    first_seeds = np.zeros(len(problem.names), np.int64)
    first_seeds[second[is_seed][::-1] - problem.n_rows] = np.flatnonzero(is_seed)[::-1]
    partners = np.arange(len(pairs))
    partners[is_seed] = first_seeds[second[is_seed] - problem.n_rows]
    second = np.where(is_seed, first[partners], second)
    crossings = np.flatnonzero(island_of_row[first] != island_of_row[second])
    crossings = crossings[np.unique(partners[crossings], return_index=True)[1]]
    return [
        _build_core(
            constraint,
            np.array([second[pair], first[pair]]),
            "no path joins them",
            pairs.select_constraints(np.unique([partners[pair], pair])),
        )
        for pair in crossings[:_MAX_CORES]
    ]


def _find_barriers(constraint: Connectivity, problem: Problem, blocks: Blocks) -> list[Core]:
    """Return a core for a block whose rows are separated by rows that cannot be in its cluster."""
    block_of_row, block_of_node = blocks.block_of_row, blocks.block_of_node
    if blocks.row_counts.max() < 2 or (cannot_links := list_cannot_link_pairs(problem, _MAX_GROUP_PAIRS)) is None:
        return []
    link_blocks = block_of_node[cannot_links.rows]
    first_rows = np.unique(label_components(constraint.edges, block_of_row), return_index=True)[1]
    split_blocks = np.flatnonzero(np.bincount(block_of_row[first_rows]) > 1)
    split_blocks = split_blocks[np.isin(split_blocks, np.append(link_blocks, blocks.anchors))]
    max_count = 1 + _MAX_BARRIER_WORK // (problem.n_rows + len(constraint.edges) + len(link_blocks))
    for block in split_blocks[:max_count]:
        is_excluded = np.zeros(len(blocks), np.bool_)
        is_excluded[blocks.anchors] = block in blocks.anchors
        is_own_link = (link_blocks == block).any(axis=1)
        is_excluded[link_blocks[is_own_link]], is_excluded[block] = True, False
        side_of_row = label_components(constraint.edges, is_excluded[block_of_row].astype(np.int32))
        rows = np.flatnonzero(block_of_row == block)
        rows = rows[np.unique(side_of_row[rows], return_index=True)[1]]
        if len(rows) > 1:
            rows = rows[np.argsort(np.bincount(side_of_row)[side_of_row[rows]], kind="stable")][:2]
            is_relevant = _mark_adjacent_blocks(constraint, blocks, side_of_row == side_of_row[rows[0]]) & is_excluded
            is_relevant[block] = True
            must_links = list_spanning_must_links(problem, blocks)
            must_links = must_links.select_constraints(is_relevant[block_of_node[must_links.rows[:, 0]]])
            barrier_links = cannot_links.select_constraints(is_own_link & is_relevant[link_blocks].all(axis=1))
            explanation = "every path between the linked rows crosses a row that cannot be in their cluster"
            return [_build_core(constraint, rows, explanation, must_links.concatenate_constraints(barrier_links))]
    return []


def _mark_adjacent_blocks(constraint: Connectivity, blocks: Blocks, row_mask: BoolArray) -> BoolArray:
    """Return which blocks have a row on an edge that touches the rows in `row_mask`."""
    rows = constraint.edges[row_mask[constraint.edges].any(axis=1)].ravel()
    return np.bincount(blocks.block_of_row[rows], minlength=len(blocks)) > 0
