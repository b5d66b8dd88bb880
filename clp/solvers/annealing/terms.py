"""The list of kinds: the only module that names them all. `clp.solvers.annealing` says how to add one."""

from typing import NamedTuple

from clp.graph.contraction import Contraction
from clp.numerics.jit import jit_inline, jit_internal, jit_shared, to_bool, to_int64
from clp.problem.definition import OUTLIER, Problem
from clp.solvers.annealing.formulation import Formulation
from clp.solvers.annealing.kinds import (
    counted_sets,
    disjunctions,
    extents,
    formula_counts,
    limits,
    links,
    medoid_radii,
    medoids,
    member_counts,
    move_limits,
    occupancy,
    outliers,
    spreads,
    variance,
)
from clp.solvers.annealing.partition import NO_BLOCK, Partition, add_work, reassign_block

# Few swaps preserve every row's count, so single moves must be able to exceed a limit while the counts settle.
_LIMIT_PENALTY_WITH_FORMULAS = 0.07


class Terms(NamedTuple):
    """One worker's data for every kind."""

    variance: variance.Variance
    medoids: medoids.Medoids
    soft_links: links.Links
    hard_links: links.Links
    set_counts: counted_sets.SetCounts
    limits: limits.Limits
    disjunctions: disjunctions.Disjunctions
    spreads: spreads.Spreads
    extents: extents.Extents
    radius_medoids: medoids.Medoids
    move_limits: move_limits.MoveLimits
    formula_counts: formula_counts.FormulaCounts
    member_counts: member_counts.MemberCounts
    occupancy: occupancy.Occupancy
    outliers: outliers.Outliers


def build_terms(problem: Problem, contraction: Contraction, formulation: Formulation) -> Terms:
    """Return every kind's data for a partition that has all blocks in the cluster `OUTLIER`."""
    blocks, k, unit = contraction.blocks, formulation.k, formulation.unit
    limit_penalty = _LIMIT_PENALTY_WITH_FORMULAS if formulation.has_hard_formulas else 1.0
    return Terms(
        variance=variance.build_variance(problem, blocks, k, formulation.variance_sign),
        medoids=medoids.build_medoids(problem, blocks, k, formulation.has_medoids),
        soft_links=links.build_links(contraction, k, unit, is_hard=False),
        hard_links=links.build_links(contraction, k, unit, is_hard=True),
        set_counts=counted_sets.build_set_counts(contraction, k, unit),
        limits=limits.build_limits(formulation.linear_limits, k, unit, limit_penalty),
        disjunctions=disjunctions.build_disjunctions(problem, blocks, k, unit),
        spreads=spreads.build_spreads(problem, blocks, k, unit),
        extents=extents.build_extents(problem, blocks, k, unit),
        radius_medoids=medoid_radii.build_radius_medoids(problem, blocks, k),
        move_limits=move_limits.build_move_limits(problem, blocks, unit),
        formula_counts=formula_counts.build_formula_counts(problem, blocks, unit),
        member_counts=member_counts.build_member_counts(problem, blocks, k, unit),
        occupancy=occupancy.build_occupancy(formulation.opening_costs),
        outliers=outliers.build_outliers(problem, blocks),
    )


