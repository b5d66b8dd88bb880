"""Must-link paths between two nodes, and the cores that such paths form with a cannot-link or with two seeds."""

from dataclasses import replace

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs, list_hard_groups
from clp.conflicts.must_link_graph import MustLinkGraph
from clp.graph.blocks import Blocks, find_blocks
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.conflicts import Fact
from clp.problem.constraints import GroupConstraints, LabelConstraints
from clp.problem.definition import Problem
from clp.problem.facts import build_link_facts
from clp.problem.group_pairs import list_equal_key_pairs
from clp.problem.job import Job


def find_shortest_must_link_path(job: Job, blocks: Blocks, first: int, second: int) -> tuple[Fact, ...] | None:
    """Return the facts of a shortest hard must-link path from node `first` to `second`, or None if there is none.

    A node is a row, or `n_rows + c` for the cluster named `names[c]`. Runs in time linear in the problem size.
    """
    block_of_node = blocks.block_of_node
    if block_of_node[first] != block_of_node[second]:
        return None
    must_link_graph = MustLinkGraph.from_blocks(job.problem, blocks, block_of_node == block_of_node[first])
    forest = must_link_graph.graph.build_bfs_forest(np.array([first]))
    return build_link_facts(job, must_link_graph.collect_tree_pairs(forest, np.array([second])))


def find_path_cores(problem: Problem, blocks: Blocks) -> list[Core]:
    """Return must-link paths between the rows of a cannot-link, or between seeds of different names.

    No two cores share a hard pair.
    """
    block_of_node = blocks.block_of_node
    cannot_links = _list_intra_block_cannot_links(problem, blocks)
    is_shared_anchor = np.bincount(blocks.anchors)[blocks.anchors] > 1
    seeds, seed_pairs = _find_conflicting_seeds(problem, is_shared_anchor)

    has_conflict = np.zeros(len(blocks), np.bool_)
    has_conflict[block_of_node[cannot_links.rows[:, 0]]] = True
    has_conflict[blocks.anchors[is_shared_anchor]] = True
    node_mask = has_conflict[block_of_node]
    # A path through two anchors would contain a shorter conflict, so anchors that share a block are excluded.
    node_mask[problem.n_rows :] &= ~is_shared_anchor
    must_link_graph = MustLinkGraph.from_blocks(problem, blocks, node_mask)

    # Each seed and each cannot-link has its own token, so that it occurs in at most one core.
    cannot_link_tokens = len(seeds) + np.arange(len(cannot_links)).repeat(2).reshape(-1, 2)
    connected_indices, path_pairs, path_of_pair = must_link_graph.find_disjoint_paths(
        np.concatenate([seeds.rows[seed_pairs, 0], cannot_links.rows]), np.concatenate([seed_pairs, cannot_link_tokens])
    )

    is_seed_path = connected_indices < len(seed_pairs)
    connected_seeds = seed_pairs[connected_indices[is_seed_path]]
    hard_pairs = seeds.select_constraints(connected_seeds[:, 0]).concatenate_constraints(
        path_pairs,
        seeds.select_constraints(connected_seeds[:, 1]),
        cannot_links.select_constraints(connected_indices[~is_seed_path] - len(seed_pairs)),
    )
    paths = np.arange(len(connected_indices))
    core_of_pair = np.concatenate([paths[is_seed_path], path_of_pair, paths[is_seed_path], paths[~is_seed_path]])
    pairs_by_core = hard_pairs.split_by_key(core_of_pair, len(paths))
    return [
        Core("two_names" if has_seeds else "chain", core_pairs, is_minimal=True)
        for core_pairs, has_seeds in zip(pairs_by_core, is_seed_path.tolist(), strict=True)
    ]


def _list_intra_block_cannot_links(problem: Problem, blocks: Blocks) -> HardPairs:
    cannot_links = HardPairs.from_problem(problem, is_must_link=False)
    endpoint_blocks = blocks.block_of_node[cannot_links.rows]
    cannot_links = cannot_links.select_constraints(endpoint_blocks[:, 0] == endpoint_blocks[:, 1])
    for group in list_hard_groups(problem, is_must_link=False):
        pairs = list_equal_key_pairs(group, blocks.block_of_row)
        cannot_links = cannot_links.concatenate_constraints(HardPairs.from_group(problem, group, pairs))
    return cannot_links


def _find_conflicting_seeds(problem: Problem, name_mask: BoolArray) -> tuple[HardPairs, Int32Array]:
    """Return the hard seeds of the names in `name_mask`, and index pairs into them, shape (n_pairs, 2).

    The two seeds of a pair have different names, although links and rules alone connect their rows.
    """
    seeds = HardPairs.from_problem(problem, is_must_link=True)
    seeds = seeds.select_constraints(np.isin(seeds.rows[:, 1], problem.n_rows + np.flatnonzero(name_mask)))
    if not len(seeds):
        return seeds, np.empty((0, 2), np.int32)
    seeds = seeds.select_constraints(np.argsort(seeds.rows[:, 0], kind="stable"))
    # Pairs with different names are all pairs of seeds minus the pairs within each name.
    seeds_of_name = RaggedArray.from_keys(seeds.rows[:, 1] - problem.n_rows, len(problem.names))
    sets = RaggedArray.from_parts([RaggedArray.from_arrays([np.arange(len(seeds))]), seeds_of_name])
    signs = np.array([1] + [-1] * len(seeds_of_name), np.int32)
    different_names = GroupConstraints(0, False, sets, signs)
    unseeded_blocks = find_blocks(replace(problem, label_constraints=LabelConstraints.from_arrays()))
    return seeds, list_equal_key_pairs(different_names, unseeded_blocks.block_of_row[seeds.rows[:, 0]])
