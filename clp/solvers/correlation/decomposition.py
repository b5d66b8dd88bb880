"""The independent subproblems of correlation clustering: the components of the must-link graph."""

from dataclasses import replace

import numpy as np

from clp.graph.must_link_components import find_group_neighbors
from clp.numerics.array_types import BoolArray, Int32Array
from clp.problem.definition import Problem
from clp.problem.row_subset import select_problem_rows

_SUM_TOLERANCE = 1e-9  # relative; a total this near its bound is left to the solvers' exact arithmetic


def mark_violated_components(problem: Problem, component_of_row: Int32Array) -> BoolArray:
    """Return a mask of the components that, as one cluster each, may violate a cannot-link or a limit."""
    is_violated = np.zeros(int(component_of_row.max()) + 1, np.bool_)
    first, second = component_of_row.take(problem.links.rows).T
    is_violated[first[(first == second) & ~problem.links.is_must_link]] = True
    for groups in problem.group_constraints:
        if not groups.is_must_link:
            is_violated[component_of_row[find_group_neighbors(groups, component_of_row)[0]]] = True
    for limit in problem.limits:
        tolerance = 0 if limit.kind in ("size", "count") else _SUM_TOLERANCE
        is_violated |= np.bincount(component_of_row, limit.values) > limit.upper_bound * (1 - tolerance)
    return is_violated


def select_components(problem: Problem, component_of_row: Int32Array, row_mask: BoolArray) -> Problem:
    """Return the subproblem on `row_mask`, a union of components, without the links between two components."""
    first, second = np.where(row_mask, component_of_row, -1).take(problem.links.rows).T
    links = problem.links.select_constraints(np.flatnonzero((first == second) & (first >= 0)))
    subproblem = select_problem_rows(replace(problem, links=links), row_mask)
    return replace(subproblem, k=subproblem.n_rows)
