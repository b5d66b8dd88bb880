"""The result of `clp.why`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from clp.diagnostics.errors import Diagnostic
from clp.results.clustering import Clustering
from clp.results.row_move import RowMove
lazy from clp.report.explanation_text import format_explanation
lazy from clp.report.notebook import render_notebook_html


class StatementEffect(NamedTuple):
    """The effect of one statement on a row or a move."""

    file: str
    line: int | None
    description: str  # such as: joins `ann` and `bo`
    cost: float | None = None  # the change in penalty; negative if the move repairs the statement, None if it is hard


class FeatureContribution(NamedTuple):
    """One feature of a row compared with two cluster centers. The values are in input units."""

    feature: str
    value: str
    current_center: str  # empty for an outlier
    other_center: str
    contribution: float  # squared scaled distance to the other center minus that to the current center


@dataclass(frozen=True, slots=True)
class CounterfactualMove:
    """The effect of moving a row's block to another cluster while all other labels stay fixed."""

    cluster: str | None  # None for a new cluster, if the cluster count is free
    distance: float | None
    geometric_cost: float | None  # the objective's deterioration without penalties; None if a cluster would be empty
    penalty: float
    is_allowed: bool  # the move violates no hard constraint and empties no cluster
    effects: tuple[StatementEffect, ...]  # the largest violations and repairs, hard statements first
    omitted_effect_count: int

    @property
    def cost(self) -> float | None:
        """The geometric cost plus the penalty; None if the move is not allowed."""
        if not self.is_allowed or self.geometric_cost is None:
            return None
        return self.geometric_cost + self.penalty


@dataclass(frozen=True, slots=True)
class PairChange:
    """A change of labels that joins or separates two rows and satisfies every hard constraint."""

    moves: tuple[RowMove, ...]
    geometric_cost: float  # the objective's deterioration without penalties
    penalty: float
    effects: tuple[StatementEffect, ...]  # the largest violations and repairs of soft constraints
    omitted_effect_count: int

    @property
    def cost(self) -> float:
        return self.geometric_cost + self.penalty


@dataclass(frozen=True, slots=True)
class RowExplanation:
    """The reasons for one row's label."""

    row: str
    cluster: str | None  # None for an outlier
    distance: float | None  # to the cluster center; with a distance matrix, the mean to the cluster's other rows
    rms_distance: float | None  # the root mean square of `distance` over the cluster
    cluster_size: int
    linked_row_count: int  # the number of other rows in the row's block
    linked_rows: tuple[str, ...]  # the ids of the first few of them
    anchor_path: tuple[StatementEffect, ...]  # the hard statements that fix the row in a named cluster, if any
    moves: tuple[CounterfactualMove, ...]  # to the other row's cluster, or else to the nearest few, by ascending cost
    feature_contributions: tuple[FeatureContribution, ...]  # relative to the cluster of `moves[0]`, largest first


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """The reasons for one row's label, or for two rows being together or apart."""

    clustering: Clustering
    row_explanations: tuple[RowExplanation, ...]  # one per queried row
    implication_path: tuple[StatementEffect, ...] = ()  # hard statements that decide the pair, from the first row on
    path_implies_must_link: bool | None = None  # False if the path implies a cannot-link
    is_by_elimination: bool = False  # the implication holds only because k is 2
    distance: float | None = None  # between the two rows
    change: PairChange | None = None  # the cheapest found that reverses `is_same_cluster`
    notes: tuple[str, ...] = ()
    warnings: tuple[Diagnostic, ...] = ()
    seconds: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_same_cluster(self) -> bool | None:
        """Whether the two rows share a cluster; None for one row."""
        first, last = self.row_explanations[0], self.row_explanations[-1]
        if first is last:
            return None
        return first.cluster is not None and first.cluster == last.cluster

    @property
    def is_forced(self) -> bool:
        """Whether `implication_path` proves that `is_same_cluster` has this value in every feasible clustering."""
        return bool(self.implication_path) and self.path_implies_must_link == self.is_same_cluster

    def _repr_html_(self) -> str:
        return render_notebook_html(format_explanation(self), self.warnings)

    def __str__(self) -> str:
        return format_explanation(self)

    def __repr__(self) -> str:
        assignments = ", ".join(f"{entry.row} in {entry.cluster}" for entry in self.row_explanations)
        return f"<Explanation: {assignments}>"
