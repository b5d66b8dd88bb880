"""Best-first branch and bound that branches on pairs of blocks."""

import functools
import heapq
import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.problem.definition import Problem
from clp.problem.solver_result import OPTIMAL_GAP
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.sdp.node import BranchDecision, Subproblem, build_root_node
from clp.solvers.sdp.relaxation import AdmmIterate, SdpRelaxation
from clp.solvers.sdp.rounding import round_relaxation, solve_leaf_node

_TARGET_GAP = 0.95 * OPTIMAL_GAP  # slightly below what the status `optimal` guarantees
_ITERATIONS_PER_ROUND = 15
_ROUNDING_INTERVAL = 10  # rounds between runs of the rounding heuristic

# A node is branched once the last _MAX_STALL_ROUNDS rounds leave more than _STALL_GAP_FRACTION of its gap.
_MAX_STALL_ROUNDS = 5
_STALL_GAP_FRACTION = 0.8

# Above _LARGE_ROOT_THRESHOLD blocks, branching cannot close a gap above _MAX_CLOSABLE_GAP with limited work.
_MAX_CLOSABLE_GAP = 0.01
_LARGE_ROOT_THRESHOLD = 60

_MAX_STORED_BYTES = 400e6  # above this, open nodes store no iterate and start cold
_MAX_QUEUED_NODES = 100_000  # above this, the search is depth first, which bounds the number of open nodes


@dataclass(frozen=True, slots=True, order=True)
class _OpenNode:
    """An unexplored node, stored as the decisions that lead to it from the root."""

    bound: float
    sequence_number: int
    decisions: tuple[BranchDecision, ...] = field(compare=False)
    parent_iterate: AdmmIterate | None = field(compare=False)


