"""The conventions under which a column's text is parsed as numbers or dates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

DecimalSeparator = Literal[".", ","]
DateOrder = Literal["day_first", "month_first"]


@dataclass(frozen=True, slots=True)
class ColumnFormat:
    """Resolves ambiguous cells such as `1.200` and `01/02/24`. A field is None where no cell depends on it."""

    decimal_separator: DecimalSeparator | None = None
    date_order: DateOrder | None = None
    max_two_digit_year: int | None = None  # the latest year that two digits denote; None means the current year

    def __bool__(self) -> bool:
        return (self.decimal_separator, self.date_order, self.max_two_digit_year) != (None, None, None)


def reconcile_formats(
    stored: Mapping[str, ColumnFormat], observed: Mapping[str, ColumnFormat]
) -> dict[str, ColumnFormat]:
    """Return the formats for a new table, given the `stored` ones of a model and those `observed` in the table.

    A column whose cells contradict its stored format shows that the table was written in another locale, so that
    column's decimal separator or date order replaces the stored one in every column. A column
    whose observed format differs from its stored one keeps the observed format.
    """
    formats = dict(stored)
    for name, stored_format in stored.items():
        observed_format = observed.get(name, ColumnFormat())
        if {stored_format.decimal_separator, observed_format.decimal_separator} == {".", ","}:
            separator = observed_format.decimal_separator
            formats = {key: replace(value, decimal_separator=separator) for key, value in formats.items()}
        if {stored_format.date_order, observed_format.date_order} == {"day_first", "month_first"}:
            formats = {key: replace(value, date_order=observed_format.date_order) for key, value in formats.items()}
    for name, observed_format in observed.items():
        if stored.get(name) == observed_format:
            continue  # the stored format may have produced this observation, so it proves nothing
        column_format = formats.get(name, ColumnFormat())
        formats[name] = replace(
            column_format,
            decimal_separator=observed_format.decimal_separator or column_format.decimal_separator,
            date_order=observed_format.date_order or column_format.date_order,
        )
    return formats
