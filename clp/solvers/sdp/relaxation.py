"""The semidefinite relaxation of one node, solved by ADMM, with a lower bound that is valid at every iterate."""

import math
from dataclasses import dataclass

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.constraints import HARD
from clp.solvers.sdp.limit_constraints import build_limit_inequalities, compute_size_range
from clp.solvers.sdp.node import BranchDecision, Subproblem, build_merge_mapping, merge_matrix_indices
from clp.solvers.sdp.polyhedron import (
    NO_BLOCK,
    SEGMENTS_PER_TERM,
    EntryBounds,
    SoftLinkTerms,
    TriangleCuts,
    accumulate_coefficients,
    find_violated_cuts,
    project_onto_polyhedron,
)
from clp.solvers.sdp.spectral import SpectralSet

_MAX_NEW_CUTS_PER_BLOCK = 20
_MAX_CUTS_PER_BLOCK = 200
_MIN_RELATIVE_VIOLATION = 1e-3  # of a typical entry of Z
_RHO_BALANCE = 0.7  # rho tracks this multiple of the ratio of the dual change to the primal change
_MAX_RHO_FACTOR = 4  # per update
# Once Z has converged, noise in the multipliers would otherwise increase rho without bound.
_MIN_RHO = 1e-3
_MAX_RHO = 10.0
_DUAL_BOUND_TOLERANCE = 1e-11  # over 20 * n_blocks * epsilon at the maximum block count


@dataclass(frozen=True, slots=True, eq=False)
class AdmmIterate:
    """The state of ADMM, from which child nodes are warm-started. Any values yield a valid bound."""

    z: Float64Array
    bound_multipliers: Float64Array
    cuts: TriangleCuts
    soft_links: SoftLinkTerms
    limit_multipliers: Float64Array  # (n_sides, n_blocks), or empty
    rho: float  # relative to the upper bound minus the node's constant

    @staticmethod
    def from_labels(node: Subproblem, labels: Int64Array) -> AdmmIterate:
        """Return an initial iterate from good block `labels`, which need not be feasible.

        If the relaxation were tight there, the multipliers of Z >= 0 would equalize the distances between clusters.
        Starting at those values saves the many iterations that they need to grow when clusters are far apart.
        """
        weights, distances = node.weights, node.weighted_squared_distances
        is_same_cluster = labels[:, None] == labels
        cluster_weights = np.maximum(is_same_cluster @ weights, 1)
        distance_sums = (distances * is_same_cluster).sum(axis=1)
        variance = float((distance_sums / cluster_weights).sum()) / weights.sum()
        center_distances = (
            2 * distance_sums / (np.maximum(weights, 1) * cluster_weights)
            - (is_same_cluster @ distance_sums) / cluster_weights**2
        )
        potentials = center_distances + variance
        reduced_costs = np.maximum(2 * distances - np.outer(weights, weights) * (potentials[:, None] + potentials), 0)
        return AdmmIterate(
            z=is_same_cluster / cluster_weights,
            bound_multipliers=-np.triu(reduced_costs * ~is_same_cluster),
            cuts=TriangleCuts(np.empty((0, 3), np.int32), np.empty(0)),
            soft_links=SoftLinkTerms(
                np.empty((0, 2), np.int32), np.empty(0), np.empty((0, len(node), SEGMENTS_PER_TERM))
            ),
            limit_multipliers=np.empty((0, len(node))),
            rho=1.0,
        )

    @property
    def nbytes(self) -> int:
        arrays = (self.z, self.bound_multipliers, self.limit_multipliers, *self.cuts, *self.soft_links)
        return sum(array.nbytes for array in arrays)

    def apply_decision(self, decision: BranchDecision) -> AdmmIterate:
        """Return this iterate in the block indices of the child node for `decision`."""
        first, second, is_must_link = decision
        if not is_must_link:
            return self
        # The appended entry maps NO_BLOCK, which is index -1, to itself.
        new_indices = np.append(build_merge_mapping(len(self.z), first, second), NO_BLOCK).astype(np.int32)
        merged_counts = np.bincount(new_indices[:-1])
        z = merge_matrix_indices(self.z, first, second) / np.outer(merged_counts, merged_counts)

        bound_multipliers = merge_matrix_indices(self.bound_multipliers, first, second)
        bound_multipliers = np.triu(bound_multipliers + np.tril(bound_multipliers, -1).T)

        cut_blocks = new_indices[self.cuts.blocks]
        has_distinct_blocks = (cut_blocks != np.roll(cut_blocks, 1, axis=1)).all(axis=1)
        cuts = TriangleCuts(cut_blocks[has_distinct_blocks], self.cuts.multipliers[has_distinct_blocks])

        link_mask = (self.soft_links.pairs != second).all(axis=1)
        soft_links = SoftLinkTerms(
            new_indices[self.soft_links.pairs[link_mask]],
            self.soft_links.costs[link_mask],
            np.delete(self.soft_links.segment_multipliers[link_mask], second, axis=1),
        )

        limit_multipliers = np.delete(self.limit_multipliers, second, axis=1)
        limit_multipliers[:, first] += self.limit_multipliers[:, second]
        return AdmmIterate(z, bound_multipliers, cuts, soft_links, limit_multipliers, self.rho)


