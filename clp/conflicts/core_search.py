"""The search for unsatisfiable cores, from the cheapest test to the most expensive."""

import math
from dataclasses import replace

import numpy as np

from clp.conflicts.assumption_model import AssumptionModel, ColoringInstance
from clp.conflicts.coloring_cores import (
    expand_cannot_link_groups,
    find_clique_cores,
    find_general_core,
    find_odd_cycle_cores,
)
from clp.conflicts.core_bisection import minimize_by_bisection
from clp.conflicts.core_minimization import minimize_core
from clp.conflicts.counting_cores import (
    build_names_core,
    count_nonempty_blocks,
    find_block_count_core,
    find_group_cores,
    find_single_cluster_cores,
)
from clp.conflicts.global_cores import find_quick_global_cores
from clp.conflicts.hard_constraints import (
    Core,
    HardPairs,
    list_cannot_link_pairs,
    list_hard_groups,
    remove_core_constraints,
)
from clp.conflicts.k_range_cores import find_k_range_limit_cores
from clp.conflicts.limit_cores import list_hard_bounds
from clp.conflicts.must_link_graph import MustLinkGraph, list_spanning_must_links
from clp.conflicts.path_cores import find_path_cores
from clp.graph.cliques import has_coloring_obstruction
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem, has_exempting_links
from clp.problem.group_pairs import deduplicate_pairs, encode_pairs
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget

# CP-SAT work for the first general core, for all further ones, and for minimizing all cores.
_FIRST_CORE_WORK = 3.0
_FURTHER_CORES_WORK = 0.2
_MINIMIZATION_WORK = 3.0
_MAX_GENERAL_CORES = 10

# Each round removes the constraints of its cores and searches the remainder.
_TOTAL_ROUND_SIZE = 10_000_000  # rows, links and set members, summed over all rounds
_MIN_ROUNDS = 3
_MAX_ROUNDS = 30

# The number of pairs enumerated per cannot-link group.
_MAX_SIGNED_GROUP_PAIRS = 20_000
_MAX_QUICK_SEARCH_PAIRS = 200_000
_MAX_FULL_SEARCH_PAIRS = 5_000_000

_QUICK_CLIQUE_EFFORT = 1
_FULL_CLIQUE_EFFORT = 25


def find_quick_cores(
    problem: Problem, contraction: Contraction, context: RunContext, min_k: int | None = None
) -> list[Core]:
    """Return the cores found by counting, paths, odd cycles and a short clique search. No two share a hard pair.

    With `min_k`, each core is infeasible for every cluster count from `min_k` to `problem.k`.
    """
    has_free_k = problem.distance_threshold is not None
    k_range = range(problem.k if min_k is None or has_free_k else min_k, problem.k + 1)
    bounds = list_hard_bounds(problem)

    if cores := find_quick_global_cores(problem, contraction.blocks, context):
        return _finalize_cores(problem, cores, context, k_range)
    # Each outlier can replace a cluster for one row, which only the cores of oversized sets account for.
    is_coloring = not has_exempting_links(problem)
    cores, remainder = find_group_cores(problem, problem.k if is_coloring else problem.k + problem.max_outliers)
    if len(problem.names) > problem.k:
        cores.append(build_names_core(problem))
        remainder = remove_core_constraints(remainder, cores[-1:])
    if problem.k == 1 and is_coloring:
        cores += find_single_cluster_cores(remainder)
        cores = cores or find_k_range_limit_cores(problem, contraction, bounds, k_range)
        return _finalize_cores(problem, cores, context, k_range)
    if cores:
        contraction = contract_must_links(remainder)

    for _ in range(_compute_round_count(problem)):
        if not contraction.has_internal_conflict or (cores and context.is_expired):
            break
        path_cores = find_path_cores(remainder, contraction.blocks)
        cores += path_cores
        remainder = remove_core_constraints(remainder, path_cores)
        contraction = contract_must_links(remainder)

    if not contraction.has_internal_conflict and len(problem.names) <= problem.k:
        can_lack_clusters = not has_free_k and (is_coloring or count_nonempty_blocks(contraction.blocks) < k_range[0])
        block_cores = _find_inter_block_cores(remainder, contraction, context, k_range[0]) if can_lack_clusters else []
        cores += block_cores
        if limit_cores := find_k_range_limit_cores(remainder, contraction, bounds, k_range):
            used_keys = set().union(*(_build_pair_keys(core.hard_pairs) for core in block_cores))
            cores += [core for core in limit_cores if used_keys.isdisjoint(_build_pair_keys(core.hard_pairs))]
    return _finalize_cores(problem, cores, context, k_range)


