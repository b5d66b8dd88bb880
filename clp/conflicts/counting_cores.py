"""Cores that counting proves: more than k names, a cannot-link set of more than k rows, or fewer than k blocks."""

from dataclasses import replace

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs, list_hard_groups
from clp.conflicts.must_link_graph import MustLinkGraph
from clp.graph.blocks import Blocks
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints
from clp.problem.definition import Problem, build_anchor_links
from clp.problem.group_pairs import list_equal_key_pairs, select_group_sets


def build_names_core(problem: Problem) -> Core:
    """Return one label constraint for each of k + 1 names, on distinct rows if possible.

    `problem` must have more than k names.
    """
    label_constraints = problem.label_constraints
    # Positive constraints are preferred, then hard ones.
    order = np.argsort(2 * ~label_constraints.is_positive + ~label_constraints.is_hard, kind="stable")
    ranks_of_name = RaggedArray.from_keys(label_constraints.clusters[order], len(problem.names))
    constraint_of_row: dict[int, int] = {}
    repeated_row_constraints = []
    for name in np.argsort(ranks_of_name.sizes, kind="stable").tolist():
        candidates = order[ranks_of_name[name][: problem.k + 1]].tolist()
        on_unused_rows = [index for index in candidates if label_constraints.rows[index] not in constraint_of_row]
        if on_unused_rows:
            constraint_of_row[int(label_constraints.rows[on_unused_rows[0]])] = on_unused_rows[0]
        else:
            repeated_row_constraints += candidates[:1]
    selected = np.sort(np.array([*constraint_of_row.values(), *repeated_row_constraints][: problem.k + 1], np.int64))
    is_minimal = len(constraint_of_row) > problem.k and bool(label_constraints.is_positive[selected].all())
    anchor_links = build_anchor_links(problem).select_constraints(selected)
    hard_pairs = HardPairs.from_links(anchor_links, len(problem.links) + selected)
    return Core("names", hard_pairs, is_minimal, feasible_k=len(problem.names))


def find_group_cores(problem: Problem, max_size: int) -> tuple[list[Core], Problem]:
    """Return a core for each hard cannot-link set of more than `max_size` rows, and `problem` without those sets."""
    cores, remaining_groups = [], []
    for group in problem.group_constraints:
        if group.is_hard and not group.is_must_link and group.has_only_positive_sets:
            is_oversized = group.sets.sizes > max_size
            if is_oversized.any():
                cores += _build_oversized_set_cores(problem, group, group.sets.select_sets(is_oversized), max_size)
                group = select_group_sets(group, ~is_oversized)
        remaining_groups.append(group)
    return cores, replace(problem, group_constraints=tuple(remaining_groups))


def _build_oversized_set_cores(problem: Problem, group: GroupConstraints, sets: RaggedArray, k: int) -> list[Core]:
    """Return a core on the first `k` + 1 rows of each of `sets`. Its pairs are a star that represents the clique."""
    cliques = sets.indices[sets.offsets[:-1, None] + np.arange(k + 1)]
    # Sets may overlap. A row counts only for the first clique that contains it, so that no two cores share a pair.
    first_clique_of_row = np.full(problem.n_rows, len(cliques))
    np.minimum.at(first_clique_of_row, cliques.ravel(), np.arange(len(cliques)).repeat(k + 1))
    is_disjoint = (first_clique_of_row[cliques] == np.arange(len(cliques))[:, None]).all(axis=1)
    cliques, set_sizes = cliques[is_disjoint], sets.sizes[is_disjoint]
    star_edges = np.column_stack([cliques[:, 0].repeat(k), cliques[:, 1:].ravel()])
    clique_of_edge = np.arange(len(cliques), dtype=np.int32).repeat(k)
    stars = HardPairs.from_group(problem, group, star_edges).split_by_key(clique_of_edge, len(cliques))
    return [
        Core("group", star, is_minimal=True, subject_nodes=tuple(clique), feasible_k=set_size)
        for star, clique, set_size in zip(stars, cliques.tolist(), set_sizes.tolist(), strict=True)
    ]


def find_single_cluster_cores(problem: Problem) -> list[Core]:
    """Return the cores for k = 1, where each hard cannot-link is a core by itself."""
    cannot_links = HardPairs.from_problem(problem, is_must_link=False)
    for group in list_hard_groups(problem, is_must_link=False):
        pairs = list_equal_key_pairs(group, np.zeros(problem.n_rows, np.int32))
        cannot_links = cannot_links.concatenate_constraints(HardPairs.from_group(problem, group, pairs))
    single_pairs = cannot_links.split_by_key(np.arange(len(cannot_links)), len(cannot_links))
    cores = []
    for pair, (first, second) in zip(single_pairs, cannot_links.rows.tolist(), strict=True):
        if first == second:
            cores.append(Core("chain", pair, is_minimal=True))
        else:
            cores.append(Core("clique", pair, is_minimal=True, subject_nodes=(first, second), feasible_k=2))
    return cores


def count_nonempty_blocks(blocks: Blocks) -> int:
    """Return the number of blocks with rows, which excludes the anchors of names without a hard seed."""
    return len(blocks) - int(np.count_nonzero(blocks.row_counts[blocks.anchors] == 0))


def find_block_count_core(problem: Problem, must_link_graph: MustLinkGraph) -> Core | None:
    """Return a minimal set of must-links that merges the rows into k - 1 blocks, or None if there is none.

    `must_link_graph` must not connect two anchors.
    """
    forest = must_link_graph.graph.build_bfs_forest(np.arange(problem.n_rows, dtype=np.int32))
    non_root_rows = forest.order[(forest.order < problem.n_rows) & (forest.parents[forest.order] != forest.order)]
    block_count = problem.n_rows - len(non_root_rows)
    if block_count >= problem.k:
        return None
    merge_count = max(problem.n_rows - problem.k + 1, 0)
    hard_pairs = must_link_graph.collect_tree_pairs(forest, non_root_rows[:merge_count])
    return Core("blocks", hard_pairs, is_minimal=True, feasible_k=block_count)
