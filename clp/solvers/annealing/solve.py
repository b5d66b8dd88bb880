"""The annealer as a solver: from a problem to labels for its rows."""

import math

import numpy as np

from clp.graph.blocks import Blocks
from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import OUTLIER, Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.annealing.anticlustering import MIN_ASSIGNED_CLUSTERS, assign_anticlusters
from clp.solvers.annealing.cluster_pool import ClusterPool
from clp.solvers.annealing.formulation import Formulation, build_formulation
from clp.solvers.annealing.initial import draw_initial_labels
from clp.solvers.annealing.neighbors import build_proposal_graph
from clp.solvers.annealing.partition import build_partition
from clp.solvers.annealing.restarts import RestartSearch
from clp.solvers.annealing.state import build_search_state
from clp.solvers.annealing.strategies import list_strategies
from clp.solvers.annealing.terms import build_terms
from clp.solvers.annealing.worker import Solution, Worker

_WORKER_COUNT = 2  # fixed, so that the result does not depend on the number of threads
# The default work per worker, by the problem's size: quadratic for tiny problems, then sublinear up to a plateau.
_TINY_WORK_PER_PAIR = 1e5
_WORK_AT_SIZE_100, _WORK_EXPONENT, _PLATEAU_WORK = 7e8, 0.55, 5e9
_MIN_WORK_PER_BLOCK = 15_000
_EDGES_PER_BLOCK = 200  # so many edge entries add as much to the size as a block
_MIN_WORK_FRACTION = 0.1
_POLISH_WORK_FRACTION = 0.2  # if the assignments of `anticlustering` have done most of the job
_MIN_RECOMBINED_BLOCKS, _MAX_RECOMBINED_BLOCKS, _MAX_COMPACT_RECOMBINED_BLOCKS = 40, 1_500, 6_000


def run_annealing(
    problem: Problem, contraction: Contraction, context: RunContext, start: Int32Array | None = None
) -> SolverResult:
    """Minimize the objective plus the penalty under the hard constraints, with `context.effort` times the default work.

    `start` is a label per row, and need not be feasible; the result is never worse. Finding no feasible labels
    proves nothing. If `context` expires before the first solution is improved, only a feasible `start` is returned.
    """
    blocks, formulation = contraction.blocks, build_formulation(problem, contraction)
    if is_evidently_infeasible(contraction, formulation):
        return SolverResult("search", None)
    graph, rng = build_proposal_graph(problem, contraction, formulation, context), context.create_rng()
    is_assigned = start is None and formulation.variance_sign < 0 and formulation.k >= MIN_ASSIGNED_CLUSTERS
    if is_assigned:
        labels = assign_anticlusters(problem, blocks, context)
    else:
        labels = (
            draw_initial_labels(blocks, formulation, graph, rng) if start is None else blocks.contract_labels(start)
        )
    has_warm_start = is_assigned or start is not None

    def start_worker(seed: int) -> Worker:
        partition = build_partition(blocks, formulation.is_required)
        terms = build_terms(problem, contraction, formulation)
        target_cost = -math.inf if formulation.has_cost else math.inf
        pool = ClusterPool(len(blocks)) if _can_recombine(problem, formulation, len(blocks)) else None
        worker = Worker(build_search_state(partition, terms, graph, seed), context, target_cost, pool)
        worker.load_solution(labels)
        if not context.is_expired:
            worker.calibrate_schedule(should_warm_up=not has_warm_start)
        return worker

    workers = context.map_items(start_worker, rng.integers(2**63, size=_WORKER_COUNT).tolist())
    if context.is_expired and start is None:
        return SolverResult("search", None)
    # Heat alone rarely opens a cluster that has a lower limit, so with a free k, restarts begin from many clusters.
    restart_labels = labels if start is None and not formulation.is_required.all() else None
    search = RestartSearch(workers, context, formulation, restart_labels)
    max_work = context.effort * compute_default_work(contraction)
    if is_assigned and search.best.violation == 0 and not problem.has_soft_constraints:
        max_work *= _POLISH_WORK_FRACTION
    search.run_restarts(list_strategies(problem, formulation), _MIN_WORK_FRACTION * max_work, max_work, has_warm_start)
    return build_annealing_result(search.best, blocks, formulation)


def is_evidently_infeasible(contraction: Contraction, formulation: Formulation) -> bool:
    """Return whether a block contains a cannot-link, or there are too many names or too few blocks."""
    blocks = contraction.blocks
    has_too_few_blocks = np.count_nonzero(blocks.row_counts) < np.count_nonzero(formulation.is_required)
    return bool(contraction.has_internal_conflict or len(blocks.anchors) > formulation.k or has_too_few_blocks)


def build_annealing_result(solution: Solution, blocks: Blocks, formulation: Formulation) -> SolverResult:
    row_labels = solution.labels[blocks.block_of_row]
    if solution.violation:
        return SolverResult("search", None, infeasible_labels=row_labels)
    return SolverResult("search", row_labels if formulation.is_required.all() else _remove_empty_clusters(row_labels))


def compute_default_work(contraction: Contraction) -> float:
    block_count = len(contraction.blocks)
    size = block_count + len(contraction.edge_costs) / _EDGES_PER_BLOCK
    work = min(_TINY_WORK_PER_PAIR * (size + 4) ** 2, _WORK_AT_SIZE_100 * (size / 100) ** _WORK_EXPONENT, _PLATEAU_WORK)
    return float(max(work, _MIN_WORK_PER_BLOCK * size))


def _can_recombine(problem: Problem, formulation: Formulation, block_count: int) -> bool:
    """Return whether set partitioning can pay: its relaxation is weak for large clusters, and slow without locality."""
    max_blocks = _MAX_COMPACT_RECOMBINED_BLOCKS if formulation.has_compact_clusters else _MAX_RECOMBINED_BLOCKS
    is_applicable = formulation.has_cost and formulation.variance_sign >= 0 and not problem.max_outliers
    return is_applicable and _MIN_RECOMBINED_BLOCKS <= block_count <= max_blocks


def _remove_empty_clusters(labels: Int32Array) -> Int32Array:
    """Number the clusters in use consecutively, in their order."""
    numbers = np.cumsum(np.bincount(labels[labels != OUTLIER], minlength=1) > 0) - 1
    return np.append(numbers, OUTLIER).astype(np.int32)[labels]
