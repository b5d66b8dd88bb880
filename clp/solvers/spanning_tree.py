"""Minimum spanning trees over components of rows, by Borůvka's algorithm on a k-d tree or a distance matrix."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import find_blocks
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.numerics.kd_tree import LEAF_SIZE, MAX_TREE_DEPTH, KdForest, build_kd_forest
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.simd import (
    SIMD_WIDTH,
    broadcast_scalar,
    compare_less_equal,
    count_trailing_zeros,
    load_vector,
    reduce_minimum,
    select_where_less,
)
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.embedding import build_pairwise_distances

_MIXED_COMPONENTS = -1
_MIN_VISITS_PER_ROW = 2 * LEAF_SIZE
_VISITS_PER_SCAN = 8
_MIN_PARALLEL_LEAVES = 500
_PART_COUNT = 2  # fixed, so that the result does not depend on the thread count
_MAX_VISITS_PER_CALL = 5_000_000  # a kernel returns after this many, so that Python can check the deadline


@dataclass(frozen=True, slots=True, eq=False)
class SortedEdges:
    """Pairs of rows in ascending order of length."""

    rows: Int32Array  # (n_edges, 2)
    lengths: Float64Array

    def __getitem__(self, index: slice) -> SortedEdges:
        return SortedEdges(self.rows[index], self.lengths[index])


class _BoruvkaRound(NamedTuple):
    """The state of one round. Rows are indexed in search order, which is the k-d tree's order if there is one."""

    component_of_row: Int32Array
    lower_bounds: Float64Array  # per row, on the distance to any other component
    edge_lengths: Float64Array  # per component, of its shortest outgoing edge so far
    edges: Int32Array  # (n_components, 2): that edge, with the component's own row first


class SpanningTreeBuilder:
    """Builds spanning trees over the rows of one problem, and deducts the work from a budget."""

    def __init__(self, problem: Problem, budget: WorkBudget) -> None:
        self._distances = build_pairwise_distances(problem)
        self._budget = budget
        self._row_order = np.arange(problem.n_rows, dtype=np.int32)
        if problem.distances is None:
            self._forest = build_kd_forest(problem.points, RaggedArray.from_arrays([self._row_order]))
            self._row_order = self._forest.rows
            # The coordinates and then the components, padded so that a vector may start at any row.
            self._columns = np.full((problem.points.shape[1] + 1, problem.n_rows + SIMD_WIDTH), math.inf)
            self._columns[:-1, : problem.n_rows] = self._forest.points.T
            leaves = np.flatnonzero(self._forest.children[: self._forest.roots[1]] == 0)
            leaves = leaves[np.argsort(self._forest.row_ranges[leaves, 0])]
            self._leaf_parts = np.array_split(leaves, 1 if len(leaves) < _MIN_PARALLEL_LEAVES else _PART_COUNT)

    def connect_components(self, component_of_row: Int32Array, round_work: float) -> tuple[SortedEdges, bool] | None:
        """Return edges that connect all components, and whether they are proven to be a minimum spanning tree.

        The nearest-neighbor searches of each round are truncated to about `round_work` in total.
        Returns None if the context expires.
        """
        component_of_row = component_of_row[self._row_order]
        row_count = len(component_of_row)
        lower_bounds = np.zeros(row_count)
        edge_batches = [np.empty((0, 2), np.int32)]
        length_batches = [np.empty(0)]
        is_minimum = True
        while (component_count := int(component_of_row.max()) + 1) > 1:
            lengths = np.full(component_count, math.inf)
            edges = np.zeros((component_count, 2), np.int32)
            sizes = np.bincount(component_of_row)
            largest_component = sizes.argmax()
            lengths[largest_component] = 0  # the other components connect to it, so its rows need no search
            max_visits = round_work / WORK_PER_STEP / self._distances.steps_per_distance / (row_count - sizes.max())
            state = _BoruvkaRound(component_of_row, lower_bounds, lengths, edges)
            is_minimum &= self._find_outgoing_edges(state, max(max_visits, _MIN_VISITS_PER_ROW))
            if self._budget.context.is_expired:
                return None

            sources = np.arange(component_count)
            targets = component_of_row[edges[:, 1]]
            targets[largest_component] = largest_component
            # If two components select each other, only the shorter edge is added; the lower index breaks a tie.
            is_mutual = targets[targets] == sources
            is_shorter = (lengths < lengths[targets]) | (lengths == lengths[targets]) & (sources < targets)
            is_added = ~is_mutual | is_shorter
            edge_batches.append(self._row_order[edges[is_added]])
            length_batches.append(lengths[is_added])
            links = Links.from_arrays(np.column_stack([sources, targets]))
            merged_components = find_blocks(Problem(np.empty((component_count, 0)), 1, links=links))
            component_of_row = merged_components.block_of_row[component_of_row]
        tree_lengths = np.concatenate(length_batches)
        order = np.argsort(tree_lengths, kind="stable")
        return SortedEdges(np.concatenate(edge_batches)[order], tree_lengths[order]), is_minimum

    def _find_outgoing_edges(self, state: _BoruvkaRound, max_visits: float) -> bool:
        """Store each component's shortest outgoing edge in `state`, and return whether no search was truncated."""
        if not len(self._distances.matrix):
            return self._search_leaves(state, max_visits)
        row = 0
        while row < len(state.component_of_row) and not self._budget.context.is_expired:
            row, visit_count = _search_matrix(self._distances.matrix, state, row)
            self._budget.consume_work(WORK_PER_STEP * visit_count * self._distances.steps_per_distance)
        return True

    def _search_leaves(self, state: _BoruvkaRound, max_visits: float) -> bool:
        """Search parts of the tree's leaves in parallel, each with its own edges, and keep the shortest of those."""
        forest, context = self._forest, self._budget.context
        component_of_node = np.empty(len(forest.children), np.int32)
        _label_tree_nodes(forest, state.component_of_row, component_of_node)
        self._columns[-1, : len(forest.rows)] = state.component_of_row

        def search_part(leaves: Int64Array) -> tuple[_BoruvkaRound, int, bool]:
            part = state._replace(edge_lengths=state.edge_lengths.copy(), edges=state.edges.copy())
            stack = np.empty((2 * MAX_TREE_DEPTH, 2))
            total_visits, is_exact = 0, True
            while len(leaves) and not context.is_expired:
                leaf_count, visit_count, is_batch_exact = _search_tree(
                    forest, self._columns, component_of_node, stack, part, leaves, float(max_visits)
                )
                leaves, total_visits, is_exact = (
                    leaves[leaf_count:],
                    total_visits + visit_count,
                    is_exact and is_batch_exact,
                )
            return part, total_visits, is_exact

        results = context.map_items(search_part, self._leaf_parts)
        for part, visit_count, _ in results:
            is_shorter = part.edge_lengths < state.edge_lengths
            np.copyto(state.edge_lengths, part.edge_lengths, where=is_shorter)
            np.copyto(state.edges.view(np.int64)[:, 0], part.edges.view(np.int64)[:, 0], where=is_shorter)
            self._budget.consume_work(WORK_PER_STEP * visit_count * self._distances.steps_per_distance)
        return all(is_exact for _, _, is_exact in results)


