"""SVG rendering of a dendrogram. From left to right: link arcs, leaf captions, cluster bars, and branches."""

import math
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from clp.diagnostics.formatting import format_count, replace_control_characters
from clp.report.dendrogram_truncation import TruncatedDendrogram
from clp.report.text_layout import truncate_text

if TYPE_CHECKING:
    from clp.results.tree import Tree

CLUSTER_COLORS = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#7b5ea7",
    "#8c8c00",
    "#8c564b",
    "#17879c",
)
_DEFAULT_COLOR = "#444"
_GRID_COLOR = "#e4e4e4"
_MUST_LINK_COLOR = "#1a7f37"
_CANNOT_LINK_COLOR = "#c62828"

# Lengths in pixels.
_FIRST_LEAF_Y = 66
_LEAF_HEIGHT = 15
_CHARACTER_WIDTH = 7
_MARGIN = 14
_ARC_AREA_WIDTH = 70
_BAR_WIDTH = 24
_BRANCH_AREA_WIDTH = 460

_MAX_TICK_INTERVALS = 7
_MIXED = -1  # the cluster of a node whose rows are not all in one cluster
_BOLD = 'font-weight="bold"'
_CENTERED = 'text-anchor="middle"'
_BRANCH_STYLE = 'stroke-width="1.5"'

type LegendEntry = tuple[str, str]  # the SVG of a symbol, which may be empty, and its label


def render_dendrogram(tree: Tree) -> str:
    """Return `tree` as a standalone SVG document. Large subtrees are collapsed, so its size is bounded."""
    truncated = TruncatedDendrogram.from_tree(tree)
    leaves = range(len(truncated.nodes))
    seed_names = truncated.collect_seed_names(tree)
    rule_leaves = truncated.find_rule_leaves(tree)
    arcs, omitted_arc_count = truncated.collect_link_arcs(tree)
    captions = [
        truncated.format_caption(tree, leaf) + (f" [{seed_names[leaf]}]" if leaf in seed_names else "")
        for leaf in leaves
    ]
    caption_x = _MARGIN + (_ARC_AREA_WIDTH if arcs else 0)
    bar_x = caption_x + 18 + _CHARACTER_WIDTH * max(map(len, captions))
    origin_x = bar_x if tree.result is None else bar_x + _BAR_WIDTH + 6
    bottom_y = _get_leaf_y(len(leaves))
    scale = _BRANCH_AREA_WIDTH / (tree.dendrogram.heights.max(initial=0) or 1.0)
    title = _format_title(tree, truncated)

    elements = [_render_text(_MARGIN, 22, title, f'font-size="14" {_BOLD}')]
    elements += _render_axis(tree, origin_x, scale, bottom_y)
    for upper_leaf, lower_leaf, is_must_link, is_hard in arcs:
        control_x = caption_x - 8 - (_ARC_AREA_WIDTH + 10) * math.sqrt((lower_leaf - upper_leaf) / len(leaves))
        upper_y, lower_y = _get_leaf_y(upper_leaf), _get_leaf_y(lower_leaf)
        path = f"M{caption_x} {upper_y}C{control_x:.0f} {upper_y} {control_x:.0f} {lower_y} {caption_x} {lower_y}"
        elements.append(_render_link(path, is_must_link, is_hard))
    elements += [_render_rule_marker(caption_x + 6, _get_leaf_y(leaf)) for leaf in rule_leaves]
    for leaf, caption in enumerate(captions):
        elements.append(
            _render_text(caption_x + 12, _get_leaf_y(leaf) + 4, caption, _BOLD if leaf in seed_names else "")
        )
    bar_elements, cluster_of_leaf = _render_cluster_bars(tree, truncated, bar_x)
    elements += bar_elements
    elements += _render_branches(tree, truncated, cluster_of_leaf, origin_x, scale)

    legend = _list_cluster_legend_entries(tree)
    for is_must_link, is_hard in sorted({arc[2:] for arc in arcs}, reverse=True):
        label = ("" if is_hard else "soft ") + ("must-link" if is_must_link else "cannot-link")
        legend.append((_render_link("M0 0h18", is_must_link, is_hard), label))
    if tree.dendrogram.must_link_merge_count:
        legend.append((_render_must_link_marker(9, 0), "merged by hard constraints"))
    if len(rule_leaves):
        legend.append((_render_rule_marker(9, 0), "matched by a rule"))
    if seed_names:
        legend.append((_render_text(2, 4, "[ ]", _BOLD), "seed or label"))
    if tree.n_trees > 1:
        legend.append((_render_blocked_marker(0, 18, 0), "merging is blocked"))
    if omitted_arc_count:
        legend.append(("", f"{format_count(omitted_arc_count, 'more link arc')} not drawn"))
    if truncated.hidden_tree_count:
        legend.append(("", f"{format_count(truncated.hidden_tree_count, 'smaller tree')} not drawn"))
    width = origin_x + _BRANCH_AREA_WIDTH + 44
    legend_elements, height = _render_legend(legend, width, bottom_y + 16)

    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    start_tag = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11" role="img">'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([start_tag, f"<title>{title}</title>{background}", *elements, *legend_elements, "</svg>\n"])


