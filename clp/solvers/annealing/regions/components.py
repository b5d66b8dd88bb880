"""The number of connected components of each cluster, maintained under moves that can be reverted."""

from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal, jit_shared, to_int64
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.solvers.annealing.partition import Partition, add_work, get_member
from clp.solvers.annealing.regions.graph import RegionGraph

HARD_COMPONENT_COST = 1e200  # finite, so that a change of 0 costs 0
_HARD_VIOLATION = 10.0  # of a further component, in misplaced rows
_UNDECIDED = -1


class Components(NamedTuple):
    """One worker's counts. The node labels may be ahead of the partition, or behind it, until a move ends."""

    is_hard: BoolArray  # per graph
    costs: Float64Array  # per graph, of each component of a cluster beyond the first
    graph_of_node: Int32Array
    block_of_node: Int32Array
    block_offsets: Int64Array  # into `block_nodes`
    block_nodes: Int32Array
    offsets: Int64Array  # per node, into `neighbors`
    neighbors: Int32Array
    node_labels: Int32Array
    counts: Int64Array  # (k + 1, graphs); 0 for `OUTLIER`
    # What the current move has changed.
    excess_changes: Int64Array  # per graph, in components beyond the first
    count_journal: Int32Array  # (entries, 3): a cluster, a graph and the previous count
    node_journal: Int32Array
    journal_lengths: Int64Array  # of the two journals
    # The breadth-first search. The stamp of a visited node is `first_stamp` plus the index of its source.
    stamps: Int64Array
    first_stamp: Int64Array
    queue: Int32Array
    source_parents: Int64Array  # a disjoint-set forest of the sources that have met
    frontier_sizes: Int64Array  # per root of that forest, its queued nodes
    cut_nodes: Int32Array  # the nodes that the last removal separated from the rest of their component
    cut_count: Int64Array


def build_components(graph: RegionGraph, k: int, unit: float) -> Components:
    """Return the counts for a partition that has all blocks in the cluster `OUTLIER`."""
    node_count, graph_count, is_hard = len(graph.block_of_node), len(graph.weights), graph.weights == HARD
    max_degree = int(graph.neighbors.sizes.max())
    return Components(
        is_hard=is_hard,
        costs=np.where(is_hard, HARD_COMPONENT_COST, unit * np.where(is_hard, 0.0, graph.weights)),
        graph_of_node=graph.graph_of_node,
        block_of_node=graph.block_of_node,
        block_offsets=graph.block_nodes.offsets,
        block_nodes=graph.block_nodes.indices,
        offsets=graph.neighbors.offsets,
        neighbors=graph.neighbors.indices,
        node_labels=np.full(node_count, OUTLIER, np.int32),
        counts=np.zeros((k + 1, graph_count), np.int64),
        excess_changes=np.zeros(graph_count, np.int64),
        count_journal=np.zeros((4 * node_count + 8 * graph_count, 3), np.int32),
        node_journal=np.zeros(2 * node_count, np.int32),
        journal_lengths=np.zeros(2, np.int64),
        stamps=np.zeros(node_count, np.int64),
        first_stamp=np.ones(1, np.int64),
        queue=np.zeros(node_count, np.int32),
        source_parents=np.zeros(max_degree + 1, np.int64),
        frontier_sizes=np.zeros(max_degree + 1, np.int64),
        cut_nodes=np.zeros(node_count, np.int32),
        cut_count=np.zeros(1, np.int64),
    )


@jit_inline
def _set_count(components: Components, cluster: int, graph: int, count: int) -> None:
    previous_count, length = components.counts[cluster, graph], components.journal_lengths[0]
    if count != previous_count:
        journal = components.count_journal
        journal[length, 0], journal[length, 1], journal[length, 2] = cluster, graph, previous_count
        components.journal_lengths[0] = length + 1
        components.excess_changes[graph] += max(count - 1, 0) - max(previous_count - 1, 0)
        components.counts[cluster, graph] = count


