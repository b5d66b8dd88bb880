"""The constraints as pairwise observations between nodes, which are rows or the anchors of cluster names."""

from dataclasses import dataclass

import numpy as np

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.problem.constraints import HARD, GroupConstraints, Links
from clp.problem.definition import Problem, build_anchor_links
from clp.problem.group_pairs import compute_pair_membership, deduplicate_pairs

_MAX_SAMPLED_PAIRS = 20_000  # of one statement, unless it has more rows than that
_MAX_NEIGHBORS = 200
_EFFECTIVE_LINKS_PER_ROW = 2  # the most independent links that one statement contributes per row


@dataclass(frozen=True, slots=True, eq=False)
class Observations:
    """The problem's links, then its label constraints, then a sample of the pairs of each group."""

    links: Links  # the weights are those of the statements, not divided among their pairs
    effective_weights: Float64Array  # at most 1, because the errors of one statement's pairs are correlated
    is_from_rule: BoolArray
    is_label_constraint: BoolArray  # whether its second node is the anchor of a cluster name
    reliability_groups: Int32Array  # observations in one group are assumed to have similar error rates

    def __len__(self) -> int:
        return len(self.links)


def build_observations(problem: Problem, rng: np.random.Generator) -> Observations:
    """Return the observations of `problem`. Near-linear in rows, links and group members, not in implied pairs."""
    statements = problem.statements
    links = problem.links.concatenate_constraints(
        build_anchor_links(problem),
        *(_sample_group_pairs(problem, groups, rng) for groups in problem.group_constraints),
    )
    kinds = np.array([statement.kind for statement in statements], np.str_)
    is_from_rule = np.isin(kinds, ("rule", "label_rule"))[links.statements]
    has_multiple_pairs = np.isin(kinds, ("rule", "link")) & (np.bincount(links.statements, minlength=len(kinds)) > 1)
    correlated = np.flatnonzero(has_multiple_pairs[links.statements])
    weights = links.weights.copy()
    effective_weights = np.ones(len(links))
    weights[correlated] = np.array([statement.weight for statement in statements])[links.statements[correlated]]
    effective_weights[correlated] = _compute_effective_weights(links.select_constraints(correlated), problem)

    index_by_source: dict[object, int] = {}
    source_keys = (
        index if statement.kind in ("rule", "label_rule") else statement.file
        for index, statement in enumerate(statements)
    )
    source_indices = np.array([index_by_source.setdefault(key, len(index_by_source)) for key in source_keys], np.int32)
    is_label_constraint = links.rows[:, 1] >= problem.n_rows
    reliability_groups = (
        8 * source_indices[links.statements] + 4 * is_label_constraint + 2 * links.is_must_link + (weights == HARD)
    )
    reweighted_links = Links(weights, links.statements, links.lines, links.rows, links.is_must_link)
    return Observations(
        reweighted_links, effective_weights, is_from_rule, is_label_constraint, reliability_groups.astype(np.int32)
    )


def _sample_group_pairs(problem: Problem, groups: GroupConstraints, rng: np.random.Generator) -> Links:
    """Pair each row with its successors in its shuffled set, which yields all the pairs of small sets."""
    sets = groups.sets.select_sets((groups.signs > 0) & (groups.sets.sizes > 1))
    set_indices = sets.set_indices
    rows = sets.indices[np.argsort(set_indices + rng.random(len(set_indices)) / 2)]
    offsets = sets.offsets[set_indices]
    sizes = sets.sizes[set_indices]
    neighbor_count = min(
        max(1, _MAX_SAMPLED_PAIRS // max(len(rows), 1)), _MAX_NEIGHBORS, int(sizes.max(initial=0)) // 2
    )
    indices: Int64Array = np.arange(len(rows)) - offsets
    pairs_by_step = [
        np.column_stack([rows, rows[offsets + (indices + step) % sizes]]) for step in range(1, neighbor_count + 1)
    ]
    pairs = deduplicate_pairs(np.concatenate([np.empty((0, 2), np.int32), *pairs_by_step]))
    if not groups.has_only_positive_sets and len(pairs):
        pairs = pairs[compute_pair_membership(groups, pairs)]
    if not len(pairs) and groups.spanning_pairs is not None:
        pairs = groups.spanning_pairs
    statement = problem.statements[groups.statement]
    return Links.from_arrays(pairs, groups.is_must_link, statement.weight, groups.statement, statement.span.line or 0)


def _compute_effective_weights(links: Links, problem: Problem) -> Float64Array:
    """Return a weight in (0, 1] for each of `links`, inversely proportional to its rows' degrees in its statement."""
    endpoints = links.statements[:, None] * np.int64(problem.n_rows) + links.rows
    _, endpoint_of_entry, degrees = np.unique(endpoints.ravel(), return_inverse=True, return_counts=True)
    # Up to k - 1 cannot-links of one row can each exclude a different cluster, so they are independent evidence.
    effective_counts = np.where(
        links.is_must_link, _EFFECTIVE_LINKS_PER_ROW, max(_EFFECTIVE_LINKS_PER_ROW, problem.k - 1)
    )
    return np.minimum(1, effective_counts * (1 / degrees[endpoint_of_entry]).reshape(-1, 2).mean(axis=1))