def _format_title(tree: Tree, truncated: TruncatedDendrogram) -> str:
    phrases = [f"{tree.method}: {format_count(tree.dendrogram.n_rows, 'row')}"]
    if tree.n_trees > 1:
        phrases.append(f"{tree.n_trees:,} trees")
    if tree.result:
        phrases.append(format_count(tree.result.k, "cluster"))
    if truncated.rows.sizes.max() > 1:
        phrases.append(f"truncated to {format_count(len(truncated.nodes), 'node')}")
    return ", ".join(phrases)


def _render_axis(tree: Tree, origin_x: int, scale: float, bottom_y: int) -> list[str]:
    """Return the height axis, its grid and the cut line. `scale` is in pixels per unit of height."""
    max_height = _BRANCH_AREA_WIDTH / scale
    power = 10.0 ** math.floor(math.log10(max_height / _MAX_TICK_INTERVALS))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if max_height / (power * factor) <= _MAX_TICK_INTERVALS)
    label_y = _FIRST_LEAF_Y - 18
    vertical_segment = f"{_FIRST_LEAF_Y - 12}V{bottom_y - 6}"
    elements = [_render_text(origin_x - 14, label_y, "height", 'text-anchor="end"')]
    for tick in step * np.arange(int(max_height / step) + 1):
        x = origin_x + tick * scale
        elements.append(_render_path(f"M{x:.1f} {vertical_segment}", _GRID_COLOR))
        elements.append(_render_text(x, label_y, f"{tick:.3g}" if tick >= 1e6 else f"{tick:,g}", _CENTERED))
    cut_height = _find_cut_height(tree)
    if cut_height is not None and cut_height <= max_height:
        x = origin_x + cut_height * scale
        elements.append(_render_path(f"M{x:.1f} {vertical_segment}", _DEFAULT_COLOR, 'stroke-dasharray="2 3"'))
        elements.append(_render_text(x, bottom_y + 4, "cut", _CENTERED))
    return elements


def _find_cut_height(tree: Tree) -> float | None:
    """Return the height of the cut, or None if there is none, it was repaired, or it splits no tree."""
    dendrogram = tree.dendrogram
    result = tree.result
    if result is None or not dendrogram.n_trees < result.k <= dendrogram.n_rows - dendrogram.must_link_merge_count:
        return None
    label_pairs = dendrogram.cut_tree(result.k).astype(np.int64) * result.k + result.labels
    if len(np.unique(label_pairs)) > result.k:
        return None
    merge_count = dendrogram.n_rows - result.k
    midpoint = float(dendrogram.heights[:merge_count].max(initial=0) + dendrogram.heights[merge_count]) / 2
    return tree.job.problem.distance_threshold or midpoint


def _render_cluster_bars(tree: Tree, truncated: TruncatedDendrogram, bar_x: int) -> tuple[list[str], list[int]]:
    """Return a stacked bar of the cluster colors of each leaf, and each leaf's cluster or `_MIXED`."""
    if tree.result is None:
        return [], [_MIXED] * len(truncated.nodes)
    elements = []
    cluster_of_leaf = []
    for leaf in range(len(truncated.nodes)):
        labels = tree.result.labels[truncated.rows[leaf]]
        cluster_of_leaf.append(int(labels[0]) if (labels == labels[0]).all() else _MIXED)
        x = float(bar_x)
        for color_index, row_count in zip(*np.unique(labels % len(CLUSTER_COLORS), return_counts=True), strict=True):
            width = _BAR_WIDTH * row_count / len(labels)
            elements.append(_render_swatch(x, _get_leaf_y(leaf), width, CLUSTER_COLORS[color_index]))
            x += width
    return elements, cluster_of_leaf


