"""`connected by` on a path: each cluster is an interval, and dynamic programming finds the optimal cuts."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction, contract_must_links
from clp.graph.edge_lists import build_adjacency, label_components
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.group_means import compute_group_means
from clp.numerics.jit import jit_inline, jit_kernel
from clp.problem.connectivity import Connectivity
from clp.problem.constraints import HARD, Links
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext

METHOD_NAME = "segmentation"
_AUTO_WORK = 1e10  # about one per nanosecond
_WORK_PER_INTERVAL, _WORK_PER_CALL = 6, 5e7
_MAX_TABLE_CELLS = 50_000_000  # of 12 bytes each


class _Sequence(NamedTuple):
    """The *atoms* in path order: the shortest intervals that no must-link leaves."""

    first_starts: Int64Array  # per atom, the first atom that can share its cluster
    weights: Float64Array
    means: Float64Array  # (atoms, dimensions)
    link_offsets: Int64Array  # per atom, into the next two
    link_atoms: Int32Array
    link_costs: Float64Array  # of sharing a cluster; infinite for a hard cannot-link
    coefficients: Float64Array  # (atoms, resources)
    lower_bounds: Float64Array  # per resource
    upper_bounds: Float64Array
    excess_costs: Float64Array  # per resource; infinite for a hard limit
    cluster_cost: float


def solve_segmentation(
    problem: Problem, contraction: Contraction, context: RunContext, is_exact: bool
) -> SolverResult | None:
    """Return an optimal clustering or a proof of infeasibility, or None if `problem` is no segmentation.

    Unless `is_exact`, also returns None if the work, which is quadratic in the rows, exceeds the default.
    """
    if not _is_applicable(problem, contraction) or (paths := _order_rows(problem)) is None:
        return None
    rows, is_path_start = paths
    atom_of_row = _find_atoms(rows, contraction.blocks.block_of_row)
    is_atom_start = np.diff(atom_of_row[rows], prepend=-1) > 0
    if len(contraction.blocks) > np.count_nonzero(is_atom_start):
        must_links = Links.from_arrays(np.column_stack([rows[:-1], rows[1:]])[~is_atom_start[1:]])
        contraction = contract_must_links(replace(problem, links=problem.links.concatenate_constraints(must_links)))
    if contraction.has_internal_conflict or (is_path_start & ~is_atom_start).any():
        return SolverResult(METHOD_NAME, None, is_infeasible=True)
    if contraction.linear_limits.rounded or contraction.linear_limits.has_per_cluster_bounds:
        return None
    atom_blocks = contraction.blocks.block_of_row[rows[is_atom_start]]
    sequence = _build_sequence(problem, contraction, atom_blocks, is_path_start[is_atom_start])
    is_k_free = problem.distance_threshold is not None
    layer_count = 0 if is_k_free and problem.k >= len(atom_blocks) else problem.k
    interval_work = _WORK_PER_INTERVAL + layer_count + 2 * (sequence.means.shape[1] + len(sequence.lower_bounds))
    interval_work += len(sequence.link_atoms) // len(atom_blocks)
    work = np.cumsum(np.arange(1.0, len(atom_blocks) + 1) - sequence.first_starts) * interval_work
    if len(atom_blocks) * layer_count > _MAX_TABLE_CELLS or (not is_exact and work[-1] > _AUTO_WORK * context.effort):
        return None
    costs = np.full((len(atom_blocks) + 1, layer_count + 1), math.inf)
    costs[0, 0], starts = 0.0, np.zeros(costs.shape, np.int32)
    buffers, atom = (np.empty(sequence.means.shape[1]), np.empty(len(sequence.lower_bounds))), 0
    while atom < len(atom_blocks):
        context.raise_if_expired()
        context.report_progress("segmenting", work[atom] / work[-1])
        end = int(np.searchsorted(work, work[atom] + _WORK_PER_CALL, "right"))
        _extend_segmentations(sequence, atom, end, costs, starts, *buffers)
        atom = end
    layer = int(costs[-1].argmin()) if is_k_free else layer_count
    if costs[-1, layer] == math.inf:
        return SolverResult(METHOD_NAME, None, is_infeasible=True)
    is_cut = np.zeros(len(atom_blocks), np.bool_)
    while atom:
        atom, layer = starts[atom, layer], max(layer - 1, 0)
        is_cut[atom] = True
    block_labels = np.empty(len(atom_blocks), np.int32)
    block_labels[atom_blocks] = np.cumsum(is_cut) - 1
    labels = contraction.blocks.expand_labels(block_labels, int(is_cut.sum()))
    return SolverResult(METHOD_NAME, labels, evaluate_labels(problem, labels).objective)


def _is_applicable(problem: Problem, contraction: Contraction) -> bool:
    """Return whether the cost of a cluster depends only on its interval, and the only graph is hard."""
    constraints, blocks = problem.global_constraints, contraction.blocks
    return (
        len(constraints) == 1
        and isinstance(constraints[0], Connectivity)
        and constraints[0].is_hard
        and len(constraints[0].edges) < problem.n_rows
        and problem.objective in ("variance", "penalty")
        and all(item is None for item in (problem.distances, problem.sparse, problem.fixed_centers))
        and not (problem.max_outliers or len(contraction.counted_sets.sets))
        and bool(blocks.row_counts.all())
    )


def _order_rows(problem: Problem) -> tuple[Int32Array, BoolArray] | None:
    """Return the rows along each path in turn, and which of those start a path; None unless the graph is paths."""
    (constraint,) = problem.global_constraints
    assert isinstance(constraint, Connectivity)
    neighbors = build_adjacency(constraint.edges, problem.n_rows)
    path_of_row = label_components(constraint.edges, np.zeros(problem.n_rows, np.int32))
    if neighbors.sizes.max() > 2 or len(constraint.edges) + path_of_row.max() + 1 != problem.n_rows:
        return None
    ends = np.flatnonzero(neighbors.sizes < 2)
    first_ends = ends[np.unique(path_of_row[ends], return_index=True)[1]]
    matrix = csr_array((np.ones(len(neighbors.indices)), neighbors.indices, neighbors.offsets), (problem.n_rows,) * 2)
    depths = csgraph.dijkstra(matrix, True, first_ends, min_only=True)
    rows = np.lexsort((depths, path_of_row)).astype(np.int32)
    return rows, depths[rows] == 0


def _find_atoms(rows: Int32Array, block_of_row: Int32Array) -> Int64Array:
    """Return each row's atom, given the `rows` in path order."""
    indices, last_indices = np.arange(len(rows)), np.zeros(block_of_row.max() + 1, np.int64)
    np.maximum.at(last_indices, block_of_row[rows], indices)
    is_atom_end = np.maximum.accumulate(last_indices[block_of_row[rows]]) == indices
    atom_of_row = np.empty(len(rows), np.int64)
    atom_of_row[rows] = np.cumsum(is_atom_end) - is_atom_end
    return atom_of_row


