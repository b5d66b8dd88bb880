"""The mapping from plot coordinates to pixels, and axes with round ticks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.report.html.markup import HtmlContent, Markup, render_tag
from clp.report.text_layout import truncate_text

_SVG_WIDTH = 1000.0
_TOP_MARGIN = 10.0
_RIGHT_MARGIN = 30.0
_MIN_TICK_SPACING = (100, 70)  # in pixels, along x and y
_CALENDAR_UNITS = (("M", 30.4, (1, 2, 3, 6)), ("D", 1.0, (1, 2, 7, 14)))


class Axis(NamedTuple):
    """An axis whose ticks show `scale * coordinate + offset` as `kind`; None has no ticks."""

    title: str = ""
    kind: Literal["number", "date", "longitude", "latitude"] | None = None
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Viewport:
    """The rectangle of plot coordinates that starts at `origin` and spans `extent`, and the pixels that show it."""

    axes: tuple[Axis, Axis]
    origin: Float64Array
    extent: Float64Array
    left: float
    height: float

    @classmethod
    def fit_points(
        cls,
        points: Float64Array,
        axes: tuple[Axis, Axis],
        has_equal_aspect: bool,
        height_range: tuple[float, float],
        padding: float = 16.0,
    ) -> Viewport:
        """Return the viewport that leaves `padding` pixels around `points`, shape (n, 2), within `height_range`."""
        minimum, maximum = points.min(axis=0), points.max(axis=0)
        extent = maximum - minimum
        left = 92.0 if axes[1].title else 76.0
        inner_width = _SVG_WIDTH - _RIGHT_MARGIN - left - 2 * padding
        aspect_ratio = extent[1] / extent[0] if extent[0] else math.inf
        height = round(np.clip(inner_width * aspect_ratio + 2 * padding, *height_range))
        inner_size = np.array([inner_width, height - 2 * padding])
        pixel_size = np.full(2, (extent / inner_size).max()) if has_equal_aspect else extent / inner_size
        extent = np.where(pixel_size > 0, pixel_size, 1 / inner_width) * (inner_size + 2 * padding)
        return cls(axes, (minimum + maximum - extent) / 2, extent, left, height)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of the plot area in pixels; y increases downward."""
        return self.left, _TOP_MARGIN, _SVG_WIDTH - _RIGHT_MARGIN, _TOP_MARGIN + self.height

    def convert_to_pixels(self, points: Float64Array) -> Float64Array:
        """Return the pixel positions of `points`, shape (n, 2)."""
        left, top, right, bottom = self.bounds
        return (points - self.origin) / self.extent * (right - left, top - bottom) + (left, bottom)

    def render_svg(self, description: str, *layers: HtmlContent) -> Markup:
        """Return an `svg` element with the axes below `layers`."""
        height = self.bounds[3] + (54 if self.axes[0].title else 26)
        view_box = f"0 0 {_SVG_WIDTH:g} {height:g}"
        return render_tag("svg", self._render_axes(), layers, viewBox=view_box, role="img", aria_label=description)

    def _render_axes(self) -> Iterator[Markup]:
        """Yield the frame, grid, tick labels and axis titles."""
        left, top, right, bottom = self.bounds
        yield render_tag("rect", x=left, y=top, width=right - left, height=bottom - top, class_="frame")
        for x, text in self._iterate_ticks(0, left, right):
            yield render_tag("line", x1=x, x2=x, y1=top, y2=bottom, class_="grid")
            yield render_tag("text", text, x=x, y=bottom + 18, text_anchor="middle", class_="tick")
        for y, text in self._iterate_ticks(1, bottom, top):
            yield render_tag("line", x1=left, x2=right, y1=y, y2=y, class_="grid")
            yield render_tag("text", text, x=left - 6, y=y + 4, text_anchor="end", class_="tick")
        x_axis, y_axis = self.axes
        if x_axis.title:
            y = bottom + (44 if x_axis.kind else 24)
            yield render_tag("text", truncate_text(x_axis.title, 84), x=(left + right) / 2, y=y, text_anchor="middle")
        if y_axis.title:
            transform = f"translate({14 if y_axis.kind else left - 14:g} {(top + bottom) / 2:g}) rotate(-90)"
            yield render_tag("text", truncate_text(y_axis.title, 84), transform=transform, text_anchor="middle")

    def _iterate_ticks(self, dimension: int, start: float, stop: float) -> Iterator[tuple[float, str]]:
        """Yield the pixel and text of each tick of the axis `dimension`, which runs from pixel `start` to `stop`."""
        axis = self.axes[dimension]
        low = float(axis.scale * self.origin[dimension] + axis.offset)
        high = low + float(axis.scale * self.extent[dimension])
        if axis.kind is None or not low < high:
            return
        min_step = (high - low) * _MIN_TICK_SPACING[dimension] / abs(stop - start)
        for value, text in list_ticks(axis.kind, low, high, min_step):
            yield start + (value - low) / (high - low) * (stop - start), text


def compute_round_step(min_step: float) -> float:
    """Return the smallest number that is 1, 2 or 5 times a power of ten and at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= min_step)


def list_ticks(kind: str, low: float, high: float, min_step: float) -> list[tuple[float, str]]:
    """Return the round values from `low` to `high`, at least `min_step` apart, each with its text."""
    if kind == "date":
        return _list_date_ticks(low, high, min_step)
    step = compute_round_step(min_step)
    if kind != "number" and step > 10:  # a divisor of 360 keeps the ticks round past the antimeridian
        step = next((divisor for divisor in (20, 30, 60) if divisor >= min_step), 90)
    decimal_count = max(0, -math.floor(math.log10(step) + 1e-9))
    values = [index * step for index in range(math.ceil(low / step), math.floor(high / step) + 1)]
    if kind != "number":
        values = [value for value in values if kind == "longitude" or abs(value) <= 90]
        return [
            (value, _format_degrees(value, decimal_count, "EW" if kind == "longitude" else "NS")) for value in values
        ]
    is_fixed_point = decimal_count <= 6 and max(abs(low), abs(high)) < 1e9
    return [(value, f"{value:z,.{decimal_count}f}" if is_fixed_point else f"{value:z.6g}") for value in values]


def _format_degrees(degrees: float, decimal_count: int, hemispheres: str) -> str:
    degrees = round((degrees + 180) % 360 - 180, decimal_count)
    return f"{abs(degrees):.{decimal_count}f}\N{DEGREE SIGN}{hemispheres[degrees < 0] if degrees % 180 else ''}"


def _list_date_ticks(low: float, high: float, min_step: float) -> list[tuple[float, str]]:
    """Return ticks at the starts of years, months or days; all numbers are days since 1970."""
    unit, step = "Y", max(1, round(compute_round_step(min_step / 365.25)))
    for candidate_unit, unit_days, counts in _CALENDAR_UNITS:
        if fitting_counts := [count for count in counts if count * unit_days >= min_step]:
            unit, step = candidate_unit, fitting_counts[0]
    first, last = np.array([math.floor(low), math.floor(high)], "datetime64[D]").astype(f"datetime64[{unit}]")
    dates = np.arange(first, last + np.timedelta64(1, unit))  # type: ignore[call-overload]
    dates = dates[(dates.astype(np.int64) + 1970 * (unit == "Y")) % step == 0]
    days = dates.astype("datetime64[D]").astype(np.int64).tolist()
    return [(day, str(date)) for day, date in zip(days, dates, strict=True) if day >= low]
