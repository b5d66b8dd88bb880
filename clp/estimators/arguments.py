"""Validation of the per-row and pairwise arguments of `fit`."""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clp.dataset.column import Column
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Int64Array
from clp.tables.readers import to_table

UNLABELED = -1  # scikit-learn's marker for a row without a class
_PACKAGE_PREFIX = f"{Path(__file__).parents[1]}{os.sep}"


class FitArguments(NamedTuple):
    """The arguments of `fit` other than `X`."""

    y: Any
    must_link: Any
    cannot_link: Any
    sample_weight: Any
    seeds: Any
    row_ids: Any


class Seeds(NamedTuple):
    column: Column  # missing where the row is unlabeled
    classes: dict[str, Any]  # the caller's value for each cluster name


def warn(diagnostic: Diagnostic) -> None:
    """Emit `diagnostic` as a `UserWarning`, attributed to the first caller outside clp."""
    warnings.warn(str(diagnostic), UserWarning, skip_file_prefixes=(_PACKAGE_PREFIX,))


def is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def read_column(name: str, values: Any, row_count: int, missing: Sequence[str] = ()) -> Column:
    """Return the argument `name` as a column of `row_count` values. A pandas index is ignored, as in scikit-learn."""
    table = None if np.isscalar(values) else to_table(_drop_index(values), f"<{name}>")
    if table is None or table.n_rows != row_count or len(table.names) != 1:
        message = f"{name} has the shape {np.shape(values)}, but X has {format_count(row_count, 'row')}"
        raise_input_error("E771", message, help="give one value for each row")
    return table.rename_columns([f"<{name}>"]).add_missing_markers(missing).get_column(f"<{name}>")


def read_weights(sample_weight: Any, row_count: int) -> Column:
    """Return `sample_weight`, a scalar or one number per row, as a column. Raise E771 if all weights are zero."""
    values = np.full(row_count, float(sample_weight)) if isinstance(sample_weight, Real) else sample_weight
    weights = read_column("sample_weight", values, row_count)
    if not weights.numbers.any():
        raise_input_error("E771", "every weight in sample_weight is zero")
    return weights


def read_seeds(name: str, values: Any, row_count: int) -> Seeds | None:
    """Return the seeds in an array of one class per row, or None if every row is unlabeled."""
    column = read_column(name, values, row_count, [str(UNLABELED)])
    if column.missing_mask.all():
        return None
    classes = np.asarray(values, dtype=object).reshape(-1)[column.first_rows]
    return Seeds(column, dict(zip(column.levels, classes, strict=True)))


def read_target_seeds(y: Any, row_count: int, feeds_next_step: bool = False) -> Seeds | None:
    """Return `y` as seeds if it is a semi-supervised class vector. Any other `y` is a supervised target: None.

    `feeds_next_step` is whether the caller is `fit_transform`, to which a Pipeline passes a later step's target.
    """
    values = np.asarray(y) if hasattr(y, "__array__") else np.asarray(y, dtype=object)
    if values.ndim == 0 or values.shape[1:] not in ((), (1,)):
        return None
    if all(isinstance(value, str) and value.strip() not in ("", "-1") for value in values.flat):
        return None  # `NA` and `N/A` are classes of a target, although a table would read them as missing
    seeds = read_seeds("y", y, row_count)
    if seeds is None or not seeds.column.missing_mask.any():
        return None
    numbers = [value for value in seeds.classes.values() if isinstance(value, Real)]
    if any(value < 0 or value % 1 for value in numbers):
        message = "y is ignored: it has -1 or missing values, but also negative or fractional values"
        warn(Diagnostic("W770", message, help="if these are classes, write `fit(X, seeds=y)`"))
        return None
    is_marked_with_number = not read_column("y", y, row_count).missing_mask.any()
    if is_marked_with_number and len(numbers) == len(seeds.classes):
        _validate_not_signed_target(set(numbers), float(seeds.column.missing_mask.mean()), feeds_next_step)
    return seeds


def _validate_not_signed_target(classes: set[Real], unlabeled_fraction: float, feeds_next_step: bool) -> None:
    """Raise E772 if a `y` of -1 and the non-negative integers `classes` may be a target that has -1 as a class."""
    help_text = "for seeds, write `fit(X, seeds=y)`; for a target, pass `y + 1` in place of `y`"
    if classes == {1}:
        message = "y has only the values -1 and 1, so it is either a binary target or seeds for one cluster"
        help_text = "for seeds, write `fit(X, seeds=y)`; for a target, pass `y > 0` in place of `y`"
    elif classes == {0, 1} and unlabeled_fraction <= 0.5:
        message = "y has the values -1, 0 and 1, and most are not -1, so it is either a signed target or seeds"
    elif feeds_next_step:
        message = "the y of `fit_transform` has the value -1, so it is either a later step's target or seeds"
        help_text = "for seeds, pass `seeds=y`, or `STEP__seeds=y` to a Pipeline; for a target, pass `y + 1` as `y`"
    else:
        return
    raise_input_error("E772", message, help=help_text)


