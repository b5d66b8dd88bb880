"""The text summary of `clp score`."""

from typing import TYPE_CHECKING

from clp.diagnostics.formatting import format_count
from clp.report.result_text import (
    format_cluster_lines,
    format_clustering_size,
    format_constraint_lines,
    format_objective,
)
from clp.report.text_layout import join_sections

if TYPE_CHECKING:
    from clp.results.score import ScoreResult


def format_score(score_result: ScoreResult) -> str:
    """Return the status, external metrics, clusters and constraints of `score_result`."""
    header = [f"{score_result.status}: {format_clustering_size(score_result)}", f"  {format_objective(score_result)}"]
    header += [f"  {note}" for note in score_result.notes]
    metric_lines = []
    if (truth := score_result.truth) is not None:
        metric_lines = [
            f"truth: {format_count(truth.row_count, 'row')} in {format_count(truth.class_count, 'class', 'classes')}",
            f"  ARI {truth.ari:.4f}, NMI {truth.nmi:.4f}, purity {truth.purity:.4f}",
            f"  pairs: precision {truth.precision:.4f}, recall {truth.recall:.4f}, F1 {truth.f1:.4f}",
        ]
    return join_sections(
        header, metric_lines, format_cluster_lines(score_result), format_constraint_lines(score_result)
    )
