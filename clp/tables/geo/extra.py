"""The check for the optional dependencies of geographic files."""

import importlib.util

from clp.diagnostics.errors import raise_input_error

_REQUIRED_MODULES = ("shapely", "pyogrio", "pyproj")


def validate_geo_extra(file_name: str) -> None:
    """Raise E470 unless the extra `geo`, which reading or writing `file_name` needs, is installed."""
    if not all(map(importlib.util.find_spec, _REQUIRED_MODULES)):
        help_text = 'in clp\'s source directory, run `pip install ".[geo]"`'
        raise_input_error("E470", f"{file_name} needs the extra `geo`, which is not installed", help=help_text)
