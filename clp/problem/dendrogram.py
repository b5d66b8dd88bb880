"""The merge tree of a hierarchical clustering, with its cuts and export formats."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel

_BLOCKED_HEIGHT_FACTOR = 1.25  # times the highest merge


@dataclass(frozen=True, eq=False, repr=False)
class Dendrogram:
    """Merges in the order they were made. Nodes are numbered as in SciPy: the rows, and then merge i is `n_rows + i`.

    If the constraints block all further merges, there are fewer than `n_rows - 1`, and this is a forest.
    """

    n_rows: int
    children: Int64Array  # (merges, 2)
    heights: Float64Array
    must_link_merge_count: int = 0  # the number of leading merges that come from hard must-links, at height 0

    @property
    def n_trees(self) -> int:
        return self.n_rows - len(self.heights)

    @cached_property
    def roots(self) -> Int64Array:
        return np.flatnonzero(np.bincount(self.children.ravel(), minlength=self.n_rows + len(self.heights)) == 0)

    @cached_property
    def sizes(self) -> Int64Array:
        """The number of rows under each node."""
        sizes = np.ones(self.n_rows + len(self.heights), np.int64)
        _accumulate_subtree_sizes(self.children, sizes)
        return sizes

    @cached_property
    def offsets(self) -> Int64Array:
        """Per node, the index of its first row in the leaf order of the forest."""
        offsets = np.zeros(len(self.sizes), np.int64)
        offsets[self.roots] = np.cumsum(self.sizes[self.roots]) - self.sizes[self.roots]
        _compute_leaf_offsets(self.children, self.sizes, offsets)
        return offsets

    @property
    def linkage(self) -> Float64Array:
        """SciPy's linkage matrix, shape (n_rows - 1, 4).

        It must be one tree, so its last `n_trees - 1` rows join the trees of a forest, above every actual merge.
        """
        node_count = len(self.sizes)
        roots = self.roots
        left_children = np.concatenate([roots[:1], node_count + np.arange(len(roots) - 2)])[: len(roots) - 1]
        height = _BLOCKED_HEIGHT_FACTOR * self.heights.max(initial=0) or 1.0
        joins = np.sort(np.column_stack([left_children, roots[1:]]), axis=1)
        blocked_merges = np.column_stack([joins, np.full(len(joins), height), np.cumsum(self.sizes[roots])[1:]])
        return np.concatenate(
            [np.column_stack([self.children, self.heights, self.sizes[self.n_rows :]]), blocked_merges]
        )

    def count_clusters_at_height(self, height: float) -> int:
        """Return the cluster count when merging stops before the first merge above `height`."""
        running_maximum = np.maximum.accumulate(self.heights)
        return self.n_rows - max(int(np.searchsorted(running_maximum, height, "right")), self.must_link_merge_count)

    def find_cut_roots(self, k: int) -> Int64Array:
        """Return the root node of each cluster in the cut into `k` clusters."""
        merge_count = self.n_rows - k
        return np.flatnonzero(
            np.bincount(self.children[:merge_count].ravel(), minlength=self.n_rows + merge_count) == 0
        )

    def cut_tree(self, k: int | None = None, *, height: float | None = None) -> Int32Array:
        """Return the labels of the cut into `k` clusters or at `height`, numbered by first appearance.

        The cut satisfies hard links and upper limits; other constraints are not repaired.
        """
        if height is not None and k is None and height >= 0:
            k = self.count_clusters_at_height(height)
        elif k is None or height is not None:
            raise_input_error("E603", "a cut requires exactly one of `k` and a non-negative `height`")
        if not self.n_trees <= k <= self.n_rows - self.must_link_merge_count:
            notes = [
                f"its cuts have {self.n_trees:,} to {format_count(self.n_rows - self.must_link_merge_count, 'cluster')}"
            ]
            help_text = "pass `k` to `clp.tree`, which repairs a blocked cut" if 1 <= k < self.n_trees else None
            raise_input_error(
                "E604", f"the tree has no cut into {format_count(k, 'cluster')}", notes=notes, help=help_text
            )
        is_cluster_start = np.zeros(self.n_rows, np.int64)
        is_cluster_start[self.offsets[self.find_cut_roots(k)]] = 1
        labels = np.cumsum(is_cluster_start)[self.offsets[: self.n_rows]] - 1
        first_rows = np.full(k, self.n_rows)
        np.minimum.at(first_rows, labels, np.arange(self.n_rows))
        return np.argsort(np.argsort(first_rows)).astype(np.int32)[labels]

    def to_newick(self, names: Sequence[str] | None = None) -> str:
        """Return one Newick line per tree, with the row `names` quoted. Branch lengths are height differences.

        A merge below one of its children, as `centroid` can make, is raised to that child's height, so that no branch
        length is negative.
        """
        heights = [0.0] * self.n_rows
        children = self.children.tolist()
        for (left, right), height in zip(children, self.heights.tolist(), strict=True):
            heights.append(max(height, heights[left], heights[right]))
        parts: list[str] = []
        stack: list[int | str] = [item for root in self.roots[::-1].tolist() for item in (";\n", root)]
        while stack:  # trees can be as deep as they have rows, which is too deep for recursion
            node = stack.pop()
            if isinstance(node, str):
                parts.append(node)
            elif node < self.n_rows:
                name = str(node) if names is None else " ".join(names[node].splitlines())
                parts.append("'" + name.replace("'", "''") + "'")
            else:
                left, right = children[node - self.n_rows]
                lengths = (heights[node] - heights[left], heights[node] - heights[right])
                stack += [f":{lengths[1]!r})", right, f":{lengths[0]!r},", left, "("]
        return "".join(parts)


@jit_kernel
def _accumulate_subtree_sizes(children: Int64Array, sizes: Int64Array) -> None:
    for merge in range(len(children)):
        sizes[len(sizes) - len(children) + merge] = sizes[children[merge, 0]] + sizes[children[merge, 1]]


@jit_kernel
def _compute_leaf_offsets(children: Int64Array, sizes: Int64Array, offsets: Int64Array) -> None:
    for merge in range(len(children) - 1, -1, -1):
        offsets[children[merge, 0]] = offsets[len(sizes) - len(children) + merge]
        offsets[children[merge, 1]] = offsets[children[merge, 0]] + sizes[children[merge, 0]]
