"""Feasibility of problems that only the annealer and the general CP-SAT model support."""

from dataclasses import replace

import numpy as np

from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.connectivity import list_connectivity_constraints
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.feasibility.find_labels import filter_valid_labels
lazy from clp.solvers.dispatch import run_heuristic


def remove_soft_constraints(problem: Problem) -> Problem:
    """Return `problem` with only its hard constraints."""
    return replace(
        problem,
        links=problem.links.select_constraints(problem.links.is_hard),
        label_constraints=problem.label_constraints.select_constraints(problem.label_constraints.is_hard),
        group_constraints=tuple(groups for groups in problem.group_constraints if groups.is_hard),
        limits=tuple(limit for limit in problem.limits if limit.is_hard),
        global_constraints=tuple(constraint for constraint in problem.global_constraints if constraint.is_hard),
    )


def search_feasible_labels(problem: Problem, context: RunContext) -> Int32Array | None:
    """Return feasible row labels from a heuristic search on the hard constraints, or None if it finds none."""
    problem = relaxed = remove_soft_constraints(problem)
    if problem.global_constraints and len(list_connectivity_constraints(problem)) == len(problem.global_constraints):
        # The graph guides this search, which without an objective stops at its first feasible solution.
        points = np.empty((problem.n_rows, 0))
        relaxed = replace(problem, points=points, distances=None, sparse=None, objective="penalty", unit=1.0)
        relaxed = replace(relaxed, distance_threshold=None if problem.distance_threshold is None else 0.0)
    return filter_valid_labels(problem, run_heuristic(relaxed, contract_must_links(relaxed), context).labels)
