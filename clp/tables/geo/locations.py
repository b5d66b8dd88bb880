"""The latitude and longitude of each row: two columns of degrees, or the centroids of a column of shapes."""

from collections.abc import Sequence

import numpy as np

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError, raise_input_error
from clp.numerics.array_types import Float64Array
lazy from clp.tables.geo.shape_column import ShapeColumn

_COORDINATE_NAMES = (("lat", "latitude"), ("lon", "lng", "long", "longitude"))


def read_degrees(*columns: Column) -> tuple[Float64Array, Float64Array]:
    """Return the latitudes and longitudes of the arguments of `location`, NaN where missing. Raises `InputError`."""
    if len(columns) == 1:
        (column,) = columns
        if not isinstance(column, ShapeColumn):
            message = f"`location` with one column takes shapes, which column `{column.name}` does not hold"
            help_text = "write `location(latitude, longitude)`, or use a GeoJSON file, a GeoPackage or a shapefile"
            raise_input_error("E444", message, column.origin.get_span(), help=help_text)
        return column.centroid_degrees[:, 1], column.centroid_degrees[:, 0]
    latitude, longitude = columns
    for column, role, min_degrees, max_degrees in (
        (latitude, "latitude", -90, 90),
        (longitude, "longitude", -180, 360),
    ):
        rows = np.flatnonzero((column.numbers < min_degrees) | (column.numbers > max_degrees))
        if len(rows):
            message = f"column `{column.name}` is not a {role}, which lies from {min_degrees} to {max_degrees} degrees"
            help_text = "`location` takes the latitude first, then the longitude"
            raise_input_error(
                "E444",
                message,
                column.origin.get_span(int(rows[0])),
                notes=column.format_cell_notes(rows),
                help=help_text,
            )
    return latitude.numbers, longitude.numbers


def find_location_columns(table: Table, stated_names: Sequence[str] = ()) -> tuple[Column, ...]:
    """Return valid arguments for `read_degrees` that locate at least one row of `table`, or `()` if there are none.

    The candidates are `stated_names`, the table's shapes, and columns named like `lat` and `lon`, in that order.
    """
    name_by_key = {name.casefold(): name for name in table.names}
    conventional_names = [
        next((name_by_key[key] for key in keys if key in name_by_key), "") for keys in _COORDINATE_NAMES
    ]
    for names in (stated_names, [table.shape_column_name or ""], conventional_names):
        if not names or not all(names):
            continue
        try:
            columns = tuple(map(table.get_column, names))
            if not np.isnan(np.add(*read_degrees(*columns))).all():
                return columns
        except InputError:
            continue
    return ()
