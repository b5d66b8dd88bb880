"""Records of the fitted features, and of the transformation from table columns to points."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from clp.diagnostics.errors import Diagnostic, Span
from clp.numerics.array_types import Float64Array, Int64Array, PointArray

FeatureKind = Literal["number", "log", "date", "ordinal", "category", "tags", "location", "text"]
ScaleMode = Literal["standard", "none", "l2"]

EARTH_RADIUS_KM = 6371.0088
PROJECTED_DIMENSIONS = 64
MAX_LOSSLESS_ROWS = 250
_TOP_TERMS = 6
_FLOAT64_TOLERANCE = 1e-10
_FLOAT32_TOLERANCE = 5e-7


def is_projection_lossless(sparse: Any) -> bool:
    """Return whether the CSR array `sparse` has so few rows or columns that its projection preserves distances."""
    return bool(
        sparse.shape[0] <= MAX_LOSSLESS_ROWS or np.count_nonzero(np.bincount(sparse.indices)) <= PROJECTED_DIMENSIONS
    )


@dataclass(frozen=True, slots=True)
class FeatureRequest:
    """One item of a `features` statement."""

    columns: tuple[str, ...]  # one name, or a pattern with `*`; latitude and longitude; the parts of a text
    kind: Literal["auto", "log", "ordinal", "category", "tags", "location", "words", "chars"] = "auto"
    multiplier: float = 1.0
    span: Span | None = None
    is_inferred: bool = False  # a default feature, which is dropped if it is mostly missing
    levels: tuple[str, ...] = ()  # of an ordinal, from lowest to highest


@dataclass(frozen=True, slots=True)
class Feature:
    """One fitted feature, as plain data. Its coordinates are `(raw - offset) * factor`.

    The raw coordinates are a number, a date's days since 1970, an indicator per level of a category, or a location's
    x, y and z in kilometers from the center of the Earth. A text has one per term, and its terms are its `levels`;
    the columns of a sparse matrix are one text feature whose terms are those columns. An ordinal's raw coordinate is
    the cell's index in `levels`.
    """

    name: str
    kind: FeatureKind
    columns: tuple[str, ...]
    mean: tuple[float, ...]  # of each raw coordinate, and imputed for a missing cell; empty for a text
    is_centered: bool  # whether the offset is the mean, or zero
    factor: float
    multiplier: float = 1.0  # the user's multiplier, which `factor` includes
    levels: tuple[str, ...] = ()
    missing_count: int = 0
    term_kind: Literal["words", "chars", "columns"] | None = None
    weights: tuple[float, ...] = ()  # per term, its inverse document frequency; per column, its scale
    separator: str = ""  # between the tags of a cell; empty if no cell had two

    @property
    def width(self) -> int:
        return len(self.weights if self.kind == "text" else self.mean)

    def unscale_coordinates(self, coordinates: Float64Array) -> Float64Array:
        """Undo the scaling of this feature's coordinates, shape (..., width)."""
        if self.term_kind == "columns":
            return coordinates / np.array(self.weights)
        return coordinates / self.factor + (np.array(self.mean) if self.is_centered else 0.0)

    def describe_coordinates(self, coordinates: Float64Array, tolerance: float = _FLOAT64_TOLERANCE) -> str:
        """Format a center's `coordinates` in the user's units: `12.5`, `2024-03-01`, `north 80%`, `48.9, 2.35`.

        For a text, return the top terms; pass the center's offset from the mean of all rows. A number within
        `tolerance` times the column's mean of zero is rounding error from centering, and is shown as 0.
        """
        if self.kind == "text":
            terms = self.levels or self.columns
            top_terms = np.argsort(-coordinates, kind="stable")[:_TOP_TERMS]
            return ", ".join(terms[term].replace(" ", "_") for term in top_terms if coordinates[term] > 0)
        raw = self.unscale_coordinates(np.asarray(coordinates, dtype=np.float64))
        if self.kind == "log":
            raw = np.expm1(raw)
        if self.kind in ("category", "tags"):
            return f"{self.levels[int(raw.argmax())]} {raw.max():.0%}"
        if self.kind == "ordinal":
            rank = min(max(round(raw[0]), 0), len(self.levels) - 1)
            return self.levels[rank] if abs(raw[0] - rank) < 0.005 else f"about {self.levels[rank]}"
        if self.kind == "date":
            return str(np.datetime64(math.floor(raw[0] + 1e-6), "D"))
        if self.kind == "location":
            x, y, z = raw
            return f"{math.degrees(math.atan2(z, math.hypot(x, y))):z.3f}, {math.degrees(math.atan2(y, x)):z.3f}"
        if self.is_centered and abs(raw[0]) <= tolerance * abs(self.mean[0]):
            return "0"
        return f"{raw[0]:,.0f}" if 1000 <= abs(raw[0]) < 1e15 else f"{raw[0]:z.4g}"


