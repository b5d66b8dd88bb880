"""Validated numeric values, coordinates and level indices of the columns of a feature."""

import numpy as np

from clp.dataset.column import Column
from clp.dataset.feature_encoding import EARTH_RADIUS_KM, Feature, FeatureEncoding
from clp.dataset.table import NumericMatrix, Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Float64Array, Int32Array
from clp.tables.geo.locations import read_degrees
from clp.tables.mixed_columns import validate_text_column
from clp.tables.ordinals import normalize_level

MAX_MAGNITUDE = 1e100  # squares and their sums stay finite


def get_point_dtype(table: Table, encoding: FeatureEncoding) -> type:
    """Return float32 if every column of `encoding` is float32, and else float64."""
    dtypes = (table.get_numeric_dtype(name) for feature in encoding.features for name in feature.columns)
    return np.float32 if all(dtype == np.float32 for dtype in dtypes) else np.float64


def get_finite_numbers(column: Column) -> Float64Array:
    """Return the numbers of `column`, NaN where missing. Raise E443 for a value beyond `MAX_MAGNITUDE`."""
    numbers = column.numbers
    if np.fmax.reduce(numbers, initial=0) > MAX_MAGNITUDE or np.fmin.reduce(numbers, initial=0) < -MAX_MAGNITUDE:
        rows = np.flatnonzero(np.abs(numbers) > MAX_MAGNITUDE)
        message = (
            f"column `{column.name}` is infinite, or beyond {MAX_MAGNITUDE:g}, in {format_count(len(rows), 'cell')}"
        )
        help_text = f'correct the cells, or add `missing "{column.get_text(int(rows[0]))}"`'
        raise_input_error(
            "E443", message, column.origin.get_span(int(rows[0])), notes=column.format_cell_notes(rows), help=help_text
        )
    return numbers


def compute_logarithms(column: Column) -> Float64Array:
    """Return `log(1 + value)` of each cell of `column`, NaN where missing. Raise E743 unless all are numbers >= 0."""
    if column.kind != "number" and not column.missing_mask.all():
        validate_text_column(column)
        content = "dates" if column.kind == "date" else "text"
        message = f"`log` takes numbers, but column `{column.name}` holds {content}"
        raise_input_error("E743", message, column.origin.get_span())
    numbers = get_finite_numbers(column)
    if len(rows := np.flatnonzero(numbers < 0)):
        raise_input_error(
            "E743",
            f"`log` takes no negative value, but column `{column.name}` has {len(rows):,}",
            column.origin.get_span(int(rows[0])),
            notes=column.format_cell_notes(rows),
            help=f'use the column without `log`, or add `missing "{column.get_text(int(rows[0]))}"`',
        )
    return np.log1p(numbers)


def convert_to_cartesian(*columns: Column) -> Float64Array:
    """Return the location in `columns` as Earth-centered kilometers, shape (rows, 3); NaN where an angle is missing."""
    latitude_radians, longitude_radians = map(np.radians, read_degrees(*columns))
    z = np.where(np.isnan(longitude_radians), np.nan, np.sin(latitude_radians))
    return EARTH_RADIUS_KM * np.column_stack(
        [np.cos(latitude_radians) * np.cos(longitude_radians), np.cos(latitude_radians) * np.sin(longitude_radians), z]
    )


def is_finite(matrix: NumericMatrix) -> bool:
    """Return whether `matrix` has no NaN and no value beyond `MAX_MAGNITUDE`."""
    return float(matrix.array.min(initial=0)) > -MAX_MAGNITUDE and float(matrix.array.max(initial=0)) < MAX_MAGNITUDE


def find_level_indices(column: Column, feature: Feature) -> Int32Array:
    """Map each code of `column` to a level index of `feature`, or -1. The last entry is for missing cells."""
    index_of_level = {normalize_level(level): index for index, level in enumerate(feature.levels)}
    index_of_level |= {level: index for index, level in enumerate(feature.levels)}
    return np.array(
        [*(index_of_level.get(level, index_of_level.get(normalize_level(level), -1)) for level in column.levels), -1],
        np.int32,
    )
