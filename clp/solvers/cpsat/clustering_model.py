"""The CP-SAT model of all the constraints of a problem."""

from dataclasses import replace

import numpy as np

from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction
from clp.graph.dense_costs import build_dense_costs, list_hard_cannot_links
from clp.graph.linear_limits import build_linear_limits
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER, Problem
from clp.problem.limits import Limit
from clp.runtime.context import RunContext
from clp.solvers.cpsat.assignment import AssignmentModel, ModelTooLargeError
from clp.solvers.cpsat.constraint_encoder import ConstraintEncoder
from clp.solvers.cpsat.encoders.dispatch import encode_global_constraint
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS, CpSatModelBuilder

_MAX_DENSE_BLOCKS = 3_000
_SOFT_LIMIT_RESOLUTION = 2.0**30  # `max_cost`, in units of a soft limit's excess variable


def find_optional_clusters(problem: Problem) -> BoolArray:
    """Return a mask, shape (k,), of the clusters that may be empty: the unnamed ones, if k is free."""
    return (np.arange(problem.k) >= len(problem.names)) & (problem.distance_threshold is not None)


class ClusteringModel(AssignmentModel):
    """The solutions are the feasible clusterings of `problem`, up to the numbering of the unnamed clusters.

    With `max_cost`, the minimum cost of a clustering, plus `constant_cost`, is its penalty plus its cluster costs.
    """

    def __init__(
        self,
        problem: Problem,
        contraction: Contraction,
        context: RunContext,
        hint: Int32Array | None = None,
        max_cost: float | None = None,
        max_constraints: int = MAX_CONSTRAINTS,
        use_assumptions: bool = False,
    ) -> None:
        """Raises `ModelTooLargeError` beyond `max_constraints`, and `ContextExpiredError` once `context` expires.

        `hint` holds row labels. Without `max_cost`, soft constraints are omitted; with it, clusterings whose penalty
        exceeds that positive value may be. With `use_assumptions`, hard global constraint i applies only if
        `assumption_literals[i]` is true.
        """
        self.problem, self.contraction = problem, contraction
        blocks = contraction.blocks
        if problem.n_rows * problem.k > max_constraints:
            raise ModelTooLargeError(f"its CP-SAT model has more than {max_constraints:,} variables")
        is_optional = find_optional_clusters(problem)
        is_k_free = bool(is_optional.any())
        self.limit_constraints = self._build_limit_constraints(is_k_free)
        name_count = len(problem.names)
        is_allowed = np.ones((len(blocks), problem.k), np.bool_)
        is_allowed[blocks.anchors] = np.eye(name_count, problem.k, dtype=np.bool_)
        block_order = np.argsort(-contraction.neighbors.sizes, kind="stable")
        self.block_hint = None if hint is None else self._convert_hint(hint, block_order)

        builder = CpSatModelBuilder(context)
        outlier_literals = self.limit_constraints.add_outlier_variables(builder, self.block_hint)
        super().__init__(builder, is_allowed, outlier_literals, self.block_hint, max_constraints)
        self.row_literals = self.block_literals[blocks.block_of_row]
        self.constant_cost = 0.0
        self.require_nonempty_clusters(blocks.row_counts > 0, is_optional)
        self._add_hard_links()
        self._add_limits(max_cost, is_k_free)
        if max_cost is not None:
            self._add_soft_links()
            self.add_costs(self.used_literals, problem.cluster_cost)
        self.assumption_literals = builder.add_variables(np.ones(len(problem.global_constraints) * use_assumptions))
        for index, constraint in enumerate(problem.global_constraints):
            if constraint.is_hard or max_cost is not None:
                enforcement_literals = tuple(self.assumption_literals[index : index + 1].tolist())
                encode_global_constraint(constraint, self.create_encoder(constraint.weight, enforcement_literals))
        self.reserve_constraints(0)
        if self.has_interchangeable_clusters:
            self.break_symmetry(block_order, name_count)
        else:
            used_literals = self.used_literals[name_count:]
            builder.add_bool_or(np.column_stack([used_literals[:-1], ~used_literals[1:]]))

    def create_encoder(self, weight: float = HARD, enforcement_literals: tuple[int, ...] = ()) -> ConstraintEncoder:
        """Return an encoder for a constraint of `weight`."""
        blocks = self.contraction.blocks
        return ConstraintEncoder(self.problem, blocks, self, self.row_literals, weight, enforcement_literals)

    def decode_row_labels(self, values: Int64Array) -> Int32Array:
        """Return the cluster or `OUTLIER` of each row in the solution `values`."""
        return expand_labels_with_outliers(self.contraction.blocks, self.decode_block_labels(values), self.k)

    def _convert_hint(self, labels: Int32Array, block_order: Int64Array) -> Int32Array:
        """Return block labels from the row `labels`, with the unnamed clusters numbered as symmetry breaking does."""
        block_labels = self.contraction.blocks.contract_labels(labels)
        order = dict.fromkeys([*range(len(self.problem.names)), *block_labels[block_order].tolist()])
        order.pop(OUTLIER, None)
        new_labels = np.full(self.problem.k + 1, OUTLIER, np.int32)
        new_labels[list(order)] = np.arange(len(order))
        return new_labels[block_labels]

    def _build_limit_constraints(self, is_k_free: bool) -> LimitConstraints:
        """Return the limits, except the balance limits if `is_k_free`, since their bounds then depend on k."""
        problem, contraction = self.problem, self.contraction
        if is_k_free:
            problem = replace(problem, limits=tuple(limit for limit in problem.limits if limit.kind != "balanced"))
            contraction = replace(contraction, linear_limits=build_linear_limits(problem, contraction.blocks))
        return LimitConstraints.from_problem(problem, contraction)

    def _add_hard_links(self) -> None:
        contraction = self.contraction
        if contraction.has_internal_conflict or len(self.problem.names) > self.k:
            self.builder.add_bool_or([~self.true_literal])
        cannot_links = list_hard_cannot_links(contraction)
        if cannot_links is None:
            raise ModelTooLargeError("it has too many cannot-linked pairs to list")
        self.reserve_constraints(len(cannot_links) * self.k)
        self.add_links(cannot_links, is_must_link=False)

    def _add_soft_links(self) -> None:
        """Add the costs of soft links, soft groups and soft label constraints."""
        if len(self.block_literals) > _MAX_DENSE_BLOCKS:
            raise ModelTooLargeError(f"it has more than {_MAX_DENSE_BLOCKS:,} blocks of rows")
        dense_costs = build_dense_costs(self.problem, self.contraction)
        first, second = np.nonzero(np.triu(np.isfinite(dense_costs.pair_costs) & (dense_costs.pair_costs != 0)))
        costs = dense_costs.pair_costs[first, second]
        same_literals = self.get_same_literals(first, second)
        self.add_costs(np.where(costs > 0, same_literals, ~same_literals), np.abs(costs))
        self.constant_cost += dense_costs.base_penalty + float(costs[costs < 0].sum())

    def _add_limits(self, max_cost: float | None, is_k_free: bool) -> None:
        limits = self.limit_constraints
        self.reserve_constraints(self.block_literals.size * limits.terms_per_variable // 8)
        scale = 0.0 if max_cost is None else _SOFT_LIMIT_RESOLUTION / max_cost
        hint = None if self.block_hint is None else self.block_hint == np.c_[: self.k]
        membership = self.block_literals.T.copy()
        anchors = limits.anchors[: self.k]  # an anchor carries its name's limits, from which an empty cluster is exempt
        membership[np.arange(len(anchors)), anchors] = self.used_literals[: len(anchors)]
        excess_variables, coefficients, _ = limits.add_limit_constraints(
            self.builder, membership, self.used_literals, hint, scale, _SOFT_LIMIT_RESOLUTION
        )
        self.add_costs(excess_variables, coefficients / (scale or 1.0))
        for limit in self.problem.limits:
            if is_k_free and limit.kind == "balanced" and (limit.is_hard or max_cost is not None):
                self._add_free_k_balance_limit(limit)

    def _add_free_k_balance_limit(self, limit: Limit) -> None:
        """Bound each size by the number of clustered rows over the number of used clusters, rounded down and up."""
        builder, n_rows = self.builder, self.problem.n_rows
        counts = np.arange(1, self.k + 1)
        count_literals = builder.add_variables(np.ones(self.k))
        builder.add_exactly_one(count_literals)
        builder.add_linear_constraints([*count_literals, *self.used_literals], [*counts, *[-1] * self.k], 0, 0)
        outlier_count = builder.add_variables(n_rows)
        builder.add_linear_constraints(
            [*self.outlier_literals, outlier_count], [*[1] * len(self.outlier_literals), -1], 0, 0
        )
        encoder = self.create_encoder(limit.weight)
        for sign in (-1, 1):
            size_bound = builder.add_variables(n_rows)
            variables = np.tile([size_bound, outlier_count], (self.k, 1))
            coefficients = sign * np.column_stack([counts, np.ones(self.k)])
            builder.add_linear_constraints(
                variables, coefficients, sign * n_rows, sign * n_rows + counts - 1, count_literals
            )
            for cluster in range(self.k) if limit.cluster is None else [limit.cluster]:
                terms = np.append(self.row_literals[:, cluster], size_bound)
                signs = sign * np.append(np.ones(n_rows, np.int64), -1)
                encoder.bound_sum(terms, signs, upper_bound=0, conditions=[self.used_literals[cluster]])
