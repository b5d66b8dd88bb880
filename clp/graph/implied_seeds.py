"""Rewriting of links as the seeds that they imply, up to the names of the clusters."""

from dataclasses import replace

import numpy as np

from clp.graph.blocks import find_blocks
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, LabelConstraints
from clp.problem.definition import Problem

_MIN_ASSIGNED_FRACTION = 0.8  # of the linked rows
_MAX_ELIMINATION_ROUNDS = 30


def convert_links_to_seeds(problem: Problem) -> Problem:
    """Return `problem` with anonymous seeds in place of hard links, if those determine most linked rows' clusters.

    Blocks that are pairwise cannot-linked are in different clusters, which can be numbered arbitrarily. The answers
    of `clp ask` have this form, and a model learns more from them as seeds, which cannot be fitted in a wrong order.
    """
    links = problem.links
    is_hard_cannot_link = links.is_hard & ~links.is_must_link
    if problem.names or problem.max_outliers or not is_hard_cannot_link.any():
        return problem
    blocks = find_blocks(problem)
    edges = blocks.block_of_row[links.rows[is_hard_cannot_link]]
    edges = np.concatenate([edges, edges[:, ::-1]])
    clique = _find_greedy_clique(edges, blocks.row_counts.astype(np.int64), problem.k)
    cluster_of_block = np.full(len(blocks), -1)
    cluster_of_block[clique] = np.arange(len(clique))
    if len(clique) == problem.k:
        _assign_by_elimination(edges, cluster_of_block, problem.k)
    cluster_of_row = cluster_of_block[blocks.block_of_row]
    is_linked = np.bincount(links.rows.ravel(), minlength=problem.n_rows) > 0
    if np.mean(cluster_of_row[is_linked] >= 0) < _MIN_ASSIGNED_FRACTION:
        return problem
    seeded_rows = np.flatnonzero(cluster_of_row >= 0)
    seeds = LabelConstraints.from_arrays(seeded_rows, cluster_of_row[seeded_rows], True, HARD)
    clusters = cluster_of_row[links.rows]
    assigned_end_counts = (clusters >= 0).sum(axis=1)
    is_mixed = assigned_end_counts == 1
    labels = LabelConstraints.from_arrays(
        links.rows[is_mixed][clusters[is_mixed] < 0],
        clusters[is_mixed].max(axis=1),
        links.is_must_link[is_mixed],
        links.weights[is_mixed],
    )
    return replace(
        problem,
        links=links.select_constraints(assigned_end_counts == 0),
        label_constraints=seeds.concatenate_constraints(labels),
        names=tuple(map(str, range(len(clique)))),
    )


def _find_greedy_clique(edges: Int32Array, block_sizes: Int64Array, max_size: int) -> list[int]:
    """Return pairwise adjacent blocks, by decreasing degree plus size. `edges` lists both directions."""
    edges_of_block = RaggedArray.from_keys(edges[:, 0], len(block_sizes))
    priorities = edges_of_block.sizes + block_sizes
    candidates = np.flatnonzero(edges_of_block.sizes)
    clique: list[int] = []
    while len(candidates) and len(clique) < max_size:
        clique.append(int(candidates[priorities[candidates].argmax()]))
        candidates = np.intersect1d(candidates, edges[edges_of_block[clique[-1]], 1])
        candidates = candidates[candidates != clique[-1]]
    return clique


def _assign_by_elimination(edges: Int32Array, cluster_of_block: Int64Array, k: int) -> None:
    """Update `cluster_of_block` for each block, marked -1, that is adjacent to all but one of the `k` clusters."""
    for _ in range(_MAX_ELIMINATION_ROUNDS):
        edges = edges[cluster_of_block[edges[:, 0]] < 0]
        clusters = cluster_of_block[edges[:, 1]]
        keys = np.unique((edges[:, 0].astype(np.int64) * k + clusters)[clusters >= 0])
        blocks, excluded_clusters = np.divmod(keys, k)
        forced_blocks = np.flatnonzero(np.bincount(blocks) == k - 1)
        if not len(forced_blocks):
            return
        cluster_of_block[forced_blocks] = k * (k - 1) // 2 - np.bincount(blocks, excluded_clusters)[forced_blocks]
