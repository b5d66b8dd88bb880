"""Draw the pictures of docs/hierarchical-clustering.md: python docs/pictures/make.py"""

import io
import re
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import make_circles, make_moons

import clp
from clp.report.dendrogram_svg import CLUSTER_COLORS

OUTPUT_DIRECTORY = Path(__file__).parent
METHODS = {"search": "search (sum of squares)", "complete": "complete", "ccl": "ccl"}
ROW_COUNT, LINK_COUNT, PANEL_SIZE, TOP_MARGIN = 240, 40, 230, 26


def draw_shops() -> None:
    """Write the dendrogram of the example in docs/hierarchical-clustering.md."""
    files = dict(
        re.findall(
            r"```\w+ (shops\.\w+)\n(.*?)```",
            (OUTPUT_DIRECTORY.parent / "hierarchical-clustering.md").read_text(),
            re.DOTALL,
        )
    )
    shops = pl.read_csv(io.StringIO(files["shops.csv"]))
    clp.tree(shops, files["shops.clp"], linkage="average", plot=OUTPUT_DIRECTORY / "shops.svg")


def render_panel(points: np.ndarray, labels: np.ndarray, must_links: np.ndarray, cannot_links: np.ndarray) -> str:
    """Return the SVG paths of one scatter plot with its links."""
    centered = points - (points.max(axis=0) + points.min(axis=0)) / 2
    pixels = np.rint(PANEL_SIZE / 2 + centered * [1, -1] * (0.45 * PANEL_SIZE / np.abs(centered).max())).astype(int)
    parts = []
    for pairs, style in ((must_links, 'stroke="#1a7f37"'), (cannot_links, 'stroke="#c62828" stroke-dasharray="4 2"')):
        outline = "".join("M{} {}L{} {}".format(*pixels[pair].ravel()) for pair in pairs)
        parts.append(f'<path d="{outline}" {style} stroke-opacity=".35"/>')
    for cluster, color in enumerate(CLUSTER_COLORS[:2]):
        dots = "".join(f"M{x} {y}h0" for x, y in pixels[labels == cluster])
        parts.append(f'<path d="{dots}" stroke="{color}" stroke-width="5" stroke-linecap="round"/>')
    return "".join(parts)


def draw_constraint_propagation() -> None:
    """Write a grid that compares `METHODS` on circles and moons."""
    shapes = [
        make_circles(ROW_COUNT, noise=0.05, factor=0.5, random_state=0),
        make_moons(ROW_COUNT, noise=0.05, random_state=0),
    ]
    width, height = PANEL_SIZE * len(METHODS), TOP_MARGIN + PANEL_SIZE * len(shapes) + 16
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="13" text-anchor="middle"><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{width // 2}" y="{height - 8}" font-size="11">green: must-link; dashed red: cannot-link</text>',
    ]
    parts += [f'<text x="{PANEL_SIZE * (x + 0.5)}" y="20">{title}</text>' for x, title in enumerate(METHODS.values())]
    pairs = np.random.default_rng(0).permutation(ROW_COUNT)[: 2 * LINK_COUNT].reshape(-1, 2)
    for y, (points, truth) in enumerate(shapes):
        same = truth[pairs[:, 0]] == truth[pairs[:, 1]]
        for x, method in enumerate(METHODS):
            result = clp.solve(
                points, "scale none", k=2, must_link=pairs[same], cannot_link=pairs[~same], method=method
            )
            panel_svg = render_panel(points, result.labels, pairs[same], pairs[~same])
            parts.append(f'<g transform="translate({PANEL_SIZE * x} {TOP_MARGIN + PANEL_SIZE * y})">{panel_svg}</g>')
    (OUTPUT_DIRECTORY / "spreading.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    draw_shops()
    draw_constraint_propagation()
