"""Planning of a pair rule: implicit sets of rows where possible, and explicit pairs otherwise."""

from dataclasses import dataclass

import numpy as np

from clp.grounding.rules import size_limits
from clp.grounding.rules.conditions import Conjunction, Disjunction
from clp.grounding.rules.equi_join import EquiJoin
from clp.grounding.rules.existential_join import ExistentialJoin
from clp.grounding.rules.join import evaluate_disjunction, join_predicates, simplify_conjunction
from clp.grounding.rules.signed_sets import build_signed_sets, group_rows_by_key
from clp.grounding.rules.symmetry import break_symmetry
from clp.grounding.rules.terms import Bindings, Variable
from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.active_context import check_deadline


@dataclass(frozen=True, slots=True, eq=False)
class PairPlan:
    """The pairs that a rule matches, as signed sets of rows and as explicit pairs. No pair is in both."""

    sets: RaggedArray
    signs: Int32Array  # (sets,), each 1 or -1
    has_overlapping_sets: bool  # whether all signs are 1 and a pair may be in several sets
    equi_joins: list[EquiJoin]  # the joins that the sets represent; empty if some come from an existential join
    explicit_pairs: Int32Array  # (pairs, 2), sorted, the smaller row first


def plan_pairs(disjunction: Disjunction, x: Variable, y: Variable, is_hard: bool) -> PairPlan:
    """Return the unordered pairs of distinct rows `x` and `y` that satisfy `disjunction`.

    Sets may overlap only if `is_hard`, where a repeated pair has no effect. Raises `RuleSizeError` if too many pairs
    must be enumerated.
    """
    equi_joins: dict[Conjunction, EquiJoin] = {}
    clique_sets: dict[Conjunction, RaggedArray] = {}
    explicit_disjuncts: Disjunction = []
    for disjunct in disjunction:
        if (predicates := simplify_conjunction(disjunct, (x, y))) is None:
            continue
        if existential_join := ExistentialJoin.from_conjunction(predicates, x, y):
            predicates = existential_join.to_conjunction()
        if equi_join := EquiJoin.from_conjunction(predicates, x, y):
            equi_joins[predicates] = equi_join
        elif is_hard and existential_join and (cliques := existential_join.build_cliques()) is not None:
            clique_sets[predicates] = cliques
        else:
            explicit_disjuncts.append(predicates)

    if all(join.is_equivalence for join in equi_joins.values()) and (is_hard or len(equi_joins) <= 1):
        has_overlapping_sets = len(equi_joins) > 1 or bool(clique_sets)
        set_arrays = [group_rows_by_key(join.left_keys, join.key_count) for join in equi_joins.values()]
        set_arrays += clique_sets.values()
        sets = set_arrays[0] if len(set_arrays) == 1 else RaggedArray.from_parts(set_arrays)
        signs = np.ones(len(sets), np.int32)
    else:
        has_overlapping_sets = False
        explicit_disjuncts += clique_sets
        clique_sets = {}
        signed_sets = build_signed_sets(list(equi_joins.values()), x.size)
        if signed_sets is None:
            explicit_disjuncts += equi_joins
            equi_joins = {}
        sets, signs = signed_sets or (RaggedArray.from_arrays([]), np.empty(0, np.int32))
    explicit_pairs = _list_pairs(explicit_disjuncts, [*equi_joins, *clique_sets], x, y)
    return PairPlan(sets, signs, has_overlapping_sets, [] if clique_sets else list(equi_joins.values()), explicit_pairs)


def list_matching_pairs(disjunction: Disjunction, x: Variable, y: Variable) -> Int32Array:
    """Return every pair of `plan_pairs` explicitly: sorted, the smaller row first. May raise `RuleSizeError`."""
    conjunctions = (simplify_conjunction(disjunct, (x, y)) for disjunct in disjunction)
    return _list_pairs([predicates for predicates in conjunctions if predicates is not None], [], x, y)


def _list_pairs(disjunction: Disjunction, exclusion: Disjunction, x: Variable, y: Variable) -> Int32Array:
    """Return the sorted pairs that satisfy `disjunction` in some order and `exclusion` in neither, shape (pairs, 2)."""
    if not disjunction:
        return np.empty((0, 2), np.int32)
    codes = np.empty(0, np.int64)
    for predicates in disjunction:
        matches = join_predicates(break_symmetry(predicates, x, y), [x, y])
        codes = np.concatenate([codes, np.empty(matches.count, np.int64)])
        new_codes = codes[len(codes) - matches.count :]
        _encode_pairs(np.asarray(matches[x], np.int32), np.asarray(matches[y], np.int32), new_codes)
        del matches  # lowers peak memory
        check_deadline(len(codes))
        codes.sort()
        codes = codes[: _deduplicate_codes(codes)]
        if len(codes) > size_limits.MAX_PAIRS:
            raise size_limits.RuleSizeError("pairs", len(codes), size_limits.MAX_PAIRS)
    check_deadline(len(codes))
    pairs = np.empty((len(codes), 2), np.int32)
    pairs[:, 1] = codes  # truncates to the low 32 bits
    pairs[:, 0] = np.right_shift(codes, 32, out=codes)
    if not exclusion:
        return pairs
    forward = Bindings(len(pairs), {x: pairs[:, 0], y: pairs[:, 1]})
    backward = Bindings(len(pairs), {y: pairs[:, 0], x: pairs[:, 1]})
    return pairs[~evaluate_disjunction(exclusion, forward) & ~evaluate_disjunction(exclusion, backward)]


@jit_kernel
def _encode_pairs(first: Int32Array, second: Int32Array, codes: Int64Array) -> None:
    """Write each pair to `codes` as one integer that sorts by its smaller row, or -1 for a self-pair."""
    for pair in range(len(codes)):
        low, high = min(first[pair], second[pair]), max(first[pair], second[pair])
        codes[pair] = np.int64(low) << 32 | high if low < high else -1


@jit_kernel
def _deduplicate_codes(codes: Int64Array) -> int:
    """Move the distinct values of the sorted `codes`, except -1, to the front, and return their count."""
    distinct_count = 0
    previous_code = -1
    for code in codes:
        if code != previous_code:
            codes[distinct_count] = code
            distinct_count += 1
            previous_code = code
    return distinct_count
