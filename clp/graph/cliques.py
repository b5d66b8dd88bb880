"""Search for cliques of k + 1 blocks in the hard cannot-link graph."""

import numpy as np

from clp.graph.bipartite import compute_two_coloring
from clp.graph.contraction import Contraction
from clp.graph.k_core import compute_k_core
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.problem.constraints import HARD

# At effort 1, the search visits `_WORK_PER_EDGE` edges per edge of the k-core, within these bounds. One root block
# may use only a fraction of that, so that a dense region without a clique cannot starve the others.
_WORK_PER_EDGE = 16
_MIN_WORK = 100_000
_MAX_WORK = 8_000_000
_ROOT_WORK_DIVISOR = 16


def find_cliques(contraction: Contraction, effort: int = 1) -> Int32Array:
    """Return disjoint cliques of k + 1 blocks, shape (cliques, k + 1). The bounded search may miss some."""
    clique_size = contraction.k + 1
    neighbors = contraction.neighbors
    degrees = compute_k_core(contraction)
    core_size = np.count_nonzero(degrees)
    if not core_size:
        return np.empty((0, clique_size), np.int32)
    degree_sum = int(degrees.sum(dtype=np.int64))
    work = effort * min(max(_WORK_PER_EDGE * degree_sum, _MIN_WORK), _MAX_WORK + degree_sum)
    offsets = np.zeros(len(degrees) + 1, np.int64)
    successors = np.empty(degree_sum // 2, np.int32)
    _orient_edges(neighbors.offsets, neighbors.indices, contraction.edge_costs, degrees, offsets, successors)
    cliques = np.empty((core_size // clique_size + 1, clique_size), np.int32)
    depths = np.zeros(len(degrees), np.int32)
    clique_count = _search_cliques(offsets, successors, work, depths, np.empty(clique_size, np.int64), cliques)
    return cliques[:clique_count]


def has_coloring_obstruction(contraction: Contraction) -> bool:
    """Return whether the explicit edges have an odd cycle at k = 2, or else a clique that `find_cliques` finds."""
    return not compute_two_coloring(contraction)[1] if contraction.k == 2 else len(find_cliques(contraction)) > 0


def compute_maximal_clique_size(contraction: Contraction, clique: Int32Array) -> int:
    """Return the size of a maximal clique that contains `clique`, by greedy extension."""
    neighbors = contraction.neighbors

    def find_hard_neighbors(block: int) -> set[int]:
        costs = contraction.edge_costs[neighbors.offsets[block] : neighbors.offsets[block + 1]]
        return set(neighbors[block][costs == HARD].tolist())

    size = len(clique)
    common_neighbors = set.intersection(*map(find_hard_neighbors, clique.tolist()))
    while common_neighbors:
        size += 1
        common_neighbors &= find_hard_neighbors(min(common_neighbors))
    return size


@jit_kernel
def _orient_edges(
    offsets: Int64Array,
    neighbors: Int32Array,
    costs: Float64Array,
    degrees: Int32Array,
    successor_offsets: Int64Array,
    successors: Int32Array,
) -> None:
    """Direct each edge of the k-core away from its endpoint of lower degree, which bounds the out-degrees."""
    edge_count = 0
    for block in range(len(degrees)):
        degree = degrees[block]
        if degree > 0:
            for edge in range(offsets[block], offsets[block + 1]):
                neighbor = neighbors[edge]
                if costs[edge] == HARD and degrees[neighbor] + (neighbor > block) > degree:
                    successors[edge_count] = neighbor
                    edge_count += 1
        successor_offsets[block + 1] = edge_count


@jit_kernel
def _search_cliques(
    offsets: Int64Array, successors: Int32Array, work: int, depths: Int32Array, cursors: Int64Array, cliques: Int32Array
) -> int:
    """Fill `cliques` by depth-first search, and return their count.

    `depths[b]` counts the chosen blocks of which b is a successor; it is -1 once b is in a clique.
    """
    size = len(cursors)
    work_per_root = work // _ROOT_WORK_DIVISOR
    clique_count = 0
    for root in range(len(depths)):
        if work < 0:
            break
        if depths[root] < 0 or offsets[root + 1] - offsets[root] < size - 1:
            continue
        depth = 0
        block = root
        reserved_work = work - work_per_root
        is_complete = False
        while True:
            if block >= 0:
                cliques[clique_count, depth] = block
                candidate_count = 0
                for edge in range(offsets[block], offsets[block + 1]):
                    if depths[successors[edge]] == depth:
                        depths[successors[edge]] = depth + 1
                        candidate_count += 1
                work -= 1 + offsets[block + 1] - offsets[block]
                depth += 1
                is_complete = depth == size
                cursors[depth - 1] = offsets[block] if depth + candidate_count >= size else offsets[block + 1]
            parent = cliques[clique_count, depth - 1]
            block = -1
            while block < 0 and cursors[depth - 1] < offsets[parent + 1] and not is_complete and work > reserved_work:
                candidate = successors[cursors[depth - 1]]
                cursors[depth - 1] += 1
                if depths[candidate] == depth and offsets[candidate + 1] - offsets[candidate] >= size - depth - 1:
                    block = candidate
            if block < 0:
                for edge in range(offsets[parent], offsets[parent + 1]):
                    if depths[successors[edge]] == depth:
                        depths[successors[edge]] = depth - 1
                depth -= 1
                if depth == 0:
                    break
        if is_complete:
            for index in range(size):
                depths[cliques[clique_count, index]] = -1
            clique_count += 1
    return clique_count
