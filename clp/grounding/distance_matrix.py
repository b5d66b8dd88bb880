"""Reading of `distances from`: a square matrix with optional row and column labels."""

import csv
from typing import NoReturn

import numpy as np

from clp.diagnostics.errors import Span, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.grounding.problem_builder import ProblemBuilder
from clp.numerics.array_types import Float64Array, Int32Array
from clp.runtime.text_decoding import decode_text
from clp.syntax.tokens import Token
from clp.tables.csv_dialect import detect_separator, iterate_records

_TABLE_FORMATS = (".npy", ".parquet", ".xlsx", ".gz")
_RELATIVE_TOLERANCE = 1e-6  # of the largest distance; rounding in the program that wrote the matrix stays below it


def read_distance_matrix(builder: ProblemBuilder, file: Token, symmetrize: bool) -> Float64Array:
    """Return the matrix in table row order, shape (rows, rows): symmetric, nonnegative, with a zero diagonal.

    With `symmetrize`, each distance is the mean of both directions; otherwise an asymmetric matrix is an error.
    """
    is_text = file.path.suffix.lower() not in _TABLE_FORMATS and file.path.is_file()
    read_matrix = _read_text_matrix if is_text else _read_table_matrix
    matrix, column_labels, row_labels = read_matrix(builder, file)
    orders = [
        _compute_row_order(builder, labels, file)
        for labels in (row_labels or column_labels, column_labels or row_labels)
    ]
    if any((order != np.arange(len(order))).any() for order in orders):
        matrix = matrix[np.ix_(*orders)]
    _validate_entries(
        builder,
        file,
        matrix,
        np.isfinite(matrix),
        "is missing or infinite",
        "provide a distance for every pair of rows",
    )
    tolerance = _RELATIVE_TOLERANCE * matrix.max()
    help_text = "convert similarities to distances first"
    _validate_entries(builder, file, matrix, matrix >= -tolerance, "is negative", help_text)
    is_nonzero_diagonal = np.diag(np.diag(matrix) > tolerance)
    _validate_entries(builder, file, matrix, ~is_nonzero_diagonal, "is not 0", help_text)
    if symmetrize:
        matrix = matrix / 2 + matrix.T / 2
    is_symmetric = np.abs(matrix - matrix.T) <= tolerance
    help_text = f"for the mean of both directions, write `distances from {file.text} symmetric`"
    _validate_entries(builder, file, matrix, is_symmetric, "differs from the reverse distance", help_text)
    matrix = np.maximum(matrix, matrix.T).clip(0)
    np.fill_diagonal(matrix, 0)
    return np.ascontiguousarray(matrix)


def _validate_entries(
    builder: ProblemBuilder, file: Token, matrix: Float64Array, is_valid: np.ndarray, description: str, help_text: str
) -> None:
    """Raise `InputError` with `description` for the first entry of `matrix` where `is_valid` is False."""
    if not is_valid.all():
        row, column = divmod(int(is_valid.argmin()), len(matrix))
        first_id, second_id = builder.row_ids.get_id(row), builder.row_ids.get_id(column)
        message = f"the distance from `{first_id}` to `{second_id}`, {matrix[row, column]:g}, {description}"
        raise_input_error("E231", message, file.span, help=help_text)