def _build_sequence(
    problem: Problem, contraction: Contraction, atom_blocks: Int32Array, is_path_start: BoolArray
) -> _Sequence:
    """Return the sequence of the blocks `atom_blocks`, each of which is one atom."""
    atom_count, limits, unit = len(atom_blocks), contraction.linear_limits, problem.unit or 0.0
    atom_of_block = np.argsort(atom_blocks).astype(np.int32)
    atom_of_row, coefficients = atom_of_block[contraction.blocks.block_of_row], limits.coefficients[atom_blocks]
    first_starts = np.where(is_path_start, np.arange(atom_count), 0)
    for clique in range(len(contraction.cliques)):
        atoms = np.sort(atom_of_block[contraction.cliques[clique]])
        np.maximum.at(first_starts, atoms[1:], atoms[:-1] + 1)
    for resource in np.flatnonzero((limits.weights == HARD) & (coefficients >= 0).all(axis=0)):
        totals = np.append(0, np.cumsum(coefficients[:, resource]))
        # The margin covers the rounding of this subtraction. The kernel tests the bound exactly.
        min_totals = totals[1:] - limits.upper_bounds[resource, 0] - 1e-9 * totals[-1]
        first_starts = np.maximum(first_starts, np.minimum(np.searchsorted(totals, min_totals), np.arange(atom_count)))
    sources, targets = (
        atom_of_block[blocks] for blocks in (contraction.neighbors.set_indices, contraction.neighbors.indices)
    )
    links = np.flatnonzero(sources < targets)
    links = links[np.argsort(sources[links], kind="stable")]
    points = problem.points - problem.points.mean(axis=0, dtype=np.float64)
    return _Sequence(
        first_starts=np.maximum.accumulate(first_starts),
        weights=np.bincount(atom_of_row, problem.effective_row_weights),
        means=compute_group_means(points, atom_of_row, atom_count, problem.effective_row_weights),
        link_offsets=np.searchsorted(sources[links], np.arange(atom_count + 1)),
        link_atoms=targets[links],
        link_costs=_scale_soft_weights(contraction.edge_costs[links], unit),
        coefficients=np.ascontiguousarray(coefficients),
        lower_bounds=limits.lower_bounds[:, 0].copy(),
        upper_bounds=limits.upper_bounds[:, 0].copy(),
        excess_costs=_scale_soft_weights(limits.weights, unit),
        cluster_cost=problem.cluster_cost,
    )


