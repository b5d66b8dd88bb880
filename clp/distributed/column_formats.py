"""Column formats over all parts of a table, so that no batch of rows parses `1.200` or `01/02/2024` differently."""

from collections.abc import Sequence
from itertools import chain

from clp.dataset.column_format import ColumnFormat
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError, Span, raise_input_error
from clp.distributed.client import WorkerPool
from clp.distributed.partitions import PartitionedTable, TablePartition
from clp.tables.text_columns import TextColumn


def detect_formats(
    worker_pool: WorkerPool, table: PartitionedTable, names: Sequence[str], missing_markers: Sequence[str]
) -> dict[str, ColumnFormat]:
    """Return the format that the cells prove, for each of the columns `names` that stores numbers or dates as text.

    `missing_markers` come from `missing` statements. Raises `InputError` if two batches prove different formats.
    """
    head = table.head.add_missing_markers(missing_markers)
    names = [name for name in names if _needs_parsing(head, name)]
    if not names:
        return {}
    tasks = [(partition, names, missing_markers) for partition in table.select_partition_columns(names)]
    formats: dict[str, ColumnFormat] = {}
    for name, column_format in chain.from_iterable(
        worker_pool.map_tasks("measuring the columns", detect_partition_formats, tasks)
    ):
        if formats.setdefault(name, column_format) != column_format:
            message = f"the decimal separator or date order of column `{name}` differs between parts of {table.source}"
            raise_input_error(
                "E452", message, Span(table.source), help="store the column as numbers or dates, not as text"
            )
    return formats


def detect_partition_formats(
    partition: TablePartition, names: Sequence[str], missing_markers: Sequence[str]
) -> list[tuple[str, ColumnFormat]]:
    """Return each distinct (column name, format) pair that a batch of `partition` proves. Runs on a worker."""
    tables = (table.add_missing_markers(missing_markers) for _, table in partition.iterate_batches())
    pairs = dict.fromkeys((name, table.get_column(name).detect_format()) for table in tables for name in names)
    return [(name, column_format) for name, column_format in pairs if column_format]


def _needs_parsing(head: Table, name: str) -> bool:
    """Return whether the first batch, `head`, stores column `name` as text that looks like numbers or dates."""
    try:
        column = head.get_column(name)
    except InputError:
        return False
    try:
        return isinstance(column, TextColumn) and column.kind != "text"
    except InputError:  # ambiguous within this batch
        return True
