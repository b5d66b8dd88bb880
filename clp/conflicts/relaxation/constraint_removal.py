"""Removal from a problem of the hard pairs and label constraints that given labels violate."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from clp.conflicts.hard_constraints import HardPairs
from clp.diagnostics.errors import raise_input_error
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import GroupConstraints
from clp.problem.definition import OUTLIER, Problem, mark_exempting_links
from clp.problem.group_pairs import (
    is_disjoint,
    list_group_pairs,
    partition_groups_by_key,
    remove_unpaired_rows,
    select_group_sets,
)

MAX_REMOVED_PAIRS = 1_000_000  # per rule; the result lists each of them
_MAX_EXPLICIT_PAIRS = 10_000_000
# Above this, a cannot-link rule stays a group constraint, from which the removed pairs are subtracted.
_MAX_EXPLICIT_CANNOT_LINKS = 1_000_000


def remove_violated_constraints(problem: Problem, labels: Int32Array) -> tuple[Problem, HardPairs]:
    """Return `problem` without the hard pairs that the row `labels` violate, and those pairs in source order."""
    hard_pairs = HardPairs.from_problem(problem)
    removed_pairs = hard_pairs.select_constraints(
        compute_violation_mask(problem, hard_pairs, append_anchor_labels(problem, labels))
    )
    link_count = len(problem.links)
    is_retained = np.ones(link_count + len(problem.label_constraints), np.bool_)
    is_retained[removed_pairs.source_indices] = False
    links = problem.links.select_constraints(is_retained[:link_count])
    label_constraints = problem.label_constraints.select_constraints(is_retained[link_count:])

    remaining_groups = []
    for group in problem.group_constraints:
        if group.is_hard:
            group, extracted_pairs = _extract_violated_pairs(problem, group, labels)
            is_violated = compute_violation_mask(problem, extracted_pairs, labels)
            links = links.concatenate_constraints(extracted_pairs.select_constraints(~is_violated).to_links())
            removed_pairs = removed_pairs.concatenate_constraints(extracted_pairs.select_constraints(is_violated))
        if len(group.sets):
            remaining_groups.append(group)
    relaxed = replace(
        problem, links=links, label_constraints=label_constraints, group_constraints=tuple(remaining_groups)
    )
    source_order = np.lexsort((removed_pairs.lines, removed_pairs.statements))
    return relaxed, removed_pairs.select_constraints(source_order)


def append_anchor_labels(problem: Problem, labels: Int32Array) -> Int32Array:
    """Return node labels: the row `labels`, followed by the cluster of each anchor."""
    return np.concatenate([labels, np.arange(len(problem.names), dtype=np.int32)])


def compute_violation_mask(problem: Problem, hard_pairs: HardPairs, node_labels: Int32Array) -> BoolArray:
    """Return the mask of the `hard_pairs` that `node_labels` violate; an outlier violates those that protect it."""
    first_labels, second_labels = node_labels[hard_pairs.rows.T]
    is_self_pair = hard_pairs.rows[:, 0] == hard_pairs.rows[:, 1]
    has_outlier = (np.minimum(first_labels, second_labels) == OUTLIER) & ~is_self_pair
    is_exempting = mark_exempting_links(problem, hard_pairs.statements, hard_pairs.is_must_link)
    return np.where(has_outlier, ~is_exempting, (first_labels == second_labels) != hard_pairs.is_must_link)


def raise_removal_limit_error(problem: Problem, statement: int) -> NoReturn:
    """Raise E309 for the rule at index `statement`."""
    raise_input_error(
        "E309",
        f"this rule has too many pairs to relax: `--relax` removes at most {MAX_REMOVED_PAIRS:,} pairs of a rule "
        f"and enumerates at most {_MAX_EXPLICIT_PAIRS:,}",
        problem.statements[statement].span,
        help="give it a weight or correct it; `clp check` shows what it conflicts with",
    )


def _extract_violated_pairs(
    problem: Problem, group: GroupConstraints, labels: Int32Array
) -> tuple[GroupConstraints, HardPairs]:
    """Split `group` into a group that `labels` satisfy and explicit pairs, which include all the violated ones."""
    sets = group.sets
    member_labels = labels[sets.indices]
    set_cluster_keys = np.sort(sets.set_indices * np.int64(problem.k) + np.maximum(member_labels, 0))
    distinct_keys = set_cluster_keys[np.diff(set_cluster_keys, prepend=-1) > 0]
    cluster_counts = np.bincount(distinct_keys // problem.k, minlength=len(sets))
    has_outlier = np.bincount(sets.set_indices, member_labels == OUTLIER, len(sets)) > 0
    is_affected = (cluster_counts > 1 if group.is_must_link else cluster_counts < sets.sizes) | has_outlier

    pairs = None
    if group.has_only_positive_sets:
        max_pairs = _MAX_EXPLICIT_PAIRS if group.is_must_link else _MAX_EXPLICIT_CANNOT_LINKS
        pairs = list_group_pairs(select_group_sets(group, is_affected), max_pairs)
    can_subtract_pairs = (
        not group.is_must_link and not has_outlier.any() and (not group.has_only_positive_sets or is_disjoint(group))
    )
    if pairs is not None:
        group = select_group_sets(group, ~is_affected)
    elif can_subtract_pairs:
        within_clusters = remove_unpaired_rows(partition_groups_by_key(group, labels), problem.n_rows)
        pairs = list_group_pairs(within_clusters, _MAX_EXPLICIT_PAIRS)
        if pairs is not None:
            negative_sets = RaggedArray.from_sizes(np.full(len(pairs), 2), pairs.ravel())
            signs = np.append(group.signs, np.full(len(pairs), -1, np.int32))
            group = replace(group, sets=RaggedArray.from_parts([sets, negative_sets]), signs=signs)
    elif group.spanning_pairs is not None and not has_outlier.any() and not np.diff(labels[group.spanning_pairs]).any():
        pairs = np.empty((0, 2), np.int32)
    else:
        is_affected |= not group.has_only_positive_sets  # signed sets cannot be separated from each other
        pairs = list_group_pairs(select_group_sets(group, is_affected), _MAX_EXPLICIT_PAIRS)
        group = select_group_sets(group, ~is_affected)

    if pairs is None:
        raise_removal_limit_error(problem, group.statement)
    extracted_pairs = HardPairs.from_group(problem, group, pairs)
    if np.count_nonzero(compute_violation_mask(problem, extracted_pairs, labels)) > MAX_REMOVED_PAIRS:
        raise_removal_limit_error(problem, group.statement)
    return group, extracted_pairs