@dataclass(frozen=True, slots=True)
class FeatureEncoding:
    """The fitted features, as plain data. `clp.features.encode.encode_table` applies them to new rows."""

    features: tuple[Feature, ...]
    is_cosine: bool = False  # rows are then L2-normalized, which `Feature.unscale_coordinates` cannot undo
    missing_markers: tuple[str, ...] = ()  # from the `missing` statements

    @property
    def slices(self) -> tuple[slice, ...]:
        """Each feature's dimensions in the points."""
        end_offsets = np.cumsum([feature.width for feature in self.features]).tolist()
        return tuple(slice(end - feature.width, end) for feature, end in zip(self.features, end_offsets, strict=True))

    @property
    def is_sparse(self) -> bool:
        return any(feature.kind == "text" for feature in self.features)

    def describe_center(self, center: Float64Array) -> dict[str, str]:
        """Format `center` in the user's units, by feature name. Under cosine distance, it is only a direction."""
        feature_slices = zip(self.features, self.slices, strict=True)
        return {
            feature.name: feature.describe_coordinates(center[dimensions]) for feature, dimensions in feature_slices
        }


@dataclass(frozen=True, slots=True, eq=False)
class SparseProjection:
    """A linear map to dense points: the passthrough columns, then the leading principal components of the others."""

    passthrough_columns: Int64Array
    projected_columns: Int64Array
    components: Float64Array  # (projected columns, dimensions), by descending variance
    origin: Float64Array  # the mean along each component

    def __call__(self, matrix: Any) -> PointArray:
        points = matrix[:, self.projected_columns] @ self.components - self.origin
        if len(self.passthrough_columns):
            points = np.hstack([matrix[:, self.passthrough_columns].toarray(), points])
        return np.ascontiguousarray(points)


@dataclass(frozen=True, slots=True)
class ExcludedColumn:
    column: str
    reason: str  # a phrase, such as `the id` or `the same in every row`
    is_inferred: bool = False  # decided from the column's name and values, not by a statement


@dataclass(frozen=True, slots=True, eq=False)
class FeatureSpace:
    """The encoded points, with their encoding and the excluded columns and warnings that a summary reports."""

    points: PointArray
    encoding: FeatureEncoding
    scale: ScaleMode = "standard"
    excluded_columns: tuple[ExcludedColumn, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    sparse: Any = None  # all coordinates as a SciPy CSR array, of which `points` is then only a projection
    projection: SparseProjection | None = None  # from `sparse` to `points`
    description_space: FeatureSpace | None = None  # the features of `describe by`

    @property
    def is_lossless(self) -> bool:
        """Whether distances between `points` are exact, so that proofs about them hold for the features."""
        return self.sparse is None or is_projection_lossless(self.sparse)

    @property
    def tolerance(self) -> float:
        """The relative rounding error of a mean of `points`, for `Feature.describe_coordinates`."""
        return _FLOAT32_TOLERANCE if self.points.dtype == np.float32 else _FLOAT64_TOLERANCE

    @property
    def fitted_features(self) -> tuple[Feature, ...]:
        return self.encoding.features

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.fitted_features)
