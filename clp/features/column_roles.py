"""Assignment of a role and a description to each column, for the starter file of `clp init`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError
from clp.diagnostics.formatting import format_count
from clp.features.column_heuristics import (
    CONSTANT_COLUMN,
    EMPTY_COLUMN,
    FREE_TEXT,
    IDENTIFIER,
    MAX_CATEGORY_LEVELS,
    MOSTLY_MISSING,
    PHONE_NUMBER,
    POSTAL_CODE,
    ROW_REFERENCE,
    UNIQUE_TEXT,
    ColumnInference,
    has_id_name,
    is_free_text,
    is_mostly_missing,
    is_unique,
    sample_texts,
    split_words,
)
from clp.features.column_values import get_finite_numbers
from clp.features.tags import infer_tags
from clp.tables.column_codes import find_similar_values

ColumnRole = Literal["id", "number", "date", "category", "explicit_category", "tags", "key", "text", "unused"]


@dataclass(frozen=True, slots=True)
class InferredColumn:
    name: str
    role: ColumnRole
    description: str  # what the cells are, or why they are not used


def infer_column_roles(table: Table) -> list[InferredColumn]:
    """Return the inferred role of each column of `table`. At most one column has the role `id`."""
    declared_id = table.find_column_name("id")
    inference = ColumnInference(table, None if declared_id is None else table.get_column(declared_id))
    inferred_columns = [_infer_column(table, name, inference) for name in table.names]
    id_name = declared_id
    if id_name is None or not is_unique(table.get_column(id_name)):
        candidates = (inferred.name for inferred in inferred_columns if inferred.role == "id")
        id_name = min(candidates, key=lambda name: _rank_id_candidate(table.get_column(name)), default=declared_id)
    if id_name is not None and id_name != declared_id:  # references to other rows depend on the id column
        inference = ColumnInference(table, table.get_column(id_name))
        inferred_columns = [_infer_column(table, name, inference) for name in table.names]
    inferred_columns = [
        replace(inferred, role="unused") if inferred.role == "id" else inferred for inferred in inferred_columns
    ]
    return [replace(inferred, role="id") if inferred.name == id_name else inferred for inferred in inferred_columns]


def _rank_id_candidate(column: Column) -> int:
    """Return a lower rank for a unique column that is more likely to stay unique as rows are added."""
    words = split_words(column.name)
    texts = sample_texts(column)
    if has_id_name(column.name):
        return 0
    if all(any(map(str.isdigit, text)) and " " not in text and "@" not in text for text in texts):
        return 1
    if all("@" in text for text in texts):
        return 2
    return 4 if {"first", "given", "last", "firstname", "lastname", "surname"}.intersection(words) else 3


def _infer_column(table: Table, name: str, inference: ColumnInference) -> InferredColumn:
    """Return the role of column `name`. A column that cannot be read is `unused`, described by its error."""
    if name in table.index_names:
        return InferredColumn(name, "unused", "an index column")
    if name == table.shape_column_name:
        return InferredColumn(name, "unused", "shapes that lack a coordinate system, or are missing in some rows")
    try:
        column = table.get_column(name)
        if column.missing_mask.all():
            return InferredColumn(name, "unused", EMPTY_COLUMN)
        role, description = _infer_role(column, inference)
    except InputError as error:
        diagnostic = error.diagnostic
        return InferredColumn(name, "unused", diagnostic.message + (f"; {diagnostic.help}" if diagnostic.help else ""))
    if role == "id" and not name.isprintable():
        return InferredColumn(name, "unused", description)
    missing_count = int(np.count_nonzero(column.missing_mask))
    if missing_count and role != "unused":
        description += f"; {missing_count:,} missing"
    return InferredColumn(name, role, description)


def _infer_role(column: Column, inference: ColumnInference) -> tuple[ColumnRole, str]:
    """Return the role and the description of a nonempty `column`."""
    reason = inference.find_exclusion_reason(column.name)
    if reason in (PHONE_NUMBER, POSTAL_CODE, IDENTIFIER):
        if not is_unique(column):
            return "key", reason
        return "id" if reason == IDENTIFIER else "unused", reason
    if reason == ROW_REFERENCE:
        return "unused", reason
    has_too_few_values = is_mostly_missing(int(np.count_nonzero(column.missing_mask)), len(column.missing_mask))
    if column.kind == "text":
        role, description = _infer_text_role(column, reason)
    elif inference.is_integer_category(column.name):
        role, description = "explicit_category", format_count(len(column.first_rows), "code")
    else:
        role, description = _infer_numeric_role(column)
    return ("unused", MOSTLY_MISSING) if has_too_few_values and role != "key" else (role, description)


def _infer_numeric_role(column: Column) -> tuple[ColumnRole, str]:
    numbers = get_finite_numbers(column)
    min_row, max_row = int(np.nanargmin(numbers)), int(np.nanargmax(numbers))
    if numbers[min_row] == numbers[max_row]:
        return "unused", CONSTANT_COLUMN
    if column.kind == "date":
        return "date", f"dates from {column.get_text(min_row)} to {column.get_text(max_row)}"
    return "number", f"numbers from {numbers[min_row]:.6g} to {numbers[max_row]:.6g}"


def _infer_text_role(column: Column, exclusion_reason: str | None) -> tuple[ColumnRole, str]:
    """Return the role and the description of a text `column`, given its `find_exclusion_reason`."""
    level_count = len(column.first_rows)
    present_count = int(np.count_nonzero(~column.missing_mask))
    if level_count == 1:
        return "unused", CONSTANT_COLUMN
    if tags := infer_tags(column):
        return "tags", f"lists of {len(tags)} options: {_format_examples(tags)}"
    if exclusion_reason is not None and is_free_text(column):
        return "text", FREE_TEXT
    if is_unique(column):
        return "id", "every value differs"
    if exclusion_reason == UNIQUE_TEXT:
        return "unused", UNIQUE_TEXT
    # A sparsely filled column, such as a twin id, groups a few rows and is not a category.
    is_majority_missing = 2 * present_count < len(column.missing_mask)
    if level_count > MAX_CATEGORY_LEVELS or is_majority_missing:
        return "key", f"{format_count(level_count, 'value')} that rows share"
    role: ColumnRole = "explicit_category" if find_similar_values(column) else "category"
    return role, f"{level_count} values: {_format_examples(sample_texts(column))}"


def _format_examples(values: Sequence[str]) -> str:
    return ", ".join(text[:20] for text in values[:3]) + (", ..." if len(values) > 3 else "")
