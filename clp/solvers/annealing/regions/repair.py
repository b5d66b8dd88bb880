"""Making every cluster of a labeling connected, without regard to costs or to other constraints."""

import heapq
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csgraph

from clp.graph.edge_lists import label_components
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER
from clp.runtime.context import RunContext
from clp.solvers.annealing.regions.graph import RegionGraph

UNASSIGNED = -2
_MAX_ROUNDS = 40
_OWN_NODE_COST, _TIED_NODE_COST = 0.01, 8.0  # of entering a node, relative to a node of another cluster


def connect_clusters(
    graph: RegionGraph, labels: Int32Array, is_pinned: BoolArray, rng: np.random.Generator, context: RunContext
) -> Int32Array:
    """Return the block `labels`, changed so that each cluster has one component, as far as that succeeds.

    A cluster keeps its largest component. Another one is dissolved, or joined to it by a path if a seed or a must-link
    ties it to the cluster. A block with the label `UNASSIGNED` joins the nearest cluster, if it has a path to one.
    Only the hard graphs are connected, unless all are soft.
    """
    labels, block_of_node = labels.copy(), graph.block_of_node
    is_hard = graph.weights == HARD
    is_repaired = (is_hard | ~is_hard.any())[graph.graph_of_node]
    is_tied = (is_pinned | (graph.block_nodes.sizes > len(graph.weights)))[block_of_node]
    node_costs = np.where(is_tied, _TIED_NODE_COST, 1.0) * (1 + rng.random(len(block_of_node)))
    for remaining_rounds in range(_MAX_ROUNDS, -1, -1):
        component_of_node = label_components(graph.edges, labels[block_of_node])
        is_stray = _mark_stray_nodes(graph, labels, component_of_node) & is_repaired
        tied_components = np.unique(component_of_node[is_stray & is_tied])
        has_new_path = False
        if len(tied_components) and remaining_rounds > 1:
            members = RaggedArray.from_keys(component_of_node, int(component_of_node.max()) + 1)
            router = _Router(graph, labels, is_pinned, ~is_stray, node_costs)
            for component in rng.permutation(tied_components).tolist():
                has_new_path |= not context.is_expired and router.join_component(members[component])
        if has_new_path:
            continue
        is_dissolved = is_stray & ~np.isin(component_of_node, tied_components)
        flooded_labels = _flood_nodes(graph, labels, is_dissolved, is_repaired)
        if np.array_equal(flooded_labels, labels) or context.is_expired:
            return flooded_labels
        labels = flooded_labels
    return labels


def _mark_stray_nodes(graph: RegionGraph, labels: Int32Array, component_of_node: Int32Array) -> BoolArray:
    """Return which nodes are in a cluster, but outside its largest component."""
    sizes, node_labels = np.bincount(component_of_node), labels[graph.block_of_node]
    keys = np.empty(len(sizes), np.int64)
    keys[component_of_node] = node_labels.astype(np.int64) * len(graph.weights) + graph.graph_of_node
    order = np.lexsort((-sizes, keys))
    is_stray = np.zeros(len(sizes), np.bool_)
    is_stray[order[1:]] = np.diff(keys[order]) == 0
    return is_stray[component_of_node] & (node_labels >= 0)


def _flood_nodes(graph: RegionGraph, labels: Int32Array, is_dissolved: BoolArray, is_repaired: BoolArray) -> Int32Array:
    """Return `labels` with each dissolved or unassigned node in the nearest cluster that it has a path to."""
    node_labels = labels[graph.block_of_node]
    is_open = (is_dissolved | (node_labels == UNASSIGNED)) & is_repaired
    sources = np.flatnonzero(~is_open & (node_labels > OUTLIER))
    if not (is_open.any() and len(sources)):
        return labels
    matrix = graph.build_matrix(is_open[graph.neighbors.indices])
    nearest_sources = csgraph.dijkstra(matrix, True, sources, True, min_only=True)[2]
    nodes = np.flatnonzero(is_open & (nearest_sources >= 0))
    labels = labels.copy()
    labels[graph.block_of_node[nodes]] = node_labels[nearest_sources[nodes]]
    return labels


class _Router:
    """Routes paths as a circuit router does: a node costs more each time that a path takes it from another cluster."""

    def __init__(
        self, graph: RegionGraph, labels: Int32Array, is_pinned: BoolArray, is_main: BoolArray, costs: Float64Array
    ) -> None:
        """`labels`, per block, and `costs`, per node, are updated in place."""
        self._graph, self._labels, self._is_pinned, self._costs = graph, labels, is_pinned, costs
        self._main_labels = np.where(is_main, labels[graph.block_of_node], UNASSIGNED)

    def join_component(self, nodes: Int32Array) -> bool:
        """Extend the cluster of `nodes` by a cheapest path to its largest component. Return whether there is one."""
        blocks = self._graph.block_of_node
        cluster = int(self._labels[blocks[nodes[0]]])
        path = self._find_path(nodes[self._labels[blocks[nodes]] == cluster].tolist(), cluster)
        self._costs[path] *= 2
        self._labels[blocks[path]] = cluster
        self._main_labels[path] = cluster
        return len(path) > 0

    def _find_path(self, sources: Iterable[int], cluster: int) -> list[int]:
        """Return the nodes of a cheapest path by Dijkstra's algorithm, or none if seeds or the graph prevent one."""
        parents = dict.fromkeys(sources, -1)
        heap = [(0.0, node) for node in parents]
        while heap:
            distance, node = heapq.heappop(heap)
            for neighbor in self._graph.neighbors[node].tolist():
                block = self._graph.block_of_node[neighbor]
                is_own = self._labels[block] == cluster
                if neighbor in parents or (self._is_pinned[block] and not is_own):
                    continue
                if is_own and self._main_labels[neighbor] == cluster:
                    path = [node]
                    while parents[path[-1]] >= 0:
                        path.append(parents[path[-1]])
                    return path
                parents[neighbor] = node
                heapq.heappush(heap, (distance + (_OWN_NODE_COST if is_own else self._costs[neighbor]), neighbor))
        return []
