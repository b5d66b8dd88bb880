"""The k items with the smallest keys, maintained inside kernels by insertion sort."""

from typing import Any

from numpy.typing import NDArray

from clp.numerics.array_types import Float64Array
from clp.numerics.jit import jit_inline


@jit_inline
def insert_top_k(keys: Float64Array, items: NDArray[Any], key: float, item: int) -> None:
    """Insert `item` if `key` is below the last of the ascending `keys`, and discard the last item.

    The first `len(items)` keys are used. Items with equal keys stay in insertion order.
    """
    index = len(items) - 1
    if key < keys[index]:
        while index > 0 and key < keys[index - 1]:
            keys[index] = keys[index - 1]
            items[index] = items[index - 1]
            index -= 1
        keys[index] = key
        items[index] = item
