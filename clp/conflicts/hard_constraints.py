"""Hard constraints as individual pairs of nodes, and the unsatisfiable cores that consist of them.

The nodes are the rows followed by one anchor per cluster name, as in `clp.graph.blocks`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.problem.conflicts import ConflictKind
from clp.problem.constraints import HARD, GroupConstraints, LabelConstraints, Links
from clp.problem.definition import Problem, build_anchor_links
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.group_pairs import list_group_pairs, restrict_to_rows
from clp.problem.limits import Limit

IMPLICIT_STATEMENT = -1  # the statement index of the cannot-link between two anchors, which cannot be removed
_NO_SOURCE_INDEX = -1


@dataclass(frozen=True, slots=True, eq=False)
class HardPairs(Links):
    """Hard links between nodes, with their origin in a problem."""

    # Indices into the problem's links followed by its label constraints; negative for a pair of a group constraint.
    source_indices: Int32Array

    @staticmethod
    def from_problem(problem: Problem, is_must_link: bool | None = None) -> HardPairs:
        """Return the hard links and label constraints of `problem`, filtered by `is_must_link` unless it is None."""
        links = problem.links.concatenate_constraints(build_anchor_links(problem))
        mask = links.is_hard if is_must_link is None else links.is_hard & (links.is_must_link == is_must_link)
        source_indices = np.flatnonzero(mask)
        return HardPairs.from_links(links.select_constraints(source_indices), source_indices)

    @staticmethod
    def create_empty_pairs() -> HardPairs:
        return HardPairs.from_links(Links.from_arrays(), _NO_SOURCE_INDEX)

    @staticmethod
    def from_group(problem: Problem, group: GroupConstraints, pairs: ArrayLike) -> HardPairs:
        """Return the row `pairs`, shape (n_pairs, 2), attributed to the statement of `group`."""
        line = problem.statements[group.statement].span.line or 0
        links = Links.from_arrays(pairs, group.is_must_link, HARD, group.statement, line)
        return HardPairs.from_links(links, _NO_SOURCE_INDEX)

    @staticmethod
    def from_anchors(anchors: Int32Array) -> HardPairs:
        """Return the implicit cannot-link between each two of the `anchors` nodes."""
        pairs = anchors[np.column_stack(np.triu_indices(len(anchors), 1))]
        return HardPairs.from_links(Links.from_arrays(pairs, False, HARD, IMPLICIT_STATEMENT), _NO_SOURCE_INDEX)

    @staticmethod
    def from_links(links: Links, source_indices: ArrayLike) -> HardPairs:
        """Return `links` with `source_indices`, which is a scalar or has one entry per link."""
        indices = np.broadcast_to(source_indices, len(links)).astype(np.int32)
        return HardPairs(links.weights, links.statements, links.lines, links.rows, links.is_must_link, indices)

    @property
    def explicit_pairs(self) -> HardPairs:
        """The pairs that come from statements, which excludes the cannot-links between anchors."""
        return self.select_constraints(self.statements != IMPLICIT_STATEMENT)

    def to_links(self) -> Links:
        return Links(self.weights, self.statements, self.lines, self.rows, self.is_must_link)

    def split_by_key(self, keys: Int32Array | Int64Array, key_count: int) -> list[HardPairs]:
        """Return the pairs with each key in `range(key_count)`, in their current order. `keys` has one per pair."""
        pairs = self.select_constraints(np.argsort(keys, kind="stable"))
        offsets = [0, *np.cumsum(np.bincount(keys, minlength=key_count)).tolist()]
        columns: list[Any] = [
            pairs.weights,
            pairs.statements,
            pairs.lines,
            pairs.rows,
            pairs.is_must_link,
            pairs.source_indices,
        ]
        return [HardPairs(*(column[start:stop] for column in columns)) for start, stop in pairwise(offsets)]


@dataclass(frozen=True, slots=True, eq=False)
class Core:
    """An unsatisfiable set of hard pairs, bounds and global constraints, which `build_conflict` reports."""

    kind: ConflictKind
    hard_pairs: HardPairs
    is_minimal: bool  # before minimization, this assumes that enough other rows are free to fill the clusters
    subject_nodes: tuple[int, ...] = ()  # the nodes that the headline names
    feasible_k: int | None = None  # the nearest k for which these pairs, and others like them, are satisfiable
    bounds: tuple[Limit, ...] = ()  # the one-sided limits in the core
    message_values: tuple[float, ...] = ()  # a quantity for the headline, then 1 for an excess or -1 for a shortfall
    global_constraints: tuple[GlobalConstraint, ...] = ()  # each reduced to the parts in the core
    explanation: str = ""  # of a global constraint that is infeasible for a simple reason

    @property
    def is_shortfall(self) -> bool:
        """Whether the core shows that a lower bound cannot be reached."""
        return self.message_values[1:] == (-1,)


def list_hard_groups(problem: Problem, is_must_link: bool) -> list[GroupConstraints]:
    """Return the hard must-link groups of `problem` if `is_must_link`, else its hard cannot-link groups."""
    return [group for group in problem.group_constraints if group.is_hard and group.is_must_link == is_must_link]


def soften_constraints(problem: Problem, source_indices: Int32Array | BoolArray, weight: float = 1.0) -> Problem:
    """Return `problem` with `weight` on the links and label constraints at `source_indices`.

    Unlike removal, this preserves the source indices of the other constraints.
    """
    links, label_constraints = problem.links, problem.label_constraints
    weights = np.concatenate([links.weights, label_constraints.weights])
    weights[source_indices] = weight
    return replace(
        problem,
        links=replace(links, weights=weights[: len(links)]),
        label_constraints=replace(label_constraints, weights=weights[len(links) :]),
    )


def add_hard_pairs(problem: Problem, hard_pairs: HardPairs, weight: float) -> Problem:
    """Return `problem` with `hard_pairs` appended as links and label constraints of the given `weight`."""
    has_anchor = hard_pairs.rows.max(axis=1) >= problem.n_rows
    row_pairs = hard_pairs.select_constraints(~has_anchor)
    links = Links.from_arrays(row_pairs.rows, row_pairs.is_must_link, weight, row_pairs.statements)
    anchor_pairs = hard_pairs.select_constraints(has_anchor)
    rows, anchors = np.sort(anchor_pairs.rows, axis=1).T
    label_constraints = LabelConstraints.from_arrays(
        rows, anchors - problem.n_rows, anchor_pairs.is_must_link, weight, anchor_pairs.statements
    )
    return replace(
        problem,
        links=problem.links.concatenate_constraints(links),
        label_constraints=problem.label_constraints.concatenate_constraints(label_constraints),
    )


def replace_constraints(
    problem: Problem,
    hard_pairs: HardPairs,
    limits: tuple[Limit, ...],
    global_constraints: tuple[GlobalConstraint, ...] = (),
) -> Problem:
    """Return `problem` with `hard_pairs`, `limits` and `global_constraints` as its only constraints."""
    limits_only = replace(
        problem,
        links=Links.from_arrays(),
        label_constraints=LabelConstraints.from_arrays(),
        group_constraints=(),
        limits=limits,
        global_constraints=global_constraints,
    )
    return add_hard_pairs(limits_only, hard_pairs, HARD)


def remove_core_constraints(problem: Problem, cores: Sequence[Core]) -> Problem:
    """Return a problem whose hard constraints are a subset of those of `problem`, disjoint from `cores`.

    A group constraint loses all pairs of the affected rows, since removing single pairs would require enumerating it.
    """
    hard_pairs = cores[0].hard_pairs.concatenate_constraints(*(core.hard_pairs for core in cores[1:]))
    is_group_pair = hard_pairs.source_indices < 0
    group_pairs = hard_pairs.select_constraints(is_group_pair)
    remaining_groups = []
    for group in problem.group_constraints:
        if group.is_hard:
            row_mask = np.ones(problem.n_rows, np.bool_)
            row_mask[group_pairs.rows[group_pairs.statements == group.statement]] = False
            remaining_groups.append(group if row_mask.all() else restrict_to_rows(group, row_mask))
    softened = soften_constraints(problem, hard_pairs.source_indices[~is_group_pair])
    return replace(softened, group_constraints=tuple(remaining_groups))


def list_cannot_link_pairs(problem: Problem, max_group_pairs: int) -> HardPairs | None:
    """Return all hard cannot-link pairs, or None if a group constraint has more than `max_group_pairs`."""
    cannot_links = HardPairs.from_problem(problem, is_must_link=False)
    for group in list_hard_groups(problem, is_must_link=False):
        pairs = list_group_pairs(group, max_group_pairs)
        if pairs is None:
            return None
        cannot_links = cannot_links.concatenate_constraints(HardPairs.from_group(problem, group, pairs))
    return cannot_links
