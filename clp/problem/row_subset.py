"""Restriction of a problem to a subset of its rows."""

from dataclasses import replace

import numpy as np

from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints
from clp.problem.definition import Problem


def select_problem_rows(problem: Problem, row_mask: BoolArray) -> Problem:
    """Return the subproblem on the rows in `row_mask`, in order, with the constraints among them and no outliers.

    `row_mask` must not split a hard `same` group, whose spanning pairs could pass through an excluded row.
    """
    new_index_of_row = np.cumsum(row_mask, dtype=np.int32) - 1
    links = problem.links.select_constraints(row_mask[problem.links.rows].all(axis=1))
    label_constraints = problem.label_constraints.select_constraints(row_mask[problem.label_constraints.rows])
    return replace(
        problem,
        points=problem.points[row_mask],
        links=replace(links, rows=new_index_of_row[links.rows]),
        label_constraints=replace(label_constraints, rows=new_index_of_row[label_constraints.rows]),
        group_constraints=tuple(
            _select_group_rows(groups, row_mask, new_index_of_row) for groups in problem.group_constraints
        ),
        limits=tuple(limit.select_rows(row_mask) for limit in problem.limits),
        global_constraints=tuple(constraint.select_rows(row_mask) for constraint in problem.global_constraints),
        row_weights=None if problem.row_weights is None else problem.row_weights[row_mask],
        distances=None if problem.distances is None else problem.distances[np.ix_(row_mask, row_mask)],
        sparse=None if problem.sparse is None else problem.sparse[np.flatnonzero(row_mask)],
        max_outliers=0,
        protected_rows=(),
    )


def _select_group_rows(groups: GroupConstraints, row_mask: BoolArray, new_index_of_row: Int32Array) -> GroupConstraints:
    entry_mask = row_mask[groups.sets.indices]
    offsets = np.concatenate([[0], np.cumsum(entry_mask)])[groups.sets.offsets]
    pairs = groups.spanning_pairs
    return replace(
        groups,
        sets=RaggedArray(offsets, new_index_of_row[groups.sets.indices[entry_mask]]),
        weights=None if groups.weights is None else groups.weights[entry_mask],
        spanning_pairs=None if pairs is None else new_index_of_row[pairs[row_mask[pairs].all(axis=1)]],
    )
