"""Cores of cannot-links between blocks that need more than k clusters."""

from dataclasses import replace

import numpy as np

from clp.conflicts.assumption_model import AssumptionModel, ColoringInstance
from clp.conflicts.core_minimization import minimize_by_deletion
from clp.conflicts.hard_constraints import IMPLICIT_STATEMENT, Core, HardPairs, list_hard_groups
from clp.conflicts.must_link_graph import MustLinkGraph
from clp.graph.bipartite import compute_two_coloring
from clp.graph.blocks import Blocks
from clp.graph.breakout import compute_breakout_scores
from clp.graph.cliques import compute_maximal_clique_size, find_cliques
from clp.graph.contraction import Contraction
from clp.graph.k_core import compute_k_core, filter_k_core_edges, list_k_core_edges
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.definition import Problem
from clp.problem.group_pairs import encode_pairs, select_representative_pairs
from clp.runtime.work_budget import WorkBudget

_INITIAL_SUBGRAPH_SIZE = 16  # blocks
_NO_CORE = -1


def expand_cannot_link_groups(problem: Problem, max_pairs: int) -> Problem:
    """Return a relaxation of `problem` in which up to `max_pairs` links replace each hard cannot-link group."""
    cannot_link_groups = list_hard_groups(problem, is_must_link=False)
    if not cannot_link_groups:
        return problem
    endpoints = HardPairs.from_problem(problem).rows.ravel()
    constraint_counts = np.bincount(endpoints, minlength=problem.n_rows)[: problem.n_rows]
    for group in problem.group_constraints:
        constraint_counts[group.sets.indices] += group.is_hard
    group_links = []
    for group in cannot_link_groups:
        pairs = select_representative_pairs(group, problem.k, constraint_counts > 1, max_pairs)
        group_links.append(HardPairs.from_group(problem, group, pairs).to_links())
    return replace(
        problem,
        links=problem.links.concatenate_constraints(*group_links),
        group_constraints=tuple(list_hard_groups(problem, is_must_link=True)),
    )


def find_odd_cycle_cores(problem: Problem, contraction: Contraction) -> list[Core]:
    """Return cycles with an odd number of cannot-links, which are cores for k = 2. No two share a hard pair."""
    colors, is_bipartite = compute_two_coloring(contraction)
    if is_bipartite:
        return []
    blocks = contraction.blocks
    cannot_links = _list_cannot_links_with_anchors(problem)
    endpoint_colors = colors[blocks.block_of_node[cannot_links.rows]]
    is_violated = endpoint_colors[:, 0] == endpoint_colors[:, 1]
    violated = cannot_links.select_constraints(is_violated)

    # A violated cannot-link closes an odd cycle with any path of satisfied pairs between its endpoints.
    node_mask = np.ones(problem.n_rows + len(problem.names), np.bool_)
    graph = MustLinkGraph.from_blocks(problem, blocks, node_mask, cannot_links.select_constraints(~is_violated))
    tokens = np.arange(len(violated), dtype=np.int32).repeat(2).reshape(-1, 2)
    connected_indices, path_pairs, path_of_pair = graph.find_disjoint_paths(violated.rows, tokens)
    cycle_count = len(connected_indices)
    cycle_pairs = path_pairs.concatenate_constraints(violated.select_constraints(connected_indices))
    cycle_of_pair = np.concatenate([path_of_pair, np.arange(cycle_count)])

    cores = []
    for cycle in cycle_pairs.split_by_key(cycle_of_pair, cycle_count):
        explicit_pairs = cycle.explicit_pairs
        # The cannot-link between two anchors holds even if the cycle does not use it, and is then a chord.
        has_chord = len(explicit_pairs) == len(cycle) and np.count_nonzero(cycle.rows >= problem.n_rows) > 2
        cores.append(Core("cycle", explicit_pairs, is_minimal=not has_chord, feasible_k=3))
    return cores


def find_clique_cores(problem: Problem, contraction: Contraction, effort: int) -> list[Core]:
    """Return cliques of k + 1 blocks, with the must-links that connect the cannot-link endpoints in each block."""
    cliques = find_cliques(contraction, effort)
    if not len(cliques):
        return []
    blocks = contraction.blocks
    block_of_node = blocks.block_of_node
    core_of_block = np.full(len(blocks), _NO_CORE, np.int32)
    core_of_block[cliques] = np.arange(len(cliques))[:, None]
    cannot_links = _select_inter_block_pairs(problem, blocks, core_of_block)
    pairs_by_core = _add_connecting_must_links(problem, blocks, cannot_links, core_of_block)
    cores = []
    for clique, hard_pairs in zip(cliques, pairs_by_core, strict=True):
        endpoints = np.unique(hard_pairs.rows[~hard_pairs.is_must_link])
        representatives = endpoints[np.unique(block_of_node[endpoints], return_index=True)[1]]
        core = Core(
            "clique",
            hard_pairs.explicit_pairs,
            is_minimal=True,
            subject_nodes=tuple(sorted(representatives.tolist())),
            feasible_k=compute_maximal_clique_size(contraction, clique),
        )
        cores.append(core)
    return cores