class SdpRelaxation:
    """Minimization of a node's cost over the matrices Z in the intersection of the spectral set and the polyhedron."""

    def __init__(self, node: Subproblem, upper_bound: float, initial_iterate: AdmmIterate) -> None:
        """Start ADMM at `initial_iterate`. `upper_bound` is the cost of a known clustering."""
        block_count, weights = len(node), node.weights
        self._node = node
        self._cost_scale = upper_bound - node.constant
        self._previous_bound = -math.inf
        self._scales = np.sqrt(np.maximum(weights, 1))
        self._entry_scales = np.outer(self._scales, self._scales)
        self._upper_triangle_mask = np.tri(block_count, dtype=np.bool_).T
        self._spectral_set = SpectralSet(weights, node.k)
        self._soft_links = _build_soft_link_terms(node, self._cost_scale, initial_iterate)
        self._objective_matrix = node.weighted_squared_distances + _compute_endpoint_terms(weights, self._soft_links)
        self._limits = build_limit_inequalities(node.limit_constraints, weights, initial_iterate.limit_multipliers)

        min_size, max_size = compute_size_range(node.limit_constraints, weights)
        max_size = min(max_size, weights.sum() - (node.k - 1) * min_size)
        self._entry_bounds = EntryBounds(
            cannot_link_mask=node.pair_costs == HARD,
            diagonal_lower_bounds=np.full(block_count, 1 / max_size),
            diagonal_upper_bounds=1 / np.maximum(weights, min_size),
            multipliers=initial_iterate.bound_multipliers.copy(),
        )
        self._z = initial_iterate.z.copy()
        self._cuts = TriangleCuts(initial_iterate.cuts.blocks, initial_iterate.cuts.multipliers.copy())
        lagrangian_matrix, _ = self._compute_lagrangian()
        self._restart_admm(lagrangian_matrix, min(initial_iterate.rho, 1.0))

    @property
    def z(self) -> Float64Array:
        """The current matrix, with both triangles filled."""
        return np.where(self._upper_triangle_mask, self._z, self._z.T)

    @property
    def iterate(self) -> AdmmIterate:
        return AdmmIterate(
            self.z, self._entry_bounds.multipliers, self._cuts, self._soft_links, self._limits.multipliers, self._rho
        )

    def run_iteration(self) -> float:
        """Run one ADMM iteration, and return its work in units of about one CPU-second."""
        block_count, subspace_size = len(self._z), self._spectral_set.subspace_size
        self._spectral_set.project_matrix(self._target)
        project_onto_polyhedron(
            self._target,
            self._z,
            self._dual,
            self._node.weights,
            self._scales,
            self._step_factors,
            self._entry_bounds,
            self._cuts,
            self._soft_links,
            self._limits,
        )
        product_work = 3e-10 * block_count**2 * subspace_size
        spectral_work = product_work + 4e-9 * block_count * min(subspace_size, block_count / 3) ** 2
        cut_work = 2e-8 * len(self._cuts.blocks)
        work_per_block = 5e-8 * len(self._soft_links.pairs) + 1e-8 * int(np.count_nonzero(self._limits.max_multipliers))
        return 1.5e-4 + spectral_work + 4e-9 * block_count**2 + cut_work + block_count * work_per_block

    @property
    def bound_update_work(self) -> float:
        """The combined work of `update_bound` and `separate_cuts`."""
        block_count = len(self._z)
        return 5e-4 + 2e-10 * block_count**3 + 1e-7 * block_count**2 + 2e-7 * len(self._cuts.blocks)

    def update_bound(self) -> float:
        """Return a lower bound on the node's cost from the current multipliers, and rebalance rho."""
        matrix, offset = self._compute_lagrangian()
        bound = self._node.constant + offset + self._cost_scale * self._spectral_set.compute_min_inner_product(matrix)
        if bound < self._previous_bound:
            self._spectral_set.expand_subspace()
        self._previous_bound = bound
        primal_change = max(float(np.linalg.norm((self.z - self._previous_z) * self._entry_scales)), 1e-12)
        dual_change = float(np.linalg.norm(matrix - self._previous_matrix))
        balanced_rho = _RHO_BALANCE * dual_change / primal_change
        self._restart_admm(matrix, min(max(balanced_rho, self._rho / _MAX_RHO_FACTOR), self._rho * _MAX_RHO_FACTOR))
        return bound

    def separate_cuts(self) -> None:
        """Remove the inactive cuts, and add the most violated ones."""
        block_count = len(self._z)
        is_active = self._cuts.multipliers > 0
        min_violation = _MIN_RELATIVE_VIOLATION * self._node.k / self._node.weights.sum()
        new_cuts, violations = find_violated_cuts(self.z, min_violation)
        free_capacity = _MAX_CUTS_PER_BLOCK * block_count - int(is_active.sum())
        max_new_cuts = max(min(_MAX_NEW_CUTS_PER_BLOCK * block_count, free_capacity), 1)
        if len(new_cuts) > max_new_cuts:
            threshold = np.partition(violations, -max_new_cuts)[-max_new_cuts]
            new_cuts = new_cuts[np.flatnonzero(violations >= threshold)[:max_new_cuts]]
        blocks = np.concatenate([self._cuts.blocks[is_active], new_cuts])
        multipliers = np.concatenate([self._cuts.multipliers[is_active], np.zeros(len(new_cuts))])
        keys = _encode_rows(blocks + 1, block_count + 1)
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        self._cuts = TriangleCuts(blocks[first_indices], np.bincount(inverse, multipliers).astype(np.float64))

    def _compute_lagrangian(self) -> tuple[Float64Array, float]:
        """Return (matrix, offset) such that each clustering Y costs at least `cost_scale * <matrix, Y> + offset`.

        That cost excludes the node's constant. Both are recomputed from the multipliers, so error that accumulates
        over the iterations cannot affect the bound.
        """
        cannot_link_mask, lower_bounds, upper_bounds, bound_multipliers = self._entry_bounds
        diagonal_multipliers = bound_multipliers.diagonal()
        coefficients = np.where(cannot_link_mask, bound_multipliers, np.minimum(bound_multipliers, 0))
        np.fill_diagonal(coefficients, diagonal_multipliers)
        magnitude = float(np.abs(coefficients).sum())
        magnitude += accumulate_coefficients(self._node.weights, self._cuts, self._soft_links, coefficients)
        limits = self._limits
        if len(limits.max_multipliers):
            bound_terms = np.diag((limits.multipliers * limits.bounds).sum(axis=0))
            coefficients += limits.multipliers.T @ limits.coefficients - bound_terms
            inequality_norms = np.abs(limits.coefficients).sum(axis=1)[:, None] + np.abs(limits.bounds)
            magnitude += float((limits.multipliers * inequality_norms).sum())
        coefficients += self._objective_matrix

        # The spectral set does not constrain entries between empty anchors: they are 0, or bounded on the diagonal.
        anchors = slice(self._node.nonempty_count, None)
        anchor_coefficients = coefficients.diagonal()[anchors]
        offset = np.minimum(
            anchor_coefficients * lower_bounds[anchors], anchor_coefficients * upper_bounds[anchors]
        ).sum()
        offset -= np.maximum(diagonal_multipliers * lower_bounds, diagonal_multipliers * upper_bounds).sum()

        units = self._cost_scale * self._entry_scales
        objective_magnitude = self._cost_scale * np.linalg.norm(self._objective_matrix / units)
        rounding_margin = _DUAL_BOUND_TOLERANCE * self._node.k * (magnitude + objective_magnitude)
        return (coefficients + coefficients.T) / (2 * units), float(offset - rounding_margin)

    def _restart_admm(self, lagrangian_matrix: Float64Array, rho: float) -> None:
        """Set `rho`, and derive the working arrays of ADMM from Z and `lagrangian_matrix`."""
        self._rho = min(max(rho, _MIN_RHO), _MAX_RHO)
        self._previous_z = self.z
        self._previous_matrix = lagrangian_matrix
        self._step_factors = 1 / (self._scales**2 * math.sqrt(2 * self._rho * self._cost_scale))
        self._dual = lagrangian_matrix / (self._entry_scales * self._rho)
        self._target = (self._previous_z - self._dual) * self._entry_scales


