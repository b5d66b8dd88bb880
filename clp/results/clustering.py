"""An evaluated clustering, and the result of `clp.solve`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
lazy import pandas as pd
lazy import polars as pl

from clp.dataset.label_frame import build_label_frame, build_pandas_frame
from clp.diagnostics.errors import Diagnostic
from clp.evaluation.evaluator import Evaluation
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.cluster_count import CountResult
from clp.problem.cluster_names import renumber_labels
from clp.problem.conflicts import Fact
from clp.problem.definition import OUTLIER, Problem
from clp.problem.solver_result import OPTIMAL_GAP
from clp.results.descriptions import ClusterDescriber
from clp.results.row_move import RowMove
lazy from clp.numerics.group_means import build_averaging_matrix
lazy from clp.problem.job import Job
lazy from clp.report.notebook import render_notebook_html
lazy from clp.report.result_text import format_result
lazy from clp.results.probabilities import ProbabilityModel, compute_row_probabilities, fit_probability_model


class _NameAndSize(NamedTuple):
    name: str
    size: int


class Cluster(_NameAndSize):
    """A cluster, which unpacks and compares as the pair of its name and row count."""

    _describer: ClusterDescriber
    _index: int

    @classmethod
    def from_describer(cls, describer: ClusterDescriber, index: int) -> Cluster:
        clustering = describer.clustering
        cluster = cls(clustering.names[index], int(clustering.evaluation.sizes[index]))
        cluster._describer, cluster._index = describer, index
        return cluster

    @cached_property
    def description(self) -> str:
        """What distinguishes the cluster from all rows, such as `card, declined, payment`."""
        return self._describer.describe_cluster(self._index)

    @cached_property
    def exemplars(self) -> tuple[str, ...]:
        """The ids of up to three rows, the most typical first."""
        return self._describer.list_exemplars(self._index)

    def __getstate__(self) -> dict[str, object]:
        """Pickle the values, and not the clustering that they are computed from."""
        return {"description": self.description, "exemplars": self.exemplars}


class Violation(NamedTuple):
    """A violated statement. Each line of a links table counts as one statement."""

    file: str
    line: int | None
    broken: int  # the number of violated pairs, or of rows for seeds and labels
    cost: float  # the contribution to the objective; 0 for a hard statement
    is_hard: bool = False  # true only in a clustering that clp did not produce


def reorder_evaluation(evaluation: Evaluation, order: Sequence[int] | Int32Array) -> Evaluation:
    """Return `evaluation` with its per-cluster arrays indexed by `order`, which may omit clusters."""
    indices = np.asarray(order)
    return replace(
        evaluation,
        sizes=evaluation.sizes[indices],
        centers=evaluation.centers[indices],
        cluster_sse=evaluation.cluster_sse[indices],
    )


@dataclass(frozen=True, eq=False, repr=False)
class Clustering:
    """A label for every row, evaluated against the constraints.

    `labels`, `names` and the per-cluster arrays of `evaluation` share one numbering: row i is in the cluster named
    `names[labels[i]]`. If the names are 0 to k - 1, each label equals its name. Solvers number clusters
    differently, so code that reads `problem.label_constraints` must use `problem_labels`.
    """

    job: Job  # its problem has a unit if any constraint is soft, and omits the constraints removed by relaxation
    labels: Int32Array
    names: tuple[str, ...]
    evaluation: Evaluation

    @property
    def problem(self) -> Problem:
        return self.job.problem

    @property
    def k(self) -> int:
        return len(self.names)

    @property
    def problem_labels(self) -> Int32Array:
        """The labels renumbered so that cluster c is the one named `problem.names[c]`."""
        index_of_name = {name: index for index, name in enumerate(self.problem.names)}
        order = np.argsort([index_of_name.get(name, len(index_of_name)) for name in self.names], kind="stable")
        return renumber_labels(self.labels, order)

    @cached_property
    def feature_centers(self) -> Float64Array:
        """The cluster means in the coordinates of `job.features.encoding`, regardless of any learned metric."""
        features = self.job.features
        if features.sparse is None and features.points is self.problem.points and self.problem.fixed_centers is None:
            return self.evaluation.centers
        averaging_matrix = build_averaging_matrix(self.labels, self.k, self.problem.row_weights)
        if features.sparse is None:
            return averaging_matrix @ features.points
        return (averaging_matrix @ features.sparse).toarray()

    @property
    def clusters(self) -> tuple[Cluster, ...]:
        return tuple(Cluster.from_describer(self.describer, index) for index in range(self.k))

    @cached_property
    def describer(self) -> ClusterDescriber:
        return ClusterDescriber(self)

    @property
    def outliers(self) -> Int64Array:
        """The indices of the outlier rows, whose label is -1."""
        return np.flatnonzero(self.labels == OUTLIER)

    @property
    def objective(self) -> float:
        return self.evaluation.objective

    @property
    def sse(self) -> float | None:
        """The sum of squared distances to the cluster means or fixed centers; None if there are no features."""
        has_features = self.problem.distances is None and self.problem.objective != "penalty"
        return self.evaluation.sse if has_features else None

    @property
    def penalty(self) -> float:
        return self.evaluation.penalty

    @property
    def unit(self) -> float | None:
        return self.problem.unit

    def to_frame(self, keep_columns: bool = False) -> pl.DataFrame:
        """Return the id and cluster of each row, in input order; `keep_columns` adds the input columns.

        An input column whose name collides with an output column gets the suffix `_input`.
        """
        return build_label_frame(self.job.table, self.job.row_ids, self.names, self.labels, keep_columns)

    def to_pandas(self, keep_columns: bool = False) -> pd.DataFrame:
        """Return `to_frame` as a pandas frame, which has the data's index if the data was a pandas frame."""
        return build_pandas_frame(self.job.table, self.job.row_ids, self.names, self.labels, keep_columns)

    @cached_property
    def violations(self) -> tuple[Violation, ...]:
        """The violated statements, in source order."""
        evaluation = self.evaluation
        violation_counts = evaluation.hard_violation_counts + evaluation.soft_violation_counts
        violations: list[Violation] = []
        for index in np.flatnonzero(violation_counts).tolist():
            statement = self.problem.statements[index]
            if statement.kind == "link_table":
                violations += self._list_table_violations(index)
                continue
            span = statement.span
            cost = float(evaluation.statement_penalties[index])
            is_hard = bool(evaluation.hard_violation_counts[index])
            violations.append(Violation(span.file, span.line, int(violation_counts[index]), cost, is_hard))
        return tuple(violations)

    def _list_table_violations(self, statement_index: int) -> list[Violation]:
        """Return one violation per violated line of the links table that statement `statement_index` reads."""
        problem = self.problem
        link_indices = self.evaluation.violated_links
        link_indices = link_indices[problem.links.statements[link_indices] == statement_index]
        links = problem.links.select_constraints(link_indices)
        costs = np.where(links.is_hard, 0.0, links.weights) * (problem.unit or 0.0)
        file = problem.statements[statement_index].file
        records = zip(links.lines.tolist(), costs.tolist(), links.is_hard.tolist(), strict=True)
        return [Violation(file, line, 1, cost, is_hard) for line, cost, is_hard in records]


