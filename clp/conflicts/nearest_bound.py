"""The smallest change to one bound of a limit that makes all the hard constraints feasible."""

import math
import sys
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from clp.conflicts.core_bisection import run_feasibility_trial
from clp.conflicts.general_feasibility import remove_soft_constraints
from clp.conflicts.hard_constraints import Core
from clp.conflicts.k_range_cores import find_k_range_limit_cores, get_k_range
from clp.conflicts.limit_cores import list_hard_bounds
from clp.evaluation.limits import find_limit_extremes
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array
from clp.numerics.rationals import ExactFloat, to_rational
from clp.problem.conflicts import BoundSuggestion
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.problem.limits import Limit
from clp.runtime.context import ContextExpiredError, RunContext
from clp.runtime.work_budget import WorkBudget

_SEARCH_WORK = 1.0
_MAX_ASSIGNMENTS = 1_000_000  # rows times clusters; one trial on more would exhaust the work
_MAX_EXACT_DENOMINATOR = 10**6
_SIGNIFICANT_DIGITS = 3  # of a bound on a mean, on a share, or on a sum of numbers that are not short decimals


def suggest_feasible_bound(job: Job, cores: Sequence[Core], context: RunContext) -> BoundSuggestion | None:
    """Return a looser value for one bound that is in all `cores`, under which `job` is proven feasible.

    Returns None if no single bound suffices, or if no value is found within the work limit.
    """
    problem = remove_soft_constraints(job.problem)
    if problem.n_rows * (1 if problem.distance_threshold is not None else problem.k) > _MAX_ASSIGNMENTS:
        return None
    budget = WorkBudget(context, _SEARCH_WORK * context.effort)
    common_sides = set.intersection(*({_get_side(bound) for bound in core.bounds} for core in cores))
    try:
        for statement, sign in sorted(common_sides, reverse=True):
            if suggestion := _search_bound(problem, statement, sign, get_k_range(job), budget):
                return suggestion
    except ContextExpiredError:
        pass
    return None


def _get_side(bound: Limit) -> tuple[int, int]:
    """Return the statement of the one-sided `bound`, and 1 for an upper bound or -1 for a lower bound."""
    return bound.statement, 1 if bound.upper_bound < math.inf else -1


def _search_bound(
    problem: Problem, statement: int, sign: int, k_range: range, budget: WorkBudget
) -> BoundSuggestion | None:
    """Bisect the upper bound of `statement` if `sign` is 1, or its lower bound if `sign` is -1."""
    limits = [limit for limit in problem.limits if limit.statement == statement]
    limit, field = limits[0], "upper_bound" if sign > 0 else "lower_bound"
    suffix = problem.statements[statement].text.replace(limit.subject, "").lower()
    has_written_bounds = limit.kind != "balanced" and "balanced" not in suffix
    if not has_written_bounds or len({(other.lower_bound, other.upper_bound) for other in limits}) > 1:
        return None
    stated_bound = sign * to_rational(getattr(limit, field))

    def replace_bound(value: float) -> Problem:
        changes: dict[str, Any] = {field: value}
        return replace(
            problem, limits=tuple(replace(old, **changes) if old in limits else old for old in problem.limits)
        )

    def measure_bound(labels: Int32Array) -> Fraction:
        """Return the tightest bound that `labels` satisfy, multiplied by `sign`."""
        clusters = np.arange(labels.max() + 1)
        masks = (np.full(len(clusters), True) if old.cluster is None else clusters == old.cluster for old in limits)
        extremes = (find_limit_extremes(old, labels, mask) for old, mask in zip(limits, masks, strict=True))
        return max((sign * amount for pairs in extremes for _, amount in pairs), default=Fraction(stated_bound))

    labels = run_feasibility_trial(replace_bound(sign * math.inf), k_range, budget).labels
    if labels is None:
        return None
    step = _choose_step(limit, max(abs(measure_bound(labels)), abs(Fraction(stated_bound))))
    # In steps: `low` is infeasible or undecided, and `high` has a witness.
    low, high = math.floor(stated_bound / step), math.ceil(measure_bound(labels) / step)
    contraction = contract_must_links(problem)

    def passes_summation(index: int) -> bool:
        candidate = replace_bound(ExactFloat(sign * index * step))
        return not find_k_range_limit_cores(candidate, contraction, list_hard_bounds(candidate), k_range)

    if high - low <= sys.maxsize:
        low += bisect_left(range(low + 1, high), True, key=passes_summation)
    is_nearest, distance = True, 1
    while high - low > 1 and not budget.is_exhausted:
        middle = min(low + distance, (low + high) // 2)  # the answer is usually close to what summation allows
        trial = run_feasibility_trial(replace_bound(ExactFloat(sign * middle * step)), k_range, budget)
        if trial.labels is None:
            low, is_nearest, distance = middle, trial.is_infeasible, 4 * distance
        else:
            high = min(middle, math.ceil(measure_bound(trial.labels) / step))
    value = sign * max(high, low + 1) * step
    text = _format_limit(replace_bound(ExactFloat(value)).limits[problem.limits.index(limit)])
    return BoundSuggestion(problem.get_span(statement), text, float(value), is_nearest and high - low <= 1)


def _choose_step(limit: Limit, magnitude: Fraction) -> Fraction:
    """Return the spacing of the candidate bounds: the resolution of a sum, or else a power of ten below `magnitude`."""
    values = limit.exact_values
    if limit.denominators is None and not values.error and _MAX_EXACT_DENOMINATOR % values.denominator == 0:
        return Fraction(1, values.denominator)
    return Fraction(10) ** (math.floor(math.log10(magnitude or 1)) + 1 - _SIGNIFICANT_DIGITS)


def _format_limit(limit: Limit) -> str:
    """Return the subject and bounds of `limit` in the language's syntax, such as `size <= 31` or `size 4..7`."""
    low, high = (
        limit.format_amount(to_rational(bound), 20).replace(",", "") for bound in (limit.lower_bound, limit.upper_bound)
    )
    if limit.lower_bound == -math.inf:
        return f"{limit.subject} <= {high}"
    return f"{limit.subject} >= {low}" if limit.upper_bound == math.inf else f"{limit.subject} {low}..{high}"
