"""Finding xlsx formulas that were never calculated, which calamine reports as empty cells or as zeros."""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree

_FORMULA_CELL = re.compile(rb'<c r="([A-Z]+)([0-9]+)"([^>]*+)(?<!/)><f\b[^>]*+>(?:[^<]*+</f>)?(?:<v>([^<]*+))?')


def find_uncalculated_formulas(content: bytes, sheet_name: str, header_line: int) -> dict[int, str]:
    """Map the index of each column with an uncalculated formula below `header_line` to the first such cell, as `C2`.

    Libraries such as openpyxl save no value. XlsxWriter saves 0, and flags the workbook for calculation on load.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            sheet = archive.read(_find_sheet_path(archive, workbook, sheet_name))
    except zipfile.BadZipFile, KeyError, ElementTree.ParseError:
        return {}  # xls, xlsb or ods
    if b"<f" not in sheet:
        return {}
    is_flagged = any(element.get("fullCalcOnLoad") in ("1", "true") for element in workbook.iterfind("{*}calcPr"))
    # The keys are column letters, and the values are the first line of each kind.
    empty_lines: dict[bytes, bytes] = {}
    zero_lines: dict[bytes, bytes] = {}
    calculated = set()
    for match in _FORMULA_CELL.finditer(sheet):
        letters, line, attributes, value = match.groups()
        if int(line) <= header_line:
            continue
        if not value and b't="str"' not in attributes:
            empty_lines.setdefault(letters, line)
        elif value == b"0" and is_flagged:
            zero_lines.setdefault(letters, line)
        else:
            calculated.add(letters)
    cells = {letters: line for letters, line in zero_lines.items() if letters not in calculated} | empty_lines
    return {_parse_column_letters(letters): (letters + line).decode() for letters, line in cells.items()}


def _find_sheet_path(archive: zipfile.ZipFile, workbook: ElementTree.Element, sheet_name: str) -> str:
    """Return the archive member that holds the sheet `sheet_name`. Raises `KeyError` if there is none."""
    sheet = {element.get("name"): element for element in workbook.iterfind("{*}sheets/{*}sheet")}[sheet_name]
    attributes = {key.rpartition("}")[2]: value for key, value in sheet.items()}
    relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {element.get("Id"): element.attrib["Target"] for element in relationships}[attributes["id"]]
    return posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")


def _parse_column_letters(letters: bytes) -> int:
    """Return the index of a column from 0: `A` is 0 and `AA` is 26."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1
