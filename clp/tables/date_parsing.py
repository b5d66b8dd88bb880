"""Parsing of common date formats to days since 1970."""

import datetime
import re
from typing import NamedTuple

import numpy as np
lazy import polars as pl

from clp.numerics.array_types import BoolArray, Float64Array

MICROSECONDS_PER_DAY = 86_400_000_000

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number for number, name in enumerate(_MONTHS.split(), 1) for spelling in (name, name[:3], name[:4])
}
_MONTH_NAME = rf"(?P<month>{'|'.join(_MONTH_NUMBERS)})\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_YEAR = "(?P<year>[0-9]{4}|[0-9]{2})"
# Hours east of UTC. Of the zones that share an abbreviation, CST is North America's, IST India's and BST Britain's.
_ZONE_OFFSETS = {
    "hst": -10, "akst": -9, "akdt": -8, "pst": -8, "pdt": -7, "mst": -7, "mdt": -6, "cst": -6, "cdt": -5, "est": -5,
    "edt": -4, "ast": -4, "adt": -3, "nst": -3.5, "ndt": -2.5, "brt": -3, "z": 0, "ut": 0, "utc": 0, "gmt": 0, "wet": 0,
    "west": 1, "bst": 1, "wat": 1, "cet": 1, "mez": 1, "cest": 2, "mesz": 2, "eet": 2, "sast": 2, "cat": 2, "eest": 3,
    "eat": 3, "msk": 3, "pkt": 5, "ist": 5.5, "ict": 7, "wib": 7, "hkt": 8, "sgt": 8, "pht": 8, "awst": 8, "jst": 9,
    "kst": 9, "acst": 9.5, "acdt": 10.5, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13,
}  # fmt: skip
_ZONE = (
    r"(?:(?:utc|gmt)?(?P<east>[+-])(?P<zone>[0-9]{1,2}?):?(?P<zone_minute>[0-9]{2})?"
    r"(?:\s*(?:\([a-z ]+\)|\[[a-z_/-]+\]|[a-z]{3,4}))?"  # a zone name after the offset adds nothing
    rf"|(?P<zone_name>{'|'.join(_ZONE_OFFSETS)}))"
)
_TIME = (
    r"(?:(?:t|,?\s+)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])(?::(?P<second>[0-6][0-9](?:\.[0-9]+)?))?"
    rf"\s*(?:(?P<half>[ap])\.?m\.?)?\s*{_ZONE}?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_AMBIGUOUS_ORDER_PATTERN = rf"(?P<day>[0-9]{{1,2}})[/-](?P<month>[0-9]{{1,2}})[/-]{_YEAR}"
_DATE_PATTERNS = (
    r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})",
    _AMBIGUOUS_ORDER_PATTERN,
    r"(?P<day>[0-9]{1,2})\.\s?(?P<month>[0-9]{1,2})\.\s?(?P<year>[0-9]{4})",
    rf"(?P<day>[0-9]{{2}})\.(?P<month>[0-9]{{2}})\.{_YEAR}",
    rf"{_DAY}[-/\s]?{_MONTH_NAME},?[-/\s]?{_YEAR}",
    rf"{_MONTH_NAME}[-/\s]{_DAY},?[-/\s]{_YEAR}",
)
_ISO = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?$"
_AMBIGUOUS_FUTURE_YEARS = 10  # a two-digit year this close ahead may be a due date or a birth date 90 years ago


class ParsedDates(NamedTuple):
    """Days since 1970 in UTC under each date order, NaN where a cell is not a date. All arrays have shape (cells,)."""

    day_first: Float64Array
    month_first: Float64Array
    has_ambiguous_century: BoolArray


def get_current_year() -> int:
    return datetime.date.today().year


def _build_full_pattern(pattern: str) -> str:
    return f"(?i)^{_WEEKDAY}{pattern}{_TIME}$"


def is_date_like(cell: str) -> bool:
    """Return whether `cell` matches a date pattern; the day and month ranges are not validated."""
    return len(cell) < 100 and any(re.match(_build_full_pattern(pattern), cell) for pattern in _DATE_PATTERNS)


