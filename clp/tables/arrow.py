"""The pandas metadata of Parquet files and Arrow tables, and the Arrow types that polars leaves undecoded."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
lazy import pyarrow as pa

from clp.diagnostics.errors import Span, raise_input_error

UNNAMED_INDEX = "__index_level_0__"
_UUID_BYTES = 16
# For each pandas period frequency: the `datetime64` unit, and the number of those units in one period.
_PERIOD_UNITS = {"Y-DEC": ("Y", 1), "A-DEC": ("Y", 1), "Q-DEC": ("M", 3), "M": ("M", 1), "D": ("D", 1)}
_PERIOD_UNITS |= {"h": ("h", 1), "min": ("m", 1), "s": ("s", 1)}


@dataclass(frozen=True, slots=True)
class PandasMetadata:
    """The index and the categorical columns of the pandas frame that a file or an Arrow table was written from."""

    index_fields: Mapping[str, str] = field(default_factory=dict)  # stored field name -> index level name
    categorical_fields: tuple[str, ...] = ()
    range_index: range | None = None  # a RangeIndex, which has no stored column
    range_name: str | None = None

    @classmethod
    def from_json(cls, text: str | bytes | None, row_count: int, source: str) -> PandasMetadata:
        """Parse the `pandas` metadata entry of a table with `row_count` rows; `text` is None if there is none."""
        if text is None:
            return cls()
        try:
            document = json.loads(text)
            columns = {column.get("field_name") or column["name"]: column for column in document.get("columns", ())}
            index_fields, range_index, range_name = {}, None, None
            for level in document.get("index_columns", ()):
                if isinstance(level, str):
                    name = columns.get(level, {}).get("name")
                    index_fields[level] = level if name is None or name in columns else str(name)
                else:
                    range_index = range(level["start"], level["stop"], level["step"])
                    range_name = None if level["name"] is None else str(level["name"])
            categorical = tuple(name for name, column in columns.items() if column["pandas_type"] == "categorical")
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise_input_error("E402", f"the pandas metadata of {source} is invalid: {error!r}", Span(source))
        if range_name in columns:
            range_index, range_name = None, None
        if range_index is not None and len(range_index) != row_count:
            if range_name is not None:
                message = f"the values of the index `{range_name}` were not saved in {source}"
                note = f"its metadata describes a range of {len(range_index):,} rows, but it has {row_count:,}"
                raise_input_error(
                    "E417", message, Span(source), notes=[note], help="write the frame after `.reset_index()`"
                )
            range_index = None
        return cls(index_fields, categorical, range_index, range_name)

    @property
    def index_names(self) -> list[str]:
        """The names that `restore_frame` can give to index columns."""
        return [*self.index_fields.values(), *filter(None, [self.range_name])]

    def restore_frame(self, frame: pl.DataFrame, row_offset: int = 0) -> pl.DataFrame:
        """Return `frame`, which starts at `row_offset` of its file, with the index first and categoricals typed."""
        frame = frame.with_columns(as_categorical(frame[name]) for name in self.categorical_fields if name in frame)
        stored = {name: level for name, level in self.index_fields.items() if name in frame}
        index = [frame[name].alias(name if level in frame else level) for name, level in stored.items()]
        if self.range_index is not None and self.range_name is not None and self.range_name not in frame:
            labels = self.range_index[row_offset : row_offset + frame.height]
            index.append(pl.Series(self.range_name, np.arange(labels.start, labels.stop, labels.step)))
        return pl.DataFrame([*index, *(column for column in frame if column.name not in stored)])


def as_categorical(series: pl.Series) -> pl.Series:
    """Return `series` as a polars Categorical, in which the float 1.0 is the category `1`."""
    series = decode_extension(series)
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration):
        return series
    texts = series.cast(pl.String)
    return (texts.str.strip_suffix(".0") if series.dtype.is_float() else texts).cast(pl.Categorical)


def decode_extension(series: pl.Series) -> pl.Series:
    """Convert pandas periods to their start times, intervals to text, and other extension types to their storage."""
    dtype = series.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return series
    storage = series.ext.storage()
    if dtype.ext_name() not in ("pandas.period", "pandas.interval"):
        return storage
    options = json.loads(dtype.ext_metadata() or "{}")
    if dtype.ext_name() == "pandas.interval":
        opening = "[" if options.get("closed") in ("left", "both") else "("
        closing = "]" if options.get("closed") in ("right", "both") else ")"
        left, right = (storage.struct.field(name).cast(pl.String) for name in ("left", "right"))
        return (opening + left + ", " + right + closing).alias(series.name)
    if options.get("freq") not in _PERIOD_UNITS:
        return storage
    unit, step = _PERIOD_UNITS[options["freq"]]
    start_offsets = (storage.fill_null(0).to_numpy() * step).astype(f"M8[{unit}]").astype("M8[us]")
    return pl.Series(series.name, start_offsets).set(storage.is_null(), None)


def format_uuids(series: pl.Series) -> pl.Series:
    """Return a Binary column of 16-byte values, as Parquet stores UUIDs, as text; return any other column unchanged."""
    if series.dtype != pl.Binary or not (series.bin.size() == _UUID_BYTES).all():
        return series
    return series.bin.encode("hex").str.replace(r"^(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")


def convert_arrow_table(data: Any, source: str) -> tuple[pl.DataFrame, list[str]]:
    """Return the polars frame of a pyarrow Table or RecordBatch, and the names of its index columns."""
    frame = pl.DataFrame(data)
    encoded = [column.name for column in data.schema if pa.types.is_dictionary(column.type)]
    frame = frame.with_columns(as_categorical(frame[name]) for name in encoded)
    metadata = PandasMetadata.from_json((data.schema.metadata or {}).get(b"pandas"), frame.height, source)
    return metadata.restore_frame(frame), metadata.index_names
