"""Shortest paths and spanning trees in a graph given as a list of edges."""

from dataclasses import dataclass

import numpy as np

from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.jit import jit_internal, jit_kernel
from clp.numerics.ragged_array import RaggedArray

# The searches of one call may visit `_BASE_WORK` edges, plus `_WORK_PER_EDGE` per edge of the graph.
_BASE_WORK = 400_000
_WORK_PER_EDGE = 8
_NO_PATH = np.iinfo(np.int32).max


@dataclass(frozen=True, slots=True, eq=False)
class BfsForest:
    """Breadth-first trees, in which the path from a vertex to its root is a shortest path."""

    order: Int32Array  # the reached vertices, each after its parent
    parents: Int32Array  # a root is its own parent; -1 if not reached

    def find_ancestors(self, vertices: Int32Array) -> Int32Array:
        """Return `vertices` and their ancestors, sorted as in `order`."""
        is_marked = np.zeros(len(self.parents), np.bool_)
        is_marked[vertices] = True
        _mark_ancestors(self.order, self.parents, is_marked)
        return self.order[is_marked[self.order]]


@dataclass(frozen=True, slots=True, eq=False)
class EdgeListGraph:
    """An undirected graph in which edge e joins `endpoints[2 * e]` and `endpoints[2 * e + 1]`."""

    endpoints: Int32Array
    half_edges: RaggedArray  # per vertex, its indices in `endpoints`; `h ^ 1` is the opposite of half-edge h

    @staticmethod
    def from_edges(edges: Int32Array, vertex_count: int) -> EdgeListGraph:
        endpoints = np.ascontiguousarray(edges, np.int32).ravel()
        return EdgeListGraph(endpoints, RaggedArray.from_keys(endpoints, vertex_count))

    def build_bfs_forest(self, roots: Int32Array) -> BfsForest:
        """Return a forest with a tree for each of `roots` that no earlier tree contains."""
        order = np.empty(len(self.half_edges), np.int32)
        parents = np.full(len(self.half_edges), -1, np.int32)
        reached_count = _search_breadth_first(
            self.half_edges.offsets, self.half_edges.indices, self.endpoints, np.array(roots, np.int32), order, parents
        )
        return BfsForest(order[:reached_count], parents)

    def find_disjoint_paths(self, pairs: Int32Array, tokens: Int32Array) -> tuple[Int64Array, RaggedArray]:
        """Connect as many `pairs` as the work limit allows, nearest first. Return their indices and path vertices.

        No two paths share an edge or one of their pairs' `tokens`, shape (pairs, 2). Each is a shortest path over
        the edges that earlier ones do not use. Time is linear in the graph size for any number of pairs.
        """
        pairs = np.array(pairs, np.int32)
        tokens = np.array(tokens, np.int32)
        shortest_lengths, _ = self._find_paths(pairs, tokens, is_disjoint=False)
        order = np.argsort(shortest_lengths, kind="stable")
        lengths, vertices = self._find_paths(pairs[order], tokens[order], is_disjoint=True)
        has_path = lengths < _NO_PATH
        return order[has_path], RaggedArray.from_sizes(lengths[has_path], vertices[: lengths[has_path].sum()])

    def _find_paths(self, pairs: Int32Array, tokens: Int32Array, is_disjoint: bool) -> tuple[Int32Array, Int32Array]:
        """Return each pair's path length in vertices, or `_NO_PATH`, and if `is_disjoint` the concatenated paths."""
        edge_count = len(self.endpoints) // 2
        lengths = np.full(len(pairs), _NO_PATH, np.int32)
        vertices = np.empty(edge_count + len(pairs), np.int32)
        is_edge_used = np.zeros(edge_count, np.bool_)
        is_token_used = np.zeros(tokens.max(initial=0) + 1, np.bool_)
        scratch = np.full((4, len(self.half_edges)), -1, np.int32)
        frontiers = np.empty((2, 4), np.int64)
        adjacency = self.half_edges.offsets, self.half_edges.indices, self.endpoints
        work = _BASE_WORK + _WORK_PER_EDGE * edge_count
        _connect_pairs(
            *adjacency,
            pairs,
            tokens,
            is_disjoint,
            work,
            is_edge_used,
            is_token_used,
            scratch,
            frontiers,
            lengths,
            vertices,
        )
        return lengths, vertices


@jit_kernel
def _search_breadth_first(
    offsets: Int64Array,
    half_edges: Int32Array,
    endpoints: Int32Array,
    roots: Int32Array,
    order: Int32Array,
    parents: Int32Array,
) -> int:
    """Fill `order` and `parents` of a `BfsForest`, and return the number of reached vertices."""
    head = tail = 0
    for root in roots:
        if parents[root] < 0:
            parents[root] = order[tail] = root
            tail += 1
        while head < tail:
            vertex = order[head]
            head += 1
            for entry in range(offsets[vertex], offsets[vertex + 1]):
                neighbor = endpoints[half_edges[entry] ^ 1]
                if parents[neighbor] < 0:
                    parents[neighbor], order[tail] = vertex, neighbor
                    tail += 1
    return tail


