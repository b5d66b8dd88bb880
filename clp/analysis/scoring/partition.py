"""Reading of an external clustering or of ground-truth classes, aligned with the rows of the data."""

from typing import Any

import numpy as np

from clp.dataset.column import Column
from clp.dataset.row_index import validate_same_order
from clp.dataset.table import Table
from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list
from clp.numerics.array_types import Int32Array
from clp.problem.cluster_names import argsort_cluster_names
from clp.problem.definition import OUTLIER
from clp.problem.job import Job
from clp.problem.partition import Partition
from clp.results.clustering import Clustering
from clp.tables.column_codes import find_similar_values
from clp.tables.keys import mask_key_markers
from clp.tables.readers import to_table

CLUSTER_COLUMN_NAMES = ("cluster", "label", "labels", "class")
TRUTH_COLUMN_NAMES = ("truth", "class", "label", "labels", "cluster")

_ID_HELP_TEXT = "add a column of row ids, with the same name as in the data"


def read_partition(job: Job, source: Any, column_names: tuple[str, ...], allow_unknown_rows: bool = False) -> Partition:
    """Read the partition in `source`, matching rows by id, or by position if it has no ids.

    `column_names` are the candidate names of the group column, in order of preference. With `allow_unknown_rows`,
    ids that are absent from the data are ignored.
    """
    is_result = isinstance(source, Clustering)
    if isinstance(source, Clustering):
        source = source.to_frame()
    table = to_table(source)
    ids = _find_id_column(job, table)
    column = _find_group_column(table, ids, column_names)
    if ids is None and job.row_ids.ids is not None and column.name.casefold() == job.row_ids.column_name.casefold():
        help_text = f"add a column `{column_names[0]}`"
        raise_input_error("E522", f"{table.source} has ids but no label column", table.get_span(), help=help_text)
    if not is_result:
        column = mask_key_markers(column, job.table.missing_markers, job.problem.names)
    warnings = (
        *table.warnings,
        *(find_similar_values(column) if table.matrix is None and column.integers is None else ()),
    )
    order = list(argsort_cluster_names(column.levels))
    if column_names == CLUSTER_COLUMN_NAMES and job.problem.max_outliers and column.integers is not None:
        order = [code for code in order if column.levels[code] != str(OUTLIER)]  # as in `Result.labels`
    names = tuple(column.levels[code] for code in order)
    label_of_code = np.full(len(column.levels) + 1, OUTLIER, np.int32)
    label_of_code[order] = np.arange(len(order))
    labels = label_of_code[column.codes]
    if ids is not None:
        label_of_row = np.full(job.problem.n_rows, -1, np.int32)
        rows = _resolve_rows(job, ids, allow_unknown_rows)
        label_of_row[rows[rows >= 0]] = labels[rows >= 0]
        unknown_count = int(np.count_nonzero(rows < 0))
        note = f"ignored {format_count(unknown_count, 'row')} of {table.source} not in the data"
        return Partition(label_of_row, names, table.source, (note,) * (unknown_count > 0), warnings)
    if table.n_rows != job.problem.n_rows:
        row_count_text = format_count(table.n_rows, "row")
        message = f"{table.source} has {row_count_text} and no ids, but the data has {job.problem.n_rows:,}"
        help_text = f"add a header line and a column `{job.row_ids.column_name}`"
        raise_input_error("E520", message, Span(table.source), help=help_text)
    validate_same_order(job.table, table)
    is_matched_by_position = job.row_ids.ids is not None and table.origin.has_lines
    notes = (f"{table.source} has no ids, so its rows are matched by position",) if is_matched_by_position else ()
    return Partition(labels, names, table.source, notes, warnings)


def _find_id_column(job: Job, table: Table) -> Column | None:
    """Return the column named like the data's ids, else the first column if it holds distinct ids, else None."""
    if len(table.names) == 1:
        return None
    for column_name in (job.row_ids.column_name, "id"):
        if (name := table.find_column_name(column_name)) is not None:
            return table.get_column(name)
    first_column = table.get_column(table.names[0])
    is_index = first_column.name in table.index_names or first_column.name.casefold() == "row"
    if is_index and first_column.integers is not None:
        if table.n_rows == job.problem.n_rows and (np.diff(first_column.integers) == 1).all():
            return None  # consecutive row numbers are not ids
        if job.row_ids.ids is not None:
            message = f"{table.source} has row numbers, but the data has ids"
            raise_input_error("E521", message, table.get_span(), help=_ID_HELP_TEXT)
    rows = job.row_ids.ignore_index().find_rows(first_column)
    has_distinct_ids = rows.min(initial=0) >= 0 and np.bincount(rows).max(initial=0) <= 1
    return first_column if is_index or has_distinct_ids else None


def _find_group_column(table: Table, ids: Column | None, column_names: tuple[str, ...]) -> Column:
    """Return the column of group names. Raises `InputError` if it is ambiguous."""
    candidate_names = [name for name in table.names if ids is None or name != ids.name]
    candidate_names = [
        name for name in candidate_names if name not in table.index_names and name.casefold() != "row"
    ] or candidate_names
    matching_names = [
        name for name in map(table.find_column_name, column_names) if name is not None and name in candidate_names
    ]
    if ids is None and len(candidate_names) > 1:
        message = f"{table.source} has no column of ids"
        notes = [f"its columns are {format_name_list(table.names)}"]
        raise_input_error("E521", message, table.get_span(), notes=notes, help=_ID_HELP_TEXT)
    if not matching_names and len(candidate_names) != 1:
        notes = [f"its columns are {format_name_list(table.names)}"]
        message = f"cannot determine the label column of {table.source}"
        help_text = f"rename the label column to `{column_names[0]}`"
        raise_input_error("E522", message, table.get_span(), notes=notes, help=help_text)
    return table.get_column((matching_names or candidate_names)[0])


def _resolve_rows(job: Job, ids: Column, allow_unknown_rows: bool) -> Int32Array:
    """Return the data row of each id, or -1 if it is unknown and allowed. Raises `InputError` for a duplicate."""
    row_ids = job.row_ids.ignore_index() if ids.name.casefold() == "row" else job.row_ids
    rows = row_ids.find_rows(ids)
    unknown_indices = np.flatnonzero(rows < 0)
    if len(unknown_indices):  # clp escapes an id that looks like a spreadsheet formula with a leading apostrophe
        unescaped_ids = ids.texts.gather(unknown_indices).fill_null("").str.strip_prefix("'")
        rows[unknown_indices] = row_ids.find_rows(unescaped_ids.to_list())
        unknown_indices = np.flatnonzero(rows < 0)
    if len(unknown_indices) and not (allow_unknown_rows and len(unknown_indices) < len(rows)):
        name = ids.get_text(int(unknown_indices[0]))
        notes = ids.format_cell_notes(unknown_indices) if len(unknown_indices) > 1 else []
        span = ids.origin.get_span(int(unknown_indices[0]))
        raise_input_error("E523", f"the data has no row `{name}`", span, notes=notes, help=job.row_ids.suggest_id(name))
    counts = np.bincount(rows[rows >= 0], minlength=1)
    if counts.max() > 1:
        duplicate_indices = np.flatnonzero(rows == counts.argmax())
        message = f"the row `{ids.get_text(int(duplicate_indices[0]))}` is listed {len(duplicate_indices):,} times"
        span = ids.origin.get_span(int(duplicate_indices[1]))
        notes = ids.format_cell_notes(duplicate_indices)
        raise_input_error("E524", message, span, notes=notes, help="list each row once")
    return rows