@jit_inline
def _set_node_label(components: Components, node: int, cluster: int) -> None:
    components.node_journal[components.journal_lengths[1]] = node
    components.journal_lengths[1] += 1
    components.node_labels[node] = cluster


@jit_inline
def _start_search(components: Components) -> int:
    """Return the first stamp of a search in which no node is visited yet."""
    components.first_stamp[0] += len(components.source_parents)
    return components.first_stamp[0]


@jit_inline
def _find_source(components: Components, source: int) -> int:
    parents = components.source_parents
    while parents[source] != source:
        parents[source] = parents[parents[source]]
        source = parents[source]
    return source


@jit_shared
def _count_adjacent_components(
    components: Components, partition: Partition, node: int, cluster: int, max_visits: int
) -> int:
    """Return how many components of `cluster` have a neighbor of `node`, which is outside it, or `_UNDECIDED`.

    Searches from all those neighbors at once, until at most one search can continue or `max_visits` further nodes are
    visited. Lists the nodes of the other components in `cut_nodes`.
    """
    offsets, neighbors, labels = components.offsets, components.neighbors, components.node_labels
    stamps, queue, frontier_sizes = components.stamps, components.queue, components.frontier_sizes
    first_stamp, head, tail, edge_count = _start_search(components), 0, 0, 0
    for entry in range(offsets[node], offsets[node + 1]):
        if labels[neighbors[entry]] == cluster:
            queue[tail], stamps[neighbors[entry]] = neighbors[entry], first_stamp + tail
            components.source_parents[tail], frontier_sizes[tail] = tail, 1
            tail += 1
    count, active_count, max_tail = tail, tail, tail + max_visits
    while active_count > 1 and tail <= max_tail:
        current = queue[head]
        source = _find_source(components, stamps[current] - first_stamp)
        head += 1
        edge_count += offsets[current + 1] - offsets[current]
        for entry in range(offsets[current], offsets[current + 1]):
            neighbor = neighbors[entry]
            if labels[neighbor] != cluster:
                continue
            if stamps[neighbor] < first_stamp:
                queue[tail], stamps[neighbor] = neighbor, first_stamp + source
                frontier_sizes[source] += 1
                tail += 1
                continue
            other = _find_source(components, stamps[neighbor] - first_stamp)
            if other != source:
                components.source_parents[other] = source
                frontier_sizes[source] += frontier_sizes[other]
                count, active_count = count - 1, active_count - 1
        frontier_sizes[source] -= 1
        active_count -= frontier_sizes[source] == 0
    add_work(partition, 40 + 7 * edge_count)
    if active_count > 1:
        return _UNDECIDED
    cut_count = 0
    for index in range(tail if count > 1 else 0):
        if frontier_sizes[_find_source(components, stamps[queue[index]] - first_stamp)] == 0:
            components.cut_nodes[cut_count] = queue[index]
            cut_count += 1
    components.cut_count[0] = cut_count
    return count


@jit_inline
def _is_adjacent(components: Components, node: int, cluster: int) -> bool:
    for entry in range(components.offsets[node], components.offsets[node + 1]):
        if components.node_labels[components.neighbors[entry]] == cluster:
            return True
    return False


@jit_shared
def relabel_block(components: Components, partition: Partition, block: int, target: int, max_visits: int) -> bool:
    """Move the nodes of `block` to `target`, and update the counts and `cut_nodes`.

    Returns False if a search visits more than `max_visits` nodes; the move must then be reverted.
    """
    for entry in range(components.block_offsets[block], components.block_offsets[block + 1]):
        node = to_int64(components.block_nodes[entry])
        source, graph = to_int64(components.node_labels[node]), to_int64(components.graph_of_node[node])
        if source == target:
            continue
        if components.journal_lengths[1] == len(components.node_journal):
            return False
        if target != OUTLIER:
            if components.counts[target, graph] > 1:
                joined_count = _count_adjacent_components(components, partition, node, target, max_visits)
            else:
                joined_count = to_int64(_is_adjacent(components, node, target))
            if joined_count == _UNDECIDED:
                return False
            _set_count(components, target, graph, components.counts[target, graph] + 1 - joined_count)
        _set_node_label(components, node, target)
        components.cut_count[0] = 0
        add_work(partition, 30)
        if source != OUTLIER:
            part_count = _count_adjacent_components(components, partition, node, source, max_visits)
            if part_count == _UNDECIDED:
                return False
            _set_count(components, source, graph, components.counts[source, graph] - 1 + part_count)
    return True


