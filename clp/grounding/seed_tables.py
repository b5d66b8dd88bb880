"""Reading of `seeds from "FILE"` and of the argument `seeds=`."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from clp.dataset.row_ids import RowIds
from clp.dataset.row_index import validate_same_order
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count, format_name_list
from clp.grounding.problem_builder import ProblemBuilder, SeedTable
from clp.syntax.tokens import Token
from clp.tables.keys import mask_key_markers, mask_reference_markers
from clp.tables.readers import to_table

SEED_COLUMN_NAMES = ("cluster", "label", "class", "seed")


def find_seed_columns(table: Table, row_ids: RowIds) -> tuple[str | None, str | None]:
    """Return the names of the id column and of the cluster column of `table`, each None if it is absent."""
    id_name = next(filter(None, map(table.find_column_name, (row_ids.column_name, "id"))), None)
    candidates = (name for name in map(table.find_column_name, SEED_COLUMN_NAMES) if name != id_name)
    return id_name, next(filter(None, candidates), None)


def read_seed_table(
    builder: ProblemBuilder, file: Token, known_names: Collection[str], allow_unknown_rows: bool = False
) -> SeedTable:
    """Read the table or argument that `file` names. A marker such as `NA` is missing unless it is in `known_names`.

    With `allow_unknown_rows`, an id that the data lacks gets the row -1.
    """
    argument = builder.argument_tables.get(file.value)
    if isinstance(argument, Mapping):
        table = _convert_seed_mapping(argument, builder.row_ids, file.value)
    elif argument is not None and np.isscalar(argument) and not isinstance(argument, str):
        message = f"`seeds` must be an array, a mapping or a table, got {argument!r:.60}"
        raise_input_error("E745", message, help="the random seed is `seed=`")
    else:
        table = builder.read_table(file)
    is_array = argument is not None and not isinstance(argument, str | os.PathLike) and len(table.names) == 1
    id_name, cluster_name = (None, table.names[0]) if is_array else find_seed_columns(table, builder.row_ids)
    if cluster_name is None or (id_name is None and not is_array):
        expected_names = [builder.row_ids.column_name, SEED_COLUMN_NAMES[0]]
        raise_input_error(
            "E744",
            f"{table.source} has no column `{expected_names[id_name is not None]}`",
            file.span if argument is None else None,
            notes=[f"its columns are {format_name_list(table.names)}"],
            help=f"add a header line with {format_name_list(expected_names)}",
        )
    names = mask_key_markers(table.get_column(cluster_name), builder.table.missing_markers, known_names)
    if id_name is not None:
        ids = mask_reference_markers(table.get_column(id_name), builder.row_ids)
        return SeedTable(table, names, builder.resolve_row_column(ids, ~names.missing_mask & (not allow_unknown_rows)))
    if table.n_rows != builder.table.n_rows:
        row_count_text = format_count(builder.table.n_rows, "row")
        message = f"`seeds` has {format_count(table.n_rows, 'value')}, but the data has {row_count_text}"
        raise_input_error("E745", message, help="pass one value per row and None where it is unknown, or a mapping")
    validate_same_order(builder.table, table)
    return SeedTable(table, names, np.arange(table.n_rows, dtype=np.int32))


def _convert_seed_mapping(seeds: Mapping[Any, Any], row_ids: RowIds, source: str) -> Table:
    """Return the mapping `seeds`, from row id to cluster name, as a seeds table."""
    for key, value in seeds.items():
        if value is not None and not np.isscalar(value):
            message = f"`seeds` must map each row id to one cluster name, but `seeds[{key!r}]` is {value!r:.60}"
            raise_input_error("E745", message, help='write `seeds={"c1": "north", "c7": "south"}`')
    return to_table({"id": list(seeds), "cluster": list(seeds.values())}, source)
