"""The grounded clustering problem."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from clp.diagnostics.errors import Span
from clp.numerics.array_types import BoolArray, Float64Array, PointArray
from clp.problem.constraints import GroupConstraints, LabelConstraints, Links, Statement
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.limits import Limit


def build_anchor_links(problem: Problem) -> Links:
    """Return the label constraints as links between a row and an anchor, the node `n_rows + c` for `names[c]`."""
    constraints = problem.label_constraints
    nodes = np.column_stack([constraints.rows, problem.n_rows + constraints.clusters])
    return Links.from_arrays(
        nodes, constraints.is_positive, constraints.weights, constraints.statements, constraints.lines
    )


def mark_exempting_links(problem: Problem, statements: ArrayLike, is_must_link: ArrayLike) -> BoolArray:
    """Return which links an outlier satisfies even if they are hard: the cannot-links of a rule or a limit."""
    is_rule = np.array([*(statement.kind in ("rule", "global") for statement in problem.statements), False])
    return is_rule[np.minimum(statements, len(problem.statements))] & ~np.asarray(is_must_link)


def has_exempting_links(problem: Problem) -> bool:
    """Return whether an outlier can satisfy a hard cannot-link, so that graph coloring does not decide feasibility."""
    if not problem.max_outliers:
        return False
    links = problem.links
    return bool((links.is_hard & mark_exempting_links(problem, links.statements, links.is_must_link)).any()) or any(
        groups.is_hard and mark_exempting_links(problem, groups.statement, groups.is_must_link)
        for groups in problem.group_constraints
    )


def find_protected_rows(problem: Problem) -> BoolArray:
    """Return a mask of the rows that cannot be outliers, because a hard constraint links or labels them."""
    is_protected = np.zeros(problem.n_rows, np.bool_)
    is_protected[list(problem.protected_rows)] = True
    links = problem.links
    hard_pairs = links.rows[links.is_hard & ~mark_exempting_links(problem, links.statements, links.is_must_link)]
    is_protected[hard_pairs[hard_pairs[:, 0] != hard_pairs[:, 1]]] = True
    is_protected[problem.label_constraints.rows[problem.label_constraints.is_hard]] = True
    for groups in problem.group_constraints:
        if groups.is_hard and not mark_exempting_links(problem, groups.statement, groups.is_must_link):
            sets = groups.sets
            neighbor_counts = np.repeat((sets.sizes - 1) * groups.signs, sets.sizes)
            is_protected |= np.bincount(sets.indices, neighbor_counts, problem.n_rows) > 0
    return is_protected


# "diversity" is `maximize variance`. "penalty" is `features none`, where only soft constraints have a cost.
Objective = Literal["variance", "medoids", "diameter", "split", "diversity", "penalty"]

# The label of an outlier, which shares a cluster with no other row and is in no named cluster.
OUTLIER = -1


@dataclass(frozen=True, slots=True, eq=False)
class Problem:
    """Partition the rows into `k` non-empty clusters; a solver's labels run from 0 to k - 1.

    Cluster `c` is the one called `names[c]`. Stages share the arrays, so none may write to them.
    """

    points: PointArray  # the scaled features; no columns with `distances` or the objective "penalty"
    k: int
    statements: tuple[Statement, ...] = ()
    links: Links = field(default_factory=Links.from_arrays)
    group_constraints: tuple[GroupConstraints, ...] = ()
    label_constraints: LabelConstraints = field(default_factory=LabelConstraints.from_arrays)
    names: tuple[str, ...] = ()
    unit: float | None = None  # the cost of weight 1; set before solving if any constraint is soft
    objective: Objective = "variance"
    distances: Float64Array | None = None  # (rows, rows), in place of Euclidean distances between the points
    limits: tuple[Limit, ...] = ()
    row_weights: Float64Array | None = None  # non-negative multiplicities in the objective; None means 1 per row
    max_outliers: int = 0  # the maximum number of rows with the label `OUTLIER`
    distance_threshold: float | None = None  # if set, `k` is an upper bound and each cluster costs `cluster_cost`
    sparse: Any = None  # the features as a SciPy CSR array, of which `points` is then only a projection
    global_constraints: tuple[GlobalConstraint, ...] = ()
    fixed_centers: Float64Array | None = None  # (names, dimensions), in place of a mean or medoid; NaN if it is free
    protected_rows: tuple[int, ...] = ()  # never outliers: they had a hard label constraint on an omitted cluster

    def __post_init__(self) -> None:
        if self.fixed_centers is not None and (not self.points.shape[1] or np.isnan(self.fixed_centers).all()):
            object.__setattr__(self, "fixed_centers", None)
        object.__setattr__(self, "limits", tuple(limit.recompute_balance(self.k) for limit in self.limits))

    @property
    def n_rows(self) -> int:
        return len(self.points)

    @property
    def has_pair_constraints(self) -> bool:
        """Whether there is a link, a label constraint or a group, hard or soft."""
        return bool(len(self.links) or len(self.label_constraints) or self.group_constraints)

    @property
    def is_maximized(self) -> bool:
        """Whether a larger objective is better, in which case penalties are subtracted from it."""
        return self.objective in ("split", "diversity")

    @property
    def is_correlation_clustering(self) -> bool:
        """Whether there are no features, and the number of clusters is neither bounded nor part of the objective."""
        return self.objective == "penalty" and self.distance_threshold == 0 and self.k >= self.n_rows

    @property
    def cluster_cost(self) -> float:
        """The cost of each cluster: half the square of `distance_threshold`, or 0 if `k` is fixed."""
        return 0.0 if self.distance_threshold is None else self.distance_threshold**2 / 2

    @property
    def effective_row_weights(self) -> Float64Array:
        """`row_weights`, or a new array of ones, shape (n_rows,), if the rows are unweighted."""
        return np.ones(self.n_rows) if self.row_weights is None else self.row_weights

    @property
    def has_soft_constraints(self) -> bool:
        weighted_rules: tuple[Limit | GlobalConstraint | GroupConstraints, ...] = (
            *self.group_constraints,
            *self.limits,
            *self.global_constraints,
        )
        rules_are_hard = all(rule.is_hard for rule in weighted_rules)
        return not (rules_are_hard and self.links.is_hard.all() and self.label_constraints.is_hard.all())

    def find_required_statements(self) -> list[int]:
        """Return the indices of the statements that relaxation must not remove."""
        return [index for index, statement in enumerate(self.statements) if statement.is_required]

    def get_span(self, statement: int, line: int | None = None) -> Span:
        """Return a constraint's source location, given its `statement` index and its `line` in a link table."""
        source = self.statements[statement]
        return Span(source.file, int(line)) if source.table_file and line is not None else source.span
