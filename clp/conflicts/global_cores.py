"""Conflicts of a single global constraint that need no solver."""

from dataclasses import replace

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs
from clp.diagnostics.formatting import format_count
from clp.graph.blocks import Blocks
from clp.problem.composition import DistinctLimit, LimitDisjunction, SpreadLimit
from clp.problem.connectivity import Connectivity
from clp.problem.definition import Problem
from clp.problem.extents import ExtentLimit
from clp.problem.global_constraints import GlobalConstraint
from clp.problem.literal_counts import LiteralCounts
from clp.runtime.context import RunContext
lazy from clp.conflicts.connectivity_cores import find_connectivity_cores
lazy from clp.solvers.covering import count_separated_rows, list_uncovered_rows

_MAX_UNREACHABLE_CORES = 10  # per statement
_MAX_CITED_ROWS = 5


def find_quick_global_cores(problem: Problem, blocks: Blocks, context: RunContext) -> list[Core]:
    """Return cores that hold for `problem.k` and for every smaller cluster count, in near-linear time."""
    hard_constraints = (constraint for constraint in problem.global_constraints if constraint.is_hard)
    return [core for constraint in hard_constraints for core in _find_quick_cores(constraint, problem, blocks, context)]


def build_global_core(constraint: GlobalConstraint, explanation: str, hard_pairs: HardPairs | None = None) -> Core:
    """Return the core of `constraint`, reduced to the facts at fault, and `hard_pairs`, which is minimized later.

    `explanation` is a sentence for the message, such as: a group of 2 rows cannot span 3 clusters.
    """
    pairs = HardPairs.create_empty_pairs() if hard_pairs is None else hard_pairs
    return Core("global", pairs, is_minimal=False, global_constraints=(constraint,), explanation=explanation)


def _find_quick_cores(
    constraint: GlobalConstraint, problem: Problem, blocks: Blocks, context: RunContext
) -> list[Core]:
    """Dispatch on the kind of `constraint`. A kind without a case is left to CP-SAT."""
    match constraint:
        case SpreadLimit() if constraint.group_count and constraint.lower_bound > problem.k:
            explanation = f"it requires {constraint.lower_bound:,g} clusters, but there are at most {problem.k:,}"
            return [build_global_core(constraint, explanation)]
        case LimitDisjunction(alternatives=(DistinctLimit() as limit,), cluster=None):
            value_count = np.count_nonzero(np.bincount(limit.codes[limit.codes >= 0]))
            capacity = problem.k * limit.upper_bound
            explanation = f"there are {value_count:,} different values, but the clusters can hold only {capacity:,g}"
            return [build_global_core(constraint, explanation)] if value_count > capacity + problem.max_outliers else []
        case Connectivity():
            return find_connectivity_cores(constraint, problem, blocks)
        case LiteralCounts():
            return _find_unreachable_counts(constraint)
        case ExtentLimit() if len(rows := list_uncovered_rows(constraint, problem.k)) > problem.max_outliers:
            explanation = f"no center is close enough to {format_count(len(rows), 'row')}"
            return [
                build_global_core(replace(constraint, cited_rows=tuple(rows[:_MAX_CITED_ROWS].tolist())), explanation)
            ]
        case ExtentLimit() if (row_count := problem.k + problem.max_outliers + 1) <= problem.n_rows:
            explanation = f"there are {row_count:,} rows of which no two are close enough to share a cluster"
            is_infeasible = count_separated_rows(constraint, row_count, context) == row_count
            return [build_global_core(constraint, explanation)] if is_infeasible else []
        case _:
            return []


def _find_unreachable_counts(constraint: LiteralCounts) -> list[Core]:
    """Return a core for each of the first counts that range over too few rows to reach their bounds."""
    max_counts = constraint.compute_max_counts()
    # A count of `different` over a set is stored as its complement, in which a shortfall is a negative upper bound.
    is_unreachable = (constraint.lower_bounds > max_counts) | (constraint.upper_bounds < 0)
    is_unreachable[constraint.formulas.count_of_formula[constraint.formulas.is_guard]] = False
    indices = np.flatnonzero(is_unreachable)
    suffix = f" ({len(indices):,} rows have too few)" if len(indices) > _MAX_UNREACHABLE_CORES else ""
    cores = []
    for index in indices[:_MAX_UNREACHABLE_CORES]:
        rows = f"only {format_count(int(max_counts[index]), 'row')}" if max_counts[index] else "no row"
        cores.append(build_global_core(constraint.select_facts(np.array([index])), f"{rows} can be counted{suffix}"))
    return cores
