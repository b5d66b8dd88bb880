"""The annealer for regions as a solver: from a problem with `connected by` to labels for its rows."""

import itertools
import math

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.annealing.regions.initial import find_preferred_labels
from clp.solvers.annealing.regions.levels import Level, build_level, coarsen_level, transfer_labels
from clp.solvers.annealing.regions.restarts import RegionSearch
from clp.solvers.annealing.regions.worker import RegionWorker
from clp.solvers.annealing.solve import build_annealing_result, compute_default_work, is_evidently_infeasible
from clp.solvers.annealing.strategies import LOOSE, STRICT
from clp.solvers.annealing.worker import Solution

_REFINEMENT_WORK_PER_BLOCK, _MIN_REFINEMENT_FRACTION = 1_200, 0.1  # the fraction is of the coarsest level's work
_REFINEMENT_LEVEL = 0.7
_FEASIBILITY_WORK_FACTOR = 4


def anneal_regions(
    problem: Problem, contraction: Contraction, context: RunContext, start: Int32Array | None = None
) -> SolverResult:
    """Like `run_annealing`, for a `problem` with a `Connectivity` constraint."""
    finest, blocks, rng = build_level(problem, contraction), contraction.blocks, context.create_rng()
    if is_evidently_infeasible(contraction, finest.formulation):
        return SolverResult("search", None)
    start_labels = None if start is None else blocks.contract_labels(start)
    preferred_labels = start_labels if start_labels is not None and problem.names else find_preferred_labels(finest)
    levels = coarsen_level(finest, preferred_labels, rng, context)[::-1]
    if context.is_expired:
        return SolverResult("search", None)
    search = RegionSearch(levels[0], transfer_labels(preferred_labels, finest, levels[0]), context, rng)
    max_work = context.effort * compute_default_work(levels[0].contraction)
    search.run_restarts(max_work, len(levels) == 1)
    best, min_work = search.best, _MIN_REFINEMENT_FRACTION * max_work
    for coarse, fine in itertools.pairwise(levels):
        labels = transfer_labels(best.labels, coarse, fine)
        refined = None if context.is_expired else _refine_labels(fine, labels, min_work, context, rng)
        best = refined if refined and refined.violation < math.inf else Solution(best.violation, best.cost, labels)
    if start_labels is not None and not context.is_expired:
        best = min(best, _refine_labels(finest, start_labels, min_work, context, rng))
    return build_annealing_result(best, blocks, finest.formulation)


def _refine_labels(
    level: Level, labels: Int32Array, min_work: float, context: RunContext, rng: np.random.Generator
) -> Solution:
    """Anneal the boundaries of `labels`. The violation is infinite if `context` expires before they are loaded."""
    context.report_progress("refining the regions", None)
    worker = RegionWorker(level, int(rng.integers(2**63)), context, is_refinement=True)
    initial = worker.load_solution(labels)
    if initial.violation == math.inf or (initial.violation == 0 and not level.formulation.has_cost):
        return initial
    worker.calibrate_temperatures()
    work = max(context.effort * _REFINEMENT_WORK_PER_BLOCK * len(labels), min_work)
    solution = worker.cool_solution(LOOSE if initial.violation else STRICT, work, _REFINEMENT_LEVEL)
    return worker.find_feasible_solution(_FEASIBILITY_WORK_FACTOR * work) if solution.violation else solution
