"""The objective on the number of clusters, and the restriction of a job to the clusters in use."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from clp.diagnostics.errors import Span, raise_input_error
from clp.numerics.array_types import Int32Array
from clp.problem.composition import LimitDisjunction
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem
from clp.problem.extents import ExtentLimit
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.literal_counts import LiteralCounts
from clp.problem.moves import MoveLimit


@dataclass(frozen=True, slots=True)
class CountObjective:
    """`minimize clusters` or `maximize clusters`, which takes priority over `Problem.objective`."""

    span: Span
    text: str  # the statement
    is_maximized: bool
    min_count: int
    max_count: int
    has_optional_names: bool  # under `clusters from`, a named cluster may be unused
    cost_attribute: str | None = None
    costs: tuple[int, ...] = ()  # per name, in multiples of `cost_unit`; empty means 1 per cluster
    cost_unit: Fraction = Fraction(1)


@dataclass(frozen=True, slots=True)
class CountResult:
    """The number or total cost of the clusters in use, with a proven bound on it."""

    value: float
    bound: float  # no feasible clustering has a better value
    is_maximized: bool
    cost_attribute: str | None
    unused_names: tuple[str, ...]

    @property
    def is_proven_optimal(self) -> bool:
        return self.value == self.bound


def validate_no_count_objective(objective: CountObjective | None, subject: str) -> None:
    """Raise E289 if there is an `objective`, which `subject`, such as a method or a command, does not support."""
    if objective is not None:
        message = f"{subject} does not support `{objective.text}`"
        help_text = "find the clusters with `clp solve`, and then state them with `clusters`"
        raise_input_error("E289", message, objective.span, help=help_text)


def select_named_clusters(problem: Problem, clusters: Sequence[int], k: int) -> Problem:
    """Return `problem` with `k` clusters, of which only those at the indices `clusters` of `problem.names` are named.

    The other named clusters are unused: their limits are removed, and a constraint that puts a row in one is violated.
    """
    if len(clusters) == len(problem.names):
        return replace(problem, k=k)
    new_indices = np.full(len(problem.names) + 1, -1, np.int32)  # the last entry maps -1 to itself
    new_indices[list(clusters)] = np.arange(len(clusters))
    limits = tuple(
        limit if limit.cluster is None else replace(limit, cluster=int(new_indices[limit.cluster]))
        for limit in problem.limits
        if limit.cluster is None or new_indices[limit.cluster] >= 0
    )
    global_constraints = (
        _renumber_global_constraint(item, new_indices, problem.n_rows) for item in problem.global_constraints
    )
    constraints = problem.label_constraints
    is_protecting = constraints.is_hard & (new_indices[constraints.clusters] < 0) & (problem.max_outliers > 0)
    return replace(
        problem,
        k=k,
        protected_rows=(*problem.protected_rows, *np.unique(constraints.rows[is_protecting]).tolist()),
        names=tuple(problem.names[cluster] for cluster in clusters),
        limits=limits,
        fixed_centers=None if problem.fixed_centers is None else problem.fixed_centers[list(clusters)],
        label_constraints=_renumber_label_constraints(constraints, new_indices),
        global_constraints=tuple(item for item in global_constraints if item is not None),
    )


def _renumber_label_constraints(constraints: LabelConstraints, new_indices: Int32Array) -> LabelConstraints:
    """A positive constraint on an unused cluster becomes a contradictory pair, of which exactly one is violated."""
    constraints = replace(constraints, clusters=new_indices[constraints.clusters])
    violated = constraints.select_constraints((constraints.clusters < 0) & constraints.is_positive)
    violated = replace(violated, clusters=np.zeros_like(violated.clusters))
    negations = replace(violated, is_positive=~violated.is_positive)
    return constraints.select_constraints(constraints.clusters >= 0).concatenate_constraints(violated, negations)


def _renumber_global_constraint(
    constraint: GlobalConstraint, new_indices: Int32Array, row_count: int
) -> GlobalConstraint | None:
    """Return `constraint` on the clusters `new_indices`, or None if it applies only to an unused cluster."""
    match constraint:
        case LimitDisjunction(cluster=int(cluster)):
            return replace(constraint, cluster=int(new_indices[cluster])) if new_indices[cluster] >= 0 else None
        case MoveLimit():
            labels = new_indices[constraint.previous_labels]
            forced_move_count = int(np.count_nonzero((labels < 0) & (constraint.previous_labels >= 0)))
            return replace(constraint, previous_labels=labels, max_moves=constraint.max_moves - forced_move_count)
        case ExtentLimit(fixed_centers=np.ndarray() as centers):
            clusters = np.flatnonzero(new_indices >= 0)
            return replace(constraint, fixed_centers=centers[clusters[np.argsort(new_indices[clusters])]])
        case LiteralCounts():
            return replace(constraint, formulas=constraint.formulas.renumber_anchors(new_indices, row_count))
        case _:
            return constraint