@jit_kernel
def _label_tree_nodes(forest: KdForest, component_of_row: Int32Array, component_of_node: Int32Array) -> None:
    """Set `component_of_node` to the component of all the rows of each tree node, or to `_MIXED_COMPONENTS`."""
    for node in range(forest.roots[1] - 1, -1, -1):
        child = forest.children[node]
        if child:
            is_uniform = component_of_node[child] == component_of_node[child + 1]
            component_of_node[node] = component_of_node[child] if is_uniform else _MIXED_COMPONENTS
        else:
            component_of_node[node] = component_of_row[forest.row_ranges[node, 0]]
            for row in range(forest.row_ranges[node, 0], forest.row_ranges[node, 1]):
                if component_of_row[row] != component_of_node[node]:
                    component_of_node[node] = _MIXED_COMPONENTS


@jit_inline
def _compute_box_gap(
    lower_corners: Float64Array, upper_corners: Float64Array, index: int, forest: KdForest, node: int
) -> float:
    """Return the squared distance between the box number `index`, which may be a point, and the box of `node`."""
    total = 0.0
    box, other = np.uint64(index), np.uint64(node)
    axis = np.uint64(0)
    while axis < np.uint64(lower_corners.shape[1]):  # few iterations, for which a vectorized loop would be slower
        below = forest.lower_corners[other, axis] - upper_corners[box, axis]
        above = lower_corners[box, axis] - forest.upper_corners[other, axis]
        gap = below if below > above else above
        total += gap * gap if gap > 0 else 0.0
        axis += np.uint64(1)
    return total


