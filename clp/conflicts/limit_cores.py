"""Cores of hard limits that summation proves, in exact arithmetic."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs
from clp.conflicts.must_link_graph import MustLinkGraph
from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.rationals import (
    ExactFloat,
    IntegerArray,
    Rational,
    get_array_key,
    multiply_integers,
    pack_integers,
    sum_by_label,
)
from clp.problem.definition import Problem
from clp.problem.limits import Limit

_MAX_OVERLOAD_CORES = 1_000  # per bound


def list_hard_bounds(problem: Problem) -> tuple[Limit, ...]:
    """Split the hard limits into one-sided limits, so that a core names only the side that causes it."""
    bounds = []
    for limit in problem.limits:
        if not limit.is_hard:
            continue
        if limit.kind == "balanced":
            bounds.append(limit)
            continue
        if limit.lower_bound > -math.inf:
            bounds.append(replace(limit, upper_bound=math.inf))
        if limit.upper_bound < math.inf:
            bounds.append(replace(limit, lower_bound=-math.inf))
    return tuple(bounds)


def find_limit_cores(problem: Problem, blocks: Blocks, bounds: tuple[Limit, ...]) -> list[Core]:
    """Return cores for crossed bounds, infeasible totals, overloaded blocks and unreachable lower bounds.

    Runs in linear time. No core is marked minimal. Cores may share `bounds`, but share no hard pair.
    """
    cores: list[Core] = []
    has_fixed_k = problem.distance_threshold is None
    if has_fixed_k:
        for quantity_bounds in _group_by_quantity(bounds):
            cores += _find_crossed_bound_cores(problem, quantity_bounds) or _find_total_cores(problem, quantity_bounds)
    reported_bounds = [bound for core in cores for bound in core.bounds]
    is_block_reported = np.zeros(len(blocks), np.bool_)
    for bound in bounds:
        if bound not in reported_bounds and bound.denominators is None and bound.values.min() >= 0:
            cores += _iterate_overload_cores(problem, blocks, bound, is_block_reported)
    if not cores and has_fixed_k:
        for bound in bounds:
            if core := _find_shortfall_core(problem, bound):
                return [core]
    return cores


def compute_loosest_bounds(problem: Problem, bound: Limit) -> tuple[Rational, Rational]:
    """Return the lower and upper bound on one cluster's quantity that hold for any permitted number of outliers."""
    min_row_count = max(problem.n_rows - problem.max_outliers, 0)
    lower_bound, _ = bound.compute_exact_bounds(min_row_count, problem.k)
    _, upper_bound = bound.compute_exact_bounds(problem.n_rows, problem.k)
    return lower_bound, upper_bound


def compute_integer_bounds(problem: Problem, bound: Limit) -> tuple[IntegerArray, float, float]:
    """Return the integer coefficient of each row in a sum, and the loosest lower and upper bound on the same scale.

    Each bound is an integer or infinite.
    """
    values = bound.exact_values
    lower, upper = compute_loosest_bounds(problem, bound)
    return (
        values.numerators,
        lower if isinstance(lower, float) else math.ceil(lower * values.denominator) - values.error,
        upper if isinstance(upper, float) else math.floor(upper * values.denominator) + values.error,
    )


def _group_by_quantity(bounds: tuple[Limit, ...]) -> list[list[Limit]]:
    """Group `bounds` that have identical row values and denominators."""
    bounds_of_quantity: dict[object, list[Limit]] = {}
    for bound in bounds:
        values = bound.exact_values
        denominator_key = None if bound.denominators is None else bound.denominators.tobytes()
        key = get_array_key(values.numerators), values.denominator, denominator_key
        bounds_of_quantity.setdefault(key, []).append(bound)
    return list(bounds_of_quantity.values())


def _find_crossed_bound_cores(problem: Problem, bounds: list[Limit]) -> list[Core]:
    """Return at most one core: a lower bound above an upper bound on the same cluster. `bounds` limit one quantity."""
    denominators = bounds[0].denominators
    if denominators is not None and not denominators.all():
        return []  # a cluster with only missing values satisfies every bound on its mean
    values = bounds[0].exact_values
    tolerance = Fraction(2 * values.error, values.denominator)
    for lower_limit in bounds:
        lower_bound, _ = compute_loosest_bounds(problem, lower_limit)
        for upper_limit in bounds:
            clusters = (lower_limit.cluster, upper_limit.cluster)
            has_common_cluster = None in clusters or clusters[0] == clusters[1]
            if has_common_cluster and lower_bound > compute_loosest_bounds(problem, upper_limit)[1] + tolerance:
                crossed_bounds = (lower_limit, upper_limit)
                return [Core("limits", HardPairs.create_empty_pairs(), is_minimal=False, bounds=crossed_bounds)]
    return []


