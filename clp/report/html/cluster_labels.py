"""Placement of the clusters' names on a plot without overlaps."""

from collections.abc import Sequence

import numpy as np

from clp.numerics.array_types import Float64Array
from clp.report.html.axes import Viewport
from clp.report.html.markup import Markup, render_tag
from clp.report.text_layout import measure_width, truncate_text

_MAX_NAME_LENGTH = 24
_CHARACTER_WIDTH = 0.68  # of bold text, in font sizes
_MARKER_HALF_SIZE = 8.0
_MIN_LEADER_LENGTH = 20.0  # a name that is displaced farther gets a line to its anchor
_CANDIDATE_COUNT = 900


def render_cluster_labels(
    names: Sequence[str], anchors: Float64Array, viewport: Viewport, obstacles: Float64Array
) -> tuple[Markup, int]:
    """Return the layer with each of `names` near its pixel in `anchors`, and the number of names that did not fit.

    Earlier names have priority. No name covers a marker at one of the pixels `obstacles`, shape (markers, 2).
    """
    font_size = round(float(np.clip(27 / max(len(names), 1) ** 0.2, 9, 16)))
    left, top, right, bottom = viewport.bounds
    steps = np.arange(_CANDIDATE_COUNT)
    offsets = 5 * np.sqrt(steps)[:, None] * np.column_stack([np.sin(2.4 * steps), -np.cos(2.4 * steps)])  # a spiral
    boxes = np.column_stack([obstacles, np.full(obstacles.shape, _MARKER_HALF_SIZE)])  # centers and half sizes
    leaders, texts = [], []
    for name, anchor in zip(names, anchors, strict=True):
        text = truncate_text(name, _MAX_NAME_LENGTH)
        half_size = np.array([_CHARACTER_WIDTH * measure_width(text) / 2, 0.6]) * font_size + (2, 0)
        candidates = np.clip(anchor + offsets, half_size + np.array([left, top]), (right, bottom) - half_size)
        near_boxes = boxes[
            (np.abs(boxes[:, :2] - anchor) < boxes[:, 2:] + 2 * half_size + offsets.max() + 5).all(axis=1)
        ]
        overlaps = np.abs(candidates[:, None] - near_boxes[:, :2]) < near_boxes[:, 2:] + half_size
        free_candidates = candidates[~overlaps.all(axis=2).any(axis=1)]
        if not len(free_candidates):
            continue
        x, y = position = free_candidates[0]
        boxes = np.vstack([boxes, [*position, *half_size]])
        if np.linalg.norm(position - anchor) > _MIN_LEADER_LENGTH:
            end_x, end_y = np.clip(anchor, position - half_size, position + half_size)
            leaders.append(render_tag("line", x1=anchor[0], y1=anchor[1], x2=end_x, y2=end_y))
        texts.append(render_tag("text", text, x=x, y=y + 0.35 * font_size))
    layer = render_tag("g", leaders, texts, class_="cluster-names", font_size=font_size, stroke_width=font_size / 4)
    return layer, len(names) - len(texts)
