"""Selection of the columns that become features."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from clp.dataset.column import Column
from clp.dataset.feature_encoding import ExcludedColumn, FeatureRequest
from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.features.column_heuristics import UNIQUE_TEXT, ColumnInference, is_nearly_unique
from clp.tables.mixed_columns import validate_text_column

_MAX_MULTIPLIER = 1e12  # its square must fit float32 with a margin


def match_columns(table: Table, name: str, span: Span | None = None) -> tuple[str, ...]:
    """Return the column `name`, the components of that vector, or the matches of a `*` pattern. Raise if none."""
    if (components := table.get_vector_columns(name)) and table.find_column_name(name, span) is None:
        return components
    if "*" not in name or table.find_column_name(name, span) is not None:
        return (table.resolve_column_name(name, span),)
    first, *middle, last = map(re.escape, name.split("*"))
    # Atomic groups match each segment at its first occurrence, so that many stars cannot cause backtracking.
    pattern = re.compile(first + "".join(f"(?>.*?{part})" for part in middle) + ".*" + last, re.IGNORECASE)
    matches = tuple(column_name for column_name in table.names if pattern.fullmatch(column_name))
    if not matches:
        help_text = f"its columns are {format_name_list(table.names, 12)}"
        raise_input_error(
            "E422", f"no column of {table.source} fits `{name}`", span or table.get_span(), help=help_text
        )
    return matches


def select_features(
    table: Table,
    requested: Sequence[FeatureRequest],
    excluded_columns: Mapping[str, str],
    id_column: Column | None = None,
    infer_roles: bool = True,
    ordinal_levels: Mapping[str, tuple[str, ...]] | None = None,
) -> tuple[list[FeatureRequest], list[ExcludedColumn]]:
    """Return one request per feature, with column names as `table` spells them, and the excluded columns.

    Without `requested`, and if `infer_roles` is set, identifiers and references to `id_column` are excluded.
    Shapes are a default feature, as a location, only if there is no other.
    A column in `ordinal_levels` is an ordinal with those levels, unless it is requested as another kind.
    """
    ordinal_levels = ordinal_levels or {}
    reasons = dict.fromkeys(table.index_names, "an index column")
    reasons |= {table.resolve_column_name(name): reason for name, reason in excluded_columns.items()}
    shape_name = table.shape_column_name
    can_use_shapes = shape_name is not None and shape_name not in reasons
    if shape_name is not None and can_use_shapes:
        reasons[shape_name] = f"shapes; `location({shape_name})` is their centroid"
    if requested:
        selected = _apply_ordinal_levels(_expand_patterns(table, requested, reasons), ordinal_levels)
        used_columns = {name for request in selected for name in request.columns}
        return selected, [
            ExcludedColumn(name, reasons.get(name, "not in `features`"))
            for name in table.names
            if name not in used_columns
        ]
    names = tuple(name for name in table.names if name not in reasons) if reasons else table.names
    ordinals = [FeatureRequest((name,)) for name in names if name in ordinal_levels]
    names = tuple(name for name in names if name not in ordinal_levels) if ordinals else names
    inferred_reasons: dict[str, str] = {}
    if table.sparse_matrix is not None:  # the columns of a sparse matrix, which may be millions, make one feature
        selected = [FeatureRequest(names)] if names else []
    elif table.matrix is not None:
        selected = [FeatureRequest((name,)) for name in names]
    elif table.has_positional_names or not infer_roles:
        inferred_reasons = {name: UNIQUE_TEXT for name in names if _is_unique_text(table, name)}
        selected = [FeatureRequest((name,)) for name in names if name not in inferred_reasons]
    else:
        inference = ColumnInference(table, id_column)
        inferred_reasons = {name: reason for name in names if (reason := inference.find_exclusion_reason(name))}
        selected = [
            FeatureRequest((name,), "category" if inference.is_integer_category(name) else "auto", is_inferred=True)
            for name in names
            if name not in inferred_reasons
        ]
    if ordinals:
        selected += _apply_ordinal_levels(ordinals, ordinal_levels)
        selected.sort(key=lambda request: table.index_of_column[request.columns[0]])
    if shape_name is not None and can_use_shapes and not selected:
        selected = [FeatureRequest((shape_name,), "location")]
        del reasons[shape_name]
    reasons |= inferred_reasons
    return selected, [
        ExcludedColumn(name, reasons[name], name in inferred_reasons) for name in table.names if name in reasons
    ]


def _apply_ordinal_levels(
    requests: list[FeatureRequest], ordinal_levels: Mapping[str, tuple[str, ...]]
) -> list[FeatureRequest]:
    return [
        replace(request, kind="ordinal", levels=ordinal_levels[request.columns[0]])
        if request.kind == "auto" and request.columns[0] in ordinal_levels
        else request
        for request in requests
    ]


def _expand_patterns(
    table: Table, requested: Sequence[FeatureRequest], reasons: Mapping[str, str]
) -> list[FeatureRequest]:
    """Expand the patterns in `requested`. An explicit column overrides a pattern; patterns skip those in `reasons`."""
    selected: dict[tuple[str, ...], FeatureRequest] = {}
    explicit_keys: set[tuple[str, ...]] = set()
    pattern_requests: list[FeatureRequest] = []
    for request in requested:
        kind, multiplier, span = request.kind, request.multiplier, request.span
        if not 1 / _MAX_MULTIPLIER <= multiplier <= _MAX_MULTIPLIER:
            message = (
                f"a multiplier must be between {1 / _MAX_MULTIPLIER:g} and {_MAX_MULTIPLIER:g}, got {multiplier:g}"
            )
            raise_input_error("E442", message, span)
        if len(request.columns) == 1 and table.find_column_name(request.columns[0], span) is None:
            names = match_columns(table, request.columns[0], span)
            pattern_requests += [
                FeatureRequest((name,), kind, multiplier, span) for name in names if name not in reasons
            ]
            continue
        columns = tuple(table.resolve_column_name(name, span) for name in request.columns)
        if kind == "auto" and columns == (table.shape_column_name,):
            kind = "location"
        # A text may be both `words` and `chars`, and a number may be used beside its logarithm.
        key = (*columns, kind) if kind in ("words", "chars", "log") else columns
        if key in explicit_keys:
            raise_input_error(
                "E441",
                f"{format_name_list(columns)} is a feature twice",
                span,
                help="name it once; `* 2` doubles its scale",
            )
        explicit_keys.add(key)
        selected[key] = FeatureRequest(columns, kind, multiplier, span)
    explicit_columns = {name for request in selected.values() for name in request.columns}
    selected |= {request.columns: request for request in pattern_requests if request.columns[0] not in explicit_columns}
    return list(selected.values())


def _is_unique_text(table: Table, name: str) -> bool:
    if table.get_numeric_dtype(name) is not None or (column := table.get_column(name)).kind != "text":
        return False
    validate_text_column(column)
    return is_nearly_unique(column)