@jit_internal
def _compute_local_cost(
    terms: Terms, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    """Return the exact change in (cost, penalty) of the local kinds."""
    add_work(partition, 12)
    cost, penalty = occupancy.compute_occupancy_cost(terms.occupancy, partition, cluster, entering, leaving)
    if terms.variance.is_used:
        cost += variance.compute_variance_cost(terms.variance, partition, cluster, entering, leaving)
    if terms.soft_links.is_used:
        cost += links.compute_link_cost(terms.soft_links, partition, cluster, entering, leaving)
    if terms.hard_links.is_used:
        violation = links.compute_link_cost(terms.hard_links, partition, cluster, entering, leaving)
        penalty += terms.hard_links.penalty_weights[cluster] * violation
    if terms.set_counts.is_used:
        change = counted_sets.compute_set_cost(terms.set_counts, partition, cluster, entering, leaving)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.extents.is_used:
        change = extents.compute_extent_cost(terms.extents, partition, cluster, entering, leaving)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.disjunctions.is_used:
        change = disjunctions.compute_disjunction_cost(terms.disjunctions, partition, cluster, entering, leaving)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.limits.is_used:
        change = limits.compute_limit_cost(terms.limits, partition, cluster, entering, leaving)
        cost, penalty = cost + change[0], penalty + change[1]
    return cost, penalty


@jit_shared
def estimate_exchange(
    terms: Terms, partition: Partition, cluster: int, entering: int, leaving: int
) -> tuple[float, float]:
    """Return the change in (cost, penalty) if the block `entering` replaces the block `leaving` in `cluster`."""
    if cluster == OUTLIER:
        cost, penalty = 0.0, outliers.compute_outlier_penalty(terms.outliers, partition, entering, leaving)
    else:
        cost, penalty = _compute_local_cost(terms, partition, cluster, entering, leaving)
        if terms.move_limits.is_used:
            change = move_limits.estimate_move_limit_cost(terms.move_limits, cluster, entering, leaving)
            cost, penalty = cost + change[0], penalty + change[1]
        if terms.spreads.is_used:
            change = spreads.estimate_spread_cost(terms.spreads, partition, cluster, entering, leaving)
            cost, penalty = cost + change[0], penalty + change[1]
        if terms.radius_medoids.is_used:
            change = medoid_radii.estimate_medoid_radius_cost(
                terms.extents, terms.radius_medoids, partition, cluster, entering, leaving
            )
            cost, penalty = cost + change[0], penalty + change[1]
        if terms.medoids.is_used:
            cost += medoids.estimate_medoid_cost(terms.medoids, partition, cluster, entering, leaving)
    if terms.formula_counts.is_used:
        change = formula_counts.estimate_formula_cost(terms.formula_counts, partition, cluster, entering, leaving)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.member_counts.is_used:
        change = member_counts.compute_member_cost(terms.member_counts, partition, cluster, entering, leaving)
        cost, penalty = cost + change[0], penalty + change[1]
    return cost, penalty


@jit_inline
def is_move_allowed(terms: Terms, partition: Partition, block: int, source: int, target: int) -> bool:
    """Return False to veto a move whose estimate was accepted. A rollback and a loaded solution are not checked."""
    return not partition.is_pinned[block]


@jit_shared
def apply_move(terms: Terms, partition: Partition, block: int, target: int) -> tuple[float, float]:
    """Move `block` to `target`, which is not its cluster, and return the exact change in (cost, penalty)."""
    source, no_block = to_int64(partition.labels[block]), to_int64(NO_BLOCK)
    cost = penalty = 0.0
    for cluster, entering, leaving in ((source, no_block, block), (target, block, no_block)):
        if cluster != OUTLIER:
            change = _compute_local_cost(terms, partition, cluster, entering, leaving)
            cost, penalty = cost + change[0], penalty + change[1]
    if terms.variance.is_used:
        variance.apply_variance_move(terms.variance, partition, block, source, target)
    if terms.medoids.is_used:
        cost += medoids.apply_medoid_move(terms.medoids, partition, block, source, target)
    if terms.soft_links.is_used:
        links.apply_link_move(terms.soft_links, partition, block, source, target)
    if terms.hard_links.is_used:
        links.apply_link_move(terms.hard_links, partition, block, source, target)
    if terms.set_counts.is_used:
        counted_sets.apply_set_move(terms.set_counts, partition, block, source, target)
    if terms.limits.is_used:
        limits.apply_limit_move(terms.limits, block, source, target)
    if terms.extents.is_used:
        extents.apply_extent_move(terms.extents, partition, block, source, target)
    if terms.disjunctions.is_used:
        disjunctions.apply_disjunction_move(terms.disjunctions, block, source, target)
    if terms.spreads.is_used:
        change = spreads.apply_spread_move(terms.spreads, block, source, target)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.move_limits.is_used:
        change = move_limits.apply_move_limit_move(terms.move_limits, block, source, target)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.formula_counts.is_used:
        change = formula_counts.apply_formula_move(terms.formula_counts, partition, block, target)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.member_counts.is_used:
        change = member_counts.apply_member_move(terms.member_counts, partition, block, source, target)
        cost, penalty = cost + change[0], penalty + change[1]
    if terms.radius_medoids.is_used:
        medoids.apply_medoid_move(terms.radius_medoids, partition, block, source, target)
    reassign_block(partition, block, source, target)
    if terms.radius_medoids.is_used:
        change = medoid_radii.update_medoid_radii(terms.extents, terms.radius_medoids, partition, source, target)
        cost, penalty = cost + change[0], penalty + change[1]
    add_work(partition, 40)
    return cost, penalty


@jit_shared
def measure_terms(terms: Terms, partition: Partition) -> tuple[float, float]:
    """Return the cost, up to a constant, and the hard violation, which is exactly 0 if feasible. Adapts the weights."""
    add_work(partition, 50 + 6 * partition.k)
    cost, violation = occupancy.measure_occupancy(terms.occupancy, partition)
    violation += outliers.measure_outliers(terms.outliers, partition)
    if terms.variance.is_used:
        cost += variance.measure_variance(terms.variance, partition)
    if terms.medoids.is_used:
        cost += medoids.measure_medoids(terms.medoids, partition)
    if terms.soft_links.is_used:
        cost += links.measure_links(terms.soft_links, partition, to_bool(False))
    if terms.hard_links.is_used:
        violation += links.measure_links(terms.hard_links, partition, to_bool(True))
    if terms.set_counts.is_used:
        totals = counted_sets.measure_sets(terms.set_counts, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.extents.is_used:
        totals = extents.measure_extents(terms.extents, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.disjunctions.is_used:
        totals = disjunctions.measure_disjunctions(terms.disjunctions, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.move_limits.is_used:
        totals = move_limits.measure_move_limits(terms.move_limits, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.spreads.is_used:
        totals = spreads.measure_spreads(terms.spreads, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.limits.is_used:
        totals = limits.measure_limits(terms.limits, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.formula_counts.is_used:
        totals = formula_counts.measure_formula_counts(terms.formula_counts, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    if terms.member_counts.is_used:
        totals = member_counts.measure_member_counts(terms.member_counts, partition)
        cost, violation = cost + totals[0], violation + totals[1]
    return cost, violation
