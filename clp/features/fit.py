"""Fitting of a feature encoding to a table: column statistics, scale factors and the encoded points."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np

from clp.dataset.column import Column
from clp.dataset.feature_encoding import (
    ExcludedColumn,
    Feature,
    FeatureEncoding,
    FeatureKind,
    FeatureRequest,
    FeatureSpace,
    ScaleMode,
)
from clp.dataset.table import NumericMatrix, Table
from clp.diagnostics.errors import Diagnostic, Span, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.features.column_heuristics import CONSTANT_COLUMN, EMPTY_COLUMN, MOSTLY_MISSING, is_mostly_missing
from clp.features.column_values import MAX_MAGNITUDE, compute_logarithms, convert_to_cartesian, get_finite_numbers
from clp.features.dense import scale_columns, scale_matrix
from clp.features.scaling import compute_column_moments, normalize_rows
from clp.features.selection import select_features
from clp.features.tags import detect_tag_separator, split_tags
from clp.numerics.array_types import Float64Array
from clp.tables.column_codes import find_similar_values
from clp.tables.mixed_columns import validate_text_column
from clp.tables.ordinals import compute_ranks
lazy from clp.features.projection import fit_projection
lazy from clp.features.scaling import normalize_sparse_rows
lazy from clp.features.sparse import collect_text_warnings, encode_sparse_features, fit_sparse_feature
lazy from clp.features.tfidf import fit_tfidf

MAX_CATEGORY_LEVELS = 1_000
MAX_INDICATOR_CELLS = 250_000_000  # rows times the levels of all categories, which is 2 GB of points


class FeatureStats(NamedTuple):
    """The moments of one feature before scaling. For a category, `mean` holds the frequency of each level."""

    kind: FeatureKind
    mean: tuple[float, ...]
    variance: float  # summed over the coordinates
    missing_count: int = 0
    levels: tuple[str, ...] = ()


def build_features(
    table: Table,
    requested: Sequence[FeatureRequest] = (),
    *,
    excluded_columns: Mapping[str, str] | None = None,
    scale: ScaleMode | None = None,
    is_cosine: bool = False,
    id_column: Column | None = None,
    infer_roles: bool = True,
    ordinal_levels: Mapping[str, tuple[str, ...]] | None = None,
) -> FeatureSpace:
    """Fit the `requested` features, or the default ones if there are none, and encode `table`.

    `excluded_columns` maps each column that defaults and patterns ignore to the reason. A numeric array is copied at
    most once, and under `scale none` the points may be the array itself. `id_column`, `infer_roles` and
    `ordinal_levels` are passed to `select_features`.
    """
    if not table.n_rows:
        raise_input_error("E412", f"{table.source} has no rows", table.get_span())
    scale = scale or ("none" if is_cosine or table.sparse_matrix is not None else "standard")
    requests, excluded = select_features(
        table, requested, excluded_columns or {}, id_column, infer_roles, ordinal_levels
    )
    sparse_requests = [request for request in requests if _is_sparse(table, request)]
    requests = [request for request in requests if not _is_sparse(table, request)]
    feature_stats, numeric_matrix = _compute_all_stats(table, requests)
    sparse_features = _fit_sparse_features(table, sparse_requests, scale, excluded) if sparse_requests else []
    features = fit_features(table, requests, feature_stats, scale, excluded, bool(sparse_features))
    features += [feature for feature, _ in sparse_features]
    if not features:
        raise_no_features_error(table, excluded)
    _validate_indicator_count(table, features, requested[0].span if requested else None)
    encoding = FeatureEncoding(tuple(features), is_cosine, table.missing_markers)
    warnings = _find_all_missing_rows(table, features)
    for feature in features:
        if feature.kind == "category" and table.matrix is None:
            warnings += find_similar_values(table.get_column(feature.name))
    if sparse_features:
        matrix = encode_sparse_features(
            table, encoding, {feature.name: coordinates for feature, coordinates in sparse_features}
        )
        warnings += collect_text_warnings(table, encoding, matrix, sparse_requests)
        if is_cosine and (zero_row_count := normalize_sparse_rows(matrix)):
            warnings.append(_build_zero_rows_warning(table, zero_row_count, int(np.argmin(np.diff(matrix.indptr)))))
        projection = fit_projection(matrix)
        return FeatureSpace(projection(matrix), encoding, scale, tuple(excluded), tuple(warnings), matrix, projection)
    if numeric_matrix is not None:
        index_of_columns = {
            request.columns: index for request, index in zip(requests, numeric_matrix.column_indices, strict=True)
        }
        column_indices = [index_of_columns[feature.columns] for feature in features]
        points = scale_matrix(numeric_matrix._replace(column_indices=column_indices), encoding)
    else:
        points = scale_columns(table, encoding)
    if is_cosine and (zero_row_count := normalize_rows(points)):
        warnings.append(_build_zero_rows_warning(table, zero_row_count, int(np.argmin(points.any(axis=1)))))
    return FeatureSpace(points, encoding, scale, tuple(excluded), tuple(warnings))


def compute_feature_stats(table: Table, requests: Sequence[FeatureRequest]) -> list[FeatureStats]:
    """Return the statistics of each of `requests` over the rows of `table`."""
    return _compute_all_stats(table, requests)[0]


def raise_no_features_error(table: Table, excluded: Sequence[ExcludedColumn]) -> NoReturn:
    """Raise E440, with the reason for each of the first `excluded` columns."""
    message = f"no column of {table.source} is usable as a feature"
    notes = [f"`{item.column}`: {item.reason}" for item in excluded[:12]]
    raise_input_error(
        "E440", message, table.get_span(), notes=notes, help="name the columns to cluster on with `features`"
    )


def validate_level_count(name: str, count: int, span: Span) -> None:
    """Raise E445 if `count`, the number of levels of column `name`, exceeds `MAX_CATEGORY_LEVELS`."""
    if count > MAX_CATEGORY_LEVELS:
        message = f"column `{name}` has {count:,} values; a category can have {MAX_CATEGORY_LEVELS:,}"
        help_text = "exclude it from the features; to link rows with equal values, use a `same` rule"
        raise_input_error("E445", message, span, help=help_text)


def _is_sparse(table: Table, request: FeatureRequest) -> bool:
    return request.kind in ("words", "chars") or (request.kind == "auto" and table.sparse_matrix is not None)


def _fit_sparse_features(
    table: Table, requests: Sequence[FeatureRequest], scale: ScaleMode, excluded: list[ExcludedColumn]
) -> list[tuple[Feature, Any]]:
    """Return each sparse feature with its coordinates. Text columns without words are appended to `excluded`."""
    multipliers = {
        name: request.multiplier for request in requests if request.kind == "auto" for name in request.columns
    }
    fitted = [fit_sparse_feature(table, multipliers, scale)] if multipliers else []
    for request in requests:
        if request.kind in ("words", "chars"):
            fitted.append(fit_tfidf(table, request.columns, request.kind, request.multiplier))
    excluded += [ExcludedColumn(feature.name, "holds no words") for feature, _ in fitted if not feature.width]
    return [(feature, coordinates) for feature, coordinates in fitted if feature.width]


def _build_zero_rows_warning(table: Table, count: int, first_row: int) -> Diagnostic:
    message = f"every feature is zero in {format_count(count, 'row')}, for which cosine distance is undefined"
    return Diagnostic("W441", message, table.get_span(first_row))


def _compute_all_stats(
    table: Table, requests: Sequence[FeatureRequest]
) -> tuple[list[FeatureStats], NumericMatrix | None]:
    """Return the statistics of each request, and the numeric matrix if one pass over it computed them all."""
    is_all_auto = bool(requests) and all(request.kind == "auto" for request in requests)
    if is_all_auto and (numeric_matrix := table.get_numeric_matrix([request.columns[0] for request in requests])):
        means, variances = (
            moment[numeric_matrix.column_indices] for moment in compute_column_moments(numeric_matrix.array)
        )
        if (np.abs(means) + np.sqrt(variances) < MAX_MAGNITUDE).all():
            pairs = zip(means.tolist(), variances.tolist(), strict=True)
            return [FeatureStats("number", (mean,), variance) for mean, variance in pairs], numeric_matrix
    return [_compute_stats(table, request) for request in requests], None


def _compute_stats(table: Table, request: FeatureRequest) -> FeatureStats:
    """Return the statistics of one dense feature. A text column without a requested kind is a category."""
    column = table.get_column(request.columns[0])
    if request.kind == "location":
        return _compute_numeric_stats("location", convert_to_cartesian(*map(table.get_column, request.columns)))
    if request.kind == "ordinal":
        return _compute_numeric_stats("ordinal", compute_ranks(column, request.levels)[:, None])
    if request.kind == "log":
        return _compute_numeric_stats("log", compute_logarithms(column)[:, None])
    if request.kind == "tags":
        return _compute_tag_stats(column, request.span)
    if request.kind == "category":
        return _compute_category_stats(column, request.span)
    if column.kind == "text":
        validate_text_column(column)
        feature_stats = _compute_category_stats(column, request.span)
        _validate_level_spellings(column)
        return feature_stats
    return _compute_numeric_stats(column.kind, get_finite_numbers(column)[:, None])


def _validate_level_spellings(column: Column) -> None:
    """Raise E446 if two values differ only in case or spacing, as they may or may not be the same category."""
    for warning in find_similar_values(column):
        help_text = (
            "if they mean the same, spell them the same; if not, list the column in `features` as a `category()`"
        )
        raise_input_error(
            "E446", warning.message.replace("count as", "may or may not be"), warning.span, help=help_text
        )


def _compute_numeric_stats(kind: FeatureKind, values: Float64Array) -> FeatureStats:
    missing = np.isnan(values[:, 0])
    missing_count = int(np.count_nonzero(missing))
    if missing_count == len(values):
        return FeatureStats(kind, (), 0.0, missing_count)
    means, variances = compute_column_moments(values[~missing] if missing_count else values)
    return FeatureStats(kind, tuple(means.tolist()), float(variances.sum()), missing_count)


def _compute_category_stats(column: Column, span: Span | None) -> FeatureStats:
    counts = np.bincount(column.codes + 1)
    validate_level_count(column.name, len(counts) - 1, span or column.origin.get_span())
    fractions = counts[1:] / max(1, int(counts[1:].sum()))
    variance = float((fractions * (1 - fractions)).sum())
    return FeatureStats("category", tuple(fractions.tolist()), variance, int(counts[0]), tuple(column.levels))


def _compute_tag_stats(column: Column, span: Span | None) -> FeatureStats:
    entries = split_tags(column, "")
    validate_level_count(column.name, len(entries.tags), span or column.origin.get_span())
    row_count = len(column.missing_mask)
    fractions = np.bincount(entries.tag_indices, minlength=len(entries.tags)) / row_count
    variance = float((fractions * (1 - fractions)).sum())
    return FeatureStats("tags", tuple(fractions.tolist()), variance, 0 if entries.tags else row_count, entries.tags)


def fit_features(
    table: Table,
    requests: Sequence[FeatureRequest],
    feature_stats: Sequence[FeatureStats],
    scale: ScaleMode,
    excluded: list[ExcludedColumn],
    has_sparse_features: bool,
) -> list[Feature]:
    """Return the scaled features. Empty, constant and mostly missing columns are appended to `excluded`."""
    # Unscaled constants stay: they are part of a direction under cosine, and dropping one would copy an array.
    should_exclude_constants = scale == "standard" and (
        has_sparse_features or any(item.variance for item in feature_stats)
    )
    features = []
    for request, (kind, mean, variance, missing_count, levels) in zip(requests, feature_stats, strict=True):
        name = f"{kind}({', '.join(request.columns)})" if kind in ("location", "log") else request.columns[0]
        if missing_count == table.n_rows or (should_exclude_constants and not variance):
            excluded.append(ExcludedColumn(name, EMPTY_COLUMN if missing_count == table.n_rows else CONSTANT_COLUMN))
            continue
        if request.is_inferred and is_mostly_missing(missing_count, table.n_rows):
            excluded.append(ExcludedColumn(name, MOSTLY_MISSING, is_inferred=True))
            continue
        # Two indicators differ by a squared distance of 2, as two standardized numbers do on average.
        # Tags are scaled down as one block if they vary more than one such number.
        is_standardized = scale == "standard" and kind != "category" and (kind != "tags" or variance > 1)
        factor = request.multiplier / (math.sqrt(variance) if is_standardized and variance else 1.0)
        levels = levels or request.levels
        feature = Feature(
            name, kind, request.columns, mean, is_standardized, factor, request.multiplier, levels, missing_count
        )
        if kind == "tags":
            feature = replace(feature, separator=detect_tag_separator(table.get_column(name)))
        features.append(feature)
    return features


def _validate_indicator_count(table: Table, features: Sequence[Feature], span: Span | None) -> None:
    """Raise E445 if the one-hot columns would exceed `MAX_INDICATOR_CELLS`."""
    features = [feature for feature in features if feature.kind in ("category", "tags")]
    level_count = sum(len(feature.levels) for feature in features)
    if level_count * table.n_rows > MAX_INDICATOR_CELLS:
        widest = max(features, key=lambda feature: len(feature.levels))
        message = (
            f"{table.n_rows:,} rows times {level_count:,} category values exceeds the limit of {MAX_INDICATOR_CELLS:,}"
        )
        help_text = f"exclude `{widest.name}`, which has {len(widest.levels):,} values, from the features"
        raise_input_error("E445", message, span or table.get_span(), help=help_text)


def _find_all_missing_rows(table: Table, features: Sequence[Feature]) -> list[Diagnostic]:
    """Return W440 if some row is missing in every feature."""
    if not all(feature.missing_count for feature in features):
        return []
    all_missing_mask = np.ones(table.n_rows, np.bool_)
    for feature in features:
        all_missing_mask &= np.logical_or.reduce([table.get_column(name).missing_mask for name in feature.columns])
    if not all_missing_mask.any():
        return []
    row_count = int(all_missing_mask.sum())
    message = f"every feature is missing in {format_count(row_count, 'row')}, which only constraints can assign"
    return [Diagnostic("W440", message, table.get_span(int(all_missing_mask.argmax())))]


def merge_feature_stats(
    partition_stats: Sequence[tuple[int, FeatureStats]], request: FeatureRequest, source: str
) -> FeatureStats:
    """Pool the statistics of one feature over `partition_stats`, pairs of a row count and a partition's statistics."""
    missing_count = sum(stats.missing_count for _, stats in partition_stats)
    nonempty_stats = [
        (rows - stats.missing_count, stats) for rows, stats in partition_stats if rows > stats.missing_count
    ]
    if not nonempty_stats:
        return partition_stats[0][1]._replace(missing_count=missing_count)
    kinds = list(dict.fromkeys(stats.kind for _, stats in nonempty_stats))
    if len(kinds) > 1:
        message = f"column `{request.columns[0]}` is a {kinds[0]} in some parts of {source}, and a {kinds[1]} in others"
        raise_input_error(
            "E807", message, request.span or Span(source), help="store it with one type, or write `category(...)`"
        )
    fractions = np.array([count for count, _ in nonempty_stats]) / sum(count for count, _ in nonempty_stats)
    if kinds[0] == "category":
        levels: Counter[str] = Counter()
        for fraction, (_, stats) in zip(fractions, nonempty_stats, strict=True):
            levels.update(dict(zip(stats.levels, fraction * np.array(stats.mean), strict=True)))
        validate_level_count(request.columns[0], len(levels), request.span or Span(source))
        mean = np.array(list(levels.values()))
        variance = float(mean @ (1 - mean)) if len(levels) > 1 else 0.0
        return FeatureStats("category", tuple(mean.tolist()), variance, missing_count, tuple(levels))
    means = np.array([stats.mean for _, stats in nonempty_stats])
    offsets = means - means[0]  # exactly zero for a constant
    shift = fractions @ offsets
    variances = np.array([stats.variance for _, stats in nonempty_stats])
    variance = fractions @ (variances + ((offsets - shift) ** 2).sum(axis=1))
    return FeatureStats(kinds[0], tuple((means[0] + shift).tolist()), float(variance), missing_count)
