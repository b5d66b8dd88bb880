"""Warnings about values in new rows that the fitted encoding has not seen."""

from typing import Any

import numpy as np

from clp.dataset.column import Column
from clp.dataset.feature_encoding import Feature, FeatureEncoding
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count, format_name_list
from clp.features.column_values import find_level_indices, is_finite
from clp.features.tags import find_tag_indices, split_tags
lazy from clp.features.tfidf import format_text_source


def find_unseen_values(table: Table, encoding: FeatureEncoding, encoded: Any) -> list[Diagnostic]:
    """Return warnings for unseen categories (W762), texts with no known term (W763) and imputed cells (W764)."""
    warnings = []
    missing_masks = {}
    numeric_names = [feature.columns[0] for feature in encoding.features if feature.kind == "number"]
    numeric_matrix = table.get_numeric_matrix(numeric_names, may_copy=False)
    are_numbers_complete = numeric_matrix is not None and is_finite(numeric_matrix)
    for feature, dimensions in zip(encoding.features, encoding.slices, strict=True):
        if feature.term_kind == "columns" or (are_numbers_complete and feature.kind == "number"):
            continue
        column = table.get_column(feature.columns[0])
        if feature.kind == "text":
            if len(rows := np.flatnonzero(np.diff(encoded[:, dimensions].indptr) == 0)):
                row_count_text = format_count(len(rows), "row")
                message = f"{format_text_source(feature)} has no term of the model's vocabulary in {row_count_text}"
                warnings.append(Diagnostic("W763", message, table.get_span(int(rows[0]))))
            continue
        if feature.kind == "tags":
            warnings += _find_unseen_tags(column, feature)
            continue
        if (missing := np.logical_or.reduce([table.get_column(name).missing_mask for name in feature.columns])).any():
            missing_masks[feature.name] = missing
        if feature.kind != "category":
            continue
        unseen_codes = np.flatnonzero(find_level_indices(column, feature)[:-1] < 0)
        if len(unseen_codes):
            values = format_name_list([column.levels[code][:40] for code in unseen_codes], 4)
            message = f"the model has not seen {values} in column `{column.name}`"
            note = "an unseen value is equidistant from all known values"
            warnings.append(
                Diagnostic("W762", message, table.get_span(int(column.first_rows[unseen_codes[0]])), (note,))
            )
    if missing_masks:
        count = sum(int(mask.sum()) for mask in missing_masks.values())
        first_row = min(int(mask.argmax()) for mask in missing_masks.values())
        names = format_name_list(list(missing_masks), 4)
        message = f"{format_count(count, 'missing cell')} in {names} imputed with the model's mean"
        warnings.append(Diagnostic("W764", message, table.get_span(first_row)))
    return warnings


def _find_unseen_tags(column: Column, feature: Feature) -> list[Diagnostic]:
    entries = split_tags(column, feature.separator)
    is_unseen = find_tag_indices(entries.tags, feature.levels) < 0
    if not is_unseen.any():
        return []
    values = format_name_list([entries.tags[index][:40] for index in np.flatnonzero(is_unseen)], 4)
    span = column.origin.get_span(int(entries.rows[is_unseen[entries.tag_indices].argmax()]))
    message = f"the model has not seen {values} in column `{column.name}`"
    return [Diagnostic("W762", message, span, ("an unseen tag is ignored",))]
