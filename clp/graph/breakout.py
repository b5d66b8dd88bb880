"""Breakout local search, which locates the subgraphs that are hard to k-color."""

import numpy as np

from clp.graph.paths import EdgeListGraph
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_internal, jit_kernel
from clp.runtime.context import RunContext

_ROUND_COUNT = 40
_WORK_PER_EDGE = 200  # edge visits in one round
_MAX_WORK = 8_000_000


def compute_breakout_scores(edges: Int32Array, vertex_count: int, k: int, context: RunContext) -> Float64Array | None:
    """Return a score per vertex, highest where no k-coloring seems to exist, or None if a coloring is found.

    In the breakout method, a violated edge gains weight whenever no move at its endpoints improves the cost. Weights
    decay between rounds, so that only persistent violations score high.
    """
    graph = EdgeListGraph.from_edges(edges, vertex_count)
    rng = np.random.default_rng(context.seed)
    colors = rng.integers(k, size=vertex_count, dtype=np.int32)
    weights = np.ones(len(edges))
    scores = np.zeros(len(edges))
    violated_edges = np.empty(len(edges), np.int32)
    slot_of_edge = np.empty(len(edges), np.int32)
    adjacency = graph.half_edges.offsets, graph.half_edges.indices, graph.endpoints
    work = min(_WORK_PER_EDGE * len(edges), _MAX_WORK)
    for _ in range(_ROUND_COUNT):
        if context.is_expired:
            break
        draws = rng.integers(2**31, size=work // (k + 4 * len(edges) // vertex_count) + 1, dtype=np.int32)
        if not _run_breakout_round(*adjacency, colors, weights, violated_edges, slot_of_edge, np.empty(k), draws, work):
            return None
        scores = 0.8 * scores + (weights - 1)
        weights = 1 + np.floor((weights - 1) / 2)
    return np.bincount(graph.endpoints, scores.repeat(2), vertex_count).astype(np.float64)


@jit_kernel
def _run_breakout_round(
    offsets: Int64Array,
    half_edges: Int32Array,
    endpoints: Int32Array,
    colors: Int32Array,
    weights: Float64Array,
    violated_edges: Int32Array,
    slot_of_edge: Int32Array,
    costs: Float64Array,
    draws: Int32Array,
    work: int,
) -> int:
    """Try to repair one violated edge for each of `draws`, and return the count of edges still violated."""
    violated_count = 0
    k = len(costs)
    for edge in range(len(weights)):
        if colors[endpoints[2 * edge]] == colors[endpoints[2 * edge + 1]]:
            violated_edges[violated_count], slot_of_edge[edge] = edge, violated_count
            violated_count += 1
    for draw in draws:
        if violated_count == 0 or work < 0:
            break
        edge = violated_edges[draw % violated_count]
        best_gain, best_vertex, best_color = -1.0, -1, -1
        for side in range(2):
            vertex = endpoints[2 * edge + (side ^ (draw >> 30))]
            work -= k + offsets[vertex + 1] - offsets[vertex]
            _compute_color_costs(offsets, half_edges, endpoints, colors, weights, vertex, costs)
            for step in range(k):
                color = (step + (draw >> 16)) % k
                if color != colors[vertex] and costs[colors[vertex]] - costs[color] > best_gain:
                    best_gain, best_vertex, best_color = costs[colors[vertex]] - costs[color], vertex, color
        if best_gain <= 0:
            weights[edge] += 1
        if best_gain < 0:
            continue
        for entry in range(offsets[best_vertex], offsets[best_vertex + 1]):
            neighbor = endpoints[half_edges[entry] ^ 1]
            incident_edge = half_edges[entry] >> 1
            if colors[neighbor] == colors[best_vertex]:
                violated_count -= 1
                violated_edges[slot_of_edge[incident_edge]] = violated_edges[violated_count]
                slot_of_edge[violated_edges[violated_count]] = slot_of_edge[incident_edge]
            elif colors[neighbor] == best_color:
                violated_edges[violated_count], slot_of_edge[incident_edge] = incident_edge, violated_count
                violated_count += 1
        colors[best_vertex] = best_color
    return violated_count


@jit_internal
def _compute_color_costs(
    offsets: Int64Array,
    half_edges: Int32Array,
    endpoints: Int32Array,
    colors: Int32Array,
    weights: Float64Array,
    vertex: int,
    costs: Float64Array,
) -> None:
    """Set `costs[c]` to the weight of the edges that would be violated if `vertex` had color c."""
    for color in range(len(costs)):
        costs[color] = 0.0
    for entry in range(offsets[vertex], offsets[vertex + 1]):
        costs[colors[endpoints[half_edges[entry] ^ 1]]] += weights[half_edges[entry] >> 1]
