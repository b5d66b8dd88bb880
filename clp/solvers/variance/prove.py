"""Entry points of the CP-SAT prover for the SSE."""

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import ContextExpiredError
from clp.runtime.work_budget import TARGET_GAP, WorkBudget
from clp.solvers.variance import pairwise_model, set_partitioning
from clp.solvers.variance.block_costs import BlockCosts

_BOUND_TOLERANCE = 1e-12


def check_applicability(problem: Problem, contraction: Contraction) -> str | None:
    """Return the reason why `prove_bound` does not support `problem`, or None if it does."""
    block_count = len(contraction.blocks)
    max_blocks = max(pairwise_model.compute_max_blocks(problem.k), set_partitioning.MAX_BLOCKS)
    if block_count <= max_blocks:
        return None
    return f"with {problem.k:,} clusters, CP-SAT supports at most {max_blocks:,} blocks, got {block_count:,}"


def _can_use_set_partitioning(problem: Problem, contraction: Contraction) -> bool:
    # With outliers, a balance limit couples the clusters, so the cost is not separable by subset.
    is_separable = not problem.max_outliers or all(limit.kind != "balanced" for limit in problem.limits)
    return is_separable and len(contraction.blocks) <= set_partitioning.MAX_BLOCKS


def prove_bound(problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget) -> SolverResult:
    """Improve the feasible row labels `labels`, and bound the objective from below, within `budget`."""
    blocks = contraction.blocks
    block_costs = BlockCosts.from_problem(problem, contraction)
    solve_model = pairwise_model.solve_pairwise_model
    if _can_use_set_partitioning(problem, contraction):
        solve_model = set_partitioning.solve_set_partitioning
    block_labels = blocks.contract_labels(labels)
    cost = block_costs.compute_cost(block_labels)
    objective = evaluate_labels(problem, labels).objective

    def convert_bound(cost_bound: float) -> float:
        """Convert a bound on the cost into one on the objective, which is at least the cost up to rounding."""
        return objective * (1 - max(cost - cost_bound, 0.0) / max(objective, cost)) if cost else objective

    def report_bound(cost_bound: float) -> None:
        budget.report_gap(objective, convert_bound(cost_bound))

    # The integer coefficients are scaled to the incumbent's cost, so a much better incumbent requires a finer model.
    bound = 0.0
    previous_cost = float("inf")
    while 0 < cost < previous_cost and not budget.is_exhausted:
        previous_cost = cost
        absolute_gap = TARGET_GAP * max(objective, cost)
        try:
            block_labels, model_bound = solve_model(block_costs, block_labels, absolute_gap, budget, report_bound)
        except ContextExpiredError:  # during model construction
            break
        bound = max(bound, model_bound * (1 - _BOUND_TOLERANCE))
        labels = expand_labels_with_outliers(blocks, block_labels, problem.k)
        cost = block_costs.compute_cost(block_labels)
        objective = evaluate_labels(problem, labels).objective
        report_bound(bound)
        if convert_bound(bound) >= objective * (1 - 1.8 * TARGET_GAP):
            break
    return SolverResult("cpsat", labels, convert_bound(bound))