def parse_dates(texts: pl.Series, max_two_digit_year: int | None = None) -> ParsedDates:
    """Parse `texts` under both date orders.

    A two-digit year is the latest such year up to `max_two_digit_year`. If that is None, the limit is the current
    year, and two digits that could denote one of the next ten years are flagged as ambiguous.
    """
    has_ambiguous_century = np.zeros(len(texts), np.bool_)
    if texts.str.contains(_ISO).all():  # fast path for machine-generated timestamps
        timestamps = texts.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        days = timestamps.cast(pl.Int64).to_numpy() / MICROSECONDS_PER_DAY
        return ParsedDates(days, days, has_ambiguous_century)
    max_year = max_two_digit_year or get_current_year()
    day_first, month_first = np.full(len(texts), np.nan), np.full(len(texts), np.nan)
    for pattern in _DATE_PATTERNS:
        rows = np.flatnonzero(texts.str.contains(_build_full_pattern(pattern)).fill_null(False).to_numpy())
        if not len(rows):
            continue
        parts = texts.gather(rows).str.to_lowercase().str.extract_groups(_build_full_pattern(pattern)).struct.unnest()
        month_number = pl.col("month").replace_strict(
            _MONTH_NUMBERS, default=pl.col("month").cast(pl.Int64, strict=False)
        )
        parts = parts.with_columns(month=month_number, day=pl.col("day").cast(pl.Int64))
        years = parts["year"].cast(pl.Int64).to_numpy()
        has_two_digits = parts["year"].str.len_bytes().to_numpy() == 2
        years = np.where(has_two_digits, max_year - (max_year - years) % 100, years)
        if max_two_digit_year is None:
            has_ambiguous_century[rows] = has_two_digits & (years + 100 <= max_year + _AMBIGUOUS_FUTURE_YEARS)
        zone_hours = pl.col("zone_name").replace_strict(
            list(_ZONE_OFFSETS), list(map(float, _ZONE_OFFSETS.values())), default=0.0
        )
        parts = parts.with_columns(year=pl.Series(years), zone_hours=zone_hours)
        day_first[rows] = _compute_epoch_days(parts, "day", "month")
        month_first[rows] = (
            _compute_epoch_days(parts, "month", "day") if pattern == _AMBIGUOUS_ORDER_PATTERN else day_first[rows]
        )
    return ParsedDates(day_first, month_first, has_ambiguous_century)


def parse_date(text: str) -> float | None:
    """Return `text` as days since 1970, or None if it is invalid or ambiguous."""
    dates = parse_dates(pl.Series([text.strip()]))
    candidates = {float(days[0]) for days in (dates.day_first, dates.month_first) if not np.isnan(days[0])}
    return candidates.pop() if len(candidates) == 1 and not dates.has_ambiguous_century[0] else None


def _compute_epoch_days(parts: pl.DataFrame, day_part: str, month_part: str) -> Float64Array:
    """Return UTC days since 1970 from the regex groups in `parts`; NaN for an invalid date."""

    def get_field(name: str) -> Float64Array:
        return parts[name].cast(float).fill_null(0).to_numpy()

    def match_field(name: str, value: str) -> BoolArray:
        return (parts[name] == value).fill_null(False).to_numpy()

    year, month, day, hour = get_field("year"), get_field(month_part), get_field(day_part), get_field("hour")
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    start, end = (edge.astype("datetime64[D]").astype(np.int64) for edge in (months, months + np.timedelta64(1, "M")))
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (day <= end - start) & (hour <= 24)
    hour = np.where(match_field("half", "p"), hour % 12 + 12, np.where(match_field("half", "a"), hour % 12, hour))
    zone_sign = np.where(match_field("east", "-"), -1, 1)
    zone_minutes = zone_sign * (get_field("zone") * 60 + get_field("zone_minute")) + get_field("zone_hours") * 60
    seconds = ((start + day - 1) * 1440 + hour * 60 + get_field("minute") - zone_minutes) * 60 + get_field("second")
    return np.where(is_valid, seconds / 86_400, np.nan)
