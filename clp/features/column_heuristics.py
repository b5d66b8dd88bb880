"""Heuristics that distinguish measurement columns from identifiers, shared by `solve` and `init`.

A name alone never excludes a column: its values must also look like what the name suggests.
"""

import contextlib
import re

import numpy as np

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError
from clp.numerics.array_types import Float64Array
from clp.tables.mixed_columns import validate_text_column

IDENTIFIER = "identifiers, by name and values"
PHONE_NUMBER = "phone numbers"
POSTAL_CODE = "postal codes"
ROW_REFERENCE = "ids of other rows"
UNIQUE_TEXT = "nearly every value differs"
FREE_TEXT = "free text"
EMPTY_COLUMN = "empty"
CONSTANT_COLUMN = "the same in every row"
MOSTLY_MISSING = "missing in over 90% of rows"

MAX_CATEGORY_LEVELS = 50  # text with more distinct values is more likely a key than a category
_DOMINANT_FRACTION = 0.9
_SAMPLE_SIZE = 200
_MIN_FREE_TEXT_WORDS = 4  # on average
_MIN_FREE_TEXT_LEVELS = 10  # fewer sentences may be the choices of a survey question
_MIN_COUNTER_ROWS = 10
_MAX_SMALL_COUNT = 20  # integers up to this value may be counts that coincide with row ids

_WORD = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+|#")
_ID_WORDS = {
    "id", "uid", "uuid", "guid", "identifier", "ssn", "isbn", "iban", "ean", "upc", "gtin", "sku", "barcode", "fips",
    "geoid",
}  # fmt: skip
_NUMBER_WORDS = {"number", "num", "no", "nr", "nbr", "#", "key", "ref", "index", "idx"}
_ENTITY_WORDS = {
    "account", "applicant", "booking", "card", "case", "client", "contract", "customer", "employee", "household",
    "invoice", "item", "member", "order", "participant", "passenger", "patient", "person", "policy", "product", "pupil",
    "receipt", "record", "reference", "respondent", "row", "sample", "serial", "session", "store", "student", "subject",
    "ticket", "tracking", "transaction", "user",
}  # fmt: skip
_PHONE_WORDS = {"phone", "telephone", "tel", "mobile", "cellphone", "fax", "msisdn"}
_POSTAL_WORDS = {"zip", "zipcode", "postcode", "postal", "postalcode", "plz"}
_REFERENCE_WORDS = {
    "boss", "buddy", "father", "friend", "manager", "mentor", "mother", "neighbor", "parent", "partner",
    "sibling", "spouse", "supervisor", "twin",
}  # fmt: skip
_MEASURE_PREFIXES = {"n", "num", "number", "count", "total", "avg", "mean", "has", "is"}
_PHONE_TEXT = re.compile(r"(?:[\s+()./-]*\d){7,15}\)?(?:\s*(?:x|ext\.?)\s*\d+)?")
_POSTAL_TEXT = re.compile(r"(?=.*\d)[A-Za-z\d][A-Za-z\d -]{2,9}")


