"""The rows that the client must hold, and equivalence classes of rows under the `label` rules and the limits."""

from dataclasses import dataclass

import numpy as np

from clp.distributed.resources import Resources
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem

_MAX_CLASSES = 1_024  # approximate; the `label` rules alone may need more
_QUANTILE_SAMPLE_SIZE = 100_000


def find_constrained_rows(problem: Problem) -> BoolArray:
    """Return the mask of rows that occur in a link, a seed or a rule between rows."""
    is_constrained = np.zeros(problem.n_rows, np.bool_)
    is_constrained[problem.links.rows.ravel()] = True
    is_constrained[problem.label_constraints.rows[~_compute_label_rule_mask(problem)]] = True
    for groups in problem.group_constraints:
        is_constrained[groups.sets.indices[np.repeat(groups.sets.sizes > 1, groups.sets.sizes)]] = True
    return is_constrained


def _compute_label_rule_mask(problem: Problem) -> BoolArray:
    """Return the mask of label constraints that come from a `label` rule, as opposed to a seed."""
    is_rule = np.array([statement.kind == "label_rule" for statement in problem.statements], np.bool_)
    return is_rule[problem.label_constraints.statements]


@dataclass(frozen=True, slots=True, eq=False)
class RowClasses:
    """A class is the rows with the same `label` constraints and similar resources, so a cluster prices them alike."""

    class_of_row: Int32Array  # in the smallest type that fits; empty if there is one class
    representatives: Int64Array  # one row per class; the client holds these, so that it detects every contradiction
    label_constraints: LabelConstraints  # of the representatives
    mean_values: Float64Array  # (classes, resources)

    @staticmethod
    def from_problem(problem: Problem, resources: Resources) -> RowClasses:
        """Partition the rows of `problem` by their `label` constraints, and then by quantiles of each resource."""
        rule_constraints = problem.label_constraints.select_constraints(_compute_label_rule_mask(problem))
        varying_values = [values for values in resources.values if np.ptp(values)]
        if not len(rule_constraints) and not varying_values:
            mean_values = np.array([[values[0] for values in resources.values]])
            return RowClasses(np.empty(0, np.int32), np.zeros(1, np.int64), rule_constraints, mean_values)
        classes = np.zeros(problem.n_rows, np.int32)
        keys = rule_constraints.statements * problem.k + rule_constraints.clusters
        entries = RaggedArray.from_keys(keys, len(problem.statements) * problem.k)
        for key in np.flatnonzero(entries.sizes).tolist():
            classes *= 2
            classes[rule_constraints.rows[entries[key]]] += 1
            classes = _renumber_classes(classes)
        bin_count = max(int((_MAX_CLASSES / (classes.max() + 1)) ** (1 / max(len(varying_values), 1))), 2)
        for values in varying_values:
            classes = _renumber_classes(classes * bin_count + _bin_values(values, bin_count))
        representatives = np.empty(classes.max() + 1, np.int64)
        representatives[classes] = np.arange(problem.n_rows, dtype=np.int32)
        constraints = rule_constraints.select_constraints(
            representatives[classes[rule_constraints.rows]] == rule_constraints.rows
        )
        mean_values = (resources.compute_loads(classes, len(representatives)) / np.bincount(classes)).T
        return RowClasses(
            classes.astype(np.min_scalar_type(len(representatives))), representatives, constraints, mean_values
        )

    def compute_label_costs(self, problem: Problem) -> Float64Array:
        """Return each cluster's cost for each class, shape (classes, k); infinite where a hard rule forbids it."""
        constraints = self.label_constraints
        label_costs = np.zeros((len(self.representatives), problem.k))
        constraint_costs = constraints.compute_cluster_costs(problem.k, problem.unit or 1.0)
        np.add.at(label_costs, self.class_of_row[constraints.rows], constraint_costs)
        return label_costs


def _renumber_classes(classes: Int32Array) -> Int32Array:
    return (np.cumsum(np.bincount(classes) > 0, dtype=np.int32) - 1)[classes]


def _bin_values(values: Float64Array, bin_count: int) -> Int32Array:
    """Return a bin below `bin_count` for each of `values`. The bins are narrowest for the largest magnitudes."""
    levels = np.unique(values[:: 1 + len(values) // _QUANTILE_SAMPLE_SIZE])
    if len(levels) > bin_count:
        # Each bin gets an equal share of the total magnitude.
        magnitudes = np.cumsum(np.abs(levels))
        levels = levels[np.searchsorted(magnitudes, np.linspace(0, magnitudes[-1], bin_count, endpoint=False))]
    return np.searchsorted(levels[1:], values, "right").astype(np.int32)