def _find_total_cores(problem: Problem, bounds: list[Limit]) -> list[Core]:
    """Compare the total over all rows with the sum of each cluster's tightest bound. `bounds` limit one quantity."""
    cores = []
    values, denominators = bounds[0].exact_values, bounds[0].denominators
    # Multiplying by `sign` turns lower bounds into upper bounds.
    for side, sign in enumerate((-1, 1)):
        upper_bounds: list[Rational] = [sign * compute_loosest_bounds(problem, bound)[side] for bound in bounds]
        tightest_bound_of_cluster = np.full(problem.k, -1)
        for index in sorted(range(len(bounds)), key=upper_bounds.__getitem__):
            is_in_scope = bounds[index].cluster is None or np.arange(problem.k) == bounds[index].cluster
            is_tightest = is_in_scope & (tightest_bound_of_cluster < 0) & (upper_bounds[index] < math.inf)
            tightest_bound_of_cluster[is_tightest] = index
        bound_indices, cluster_counts = np.unique(tightest_bound_of_cluster, return_counts=True)
        coefficients = sign * values.numerators

        if denominators is None:
            # Even an unbounded cluster cannot exceed the sum of the positive coefficients.
            max_total = Fraction(int(coefficients[coefficients > 0].sum()), values.denominator)
            total_bound = Fraction(0)
            for index, cluster_count in zip(bound_indices, cluster_counts.tolist(), strict=True):
                cluster_bound = Fraction(min(upper_bounds[index], max_total)) if index >= 0 else max_total
                total_bound += cluster_bound * cluster_count
            capacity = total_bound * values.denominator + problem.k * values.error
        elif bound_indices[0] < 0:
            continue  # one cluster's ratio is unbounded
        else:
            # Linearize the ratio: sum(value - total_bound * denominator) <= 0.
            total_bound = Fraction(max(upper_bounds[index] for index in bound_indices))
            offsets = multiply_integers(denominators.astype(np.int64), total_bound.numerator * values.denominator)
            coefficients = pack_integers(multiply_integers(coefficients, total_bound.denominator) - offsets)
            capacity = Fraction(problem.k * values.error * total_bound.denominator)

        outlier_total = 0
        if problem.max_outliers:
            outlier_total = np.sort(coefficients[coefficients > 0])[::-1][: problem.max_outliers].sum()
        if int(coefficients.sum() - outlier_total) > capacity:
            core_bounds = tuple(bounds[index] for index in bound_indices if index >= 0)
            core = Core(
                "total",
                HardPairs.create_empty_pairs(),
                is_minimal=False,
                feasible_k=_compute_feasible_k(problem, core_bounds),
                bounds=core_bounds,
                message_values=(ExactFloat(sign * total_bound), float(sign)),
            )
            cores.append(core)
    return cores


