"""Paths that name something other than a whole file: a sheet, a layer, a shapefile's parts, or a descriptor."""

import os
import re
from pathlib import Path

_MAX_SYMLINK_DEPTH = 40
_SHEET_PATH = re.compile(r"(.*\.(?:xls[xmb]?|ods|gpkg))#([^/\\]+)", re.IGNORECASE | re.DOTALL)
_SHAPEFILE_SUFFIXES = (".shp", ".shx", ".dbf", ".prj", ".cpg")

# The sheets that clp adds to a result's workbook. They derive from its first sheet, so reading ignores them.
PLAN_SHEETS = MEMBERS_SHEET, LOADS_SHEET, UNMET_SHEET = ("Members by cluster", "Cluster loads", "Unmet constraints")


def split_sheet_name(path: str | os.PathLike[str]) -> tuple[str, str | None]:
    """Split `book.xlsx#Sales` or `map.gpkg#roads` into file and name. The name is None for other or existing paths."""
    match = _SHEET_PATH.fullmatch(os.fspath(path))
    return (os.fspath(path), None) if match is None or os.path.exists(path) else (match[1], match[2])


def find_shapefile_parts(path: Path) -> dict[str, Path]:
    """Return the existing files of the shapefile at `path` by lowercase suffix, the `.shp` first."""
    candidates = (
        (suffix, path.with_suffix(case(suffix))) for suffix in _SHAPEFILE_SUFFIXES for case in (str.upper, str)
    )
    return {".shp": path} | {suffix: part for suffix, part in candidates if suffix != ".shp" and part.is_file()}


def find_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the descriptor that `/dev/stdout`, `/dev/fd/3` or a symbolic link to one names; None for other paths."""
    current = os.fspath(path)
    descriptor_directory = os.path.realpath("/dev/fd")
    for _ in range(_MAX_SYMLINK_DEPTH):
        directory, name = os.path.split(current)
        if re.fullmatch("[0-9]{1,9}", name) and os.path.realpath(directory) == descriptor_directory:
            return int(name)
        if not os.path.islink(current):
            break
        current = os.path.join(directory, os.readlink(current))
    return None