@jit_inline
def _scan_leaf(forest: KdForest, columns: Float64Array, state: _BoruvkaRound, row: int, leaf: int) -> None:
    """Update the edge of the component of `row` from the rows of `leaf`, and perhaps a few that follow them."""
    component = np.uint32(state.component_of_row[row])
    stride = columns.shape[1]
    for first in range(forest.row_ranges[leaf, 0], forest.row_ranges[leaf, 1], SIMD_WIDTH):
        distances = broadcast_scalar(columns, 0)
        for axis in range(len(columns) - 1):
            differences = load_vector(columns, axis * stride + first) - forest.points[np.uint64(row), np.uint64(axis)]
            distances = distances + differences * differences
        differences = load_vector(columns, (len(columns) - 1) * stride + first) - component
        distances = select_where_less(differences * differences, broadcast_scalar(columns, 1), math.inf, distances)
        if compare_less_equal(distances, state.edge_lengths[component] ** 2):
            minimum = reduce_minimum(distances)
            if math.sqrt(minimum) < state.edge_lengths[component]:
                state.edge_lengths[component] = math.sqrt(minimum)
                state.edges[component, 0] = row
                state.edges[component, 1] = first + count_trailing_zeros(compare_less_equal(distances, minimum))


@jit_kernel
def _search_tree(
    forest: KdForest,
    columns: Float64Array,
    component_of_node: Int32Array,
    stack: Float64Array,
    state: _BoruvkaRound,
    leaves: Int64Array,
    max_visits: float,
) -> tuple[int, int, bool]:
    """Find the nearest row of another component for the rows of a batch of `leaves`, with `max_visits` per row.

    The rows of a leaf share one traversal. `stack` is a buffer of (node, squared distance lower bound) entries.
    Returns the number of leaves searched, the number of visits, and whether no search was truncated.
    """
    leaf_count = total_visits = 0
    is_exact = True
    while leaf_count < len(leaves) and total_visits < _MAX_VISITS_PER_CALL:
        leaf = leaves[leaf_count]
        start, stop = np.uint64(forest.row_ranges[leaf, 0]), np.uint64(forest.row_ranges[leaf, 1])
        visit_count = 0
        radius = math.inf  # squared; no row of the leaf needs a longer edge
        stack[0, 0], stack[0, 1], stack[1, 0], stack[1, 1] = 0, 0, leaf, 0
        stack_size = 2 if leaf else 1
        is_own_leaf_pending = True
        while stack_size and (visit_count < max_visits * (stop - start) or radius == math.inf):
            stack_size -= 1
            node = int(stack[stack_size, 0])
            is_same_component = component_of_node[node] == component_of_node[leaf] != _MIXED_COMPONENTS
            if not is_own_leaf_pending and (stack[stack_size, 1] >= radius or is_same_component or node == leaf):
                continue
            is_own_leaf_pending = False
            child = forest.children[node]
            if child:
                left_gap = _compute_box_gap(forest.lower_corners, forest.upper_corners, leaf, forest, child)
                right_gap = _compute_box_gap(forest.lower_corners, forest.upper_corners, leaf, forest, child + 1)
                # The nearer child is pushed last, so that it is searched first.
                stack[stack_size, 0] = child + (left_gap <= right_gap)
                stack[stack_size, 1] = max(left_gap, right_gap)
                stack[stack_size + 1, 0] = child + (left_gap > right_gap)
                stack[stack_size + 1, 1] = min(left_gap, right_gap)
                stack_size += 2
                visit_count += 3
                continue
            radius = 0.0
            for row in range(start, stop):
                component = np.uint32(state.component_of_row[row])
                if state.lower_bounds[row] < state.edge_lengths[component]:
                    visit_count += 1
                    if component_of_node[node] != component and (
                        node == leaf
                        or _compute_box_gap(forest.points, forest.points, to_int64(row), forest, node)
                        < state.edge_lengths[component] ** 2
                    ):
                        _scan_leaf(forest, columns, state, to_int64(row), node)
                        visit_count += _VISITS_PER_SCAN
                    radius = max(radius, state.edge_lengths[component] ** 2)
        is_exact &= not stack_size
        for row in range(start, start if stack_size else stop):
            state.lower_bounds[row] = max(state.lower_bounds[row], state.edge_lengths[state.component_of_row[row]])
        leaf_count += 1
        total_visits += visit_count + LEAF_SIZE
    return leaf_count, total_visits, is_exact


@jit_kernel
def _search_matrix(matrix: Float64Array, state: _BoruvkaRound, row: int) -> tuple[int, int]:
    """Scan a batch of rows of `matrix` starting at `row`, and return the next row and the equivalent visit count."""
    visit_count = 0
    while row < len(matrix) and visit_count < _MAX_VISITS_PER_CALL:
        component = state.component_of_row[row]
        if state.lower_bounds[row] < state.edge_lengths[component]:
            for other_row in range(len(matrix)):
                length = matrix[row, other_row]
                if length < state.edge_lengths[component] and state.component_of_row[other_row] != component:
                    state.edge_lengths[component] = length
                    state.edges[component, 0], state.edges[component, 1] = row, other_row
            state.lower_bounds[row] = state.edge_lengths[component]
            visit_count += len(matrix) // 4
        row += 1
    return row, visit_count
