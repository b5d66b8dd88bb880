"""The report's sections on cluster profiles and on the learned metric."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from clp.dataset.feature_encoding import Feature, FeatureSpace
from clp.dataset.transforms import LearningResult
from clp.diagnostics.formatting import format_count
from clp.numerics.array_types import Float64Array
from clp.problem.cluster_names import argsort_cluster_names
from clp.report.html.markup import (
    HtmlContent,
    Markup,
    render_bar,
    render_cluster_name,
    render_note,
    render_omitted_count,
    render_preformatted,
    render_section,
    render_table,
    render_tag,
)
from clp.report.text_layout import truncate_text

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_MAX_SHOWN_CLUSTERS = 60
_MAX_SHOWN_FEATURES = 8
_MAX_SHOWN_IMPORTANCES = 20
_MAX_SHOWN_NOTES = 100
_ABOVE_MEAN_RGB = "238 140 28"
_BELOW_MEAN_RGB = "59 125 216"


def select_shown_clusters(clustering: Clustering, max_count: int) -> list[int]:
    """Return all clusters in display order or, if there are more than `max_count`, the largest by descending size."""
    if clustering.k > max_count:
        return np.argsort(-clustering.evaluation.sizes, kind="stable")[:max_count].tolist()
    return argsort_cluster_names(clustering.names)


def render_omitted_clusters(clustering: Clustering, clusters: Sequence[int]) -> Markup | None:
    """Return a note on the clusters that are not among `clusters`, the result of `select_shown_clusters`."""
    max_size = format_count(int(clustering.evaluation.sizes[clusters[-1]]), "row")
    return render_omitted_count(clustering.k - len(clusters), f", of at most {max_size} each")


def render_cluster_profiles(clustering: Clustering, colors: Sequence[str]) -> Markup:
    """Return a table of the largest clusters: their size, and their center in the most discriminative features."""
    features = clustering.job.features
    sizes = clustering.evaluation.sizes
    clusters = select_shown_clusters(clustering, _MAX_SHOWN_CLUSTERS)
    columns: dict[str, list[HtmlContent]] = {}
    notes = []
    if features.encoding.features:
        centers = clustering.feature_centers
        slices = features.encoding.slices
        deviations = centers - sizes @ centers / sizes.sum()
        between_cluster_sse = np.add.reduceat(sizes @ deviations**2, [axes.start for axes in slices])
        max_deviation = float(np.abs(deviations[clusters]).max()) or 1.0
        for index in np.argsort(-between_cluster_sse, kind="stable")[:_MAX_SHOWN_FEATURES]:
            feature = features.fitted_features[index]
            axes = slices[index]
            columns[feature.name] = [
                _render_center(feature, centers[cluster, axes], deviations[cluster, axes], max_deviation, features)
                for cluster in clusters
            ]
        if any(feature.kind != "location" for feature in features.fitted_features):
            notes.append("Cluster means, the most discriminative feature first; orange is above the mean, blue below.")
        if len(slices) > _MAX_SHOWN_FEATURES:
            notes.append(f"{format_count(len(slices) - _MAX_SHOWN_FEATURES, 'less discriminative feature')} omitted.")
    rows = []
    for cluster, *cells in zip(clusters, *columns.values(), strict=True):
        size_bar = render_bar(sizes[cluster] / sizes.max(), f"{sizes[cluster]:,}", colors[cluster])
        rows.append([render_cluster_name(clustering.names[cluster], colors[cluster]), size_bar, *cells])
    column_names = ["cluster", "rows", *(truncate_text(name, 40) for name in columns)]
    table = render_table(column_names, rows, right_aligned=range(1, len(column_names)))
    return render_section(
        "Clusters",
        render_note(" ".join(notes)) if notes else None,
        render_tag("div", table, class_="profiles"),
        render_omitted_clusters(clustering, clusters),
    )


def _render_center(
    feature: Feature, center: Float64Array, deviation: Float64Array, max_deviation: float, features: FeatureSpace
) -> Markup:
    """Return the heatmap cell of `center` in `feature`, colored by its `deviation` from the mean of all rows."""
    if feature.kind == "text":
        return render_tag("span", truncate_text(feature.describe_coordinates(deviation), 120), class_="terms")
    is_cosine = features.encoding.is_cosine
    axis = int(deviation.argmax())
    if feature.kind in ("category", "tags"):
        text = truncate_text(feature.levels[axis], 24)
        if not is_cosine:
            text += f" {feature.unscale_coordinates(center)[axis]:.0%}"
    else:
        text = f"{deviation[axis]:+.2f}" if is_cosine else feature.describe_coordinates(center, features.tolerance)
    intensity = 0.0 if feature.kind == "location" else float(deviation[axis]) / max_deviation
    color = f"rgb({_ABOVE_MEAN_RGB if intensity > 0 else _BELOW_MEAN_RGB}/{0.6 * abs(intensity):.2f})"
    return render_tag("span", text, class_="heatmap-cell", style=f"background:{color}")


def render_learning_result(learning_result: LearningResult) -> Markup:
    """Return the section with the feature importances, and the notes on how the metric and k were selected."""
    importances = sorted(learning_result.importances.items(), key=lambda item: -item[1])
    max_importance = max(learning_result.importances.values(), default=0.0) or 1.0
    rows = [
        (truncate_text(name, 60), render_bar(importance / max_importance, f"{importance:.1%}"))
        for name, importance in importances[:_MAX_SHOWN_IMPORTANCES]
    ]
    table = render_tag("div", render_table(("feature", "importance"), rows, right_aligned=[1]), class_="narrow")
    notes = render_preformatted(learning_result.notes[:_MAX_SHOWN_NOTES]) if learning_result.notes else None
    omitted_note = render_omitted_count(len(importances) - len(rows), "")
    return render_section("Model selection", table if rows else None, omitted_note, notes)
