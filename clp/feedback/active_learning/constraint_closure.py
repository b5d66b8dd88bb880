"""The must-links and cannot-links that the hard constraints and the answers imply."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import BoolArray, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, Links
from clp.problem.definition import Problem


def add_hard_links(problem: Problem, pairs: ArrayLike, is_must_link: ArrayLike, lines: ArrayLike = 1) -> Problem:
    """Return `problem` with hard links between `pairs`, attributed to `lines` of its last statement."""
    links = Links.from_arrays(pairs, is_must_link, HARD, len(problem.statements) - 1, lines)
    return replace(problem, links=problem.links.concatenate_constraints(links))


class ConstraintClosure:
    """The blocks of `problem` and the hard cannot-links between them.

    `unknown_pairs`, shape (pairs, 2), holds the row pairs whose answer was "don't know".
    """

    def __init__(self, problem: Problem, unknown_pairs: Int32Array) -> None:
        self.problem = problem
        self.unknown_pairs = unknown_pairs
        self.contraction = contract_must_links(problem, max_listed_pairs=0)
        self.block_of_row = self.contraction.blocks.block_of_row
        self.block_sizes = self.contraction.blocks.row_counts
        self._cannot_link_masks: dict[int, BoolArray] = {}

    @cached_property
    def block_rows(self) -> RaggedArray:
        return RaggedArray.from_keys(self.block_of_row, len(self.block_sizes))

    @cached_property
    def unknown_answer_counts(self) -> Int32Array:
        """The number of `unknown_pairs` that contain each row."""
        return np.bincount(self.unknown_pairs.ravel(), minlength=self.problem.n_rows).astype(np.int32)

    @cached_property
    def degrees(self) -> Int32Array:
        """An estimate of each block's degree in the hard cannot-link graph, which is 0 only for an isolated block."""
        contraction, block_count = self.contraction, len(self.block_sizes)
        degrees = np.bincount(contraction.neighbors.indices[contraction.edge_costs == HARD], minlength=block_count)
        counted_sets = contraction.counted_sets
        for sets in (contraction.cliques, counted_sets.sets.select_sets(counted_sets.is_hard)):
            degrees += np.bincount(sets.indices, sets.sizes[sets.set_indices] - 1, block_count).astype(np.int64)
        return np.minimum(degrees, block_count).astype(np.int32)

    def get_cannot_link_mask(self, block: int) -> BoolArray:
        """Return the mask of the blocks with a hard cannot-link to `block`. It is cached and must not be modified."""
        if block not in self._cannot_link_masks:
            self._cannot_link_masks[block] = self._compute_cannot_link_mask(block)
        return self._cannot_link_masks[block]

    def _compute_cannot_link_mask(self, block: int) -> BoolArray:
        contraction = self.contraction
        neighbors, cliques, counted_sets = contraction.neighbors, contraction.cliques, contraction.counted_sets
        mask = np.zeros(len(self.block_sizes), np.bool_)
        edge_costs = contraction.edge_costs[neighbors.offsets[block] : neighbors.offsets[block + 1]]
        mask[neighbors[block][edge_costs == HARD]] = True
        for entry in np.flatnonzero(cliques.indices == block):
            mask[cliques[int(np.searchsorted(cliques.offsets, entry, "right")) - 1]] = True
        if counted_sets.is_hard.any():
            sets, counts = counted_sets.sets, counted_sets.counts
            is_block_entry = sets.indices == block
            block_counts = np.bincount(sets.set_indices[is_block_entry], counts[is_block_entry], len(sets))
            factors = block_counts * counted_sets.signs * counted_sets.is_hard
            mask |= np.bincount(sets.indices, factors[sets.set_indices] * counts, len(mask)) > 0.5
        mask[block] = False
        return mask

    def compute_resolved_mask(self, block: int) -> BoolArray:
        """Return the mask of `block`, its cannot-link neighbors, and the blocks that share an unknown pair with it."""
        mask = self.get_cannot_link_mask(block).copy()
        endpoints = self.block_of_row[self.unknown_pairs]
        mask[endpoints[(endpoints == block).any(axis=1)]] = True
        mask[block] = True
        return mask

    @cached_property
    def neighborhoods(self) -> list[int]:
        """A greedy clique of at most k blocks in the hard cannot-link graph, by decreasing size plus degree."""
        is_constrained = (self.degrees > 0) | (self.block_sizes > 1)
        priorities = np.where(is_constrained, self.block_sizes + np.minimum(self.degrees, self.problem.k), 0)
        priorities[self.block_sizes == 0] = 0
        clique: list[int] = []
        while len(clique) < self.problem.k and priorities.max() > 0:
            clique.append(int(priorities.argmax()))
            priorities *= self.get_cannot_link_mask(clique[-1])
        return clique

    def infer_must_links(self) -> Int32Array:
        """Return row pairs, shape (pairs, 2), of different blocks that only one cluster is left for."""
        k, neighbors = self.problem.k, self.contraction.neighbors
        block_pairs = [np.empty((0, 2), np.int64)]
        if k == 2:  # all cannot-link neighbors of a block share the other cluster
            is_hard = self.contraction.edge_costs == HARD
            sources, targets = neighbors.set_indices[is_hard], neighbors.indices[is_hard]
            block_pairs.append(np.column_stack([targets[:-1], targets[1:]])[sources[:-1] == sources[1:]])
        if len(self.neighborhoods) == k:
            candidates = np.flatnonzero(self.degrees >= k - 1)
            is_allowed = np.array([~self.get_cannot_link_mask(block)[candidates] for block in self.neighborhoods])
            required_blocks = np.array(self.neighborhoods)[is_allowed.argmax(axis=0)]
            is_forced = (is_allowed.sum(axis=0) == 1) & (required_blocks != candidates)
            block_pairs.append(np.column_stack([candidates, required_blocks])[is_forced])
        blocks = np.concatenate(block_pairs)
        blocks = blocks[(self.block_sizes[blocks] > 0).all(axis=1)]
        return self.block_rows.indices[self.block_rows.offsets[blocks]]
