"""The evaluator for rules over the clustering."""

import numpy as np

from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER
from clp.problem.global_constraints import GlobalViolation
from clp.problem.literal_counts import LiteralCounts


def evaluate_literal_counts(constraint: LiteralCounts, labels: Int32Array, name_count: int) -> GlobalViolation:
    """Evaluate `constraint` on the row `labels`, where the first `name_count` clusters are the named ones."""
    excess = compute_count_excess(constraint, labels, name_count)
    return GlobalViolation(int(np.count_nonzero(excess)), float(excess.sum()))


def compute_count_excess(constraint: LiteralCounts, labels: Int32Array, name_count: int) -> Float64Array:
    """Return the distance of each count of `constraint` from its bounds."""
    formulas = constraint.formulas
    first_labels, second_labels = np.append(labels, np.arange(name_count, dtype=labels.dtype))[formulas.nodes.T]
    is_literal_true = ((first_labels == second_labels) & (first_labels != OUTLIER)) == formulas.is_positive
    is_conjunction_true = np.ones(len(formulas.formula_of_conjunction), np.bool_)
    is_conjunction_true[formulas.conjunction_of_literal[~is_literal_true]] = False
    is_true = np.zeros(len(formulas.count_of_formula), np.bool_)
    is_true[formulas.formula_of_conjunction[is_conjunction_true]] = True

    counts = np.bincount(formulas.count_of_formula[is_true & ~formulas.is_guard], minlength=constraint.fact_count)
    counts += _count_set_members(constraint, labels)
    excess = np.maximum(np.maximum(constraint.lower_bounds - counts, counts - constraint.upper_bounds), 0)
    excess[formulas.count_of_formula[~is_true & formulas.is_guard]] = 0
    return excess


def _count_set_members(constraint: LiteralCounts, labels: Int32Array) -> Int64Array:
    """Return, for each count, the number of other rows of its set that are in the cluster of its subject."""
    sets, stride = constraint.sets, np.int64(labels.max(initial=0)) + 2
    member_cells = np.sort(sets.set_indices * stride + labels[sets.indices] + 1)
    subject_labels = labels[constraint.subjects[:, 0]]
    cells = constraint.set_of_count * stride + subject_labels + 1
    member_counts = np.searchsorted(member_cells, cells, "right") - np.searchsorted(member_cells, cells, "left")
    return np.where(subject_labels == OUTLIER, 0, member_counts - constraint.find_member_subjects())