def _compute_feasible_k(problem: Problem, bounds: tuple[Limit, ...]) -> int | None:
    """Return the nearest k that satisfies a single `size` or `count` bound, for which only the total matters."""
    bound = bounds[0]
    if len(bounds) > 1 or bound.kind not in ("size", "count") or bound.cluster is not None or problem.max_outliers:
        return None
    if bound.upper_bound < math.inf:
        return math.ceil(bound.values.sum() / math.floor(bound.upper_bound)) if bound.upper_bound >= 1 else None
    if bound.lower_bound <= 0:
        return None
    return int(bound.values.sum() // math.ceil(bound.lower_bound)) or None


def _iterate_overload_cores(
    problem: Problem, blocks: Blocks, bound: Limit, is_block_reported: BoolArray
) -> Iterator[Core]:
    """Yield cores for the rows or blocks that alone exceed `bound`, whose values must be nonnegative.

    Skips the blocks in `is_block_reported`, and marks there the blocks that it reports.
    """
    coefficients, _, capacity = compute_integer_bounds(problem, bound)
    if capacity == math.inf:
        return
    if bound.cluster is None and np.count_nonzero(coefficients > capacity) > problem.max_outliers:
        oversized_rows = np.flatnonzero(coefficients > capacity)
        subject_nodes = tuple(oversized_rows[np.argsort(-coefficients[oversized_rows])].tolist())
        yield Core("overload", HardPairs.create_empty_pairs(), False, subject_nodes, bounds=(bound,))
        return

    block_of_node = blocks.block_of_node
    is_overloaded = (sum_by_label(blocks.block_of_row, coefficients, len(blocks)) > capacity) & ~is_block_reported
    is_overloaded &= np.bincount(block_of_node) > 1
    if bound.cluster is not None:
        is_overloaded &= np.arange(len(blocks)) == blocks.anchors[bound.cluster]
    is_overloaded[np.flatnonzero(is_overloaded)[_MAX_OVERLOAD_CORES:]] = False
    if not is_overloaded.any():
        return
    is_block_reported |= is_overloaded

    node_mask = is_overloaded[block_of_node]
    must_link_graph = MustLinkGraph.from_blocks(problem, blocks, node_mask)
    node_weights = np.append(coefficients, np.zeros(len(problem.names), coefficients.dtype))
    nodes = np.flatnonzero(node_mask).astype(np.int32)
    if bound.cluster is None:
        roots = nodes[np.argsort(-node_weights[nodes], kind="stable")]
    else:
        roots = np.array([problem.n_rows + bound.cluster], np.int32)
    forest_pairs = must_link_graph.collect_tree_pairs(must_link_graph.graph.build_bfs_forest(roots), nodes)
    tree_of_pair = (np.cumsum(is_overloaded) - 1)[block_of_node[forest_pairs.rows[:, 0]]]
    for tree_pairs in forest_pairs.split_by_key(tree_of_pair, int(is_overloaded.sum())):
        edge_indices = _find_minimal_subtree(tree_pairs.rows, node_weights, capacity, bound.cluster is not None)
        subtree_pairs = tree_pairs.select_constraints(edge_indices)
        rows = np.unique(subtree_pairs.rows[subtree_pairs.rows < problem.n_rows])
        yield Core("overload", subtree_pairs, False, tuple(rows.tolist()), bounds=(bound,))


def _find_minimal_subtree(
    edges: Int32Array, node_weights: IntegerArray, capacity: float, should_keep_root: bool
) -> list[int]:
    """Return the edge indices of a subtree whose weight exceeds `capacity`, but not without any one of its leaves.

    `edges`, shape (n_edges, 2), are (parent, child) pairs, with parents before their children.
    """
    prefix_weights = node_weights[edges[0, 0]] + np.cumsum(node_weights[edges[:, 1]])
    edge_count = min(int(np.searchsorted(prefix_weights, capacity, "right")) + 1, len(edges))
    pairs = edges[:edge_count].tolist()
    excess = prefix_weights[edge_count - 1] - capacity
    remaining_edges = set(range(edge_count))
    edges_of_node: dict[int, set[int]] = {}
    for edge, pair in enumerate(pairs):
        for node in pair:
            edges_of_node.setdefault(node, set()).add(edge)
    fixed_node = pairs[0][0] if should_keep_root else -1
    leaf_heap = sorted(
        (node_weights[node], node)
        for node, incident_edges in edges_of_node.items()
        if len(incident_edges) == 1 and node != fixed_node
    )
    while leaf_heap and leaf_heap[0][0] < excess and len(remaining_edges) > 1:
        weight, leaf = heapq.heappop(leaf_heap)
        edge = edges_of_node[leaf].pop()
        neighbor = sum(pairs[edge]) - leaf
        excess = excess - weight
        remaining_edges.remove(edge)
        edges_of_node[neighbor].remove(edge)
        if len(edges_of_node[neighbor]) == 1 and neighbor != fixed_node:
            heapq.heappush(leaf_heap, (node_weights[neighbor], neighbor))
    return sorted(remaining_edges)


def _find_shortfall_core(problem: Problem, bound: Limit) -> Core | None:
    """Return a core if label constraints exclude so many rows from a named cluster that `bound` is unreachable."""
    coefficients, lower_bound, _ = compute_integer_bounds(problem, bound)
    if lower_bound == -math.inf or bound.denominators is not None or not problem.names:
        return None
    coefficients = np.maximum(coefficients, 0)
    label_pairs = HardPairs.from_problem(replace(problem, links=problem.links.select_constraints(slice(0))))
    label_pairs = replace(label_pairs, source_indices=label_pairs.source_indices + len(problem.links))
    if coefficients.sum() - coefficients[label_pairs.rows[:, 0]].sum() >= lower_bound:
        return None
    for cluster in range(len(problem.names)) if bound.cluster is None else [bound.cluster]:
        refers_to_cluster = label_pairs.rows[:, 1] == problem.n_rows + cluster
        exclusions = label_pairs.select_constraints(refers_to_cluster != label_pairs.is_must_link)
        # One exclusion per row, largest coefficient first, gives the shortest core.
        exclusions = exclusions.select_constraints(np.unique(exclusions.rows[:, 0], return_index=True)[1])
        exclusions = exclusions.select_constraints(np.argsort(-coefficients[exclusions.rows[:, 0]], kind="stable"))
        remaining_totals = coefficients.sum() - np.cumsum(coefficients[exclusions.rows[:, 0]])
        shortfall_indices = np.flatnonzero(remaining_totals < lower_bound)
        if shortfall_indices.size:
            last_index = shortfall_indices[0]
            available = Fraction(int(remaining_totals[last_index]), bound.exact_values.denominator)
            return Core(
                "starved",
                exclusions.select_constraints(slice(last_index + 1)),
                is_minimal=False,
                subject_nodes=(cluster,),
                bounds=(bound,),
                message_values=(ExactFloat(available), -1.0),
            )
    return None