def find_general_core(
    problem: Problem, contraction: Contraction, search_budget: WorkBudget, minimization_budget: WorkBudget
) -> Core | None:
    """Return a subgraph that CP-SAT proves not to be k-colorable, or None if none is found within `search_budget`.

    The candidates are induced by the blocks with the highest breakout scores, and double in size at each step.
    """
    k, blocks = problem.k, contraction.blocks
    edges = list_k_core_edges(contraction, compute_k_core(contraction))
    scores = compute_breakout_scores(edges, len(blocks), k, search_budget.context) if len(edges) else None
    if scores is None:
        return None
    block_ranks = np.argsort(np.argsort(-scores, kind="stable"))
    edge_ranks = block_ranks[edges].max(axis=1)
    order = np.argsort(-edge_ranks, kind="stable")
    edges, edge_ranks = edges[order], edge_ranks[order]

    subgraph_size = _INITIAL_SUBGRAPH_SIZE
    tested_edge_count = 0
    while tested_edge_count < len(edges):
        subgraph_edges = filter_k_core_edges(edges[edge_ranks < subgraph_size], k)
        subgraph_size *= 2
        instance = ColoringInstance.from_edges(subgraph_edges, k)
        if search_budget.is_exhausted or not instance.is_tractable:
            return None
        if len(subgraph_edges) > tested_edge_count:
            tested_edge_count = len(subgraph_edges)
            edge_mask = np.ones(tested_edge_count, np.bool_)
            _, core_mask = AssumptionModel(instance).solve_with_assumptions(edge_mask, search_budget)
            if core_mask is not None:
                core_edges = filter_k_core_edges(subgraph_edges[core_mask], k)
                return _build_core_from_edges(problem, blocks, core_edges, minimization_budget)
    return None


def _build_core_from_edges(problem: Problem, blocks: Blocks, edges: Int32Array, budget: WorkBudget) -> Core:
    """Return the hard pairs that imply the block `edges`, which are not k-colorable.

    The edges are minimized first, because that model is smaller than the one on rows.
    """
    assumption_model = AssumptionModel(ColoringInstance.from_edges(edges, problem.k))
    edge_mask, are_edges_minimal = minimize_by_deletion(assumption_model, np.ones(len(edges), np.bool_), budget)
    core_of_block = np.full(len(blocks), _NO_CORE, np.int32)
    core_of_block[edges[edge_mask]] = 0
    cannot_links = _select_inter_block_pairs(problem, blocks, core_of_block)
    is_in_core = np.isin(encode_pairs(blocks.block_of_node[cannot_links.rows]), encode_pairs(edges[edge_mask]))
    cannot_links = cannot_links.select_constraints(is_in_core)
    (hard_pairs,) = _add_connecting_must_links(problem, blocks, cannot_links, core_of_block)
    is_minimal = are_edges_minimal and not hard_pairs.is_must_link.any() and int(hard_pairs.rows.max()) < problem.n_rows
    return Core("general", hard_pairs.explicit_pairs, is_minimal, feasible_k=problem.k + 1 if is_minimal else None)


def _list_cannot_links_with_anchors(problem: Problem) -> HardPairs:
    anchors = problem.n_rows + np.arange(len(problem.names), dtype=np.int32)
    return HardPairs.from_anchors(anchors).concatenate_constraints(HardPairs.from_problem(problem, is_must_link=False))


def _select_inter_block_pairs(problem: Problem, blocks: Blocks, core_of_block: Int32Array) -> HardPairs:
    """Return one cannot-link for each two adjacent blocks of one core, preferring rows that other pairs also use."""
    cannot_links = _list_cannot_links_with_anchors(problem)
    endpoint_cores = core_of_block[blocks.block_of_node[cannot_links.rows]]
    is_within_core = (endpoint_cores[:, 0] == endpoint_cores[:, 1]) & (endpoint_cores[:, 0] != _NO_CORE)
    cannot_links = cannot_links.select_constraints(is_within_core)
    degree_sums: Int64Array = np.bincount(cannot_links.rows.ravel())[cannot_links.rows].sum(axis=1)
    # Implicit pairs come first, since a statement that repeats one would be redundant in the core.
    order = np.lexsort((-degree_sums, cannot_links.statements != IMPLICIT_STATEMENT))
    _, first_indices = np.unique(encode_pairs(blocks.block_of_node[cannot_links.rows[order]]), return_index=True)
    return cannot_links.select_constraints(np.sort(order[first_indices]))


def _add_connecting_must_links(
    problem: Problem, blocks: Blocks, cannot_links: HardPairs, core_of_block: Int32Array
) -> list[HardPairs]:
    """Return, for each core, its `cannot_links` and a tree of must-links between their endpoints in each block."""
    block_of_node = blocks.block_of_node
    endpoints = np.unique(cannot_links.rows)
    has_several_endpoints = np.bincount(block_of_node[endpoints], minlength=len(blocks)) > 1
    hard_pairs = cannot_links
    if has_several_endpoints.any():
        must_link_graph = MustLinkGraph.from_blocks(problem, blocks, has_several_endpoints[block_of_node])
        must_links = must_link_graph.collect_tree_pairs(must_link_graph.graph.build_bfs_forest(endpoints), endpoints)
        hard_pairs = cannot_links.concatenate_constraints(must_links)
    core_of_pair = core_of_block[block_of_node[hard_pairs.rows[:, 0]]]
    return hard_pairs.split_by_key(core_of_pair, int(core_of_block.max()) + 1)
