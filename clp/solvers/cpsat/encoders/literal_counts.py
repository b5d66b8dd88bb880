"""The CP-SAT encoder for rules over the clustering."""

import numpy as np

from clp.numerics.array_types import Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.rationals import to_rational
from clp.problem.literal_counts import NO_SET, Formulas, LiteralCounts
from clp.solvers.cpsat.assignment import AssignmentModel
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder


def encode_literal_counts(constraint: LiteralCounts, encoder: ConstraintEncoder) -> None:
    formulas = constraint.formulas
    encoder.model.reserve_constraints(constraint.fact_count + len(formulas.nodes))
    literals = _add_formula_literals(formulas, encoder)
    formulas_of_count = RaggedArray.from_keys(formulas.count_of_formula, constraint.fact_count)
    for count in np.flatnonzero(constraint.set_of_count == NO_SET).tolist():
        indices = formulas_of_count[count]
        terms, guards = literals[indices[~formulas.is_guard[indices]]], literals[indices[formulas.is_guard[indices]]]
        lower_bound, upper_bound = constraint.lower_bounds[count], constraint.upper_bounds[count]
        if lower_bound == 1 and upper_bound >= len(terms):
            encoder.require_clauses(np.concatenate([terms, ~guards, [~encoder.model.true_literal]]))
        else:
            encoder.bound_sum(terms, 1, to_rational(lower_bound), to_rational(upper_bound), guards)
    _encode_set_counts(constraint, encoder)


def _add_formula_literals(formulas: Formulas, encoder: ConstraintEncoder) -> Int64Array:
    """Return one literal per formula that is true exactly if the formula is."""
    rows, nodes = formulas.nodes.T
    n_rows = encoder.problem.n_rows
    is_label = nodes >= n_rows
    atoms = np.empty(len(rows), np.int64)
    atoms[is_label] = encoder.row_literals[rows[is_label], nodes[is_label] - n_rows]
    atoms[~is_label] = encoder.get_same_literals(rows[~is_label], nodes[~is_label])
    negated_literals = np.where(formulas.is_positive, ~atoms, atoms)
    conjunction_count, formula_count = len(formulas.formula_of_conjunction), len(formulas.count_of_formula)
    conjunctions = ~_add_group_disjunctions(
        encoder.model, negated_literals, formulas.conjunction_of_literal, conjunction_count
    )
    return _add_group_disjunctions(encoder.model, conjunctions, formulas.formula_of_conjunction, formula_count)


def _add_group_disjunctions(
    model: AssignmentModel, literals: Int64Array, group_of_literal: Int32Array, group_count: int
) -> Int64Array:
    """Return one literal per group that is true exactly if one of the group's `literals` is."""
    groups = RaggedArray.from_keys(group_of_literal, group_count)
    sizes = groups.sizes
    results = np.full(group_count, ~model.true_literal, np.int64)
    for size in np.unique(sizes[sizes > 0]):
        members = literals[groups.indices[groups.offsets[:-1][sizes == size, None] + np.arange(size)]]
        results[sizes == size] = members[:, 0] if size == 1 else model.add_or_literals(members)
    return results


def _encode_set_counts(constraint: LiteralCounts, encoder: ConstraintEncoder) -> None:
    """Bound one total per set and cluster, for each subject that is in the cluster."""
    model = encoder.model
    counts_of_set = RaggedArray.from_keys(constraint.set_of_count, len(constraint.sets))
    model.reserve_constraints(len(counts_of_set.indices) * model.k)
    is_member = constraint.find_member_subjects()
    for set_index in np.flatnonzero(counts_of_set.sizes).tolist():
        members, counts = constraint.sets[set_index], counts_of_set[set_index]
        model.reserve_constraints(model.k * (1 + len(members) // 8))
        totals = model.builder.add_variables(np.full(model.k, len(members)))
        terms = np.column_stack([model.builder.resolve_negations(encoder.row_literals[members].T), totals])
        model.builder.add_linear_constraints(terms, np.append(np.ones(len(members), np.int64), -1), 0, 0)
        lower_bound, upper_bound = constraint.lower_bounds[counts[0]], constraint.upper_bounds[counts[0]]
        bounds = [to_rational(bound + is_member[counts[0]]) for bound in (lower_bound, upper_bound)]
        subjects = constraint.subjects[counts, 0]
        for subject_literals in encoder.row_literals[subjects]:
            for total, literal in zip(totals, subject_literals, strict=True):
                encoder.bound_sum([total], 1, bounds[0], bounds[1], [literal])
        if (outlier_excess := max(lower_bound, -upper_bound)) > 0:
            encoder.require_clauses(~encoder.row_outlier_literals[subjects, None], outlier_excess)
