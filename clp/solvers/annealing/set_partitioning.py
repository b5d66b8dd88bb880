"""Selecting a partition among candidate clusters, by CP-SAT."""

import numpy as np
from scipy import sparse

from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.work_budget import WorkBudget
from clp.solvers.annealing.partition import Partition
from clp.solvers.cpsat.budgeted_solve import solve_within_budget
from clp.solvers.cpsat.model_builder import CpSatModelBuilder

COST_RESOLUTION = 1e6  # the integer to which a caller scales the range of the costs


def build_incidence_matrix(columns: RaggedArray, block_count: int) -> sparse.csc_array:
    """Return the 0-1 matrix, shape (blocks, clusters), of the candidate clusters `columns`."""
    entries = np.ones(len(columns.indices)), columns.indices, columns.offsets
    return sparse.csc_array(entries, (block_count, len(columns)))


def solve_set_partitioning(
    matrix: sparse.csc_array, costs: Int64Array, k: int | None, hint: BoolArray | None, budget: WorkBudget
) -> Int32Array | None:
    """Return a label per row from the cheapest columns found, `k` if provided, that cover each row exactly once."""
    model, rows = CpSatModelBuilder(), matrix.tocsr()
    variables = model.add_variables(np.ones(len(costs)), hint=hint)
    for row_columns in np.split(rows.indices, rows.indptr[1:-1]):
        model.add_exactly_one(variables[row_columns])
    if k is not None:
        model.add_linear_constraints(variables, 1, k, k)
    model.minimize_objective(variables, costs)
    values = solve_within_budget(
        budget, model, linearization_level=2, cp_model_probing_level=0, symmetry_level=0
    ).values
    return None if values is None else matrix[:, values[variables] > 0].tocsr().indices.astype(np.int32)


def restore_named_clusters(new_labels: Int32Array, labels: Int32Array, partition: Partition) -> Int32Array:
    """Renumber `new_labels` so that each anchor is in the same cluster as in `labels`."""
    anchors = np.flatnonzero(partition.is_pinned)
    named_clusters = new_labels[anchors[np.argsort(labels[anchors])]]
    order = np.concatenate([named_clusters, np.setdiff1d(np.arange(partition.k), named_clusters)])
    return np.argsort(order).astype(np.int32)[new_labels]
