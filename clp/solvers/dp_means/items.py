"""The items that DP-means merges: blocks at first, then whole clusters. All of an item's statistics are additive."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import Problem

# Columns of `Items.totals`. The name column holds 1 + the index of the item's cluster name, or 0 if it has none.
# One column per limit follows, and then the weighted sums of the dense features.
WEIGHT_COLUMN, ROW_COUNT_COLUMN, NAME_COLUMN, FIRST_LIMIT_COLUMN = range(4)


class CostParameters(NamedTuple):
    """The terms of the objective, in its units.

    The sparse columns are features, then hard sets, then soft sets. A soft set has two: its row count and its weight.
    """

    cluster_cost: float
    weight_tolerance: float  # a total weight below this is rounding error, and counts as zero
    capacities: Float64Array  # (names + 1, limits), indexed by a cluster's `NAME_COLUMN`
    limit_penalties: Float64Array  # per limit, the cost of each unit above the capacity; infinite if hard
    first_hard_column: int
    first_soft_column: int  # even, so that the two columns of a soft set differ in their last bit
    factors: Float64Array  # per sparse column, the factor on the product of two items' entries


class ItemArrays(NamedTuple):
    """`Items` as flat arrays for kernels, with `entries` and `edges` in CSR form."""

    cost_parameters: CostParameters
    totals: Float64Array
    squared_norms: Float64Array  # of each item's sum of sparse features
    offsets: Int64Array
    columns: Int32Array
    values: Float64Array
    edge_offsets: Int64Array
    neighbors: Int32Array
    edge_costs: Float64Array


@dataclass(frozen=True, eq=False)
class Items:
    cost_parameters: CostParameters
    totals: Float64Array  # (items, columns)
    entries: Any  # CSR, (items, sparse columns)
    edges: Any  # CSR, (items, items): the cost of sharing a cluster

    def __len__(self) -> int:
        return len(self.totals)

    def aggregate_items(self, labels: Int32Array) -> Items:
        """Return one item per label, the sum of the items that have it. Items with a negative label are excluded."""
        aggregation = build_aggregation_matrix(labels)
        edges = remove_self_loops(aggregation @ self.edges @ aggregation.T)
        return replace(self, totals=aggregation @ self.totals, entries=aggregation @ self.entries, edges=edges)

    @property
    def dense_means(self) -> Float64Array:
        first_feature_column = FIRST_LIMIT_COLUMN + len(self.cost_parameters.limit_penalties)
        return self.totals[:, first_feature_column:] * self.inverse_weights[:, None]

    @property
    def sparse_means(self) -> Any:
        return sparse.diags_array(self.inverse_weights) @ self.entries[:, : self.cost_parameters.first_hard_column]

    @property
    def inverse_weights(self) -> Float64Array:
        return 1 / np.maximum(self.totals[:, WEIGHT_COLUMN], self.cost_parameters.weight_tolerance)

    @cached_property
    def arrays(self) -> ItemArrays:
        offsets, columns, values = get_csr_arrays(self.entries)
        item_of_entry = np.repeat(np.arange(len(self)), np.diff(offsets))
        is_feature = columns < self.cost_parameters.first_hard_column
        squared_norms = np.bincount(item_of_entry, values**2 * is_feature, len(self)).astype(np.float64)
        edge_arrays = get_csr_arrays(self.edges)
        return ItemArrays(self.cost_parameters, self.totals, squared_norms, offsets, columns, values, *edge_arrays)


def get_csr_arrays(matrix: Any) -> tuple[Int64Array, Int32Array, Float64Array]:
    """Return the offsets, indices and values of a CSR `matrix`, in the dtypes that kernels are compiled for."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.float64, copy=False)


def build_aggregation_matrix(labels: Int32Array, weights: Float64Array | None = None) -> Any:
    """Return the CSR array, shape (max label + 1, len(labels)), that sums by label. Negative labels are ignored."""
    indices = np.flatnonzero(labels >= 0)
    values = np.ones(len(indices)) if weights is None else weights[indices]
    shape = (int(labels.max(initial=-1)) + 1, len(labels))
    return sparse.csr_array((values, (labels[indices], indices)), shape)


def remove_self_loops(matrix: Any) -> Any:
    """Return `matrix` in CSR form without its diagonal. A CSR argument is modified in place."""
    matrix = matrix.tocsr()
    row_of_entry = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
    matrix.data[matrix.indices == row_of_entry] = 0
    matrix.eliminate_zeros()
    return matrix