class ColumnInference:
    """Decides which columns of `table` are not features. `id_column` is the column that names the rows, if any."""

    def __init__(self, table: Table, id_column: Column | None = None) -> None:
        self._table = table
        self._id_column = id_column

    def find_exclusion_reason(self, name: str) -> str | None:
        """Return why column `name` is not a default feature, or None if it is one.

        A numeric column is loaded only if its name suggests an identifier. Raises `InputError` for a column whose
        type cannot be determined.
        """
        if reason := self.find_identifier_reason(name):
            return reason
        if self._table.get_numeric_dtype(name) is not None or (column := self._table.get_column(name)).kind != "text":
            return None
        if self._has_text_references(column):
            return ROW_REFERENCE
        validate_text_column(column)
        if is_nearly_unique(column):
            return UNIQUE_TEXT
        return FREE_TEXT if len(column.first_rows) > _MIN_FREE_TEXT_LEVELS and is_free_text(column) else None

    def find_identifier_reason(self, name: str) -> str | None:
        """Return the kind of identifier that both the name and the values of column `name` indicate, or None."""
        words = split_words(name)
        if not words or (len(words) > 1 and words[0] in _MEASURE_PREFIXES) or "of" in words or "per" in words:
            return None
        last_word = words[-1]
        subject = words[-2] if len(words) > 1 and (last_word in _NUMBER_WORDS or last_word == "code") else last_word
        if subject in _PHONE_WORDS:
            return PHONE_NUMBER if self._matches_format(name, _PHONE_TEXT, 10**6) else None
        if subject in _POSTAL_WORDS:
            return POSTAL_CODE if self._matches_format(name, _POSTAL_TEXT, 500) else None
        if last_word in _REFERENCE_WORDS:
            return ROW_REFERENCE if self._has_integer_references(name) else None
        if has_id_name(name):
            return IDENTIFIER if self._has_identifier_values(name) else None
        if last_word == "code" or (last_word in _NUMBER_WORDS and subject in _ENTITY_WORDS | _ID_WORDS):
            is_key = self._has_identifier_values(name) and not has_few_levels(self._table.get_column(name))
            return IDENTIFIER if is_key else None
        if len(words) == 1 and last_word in _ENTITY_WORDS | _NUMBER_WORDS:
            return IDENTIFIER if self._is_row_counter(name) else None
        return None

    def is_integer_category(self, name: str) -> bool:
        """Return whether column `name` holds a few integer codes, such as `region_code`, which have no order."""
        words = split_words(name)
        if words[-1:] != ("code",) or "of" in words or words[0] in _MEASURE_PREFIXES:
            return False
        return self._get_integers(name) is not None and has_few_levels(self._table.get_column(name))

    def _get_integers(self, name: str) -> Float64Array | None:
        """Return the non-missing values of column `name` if all are non-negative integers, otherwise None."""
        column = self._table.get_column(name)
        if self._table.get_numeric_dtype(name) is not None:
            values = column.numbers[~column.missing_mask]
        else:
            values = column.texts.drop_nulls().cast(float, strict=False).to_numpy()
        return values if len(values) and ((values >= 0) & (values == np.rint(values))).all() else None

    def _matches_format(self, name: str, pattern: re.Pattern[str], min_median: int) -> bool:
        if (integers := self._get_integers(name)) is not None:
            return bool(np.median(integers) >= min_median)
        if self._table.get_numeric_dtype(name) is not None:
            return False
        texts = sample_texts(self._table.get_column(name))
        matches = [text for text in texts if pattern.fullmatch(text) and not re.fullmatch(r"-?\d+[.,]\d+", text)]
        return 2 * len(matches) > len(texts)

    def _has_identifier_values(self, name: str) -> bool:
        """Return whether column `name` may be ids, as opposed to fractions, a 0/1 flag or a few repeated words."""
        if (integers := self._get_integers(name)) is not None:
            return bool(integers.max() > 1)
        if self._table.get_numeric_dtype(name) is not None:
            return False
        column = self._table.get_column(name)
        texts = sample_texts(column)
        return not has_few_levels(column) and not any(re.fullmatch(r"-?\d*[.,]\d+", text) for text in texts)

    def _is_row_counter(self, name: str) -> bool:
        integers = self._get_integers(name)
        if integers is None or len(integers) != self._table.n_rows or len(integers) <= _MIN_COUNTER_ROWS:
            return False
        return bool((np.diff(np.sort(integers)) == 1).all())

    def _has_integer_references(self, name: str) -> bool:
        integers = self._get_integers(name)
        row_ids = None if self._id_column is None else self._id_column.integers
        if integers is None or row_ids is None or integers.max() <= _MAX_SMALL_COUNT:
            return False
        return bool(np.isin(integers, row_ids).mean() >= _DOMINANT_FRACTION)

    def _has_text_references(self, column: Column) -> bool:
        """Return whether the values of `column` are row ids. With few levels, its name must also suggest that."""
        if has_few_levels(column) and _REFERENCE_WORDS.isdisjoint(split_words(column.name)):
            return False
        id_column = self._id_column or self._find_unique_text_column()
        if id_column is None or id_column.name == column.name:
            return False
        levels = column.texts.gather(column.first_rows)
        return bool(levels.is_in(id_column.texts.implode()).sum() >= _DOMINANT_FRACTION * len(levels))

    def _find_unique_text_column(self) -> Column | None:
        """Return the first column that could name the rows, for a table without a declared id."""
        for name in self._table.names:
            with contextlib.suppress(InputError):  # an ignored column may have an unsupported type
                if self._table.get_numeric_dtype(name) is None and is_unique(self._table.get_column(name)):
                    return self._table.get_column(name)
        return None


def split_words(name: str) -> tuple[str, ...]:
    """Return the lowercase words of a column name in snake case, camel case or prose, without digits."""
    return tuple(word.lower() for word in _WORD.findall(name))


def has_id_name(name: str) -> bool:
    """Return whether `name` is of the form `customer_id`, `customerId`, `customerid`, `id_customer` or `sku`."""
    words = split_words(name)
    if not words:
        return False
    is_joined = words[-1].endswith("id") and words[-1].removesuffix("id") in _ENTITY_WORDS
    return words[-1] in _ID_WORDS or is_joined or (len(words) == 2 and words[0] == "id" and words[1] in _ENTITY_WORDS)


def is_mostly_missing(missing_count: int, row_count: int) -> bool:
    return missing_count > _DOMINANT_FRACTION * row_count


def is_unique(column: Column) -> bool:
    """Return whether every row has a value and no two values are equal."""
    return len(column.first_rows) == len(column.missing_mask)


def is_nearly_unique(column: Column) -> bool:
    """Return whether at least `_DOMINANT_FRACTION` of the non-missing cells of `column` are distinct."""
    level_count = len(column.first_rows)
    return level_count > 1 and level_count >= _DOMINANT_FRACTION * int(np.count_nonzero(~column.missing_mask))


def is_free_text(column: Column) -> bool:
    """Return whether the values of `column` are sentences, most of which differ."""
    if 2 * len(column.first_rows) <= np.count_nonzero(~column.missing_mask):
        return False
    return bool(np.mean([len(text.split()) for text in sample_texts(column)]) >= _MIN_FREE_TEXT_WORDS)


def has_few_levels(column: Column) -> bool:
    """Return whether `column` has at most `MAX_CATEGORY_LEVELS` values, each in three rows on average."""
    level_count = len(column.first_rows)
    return level_count <= MAX_CATEGORY_LEVELS and 3 * level_count <= int(np.count_nonzero(~column.missing_mask))


def sample_texts(column: Column) -> list[str]:
    """Return the first distinct values of `column`, as written."""
    return column.texts.gather(column.first_rows[:_SAMPLE_SIZE]).to_list()