@dataclass(frozen=True, eq=False, repr=False)
class Result(Clustering):
    """The result of `clp.solve`: a clustering that satisfies every hard constraint that is not in `relaxed`."""

    method: str  # the method that ran, never `auto`
    bound: float | None = None  # a proven bound on the optimal objective
    notes: tuple[str, ...] = ()  # summary lines, such as the stop reason
    relaxed: tuple[Fact, ...] = ()
    moved: tuple[RowMove, ...] = ()  # the rows that left their cluster of `previous from` or of the warm start
    is_proven_minimum: bool = False  # removing fewer constraints than `relaxed` leaves the problem infeasible
    warnings: tuple[Diagnostic, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)  # read, compile, solve and total
    cluster_count: CountResult | None = None  # under `minimize clusters` or `maximize clusters`

    @property
    def status(self) -> Literal["optimal", "feasible", "relaxed"]:
        if self.relaxed:
            return "relaxed"
        return "optimal" if self.is_proven_optimal else "feasible"

    @property
    def is_proven_optimal(self) -> bool:
        """Whether the bound proves that no clustering is more than 0.01% better."""
        is_count_optimal = self.cluster_count is None or self.cluster_count.is_proven_optimal
        return is_count_optimal and self.gap is not None and self.gap <= OPTIMAL_GAP

    @property
    def lower_bound(self) -> float | None:
        return None if self.problem.is_maximized else self.bound

    @property
    def upper_bound(self) -> float | None:
        """The bound under `maximize split` or `maximize variance`, where larger is better."""
        return self.bound if self.problem.is_maximized else None

    @property
    def gap(self) -> float | None:
        """The difference between the objective and the bound, as a fraction of the larger one."""
        if self.bound is None:
            return None
        lower, upper = (self.bound, self.objective) if self.upper_bound is None else (self.objective, self.bound)
        lower = max(lower, 0.0)
        return 0.0 if upper <= lower else 1 - lower / upper

    @cached_property
    def probability_model(self) -> ProbabilityModel:
        """The calibrated map from points to cluster probabilities. Raises `InputError` if there are no features."""
        return fit_probability_model(self.job, self.labels, self.names)

    @cached_property
    def probabilities(self) -> Float64Array:
        """The probability of each cluster for each row, shape (rows, k), given its features, links and seeds."""
        return compute_row_probabilities(self.probability_model, self.problem, self.names)

    @property
    def confidences(self) -> Float64Array:
        """Each row's probability of its own cluster; NaN for an outlier."""
        return np.where(self.labels == OUTLIER, np.nan, self.probabilities[np.arange(len(self.labels)), self.labels])

    def to_frame(self, keep_columns: bool = False, confidence: bool = False) -> pl.DataFrame:
        """Return `Clustering.to_frame`; `confidence` adds `confidences` as a column."""
        extra = {"confidence": self.confidences} if confidence else {}
        frame = build_label_frame(self.job.table, self.job.row_ids, self.names, self.labels, keep_columns, **extra)
        return frame.with_columns(pl.col("confidence").fill_nan(None)) if confidence else frame

    def to_pandas(self, keep_columns: bool = False, confidence: bool = False) -> pd.DataFrame:
        """Return `to_frame` as a pandas frame, which has the data's index if the data was a pandas frame."""
        extra = {"confidence": self.confidences} if confidence else {}
        return build_pandas_frame(self.job.table, self.job.row_ids, self.names, self.labels, keep_columns, **extra)

    def _repr_html_(self) -> str:
        return render_notebook_html(format_result(self), self.warnings)

    def __repr__(self) -> str:
        return f"<Result {self.status}: {len(self.labels)} rows, k={self.k}, objective {self.objective:.6g}>"