def expand_seed_mapping(seeds: Mapping[Any, Any], row_ids: RowIds, skip_unknown: bool) -> Any:
    """Return one class per row, None where unlabeled, from a mapping of row to class."""
    if not all(value is None or np.isscalar(value) for value in seeds.values()):
        raise_input_error(
            "E771", "`seeds` must map each row to one class", help='write `seeds={0: "north", 7: "south"}`'
        )
    values = np.full(row_ids.n_rows, None, dtype=object)
    if not seeds:
        return values
    keys = list(seeds)
    positions = _find_rows(row_ids, keys, "seeds")
    if len(unknown := np.flatnonzero(positions < 0)):
        key = str(keys[unknown[0]])
        if not skip_unknown:
            raise_input_error(
                "E202", f"`seeds` has the key `{key}`, which names no row of X", help=row_ids.suggest_id(key)
            )
        _warn_skipped("seeds", format_count(len(unknown), "seed"), key)
    values[positions[positions >= 0]] = np.array(list(seeds.values()), dtype=object)[positions >= 0]
    return values


def validate_seed_keys(seeds: Mapping[Any, Any], X: Any) -> None:
    """Raise if a key names one row as a position and another as a label of the pandas index of `X`."""
    for key in seeds if is_pandas(X) else ():
        if key in X.index and not (isinstance(key, int | np.integer) and 0 <= key < len(X) and X.index[key] == key):
            message = f"the key `{key}` of `seeds` is an index label of X, but not that row's position"
            help_text = "add `row_ids=X.index` for index labels, or `row_ids=range(len(X))` for positions"
            raise_input_error("E774", message, help=help_text)


def resolve_id_pairs(name: str, pairs: Any, row_ids: RowIds) -> tuple[Int64Array, Int64Array]:
    """Return the rows of the pairs with both ids in `row_ids`, shape (links, 2), and their indices in `pairs`."""
    is_sized = isinstance(pairs, Sequence) or hasattr(pairs, "__array__")
    ids = np.asarray(pairs if is_sized else list(pairs), dtype=None if hasattr(pairs, "__array__") else object)
    if not ids.size:
        return np.empty((0, 2), np.int64), np.empty(0, np.int64)
    if ids.ndim != 2 or ids.shape[1] != 2:
        raise_input_error(
            "E204", f"`{name}` must have the shape (links, 2), not {ids.shape}", help="pass pairs of `row_ids` values"
        )
    positions = _find_rows(row_ids, ids.reshape(-1), name).reshape(-1, 2)
    indices = np.flatnonzero((positions >= 0).all(axis=1))
    if len(indices) < len(ids):
        if len(ids) == row_ids.n_rows:
            message = f"`{name}` has as many pairs as X has rows, so cross-validation may have split it with the rows"
            help_text = f"repeat a pair to change its length: `{name}=[*pairs, pairs[0]]`"
            raise_input_error("E773", message, help=help_text)
        _warn_skipped(name, format_count(len(ids) - len(indices), "pair"), str(ids[positions < 0][0]))
    return positions[indices], indices


def list_input_columns(X: Any, table: Table) -> tuple[str, ...]:
    """Return the columns of `table` that are columns of `X`, which excludes the levels of a pandas index."""
    if not is_pandas(X):
        return table.names
    level_count = sum(name is not None and name not in X.columns for name in X.index.names)
    return table.names[level_count:]


def _find_rows(row_ids: RowIds, ids: Any, name: str) -> Int64Array:
    values = ids if isinstance(ids, np.ndarray) else np.fromiter(ids, object)
    return row_ids.find_rows(read_column(name, values, len(values))).astype(np.int64)


def _warn_skipped(name: str, count: str, first_id: str) -> None:
    message = f"skipped {count} in `{name}` with an id that is not in `row_ids`, such as `{first_id}`"
    warn(Diagnostic("W772", message, help="this is expected in a cross-validation fold; otherwise check the ids"))


def _drop_index(values: Any) -> Any:
    if isinstance(values, range):
        return np.asarray(values)
    return values.reset_index(drop=True) if is_pandas(values) else values
