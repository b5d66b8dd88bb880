"""Connected components of the graph of hard and soft must-links."""

import numpy as np

from clp.graph.blocks import find_components
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.problem.constraints import GroupConstraints, Links
from clp.problem.definition import Problem, build_anchor_links


def find_must_link_components(problem: Problem, labels: Int32Array | None = None) -> Int32Array:
    """Return the component of each row and then of each anchor, numbered by first appearance. Near-linear time.

    With row `labels`, only the must-links within a cluster count; the outliers are treated as one cluster.
    """
    node_count = problem.n_rows + len(problem.names)
    if labels is None:
        node_labels = np.zeros(node_count, np.int32)
    else:
        node_labels = np.concatenate([labels, np.arange(len(problem.names))], dtype=np.int32)
    pair_arrays = []
    for links in (problem.links, build_anchor_links(problem)):
        pairs = links.rows.compress(links.is_must_link, axis=0)
        if labels is not None:
            pairs = pairs.compress(node_labels[pairs[:, 0]] == node_labels[pairs[:, 1]], axis=0)
        pair_arrays.append(pairs)
    for groups in problem.group_constraints:
        if groups.is_must_link:
            has_neighbor, first_rows = find_group_neighbors(groups, node_labels)
            pair_arrays.append(np.column_stack([first_rows, groups.sets.indices])[has_neighbor[groups.sets.indices]])
    return find_components(node_count, [Links.from_arrays(pairs) for pairs in pair_arrays])


def find_group_neighbors(groups: GroupConstraints, labels: Int32Array) -> tuple[BoolArray, Int32Array]:
    """Return a mask like `labels` of the rows that `groups` pairs with a row of the same label.

    The second array has, for each entry of `groups.sets`, the first row of its set with that label.
    """
    sets = groups.sets
    neighbor_counts = np.zeros(len(labels), np.int64)
    first_rows = np.empty(len(sets.indices), np.int32)
    cells = np.zeros((int(labels.max()) + 2, 2), np.int32)
    _count_neighbors(sets.offsets, sets.indices, groups.signs, labels, cells, neighbor_counts, first_rows)
    return neighbor_counts > 0, first_rows


@jit_kernel
def _count_neighbors(
    offsets: Int64Array,
    rows: Int32Array,
    signs: Int32Array,
    labels: Int32Array,
    cells: Int32Array,
    neighbor_counts: Int64Array,
    first_rows: Int32Array,
) -> None:
    """`cells` holds, per label, the row count and the first row of the current set. Outliers use its last row."""
    for index in range(len(offsets) - 1):
        for entry in range(offsets[index], offsets[index + 1]):
            label = labels[rows[entry]]
            if cells[label, 0] == 0:
                cells[label, 1] = rows[entry]
            cells[label, 0] += 1
        for entry in range(offsets[index], offsets[index + 1]):
            label = labels[rows[entry]]
            neighbor_counts[rows[entry]] += signs[index] * (cells[label, 0] - 1)
            first_rows[entry] = cells[label, 1]
        for entry in range(offsets[index], offsets[index + 1]):
            cells[labels[rows[entry]], 0] = 0
