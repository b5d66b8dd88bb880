"""Encoding of features as a dense array of points."""

import numpy as np

from clp.dataset.column import Column
from clp.dataset.feature_encoding import Feature, FeatureEncoding
from clp.dataset.table import NumericMatrix, Table
from clp.diagnostics.errors import raise_input_error
from clp.features.column_values import (
    compute_logarithms,
    convert_to_cartesian,
    find_level_indices,
    get_finite_numbers,
    get_point_dtype,
)
from clp.features.scaling import rescale_matrix
from clp.features.tags import find_tag_indices, split_tags
from clp.numerics.array_types import Float64Array, PointArray
from clp.numerics.interleave import interleave_columns
from clp.tables.ordinals import compute_ranks


def scale_columns(table: Table, encoding: FeatureEncoding) -> PointArray:
    """Return the imputed and scaled points, shape (rows, dimensions); float32 only if every column is."""
    points = np.zeros((table.n_rows, encoding.slices[-1].stop), get_point_dtype(table, encoding))
    numeric_columns: list[tuple[int, Float64Array]] = []
    for feature, dimensions in zip(encoding.features, encoding.slices, strict=True):
        columns = [table.get_column(name) for name in feature.columns]
        if feature.kind == "tags":
            _write_multi_hot(columns[0], feature, points[:, dimensions])
            continue
        if feature.kind == "category":
            _write_one_hot(columns[0], feature, points[:, dimensions])
            continue
        coordinates = (
            convert_to_cartesian(*columns).T
            if feature.kind == "location"
            else [_read_numeric_values(columns[0], feature)]
        )
        for dimension, values, mean in zip(
            range(dimensions.start, dimensions.stop), coordinates, feature.mean, strict=True
        ):
            missing = np.isnan(values)
            numeric_columns.append((dimension, np.where(missing, mean, values) if missing.any() else values))
    interleave_columns(numeric_columns, points)
    rescale_matrix(points, None, *_collect_offsets_and_factors(encoding), points)
    return points


def scale_matrix(numeric_matrix: NumericMatrix, encoding: FeatureEncoding) -> PointArray:
    """Scale `numeric_matrix`, which has no NaN, with at most one copy; the identity scaling may return its array."""
    matrix, column_indices, is_copy = numeric_matrix
    offset, factor = _collect_offsets_and_factors(encoding)
    uses_all_columns = column_indices == list(range(matrix.shape[1]))
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    if uses_all_columns and not offset.any() and (factor == 1).all():
        must_copy = not is_copy and encoding.is_cosine  # the caller normalizes the rows in place
        return np.array(matrix, dtype, order="C") if must_copy else np.require(matrix, dtype, ["C", "A"])
    points: PointArray = matrix if is_copy and uses_all_columns else np.empty((len(matrix), len(column_indices)), dtype)
    rescale_matrix(matrix, None if uses_all_columns else column_indices, offset, factor, points)
    return points


def _collect_offsets_and_factors(encoding: FeatureEncoding) -> tuple[Float64Array, Float64Array]:
    offsets = [mean if feature.is_centered else 0.0 for feature in encoding.features for mean in feature.mean]
    return np.array(offsets), np.array([feature.factor for feature in encoding.features for _ in feature.mean])


def _read_numeric_values(column: Column, feature: Feature) -> Float64Array:
    if feature.kind == "log":
        return compute_logarithms(column)
    if feature.kind == "ordinal":
        return compute_ranks(column, feature.levels)
    numbers = get_finite_numbers(column)
    if column.kind != feature.kind and not column.missing_mask.all():
        raise_input_error(
            "E433", f"column `{column.name}` holds {column.kind}s, not {feature.kind}s", column.origin.get_span()
        )
    return numbers


def _write_multi_hot(column: Column, feature: Feature, out: PointArray) -> None:
    """Write an indicator per tag of `feature` to the zeroed `out`. Unseen tags are ignored."""
    entries = split_tags(column, feature.separator)
    level_indices = find_tag_indices(entries.tags, feature.levels)[entries.tag_indices]
    is_known = level_indices >= 0
    out[entries.rows[is_known], level_indices[is_known]] = 1.0


def _write_one_hot(column: Column, feature: Feature, out: PointArray) -> None:
    """Write the one-hot encoding of `column` to the zeroed `out`. A missing cell gets the level frequencies."""
    level_indices = find_level_indices(column, feature)[column.codes]
    rows = np.flatnonzero(level_indices >= 0)
    out[rows, level_indices[rows]] = 1.0
    out[column.missing_mask] = feature.mean
