"""A CP-SAT model of hard pairs with one assumption literal each, so that any subset can be tested for feasibility."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from clp.conflicts.hard_constraints import HardPairs
from clp.numerics.array_types import BoolArray, Int32Array, Int64Array
from clp.problem.definition import Problem
from clp.runtime.work_budget import WorkBudget
from clp.solvers.cpsat.assignment import AssignmentModel
from clp.solvers.cpsat.model_builder import CpSatModelBuilder
from clp.solvers.cpsat.runner import CpSatResult, run_cpsat

_MAX_CLAUSES = 1_000_000
_LOADING_WORK_PER_CLAUSE = 1e-6  # CP-SAT's deterministic time excludes loading the model


@dataclass(frozen=True, slots=True, eq=False)
class ColoringInstance:
    """An assignment of `nodes` to `k` clusters under must-link and cannot-link pairs."""

    k: int
    nodes: Int32Array
    pairs: Int32Array  # (n_pairs, 2), indices into `nodes`
    is_must_link: BoolArray  # (n_pairs,)
    anchors: Int64Array  # indices into `nodes`; anchor i is fixed to cluster i
    has_rows: BoolArray  # (n_nodes,)
    free_row_count: int  # rows outside `nodes`, each of which can fill an empty cluster

    @classmethod
    def from_hard_pairs(cls, problem: Problem, hard_pairs: HardPairs) -> Self:
        """Return the instance of `hard_pairs` alone; the other rows of `problem` are unconstrained."""
        nodes, pairs = np.unique(hard_pairs.rows, return_inverse=True)
        has_rows = nodes < problem.n_rows
        anchors = np.flatnonzero(~has_rows)
        free_row_count = problem.n_rows - int(has_rows.sum())
        return cls(problem.k, nodes, pairs.astype(np.int32), hard_pairs.is_must_link, anchors, has_rows, free_row_count)

    @classmethod
    def from_edges(cls, edges: Int32Array, k: int) -> Self:
        """Return the graph k-coloring instance of `edges`, shape (n_edges, 2). Colors may stay unused."""
        nodes, pairs = np.unique(edges, return_inverse=True)
        is_must_link = np.zeros(len(edges), np.bool_)
        has_rows = np.ones(len(nodes), np.bool_)
        return cls(k, nodes, pairs.astype(np.int32), is_must_link, np.empty(0, np.int64), has_rows, free_row_count=k)

    @property
    def clause_count(self) -> int:
        return (len(self.nodes) + len(self.pairs)) * self.k

    @property
    def is_tractable(self) -> bool:
        return self.clause_count <= _MAX_CLAUSES and len(self.anchors) <= self.k

    def compute_violation_mask(self, labels: Int32Array) -> BoolArray:
        """Return the mask of the pairs that the node `labels` violate."""
        return (labels[self.pairs[:, 0]] == labels[self.pairs[:, 1]]) != self.is_must_link

    def can_fill_clusters(self, labels: Int32Array) -> bool:
        """Return whether the free rows can fill every cluster that the node `labels` leave empty."""
        return self.free_row_count >= self.k or len(np.unique(labels[self.has_rows])) + self.free_row_count >= self.k


class AssumptionModel:
    """The `AssignmentModel` of a `ColoringInstance`, with an assumption literal on each link."""

    def __init__(self, instance: ColoringInstance, break_symmetry: bool = True) -> None:
        """Build the model. `break_symmetry` is valid only if the unnamed clusters are interchangeable."""
        self.instance = instance
        self.model = CpSatModelBuilder()
        is_allowed = np.ones((len(instance.nodes), instance.k), np.bool_)
        is_allowed[instance.anchors] = np.eye(len(instance.anchors), instance.k, dtype=np.bool_)
        if break_symmetry:
            for cluster, node in enumerate(_select_symmetry_breaking_nodes(instance), len(instance.anchors)):
                is_allowed[node, cluster + 1 :] = False
        assignment = AssignmentModel(self.model, is_allowed)
        self.assignment_literals = assignment.block_literals
        self.assumption_literals = self.model.add_variables(np.ones(len(instance.pairs)))
        self.nonempty_literal = int(self.model.add_variables(1))  # the assumption that no cluster is empty
        for is_must_link in (False, True):
            pair_mask = instance.is_must_link == is_must_link
            assignment.add_links(instance.pairs[pair_mask], is_must_link, self.assumption_literals[pair_mask])
        self._add_nonempty_clauses()

    def _add_nonempty_clauses(self) -> None:
        k, free_row_count = self.instance.k, self.instance.free_row_count
        if free_row_count >= k:
            return
        empty_literals = self.model.add_variables(np.ones(k))
        row_literals = self.assignment_literals[self.instance.has_rows].T
        self.model.add_bool_or(np.column_stack([np.full(k, ~self.nonempty_literal), empty_literals, row_literals]))
        self.model.add_linear_constraints(empty_literals, 1, upper_bound=free_row_count)

    def solve_with_assumptions(
        self, pair_mask: BoolArray, budget: WorkBudget, require_nonempty: bool = True
    ) -> tuple[Int32Array | None, BoolArray | None]:
        """Solve for the pairs in `pair_mask`.

        Returns `(node_labels, None)` if they are satisfiable, `(None, core_mask)` with an unsatisfiable subset if they
        are not, and `(None, None)` if `budget` is exhausted first.
        """
        assumptions = self.model.proto.assumptions
        assumptions.clear()
        assumptions.extend(self.assumption_literals[pair_mask].tolist())
        if require_nonempty:
            assumptions.append(self.nonempty_literal)
        result = self.solve_model(budget, linearization_level=0, cp_model_presolve=False, cp_model_probing_level=0)
        if result.status == "infeasible":
            core_mask = np.isin(self.assumption_literals, result.core) if len(result.core) else pair_mask
            return None, core_mask
        return self.decode_labels(result), None

    def solve_model(self, budget: WorkBudget, **parameters: object) -> CpSatResult:
        """Run CP-SAT with the solver `parameters`, and deduct the work of loading and solving from `budget`."""
        result = run_cpsat(self.model.cp_model, budget.context, budget.remaining_work, None, **parameters)
        budget.consume_work(result.work + _LOADING_WORK_PER_CLAUSE * self.instance.clause_count)
        return result

    def decode_labels(self, result: CpSatResult) -> Int32Array | None:
        """Return the cluster of each node, or None if `result` has no solution."""
        if result.values is None:
            return None
        return result.values[self.assignment_literals].argmax(axis=1).astype(np.int32)


def _select_symmetry_breaking_nodes(instance: ColoringInstance) -> list[int]:
    """Return the nodes whose order numbers the unnamed clusters.

    The choice is a greedy clique of cannot-links, which prunes most. A node's priority is its number of selected
    neighbors, with its degree (scaled below 1) as the tie-break.
    """
    cannot_links = instance.pairs[~instance.is_must_link]
    priorities = np.bincount(cannot_links.ravel(), minlength=len(instance.nodes)) / (2 * len(cannot_links) + 1)
    selected_nodes = []
    for cluster in range(min(instance.k - 1, len(instance.nodes))):
        node = int(instance.anchors[cluster] if cluster < len(instance.anchors) else priorities.argmax())
        neighbors = cannot_links[:, ::-1][cannot_links == node]
        priorities[neighbors] += 1
        priorities[node] = -np.inf
        selected_nodes.append(node)
    return selected_nodes[len(instance.anchors) :]
