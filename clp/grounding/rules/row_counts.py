"""Grounding of `for each`: sets of rows where the condition allows it, and otherwise one formula per pair."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clp.grounding.rules import size_limits
from clp.grounding.rules.candidate_pairs import JoinKeys, pair_by_keys
from clp.grounding.rules.conditions import (
    Disjunction,
    FilterPredicate,
    KeyPredicate,
    build_row_inequality,
    build_value_mask,
    has_cluster_predicate,
)
from clp.grounding.rules.equi_join import EquiJoin
from clp.grounding.rules.join import find_matching_values, simplify_conjunction
from clp.grounding.rules.literal_joins import (
    Matches,
    build_formulas,
    factorize_rows,
    iterate_matches,
    split_conjunction,
    stack_rows,
)
from clp.grounding.rules.terms import Variable
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.literal_counts import NO_SET, LiteralCounts
from clp.runtime.active_context import check_deadline


class RowCount(NamedTuple):
    """`for each subject if condition: count(y if body)`, in which `x` stands for the subject within `body`."""

    subject: Variable
    condition: Disjunction
    x: Variable
    y: Variable
    body: Disjunction


def build_row_counts(rule: RowCount, bounds: tuple[float, float], statement: int, weight: float) -> LiteralCounts:
    """Return one count within `bounds` for each row that can satisfy the condition of `rule`."""
    guards = []
    if has_cluster_predicate(rule.condition):
        guards = list(iterate_matches(rule.condition, [rule.subject]))
        subject_mask = build_value_mask(rule.subject, stack_rows(guards, [rule.subject])[:, 0])
    else:
        subject_mask = find_matching_values(rule.condition, rule.subject)
    subjects = np.flatnonzero(subject_mask).astype(np.int32)
    counts = LiteralCounts(
        statement=statement,
        weight=weight,
        subjects=subjects[:, None],
        lower_bounds=np.full(len(subjects), bounds[0]),
        upper_bounds=np.full(len(subjects), bounds[1]),
        set_of_count=np.full(len(subjects), NO_SET, np.int32),
    )
    set_counts = None if guards else _build_set_counts(rule, counts)
    return set_counts or _build_formula_counts(rule, counts, subject_mask, guards)


def _build_formula_counts(
    rule: RowCount, counts: LiteralCounts, subject_mask: BoolArray, guards: list[Matches]
) -> LiteralCounts:
    """Return `counts` with one formula per matching pair of rows, followed by the guards."""
    x, y = rule.x, rule.y
    restrictions = (FilterPredicate(x, subject_mask), build_row_inequality(x, y))
    matches = list(iterate_matches([(*conjunction, *restrictions) for conjunction in rule.body], [x, y]))
    pairs, formula_of_conjunction = factorize_rows(stack_rows(matches, [x, y]), x.size)
    count_of_row = np.cumsum(subject_mask, dtype=np.int32) - np.int32(1)
    guard_count = counts.fact_count if guards else 0
    guard_of_conjunction = len(pairs) + count_of_row[stack_rows(guards, [rule.subject])[:, 0]]
    formulas = build_formulas(
        matches + guards,
        np.concatenate([formula_of_conjunction, guard_of_conjunction]),
        np.concatenate([count_of_row[pairs[:, 0]], np.arange(guard_count, dtype=np.int32)]),
        guard_count,
    )
    return replace(counts, formulas=formulas)


def _build_set_counts(rule: RowCount, counts: LiteralCounts) -> LiteralCounts | None:
    """Return `counts` with one set per combination of keys, or None unless the body is such a count.

    Each disjunct must be `same(x, y)`, or each `different(x, y)`, together with filters and comparisons of keys.
    """
    joins, signs = [], set()
    for conjunction in rule.body:
        predicates, literals = split_conjunction(conjunction)
        if len(literals) != 1 or {*literals[0].nodes} != {rule.x, rule.y}:
            return None
        signs.add(literals[0].is_positive)
        predicates = tuple(predicate for predicate in predicates if not _is_row_inequality(predicate, rule))
        if (simplified := simplify_conjunction(predicates, [rule.x, rule.y])) is None:
            continue
        if (join := EquiJoin.from_conjunction(simplified, rule.x, rule.y)) is None:
            return None
        joins.append(join)
    if len(signs) != 1 or not joins:
        return None

    subjects = counts.subjects[:, 0]
    is_member = np.any([_match_rows(join, subjects, subjects) for join in joins], axis=0)
    key_columns = [keys for join in joins for keys in (join.left_keys, *(pair[0] for pair in join.unequal_keys))]
    signatures = np.column_stack([is_member, *(keys[subjects] + 1 for keys in key_columns)])
    distinct_signatures, set_of_count = factorize_rows(signatures, int(signatures.max(initial=0)) + 1)
    representatives = np.empty(len(distinct_signatures), np.int32)
    representatives[set_of_count] = subjects
    counts = replace(counts, set_of_count=set_of_count, sets=_list_members(joins, representatives))
    if signs == {True}:
        return counts
    totals = counts.compute_max_counts()  # the rows in other clusters are this total minus those in the same one
    return replace(counts, lower_bounds=totals - counts.upper_bounds, upper_bounds=totals - counts.lower_bounds)


def _is_row_inequality(predicate: object, rule: RowCount) -> bool:
    """Return whether `predicate` is `x != y`, which every count implies."""
    if not isinstance(predicate, KeyPredicate) or predicate.is_equality or {*predicate.variables} != {rule.x, rule.y}:
        return False
    return all(np.array_equal(keys, np.arange(rule.x.size)) for keys in predicate.keys)


def _match_rows(join: EquiJoin, left_rows: Int32Array, right_rows: Int32Array) -> BoolArray:
    """Return whether `join` holds for each pair of `left_rows` and `right_rows`."""
    mask: BoolArray = (join.left_keys[left_rows] == join.right_keys[right_rows]) & (join.left_keys[left_rows] >= 0)
    for left_keys, right_keys in join.unequal_keys:
        mask &= left_keys[left_rows] != right_keys[right_rows]
    return mask


def _list_members(joins: list[EquiJoin], representatives: Int32Array) -> RaggedArray:
    """Return, for each of the rows `representatives`, the rows that one of `joins` matches it with, ascending."""
    candidates = [
        pair_by_keys(JoinKeys(join.left_keys[representatives], join.right_keys, join.key_count)) for join in joins
    ]
    if (member_count := sum(pairs.count for pairs in candidates)) > size_limits.MAX_LITERALS:
        raise size_limits.RuleSizeError("literals", member_count, size_limits.MAX_LITERALS)
    codes = [np.empty(0, np.int64)]
    for join, pairs in zip(joins, candidates, strict=True):
        for set_indices, rows in pairs.iterate_batches():
            check_deadline(len(rows))
            mask = _match_rows(join, representatives[set_indices], np.asarray(rows, np.int32))
            codes.append(set_indices[mask].astype(np.int64) << 32 | rows[mask])
    sorted_codes = np.sort(np.concatenate(codes))
    distinct_codes = sorted_codes[np.diff(sorted_codes, prepend=-1) > 0]
    sizes = np.bincount(distinct_codes >> 32, minlength=len(representatives))
    return RaggedArray.from_sizes(sizes, distinct_codes & 0xFFFFFFFF)
