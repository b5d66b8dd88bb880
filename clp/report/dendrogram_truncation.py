"""Truncation of a dendrogram to at most `MAX_LEAVES` drawn leaves."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.report.text_layout import truncate_text

if TYPE_CHECKING:
    from clp.results.tree import Tree

MAX_LEAVES = 60
_MAX_ARCS = 60
_ARC_KEY_SHAPE = (MAX_LEAVES + 1, MAX_LEAVES + 1, 2, 2)  # upper leaf + 1, lower leaf + 1, is_must_link, is_hard


@dataclass(frozen=True, slots=True, eq=False)
class TruncatedDendrogram:
    """The drawn leaves of a dendrogram. Each leaf is one row or a collapsed subtree."""

    nodes: Int64Array  # the dendrogram node of each leaf
    leaf_of_row: Int32Array  # -1 for a row in an omitted tree
    rows: RaggedArray  # the rows of each leaf
    hidden_tree_count: int

    @staticmethod
    def from_tree(tree: Tree) -> TruncatedDendrogram:
        """Undo the last merges until there are `MAX_LEAVES` leaves. Of a larger forest, keep the largest trees."""
        dendrogram = tree.dendrogram
        sizes, offsets = dendrogram.sizes, dendrogram.offsets
        max_trees = MAX_LEAVES if dendrogram.n_trees <= MAX_LEAVES else MAX_LEAVES // 2
        leaf_nodes = set(dendrogram.roots[np.argsort(-sizes[dendrogram.roots], kind="stable")[:max_trees]].tolist())
        hidden_tree_count = dendrogram.n_trees - len(leaf_nodes)
        # A subtree of must-link merges has height 0, so it is expanded only if all rows fit.
        first_expandable_node = dendrogram.n_rows + dendrogram.must_link_merge_count * (dendrogram.n_rows > MAX_LEAVES)
        while len(leaf_nodes) < MAX_LEAVES and (node := max(leaf_nodes)) >= first_expandable_node:
            leaf_nodes.remove(node)
            leaf_nodes.update(dendrogram.children[node - dendrogram.n_rows].tolist())
        nodes = np.array(sorted(leaf_nodes, key=offsets.__getitem__))
        leaf_of_offset = np.full(dendrogram.n_rows, -1, np.int32)
        for leaf, node in enumerate(nodes):
            leaf_of_offset[offsets[node] : offsets[node] + sizes[node]] = leaf
        leaf_of_row = leaf_of_offset[offsets[: dendrogram.n_rows]]
        return TruncatedDendrogram(
            nodes, leaf_of_row, RaggedArray.from_keys(leaf_of_row, len(nodes)), hidden_tree_count
        )

    def format_caption(self, tree: Tree, leaf: int) -> str:
        """Return the first row id of `leaf`, with the row count if it is a collapsed subtree."""
        rows = self.rows[leaf]
        row_id = tree.job.row_ids.get_id(rows[0])
        if len(rows) == 1:
            return truncate_text(row_id, 30)
        return f"{truncate_text(row_id, 16)}, ... ({format_count(len(rows), 'row')})"

    def collect_seed_names(self, tree: Tree) -> dict[int, str]:
        """Map each leaf that has positive label constraints to their comma-separated cluster names."""
        problem = tree.job.problem
        seeds = problem.label_constraints.select_constraints(problem.label_constraints.is_positive)
        names_of_leaf: dict[int, list[str]] = {}
        for leaf, cluster in np.unique(np.column_stack([self.leaf_of_row[seeds.rows], seeds.clusters]), axis=0):
            names_of_leaf.setdefault(int(leaf), []).append(problem.names[cluster])
        return {leaf: truncate_text(", ".join(names), 18) for leaf, names in names_of_leaf.items() if leaf >= 0}

    def find_rule_leaves(self, tree: Tree) -> Int64Array:
        """Return the leaves with a row in a group constraint or a negative label constraint."""
        problem = tree.job.problem
        rows = [problem.label_constraints.rows[~problem.label_constraints.is_positive]]
        rows += [groups.sets.select_sets(groups.sets.sizes > 1).indices for groups in problem.group_constraints]
        return np.flatnonzero(np.bincount(self.leaf_of_row[np.concatenate(rows)] + 1, minlength=1)[1:])

    def collect_link_arcs(self, tree: Tree) -> tuple[list[tuple[int, int, bool, bool]], int]:
        """Return the arcs with the most links, as (upper, lower, is_must_link, is_hard), and the omitted arc count."""
        links = tree.job.problem.links
        upper_leaves, lower_leaves = np.sort(self.leaf_of_row[links.rows], axis=1).T
        keys = np.ravel_multi_index(
            (upper_leaves + 1, lower_leaves + 1, links.is_must_link, links.is_hard), _ARC_KEY_SHAPE
        )
        link_counts = np.bincount(keys[(upper_leaves >= 0) & (upper_leaves != lower_leaves)])
        arc_count = int(np.count_nonzero(link_counts))
        top_keys = np.argsort(-link_counts, kind="stable")[: min(arc_count, _MAX_ARCS)]
        arcs = [
            (int(upper) - 1, int(lower) - 1, bool(is_must_link), bool(is_hard))
            for upper, lower, is_must_link, is_hard in zip(*np.unravel_index(top_keys, _ARC_KEY_SHAPE), strict=True)
        ]
        return arcs, arc_count - len(arcs)