def _read_text_matrix(builder: ProblemBuilder, file: Token) -> tuple[Float64Array, list[str], list[str]]:
    """Return the matrix, its column labels and its row labels from a delimited file.

    `read_table` requires a header, which most matrices lack; here the shape determines whether there is one.
    """
    n_rows = builder.table.n_rows
    name = str(file.path)
    try:
        lines = decode_text(file.path.read_bytes(), name).splitlines()
        separator = detect_separator(lines[:12])
        line_count = sum(bool(line.strip(separator + " ")) for line in lines)
        records = (record for record in iterate_records(lines, separator) if record.nonempty_count)
        if line_count not in (n_rows, n_rows + 1):
            _raise_shape_error(builder, file.span, f"{name} has {format_count(line_count, 'line')}")
        column_labels = [cell for cell in next(records).cells if cell][-n_rows:] if line_count > n_rows else []
        rows = []
        row_labels = []
        for record in records:
            cells = record.cells[: record.trimmed_length]
            span = Span(name, record.line)
            if len(cells) not in (n_rows, n_rows + 1):
                _raise_shape_error(builder, span, f"this line has {format_count(len(cells), 'cell')}")
            row_labels += cells[:-n_rows]
            rows.append(_parse_distances(cells[-n_rows:], separator, span))
    except (OSError, csv.Error) as error:
        raise_input_error("E230", f"cannot read {name}: {error}", file.span)
    if len(rows) != n_rows or len(row_labels) not in (0, n_rows) or len(column_labels) not in (0, n_rows):
        _raise_shape_error(builder, file.span, f"the lines of {name} differ in length")
    builder.input_paths.append(file.path)
    return np.array(rows), column_labels, row_labels


def _parse_distances(cells: list[str], separator: str, span: Span) -> Float64Array:
    try:
        return np.array([cell.replace(",", ".") for cell in cells] if separator == ";" else cells, np.float64)
    except ValueError as error:
        raise_input_error("E231", f"a distance is not a number: {str(error).rpartition(': ')[2]}", span)


def _read_table_matrix(builder: ProblemBuilder, file: Token) -> tuple[Float64Array, list[str], list[str]]:
    """Return the matrix, its column labels and its row labels from a file in a table format."""
    table = builder.read_table(file)
    n_rows = builder.table.n_rows
    if table.n_rows != n_rows or len(table.names) not in (n_rows, n_rows + 1):
        shape = f"{format_count(table.n_rows, 'row')} and {format_count(len(table.names), 'column')}"
        _raise_shape_error(builder, file.span, f"{table.source} has {shape}")
    if table.matrix is not None:
        return np.asarray(table.matrix[:, -n_rows:], np.float64), [], []
    row_labels = table.get_column(table.names[0]).texts.fill_null("").to_list() if len(table.names) > n_rows else []
    column_labels = list(table.names[-n_rows:])
    return np.column_stack([table.get_column(name).numbers for name in column_labels]), column_labels, row_labels


def _raise_shape_error(builder: ProblemBuilder, span: Span, actual_shape: str) -> NoReturn:
    message = f"{actual_shape}, but {builder.table.source} has {format_count(builder.table.n_rows, 'row')}"
    raise_input_error("E230", message, span, help="provide a square matrix, with a line and a column for each row")


def _compute_row_order(builder: ProblemBuilder, labels: list[str], file: Token) -> Int32Array:
    """Return each row's index in the matrix: by id, else by a column that holds the labels, else by position."""
    positions = np.arange(builder.table.n_rows, dtype=np.int32)
    rows = builder.row_ids.find_rows(labels)
    if np.array_equal(np.sort(rows), positions):
        return np.argsort(rows).astype(np.int32)
    is_numbered = any(labels == [str(first + row) for row in positions] for first in (0, 1))
    if builder.row_ids.ids is not None and (rows >= 0).any() and not is_numbered:
        absent_id = builder.row_ids.get_id(int(np.setdiff1d(positions, rows)[0]))
        raise_input_error("E230", f"{file.path} is labeled with row ids, but `{absent_id}` is missing", file.span)
    matched_order = None if is_numbered or not labels else _match_label_column(builder, labels)
    return positions if matched_order is None else matched_order


def _match_label_column(builder: ProblemBuilder, labels: list[str]) -> Int32Array | None:
    """Return each row's index in `labels`, if a column of the table is a permutation of them in any letter case."""
    index_by_label = {label.strip().casefold(): index for index, label in enumerate(labels)}
    if len(index_by_label) < len(labels) or builder.table.has_positional_names:
        return None
    for name in builder.table.names:
        if builder.table.get_numeric_dtype(name) is None:
            indices = [index_by_label.get((cell or "").casefold(), -1) for cell in builder.table.get_column(name).texts]
            if sorted(indices) == list(range(len(labels))):
                return np.array(indices, np.int32)
    return None
