"""Bounded counts of `same` and `label` literals, which every rule over the clustering grounds to."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.global_constraints import GlobalConstraint

NO_SET = -1


def _create_empty_indices() -> Int32Array:
    return np.empty(0, np.int32)


def _create_empty_mask() -> BoolArray:
    return np.empty(0, np.bool_)


@dataclass(frozen=True, slots=True, eq=False)
class Formulas:
    """Boolean formulas in disjunctive normal form. A conjunction without literals is true.

    A positive literal is true if its two nodes are in one cluster. A node is a row, or the anchor `n_rows + c` of the
    cluster `Problem.names[c]`. An outlier is in no cluster.
    """

    count_of_formula: Int32Array = field(default_factory=_create_empty_indices)
    is_guard: BoolArray = field(default_factory=_create_empty_mask)  # per formula; a count has at most one guard
    formula_of_conjunction: Int32Array = field(default_factory=_create_empty_indices)
    conjunction_of_literal: Int32Array = field(default_factory=_create_empty_indices)
    nodes: Int32Array = field(default_factory=lambda: np.empty((0, 2), np.int32))  # (literals, 2), a row first
    is_positive: BoolArray = field(default_factory=_create_empty_mask)  # per literal

    def renumber_anchors(self, new_indices: Int32Array, row_count: int) -> Formulas:
        """Return the formulas with cluster c renumbered to `new_indices[c]`. At -1 it is unused, and holds no row."""
        is_anchor = self.nodes[:, 1] >= row_count
        nodes = self.nodes.copy()
        nodes[is_anchor, 1] = row_count + new_indices[nodes[is_anchor, 1] - row_count]
        is_constant = is_anchor & (nodes[:, 1] < row_count)
        conjunction_mask = np.ones(len(self.formula_of_conjunction), np.bool_)
        conjunction_mask[self.conjunction_of_literal[is_constant & self.is_positive]] = False
        literal_mask = conjunction_mask[self.conjunction_of_literal] & ~is_constant
        return replace(
            self,
            formula_of_conjunction=self.formula_of_conjunction[conjunction_mask],
            conjunction_of_literal=_renumber_indices(self.conjunction_of_literal[literal_mask], conjunction_mask),
            nodes=nodes[literal_mask],
            is_positive=self.is_positive[literal_mask],
        )

    def select_counts(self, count_mask: BoolArray) -> Formulas:
        """Return the formulas of the counts in `count_mask`, with all indices renumbered in order."""
        formula_mask = count_mask[self.count_of_formula]
        conjunction_mask = formula_mask[self.formula_of_conjunction]
        literal_mask = conjunction_mask[self.conjunction_of_literal]
        return Formulas(
            _renumber_indices(self.count_of_formula[formula_mask], count_mask),
            self.is_guard[formula_mask],
            _renumber_indices(self.formula_of_conjunction[conjunction_mask], formula_mask),
            _renumber_indices(self.conjunction_of_literal[literal_mask], conjunction_mask),
            self.nodes[literal_mask],
            self.is_positive[literal_mask],
        )


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class LiteralCounts(GlobalConstraint):
    """Independent counts with bounds. Each unit beyond a bound is one unit of violation.

    A count is the number of its `formulas` that are true, and is exempt if it has a guard that is false. A count with
    a set has no formulas: it is the number of other rows of the set that share a cluster with its subject. The counts
    of one set have equal bounds, and either all of their subjects are in the set or none is.
    """

    subjects: Int32Array  # (counts, rows per count): the rows that each count is about
    lower_bounds: Float64Array  # per count; a whole number or infinite
    upper_bounds: Float64Array
    set_of_count: Int32Array  # an index into `sets`, or `NO_SET`
    sets: RaggedArray = field(default_factory=lambda: RaggedArray.from_arrays([]))  # of rows, each ascending
    formulas: Formulas = field(default_factory=Formulas)

    @property
    def violation_noun(self) -> str:  # type: ignore[override]
        return {1: "row", 2: "pair"}.get(self.subjects.shape[1], "combination")

    @property
    def fact_count(self) -> int:
        return len(self.subjects)

    def select_facts(self, indices: Int64Array) -> Self:
        count_mask = np.zeros(self.fact_count, np.bool_)
        count_mask[indices] = True
        return replace(
            self,
            subjects=self.subjects[indices],
            lower_bounds=self.lower_bounds[indices],
            upper_bounds=self.upper_bounds[indices],
            set_of_count=self.set_of_count[indices],
            formulas=self.formulas.select_counts(count_mask),
        )

    def get_fact_rows(self, index: int) -> tuple[int, ...]:
        return tuple(dict.fromkeys(self.subjects[index].tolist()))

    def find_member_subjects(self) -> BoolArray:
        """Return the mask of the counts whose subject is in their set."""
        set_keys = self.sets.set_indices.astype(np.int64) << 32 | self.sets.indices
        if not len(set_keys):
            return np.zeros(self.fact_count, np.bool_)
        subject_keys = self.set_of_count.astype(np.int64) << 32 | self.subjects[:, 0]
        return set_keys.take(np.searchsorted(set_keys, subject_keys), mode="clip") == subject_keys

    def compute_max_counts(self) -> Int64Array:
        """Return the number of formulas or other rows that each count ranges over."""
        formulas = self.formulas
        formula_counts = np.bincount(formulas.count_of_formula[~formulas.is_guard], minlength=self.fact_count)
        return formula_counts + np.append(self.sets.sizes, 0)[self.set_of_count] - self.find_member_subjects()


def _renumber_indices(indices: Int32Array, mask: BoolArray) -> Int32Array:
    """Return the rank of each of `indices` among the true entries of `mask`."""
    return np.cumsum(mask, dtype=np.int32)[indices] - np.int32(1)
