"""A heuristic search for labels that satisfy the hard constraints, ignoring the objective."""

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.runtime.context import RunContext
from clp.solvers.local_search.belief_propagation import CANDIDATE_COUNT, MAX_MESSAGE_CELLS, generate_candidate_colorings
from clp.solvers.local_search.grace_period import is_grace_exhausted
from clp.solvers.local_search.iterated_search import AnnealingParameters
from clp.solvers.local_search.search_problem import SearchProblem, build_constraint_index, build_limit_arrays
from clp.solvers.local_search.state import BIG_M, WORK_PER_MILLISECOND
from clp.solvers.local_search.worker import SearchContext, SearchWorker

_SMALL_BLOCK_THRESHOLD = 200  # up to this size, local search needs no belief propagation
_MAX_ATTEMPT_WORK = 400 * WORK_PER_MILLISECOND


def find_coloring(contraction: Contraction, context: RunContext, effort: float = 1.0) -> Int32Array | None:
    """Return block labels that satisfy all hard constraints and leave no cluster empty, or None if none are found.

    None does not prove infeasibility. The work is at most about `effort` times two seconds plus a few dozen sweeps.
    """
    if contraction.has_internal_conflict or is_grace_exhausted(context, len(contraction.blocks)):
        return None
    k = contraction.k
    weights = np.minimum(contraction.blocks.row_counts, 1)
    block_count = len(weights)
    points = np.zeros((block_count, 1), np.float32)
    limits = build_limit_arrays(contraction.linear_limits, contraction.blocks.anchors, 0.0)
    constraints = build_constraint_index(contraction, weights, 0.0)
    search_problem = SearchProblem.from_points(points, weights, k, constraints, limits)
    worker = SearchWorker(SearchContext.from_problem(search_problem, points[:0]), context, context.seed)
    rng = context.create_rng()
    worker.set_labels(rng.integers(search_problem.k, size=block_count, dtype=np.int32))
    edge_count = len(constraints.neighbors)
    work_per_cluster = len(constraints.cliques) + len(constraints.entry_sets) + limits.coefficients.size
    sweep_work = 50 * block_count + edge_count + search_problem.k * work_per_cluster
    max_work = effort * min(2000 * WORK_PER_MILLISECOND + 50 * sweep_work, 20_000 * sweep_work)
    message_cells = (edge_count + 4 * block_count) * search_problem.k

    def run_attempt(annealing_sweeps: int, breakout_sweeps: int) -> bool:
        """Anneal, then repair by the breakout method; return whether the search should stop."""
        parameters = AnnealingParameters(1.0, 1.0, BIG_M, breakout_sweeps, 0.0, True, False)
        worker.anneal_all_blocks(parameters, 1.0, 1.0, annealing_sweeps)
        context.report_progress("satisfying constraints", min(1, worker.scratch.work[0] / max_work))
        return worker.is_valid or worker.scratch.work[0] > max_work or context.is_expired

    # The breakout method solves sparse graphs at once; dense graphs need progressively slower cooling.
    sweep_count = 0
    while not run_attempt(sweep_count, 50 + 4 * sweep_count):
        sweep_count = min(2 * sweep_count + 20, 10 + _MAX_ATTEMPT_WORK // (2 * sweep_work))
        if sweep_count > 20 and edge_count > block_count > _SMALL_BLOCK_THRESHOLD and message_cells < MAX_MESSAGE_CELLS:
            pass_count = min(3 * sweep_count, int(max_work / (8 * message_cells)))
            for candidate in generate_candidate_colorings(contraction, pass_count, rng, context):
                worker.scratch.work[0] += 4 * message_cells * pass_count // CANDIDATE_COUNT
                worker.set_labels(candidate)
                if run_attempt(0, 20 + sweep_count):
                    return worker.labels.copy() if worker.is_valid else None
    return worker.labels.copy() if worker.is_valid else None
