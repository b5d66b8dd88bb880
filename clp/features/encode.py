"""Encoding of new rows with a fitted `FeatureEncoding`."""

from typing import Any

from clp.dataset.feature_encoding import FeatureEncoding
from clp.dataset.table import Table
from clp.features.column_values import is_finite
from clp.features.dense import scale_columns, scale_matrix
from clp.features.scaling import normalize_rows
lazy from clp.features.scaling import normalize_sparse_rows
lazy from clp.features.sparse import encode_sparse_features


def encode_table(table: Table, encoding: FeatureEncoding) -> Any:
    """Return the rows of `table` as dense points, or as a CSR array if `encoding` is sparse.

    Columns are matched by name. An unseen category is equidistant from all known levels.
    """
    if encoding.missing_markers != table.missing_markers:
        table = table.add_missing_markers(encoding.missing_markers)
    if encoding.is_sparse:
        matrix = encode_sparse_features(table, encoding)
        if encoding.is_cosine:
            normalize_sparse_rows(matrix)
        return matrix
    is_all_numeric = all(feature.kind == "number" for feature in encoding.features)
    names = [feature.columns[0] for feature in encoding.features]
    numeric_matrix = table.get_numeric_matrix(names) if is_all_numeric else None
    if numeric_matrix and is_finite(numeric_matrix):
        points = scale_matrix(numeric_matrix, encoding)
    else:
        points = scale_columns(table, encoding)
    if encoding.is_cosine:
        normalize_rows(points)
    return points