def build_items(problem: Problem, contraction: Contraction) -> Items:
    """Return one item per block of `contraction`. `problem` must have a `distance_threshold`."""
    assert problem.distance_threshold is not None
    blocks = contraction.blocks
    linear_limits = contraction.linear_limits
    unit = problem.unit or problem.cluster_cost
    block_count = len(blocks)
    name_count = len(blocks.anchors)

    aggregation = build_aggregation_matrix(blocks.block_of_row, problem.effective_row_weights)
    aggregation.resize(block_count, problem.n_rows)
    dense_features, sparse_features = _split_features(problem)
    total_weights = aggregation.sum(axis=1)
    names = np.zeros(block_count)
    names[blocks.anchors] = 1 + np.arange(name_count)
    totals = np.column_stack(
        [total_weights, blocks.row_counts, names, linear_limits.coefficients, aggregation @ dense_features]
    )

    first_hard_column = sparse_features.shape[1]
    set_entries, first_soft_column, factors = _build_set_columns(contraction, first_hard_column, unit)
    cost_parameters = CostParameters(
        cluster_cost=float(problem.cluster_cost),
        weight_tolerance=float(total_weights[total_weights > 0].min(initial=1)) / 2,
        capacities=np.ascontiguousarray(linear_limits.upper_bounds[:, [-1, *range(name_count)]].T),
        limit_penalties=linear_limits.weights * unit,
        first_hard_column=int(first_hard_column),
        first_soft_column=int(first_soft_column),
        factors=factors,
    )
    neighbors = contraction.neighbors
    edges = sparse.csr_array(
        (contraction.edge_costs * unit, neighbors.indices, neighbors.offsets), (block_count, block_count)
    )
    entries = sparse.hstack([aggregation @ sparse_features, set_entries], format="csr")
    return Items(cost_parameters, np.ascontiguousarray(totals), entries, edges)


def _build_set_columns(contraction: Contraction, first_hard_column: int, unit: float) -> tuple[Any, int, Float64Array]:
    """Encode the cliques and counted sets as the sparse columns from `first_hard_column` on.

    Returns those columns as a CSR array with a row per block, and the `first_soft_column` and `factors` of
    `CostParameters`.
    """
    cliques = contraction.cliques
    counted_sets = contraction.counted_sets
    sets = counted_sets.sets
    first_soft_column = (first_hard_column + len(cliques) + len(sets) + 1) // 2 * 2

    set_indices = sets.set_indices
    is_soft = ~counted_sets.is_hard[set_indices]
    soft_columns = first_soft_column - first_hard_column + 2 * set_indices
    count_columns = np.where(is_soft, soft_columns, len(cliques) + set_indices)
    blocks = np.concatenate([cliques.indices, sets.indices, sets.indices[is_soft]])
    columns = np.concatenate([cliques.set_indices, count_columns, count_columns[is_soft] + 1])
    values = np.concatenate([np.ones(len(cliques.indices)), counted_sets.counts, counted_sets.weights[is_soft]])

    factors = np.ones(first_soft_column + 2 * len(sets))
    factors[first_hard_column + len(cliques) :][: len(sets)] = counted_sets.signs
    factors[first_soft_column:] = np.repeat(counted_sets.signs * unit / 2, 2)
    shape = (len(contraction.blocks), len(factors) - first_hard_column)
    return sparse.csr_array((values, (blocks, columns)), shape), first_soft_column, factors


def _split_features(problem: Problem) -> tuple[Float64Array, Any]:
    """Return the columns that most rows fill as a dense array, and the others as a CSR array.

    The dense columns are centered, so that an offset in them costs no accuracy.
    """
    if problem.sparse is None:
        dense_features = problem.points.astype(np.float64)
        sparse_features = sparse.csr_array((problem.n_rows, 0))
    else:
        features = sparse.csr_array(problem.sparse, dtype=np.float64)
        nonzero_counts = np.bincount(features.indices, minlength=features.shape[1])
        is_dense = 2 * nonzero_counts > problem.n_rows
        dense_features = features[:, np.flatnonzero(is_dense)].toarray()
        sparse_features = features[:, np.flatnonzero(~is_dense & (nonzero_counts > 0))]
    dense_features -= dense_features.mean(axis=0)
    return dense_features, sparse_features