def find_coloring_cores(problem: Problem, contraction: Contraction, context: RunContext) -> list[Core]:
    """Return sets of cannot-links that need more than k clusters. `find_quick_cores` must have found no core."""
    remainder = expand_cannot_link_groups(problem, _MAX_FULL_SEARCH_PAIRS)
    if remainder is not problem:
        contraction = contract_must_links(remainder)
    cores = _find_cycle_or_clique_cores(remainder, contraction, context, _FULL_CLIQUE_EFFORT)
    if cores or problem.k <= 2:
        return _finalize_cores(problem, cores, context, range(problem.k, problem.k + 1))

    first_core_budget = WorkBudget(context, _FIRST_CORE_WORK)
    further_cores_budget = WorkBudget(context, _FURTHER_CORES_WORK)
    minimization_budget = WorkBudget(context, _MINIMIZATION_WORK)
    while len(cores) < _MAX_GENERAL_CORES:
        search_budget = further_cores_budget if cores else first_core_budget
        core = find_general_core(remainder, contraction, search_budget, minimization_budget)
        if core is None:
            break
        cores.append(minimize_core(problem, core, minimization_budget))
        remainder = remove_core_constraints(remainder, cores[-1:])
        contraction = contract_must_links(remainder)
    return sorted(cores, key=lambda core: len(core.hard_pairs))


def find_labels_or_core(problem: Problem, contraction: Contraction, budget: WorkBudget) -> Int32Array | Core | None:
    """Solve all hard pairs with CP-SAT, and return feasible row labels or a core.

    Returns None if the model is too large or `budget` is exhausted.
    """
    blocks = contraction.blocks
    cannot_links = list_cannot_link_pairs(problem, _MAX_FULL_SEARCH_PAIRS)
    if cannot_links is None:
        return None
    endpoint_blocks = blocks.block_of_node[cannot_links.rows]
    edges = deduplicate_pairs(endpoint_blocks)
    instance = ColoringInstance(
        problem.k,
        nodes=np.arange(len(blocks), dtype=np.int32),
        pairs=edges,
        is_must_link=np.zeros(len(edges), np.bool_),
        anchors=blocks.anchors.astype(np.int64),
        has_rows=blocks.row_counts > 0,
        free_row_count=0,
    )
    if budget.is_exhausted or not instance.is_tractable:
        return None
    block_labels, core_mask = AssumptionModel(instance).solve_with_assumptions(np.ones(len(edges), np.bool_), budget)
    if core_mask is None:
        return None if block_labels is None else blocks.expand_labels(block_labels, problem.k)
    is_in_core = np.isin(encode_pairs(endpoint_blocks), encode_pairs(edges[core_mask]))
    must_links = list_spanning_must_links(problem, blocks)
    hard_pairs = must_links.concatenate_constraints(cannot_links.select_constraints(is_in_core))
    core = Core("general", hard_pairs, is_minimal=False)
    return minimize_core(problem, core, WorkBudget(budget.context, _MINIMIZATION_WORK))


