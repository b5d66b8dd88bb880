"""Colors of clusters, chosen so that neighboring clusters differ."""

import colorsys

import numpy as np

from clp.numerics.array_types import Float64Array, Int64Array
from clp.problem.definition import OUTLIER

# Red is reserved for violations.
_PALETTE = (
    "#3b7dd8", "#ee9a1c", "#2fa573", "#9a66d4", "#2bb5cc", "#a9744b", "#e57fc0", "#9aad2c", "#4a5aa8", "#d9c02b",
    "#1f7a78", "#a23f8f", "#8fb4ee", "#f08a6c", "#6b7014", "#7fdba4", "#d0aef5", "#6e3f1c", "#5a2ca0", "#f5c98a",
)  # fmt: skip
_GOLDEN_RATIO = 0.618034
_CHANNEL_WEIGHTS = np.array([1.5, 2.0, 1.2])  # approximates the perceived difference of two sRGB colors
_SUFFICIENT_DIFFERENCE = 170.0
_MAX_COLORED_CLUSTERS = 5000  # smaller clusters are too small to have a visible border


def get_cluster_color(cluster: int) -> str:
    """Return the default color of the label `cluster` as `#rrggbb`; outliers are gray."""
    if cluster == OUTLIER:
        return "#98a0ab"
    if cluster < len(_PALETTE):
        return _PALETTE[cluster]
    hue = (25 + 300 * (cluster * _GOLDEN_RATIO % 1)) / 360
    channels = colorsys.hls_to_rgb(hue, (0.4, 0.52, 0.64)[cluster % 3], 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def list_default_colors(k: int) -> list[str]:
    """Return the default color of each of `k` clusters, followed by that of the outliers."""
    return [*map(get_cluster_color, range(k)), get_cluster_color(OUTLIER)]


def assign_colors(k: int, neighbor_pairs: Int64Array) -> list[str]:
    """Return colors like `list_default_colors`, which differ for each pair of labels in `neighbor_pairs`, shape (m, 2).

    Clusters are colored greedily by descending degree. No color repeats while the palette has an unused one.
    """
    colors = list_default_colors(k)
    pairs = neighbor_pairs[(neighbor_pairs != OUTLIER).all(axis=1) & (neighbor_pairs[:, 0] != neighbor_pairs[:, 1])]
    sources, targets = np.divmod(np.unique(np.concatenate([pairs, pairs[:, ::-1]]) @ (k, 1), sorted=True), k)
    offsets = np.searchsorted(sources, np.arange(k + 1))
    palette = _PALETTE[:k]
    differences = _compute_color_differences(palette)
    color_indices = np.full(k, -1)
    use_counts = np.zeros(len(palette))
    for cluster in np.argsort(-np.diff(offsets), kind="stable")[:_MAX_COLORED_CLUSTERS].tolist():
        neighbor_indices = color_indices[targets[offsets[cluster] : offsets[cluster + 1]]]
        margins = differences[neighbor_indices[neighbor_indices >= 0]].min(axis=0, initial=_SUFFICIENT_DIFFERENCE)
        keys = (-margins, use_counts) if k <= len(palette) else (use_counts, -margins)
        index = int(np.lexsort(keys)[0])
        if margins[index]:
            colors[cluster], color_indices[cluster] = palette[index], index
            use_counts[index] += 1
        else:  # its neighbors have the whole palette
            colors[cluster] = get_cluster_color(cluster + len(_PALETTE))
    return colors


def _compute_color_differences(colors: tuple[str, ...]) -> Float64Array:
    channels = np.array([list(bytes.fromhex(color[1:])) for color in colors]) * _CHANNEL_WEIGHTS
    return np.linalg.norm(channels[:, None] - channels, axis=2)