@jit_internal
def copy_block_label(components: Components, partition: Partition, block: int) -> None:
    """Give the nodes of `block` its label in `partition`. Both clusters then need `recount_components`."""
    for entry in range(components.block_offsets[block], components.block_offsets[block + 1]):
        node = to_int64(components.block_nodes[entry])
        if components.node_labels[node] != partition.labels[block]:
            _set_node_label(components, node, to_int64(partition.labels[block]))


@jit_shared
def recount_components(components: Components, partition: Partition, cluster: int) -> None:
    """Count the components of `cluster` anew, in time linear in its size. The node labels must match `partition`."""
    offsets, stamps, queue = components.offsets, components.stamps, components.queue
    for graph in range(len(components.costs) if cluster != OUTLIER else 0):
        first_stamp, count, head, tail = _start_search(components), 0, 0, 0
        for index in range(partition.member_counts[cluster]):
            block = get_member(partition, cluster, index)
            for block_entry in range(components.block_offsets[block], components.block_offsets[block + 1]):
                root = components.block_nodes[block_entry]
                if stamps[root] >= first_stamp or components.graph_of_node[root] != graph:
                    continue
                queue[tail], stamps[root] = root, first_stamp
                count, tail = count + 1, tail + 1
                while head < tail:
                    add_work(partition, 5 * (offsets[queue[head] + 1] - offsets[queue[head]]))
                    for entry in range(offsets[queue[head]], offsets[queue[head] + 1]):
                        neighbor = components.neighbors[entry]
                        if components.node_labels[neighbor] == cluster and stamps[neighbor] < first_stamp:
                            queue[tail], stamps[neighbor] = neighbor, first_stamp
                            tail += 1
                    head += 1
        _set_count(components, cluster, graph, to_int64(count))


@jit_inline
def compute_component_delta(components: Components) -> float:
    """Return the cost of the components that the current move has added, less those that it has removed."""
    delta = 0.0
    for graph in range(len(components.costs)):
        delta += components.costs[graph] * components.excess_changes[graph]
    return delta


@jit_inline
def bound_component_gain(components: Components, cluster: int, max_count: int) -> float:
    """Return the most that `cluster` can save by losing up to `max_count` components in each graph."""
    gain = 0.0
    for graph in range(len(components.costs)):
        gain += components.costs[graph] * min(max(components.counts[cluster, graph] - 1, 0), max_count)
    return gain


@jit_inline
def commit_components(components: Components) -> None:
    """End the current move."""
    components.journal_lengths[0] = components.journal_lengths[1] = 0
    for graph in range(len(components.costs)):
        components.excess_changes[graph] = 0


@jit_internal
def revert_components(components: Components, partition: Partition) -> None:
    """Undo the current move, which `partition` must not contain."""
    journal = components.count_journal
    for index in range(components.journal_lengths[0] - 1, -1, -1):
        components.counts[journal[index, 0], journal[index, 1]] = journal[index, 2]
    for index in range(components.journal_lengths[1]):
        node = components.node_journal[index]
        components.node_labels[node] = partition.labels[components.block_of_node[node]]
    commit_components(components)


@jit_internal
def measure_components(components: Components, partition: Partition) -> tuple[float, float]:
    """Return the cost and the hard violation of all clusters, and mark those with a violation."""
    cost = violation = 0.0
    for cluster in range(partition.k):
        for graph in range(len(components.costs)):
            excess = max(components.counts[cluster, graph] - 1, 0)
            if not components.is_hard[graph]:
                cost += components.costs[graph] * excess
            elif excess:
                violation += _HARD_VIOLATION * excess
                partition.is_violated[cluster] = True
    return cost, violation
