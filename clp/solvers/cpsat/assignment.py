"""The block-to-cluster assignment that every CP-SAT model of a clustering is built on."""

import math

import numpy as np
from numpy.typing import ArrayLike

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.problem.definition import OUTLIER
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS, CpSatModelBuilder


class ModelTooLargeError(Exception):
    """The instance has no CP-SAT model of an acceptable size, so nothing is proved about it."""


class AssignmentModel:
    """Each block is in one of `k` clusters, or is an outlier. The cost is a sum of non-negative terms."""

    def __init__(
        self,
        builder: CpSatModelBuilder,
        is_allowed: BoolArray,
        outlier_literals: Int64Array | None = None,
        hint: Int32Array | None = None,
        max_constraints: int = MAX_CONSTRAINTS,
    ) -> None:
        """`is_allowed` has shape (blocks, k). `outlier_literals` and the labels `hint` have shape (blocks,)."""
        block_count, self.k = is_allowed.shape
        self.builder = builder
        self.max_constraints = max_constraints
        one_hot_hint = None if hint is None else hint[:, None] == np.arange(self.k)
        self.block_literals = builder.add_variables(is_allowed, hint=one_hot_hint)
        self.true_literal = builder.true_literal
        if outlier_literals is None:
            outlier_literals = np.full(block_count, ~self.true_literal)
        self.outlier_literals = outlier_literals
        builder.add_exactly_one(np.column_stack([self.block_literals, outlier_literals]))
        self.used_literals = np.full(self.k, self.true_literal)
        self.has_interchangeable_clusters = True
        self._same_literals: dict[int, int] = {}
        self._cost_variables = [np.empty(0, np.int64)]
        self._costs = [np.empty(0)]

    def reserve_constraints(self, count: float) -> None:
        """Raise `ModelTooLargeError` unless the model has room for `count` more constraints."""
        if len(self.builder.proto.constraints) + count > self.max_constraints:
            raise ModelTooLargeError(f"its CP-SAT model has more than {self.max_constraints:,} constraints")

    def require_nonempty_clusters(self, has_rows: BoolArray, is_optional: BoolArray | None = None) -> None:
        """Require a block of `has_rows` in each cluster, except those of `is_optional`, and define `used_literals`."""
        member_indices = self.block_literals[has_rows].T
        if is_optional is None:
            is_optional = np.zeros(self.k, np.bool_)
        self.builder.add_bool_or(member_indices[~is_optional])
        self.used_literals[is_optional] = self.add_or_literals(member_indices[is_optional])

    def add_links(self, pairs: ArrayLike, is_must_link: bool, enforcement_literals: Int64Array | None = None) -> None:
        """Link the blocks `pairs`, shape (links, 2). A link applies if its literal is true and it has no outlier."""
        blocks = np.asarray(pairs, np.int64).reshape(-1, 2)
        conditions = [] if enforcement_literals is None else [~enforcement_literals.repeat(self.k)]
        for first, second in (blocks.T, blocks.T[::-1])[: 1 + is_must_link]:
            has_first, has_second = self.block_literals[first].ravel(), self.block_literals[second].ravel()
            consequences = [has_second, self.outlier_literals[second].repeat(self.k)] if is_must_link else [~has_second]
            self.builder.add_bool_or(np.column_stack([*conditions, ~has_first, *consequences]))

    def break_symmetry(self, blocks: Int64Array, first_cluster: int = 0) -> None:
        """Number the clusters from `first_cluster` on in the order of their first member among `blocks`."""
        literals = self.block_literals[blocks, first_cluster:]
        if literals.shape[1] < 2 or not len(literals):
            return
        # `is_opened[b, c]` implies that one of the blocks before b is in cluster c.
        is_opened = self.builder.add_variables(np.tri(len(literals), literals.shape[1] - 1, -1))
        self.builder.add_bool_or(np.stack([~literals[:, 1:], is_opened], axis=-1).reshape(-1, 2))
        clauses = np.stack([~is_opened[1:], is_opened[:-1], literals[:-1, :-1]], axis=-1)
        self.builder.add_bool_or(clauses.reshape(-1, 3))

    def add_or_literals(self, literals: ArrayLike) -> Int64Array:
        """Return one literal per row of `literals` that is true exactly if the row has a true literal."""
        rows = np.atleast_2d(np.asarray(literals, np.int64))
        self.reserve_constraints(rows.size)
        results = self.builder.add_variables(np.ones(len(rows)))
        self.builder.add_bool_or(np.column_stack([~results, rows]))
        self.builder.add_bool_or(np.column_stack([results.repeat(rows.shape[1]), ~rows.ravel()]))
        return results

    def add_and_literals(self, literals: ArrayLike) -> Int64Array:
        """Return one literal per row of `literals` that is true exactly if all of the row's literals are."""
        return ~self.add_or_literals(~np.asarray(literals, np.int64))

    def get_same_literals(self, first_blocks: ArrayLike, second_blocks: ArrayLike) -> Int64Array:
        """Return, for each pair of blocks, a cached literal that is true exactly if both are in one cluster."""
        first, second = np.broadcast_arrays(np.asarray(first_blocks, np.int64), np.asarray(second_blocks, np.int64))
        block_count = len(self.block_literals)
        keys = (np.minimum(first, second) * block_count + np.maximum(first, second)).ravel().tolist()
        new_keys = np.array(sorted(set(keys) - self._same_literals.keys()), np.int64)
        self.reserve_constraints(3 * self.k * len(new_keys))
        low, high = np.divmod(new_keys, block_count)
        literals = ~self.outlier_literals[low]
        is_pair = low != high
        low, high = low[is_pair], high[is_pair]
        literals[is_pair] = same = self.builder.add_variables(np.ones(len(low)))
        self.builder.add_bool_or(np.column_stack([~self.outlier_literals[low], ~same]))
        has_low, has_high = self.block_literals[low].ravel(), self.block_literals[high].ravel()
        self.builder.add_bool_or(np.column_stack([~has_low, ~has_high, same.repeat(self.k)]))
        self.builder.add_bool_or(np.column_stack([~has_low, has_high, ~same.repeat(self.k)]))
        self.builder.add_bool_or(np.column_stack([has_low, ~has_high, ~same.repeat(self.k)]))
        self._same_literals.update(zip(new_keys.tolist(), literals.tolist(), strict=True))
        return np.array([self._same_literals[key] for key in keys], np.int64).reshape(first.shape)

    def add_costs(self, variables: ArrayLike, costs: ArrayLike) -> None:
        """Add `costs * variables` to the cost. `costs` are finite, non-negative and in the objective's units."""
        indices = self.builder.resolve_negations(variables)
        values = np.broadcast_to(np.asarray(costs, np.float64), indices.shape).ravel()
        if not ((values >= 0) & (values < math.inf)).all():
            raise ValueError(f"`costs` must be finite and non-negative, got {values.min()} to {values.max()}")
        self._cost_variables.append(indices.ravel()[values > 0])
        self._costs.append(values[values > 0])

    def collect_costs(self) -> tuple[Int64Array, Float64Array]:
        """Return the distinct variables of the cost, and the coefficient of each."""
        variables, indices = np.unique(np.concatenate(self._cost_variables), return_inverse=True)
        return variables, np.bincount(indices, np.concatenate(self._costs), len(variables)).astype(np.float64)

    def decode_block_labels(self, values: Int64Array) -> Int32Array:
        """Return the cluster or `OUTLIER` of each block in the solution `values`."""
        return decode_labels(values, self.block_literals)


def decode_labels(values: Int64Array, assignment: Int64Array) -> Int32Array:
    """Return the block labels that the solution `values` gives the variables `assignment`, of shape (blocks, k)."""
    one_hot = values[assignment]
    return np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), OUTLIER).astype(np.int32)
