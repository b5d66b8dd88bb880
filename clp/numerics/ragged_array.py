"""Variable-length sets of indices in CSR layout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel


@dataclass(frozen=True, slots=True, eq=False)
class RaggedArray:
    """Set `s` is `indices[offsets[s]:offsets[s + 1]]`. Sets may overlap."""

    offsets: Int64Array
    indices: Int32Array

    @staticmethod
    def from_arrays(sets: Iterable[ArrayLike]) -> RaggedArray:
        arrays = [np.asarray(indices, np.int32) for indices in sets]
        return RaggedArray.from_sizes(
            [len(array) for array in arrays], np.concatenate([np.empty(0, np.int32), *arrays])
        )

    @staticmethod
    def from_sizes(sizes: ArrayLike, indices: ArrayLike) -> RaggedArray:
        offsets = np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])
        return RaggedArray(offsets, np.ascontiguousarray(indices, np.int32))

    @staticmethod
    def from_keys(keys: NDArray[np.integer], count: int) -> RaggedArray:
        """Set `s` holds, in order, the indices whose key is `s`; negative keys are in no set. Linear time."""
        offsets = np.zeros(count + 2, np.int64)
        indices = np.empty(len(keys), np.int32)
        if len(keys):  # zeros that are never written take no memory
            _sort_by_key(np.require(keys, np.int32, ["C", "W"]), offsets, indices)
        return RaggedArray(offsets[:-1], indices[: offsets[-1]])

    @staticmethod
    def from_parts(parts: Sequence[RaggedArray]) -> RaggedArray:
        parts = [RaggedArray.from_arrays([]), *parts]
        return RaggedArray.from_sizes(
            np.concatenate([part.sizes for part in parts]), np.concatenate([part.indices for part in parts])
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Int32Array:
        return self.indices[self.offsets[index] : self.offsets[index + 1]]

    @property
    def sizes(self) -> Int64Array:
        return np.diff(self.offsets)

    @property
    def set_indices(self) -> Int32Array:
        """The set that each entry of `indices` belongs to."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.sizes)

    def select_sets(self, set_mask: BoolArray) -> RaggedArray:
        """Return the sets in `set_mask`."""
        return RaggedArray.from_sizes(self.sizes[set_mask], self.indices[np.repeat(set_mask, self.sizes)])

    def list_entry_pairs(self) -> Int64Array:
        """Return all pairs of entries of `indices` that share a set, shape (pairs, 2). Quadratic in a set's size."""
        sizes = self.sizes
        pairs = [np.empty((0, 2), np.int64)]
        for size in np.flatnonzero(np.bincount(sizes)):
            local_pairs = np.column_stack(np.triu_indices(int(size), 1))
            pairs.append((self.offsets[:-1][sizes == size, None, None] + local_pairs).reshape(-1, 2))
        return np.concatenate(pairs)


@jit_kernel
def _sort_by_key(keys: Int32Array, offsets: Int64Array, indices: Int32Array) -> None:
    for key in keys:
        if key >= 0:
            offsets[key + 2] += 1
    for index in range(2, len(offsets)):
        offsets[index] += offsets[index - 1]
    for entry in range(len(keys)):
        key = keys[entry]
        if key >= 0:
            indices[offsets[key + 1]] = entry
            offsets[key + 1] += 1
