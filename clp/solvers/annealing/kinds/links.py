"""Edges between blocks that cost when both ends share a cluster. Soft and hard edges are two instances of `Links`."""

import math
from typing import NamedTuple

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work
from clp.solvers.annealing.penalties import adapt_weight

_MIN_TABLE_DEGREE = 12  # below this mean degree, scanning a block's edges is as fast as maintaining the table
_SMALL_TABLE_CELLS = 1 << 22
_CELLS_PER_EDGE = 4


class Links(NamedTuple):
    is_used: bool
    offsets: Int64Array  # per block, into `neighbors`
    neighbors: Int32Array  # ascending within a block if there is a `table` but no `matrix`
    costs: Float64Array  # per entry of `neighbors`; 1 for a hard edge
    table: Float64Array  # (k + 1, blocks + 1): the cost of a block's edges into a cluster; empty if they are scanned
    matrix: Float64Array  # (blocks, blocks): the edge costs, if there is a `table` and the graph is dense; else empty
    cluster_costs: Float64Array  # per cluster, the cost of the edges inside it
    penalty_weights: Float64Array  # per cluster, for hard edges


def build_links(contraction: Contraction, k: int, unit: float, is_hard: bool) -> Links:
    """Return the hard edges of `contraction`, or its soft edges with their weights multiplied by `unit`."""
    is_selected = (contraction.edge_costs == HARD) == is_hard
    offsets = np.append(0, np.cumsum(is_selected))[contraction.neighbors.offsets]
    neighbors, block_count = contraction.neighbors.indices[is_selected], len(contraction.blocks)
    costs = np.ones(len(neighbors)) if is_hard else unit * contraction.edge_costs[is_selected]
    max_cells = max(_SMALL_TABLE_CELLS, _CELLS_PER_EDGE * len(neighbors))
    table = matrix = np.zeros((0, 0))
    if len(neighbors) >= _MIN_TABLE_DEGREE * block_count and k * block_count <= max_cells:
        table, sources = np.zeros((k + 1, block_count + 1)), np.repeat(np.arange(block_count), np.diff(offsets))
        if block_count**2 <= _CELLS_PER_EDGE * len(neighbors):
            matrix = np.zeros((block_count, block_count))
            matrix[sources, neighbors] = costs
        else:
            order = np.argsort(sources * block_count + neighbors, kind="stable")
            neighbors, costs = neighbors[order], costs[order]
    return Links(bool(len(neighbors)), offsets, neighbors, costs, table, matrix, np.zeros(k + 1), np.ones(k + 1))


@jit_internal
def _scan_edges(links: Links, partition: Partition, block: int, cluster: int, excluded: int) -> float:
    """Return the cost of the edges from `block` to the members of `cluster` other than the block `excluded`."""
    if block == NO_BLOCK:
        return 0.0
    cost, entry, end = 0.0, links.offsets[block], links.offsets[block + 1]
    add_work(partition, 8 + 2 * (end - entry))
    while entry < end:
        neighbor = links.neighbors[entry]
        cost += links.costs[entry] * ((partition.labels[neighbor] == cluster) & (neighbor != excluded))
        entry += 1
    return cost


@jit_internal
def _find_edge_cost(links: Links, partition: Partition, block: int, other: int) -> float:
    """Return the cost of the edge between two blocks, or 0."""
    if len(links.matrix):
        add_work(partition, 10)
        return links.matrix[block, other]
    low, high = links.offsets[block], links.offsets[block + 1]
    add_work(partition, 40)
    while low < high:
        middle = (low + high) >> 1
        if links.neighbors[middle] < other:
            low = middle + 1
        else:
            high = middle
    return links.costs[low] if low < links.offsets[block + 1] and links.neighbors[low] == other else 0.0


@jit_inline
def compute_link_cost(links: Links, partition: Partition, cluster: int, entering: int, leaving: int) -> float:
    """Return the change in the cost of the soft edges, or in the number of violated hard edges."""
    if len(links.table) == 0:
        added = _scan_edges(links, partition, entering, cluster, leaving)
        return added - _scan_edges(links, partition, leaving, cluster, leaving)
    cost = links.table[cluster, entering] - links.table[cluster, leaving]
    if entering != NO_BLOCK and leaving != NO_BLOCK:
        cost -= _find_edge_cost(links, partition, entering, leaving)
    return cost


@jit_internal
def apply_link_move(links: Links, partition: Partition, block: int, source: int, target: int) -> None:
    no_block = to_int64(NO_BLOCK)
    if source != OUTLIER:
        links.cluster_costs[source] += compute_link_cost(links, partition, source, no_block, block)
    if target != OUTLIER:
        links.cluster_costs[target] += compute_link_cost(links, partition, target, block, no_block)
    table, matrix, neighbors, costs = links.table, links.matrix, links.neighbors, links.costs
    if len(matrix):
        for other in range(len(matrix)):
            table[source, other] -= matrix[block, other]
        for other in range(len(matrix)):
            table[target, other] += matrix[block, other]
        add_work(partition, len(matrix) // 2)
    elif len(table):
        for entry in range(np.uint64(links.offsets[block]), np.uint64(links.offsets[block + 1])):
            neighbor, cost = np.uint32(neighbors[entry]), costs[entry]
            table[source, neighbor] -= cost
            table[target, neighbor] += cost
        add_work(partition, 3 * (links.offsets[block + 1] - links.offsets[block]) // 2)


@jit_internal
def measure_links(links: Links, partition: Partition, is_hard: bool) -> float:
    """Return the cost of the soft edges, or the number of violated hard edges."""
    total = 0.0
    for cluster in range(partition.k):
        total += links.cluster_costs[cluster]
        if is_hard:
            is_violated = links.cluster_costs[cluster] > 0
            links.penalty_weights[cluster] = adapt_weight(
                partition, links.penalty_weights[cluster], cluster, is_violated
            )
    return total


@jit_inline
def find_cheapest_cluster(links: Links, partition: Partition, block: int) -> tuple[int, float]:
    """Return the other open cluster to which the edges of `block` cost least, and that cost. Needs the `table`."""
    source, best_cluster, best_cost = partition.labels[block], to_int64(partition.labels[block]), math.inf
    for index in range(partition.open_count[0]):
        cluster = to_int64(partition.cluster_order[index])
        cost = links.table[cluster, block] if cluster != source else math.inf
        if cost < best_cost:
            best_cluster, best_cost = cluster, cost
    add_work(partition, 2 * partition.open_count[0])
    return best_cluster, best_cost