def _render_branches(
    tree: Tree, truncated: TruncatedDendrogram, cluster_of_leaf: list[int], origin_x: int, scale: float
) -> list[str]:
    """Return the branches above the leaves of `truncated`, with a triangle for each collapsed subtree."""
    dendrogram = tree.dendrogram
    n_rows = dendrogram.n_rows
    leaf_of_node = {node: leaf for leaf, node in enumerate(truncated.nodes.tolist())}
    elements = []
    markers = []  # drawn last, over the branches

    def render_subtree(node: int) -> tuple[float, float, int]:
        """Append the elements of the subtree of `node`, and return the node's x, y and cluster."""
        x = origin_x + (scale * dendrogram.heights[node - n_rows] if node >= n_rows else 0)
        if (leaf := leaf_of_node.get(node)) is not None:
            y = float(_get_leaf_y(leaf))
            cluster = cluster_of_leaf[leaf]
            if node >= n_rows:
                triangle = f"M{origin_x} {y - 5}L{x:.1f} {y}L{origin_x} {y + 5}Z"
                color = _get_color(cluster)
                elements.append(f'<path d="{triangle}" fill="{color}" fill-opacity=".3" stroke="{color}"/>')
        else:
            children = [render_subtree(child) for child in dendrogram.children[node - n_rows].tolist()]
            (_, first_y, first_cluster), (_, second_y, second_cluster) = children
            y = (first_y + second_y) / 2
            cluster = first_cluster if first_cluster == second_cluster else _MIXED
            for child_x, child_y, child_cluster in children:
                path = f"M{child_x:.1f} {child_y:.1f}H{x:.1f}"
                elements.append(_render_path(path, _get_color(child_cluster), _BRANCH_STYLE))
            elements.append(_render_path(f"M{x:.1f} {first_y:.1f}V{second_y:.1f}", _get_color(cluster), _BRANCH_STYLE))
        if n_rows <= node < n_rows + dendrogram.must_link_merge_count:
            markers.append(_render_must_link_marker(x, y))
        return x, y, cluster

    is_drawn = np.isin(dendrogram.offsets[dendrogram.roots], dendrogram.offsets[truncated.nodes])
    for root in dendrogram.roots[is_drawn]:
        x, y, _ = render_subtree(int(root))
        if tree.n_trees > 1:
            elements.append(_render_blocked_marker(x, origin_x + _BRANCH_AREA_WIDTH + 22, y))
    return elements + markers


def _list_cluster_legend_entries(tree: Tree) -> list[LegendEntry]:
    if tree.result is None:
        return []
    if tree.result.k > len(CLUSTER_COLORS):
        return [("", f"colors repeat among the {tree.result.k:,} clusters")]
    return [
        (_render_swatch(0, 0, 18, color), f"{truncate_text(cluster.name, 24)} ({format_count(cluster.size, 'row')})")
        for color, cluster in zip(CLUSTER_COLORS, tree.result.clusters, strict=False)
    ]


def _render_legend(entries: list[LegendEntry], width: int, top_y: int) -> tuple[list[str], int]:
    """Return `entries`, laid out from `top_y` and wrapped at `width`, and the y of the legend's lower edge."""
    elements = []
    x, y = _MARGIN, top_y
    for symbol, label in entries:
        entry_width = 36 + _CHARACTER_WIDTH * len(label)
        if x + entry_width > width:
            x, y = _MARGIN, y + 18
        elements.append(f'<g transform="translate({x} {y})">{symbol}{_render_text(24 if symbol else 0, 4, label)}</g>')
        x += entry_width
    return elements, y + 16


def _get_leaf_y(leaf: int) -> int:
    return _FIRST_LEAF_Y + _LEAF_HEIGHT * int(leaf)


def _get_color(cluster: int) -> str:
    return _DEFAULT_COLOR if cluster == _MIXED else CLUSTER_COLORS[cluster % len(CLUSTER_COLORS)]


def _render_text(x: float, y: float, text: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="#222" {attributes}>{escape(replace_control_characters(text))}</text>'


def _render_path(path: str, color: str, attributes: str = "") -> str:
    return f'<path d="{path}" fill="none" stroke="{color}" {attributes}/>'


def _render_link(path: str, is_must_link: bool, is_hard: bool) -> str:
    attributes = 'stroke-width="1.3"' if is_hard else 'stroke-opacity=".45"'
    if is_must_link:
        return _render_path(path, _MUST_LINK_COLOR, attributes)
    return _render_path(path, _CANNOT_LINK_COLOR, f'{attributes} stroke-dasharray="4 2"')


def _render_blocked_marker(start_x: float, end_x: float, y: float) -> str:
    dotted_line = _render_path(f"M{start_x:.1f} {y:.1f}H{end_x}", _CANNOT_LINK_COLOR, 'stroke-dasharray="1 3"')
    end_cap = _render_path(f"M{end_x} {y - 5:.1f}v10", _CANNOT_LINK_COLOR, 'stroke-width="2.5"')
    return dotted_line + end_cap


def _render_must_link_marker(x: float, y: float) -> str:
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3.5" fill="{_MUST_LINK_COLOR}" stroke="#fff"/>'


def _render_rule_marker(x: float, y: float) -> str:
    return f'<path d="M{x} {y - 3}l3 3-3 3-3-3z" fill="{_DEFAULT_COLOR}"/>'


def _render_swatch(x: float, y: float, width: float, color: str) -> str:
    return f'<rect x="{x:.1f}" y="{y - 5}" width="{width:.1f}" height="10" fill="{color}"/>'
