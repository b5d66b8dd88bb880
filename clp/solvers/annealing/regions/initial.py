"""A first solution whose clusters are connected. It need not satisfy the other constraints."""

import numpy as np

from clp.graph.edge_lists import label_components
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.problem.definition import OUTLIER, find_protected_rows
from clp.runtime.context import RunContext
from clp.solvers.annealing.regions.agglomeration import build_singleton_groups, merge_groups
from clp.solvers.annealing.regions.levels import Level
from clp.solvers.annealing.regions.repair import UNASSIGNED, connect_clusters

_ROUND_FRACTION = 0.15
_NOISE = 0.3
_ISLAND_OUTLIER_PROBABILITY = 0.75  # moves rarely turn a whole cluster into outliers


def build_connected_labels(
    level: Level, preferred_labels: Int32Array, rng: np.random.Generator, context: RunContext
) -> Int32Array:
    """Return a cluster per block, close to `preferred_labels`, in which a block may be `UNASSIGNED`.

    A cluster that no block prefers starts as a cluster of Ward's method on the graph.
    """
    blocks, labels = level.contraction.blocks, preferred_labels.copy()
    labels[blocks.anchors] = np.arange(len(blocks.anchors))
    if level.problem.max_outliers and not (labels == OUTLIER).any() and rng.random() < _ISLAND_OUTLIER_PROBABILITY:
        labels[_mark_small_islands(level)] = OUTLIER
    empty_clusters = np.setdiff1d(np.arange(level.formulation.k), labels[blocks.row_counts > 0])
    if len(empty_clusters) and (labels == UNASSIGNED).any():
        _fill_empty_clusters(level, labels, empty_clusters, rng)
    is_pinned = np.zeros(len(blocks), np.bool_)
    is_pinned[blocks.anchors] = True
    labels = connect_clusters(level.graph, labels, is_pinned, rng, context)
    labels[labels == UNASSIGNED] = 0  # islands without a cluster
    return labels


def _mark_small_islands(level: Level) -> BoolArray:
    """Return the blocks of the smallest components of the graph, as many as can be outliers together."""
    problem, blocks = level.problem, level.contraction.blocks
    island_of_block = label_components(level.graph.block_edges, np.zeros(len(blocks), np.int32))
    sizes = np.bincount(island_of_block, blocks.row_counts)
    sizes[island_of_block[np.append(blocks.block_of_row[find_protected_rows(problem)], blocks.anchors)]] = np.inf
    order = np.argsort(sizes, kind="stable")
    return np.isin(island_of_block, order[np.cumsum(sizes[order]) <= problem.max_outliers])


def _fill_empty_clusters(level: Level, labels: Int32Array, clusters: Int64Array, rng: np.random.Generator) -> None:
    """Give each of `clusters` the unassigned blocks of one group, preferring large groups without assigned blocks."""
    problem, formulation, row_counts = level.problem, level.formulation, level.contraction.blocks.row_counts
    edges, is_excluded = level.graph.block_edges, (row_counts == 0) | (labels == OUTLIER)
    excluded_count = int(np.count_nonzero(is_excluded))  # each remains a group of its own
    groups = build_singleton_groups(problem, level.contraction, formulation, edges[~is_excluded[edges].any(axis=1)])
    groups = merge_groups(groups, formulation.k + excluded_count, _ROUND_FRACTION, rng, _NOISE)
    if problem.cluster_cost and not len(formulation.linear_limits):
        min_count = int(np.count_nonzero(formulation.is_required)) + excluded_count
        groups = merge_groups(groups, min_count, _ROUND_FRACTION, rng, 1e-9, problem.cluster_cost)
    is_unassigned = labels == UNASSIGNED
    free_counts = np.bincount(groups.group_of_block, row_counts * is_unassigned)
    assigned_counts = np.bincount(groups.group_of_block, row_counts * ~is_unassigned)
    order = np.lexsort((-free_counts, assigned_counts, free_counts == 0))[: len(clusters)]
    cluster_of_group = np.full(len(groups), UNASSIGNED, np.int32)
    cluster_of_group[order] = clusters[: len(order)]
    labels[is_unassigned] = cluster_of_group[groups.group_of_block[is_unassigned]]


def find_preferred_labels(level: Level) -> Int32Array:
    """Return, per block, the cluster that its soft seeds favor most, or `UNASSIGNED`."""
    blocks, seeds = level.contraction.blocks, level.problem.label_constraints
    seeds = seeds.select_constraints(seeds.is_positive & ~seeds.is_hard)
    keys = blocks.block_of_row[seeds.rows].astype(np.int64) * level.formulation.k + seeds.clusters
    keys, key_of_seed = np.unique(keys, return_inverse=True)
    order = np.argsort(np.bincount(key_of_seed, seeds.weights), kind="stable")
    seeded_blocks, clusters = np.divmod(keys[order], level.formulation.k)
    labels = np.full(len(blocks), UNASSIGNED, np.int32)
    labels[seeded_blocks] = clusters  # the last assignment to a block, which has the highest weight, remains
    return labels
