"""Join execution: the bindings that satisfy a conjunction, greedily taking the step with the fewest candidates."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from clp.grounding.rules import size_limits
from clp.grounding.rules.candidate_pairs import CandidatePairs, JoinKeys, pair_by_keys
from clp.grounding.rules.conditions import (
    ComparisonPredicate,
    Conjunction,
    Disjunction,
    FilterPredicate,
    KeyPredicate,
    NotExistsPredicate,
    Predicate,
    RelationPredicate,
    build_value_mask,
    compute_filter_mask,
)
from clp.grounding.rules.equi_join import EquiJoin
from clp.grounding.rules.join_keys import combine_keys, concatenate_bindings, deduplicate_bindings
from clp.grounding.rules.range_predicates import select_candidate_pairs
from clp.grounding.rules.terms import Bindings, Variable, collect_variables, estimate_string_cost
from clp.numerics.array_types import BoolArray
from clp.runtime.active_context import check_deadline


@dataclass(frozen=True, slots=True, eq=False)
class _JoinStep:
    """One extension of the current bindings with new variables."""

    candidates: CandidatePairs  # pairs of a current binding and one of `new_bindings`
    new_bindings: Bindings
    implied_predicates: Sequence[Predicate]  # satisfied by every candidate


def join_predicates(
    predicates: Conjunction, output_variables: Sequence[Variable], initial_bindings: Bindings | None = None
) -> Bindings:
    """Return the distinct values of `output_variables` for which `predicates` are satisfiable.

    Only extensions of `initial_bindings` count. Raises `RuleSizeError` if a step exceeds a size limit.
    """
    bindings = initial_bindings or Bindings()
    pending = list(predicates)
    if bindings.values:
        ready = [predicate for predicate in pending if bindings.values.keys() >= {*predicate.variables}]
        bindings = _filter_bindings(ready, bindings)
        pending = [predicate for predicate in pending if predicate not in ready]
    while bindings.count:
        live_variables = _list_live_variables(output_variables, pending)
        unbound = [variable for variable in live_variables if variable not in bindings.values]
        if not unbound:
            break
        check_deadline(bindings.count)
        step = _select_best_step(pending, bindings, unbound)
        bound = {*bindings.values, *step.new_bindings.values}
        ready = [
            predicate
            for predicate in pending
            if bound >= {*predicate.variables} and predicate not in step.implied_predicates
        ]
        pending = [predicate for predicate in pending if not bound >= {*predicate.variables}]
        projection = [variable for variable in _list_live_variables(output_variables, pending) if variable in bound]
        bindings = _execute_step(step, bindings, ready, projection)
    values = {
        variable: bindings[variable] if bindings.count else np.empty(0, np.int32) for variable in output_variables
    }
    result = Bindings(bindings.count, values)
    return deduplicate_bindings(result) if len(bindings.values) > len(output_variables) else result


def evaluate_disjunction(disjunction: Disjunction, bindings: Bindings) -> BoolArray:
    """Return whether each of `bindings` satisfies `disjunction`, shape (bindings.count,)."""
    index_variable = Variable("index", bindings.count)
    indexed_bindings = Bindings(bindings.count, {**bindings.values, index_variable: np.arange(bindings.count)})
    mask = np.zeros(bindings.count, np.bool_)
    for predicates in disjunction:
        mask[join_predicates(predicates, [index_variable], indexed_bindings)[index_variable]] = True
    return mask


def find_matching_values(disjunction: Disjunction, variable: Variable) -> BoolArray:
    """Return whether each value of `variable` satisfies `disjunction`, shape (variable.size,)."""
    mask = np.zeros(variable.size, np.bool_)
    for predicates in disjunction:
        if (filters := simplify_conjunction(predicates, [variable])) is not None:
            mask |= compute_filter_mask(variable, filters)
    return mask


def simplify_conjunction(predicates: Conjunction, output_variables: Collection[Variable]) -> Conjunction | None:
    """Eliminate existential variables by semi-joins. Returns None if `predicates` are found to be unsatisfiable.

    A group of variables, other than `output_variables`, that is adjacent to one other variable becomes a filter on it.
    """
    while True:
        existentials = [variable for variable in collect_variables(predicates) if variable not in output_variables]
        singletons = [[variable] for variable in existentials]
        for group in [*singletons, *find_variable_components(predicates, existentials)]:
            incident = tuple(
                predicate for predicate in predicates if any(variable in group for variable in predicate.variables)
            )
            neighbors = [variable for variable in collect_variables(incident) if variable not in group]
            if len(neighbors) <= 1:
                break
        else:
            return predicates
        predicates = tuple(predicate for predicate in predicates if predicate not in incident)
        if neighbors:
            (neighbor,) = neighbors
            filters = tuple(
                predicate
                for predicate in predicates
                if isinstance(predicate, FilterPredicate) and predicate.variable is neighbor
            )
            predicates += (FilterPredicate(neighbor, _compute_semi_join_mask(incident + filters, neighbor, group[0])),)
        elif not join_predicates(incident, []).count:
            return None


def find_variable_components(predicates: Conjunction, variables: Sequence[Variable]) -> list[list[Variable]]:
    """Return the connected components of `variables`, where two are adjacent if one of `predicates` has both."""
    components = [[variable] for variable in variables]
    for predicate in predicates:
        incident = [
            component for component in components if any(variable in component for variable in predicate.variables)
        ]
        if incident:
            components = [component for component in components if component not in incident]
            components.append([variable for component in incident for variable in component])
    return components


def _list_live_variables(output_variables: Sequence[Variable], pending: list[Predicate]) -> list[Variable]:
    return list(dict.fromkeys((*output_variables, *collect_variables(pending))))


def _compute_semi_join_mask(predicates: Conjunction, variable: Variable, other: Variable) -> BoolArray:
    """Return the mask of the values of `variable` for which `predicates` are satisfiable."""
    equi_join = EquiJoin.from_conjunction(predicates, variable, other)
    if equi_join is None:
        return build_value_mask(variable, join_predicates(predicates, [variable])[variable])
    matched_values = [left_items for left_items, _ in equi_join.iterate_matches()]
    return build_value_mask(variable, np.concatenate([np.empty(0, np.int64), *matched_values]))


def _select_best_step(pending: list[Predicate], bindings: Bindings, unbound: list[Variable]) -> _JoinStep:
    """Return the step with the fewest candidates, preferring those that a predicate connects to `bindings`."""
    bound = bindings.values.keys()
    relations = [
        predicate for predicate in pending if isinstance(predicate, RelationPredicate) and predicate.is_positive
    ]
    adjacent_relations = [relation for relation in relations if bound & {*relation.variables}]
    comparisons = [predicate for predicate in pending if isinstance(predicate, KeyPredicate | ComparisonPredicate)]
    adjacent_variables = [
        variable
        for variable in unbound
        if any({*comparison.variables} - bound == {variable} for comparison in comparisons)
    ]
    if adjacent_relations or adjacent_variables:
        relations = adjacent_relations
        unbound = adjacent_variables
    steps = [_plan_relation_step(relation, pending, bindings) for relation in relations]
    steps += [_plan_variable_step(variable, pending, bindings) for variable in unbound]
    return min(steps, key=lambda step: step.candidates.count)


def _plan_relation_step(relation: RelationPredicate, pending: list[Predicate], bindings: Bindings) -> _JoinStep:
    """Return the step that joins `bindings` with the tuples of `relation` on their common variables."""
    local_predicates = [
        predicate
        for predicate in pending
        if predicate is not relation and {*predicate.variables} <= {*relation.variables}
    ]
    tuples = _filter_bindings(local_predicates, relation.tuples)
    key_pairs = [
        (bindings[variable], tuples[variable]) for variable in relation.variables if variable in bindings.values
    ]
    keys = JoinKeys(*combine_keys(key_pairs, np.ones(bindings.count, np.bool_), np.ones(tuples.count, np.bool_)))
    new_values = {variable: values for variable, values in tuples.values.items() if variable not in bindings.values}
    return _JoinStep(pair_by_keys(keys), Bindings(tuples.count, new_values), [relation, *local_predicates])


def _plan_variable_step(new_variable: Variable, pending: list[Predicate], bindings: Bindings) -> _JoinStep:
    """Return the step that joins `bindings` with the domain of `new_variable`."""
    ready = [predicate for predicate in pending if {*predicate.variables} - bindings.values.keys() == {new_variable}]
    implied_predicates: list[Predicate] = []
    key_pairs = []
    for predicate in ready:
        if isinstance(predicate, FilterPredicate):
            implied_predicates.append(predicate)
        elif isinstance(predicate, KeyPredicate) and predicate.is_equality:
            implied_predicates.append(predicate)
            (bound_variable,) = (variable for variable in predicate.variables if variable is not new_variable)
            bound_keys, new_keys = predicate.get_oriented_keys(bound_variable)
            key_pairs.append((bound_keys.take(bindings[bound_variable]), new_keys))
    domain_mask = compute_filter_mask(new_variable, ready)
    keys = JoinKeys(*combine_keys(key_pairs, np.ones(bindings.count, np.bool_), domain_mask))
    comparisons = [predicate for predicate in ready if isinstance(predicate, ComparisonPredicate)]
    candidates = select_candidate_pairs(keys, comparisons, bindings, new_variable)
    return _JoinStep(candidates, Bindings.from_domain(new_variable), implied_predicates)


def _execute_step(
    step: _JoinStep, bindings: Bindings, predicates: list[Predicate], projection: list[Variable]
) -> Bindings:
    """Filter the candidates of `step` by `predicates` in batches, and return the distinct values of `projection`."""
    candidates = step.candidates
    new_bindings = step.new_bindings
    string_cost = sum(map(_estimate_string_cost, predicates))
    max_candidates = size_limits.MAX_STRING_COMPARISONS // string_cost if string_cost else size_limits.MAX_CANDIDATES
    if candidates.count > max_candidates:
        raise size_limits.RuleSizeError("candidates", candidates.count, max_candidates)
    can_have_duplicates = len(projection) < len(bindings.values) + len(new_bindings.values)
    if not (bindings.values or predicates or can_have_duplicates) and candidates.count == new_bindings.count:
        return new_bindings
    # A pair may occur in both orders.
    max_binding_count = 2 * size_limits.MAX_PAIRS + max(bindings.count, new_bindings.count)
    chunks = [Bindings(0, dict.fromkeys(projection, np.empty(0, np.int32)))]  # the first chunk is deduplicated
    binding_count = 0
    for left_indices, right_indices in candidates.iterate_batches():
        check_deadline(len(left_indices))
        values = {**bindings.select_bindings(left_indices).values, **new_bindings.select_bindings(right_indices).values}
        batch = _filter_bindings(predicates, Bindings(len(left_indices), values))
        chunks.append(Bindings(batch.count, {variable: batch[variable].astype(np.int32) for variable in projection}))
        binding_count += batch.count
        if can_have_duplicates and binding_count > 1.5 * chunks[0].count + 64 * size_limits.CANDIDATE_BATCH_SIZE:
            chunks = [deduplicate_bindings(concatenate_bindings(chunks))]
            binding_count = chunks[0].count
        min_distinct_count = chunks[0].count if can_have_duplicates else binding_count
        if min_distinct_count > max_binding_count:
            raise size_limits.RuleSizeError("pairs", candidates.count, size_limits.MAX_PAIRS)
    result = concatenate_bindings(chunks)
    return deduplicate_bindings(result) if can_have_duplicates else result


def _filter_bindings(predicates: list[Predicate], bindings: Bindings) -> Bindings:
    """Return the `bindings` that satisfy all `predicates`, evaluating the expensive ones last."""
    for predicate in sorted(predicates, key=_is_expensive):
        if isinstance(predicate, NotExistsPredicate):
            free_values = {variable: bindings[variable] for variable in predicate.variables}
            mask = ~evaluate_disjunction(predicate.disjunction, Bindings(bindings.count, free_values))
        else:
            mask = predicate.evaluate_bindings(bindings)
        if not mask.all():
            bindings = bindings.select_bindings(np.flatnonzero(mask))
    return bindings


def _is_expensive(predicate: Predicate) -> bool:
    return isinstance(predicate, RelationPredicate | NotExistsPredicate) or _estimate_string_cost(predicate) > 0


def _estimate_string_cost(predicate: Predicate) -> int:
    if not isinstance(predicate, ComparisonPredicate):
        return 0
    return estimate_string_cost(predicate.left) + estimate_string_cost(predicate.right)
