"""Totals per (key, cluster) in memory proportional to the cells in use, for kinds that count by set or by value."""

from typing import NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array
from clp.numerics.jit import jit_inline, jit_internal

_MAX_DENSE_CELLS = 1 << 18
_EMPTY = -1
_HASH_MULTIPLIER = 1_327_217_885  # 2**31 divided by the golden ratio


class CellTable(NamedTuple):
    """A dense table if that is small, else a hash table with linear probing."""

    stride: int  # k + 1
    hash_shift: int
    cell_ids: Int64Array  # per slot; empty if the table is dense
    totals: Float64Array  # (slots, 2). Column 0 is a count: a cell whose count is 0 is removed


def build_cell_table(key_count: int, k: int, entry_count: int) -> CellTable:
    """Return a table of zeros, in which at most `entry_count` cells are nonzero at a time."""
    if key_count * (k + 1) <= max(_MAX_DENSE_CELLS, 4 * entry_count):
        return CellTable(k + 1, 0, np.empty(0, np.int64), np.zeros((key_count * (k + 1), 2)))
    bit_count = (2 * entry_count + 2).bit_length()
    return CellTable(k + 1, 31 - bit_count, np.full(1 << bit_count, _EMPTY), np.zeros((1 << bit_count, 2)))


@jit_inline
def _hash_cell(table: CellTable, cell_id: int) -> int:
    return ((((cell_id ^ (cell_id >> 31)) & 0x7FFFFFFF) * _HASH_MULTIPLIER) & 0x7FFFFFFF) >> table.hash_shift


@jit_inline
def find_slot(table: CellTable, key: int, cluster: int) -> int:
    """Return the row of `totals` for this cell, which holds zeros if it is absent. `add_to_cell` invalidates it."""
    cell_id = key * table.stride + cluster + 1
    if len(table.cell_ids) == 0:
        return cell_id
    slot = _hash_cell(table, cell_id)
    while table.cell_ids[slot] != cell_id and table.cell_ids[slot] != _EMPTY:
        slot = (slot + 1) & (len(table.cell_ids) - 1)
    return slot


@jit_internal
def add_to_cell(table: CellTable, key: int, cluster: int, count: float, value: float) -> None:
    """Add the whole number `count` and `value` to the two totals of a cell. `cluster` may be `OUTLIER`."""
    slot = find_slot(table, key, cluster)
    table.totals[slot, 0] += count
    table.totals[slot, 1] = table.totals[slot, 1] + value if table.totals[slot, 0] else 0.0
    if len(table.cell_ids) == 0:
        return
    if table.totals[slot, 0]:
        table.cell_ids[slot] = key * table.stride + cluster + 1
        return
    # Backward-shift deletion: later cells of the probe sequence move into the free slot.
    mask = len(table.cell_ids) - 1
    following = (slot + 1) & mask
    while table.cell_ids[following] != _EMPTY:
        if (following - _hash_cell(table, table.cell_ids[following])) & mask >= (following - slot) & mask:
            table.cell_ids[slot] = table.cell_ids[following]
            table.totals[slot, 0], table.totals[slot, 1] = table.totals[following, 0], table.totals[following, 1]
            slot = following
        following = (following + 1) & mask
    table.cell_ids[slot], table.totals[slot, 0], table.totals[slot, 1] = _EMPTY, 0.0, 0.0
