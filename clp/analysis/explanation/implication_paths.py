"""Paths of hard constraints that determine whether two rows share a cluster."""

from typing import NamedTuple

import numpy as np

from clp.conflicts.hard_constraints import HardPairs, list_hard_groups
from clp.conflicts.must_link_graph import MustLinkGraph
from clp.conflicts.path_cores import find_shortest_must_link_path
from clp.graph.blocks import Blocks
from clp.numerics.array_types import BoolArray
from clp.problem.conflicts import Fact
from clp.problem.definition import Problem
from clp.problem.facts import build_link_facts
from clp.problem.group_pairs import list_equal_key_pairs
from clp.problem.job import Job

_MAX_EXPLICIT_PAIRS = 1_000_000


class ImplicationPath(NamedTuple):
    """A path of `facts` between two rows. `is_by_elimination` means that the implication depends on k = 2."""

    facts: tuple[Fact, ...] = ()
    implies_must_link: bool | None = None
    is_by_elimination: bool = False


def find_implication_path(job: Job, blocks: Blocks, first: int, second: int) -> ImplicationPath:
    """Return a path from `first` to `second` that implies a must-link or cannot-link; empty if none is found."""
    if (path := find_shortest_must_link_path(job, blocks, first, second)) is not None:
        return ImplicationPath(path, True)
    problem = job.problem
    block_of_node = blocks.block_of_node
    node_mask = (block_of_node == block_of_node[first]) | (block_of_node == block_of_node[second])
    cannot_links = _collect_cannot_links(problem, node_mask)
    cannot_links = cannot_links.select_constraints(
        block_of_node[cannot_links.rows[:, 0]] != block_of_node[cannot_links.rows[:, 1]]
    )
    if len(cannot_links):
        # The shortest walk may cross three times, which proves nothing, so only its first crossing is kept.
        walk = _find_shortest_walk(problem, blocks, node_mask, cannot_links, first, second)
        crossing = walk.select_constraints(np.flatnonzero(~walk.is_must_link)[:1])
        entry_node, exit_node = crossing.rows[0].tolist()
        prefix = find_shortest_must_link_path(job, blocks, first, entry_node) or ()
        suffix = find_shortest_must_link_path(job, blocks, exit_node, second) or ()
        return ImplicationPath((*prefix, *build_link_facts(job, crossing.explicit_pairs), *suffix), False)
    if problem.k == 2 and problem.distance_threshold is None:  # two cannot-links in sequence imply a must-link
        all_nodes = np.ones(len(block_of_node), np.bool_)
        walk = _find_shortest_walk(problem, blocks, all_nodes, _collect_cannot_links(problem, all_nodes), first, second)
        if len(walk):
            implies_must_link = bool(np.count_nonzero(~walk.is_must_link) % 2 == 0)
            return ImplicationPath(build_link_facts(job, walk.explicit_pairs), implies_must_link, True)
    return ImplicationPath()


def _collect_cannot_links(problem: Problem, node_mask: BoolArray) -> HardPairs:
    """Return the hard cannot-links within `node_mask`, at most `_MAX_EXPLICIT_PAIRS` per group statement."""
    anchors = problem.n_rows + np.flatnonzero(node_mask[problem.n_rows :]).astype(np.int32)
    hard_pairs = HardPairs.from_problem(problem, is_must_link=False)
    hard_pairs = hard_pairs.select_constraints(node_mask[hard_pairs.rows].all(axis=1))
    hard_pairs = hard_pairs.concatenate_constraints(HardPairs.from_anchors(anchors))
    keys = np.where(node_mask[: problem.n_rows], 0, np.arange(1, problem.n_rows + 1)).astype(np.int32)
    for groups in list_hard_groups(problem, is_must_link=False):
        pairs = list_equal_key_pairs(groups, keys, _MAX_EXPLICIT_PAIRS)
        hard_pairs = hard_pairs.concatenate_constraints(HardPairs.from_group(problem, groups, pairs))
    return hard_pairs


def _find_shortest_walk(
    problem: Problem, blocks: Blocks, node_mask: BoolArray, cannot_links: HardPairs, first: int, second: int
) -> HardPairs:
    """Return a shortest walk from `first` to `second` over must-links and `cannot_links`; empty if none exists."""
    must_link_graph = MustLinkGraph.from_blocks(problem, blocks, node_mask, cannot_links)
    forest = must_link_graph.graph.build_bfs_forest(np.array([first]))
    return must_link_graph.collect_tree_pairs(forest, np.array([first if forest.parents[second] < 0 else second]))
