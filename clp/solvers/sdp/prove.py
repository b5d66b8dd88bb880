"""The entry points and size limits of the semidefinite prover."""

import math

import numpy as np

from clp.diagnostics.formatting import format_count
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.blas_threads import limit_blas_threads
from clp.runtime.context import RunContext
from clp.solvers.sdp.branch_and_bound import BranchAndBound

MAX_BLOCKS = 2_000
MAX_SOFT_TERMS = 4_000_000  # soft pairs times blocks

_METHOD = "sdp"


def check_applicability(problem: Problem, contraction: Contraction) -> str | None:
    """Return the reason why `prove_bound` does not support `problem`, or None if it does. Builds no matrix."""
    if problem.objective != "variance" or problem.distances is not None:
        return "the SDP bound supports only the sum of squares of features"
    if problem.max_outliers:
        return f"the SDP bound does not support `outliers`, got {problem.max_outliers:,}"
    block_count = len(contraction.blocks)
    if block_count > MAX_BLOCKS:
        return f"the SDP bound supports at most {MAX_BLOCKS:,} blocks, got {block_count:,}"
    counted_sets = contraction.counted_sets
    soft_set_sizes = counted_sets.sets.sizes[~counted_sets.is_hard]
    soft_edge_count = int(np.count_nonzero(contraction.edge_costs != HARD))
    ordered_pair_count = soft_edge_count + int(soft_set_sizes @ (soft_set_sizes - 1))
    pair_count = min(ordered_pair_count, block_count * (block_count - 1)) // 2
    if pair_count * block_count > MAX_SOFT_TERMS:
        return (
            f"with {block_count:,} blocks, the SDP bound supports at most "
            f"{MAX_SOFT_TERMS // block_count:,} soft pairs, got {pair_count:,}"
        )
    return None


def prove_bound(
    problem: Problem, contraction: Contraction, context: RunContext, incumbent: SolverResult, work: float = math.inf
) -> SolverResult:
    """Return a lower bound on the objective, and labels at least as good as the feasible labels of `incumbent`.

    The bound is valid wherever the proof stops: at a gap just under 0.01%, after `work` units of counted work (about
    one CPU-second each), or when `context` expires. `check_applicability` must accept `problem`.
    """
    if incumbent.labels is None:
        raise ValueError("`incumbent.labels` must be feasible labels, got None")
    if problem.k == 1:
        return SolverResult(_METHOD, incumbent.labels, evaluate_labels(problem, incumbent.labels).objective)
    with limit_blas_threads():
        search = BranchAndBound(problem, contraction, context, incumbent.labels, work)
        search.explore_nodes()
    if search.is_gap_closed:
        return SolverResult(_METHOD, search.labels, search.bound)
    nodes_text = format_count(search.node_count, "node")
    iterations_text = format_count(search.iteration_count, "ADMM iteration")
    note = f"branch and bound stopped before closing the gap, after {nodes_text} and {iterations_text}"
    return SolverResult(_METHOD, search.labels, search.bound, notes=(note,))
