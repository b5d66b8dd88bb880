"""Two-coloring of the hard cannot-link graph, which succeeds unless the graph has an odd cycle."""

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.problem.constraints import HARD


def compute_two_coloring(contraction: Contraction) -> tuple[Int32Array, bool]:
    """Return a color, 0 or 1, per block, and whether the coloring satisfies every hard edge. Linear time.

    Satisfied edges connect the endpoints of each violated edge, which therefore closes an odd cycle.
    """
    neighbors = contraction.neighbors
    colors = np.full(len(neighbors), -1, np.int32)
    queue = np.empty_like(colors)
    return colors, _color_breadth_first(neighbors.offsets, neighbors.indices, contraction.edge_costs, colors, queue)


@jit_kernel
def _color_breadth_first(
    offsets: Int64Array, neighbors: Int32Array, costs: Float64Array, colors: Int32Array, queue: Int32Array
) -> bool:
    head, tail = 0, 0
    is_bipartite = True
    for root in range(len(colors)):
        if colors[root] < 0:
            colors[root] = 0
            queue[tail] = root
            tail += 1
        while head < tail:
            block = queue[head]
            head += 1
            for edge in range(offsets[block], offsets[block + 1]):
                neighbor = neighbors[edge]
                if costs[edge] == HARD and colors[neighbor] < 0:
                    colors[neighbor] = 1 - colors[block]
                    queue[tail] = neighbor
                    tail += 1
                elif costs[edge] == HARD and colors[neighbor] == colors[block]:
                    is_bipartite = False
    return is_bipartite