@jit_kernel
def _mark_ancestors(order: Int32Array, parents: Int32Array, is_marked: BoolArray) -> None:
    for index in range(len(order) - 1, -1, -1):
        if is_marked[order[index]]:
            is_marked[parents[order[index]]] = True


# Rows of the scratch array; the two sides' queues follow.
_VISIT_MARK, _PARENT_EDGE, _QUEUES = 0, 1, 2
# Columns of `frontiers`, which has a row for each side.
_HEAD, _TAIL, _DEGREE, _WORK = 0, 1, 2, 3


@jit_kernel
def _connect_pairs(
    offsets: Int64Array,
    half_edges: Int32Array,
    endpoints: Int32Array,
    pairs: Int32Array,
    tokens: Int32Array,
    is_disjoint: bool,
    work: int,
    is_edge_used: BoolArray,
    is_token_used: BoolArray,
    scratch: Int32Array,
    frontiers: Int64Array,
    lengths: Int32Array,
    vertices: Int32Array,
) -> None:
    """Write the shortest path of each of `pairs` to `lengths` and `vertices`, until `work` is exhausted."""
    path_start = 0
    for pair in range(len(pairs)):
        if work < 0:
            return
        if is_token_used[tokens[pair, 0]] or is_token_used[tokens[pair, 1]]:
            continue
        cursor = path_start + 1
        vertices[path_start] = pairs[pair, 0]
        if pairs[pair, 0] != pairs[pair, 1]:
            meeting_edge = _search_bidirectionally(
                offsets, half_edges, endpoints, pairs, pair, is_edge_used, scratch, frontiers
            )
            work -= frontiers[0, _WORK] + frontiers[1, _WORK]
            if meeting_edge < 0:
                continue
            is_edge_used[meeting_edge >> 1] = is_disjoint
            cursor = path_start
            for side in range(2):
                vertex = endpoints[meeting_edge ^ side]
                while True:
                    vertices[cursor] = vertex
                    cursor += 1
                    if vertex == pairs[pair, side]:
                        break
                    is_edge_used[scratch[_PARENT_EDGE, vertex] >> 1] = is_disjoint
                    vertex = endpoints[scratch[_PARENT_EDGE, vertex]]
                if side == 0:
                    for step in range((cursor - path_start) // 2):
                        left, right = path_start + step, cursor - 1 - step
                        vertices[left], vertices[right] = vertices[right], vertices[left]
        lengths[pair] = cursor - path_start
        if is_disjoint:
            is_token_used[tokens[pair, 0]] = is_token_used[tokens[pair, 1]] = True
            path_start = cursor


@jit_internal
def _search_bidirectionally(
    offsets: Int64Array,
    half_edges: Int32Array,
    endpoints: Int32Array,
    pairs: Int32Array,
    pair: int,
    is_edge_used: BoolArray,
    scratch: Int32Array,
    frontiers: Int64Array,
) -> int:
    """Search from both vertices of `pair`, expanding one level of the cheaper side at a time.

    Returns the first side's half of the edge where the searches meet, or -1 if there is no path.
    """
    for side in range(2):
        vertex = pairs[pair, side]
        scratch[_VISIT_MARK, vertex], scratch[_QUEUES + side, 0] = 2 * pair + side, vertex
        frontiers[side, _HEAD], frontiers[side, _TAIL], frontiers[side, _WORK] = 0, 1, 0
        frontiers[side, _DEGREE] = offsets[vertex + 1] - offsets[vertex]
    while frontiers[0, _DEGREE] > 0 and frontiers[1, _DEGREE] > 0:
        side = 0 if frontiers[0, _DEGREE] <= frontiers[1, _DEGREE] else 1
        head, tail, mark = frontiers[side, _HEAD], frontiers[side, _TAIL], 2 * pair + side
        frontiers[side, _HEAD], frontiers[side, _DEGREE] = tail, 0
        for index in range(head, tail):
            vertex = scratch[_QUEUES + side, index]
            for entry in range(offsets[vertex], offsets[vertex + 1]):
                frontiers[side, _WORK] += 1
                half_edge = half_edges[entry]
                neighbor = endpoints[half_edge ^ 1]
                if is_edge_used[half_edge >> 1] or scratch[_VISIT_MARK, neighbor] == mark:
                    continue
                if scratch[_VISIT_MARK, neighbor] == mark ^ 1:
                    return half_edge ^ side
                scratch[_VISIT_MARK, neighbor], scratch[_PARENT_EDGE, neighbor] = mark, half_edge
                scratch[_QUEUES + side, frontiers[side, _TAIL]] = neighbor
                frontiers[side, _TAIL] += 1
                frontiers[side, _DEGREE] += offsets[neighbor + 1] - offsets[neighbor]
    return -1
