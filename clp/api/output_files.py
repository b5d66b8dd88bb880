"""Validation and writing of the output files of one command."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, BinaryIO, NoReturn

lazy import polars as pl

from clp.diagnostics.errors import NoSolution, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.problem.errors import Contradiction
from clp.report import json_documents
from clp.results.check import Check
from clp.runtime.stage_timer import StageTimer
from clp.tables.parquet import is_parquet_dataset_file
from clp.tables.paths import find_descriptor
from clp.tables.writers import GEO_SUFFIXES, get_table_format, validate_output_path, write_file_atomically, write_table
lazy from clp.conflicts.graphml import render_graphml
lazy from clp.dataset.row_ids import RowIds
lazy from clp.dataset.table import Table
lazy from clp.report.html.page import render_page
lazy from clp.report.plan_sheets import build_plan_sheets
lazy from clp.results.clustering import Clustering
lazy from clp.tables.geo.shape_column import ShapeColumn
lazy from clp.tables.geo.writing import select_output_shapes
lazy from clp.tables.output_types import build_typed_columns
lazy from clp.tables.workbook_writing import MAX_SHEET_ROWS

FilePath = str | os.PathLike[str]
OutputTarget = FilePath | BinaryIO


class OutputFiles:
    """The output targets of a command by option name, validated before any work starts.

    Raises `InputError` if a target is one of `inputs`, or if two options have the same target.
    """

    def __init__(self, inputs: Iterable[Any], **targets: OutputTarget | None) -> None:
        self._targets = {option: target for option, target in targets.items() if target is not None}
        self._paths = {option: path for option, path in self._targets.items() if isinstance(path, str | os.PathLike)}
        self._input_paths: list[FilePath] = []
        self._shapes: ShapeColumn | None = None
        for option, target in self._targets.items():
            if option not in self._paths and not hasattr(target, "write"):
                raise_input_error("E503", f"`{option}` must be a path or an open binary file, got {target!r}")
        self._validate_distinct_paths()
        self.protect_inputs(inputs)

    def __contains__(self, option: str) -> bool:
        return option in self._targets

    def protect_inputs(self, inputs: Iterable[Any]) -> None:
        """Raise `InputError` if a target would modify one of `inputs`. Inputs that are not paths are ignored."""
        self._input_paths += [source for source in inputs if isinstance(source, str | os.PathLike)]
        for option, path in self._paths.items():
            validate_output_path(path, self._input_paths, is_table=option == "output")
            for directory in filter(os.path.isdir, self._input_paths):
                if is_parquet_dataset_file(path, directory):
                    message = f"{os.fspath(path)} would become part of the input {os.fspath(directory)}"
                    raise_input_error("E460", message, help="write it outside that directory")

    def select_shapes(self, table: Table, location_names: Sequence[str]) -> None:
        """Select the shapes of `table` for a geographic `output`. Raises `InputError` if it needs some and has none.

        `location_names` are the arguments of the program's `location`, if it has one.
        """
        if (path := self._paths.get("output")) is not None and get_table_format(path) in GEO_SUFFIXES:
            self._shapes = select_output_shapes(table, location_names, os.fspath(path))

    def write_table(self, columns: Any, extra_sheets: Mapping[str, pl.DataFrame] | None = None) -> tuple[str, ...]:
        """Write `columns` to the `output` target, and return notes for the summary."""
        escaped_count = write_table(columns, self._targets["output"], self._input_paths, extra_sheets, self._shapes)
        if not escaped_count:
            return ()
        cells = format_count(escaped_count, "cell")
        return (f"{cells} got a leading apostrophe, so that no spreadsheet runs a formula",)

    def write_clusters(
        self,
        frame: pl.DataFrame,
        table: Table,
        row_ids: RowIds,
        keep_columns: bool,
        clustering: Clustering | None = None,
    ) -> tuple[str, ...]:
        """Write `frame`, the cluster labels of the rows of `table`, and return notes for the summary.

        With `keep_columns`, the columns of `table` are typed in the formats that store types. A workbook gets
        the plan sheets of `clustering`.
        """
        suffix = get_table_format(self._targets["output"])
        if keep_columns and suffix in (".xlsx", ".parquet", *GEO_SUFFIXES):
            id_name = None if row_ids.ids is None else row_ids.ids.name
            columns = build_typed_columns(table, id_name, allow_mixed_types=suffix == ".xlsx")
            names = frame.columns[1:] if id_name is None else frame.columns  # without ids, column 0 is the row number
            frame = frame.with_columns(column.alias(name) for column, name in zip(columns, names, strict=False))
        if keep_columns and table.shape_column_name is not None and suffix in (".xlsx", *GEO_SUFFIXES):
            frame = frame.drop(table.shape_column_name)  # its WKT text would be redundant, or too long for a cell
        sheets = build_plan_sheets(clustering) if clustering is not None and suffix == ".xlsx" else {}
        oversized_names = [name for name, sheet in sheets.items() if sheet.height > MAX_SHEET_ROWS]
        notes = tuple(f"omitted the sheet `{name}`, which exceeds {MAX_SHEET_ROWS:,} rows" for name in oversized_names)
        return notes + self.write_table(frame, {name: sheets[name] for name in sheets if name not in oversized_names})

    def write_text(self, option: str, build_text: Callable[[], str]) -> None:
        """Write the result of `build_text` to the target of `option`. Without a target, it is not called."""
        target = self._targets.get(option)
        if isinstance(target, str | os.PathLike):
            write_file_atomically(target, build_text(), self._input_paths)
        elif target is not None:
            target.write(build_text().encode(errors="replace"))
            target.flush()

    def _validate_distinct_paths(self) -> None:
        option_of_file: dict[str | int, str] = {}
        for option, path in self._paths.items():
            descriptor = find_descriptor(path)
            file_key = os.path.realpath(path) if descriptor is None else descriptor
            first_option = option_of_file.setdefault(file_key, option)
            if first_option != option and os.fspath(path) != os.devnull:
                message = f"`--{first_option}` and `--{option}` would both write {os.fspath(path)}"
                raise_input_error("E504", message, help="give each option a different path")


def write_check_outputs(check_result: Check, timer: StageTimer, outputs: OutputFiles) -> Check:
    """Write the JSON, report and graph of `check_result`, and return it with the stage times of `timer`."""
    timed_result = replace(check_result, seconds=timer.seconds)
    outputs.write_text(
        "json", lambda: json_documents.serialize_document(json_documents.build_check_document(timed_result))
    )
    outputs.write_text("report", lambda: render_page(timed_result))
    outputs.write_text("graph", lambda: render_graphml(timed_result.job, timed_result.conflicts))
    return timed_result


def raise_failure(check_result: Check) -> NoReturn:
    """Raise `Contradiction` if `check_result` proves infeasibility, and `NoSolution` if it is undecided."""
    if check_result.unknown_reason is None:
        raise Contradiction(check_result.conflicts, check_result.warnings)
    raise NoSolution(check_result.unknown_reason, check_result.warnings)
