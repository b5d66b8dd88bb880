"""The text summary of `clp predict`."""

from typing import TYPE_CHECKING

import numpy as np

from clp.diagnostics.formatting import format_count
from clp.report.text_layout import align_columns, join_sections, truncate_text

if TYPE_CHECKING:
    from clp.results.prediction import Prediction

_MAX_SHOWN_CLUSTERS = 20


def format_prediction(prediction: Prediction) -> str:
    """Return the row count of each nonempty cluster, or of the largest if there are many."""
    sizes = prediction.sizes
    nonempty_clusters = np.flatnonzero(sizes)
    cluster_count = f"{len(nonempty_clusters):,} of {format_count(len(sizes), 'cluster')}"
    header = [f"assigned: {format_count(int(sizes.sum()), 'row')} to {cluster_count}"]
    if prediction.reassigned_count:
        header.append(
            f"  `label` rules keep {format_count(prediction.reassigned_count, 'row')} from the nearest cluster"
        )
    header += [f"  {note}" for note in prediction.notes]
    largest_clusters = nonempty_clusters[np.argsort(-sizes[nonempty_clusters], kind="stable")[:_MAX_SHOWN_CLUSTERS]]
    rows = [
        (truncate_text(prediction.names[cluster], 30), f"{sizes[cluster]:,}") for cluster in np.sort(largest_clusters)
    ]
    lines = align_columns([("cluster", "rows"), *rows], right_aligned=[1], indent="") if rows else []
    if omitted_count := len(nonempty_clusters) - len(rows):
        lines.append(f"and {omitted_count:,} more")
    return join_sections(header, lines)