class BranchAndBound:
    """The state of an optimality proof: the incumbent `labels` and `objective`, and the open nodes."""

    def __init__(
        self, problem: Problem, contraction: Contraction, context: RunContext, labels: Int32Array, work: float
    ) -> None:
        """Start from the feasible row `labels`, with at most `work` units of counted work."""
        self.node_count = 0
        self.iteration_count = 0
        self._problem = problem
        self._blocks = contraction.blocks
        self._set_incumbent(labels, evaluate_labels(problem, labels))
        self._root = build_root_node(problem, contraction, context)
        self._budget = WorkBudget(context, work)
        self._budget.consume_work(5e-10 * len(self._root) ** 2 * problem.points.shape[1])
        self._sequence_numbers = itertools.count()
        self._queue = [_OpenNode(self._root.constant, next(self._sequence_numbers), (), None)]
        self._stack: list[_OpenNode] = []
        self._stored_bytes = 0
        self._min_closed_bound = math.inf

    @property
    def bound(self) -> float:
        """A lower bound on the objective of every feasible clustering."""
        if self._is_objective_zero:
            return self.objective
        open_bounds = (open_node.bound for open_node in self._queue[:1] + self._stack)
        return min(self.objective, self._min_closed_bound, *open_bounds)

    @property
    def is_gap_closed(self) -> bool:
        return self.bound >= self._cutoff

    def explore_nodes(self) -> None:
        """Process nodes until the gap is closed, the work is exhausted or the context expires."""
        while (self._queue or self._stack) and not self._should_stop:
            open_node = self._stack.pop() if self._stack else heapq.heappop(self._queue)
            if open_node.parent_iterate:
                self._stored_bytes -= open_node.parent_iterate.nbytes
            self._process_node(open_node)

    @property
    def _should_stop(self) -> bool:
        return self._is_objective_zero or self._budget.is_exhausted

    @property
    def _cutoff(self) -> float:
        return self.objective * (1 - _TARGET_GAP)

    def _process_node(self, open_node: _OpenNode) -> None:
        """Bound `open_node`, and then close it, requeue it or branch on it."""
        if open_node.bound >= self._cutoff:
            self._close_node(open_node.bound)
            return
        decisions = open_node.decisions
        self.node_count += 1
        self._budget.consume_work(1e-3 + 1e-8 * len(self._root) ** 2 * (10 + len(decisions)))
        upper_bound = self.objective
        node = functools.reduce(Subproblem.apply_decision, decisions, self._root).prune_pairs(upper_bound)
        if node.nonempty_count <= node.k:
            self._update_incumbent(node, solve_leaf_node(node))
            return
        if node.constant >= self._cutoff or not node.open_pairs[: node.nonempty_count, : node.nonempty_count].any():
            self._close_node(max(node.constant, self._cutoff))
            return
        relaxation = SdpRelaxation(node, upper_bound, self._build_initial_iterate(node, open_node))
        bound = self._tighten_bound(node, relaxation, max(open_node.bound, node.constant))
        if bound >= self._cutoff:
            self._close_node(bound)
        elif self._should_stop or self.objective < upper_bound / 2:  # a much better incumbent requires rescaling
            self._push_node(bound, decisions, None)
        else:
            iterate = relaxation.iterate
            first, second = _select_branching_pair(node, iterate.z)
            for is_must_link in (True, False):
                self._push_node(bound, (*decisions, BranchDecision(first, second, is_must_link)), iterate)

    def _build_initial_iterate(self, node: Subproblem, open_node: _OpenNode) -> AdmmIterate:
        if open_node.parent_iterate:
            return open_node.parent_iterate.apply_decision(open_node.decisions[-1])
        labels = np.empty(len(node), np.int64)
        labels[node.merged_block_of_block] = self._blocks.contract_labels(self.labels)
        return AdmmIterate.from_labels(node, labels)

    def _tighten_bound(self, node: Subproblem, relaxation: SdpRelaxation, bound: float) -> float:
        """Raise `bound` by rounds of ADMM iterations and cut separation, until it reaches the cutoff or stalls."""
        budget = self._budget
        bound_history: list[float] = []
        while True:
            work_before_round = budget.remaining_work
            for _ in range(_ITERATIONS_PER_ROUND):
                budget.consume_work(relaxation.run_iteration())
                self.iteration_count += 1
                if self._should_stop:
                    break
            budget.consume_work(relaxation.bound_update_work)
            bound_history.append(max([relaxation.update_bound(), *bound_history[-1:]]))
            bound = max(bound, bound_history[-1])
            budget.report_gap(self.objective, min(self.bound, bound))
            if bound >= self._cutoff or self._should_stop:
                return bound

            is_large_root = self.node_count == 1 and len(node) > _LARGE_ROOT_THRESHOLD
            should_abandon = is_large_root and self._cannot_close_gap(bound_history, work_before_round)
            if should_abandon or self._has_stalled(bound_history) or len(bound_history) % _ROUNDING_INTERVAL == 0:
                previous_objective = self.objective
                budget.consume_work(relaxation.bound_update_work)
                self._update_incumbent(node, round_relaxation(node, relaxation.z))
                # If rounding improved the incumbent, the gap came from the incumbent and not from the bound.
                if should_abandon and self.objective == previous_objective:
                    budget.remaining_work = 0.0
                    return bound
            if bound >= self._cutoff or self._has_stalled(bound_history):
                return bound
            relaxation.separate_cuts()

    def _has_stalled(self, bound_history: list[float]) -> bool:
        if len(bound_history) <= _MAX_STALL_ROUNDS:
            return False
        previous_gap = self._cutoff - bound_history[-1 - _MAX_STALL_ROUNDS]
        return self._cutoff - bound_history[-1] > _STALL_GAP_FRACTION * previous_gap

    def _cannot_close_gap(self, bound_history: list[float], work_before_round: float) -> bool:
        """Return whether the gap, extrapolated at its recent rate, exceeds `_MAX_CLOSABLE_GAP` when the work ends."""
        remaining_work = self._budget.remaining_work
        if len(bound_history) <= _MAX_STALL_ROUNDS or not 0 < remaining_work < math.inf:
            return False
        if bound_history[-1] >= self._cutoff:
            return False
        gap = self.objective - bound_history[-1]
        previous_gap = self.objective - bound_history[-1 - _MAX_STALL_ROUNDS]
        remaining_rounds = remaining_work / (work_before_round - remaining_work)
        final_gap = gap * (gap / previous_gap) ** (remaining_rounds / _MAX_STALL_ROUNDS)
        return final_gap > _MAX_CLOSABLE_GAP * self.objective

    def _update_incumbent(self, node: Subproblem, labels: Int64Array | None) -> None:
        """Accept `labels`, one per block of `node`, if the evaluator finds them feasible and better."""
        if labels is None or node.compute_cost(labels) >= self.objective * (1 - 1e-12):
            return
        row_labels = self._blocks.expand_labels(labels[node.merged_block_of_block].astype(np.int32), node.k)
        evaluation = evaluate_labels(self._problem, row_labels)
        if evaluation.is_valid and evaluation.objective < self.objective:
            self._set_incumbent(row_labels, evaluation)

    def _set_incumbent(self, labels: Int32Array, evaluation: Evaluation) -> None:
        self.labels = labels
        self.objective = evaluation.objective
        self._is_objective_zero = _has_zero_objective(self._problem, labels, evaluation)

    def _close_node(self, bound: float) -> None:
        self._min_closed_bound = min(self._min_closed_bound, bound)

    def _push_node(self, bound: float, decisions: tuple[BranchDecision, ...], iterate: AdmmIterate | None) -> None:
        if iterate and self._stored_bytes + iterate.nbytes > _MAX_STORED_BYTES:
            iterate = None
        if iterate:
            self._stored_bytes += iterate.nbytes
        open_node = _OpenNode(bound, next(self._sequence_numbers), decisions, iterate)
        if self._stack or len(self._queue) >= _MAX_QUEUED_NODES:
            self._stack.append(open_node)
        else:
            heapq.heappush(self._queue, open_node)


def _select_branching_pair(node: Subproblem, z: Float64Array) -> tuple[int, int]:
    """Return the open pair that is most fractional in `z`, weighted by the costs of its two blocks.

    Without the weighting, the choice falls on small clusters of outliers, which hardly affect the bound.
    """
    norms = np.sqrt(z.diagonal())
    similarities = z / np.outer(norms, norms)
    block_costs = (node.weighted_squared_distances * z).sum(axis=1)
    # Empty anchors and singleton clusters cost nothing but still matter, so every block gets a base cost.
    block_priorities = np.sqrt(block_costs + block_costs.mean() / 4)
    scores = np.minimum(similarities, 1 - similarities) * np.outer(block_priorities, block_priorities)
    return divmod(int(np.where(node.open_pairs, scores, -np.inf).argmax()), len(node))


def _has_zero_objective(problem: Problem, labels: Int32Array, evaluation: Evaluation) -> bool:
    """Return whether the objective is zero except for rounding in the means, so that no relative gap applies."""
    sse_tolerance = 1e-12 * float(evaluation.sizes @ np.square(evaluation.centers).sum(axis=1))
    if evaluation.penalty > 0 or evaluation.sse > sse_tolerance:
        return False
    representative_rows = np.empty(problem.k, np.int64)
    representative_rows[labels] = np.arange(len(labels))
    return bool((problem.points == problem.points[representative_rows[labels]]).all())
