"""Which keys are present in which clusters, for kinds that count distinct values or the clusters of a group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clp.graph.blocks import Blocks
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.jit import jit_inline
from clp.solvers.annealing.cell_table import CellTable, add_to_cell, build_cell_table, find_slot
from clp.solvers.annealing.partition import NO_BLOCK


class Incidences(NamedTuple):
    """Each block's distinct keys, and the number of blocks per key and cluster."""

    offsets: Int64Array  # (blocks + 1,), into `keys`
    keys: Int64Array  # ascending within a block
    table: CellTable


def build_incidences(columns: Sequence[tuple[Int32Array, int]], blocks: Blocks, k: int) -> Incidences:
    """Return the incidences of `columns`, each a code or -1 per row and its number of codes.

    The keys of a column follow those of the columns before it.
    """
    key_count = sum(code_count for _, code_count in columns)
    cells = [np.empty(0, np.int64)]
    first_key = 0
    for codes, code_count in columns:
        has_code = codes >= 0
        cells.append(blocks.block_of_row[has_code].astype(np.int64) * key_count + first_key + codes[has_code])
        first_key += code_count
    block_of_entry, keys = np.divmod(np.unique(np.concatenate(cells)), max(key_count, 1))
    offsets = np.append(0, np.cumsum(np.bincount(block_of_entry, minlength=len(blocks))))
    return Incidences(offsets, keys, build_cell_table(key_count, k, len(keys)))


@jit_inline
def get_entry_range(incidences: Incidences, block: int) -> tuple[int, int]:
    """Return the first and the end index in `keys` of `block`, which may be `NO_BLOCK`."""
    if block == NO_BLOCK:
        return 0, 0
    return incidences.offsets[block], incidences.offsets[block + 1]


@jit_inline
def count_blocks(incidences: Incidences, key: int, cluster: int) -> float:
    return incidences.table.totals[find_slot(incidences.table, key, cluster), 0]


@jit_inline
def has_key(incidences: Incidences, block: int, key: int) -> bool:
    lower, upper = get_entry_range(incidences, block)
    end = upper
    while lower < upper:
        middle = (lower + upper) // 2
        if incidences.keys[middle] < key:
            lower = middle + 1
        else:
            upper = middle
    return lower < end and incidences.keys[lower] == key


@jit_inline
def add_incidence(incidences: Incidences, key: int, cluster: int, change: float) -> float:
    """Add `change`, 1 or -1, to the block count of a cell, and return the change in whether the key is present."""
    count = count_blocks(incidences, key, cluster)
    add_to_cell(incidences.table, key, cluster, change, 0.0)
    return change if count == 0 or count + change == 0 else 0.0
