"""Assignment of new rows to the clusters of a model. Each row is assigned independently."""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from clp.dataset.column_format import reconcile_formats
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics import Diagnostic, Span, format_count, raise_input_error
from clp.features.encode import encode_table
from clp.features.unseen_values import find_unseen_values
from clp.grounding.saved_label_rules import ground_label_rules, list_omitted_label_rules
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.nearest_neighbors import compute_squared_distances, find_nearest_center
from clp.problem.conflicts import Conflict, Fact
from clp.problem.constraints import LabelConstraints
from clp.problem.errors import Contradiction
from clp.results.fitted_model import Model
from clp.results.prediction import Prediction
lazy from clp.numerics.sparse_centers import compute_sparse_squared_distances

_CHUNK_CELLS = 1 << 17  # distances held at a time
_MIN_CHUNK_ROWS = 64
_CANCELLATION_TOLERANCE = 1e-8


def predict_clusters(model: Model, table: Table) -> Prediction:
    """Assign each row to the nearest cluster that the hard `label` rules allow; a violated soft rule adds its cost.

    Raise `InputError` for bad input, or `Contradiction` if the hard rules exclude every cluster for some row.
    """
    table = _conform_table(model, table)
    row_ids = model.build_row_ids(table)
    marked_table = table.add_missing_markers(model.encoding.missing_markers)
    features = encode_table(marked_table, model.encoding)
    points = _transform_features(model, features)
    labels, squared_distances = _find_nearest_clusters(points, model)
    if table.n_rows:
        label_constraints = ground_label_rules(model.label_rules, model.names, table)
    else:
        label_constraints = LabelConstraints.from_arrays()
    reassigned_count = 0
    if len(label_constraints):
        constrained_rows = np.flatnonzero(np.bincount(label_constraints.rows))
        constrained_labels, squared_distances[constrained_rows] = _apply_label_constraints(
            model, points[constrained_rows], constrained_rows, label_constraints, table, row_ids
        )
        reassigned_count = int(np.count_nonzero(labels[constrained_rows] != constrained_labels))
        labels[constrained_rows] = constrained_labels
    distances = np.sqrt(squared_distances)
    warnings = (
        *table.warnings,
        *find_unseen_values(marked_table, model.encoding, features),
        *_iterate_warnings(model, table, row_ids, distances),
    )
    return Prediction(table, row_ids, labels, model.names, distances, reassigned_count, warnings)


def transform_table(model: Model, table: Table) -> Any:
    """Return the rows of `table` as dense or CSR points in the space of the prototypes."""
    return _transform_features(model, encode_table(_conform_table(model, table), model.encoding))


def compute_cluster_distances(model: Model, table: Table) -> Float64Array:
    """Return the distance from each row to each cluster, shape (rows, k), ignoring the `label` rules."""
    points = transform_table(model, table)
    distances = np.empty((table.n_rows, model.k))
    for rows, squared_distances in iterate_row_chunks(points, model.prototypes, model.cluster_of_prototype):
        if isinstance(points, np.ndarray) and len(model.prototypes) == model.k:
            # Cancellation in the inner products loses half the digits of a distance near zero.
            row, prototype = np.nonzero(
                squared_distances < _CANCELLATION_TOLERANCE * squared_distances.max(axis=1, keepdims=True)
            )
            squared_distances[row, prototype] = ((points[rows][row] - model.prototypes[prototype]) ** 2).sum(axis=1)
        np.sqrt(squared_distances, out=distances[rows])
    return distances


def _conform_table(model: Model, table: Table) -> Table:
    """Return `table` with the training table's column kinds and formats. An array must have all of its columns."""
    if not table.has_positional_names:
        return _apply_model_formats(model, table.coerce_kinds(model.column_kinds))
    if len(table.names) != len(model.columns):
        message = (
            f"{table.source} has {format_count(len(table.names), 'column')}, but the model has {len(model.columns):,}"
        )
        is_single_row = len(table.names) == 1 and table.n_rows == len(model.columns)
        help_text = (
            "pass one row as `[row]`"
            if is_single_row
            else "give an array the columns that were clustered, or pass a frame"
        )
        raise_input_error("E763", message, Span(table.source), help=help_text)
    return _apply_model_formats(model, table.rename_columns(model.columns).coerce_kinds(model.column_kinds))


def _apply_model_formats(model: Model, table: Table) -> Table:
    """Return `table` with the model's column formats, unless its cells prove that it uses another locale."""
    if not model.formats:
        return table
    table = table.apply_formats(model.formats)
    observed = {name: table.get_format(name) for name in model.formats if table.find_column_name(name) is not None}
    formats = reconcile_formats(model.formats, observed)
    return table if formats == model.formats else table.apply_formats(formats)


def _transform_features(model: Model, features: Any) -> Any:
    """Map encoded `features` into the space of the prototypes."""
    points = features if model.projection is None else model.projection(features)
    return points if model.learned is None else model.learned.transform_points(points)


def iterate_row_chunks(points: Any, prototypes: Any, clusters: Int32Array) -> Iterator[tuple[slice, Float64Array]]:
    """Yield row slices of `points`, each with its squared distances to the clusters, shape (chunk rows, k).

    `clusters` holds the cluster of each of `prototypes`, in ascending order.
    """
    distance_function: Any = (
        compute_squared_distances if isinstance(prototypes, np.ndarray) else compute_sparse_squared_distances
    )
    # Each chunk scans all prototypes, which is slow for sparse ones, so their chunks are larger.
    cells_per_row = max(prototypes.shape) if isinstance(prototypes, np.ndarray) else len(clusters) / 32
    chunk_size = max(_MIN_CHUNK_ROWS, int(_CHUNK_CELLS / cells_per_row))
    cluster_starts = np.flatnonzero(np.diff(clusters, prepend=-1))
    for start in range(0, points.shape[0], chunk_size):
        squared_distances = distance_function(points[start : start + chunk_size], prototypes)
        if len(cluster_starts) != len(clusters):
            squared_distances = np.minimum.reduceat(squared_distances, cluster_starts, axis=1)
        yield slice(start, start + chunk_size), squared_distances


