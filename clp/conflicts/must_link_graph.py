"""The hard must-links as a hypergraph, for finding short paths that explain why two nodes share a block."""

from dataclasses import dataclass, replace

import numpy as np

from clp.conflicts.hard_constraints import HardPairs, list_hard_groups
from clp.graph.blocks import Blocks, list_spanning_pairs
from clp.graph.paths import BfsForest, EdgeListGraph
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import Problem
from clp.problem.group_pairs import list_group_pairs

_MAX_EXPLICIT_PAIRS = 200_000  # above this, a group with negative sets contributes only its spanning pairs


@dataclass(frozen=True, slots=True, eq=False)
class MustLinkGraph:
    """A bipartite incidence graph whose vertices are the nodes followed by the hyperedges.

    A hyperedge is a hard pair or a whole set of a must-link group. Any two of its nodes are a pair of its statement,
    so a path crosses a set in one step, and the set's pairs are never enumerated.
    """

    node_count: int
    hyperedges: HardPairs
    graph: EdgeListGraph

    @staticmethod
    def from_hard_pairs(problem: Problem, hard_pairs: HardPairs) -> MustLinkGraph:
        return MustLinkGraph._from_pairs_and_sets(problem, hard_pairs, [])

    @staticmethod
    def from_blocks(
        problem: Problem, blocks: Blocks, node_mask: BoolArray, extra_pairs: HardPairs | None = None
    ) -> MustLinkGraph:
        """Return the graph of the must-links between the nodes in `node_mask`, plus `extra_pairs`.

        `node_mask` must be constant on the rows of each block.
        """
        hard_pairs = HardPairs.from_problem(problem, is_must_link=True)
        set_hyperedges = []
        for group in list_hard_groups(problem, is_must_link=True):
            if group.has_only_positive_sets:
                sets = group.sets.select_sets(group.sets.sizes > 1)
                sets = sets.select_sets(node_mask[sets.indices[sets.offsets[:-1]]])
                set_hyperedges.append((sets, HardPairs.from_group(problem, group, np.zeros((len(sets), 2)))))
                continue
            pairs = list_group_pairs(group, _MAX_EXPLICIT_PAIRS)
            if pairs is None:
                pairs = list_spanning_pairs(group)
            endpoint_blocks = blocks.block_of_row[pairs]
            pairs = pairs[endpoint_blocks[:, 0] == endpoint_blocks[:, 1]]
            hard_pairs = hard_pairs.concatenate_constraints(HardPairs.from_group(problem, group, pairs))
        hard_pairs = hard_pairs.select_constraints(node_mask[hard_pairs.rows[:, 0]] & node_mask[hard_pairs.rows[:, 1]])
        if extra_pairs is not None:
            hard_pairs = hard_pairs.concatenate_constraints(extra_pairs)
        return MustLinkGraph._from_pairs_and_sets(problem, hard_pairs, set_hyperedges)

    @staticmethod
    def _from_pairs_and_sets(
        problem: Problem, hard_pairs: HardPairs, set_hyperedges: list[tuple[RaggedArray, HardPairs]]
    ) -> MustLinkGraph:
        """Build the graph. Each of `set_hyperedges` holds sets of rows, and one placeholder pair per set."""
        node_count = problem.n_rows + len(problem.names)
        pair_sets = RaggedArray.from_sizes(np.full(len(hard_pairs), 2), hard_pairs.rows.ravel())
        nodes_of_hyperedge = RaggedArray.from_parts([pair_sets, *(sets for sets, _ in set_hyperedges)])
        incidences = np.column_stack([nodes_of_hyperedge.indices, node_count + nodes_of_hyperedge.set_indices])
        graph = EdgeListGraph.from_edges(incidences, node_count + len(nodes_of_hyperedge))
        hyperedges = hard_pairs.concatenate_constraints(*(placeholders for _, placeholders in set_hyperedges))
        return MustLinkGraph(node_count, hyperedges, graph)

    def find_disjoint_paths(self, pairs: Int32Array, tokens: Int32Array) -> tuple[Int64Array, HardPairs, Int32Array]:
        """Connect the node `pairs` by short paths that share no hard pair; see `EdgeListGraph.find_disjoint_paths`.

        Returns the indices of the connected pairs, the hard pairs of all paths in path order, and the path of each.
        """
        connected_indices, paths = self.graph.find_disjoint_paths(pairs, tokens)
        vertices = paths.indices
        steps = np.flatnonzero(vertices >= self.node_count)
        path_pairs = self._build_step_pairs(vertices[steps - 1], vertices[steps], vertices[steps + 1])
        return connected_indices, path_pairs, paths.set_indices[steps]

    def collect_tree_pairs(self, forest: BfsForest, leaves: Int32Array) -> HardPairs:
        """Return the hard pairs on the paths from the roots of `forest` to the nodes in `leaves`."""
        vertices = forest.find_ancestors(leaves)
        nodes = vertices[(vertices < self.node_count) & (forest.parents[vertices] != vertices)]
        hyperedge_vertices = forest.parents[nodes]
        return self._build_step_pairs(forest.parents[hyperedge_vertices], hyperedge_vertices, nodes)

    def _build_step_pairs(self, sources: Int32Array, hyperedge_vertices: Int32Array, targets: Int32Array) -> HardPairs:
        """Return the pair (source, target) for each step, attributed to the statement of its hyperedge."""
        hyperedges = self.hyperedges.select_constraints(hyperedge_vertices - self.node_count)
        return replace(hyperedges, rows=np.column_stack([sources, targets]))


def list_spanning_must_links(problem: Problem, blocks: Blocks) -> HardPairs:
    """Return hard must-link pairs that form a spanning tree of each block."""
    nodes = np.arange(len(blocks.block_of_node), dtype=np.int32)
    must_link_graph = MustLinkGraph.from_blocks(problem, blocks, np.ones(len(nodes), np.bool_))
    return must_link_graph.collect_tree_pairs(must_link_graph.graph.build_bfs_forest(nodes), nodes)
