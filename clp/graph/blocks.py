"""Blocks: the connected components of the hard must-link graph.

The graph's nodes are the rows, then one *anchor* per cluster name. A seed is a link to an anchor and anchors
are cannot-linked, so later stages need no special case for names.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, PointArray
from clp.numerics.group_means import compute_group_means
from clp.numerics.jit import jit_internal, jit_kernel
from clp.problem.constraints import HARD, GroupConstraints, Links
from clp.problem.definition import OUTLIER, Problem, build_anchor_links


@dataclass(frozen=True, slots=True, eq=False)
class Blocks:
    """Blocks are numbered by their first node, so those without rows (isolated anchors) come last."""

    block_of_row: Int32Array
    anchors: Int32Array  # the block of each name
    row_counts: Float64Array  # rows per block

    def __len__(self) -> int:
        return len(self.row_counts)

    @property
    def block_of_node(self) -> Int32Array:
        return np.concatenate([self.block_of_row, self.anchors])

    def compute_means(self, points: PointArray) -> Float64Array:
        """Return the mean of each block's rows, shape (blocks, dimensions); zero for a block without rows."""
        return compute_group_means(points, self.block_of_row, len(self))

    def expand_labels(self, block_labels: Int32Array, k: int) -> Int32Array:
        """Return row labels from `block_labels`, renumbered so that anchor c is in cluster c."""
        anchor_clusters = block_labels[self.anchors]
        order = np.concatenate([anchor_clusters, np.setdiff1d(np.arange(k), anchor_clusters)])
        return np.argsort(order).astype(np.int32)[block_labels][self.block_of_row]

    def contract_labels(self, labels: Int32Array) -> Int32Array:
        """Return a cluster per block from row `labels` that split no block. The inverse of `expand_labels`."""
        block_labels = np.empty(len(self), np.int32)
        block_labels[self.block_of_row] = labels
        block_labels[self.anchors] = np.arange(len(self.anchors))
        return block_labels


def list_spanning_pairs(groups: GroupConstraints) -> Int32Array:
    """Return linearly many pairs of the hard `same` `groups` that have the same connected components."""
    if groups.spanning_pairs is not None:
        return groups.spanning_pairs
    sets = groups.sets
    return np.column_stack([sets.indices[sets.offsets[sets.set_indices]], sets.indices])


def find_blocks(problem: Problem) -> Blocks:
    """Return the components under hard must-links, `same` rules and seeds. Near-linear in rows plus links."""
    spanning_links = [
        Links.from_arrays(list_spanning_pairs(groups))
        for groups in problem.group_constraints
        if groups.is_hard and groups.is_must_link
    ]
    node_count = problem.n_rows + len(problem.names)
    block_of_node = find_components(node_count, [problem.links, build_anchor_links(problem), *spanning_links])
    block_of_row = block_of_node[: problem.n_rows]
    row_counts = np.bincount(block_of_row, minlength=block_of_node.max(initial=-1) + 1).astype(np.float64)
    return Blocks(block_of_row, block_of_node[problem.n_rows :], row_counts)


def find_components(node_count: int, link_sets: Iterable[Links]) -> Int32Array:
    """Return each node's component under the hard must-links of `link_sets`, numbered by first appearance."""
    parents = np.arange(node_count, dtype=np.int32)
    for links in link_sets:
        _union_must_links(links.rows, links.is_must_link, links.weights, parents)
    _number_roots(parents)
    return parents


@jit_internal
def _find_root(parents: Int32Array, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = parents[node]
    return node


@jit_kernel
def _union_must_links(pairs: Int32Array, is_must_link: BoolArray, weights: Float64Array, parents: Int32Array) -> None:
    for link in range(len(pairs)):
        if is_must_link[link] and weights[link] == HARD:
            first, second = _find_root(parents, pairs[link, 0]), _find_root(parents, pairs[link, 1])
            parents[max(first, second)] = min(first, second)


@jit_kernel
def _number_roots(parents: Int32Array) -> int:
    """Replace `parents`, where `parents[i] <= i`, with block indices, and return the block count."""
    count = 0
    for node in range(len(parents)):
        if parents[node] == node:
            parents[node] = count
            count += 1
        else:
            parents[node] = parents[parents[node]]
    return count


def expand_labels_with_outliers(blocks: Blocks, labels: Int32Array, k: int) -> Int32Array:
    """Return `blocks.expand_labels(labels, k)`, preserving the label `OUTLIER`."""
    return np.where(labels[blocks.block_of_row] == OUTLIER, OUTLIER, blocks.expand_labels(labels, k)).astype(np.int32)