def _find_nearest_clusters(points: Any, model: Model) -> tuple[Int32Array, Float64Array]:
    """Return the nearest cluster of each of `points` and the squared distance to it."""
    if isinstance(points, np.ndarray):
        min_squared_distances, nearest = find_nearest_center(points, model.prototypes)
        return model.cluster_of_prototype[nearest], min_squared_distances
    labels = np.empty(points.shape[0], np.int32)
    min_squared_distances = np.empty(points.shape[0])
    for rows, squared_distances in iterate_row_chunks(points, model.prototypes, model.cluster_of_prototype):
        labels[rows] = squared_distances.argmin(axis=1)
        min_squared_distances[rows] = squared_distances[np.arange(len(squared_distances)), labels[rows]]
    return labels, min_squared_distances


def _apply_label_constraints(
    model: Model,
    points: Any,
    constrained_rows: Int64Array,
    label_constraints: LabelConstraints,
    table: Table,
    row_ids: RowIds,
) -> tuple[Int32Array, Float64Array]:
    """Return the minimum-cost cluster of each of `constrained_rows` and the squared distance to it."""
    labels = np.empty(len(constrained_rows), np.int32)
    min_squared_distances = np.empty(len(constrained_rows))
    label_constraints = label_constraints.select_constraints(np.argsort(label_constraints.rows, kind="stable"))
    row_indices = np.searchsorted(constrained_rows, label_constraints.rows)
    infeasible_chunks = []
    for rows, squared_distances in iterate_row_chunks(points, model.prototypes, model.cluster_of_prototype):
        costs = squared_distances.copy() if model.uses_squared_distance else np.sqrt(squared_distances)
        selected = slice(*np.searchsorted(row_indices, [rows.start, rows.stop]))
        for statement in np.unique(label_constraints.statements[selected]):
            entries = selected.start + np.flatnonzero(label_constraints.statements[selected] == statement)
            rule = label_constraints.select_constraints(entries[:1])  # a statement costs the same for all its rows
            costs[row_indices[entries] - rows.start] += rule.compute_cluster_costs(model.k, model.unit or 0.0)
        labels[rows] = costs.argmin(axis=1)
        min_squared_distances[rows] = squared_distances[np.arange(len(squared_distances)), labels[rows]]
        infeasible_chunks.append(constrained_rows[rows][np.isinf(costs.min(axis=1))])
    if len(infeasible_rows := np.concatenate(infeasible_chunks)):
        _raise_no_cluster_error(model, infeasible_rows, label_constraints, table, row_ids)
    return labels, min_squared_distances


def _raise_no_cluster_error(
    model: Model, infeasible_rows: Int64Array, label_constraints: LabelConstraints, table: Table, row_ids: RowIds
) -> NoReturn:
    """Raise `Contradiction` (E764) with the hard rules that match the first of `infeasible_rows`."""
    row = int(infeasible_rows[0])
    lines = model.label_rules.split("\n")
    selected = label_constraints.select_constraints((label_constraints.rows == row) & label_constraints.is_hard)
    name = row_ids.get_id(row)
    facts = tuple(
        Fact(Span("<saved rules>", line), "inside" if is_positive else "outside", (name,), model.names[cluster])
        for line, is_positive, cluster in zip(
            selected.lines.tolist(), selected.is_positive.tolist(), selected.clusters.tolist(), strict=True
        )
    )
    others = f", nor for {format_count(len(infeasible_rows) - 1, 'other row')}" if len(infeasible_rows) > 1 else ""
    message = f"the model's `label` rules leave no cluster for `{name}`{others}"
    notes = tuple(f"it matches: {lines[line - 1].strip()}" for line in selected.lines.tolist())
    help_text = "correct the row, or give one of these rules a weight and save the model again"
    diagnostic = Diagnostic("E764", message, table.get_span(row), notes, help_text)
    raise Contradiction((Conflict("general", False, (name,), facts, diagnostic),), table.warnings)


def _iterate_warnings(model: Model, table: Table, row_ids: RowIds, distances: Float64Array) -> Iterator[Diagnostic]:
    """Yield W760 for rules that the model omits, and W761 for rows beyond `model.max_distance`."""
    if omitted_rules := list_omitted_label_rules(model.label_rules):
        message = f"the model lacks {format_count(len(omitted_rules), '`label` rule')} of the clustering"
        help_text = "a rule applies to new rows only if it reads no other row"
        yield Diagnostic("W760", message, None, tuple(omitted_rules[:5]), help_text)
    if model.max_distance is None:
        return
    distant_rows = np.flatnonzero(distances > model.max_distance * (1 + 1e-6))
    if len(distant_rows):
        message = (
            f"the distance to the cluster is over {model.max_distance:.4g} for {format_count(len(distant_rows), 'row')}"
        )
        first_id = row_ids.get_id(int(distant_rows[0]))
        note = f"such a row, like `{first_id}`, would have been an outlier or a cluster of its own"
        yield Diagnostic(
            "W761", message, table.get_span(int(distant_rows[0])), (note,), "`--distances` shows which they are"
        )
