"""Naming, ordering and renumbering of clusters."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.definition import OUTLIER, Problem


def assign_cluster_names(
    problem: Problem, labels: Int32Array, provided_names: Mapping[int, str] | None = None, reserved: Sequence[str] = ()
) -> list[str]:
    """Return the name of each cluster, taken from `problem.names` or `provided_names` where it has one.

    The other clusters are numbered by first appearance in `labels`, skipping names that are in use or `reserved`.
    """
    names = {**dict(enumerate(problem.names)), **(provided_names or {})}
    row_count = len(labels)
    first_rows = np.full(problem.k + 1, row_count, np.int32)  # the last entry is for outliers
    for stop in (min(64 * problem.k, row_count), row_count):  # in shuffled data, a short prefix has every cluster
        if first_rows[:-1].max() == row_count:
            np.minimum.at(first_rows, labels[:stop], np.arange(stop, dtype=np.int32))
    used_names = {*names.values(), *reserved}
    unused_names = itertools.filterfalse(used_names.__contains__, map(str, itertools.count()))
    order = np.argsort(first_rows[:-1])
    unnamed_clusters = order[~np.isin(order, list(names))]
    all_names = np.empty(max(problem.k, len(names)), object)
    all_names[list(names)] = list(names.values())
    all_names[unnamed_clusters] = list(itertools.islice(unused_names, len(unnamed_clusters)))
    return list(all_names[: problem.k])


def argsort_cluster_names(names: Sequence[str]) -> list[int]:
    """Return the indices of `names` in display order: numbers by value, then other names in their original order."""
    numbers = [index for index, name in enumerate(names) if name.isdecimal()]
    numbers.sort(key=names.__getitem__)
    numbers.sort(key=list(map(len, names)).__getitem__)
    return numbers + [index for index, name in enumerate(names) if not name.isdecimal()]


def renumber_labels(labels: Int32Array, order: Sequence[int] | Int32Array | Int64Array) -> Int32Array:
    """Return `labels` with cluster `order[c]` renumbered to c. Outliers are unchanged."""
    return np.append(np.argsort(order), OUTLIER).astype(np.int32)[labels]
