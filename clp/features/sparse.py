"""Sparse features: TF-IDF text and the columns of a SciPy sparse matrix."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from clp.dataset.feature_encoding import Feature, FeatureEncoding, FeatureRequest, ScaleMode
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list
from clp.features.column_values import MAX_MAGNITUDE
from clp.features.dense import scale_columns
from clp.numerics.array_types import Float64Array
lazy from clp.features.tfidf import encode_tfidf, format_text_source

# The variance of normalized texts is mostly noise, so numeric features dominate above this ratio to it.
_MAX_NUMERIC_VARIANCE_RATIO = 0.5


def fit_sparse_feature(table: Table, multipliers: Mapping[str, float], scale: ScaleMode) -> tuple[Feature, Any]:
    """Return one feature for the columns in `multipliers`, and its coordinates. Centering changes no distance."""
    weights = np.fromiter(multipliers.values(), np.float64, len(multipliers))
    if scale == "standard":
        variances = compute_column_variances(_read_sparse_columns(table, tuple(multipliers)))
        weights /= np.sqrt(np.where(variances > 0, variances, 1))
    name = f"sparse({format_count(len(weights), 'column')})"
    feature = Feature(
        name, "text", tuple(multipliers), (), False, 1.0, term_kind="columns", weights=tuple(weights.tolist())
    )
    return feature, _encode_sparse_feature(table, feature)


def encode_sparse_features(table: Table, encoding: FeatureEncoding, fitted: Mapping[str, Any] | None = None) -> Any:
    """Return all coordinates as a CSR array. `fitted` maps feature names to coordinates that are already computed."""
    blocks = []
    for feature in encoding.features:
        if feature.kind != "text":
            blocks.append(csr_array(scale_columns(table, replace(encoding, features=(feature,))), dtype=np.float64))
        else:
            blocks.append(fitted[feature.name] if fitted else _encode_sparse_feature(table, feature))
    return blocks[0] if len(blocks) == 1 else hstack(blocks, format="csr")


def compute_column_variances(matrix: Any) -> Float64Array:
    """Return the column variances of a CSR array. Shifting by the first row makes a constant's exactly 0."""
    n_rows, width = matrix.shape
    columns = matrix.indices
    origins = matrix[[0]].toarray()[0]
    zero_counts = n_rows - np.bincount(columns, minlength=width)
    differences = matrix.data - origins[columns]
    shifts = (np.bincount(columns, differences, width) - zero_counts * origins) / n_rows
    return np.maximum((np.bincount(columns, differences**2, width) + zero_counts * origins**2) / n_rows - shifts**2, 0)


def collect_text_warnings(
    table: Table, encoding: FeatureEncoding, matrix: Any, requests: Sequence[FeatureRequest]
) -> list[Diagnostic]:
    """Return W741 for cells without words, and W740 if the other features dominate the variance of the text."""
    if not any(feature.term_kind in ("words", "chars") for feature in encoding.features):
        return []
    warnings = []
    feature_slices = list(zip(encoding.features, encoding.slices, strict=True))
    variances = compute_column_variances(matrix)
    dense_variances = {
        feature.name: variances[dimensions].sum() for feature, dimensions in feature_slices if feature.kind != "text"
    }
    texts = [(feature, dimensions) for feature, dimensions in feature_slices if feature.kind == "text"]
    for feature, dimensions in texts:
        if len(empty_rows := np.flatnonzero(np.diff(matrix[:, dimensions].indptr) == 0)):
            message = f"{format_text_source(feature)} holds no words in {format_count(len(empty_rows), 'row')}"
            warnings.append(Diagnostic("W741", message, table.get_span(int(empty_rows[0]))))
    dense_variance = sum(dense_variances.values())
    text_variance = sum(variances[dimensions].sum() for _, dimensions in texts)
    if dense_variance > _MAX_NUMERIC_VARIANCE_RATIO * text_variance > 0:
        names = sorted(dense_variances, key=lambda name: -dense_variances[name])
        text_names = [feature.name for feature, _ in texts]
        text_feature = texts[0][0]
        ratio = dense_variance / text_variance
        multiplier = text_feature.multiplier * _suggest_text_multiplier(ratio)
        message = f"{format_name_list(names, 4)} will dominate {format_name_list(text_names, 4)}"
        note = f"the other features have {ratio:.1f} times the variance of the text, which is spread over many terms"
        help_text = f"give the text more weight, as in `{text_feature.name} * {multiplier:.0f}`"
        span: Span | None = next(request.span for request in requests if request.kind in ("words", "chars"))
        warnings.append(Diagnostic("W740", message, span, (note,), help_text))
    return warnings


def _suggest_text_multiplier(ratio: float) -> float:
    """Return the multiplier that leaves the numbers 1/20 of the text's variance, about what its topics explain."""
    return float(np.ceil(np.sqrt(20 * ratio)))


def _encode_sparse_feature(table: Table, feature: Feature) -> Any:
    if feature.term_kind != "columns":
        return encode_tfidf(table, feature)
    matrix = _read_sparse_columns(table, feature.columns)
    return csr_array(
        (matrix.data * np.array(feature.weights)[matrix.indices], matrix.indices, matrix.indptr), matrix.shape
    )


def _read_sparse_columns(table: Table, names: tuple[str, ...]) -> Any:
    """Return the columns `names` as a CSR array. Raise E740 for a value that is missing or too large."""
    if table.sparse_matrix is not None or table.matrix is not None:
        matrix = table.sparse_matrix if table.matrix is None else csr_array(table.matrix, dtype=np.float64)
        if names != table.names:
            matrix = matrix[:, [table.index_of_column[table.resolve_column_name(name)] for name in names]]
            matrix.sort_indices()
    else:
        matrix = hstack([csr_array(table.get_column(name).numbers[:, None]) for name in names], format="csr")
    if len(invalid_indices := np.flatnonzero(~(np.abs(matrix.data) <= MAX_MAGNITUDE))):
        row = int(np.searchsorted(matrix.indptr, invalid_indices[0], "right")) - 1
        cells = format_count(len(invalid_indices), "cell")
        message = f"the sparse data is missing, infinite or beyond {MAX_MAGNITUDE:g} in {cells}"
        note = f"the first is in {table.origin.describe_row(row)}, column `{names[matrix.indices[invalid_indices[0]]]}`"
        raise_input_error("E740", message, table.get_span(row), notes=[note], help="fill in or zero those cells")
    return matrix