def _build_soft_link_terms(node: Subproblem, max_cost: float, iterate: AdmmIterate) -> SoftLinkTerms:
    """Return the soft links of `node`, with costs clipped to `max_cost` and any multipliers that `iterate` has."""
    block_count = len(node)
    pairs = np.ascontiguousarray(np.argwhere(node.open_pairs & (node.pair_costs != 0)), np.int32)
    multipliers = np.zeros((len(pairs), block_count, SEGMENTS_PER_TERM))
    multipliers[:, :, 0] = 1.0
    keys = _encode_rows(pairs, block_count)
    iterate_keys = _encode_rows(iterate.soft_links.pairs, block_count)
    _, indices, iterate_indices = np.intersect1d(keys, iterate_keys, assume_unique=True, return_indices=True)
    multipliers[indices] = iterate.soft_links.segment_multipliers[iterate_indices]
    costs = np.clip(node.pair_costs[pairs[:, 0], pairs[:, 1]], -max_cost, max_cost)
    return SoftLinkTerms(pairs, costs, multipliers)


def _compute_endpoint_terms(weights: Float64Array, soft_links: SoftLinkTerms) -> Float64Array:
    """Return the linear part of the penalty (the terms of each link for its endpoints) as a symmetric matrix."""
    costs = np.zeros((len(weights), len(weights)))
    costs[soft_links.pairs[:, 0], soft_links.pairs[:, 1]] = soft_links.costs
    costs += costs.T
    must_link_costs = np.maximum(-costs, 0)
    off_diagonal = (np.maximum(costs, 0) / 2 - must_link_costs / 4) * (weights[:, None] + weights)
    return off_diagonal + np.diag(must_link_costs.sum(axis=1) * weights / 2)


def _encode_rows(indices: Int32Array, radix: int) -> Float64Array:
    """Return one key per row of `indices`, whose entries must be in `range(radix)`."""
    return indices @ float(radix) ** np.arange(indices.shape[1])[::-1]
