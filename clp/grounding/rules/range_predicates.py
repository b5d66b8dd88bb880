"""Candidate pruning by the bands, overlaps, boxes and radii that comparisons imply for a newly bound variable.

A bound may be loose, and is widened to cover rounding errors, because each candidate is then tested exactly.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clp.grounding.rules.candidate_pairs import (
    CandidatePairs,
    JoinKeys,
    pair_by_keys,
    pair_overlapping_intervals,
    pair_within_radius,
)
from clp.grounding.rules.conditions import ComparisonPredicate
from clp.grounding.rules.terms import ArithmeticTerm, Bindings, DistanceTerm, RowMetric, Term, Variable, VectorTerm
from clp.numerics.array_types import Float64Array

Summands = list[tuple[float, Term]]  # (coefficient, term) pairs; as an inequality, their sum is at most 0

SMALL_CANDIDATES_PER_ITEM_THRESHOLD = 16  # up to this many candidates per item, testing is faster than pruning
_THRESHOLD_TOLERANCE = 1e-14
_MAX_BOUNDS = 8
_SAMPLE_SIZE = 4096
_MAX_TREE_DIMENSIONS = 8  # in more dimensions a k-d tree visits far more points than it returns
_SIGNS_BY_OPERATOR = {"<": [1], "<=": [1], ">": [-1], ">=": [-1], "=": [1, -1], "!=": []}


@dataclass(frozen=True, slots=True, eq=False)
class _Bound:
    """The inequality `values[v] <= thresholds[b]` between a value v of the new variable and a binding b."""

    values: Float64Array
    thresholds: Float64Array


def select_candidate_pairs(
    keys: JoinKeys, comparisons: Sequence[ComparisonPredicate], bindings: Bindings, new_variable: Variable
) -> CandidatePairs:
    """Return a small superset of the pairs that have equal `keys` and satisfy `comparisons`.

    Each pair is an index into `bindings` and a value of `new_variable`.
    """
    best = pair_by_keys(keys)
    target_count = SMALL_CANDIDATES_PER_ITEM_THRESHOLD * (bindings.count + new_variable.size)
    if best.count > target_count:
        for candidates in _iterate_candidate_sets(keys, comparisons, bindings, new_variable):
            best = min(best, candidates, key=lambda option: option.count)
            if best.count <= target_count:
                break
    return best


def _iterate_candidate_sets(
    keys: JoinKeys, comparisons: Sequence[ComparisonPredicate], bindings: Bindings, new_variable: Variable
) -> Iterator[CandidatePairs]:
    """Yield the candidates of each applicable index: radius searches, an interval overlap, and a box search."""
    bounds: list[_Bound] = []
    for summands in itertools.chain.from_iterable(map(_list_inequalities, comparisons)):
        separable = [(factor, term) for factor, term in summands if not _is_coupled(term, new_variable)]
        coupled = [(factor, term) for factor, term in summands if _is_coupled(term, new_variable)]
        if not coupled:
            bounds.append(_build_bound(separable, bindings, new_variable))
        if not all(factor > 0 and _is_magnitude(term) for factor, term in coupled):
            continue
        for factor, term in coupled:  # magnitudes are non-negative, so the inequality holds for each one alone
            if isinstance(term, DistanceTerm) and term.metric.is_bounded_by_euclidean:
                bound = _build_bound(separable, bindings, new_variable)
                slack = np.fmax.reduce(bound.thresholds, initial=-np.inf) - np.fmin.reduce(bound.values, initial=np.inf)
                (bound_variable,) = (variable for variable in term.variables if variable is not new_variable)
                yield _find_radius_candidates(keys, term.metric, bindings, bound_variable, max(slack / factor, 0))
            elif isinstance(term, ArithmeticTerm):
                branches = [_expand_summands(term.operands[0], sign * factor) for sign in (1, -1)]
                if not any(_is_coupled(inner_term, new_variable) for _, inner_term in branches[0]):
                    bounds += [_build_bound(branch + separable, bindings, new_variable) for branch in branches]
    if bounds := bounds[:_MAX_BOUNDS]:
        yield _select_best_overlap(keys, bounds)
    bands = [
        (upper, lower)
        for upper, lower in itertools.combinations(bounds, 2)
        if np.array_equal(upper.values, -lower.values, equal_nan=True)
    ]
    if len(bands) > 1:
        yield _find_box_candidates(keys, bands)


def _list_inequalities(comparison: ComparisonPredicate) -> list[Summands]:
    """Return the non-strict inequalities that `comparison` implies."""
    return [
        _expand_summands(comparison.left, sign) + _expand_summands(comparison.right, -sign)
        for sign in _SIGNS_BY_OPERATOR[comparison.operator]
    ]


def _expand_summands(term: Term, factor: float) -> Summands:
    """Return `factor * term` as a linear combination, expanding sums and constant factors and divisors."""
    if isinstance(term, ArithmeticTerm) and term.operator != "abs":
        left, right = term.operands
        if term.operator in "+-":
            return _expand_summands(left, factor) + _expand_summands(right, factor if term.operator == "+" else -factor)
        is_product = term.operator == "*"
        for scale, operand in ((right, left), (left, right)) if is_product else ((right, left),):
            if isinstance(scale, VectorTerm) and scale.variable is None and scale.numbers[0] != 0:
                return _expand_summands(operand, factor * scale.numbers[0] ** (1 if is_product else -1))
    return [(factor, term)]


def _is_coupled(term: Term, new_variable: Variable) -> bool:
    """Return whether `term` depends on both `new_variable` and another variable."""
    return new_variable in term.variables and len(term.variables) > 1


def _is_magnitude(term: Term) -> bool:
    return isinstance(term, DistanceTerm) or (isinstance(term, ArithmeticTerm) and term.operator == "abs")


def _build_bound(summands: Summands, bindings: Bindings, new_variable: Variable) -> _Bound:
    """Return the inequality `summands`, which has no coupled term, with `new_variable` isolated on the left."""
    domain = Bindings.from_domain(new_variable)
    addends = [factor * term.evaluate_bindings(domain) for factor, term in summands if new_variable in term.variables]
    thresholds = np.zeros(bindings.count)
    for factor, term in summands:
        if new_variable not in term.variables:
            offsets = factor * term.evaluate_bindings(bindings)
            thresholds += _THRESHOLD_TOLERANCE * np.abs(offsets) - offsets
    if len(addends) > 1:  # with cancellation, the rounding error scales with the addends and not with their sum
        thresholds += _THRESHOLD_TOLERANCE * sum(np.fmax.reduce(np.abs(addend), initial=0) for addend in addends)
    return _Bound(sum(addends, np.zeros(new_variable.size)), thresholds)


def _select_best_overlap(keys: JoinKeys, bounds: list[_Bound]) -> CandidatePairs:
    """Return the candidates of the one or two `bounds` that are most selective on a random sample.

    Any two bounds state that two intervals intersect. In a band, the intervals of the new variable are points.
    """
    options = [*itertools.combinations(bounds, 2), *((bound, None) for bound in bounds)]
    rng = np.random.default_rng(0)
    left_sample = rng.integers(len(keys.left), size=min(len(keys.left), _SAMPLE_SIZE))
    right_sample = rng.integers(len(keys.right), size=min(len(keys.right), _SAMPLE_SIZE))
    # A sample has too few equal keys to estimate from, so all non-missing keys are treated as equal.
    sample_keys = JoinKeys(np.minimum(keys.left[left_sample], 0), np.minimum(keys.right[right_sample], 0), 1)

    def count_sample_candidates(option: tuple[_Bound, _Bound | None]) -> int:
        sample_bounds = (_Bound(bound.values[right_sample], bound.thresholds[left_sample]) for bound in option if bound)
        return _find_overlap_candidates(sample_keys, *sample_bounds).count

    return _find_overlap_candidates(keys, *min(options, key=count_sample_candidates))


def _find_overlap_candidates(keys: JoinKeys, upper: _Bound, lower: _Bound | None = None) -> CandidatePairs:
    if lower is None:
        half_lines = (np.full(len(upper.thresholds), -np.inf), upper.thresholds)
        return pair_overlapping_intervals(keys, half_lines, (upper.values, upper.values))
    return pair_overlapping_intervals(keys, (-lower.thresholds, upper.thresholds), (upper.values, -lower.values))


def _find_box_candidates(keys: JoinKeys, bands: list[tuple[_Bound, _Bound]]) -> CandidatePairs:
    """Return a superset of the pairs within all `bands`, by a Chebyshev radius search with one axis per band."""
    centers = []
    points = []
    for upper, lower in bands:
        origin = np.fmin.reduce(upper.values, initial=np.inf)
        extent = np.fmax.reduce(upper.values - origin, initial=0)
        half_width = max(np.fmax.reduce(upper.thresholds + lower.thresholds, initial=0) / 2, 1e-9 * extent) or 1.0
        centers.append((((upper.thresholds - lower.thresholds) / 2 - origin) / half_width).clip(-1e10, 1e10))
        points.append((upper.values - origin) / half_width)
    return pair_within_radius(keys, np.column_stack(centers), np.column_stack(points), 1 + 1e-5, np.inf)


def _find_radius_candidates(
    keys: JoinKeys, metric: RowMetric, bindings: Bindings, bound_variable: Variable, radius: float
) -> CandidatePairs:
    """Return a superset of the pairs of a binding and a row within `radius` of the binding's `bound_variable`."""
    points = metric.points
    if points.shape[1] > _MAX_TREE_DIMENSIONS:  # an orthogonal projection never increases a distance
        sample = points[:: -(-len(points) // 512)].astype(np.float64)
        axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:_MAX_TREE_DIMENSIONS]
        points = np.concatenate([chunk @ axes.T for chunk in np.array_split(points, len(points) // 4096 + 1)])
    points = np.asarray(points, np.float64)
    extent = float(max(np.fmax.reduce(metric.points, None, initial=0), -np.fmin.reduce(metric.points, None, initial=0)))
    radius = min(radius, 4 * extent * metric.points.shape[1])
    padded_radius = radius + 1e-9 * (radius + extent or 1)
    return pair_within_radius(keys, points[bindings[bound_variable]], points, padded_radius, 2)
