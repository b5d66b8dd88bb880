"""Facts and diagnostic headlines for cores that contain limits."""

import math
from collections.abc import Sequence

import numpy as np

from clp.conflicts.hard_constraints import Core
from clp.conflicts.limit_cores import compute_loosest_bounds
from clp.diagnostics.formatting import format_count, format_name_list
from clp.numerics.rationals import Rational, to_rational
from clp.problem.conflicts import Fact
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.problem.limits import Limit

_MAX_SHOWN_ROWS = 4
_MAX_SHOWN_LOCATIONS = 2
_ROW_COUNT_KINDS = ("size", "balanced")


def build_limit_fact(job: Job, bound: Limit) -> Fact:
    """Return the fact for `bound`, which is a one-sided limit or a limit of balanced sizes."""
    problem = job.problem
    cluster_name = None if bound.cluster is None else problem.names[bound.cluster]
    scope = "every cluster" if cluster_name is None else f"`{cluster_name}`"
    if bound.kind == "balanced":
        description = f"requires a balanced size for {scope}"
    elif bound.upper_bound < np.inf:
        description = f"limits {scope} to {_format_quantity(bound, to_rational(bound.upper_bound))}"
    else:
        description = f"requires {_format_quantity(bound, to_rational(bound.lower_bound), 'at least ')} in {scope}"
    return Fact(problem.get_span(bound.statement), "limit", (), cluster_name, None, description)


def format_limit_headline(
    job: Job, core: Core, facts: Sequence[Fact], row_ids: Sequence[str], cluster_count_text: str
) -> str:
    """Return the headline of `core`. `row_ids` are the rows of `facts`; `cluster_count_text` is like `3 clusters`."""
    problem = job.problem
    limit_locations = _format_locations([fact for fact in facts if fact.relation == "limit"])
    pair_locations = _format_locations([fact for fact in facts if fact.relation != "limit"])
    match core.kind:
        case "overload":
            return _format_overload_headline(job, core, pair_locations, limit_locations)
        case "total":
            return _format_total_headline(problem, core, cluster_count_text, limit_locations)
        case "limits":
            return _format_crossed_bounds_headline(problem, core)
        case "starved":
            return _format_shortfall_headline(problem, core, len(row_ids), pair_locations, limit_locations)
    limits_text = "this limit" if len({bound.statement for bound in core.bounds}) == 1 else "these limits"
    if core.kind == "unlisted":
        return f"no partition into {cluster_count_text} satisfies {limits_text} and the hard rules"
    pairs_text = f" and the constraints on {format_name_list(row_ids)}" if row_ids else ""
    rows_text = format_count(problem.n_rows, "row")
    return f"no partition of the {rows_text} into {cluster_count_text} satisfies {limits_text}{pairs_text}"


def _format_crossed_bounds_headline(problem: Problem, core: Core) -> str:
    lower_limit, upper_limit = core.bounds
    cluster_names = (f"`{problem.names[bound.cluster]}`" for bound in core.bounds if bound.cluster is not None)
    scope = next(cluster_names, "every cluster")
    minimum = _format_quantity(lower_limit, compute_loosest_bounds(problem, lower_limit)[0], "at least ")
    maximum = _format_number(upper_limit, compute_loosest_bounds(problem, upper_limit)[1])
    lower_span, upper_span = (problem.get_span(bound.statement) for bound in core.bounds)
    return f"{scope} must have {minimum} ({lower_span}), but at most {maximum} ({upper_span})"


def _format_shortfall_headline(
    problem: Problem, core: Core, excluded_row_count: int, pair_locations: str, limit_locations: str
) -> str:
    bound = core.bounds[0]
    required = _format_quantity(bound, compute_loosest_bounds(problem, bound)[0])
    available = _format_number(bound, to_rational(core.message_values[0]))
    cluster_name = problem.names[core.subject_nodes[0]]
    return (
        f"`{cluster_name}` requires {required} ({limit_locations}), but excluding "
        f"{format_count(excluded_row_count, 'row')} from it ({pair_locations}) leaves only {available}"
    )


