"""The result of `clp.score`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from clp.diagnostics.errors import Diagnostic
from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER
from clp.results.clustering import Clustering
lazy from clp.report.notebook import render_notebook_html
lazy from clp.report.score_text import format_score


class ExternalMetrics(NamedTuple):
    """The agreement between clusters and ground-truth classes. Each metric is 1 for identical partitions."""

    row_count: int  # rows with a known class; the others are ignored
    class_count: int
    ari: float  # the adjusted Rand index
    nmi: float  # mutual information divided by the mean of the two entropies
    purity: float  # the fraction of rows in their cluster's majority class
    precision: float  # the fraction of same-cluster pairs that are same-class pairs
    recall: float  # the fraction of same-class pairs that are same-cluster pairs
    f1: float


@dataclass(frozen=True, eq=False, repr=False)
class ScoreResult(Clustering):
    """A provided clustering, evaluated against the constraints and optionally against ground-truth classes."""

    problem_cluster_indices: Int32Array  # each cluster's index in the problem, where named clusters come first
    truth: ExternalMetrics | None = None
    notes: tuple[str, ...] = ()  # summary lines on how the labels were matched to the rows and cluster names
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def status(self) -> Literal["feasible", "invalid"]:
        """`feasible` if the clustering satisfies all hard constraints, otherwise `invalid`."""
        is_invalid = self.evaluation.hard_violation_counts.any() or self.evaluation.has_invalid_outliers
        return "invalid" if is_invalid else "feasible"

    @property
    def problem_labels(self) -> Int32Array:
        return np.append(self.problem_cluster_indices, OUTLIER).astype(np.int32)[self.labels]

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return self.job.warnings

    def _repr_html_(self) -> str:
        return render_notebook_html(format_score(self), self.warnings)

    def __repr__(self) -> str:
        return f"<ScoreResult {self.status}: {len(self.labels)} rows, k={self.k}, objective {self.objective:.6g}>"