def _find_inter_block_cores(problem: Problem, contraction: Contraction, context: RunContext, min_k: int) -> list[Core]:
    """Return a core for fewer than `min_k` blocks, or else the odd cycles or cliques that a short search finds."""
    blocks = contraction.blocks
    if count_nonempty_blocks(blocks) < min_k:
        must_link_graph = MustLinkGraph.from_blocks(problem, blocks, np.ones(len(blocks.block_of_node), np.bool_))
        core = find_block_count_core(replace(problem, k=min_k), must_link_graph)
        return [core] if core else []
    if has_coloring_obstruction(contraction):
        max_pairs = _MAX_QUICK_SEARCH_PAIRS
    else:
        cannot_link_groups = list_hard_groups(problem, is_must_link=False)
        signed_groups = [group for group in cannot_link_groups if not group.has_only_positive_sets]
        if not signed_groups:
            return []
        # The contraction has no edges for these groups, and enumerating many pairs would cost more than a solve.
        problem = replace(problem, group_constraints=(*list_hard_groups(problem, is_must_link=True), *signed_groups))
        max_pairs = _MAX_SIGNED_GROUP_PAIRS
    expanded = expand_cannot_link_groups(problem, max_pairs)
    if expanded is not problem:
        contraction = contract_must_links(expanded)
    return _find_cycle_or_clique_cores(expanded, contraction, context, _QUICK_CLIQUE_EFFORT)


def _find_cycle_or_clique_cores(
    problem: Problem, contraction: Contraction, context: RunContext, effort: int
) -> list[Core]:
    """Return odd cycles if k is 2, else cliques. Every cannot-link of `problem` must be an explicit pair."""
    cores: list[Core] = []
    for _ in range(_compute_round_count(problem)):
        if problem.k == 2:
            new_cores = find_odd_cycle_cores(problem, contraction)
        else:
            new_cores = find_clique_cores(problem, contraction, effort)
        cores += new_cores
        if not new_cores or context.is_expired:
            break
        problem = remove_core_constraints(problem, new_cores)
        contraction = contract_must_links(problem)
    return cores


def _minimize_core_for_k_range(problem: Problem, core: Core, k_range: range, budget: WorkBudget) -> Core:
    """Minimize `core` by the cheapest method that is valid for its kind and for `k_range`."""
    if core.bounds or core.global_constraints:
        return minimize_by_bisection(problem, core, k_range, budget)
    has_free_k = problem.distance_threshold is not None
    is_coloring = not has_free_k and len(k_range) == 1 and not has_exempting_links(problem)
    if is_coloring or core.kind in ("names", "blocks", "group"):
        return minimize_core(problem, core, budget)
    required_free_row_count = len(problem.names) if has_free_k else problem.k + 1
    if core.is_minimal and problem.n_rows - 2 * len(core.hard_pairs) >= required_free_row_count:
        return core
    return minimize_by_bisection(problem, replace(core, feasible_k=None), k_range, budget)


def _build_pair_keys(hard_pairs: HardPairs) -> set[tuple[int, int]]:
    """Return the (statement, encoded endpoints) key of each pair."""
    return set(zip(hard_pairs.statements.tolist(), encode_pairs(hard_pairs.rows).tolist(), strict=True))


def _compute_round_count(problem: Problem) -> int:
    set_member_count = sum(len(group.sets.indices) for group in problem.group_constraints)
    problem_size = problem.n_rows + len(problem.links) + set_member_count
    return min(max(math.ceil(_TOTAL_ROUND_SIZE / problem_size), _MIN_ROUNDS), _MAX_ROUNDS)


def _finalize_cores(problem: Problem, cores: list[Core], context: RunContext, k_range: range) -> list[Core]:
    """Minimize `cores`, sort them by size, and remove duplicates.

    A duplicate has the same bounds as an earlier core and no pairs, or repeats a pair that occurs in several sets of
    one group constraint.
    """
    budget = WorkBudget(context, _MINIMIZATION_WORK)
    minimized_cores = [_minimize_core_for_k_range(problem, core, k_range, budget) for core in cores]
    seen_pair_keys: set[tuple[int, int]] = set()
    seen_bounds = set()
    distinct_cores = []
    for core in sorted(minimized_cores, key=lambda core: len(core.hard_pairs)):
        hard_pairs = core.hard_pairs
        if not len(hard_pairs):
            if (core.bounds, core.global_constraints) in seen_bounds:
                continue
            seen_bounds.add((core.bounds, core.global_constraints))
        if problem.group_constraints and hard_pairs.source_indices.min(initial=0) < 0:
            pair_keys = _build_pair_keys(hard_pairs.select_constraints(hard_pairs.source_indices < 0))
            if not seen_pair_keys.isdisjoint(pair_keys):
                continue
            seen_pair_keys |= pair_keys
        distinct_cores.append(core)
    return distinct_cores