def _scale_soft_weights(weights: Float64Array, unit: float) -> Float64Array:
    return weights * np.where(weights == HARD, 1.0, unit)


@jit_inline
def _compute_limit_cost(sequence: _Sequence, atom: int, totals: Float64Array) -> float:
    """Add `atom` to the `totals` of an interval, and return what its limits then cost."""
    cost = 0.0
    for resource in range(len(totals)):
        totals[resource] += sequence.coefficients[atom, resource]
        excess = max(
            sequence.lower_bounds[resource] - totals[resource], totals[resource] - sequence.upper_bounds[resource]
        )
        if excess > 0:
            cost += excess * sequence.excess_costs[resource]
    return cost


@jit_kernel
def _extend_segmentations(
    sequence: _Sequence,
    first_atom: int,
    end_atom: int,
    costs: Float64Array,
    starts: Int32Array,
    center: Float64Array,
    totals: Float64Array,
) -> None:
    """Fill the rows of `costs` and `starts` for the prefixes that end with each of the given atoms.

    `costs[length, count]` is the least cost of a prefix in `count` clusters, or in any number if there is one column.
    `starts` has the first atom of its last cluster. `center` and `totals` are buffers.
    """
    shift = min(costs.shape[1] - 1, 1)
    for last in range(first_atom, end_atom):
        center.fill(0.0)
        totals.fill(0.0)
        weight, inner_cost = 0.0, sequence.cluster_cost
        for start in range(last, sequence.first_starts[last] - 1, -1):
            weight += sequence.weights[start]
            fraction, square = sequence.weights[start] / weight if weight > 0 else 0.0, 0.0
            for axis in range(len(center)):  # Welford's update, which unlike prefix sums loses no precision
                offset = sequence.means[start, axis] - center[axis]
                square += offset * offset
                center[axis] += fraction * offset
            inner_cost += sequence.weights[start] * (1 - fraction) * square
            for link in range(sequence.link_offsets[start], sequence.link_offsets[start + 1]):
                if sequence.link_atoms[link] <= last:
                    inner_cost += sequence.link_costs[link]
            if inner_cost == math.inf:
                break
            cost = inner_cost + _compute_limit_cost(sequence, start, totals)
            for count in range(shift, costs.shape[1] if cost < math.inf else 0):
                if costs[start, count - shift] + cost < costs[last + 1, count]:
                    costs[last + 1, count], starts[last + 1, count] = costs[start, count - shift] + cost, start
