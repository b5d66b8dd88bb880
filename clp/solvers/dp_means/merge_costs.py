"""The change in the objective from merging two items, which is infinite if a hard constraint forbids the merge."""

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_inline, jit_kernel, to_int64
from clp.solvers.dp_means.items import FIRST_LIMIT_COLUMN, NAME_COLUMN, WEIGHT_COLUMN, ItemArrays, Items, get_csr_arrays


def compute_merge_costs(items: Items, graph: object) -> Float64Array:
    """Return the merge cost of each stored entry of `graph`, a CSR array of shape (items, items)."""
    offsets, neighbors, _ = get_csr_arrays(graph)
    costs = np.empty(len(neighbors))
    dense_entries = np.zeros(len(items.cost_parameters.factors))
    dense_edge_costs = np.zeros(len(items))
    _compute_pair_costs(items.arrays, offsets, neighbors, dense_entries, dense_edge_costs, costs)
    return costs


@jit_inline
def compute_base_merge_cost(
    arrays: ItemArrays, item: int, totals: Float64Array, other: int, other_squared_norm: float, inner_product: float
) -> float:
    """Return the cost of merging `item` with `totals[other]`, excluding links and sets.

    `other_squared_norm` and `inner_product` are those of the sums of sparse features.
    """
    parameters = arrays.cost_parameters
    item_totals = arrays.totals
    cost = -parameters.cluster_cost
    item_name = int(item_totals[item, NAME_COLUMN])
    other_name = int(totals[other, NAME_COLUMN])
    if item_name and other_name:
        return np.inf
    for limit in range(len(parameters.limit_penalties)):
        item_total = item_totals[item, FIRST_LIMIT_COLUMN + limit]
        other_total = totals[other, FIRST_LIMIT_COLUMN + limit]
        excess = item_total + other_total - parameters.capacities[item_name + other_name, limit]
        if excess > 0:
            if parameters.limit_penalties[limit] == np.inf:
                return np.inf
            item_excess = max(item_total - parameters.capacities[item_name, limit], 0.0)
            other_excess = max(other_total - parameters.capacities[other_name, limit], 0.0)
            cost += parameters.limit_penalties[limit] * (excess - (item_excess + other_excess))
    item_weight = item_totals[item, WEIGHT_COLUMN]
    other_weight = totals[other, WEIGHT_COLUMN]
    if min(item_weight, other_weight) < parameters.weight_tolerance:
        return cost
    item_scale = 1 / item_weight
    other_scale = 1 / other_weight
    squared_norm_sum = arrays.squared_norms[item] * item_scale**2 + other_squared_norm * other_scale**2
    squared_distance = max(squared_norm_sum - 2 * inner_product * item_scale * other_scale, 0.0)
    first_feature_column = FIRST_LIMIT_COLUMN + len(parameters.limit_penalties)
    for column in range(np.uint64(first_feature_column), np.uint64(item_totals.shape[1])):
        difference = item_totals[item, column] * item_scale - totals[other, column] * other_scale
        squared_distance += difference * difference
    return cost + squared_distance / (item_scale + other_scale)


@jit_inline
def scatter_item(
    arrays: ItemArrays, item: int, dense_entries: Float64Array, dense_edge_costs: Float64Array, should_fill: bool
) -> None:
    """Write the entries and edges of `item` into zeroed buffers, or zero them again if `should_fill` is false.

    `dense_entries` has one element per sparse column, and `dense_edge_costs` one per item.
    """
    parameters = arrays.cost_parameters
    for entry in range(arrays.offsets[item], arrays.offsets[item + 1]):
        column = arrays.columns[entry]
        # In a soft set, one item's row count multiplies the other's weight.
        paired_column = column ^ (column >= parameters.first_soft_column)
        dense_entries[paired_column] = arrays.values[entry] * parameters.factors[column] if should_fill else 0.0
    for edge in range(arrays.edge_offsets[item], arrays.edge_offsets[item + 1]):
        dense_edge_costs[arrays.neighbors[edge]] = arrays.edge_costs[edge] if should_fill else 0.0


@jit_inline
def compute_merge_cost(
    arrays: ItemArrays, item: int, other: int, dense_entries: Float64Array, dense_edge_costs: Float64Array
) -> float:
    """Return the cost of merging `item` with `other`. `scatter_item` must have filled the buffers for `item`."""
    inner_product = hard_violations = soft_cost = 0.0
    for entry in range(arrays.offsets[other], arrays.offsets[other + 1]):
        column = arrays.columns[entry]
        product = arrays.values[entry] * dense_entries[column]
        if column < arrays.cost_parameters.first_hard_column:
            inner_product += product
        elif column < arrays.cost_parameters.first_soft_column:
            hard_violations += product
        else:
            soft_cost += product
    if hard_violations > 0.5:
        return np.inf
    constraint_cost = dense_edge_costs[other] + soft_cost
    squared_norm = arrays.squared_norms[other]
    return constraint_cost + compute_base_merge_cost(arrays, item, arrays.totals, other, squared_norm, inner_product)


@jit_kernel
def _compute_pair_costs(
    arrays: ItemArrays,
    offsets: Int64Array,
    neighbors: Int32Array,
    dense_entries: Float64Array,
    dense_edge_costs: Float64Array,
    costs: Float64Array,
) -> None:
    for item in range(len(offsets) - 1):
        scatter_item(arrays, item, dense_entries, dense_edge_costs, True)
        for edge in range(offsets[item], offsets[item + 1]):
            costs[edge] = compute_merge_cost(arrays, item, to_int64(neighbors[edge]), dense_entries, dense_edge_costs)
        scatter_item(arrays, item, dense_entries, dense_edge_costs, False)