def _format_overload_headline(job: Job, core: Core, pair_locations: str, limit_locations: str) -> str:
    problem = job.problem
    (bound,) = core.bounds
    rows = list(core.subject_nodes)
    row_ids = [job.row_ids.get_id(row) for row in rows[: _MAX_SHOWN_ROWS + 1]]
    is_row_count = bound.kind in _ROW_COUNT_KINDS
    _, capacity = compute_loosest_bounds(problem, bound)
    capacity_text = _format_quantity(bound, capacity) if is_row_count else _format_number(bound, capacity)
    scope = "every cluster" if bound.cluster is None else f"`{problem.names[bound.cluster]}`"
    limit_clause = f"but {scope} is limited to {capacity_text} ({limit_locations})"

    if not len(core.hard_pairs):
        if bound.kind == "size":
            return f"no cluster may be empty, {limit_clause}"
        first_quantity = _format_quantity(bound, bound.measure_rows(np.array(rows[:1])))
        headline = f"`{row_ids[0]}` alone has {first_quantity}, {limit_clause}"
        if len(rows) > 1:
            verb = "exceeds" if len(rows) == 2 else "exceed"
            headline += f"; {format_count(len(rows) - 1, 'other row')} also {verb} the limit"
            if problem.max_outliers:
                headline += f", and `outliers` allows only {problem.max_outliers:,}"
        return headline

    subject = format_name_list(row_ids) if len(rows) <= _MAX_SHOWN_ROWS else f"these {len(rows):,} rows"
    requirement = "must be in one cluster" if bound.cluster is None else f"must be in {scope}"
    headline = f"{subject} {requirement} ({pair_locations})"
    if not is_row_count:
        verb = "has" if len(rows) == 1 else "have"
        headline += f" and {verb} {_format_quantity(bound, bound.measure_rows(np.array(rows)))}"
    return f"{headline}, {limit_clause}"


def _format_total_headline(problem: Problem, core: Core, cluster_count_text: str, limit_locations: str) -> str:
    bound = core.bounds[0]
    message_value, sign = core.message_values
    total_bound = to_rational(message_value)
    total = bound.measure_rows(np.arange(problem.n_rows))
    total_bound_text = _format_number(bound, total_bound, total)
    outliers_text = f", even with {format_count(problem.max_outliers, 'outlier')}" if problem.max_outliers else ""
    if bound.kind in _ROW_COUNT_KINDS:
        total_clause = f"there are {_format_quantity(bound, total)}"
    else:
        total_clause = f"all rows together have {_format_quantity(bound, total, reference=total_bound)}"

    if bound.denominators is not None:
        direction = "above" if sign > 0 else "below"
        limit_clause = f"no cluster may be {direction} {total_bound_text}"
    elif sign > 0:
        limit_clause = f"the capacity of {cluster_count_text} is {total_bound_text}"
    else:
        cluster_names = [problem.names[limit.cluster] for limit in core.bounds if limit.cluster is not None]
        subject = format_name_list(cluster_names) if len(cluster_names) == len(core.bounds) else cluster_count_text
        return f"{total_clause}, but {subject} would need at least {total_bound_text} ({limit_locations})"
    return f"{total_clause}, but {limit_clause} ({limit_locations}){outliers_text}"


def _format_number(bound: Limit, value: Rational, reference: Rational = math.inf) -> str:
    """Format `value` with enough digits to distinguish it from the limit's bound and from `reference`."""
    ratio_digit_count = 6 if bound.kind == "share" else 7
    digit_count = 10 if bound.denominators is None else ratio_digit_count
    return bound.format_amount(value, digit_count, reference)


def _format_quantity(bound: Limit, value: Rational, qualifier: str = "", reference: Rational = math.inf) -> str:
    """Format `value` with the quantity that `bound` limits, as in "at least 3 rows" or "a `sum(kg)` of 800"."""
    if bound.kind in _ROW_COUNT_KINDS:
        return f"{qualifier}{_format_number(bound, value)} {'row' if value == 1 else 'rows'}"
    return f"a `{bound.subject}` of {qualifier}{_format_number(bound, value, reference)}"


def _format_locations(facts: Sequence[Fact]) -> str:
    """Return the first few distinct source locations of `facts`, and the number of omitted ones."""
    spans = sorted((fact.place for fact in facts), key=lambda span: (span.file, span.line or 0))
    locations = list(dict.fromkeys(map(str, spans)))
    omitted_count = len(locations) - _MAX_SHOWN_LOCATIONS
    suffix = f" and {format_count(omitted_count, 'more line')}" if omitted_count > 0 else ""
    return ", ".join(locations[:_MAX_SHOWN_LOCATIONS]) + suffix
