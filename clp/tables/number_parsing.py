"""Parsing of formatted numbers: `1,234.5`, `1.234,5`, `$12`, `(12)`, `12%`."""

import re
from collections.abc import Iterable
from typing import Literal

lazy import polars as pl

DecimalSeparator = Literal[".", ","]

MISSING_MARKERS = ("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "\\n")

_CURRENCY = "(?:[A-Z]{0,2}\\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF)"
_GROUP_SEPARATORS = " \u00a0\u202f\u2009'\u2019"  # spaces and apostrophes between thousands
_MINUS = "\u2212\u2013"


def _build_number_pattern(decimal: str, grouping: str) -> str:
    lakhs = "(?:,[0-9]{2})*" if grouping == "," else ""
    integer_part = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}{lakhs}(?:{grouping}[0-9]{{3}})+)"
    spaced = rf"[1-9][0-9]{{0,2}}(?:[{_GROUP_SEPARATORS}][0-9]{{3}})+"
    digits = rf"(?:(?:{integer_part}|{spaced})(?:{decimal}[0-9]*)?|{decimal}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    amount = rf"(?:{_CURRENCY}\s?[-{_MINUS}]?{digits}|{digits}(?:\s?(?:{_CURRENCY}|%))?)"
    return rf"^(?:[-+{_MINUS}]?{amount}|(?:{_CURRENCY}\s?)?\({amount}\)|{digits}-)$"


_PATTERNS: dict[DecimalSeparator, str] = {
    ".": _build_number_pattern(r"\.", ","),
    ",": _build_number_pattern(",", r"\."),
}


def list_decimal_separators(cell: str) -> list[DecimalSeparator]:
    """Return the decimal separators under which `cell` is a number."""
    return [separator for separator, pattern in _PATTERNS.items() if re.match(pattern, cell)]


def infer_decimal_separator(cells: Iterable[str]) -> DecimalSeparator | None:
    """Return the decimal separator of the unambiguous `cells`, or None if there are none or they disagree."""
    proven = {separators[0] for separators in map(list_decimal_separators, cells) if len(separators) == 1}
    return proven.pop() if len(proven) == 1 else None


def parse_numbers(texts: pl.Series, separator: DecimalSeparator) -> pl.Series:
    """Parse `texts` as floats with the decimal `separator`; null if invalid. A percentage becomes a fraction."""
    text = pl.col("text")
    digits = text.str.replace_all(f"{_CURRENCY}|[^0-9eE{separator}+-]", "").str.strip_chars("+-").str.replace(",", ".")
    sign = pl.when(text.str.contains(f"^[^0-9]*[-({_MINUS}]|-$")).then(-1.0).otherwise(1.0)
    magnitude = digits.cast(pl.Float64, strict=False)
    hundredths = (digits + "e-2").cast(pl.Float64, strict=False).fill_null(magnitude / 100)  # 7% is exactly 0.07
    value = sign * pl.when(text.str.contains("%", literal=True)).then(hundredths).otherwise(magnitude)
    currency = text.str.extract(f"({_CURRENCY})")
    has_same_currency = currency.is_null() | (currency == currency.drop_nulls().first())
    cast_value = text.cast(pl.Float64, strict=False)  # parses `inf`, which the patterns do not match
    number = pl.when(text.str.contains(_PATTERNS[separator]) & has_same_currency).then(value)
    return texts.to_frame("text").select(number.when(cast_value.is_infinite()).then(cast_value)).to_series()
