"""Columns of strings, and the inference of their kind: number, date or text."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
lazy import polars as pl

from clp.dataset.column import Column, ColumnKind, find_first_rows
from clp.dataset.column_format import ColumnFormat, DateOrder
from clp.dataset.origin import TableOrigin
from clp.dataset.row_ids import normalize_unicode
from clp.diagnostics.errors import Diagnostic, InputError, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.tables.column_codes import build_numeric_keys, factorize_texts, factorize_values, parse_numeric_markers
from clp.tables.date_parsing import is_date_like, parse_dates
from clp.tables.number_parsing import MISSING_MARKERS, DecimalSeparator, list_decimal_separators, parse_numbers

_SAMPLE_SIZE = 60  # cells sampled to decide whether to parse the whole column as numbers or dates
_MAX_INVALID_VALUES = 3
_MAX_INVALID_FRACTION = 0.1


@dataclass(frozen=True, slots=True, eq=False)
class _ParseResult:
    kind: ColumnKind
    numbers: Float64Array | None = None  # NaN also at invalid cells
    missing: BoolArray | None = None
    error: Diagnostic | None = None
    format: ColumnFormat = field(default_factory=ColumnFormat)


class TextColumn(Column):
    """A column of unparsed strings. `decimal_separator` is the table's, used for ambiguous cells such as `1,234`."""

    def __init__(
        self,
        name: str,
        origin: TableOrigin,
        raw: pl.Series,
        missing_markers: Sequence[str],
        decimal_separator: DecimalSeparator | None,
    ) -> None:
        self.name = name
        self.origin = origin
        self._raw = raw
        self._missing_markers = missing_markers
        self._decimal_separator = decimal_separator
        self._expected_kind: ColumnKind | None = None
        self._default_format = ColumnFormat()
        self._masked_copies: dict[tuple[str, ...], TextColumn] = {}

    def _copy_unparsed(self) -> TextColumn:
        column = TextColumn(self.name, self.origin, self._raw, self._missing_markers, self._decimal_separator)
        column._expected_kind = self._expected_kind
        column._default_format = self._default_format
        return column

    def coerce_kind(self, kind: ColumnKind) -> Column:
        column = self._copy_unparsed()
        column._expected_kind = kind
        return column

    def add_missing_markers(self, missing_markers: tuple[str, ...]) -> TextColumn:
        """Return the column with additional `missing_markers`. Equal arguments give the same object."""
        if missing_markers not in self._masked_copies:
            column = self._masked_copies[missing_markers] = self._copy_unparsed()
            column._missing_markers = (*self._missing_markers, *missing_markers)
        return self._masked_copies[missing_markers]

    @property
    def format(self) -> ColumnFormat:
        column_format = self._parse_result.format
        if column_format.decimal_separator and not self._raw.str.contains_any([".", ","]).any():
            return ColumnFormat()
        return column_format

    def apply_format(self, column_format: ColumnFormat) -> Column:
        column = self._copy_unparsed()
        column._decimal_separator = column_format.decimal_separator or self._decimal_separator
        column._default_format = column_format
        return column

    def detect_format(self) -> ColumnFormat:
        column = self._copy_unparsed()
        column._decimal_separator = None
        column._default_format = replace(self._default_format, date_order=None)
        return column.format

    @property
    def kind(self) -> ColumnKind:
        if self._parse_result.error is not None:
            raise InputError(self._parse_result.error)
        return self._parse_result.kind

    @property
    def numbers(self) -> Float64Array:
        if self.kind == "text" or self._parse_result.numbers is None:
            unparsed_rows = np.flatnonzero(self._cells.is_not_null() & self._cells.cast(float, strict=False).is_null())
            message = f"column `{self.name}` holds text, not numbers"
            raise_input_error("E433", message, self.origin.get_span(), notes=self.format_cell_notes(unparsed_rows, 2))
        return self._parse_result.numbers

    @property
    def numbers_or_none(self) -> Float64Array | None:
        """`numbers`, or None where that would raise."""
        return self._parse_result.numbers if self._parse_result.error is None else None

    @cached_property
    def missing_mask(self) -> BoolArray:
        if self.integers is not None:
            return np.zeros(len(self._raw), np.bool_)
        return self._cells.is_null().to_numpy() if self._parse_result.missing is None else self._parse_result.missing

    @cached_property
    def texts(self) -> pl.Series:
        if self._cells.null_count() == np.count_nonzero(self.missing_mask):
            return self._cells
        return self._cells.clone().scatter(np.flatnonzero(self.missing_mask), None)

    @cached_property
    def integers(self) -> Int64Array | None:
        if (
            parse_numeric_markers(self._missing_markers)
            and self._parse_result.missing is not None
            and self._parse_result.missing.any()
        ):
            return None
        unpadded = None if self._missing_markers else _parse_canonical_integers(self._raw)
        return _parse_canonical_integers(self._cells) if unpadded is None else unpadded

    @cached_property
    def codes(self) -> Int32Array:
        if self.integers is not None:
            return factorize_values(self.integers, self.missing_mask)
        numbers = self.numbers_or_none
        text_codes = factorize_texts(self.texts)
        rows = find_first_rows(text_codes)
        texts = self.texts.gather(rows)
        keys = normalize_unicode(texts) if numbers is None else build_numeric_keys(texts, pl.Series(numbers[rows]))
        if keys.n_unique() == len(keys):
            return text_codes
        return np.append(factorize_texts(keys), np.int32(-1))[text_codes]

    def get_text(self, row: int) -> str:
        return self.texts[row] or ""

    @cached_property
    def _cells(self) -> pl.Series:
        cells = self._raw.str.strip_chars()
        if (cells.str.starts_with("'") | cells.str.starts_with("=")).any():
            # Undo the two spreadsheet escapes for text that resembles a formula or a number: '=a and ="007".
            cells = cells.str.replace(r"^'([=+@-])", "$1").str.replace(r'^="([^"]*)"$', "$1")
        blank = cells.is_in(["", *self._missing_markers]) if self._missing_markers else cells == ""
        return cells.set(blank, None) if blank.any() else cells

    @cached_property
    def _parse_result(self) -> _ParseResult:
        """The inferred kind and the parsed values. A sample of the cells decides which parser runs."""
        if self._expected_kind == "text":
            return _ParseResult("text")
        if (
            self._decimal_separator == "."
            and not self._missing_markers
            and self._raw.head(1).cast(float, strict=False).count()
        ):
            simple_numbers = self._raw.cast(pl.Float64, strict=False)
            if simple_numbers.null_count() == self._raw.null_count():
                numbers = simple_numbers.to_numpy()
                return _ParseResult("number", numbers, np.isnan(numbers), format=ColumnFormat("."))
        present = self._cells.drop_nulls()
        if present.is_empty():
            return _ParseResult("number", np.full(len(self._raw), np.nan))
        sample = present.gather_every(max(1, len(present) // _SAMPLE_SIZE))
        if sample.str.to_lowercase().is_in(MISSING_MARKERS).any():
            present = present.filter(~present.str.to_lowercase().is_in(MISSING_MARKERS))
            sample = present.gather_every(max(1, len(present) // _SAMPLE_SIZE))
        if present.is_empty() and self._expected_kind is not None:
            return _ParseResult(self._expected_kind, np.full(len(self._raw), np.nan), np.ones(len(self._raw), np.bool_))
        if 4 * sum(bool(list_decimal_separators(cell)) for cell in sample) > len(sample):
            return self._parse_as_numbers()
        if 4 * sum(map(is_date_like, sample)) > len(sample):
            return self._parse_as_dates()
        return _ParseResult("text")

    def _parse_as_numbers(self) -> _ParseResult:
        """Parse the cells as numbers. An ambiguous decimal separator is E431."""
        simple_numbers = self._parse_simple_numbers()
        if simple_numbers is not None:
            return self._classify_values("number", simple_numbers, ColumnFormat(self._decimal_separator))
        with_point = parse_numbers(self._cells, ".").to_numpy()
        with_comma = parse_numbers(self._cells, ",").to_numpy()
        if self._decimal_separator is not None and np.isnan(with_point).sum() == np.isnan(with_comma).sum():
            numbers = with_point if self._decimal_separator == "." else with_comma
            return self._classify_values("number", numbers, ColumnFormat(self._decimal_separator))
        help_text = "write the column without thousands separators, or with more or fewer than three decimals"
        formats = ColumnFormat("."), ColumnFormat(",")
        return self._choose_interpretation(
            "number", with_point, with_comma, formats, ("E431", "could hold decimals or thousands", help_text)
        )

    def _parse_simple_numbers(self) -> Float64Array | None:
        """Parse by a cast. Return None if cells have digit grouping, a unit or an unexpected decimal separator."""
        cells = self._cells
        if self._decimal_separator != "." and cells.str.contains(".", literal=True).any():
            return None
        normalized = cells.str.replace(",", ".") if self._decimal_separator == "," else cells
        simple_numbers = normalized.cast(float, strict=False).to_numpy()
        return None if cells.filter(np.isnan(simple_numbers)).str.contains("[0-9]").any() else simple_numbers

    def _parse_as_dates(self) -> _ParseResult:
        """Parse the cells as dates. An ambiguous date order is E432, and an ambiguous century is E450."""
        levels = self._cells.drop_nulls().unique(maintain_order=True)
        codes = factorize_texts(self._cells)
        dates = parse_dates(levels, self._default_format.max_two_digit_year)
        day_first, month_first = (np.append(days, np.nan)[codes] for days in (dates.day_first, dates.month_first))
        order: DateOrder | None = self._default_format.date_order
        if order is not None and np.isnan(day_first).sum() == np.isnan(month_first).sum():
            parse_result = self._classify_values(
                "date", day_first if order == "day_first" else month_first, ColumnFormat(None, order)
            )
        else:
            formats = ColumnFormat(None, "day_first"), ColumnFormat(None, "month_first")
            ambiguity_error = (
                "E432",
                "could have the day or the month first",
                "write the dates year first, as in 2024-01-31",
            )
            parse_result = self._choose_interpretation("date", day_first, month_first, formats, ambiguity_error)
        if parse_result.kind == "text" or parse_result.error is not None or not dates.has_ambiguous_century.any():
            return parse_result
        row = int(np.argmax(codes == dates.has_ambiguous_century.argmax()))
        message = f"column `{self.name}` has a two-digit year that could be past or future, as in `{self._cells[row]}`"
        help_text = "write the years with four digits, as in 2024-01-31"
        return replace(parse_result, error=Diagnostic("E450", message, self.origin.get_span(row), help=help_text))

    def _choose_interpretation(
        self,
        kind: ColumnKind,
        first: Float64Array,
        second: Float64Array,
        formats: Sequence[ColumnFormat],
        ambiguity_error: tuple[str, str, str],
    ) -> _ParseResult:
        """Choose whichever of `first` and `second` parses more cells. A tie with different values is an error."""
        parsed_count_difference = int(np.isnan(second).sum() - np.isnan(first).sum())
        parse_result = self._classify_values(
            kind,
            first if parsed_count_difference >= 0 else second,
            formats[parsed_count_difference < 0] if parsed_count_difference else ColumnFormat(),
        )
        differing = np.flatnonzero((first != second) & ~np.isnan(first) & ~np.isnan(second))
        if (
            parsed_count_difference
            or not len(differing)
            or parse_result.kind == "text"
            or parse_result.error is not None
        ):
            return parse_result
        code, problem, help_text = ambiguity_error
        row = int(differing[0])
        message = f"column `{self.name}` {problem}, as in `{self._cells[row]}`"
        error = Diagnostic(code, message, self.origin.get_span(row), help=help_text)
        return _ParseResult(kind, parse_result.numbers, parse_result.missing, error)

    def _classify_values(self, kind: ColumnKind, numbers: Float64Array, column_format: ColumnFormat) -> _ParseResult:
        """Return `kind` if all cells parse, text if many do not, and `kind` with an error otherwise."""
        unparsed_rows = np.flatnonzero(np.isnan(numbers))
        unparsed_cells = self._cells.gather(unparsed_rows)
        is_invalid = (~unparsed_cells.str.to_lowercase().is_in(MISSING_MARKERS)).fill_null(False)
        rows = unparsed_rows[is_invalid.to_numpy()]
        unparsed_cells = unparsed_cells.filter(is_invalid)
        parsed_count = len(numbers) - len(unparsed_rows)
        are_errors_rare = (
            len(rows) <= _MAX_INVALID_FRACTION * (parsed_count + len(rows))
            or unparsed_cells.n_unique() <= _MAX_INVALID_VALUES
        )
        if len(rows) and not (are_errors_rare and parsed_count > len(rows)):
            return _ParseResult("text")
        if kind == "number" and parse_numeric_markers(self._missing_markers):
            numbers = np.where(np.isin(numbers, parse_numeric_markers(self._missing_markers)), np.nan, numbers)
        missing = np.isnan(numbers)
        missing[rows] = False
        error = self._build_invalid_cells_error(kind, rows) if len(rows) else None
        return _ParseResult(kind, numbers, missing, error, column_format)

    def _build_invalid_cells_error(self, kind: ColumnKind, rows: Int64Array) -> Diagnostic:
        examples = [(int(row), self._cells[int(row)][:60]) for row in rows[:5]]
        notes = [f"{self.origin.describe_row(row)}: `{text}`" for row, text in examples]
        if len(rows) > len(examples):
            notes.append(f"and {len(rows) - len(examples):,} more")
        message = f"column `{self.name}` holds {kind}s, except in {format_count(len(rows), 'cell')}"
        help_text = f'correct the cells, add `missing "{examples[0][1]}"`, or use the column as a `category()`'
        if rows.tolist() == [0] and self.origin.has_lines:
            help_text += "; if that line holds units, remove it"
        return Diagnostic("E430", message, self.origin.get_span(examples[0][0]), tuple(notes), help_text)


def _parse_canonical_integers(cells: pl.Series) -> Int64Array | None:
    """Parse `cells` if all are canonical integers. Any other form is longer, so comparing total lengths suffices."""
    if (
        cells.head(_SAMPLE_SIZE).cast(int, strict=False).has_nulls()
        or (parsed := cells.cast(int, strict=False)).has_nulls()
    ):
        return None
    integers = parsed.to_numpy()
    magnitudes = np.abs(integers).view(np.uint64)
    max_digit_count = len(str(magnitudes.max(initial=0)))
    canonical_length = len(integers) + np.count_nonzero(integers < 0)
    canonical_length += sum(np.count_nonzero(magnitudes >= 10**power) for power in range(1, max_digit_count))
    return integers if canonical_length == cells.str.len_bytes().cast(int).sum() else None
