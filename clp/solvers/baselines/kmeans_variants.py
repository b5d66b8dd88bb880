"""COP-, PCK-, seeded and constrained k-means as published, built on the local search's kernels.

All four are Lloyd's algorithm. They differ in their initial centers and in the constraints on the assignment step.
Sparse rows are projected onto the span of the centers at each step, which changes no assignment.
"""

from dataclasses import replace

import numpy as np

from clp.graph.blocks import find_blocks
from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Float64Array, Int32Array
from clp.problem.constraints import HARD, GroupConstraints
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.context import RunContext
from clp.solvers.baselines.lloyd import LloydRun, compute_group_means
from clp.solvers.local_search.sequential_assignment import assign_sequentially, clear_assignments
from clp.solvers.local_search.state import NO_INDEX


def run_kmeans_variant(method: str, problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Run `cop`, `pck`, `seeded` or `constrained` on a `problem` that `validate_method` has accepted for it."""
    return _SOLVER_BY_METHOD[method](problem, contraction, context)


def run_cop_kmeans(problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Wagstaff et al. (2001): start from random rows, and assign each row in turn to its nearest feasible cluster."""
    center_rows = context.create_rng().choice(problem.n_rows, problem.k, replace=False)
    centers = compute_group_means(problem, center_rows, np.arange(problem.k), problem.k)
    run = LloydRun(problem, contraction, centers, context)
    worker = run.worker
    # The first row of a block determines the cluster of the whole block.
    first_rows = np.unique(contraction.blocks.block_of_row, return_index=True)[1]

    def assign_blocks() -> bool:
        first_row_problem = worker.search_problem._replace(points=run.get_normalized_points(first_rows))
        clear_assignments(worker.state)
        return (
            assign_sequentially(first_row_problem, worker.state, worker.scratch, worker.buffers.all_blocks) == NO_INDEX
        )

    failure_message = "COP-KMeans found no feasible cluster for a row, which does not prove infeasibility"
    return run.run_iterations("cop", assign_blocks, failure_message)


def run_pck_means(problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Basu et al. (2003): start from the largest must-link neighborhoods; assign in random order, with penalties."""
    rng = context.create_rng()
    centers = complete_centers(compute_neighborhood_centers(problem), problem, rng)
    run = LloydRun(problem, contraction, centers, context)
    worker = run.worker
    nonempty_count = np.count_nonzero(contraction.blocks.row_counts)
    clear_assignments(worker.state)

    def assign_blocks() -> bool:
        # An anchor block without rows follows its soft seeds, so it is assigned after them.
        rng.shuffle(worker.buffers.all_blocks[:nonempty_count])
        assign_sequentially(worker.search_problem, worker.state, worker.scratch, worker.buffers.all_blocks)
        return True

    return run.run_iterations("pck", assign_blocks, "PCK-Means stopped with hard constraints violated")


def run_seeded_kmeans(problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Basu et al. (2002): the seeds determine the initial centers and may then change cluster."""
    return _run_from_seeds("seeded", problem, np.empty(0, np.int32), context)


def run_constrained_kmeans(problem: Problem, contraction: Contraction, context: RunContext) -> SolverResult:
    """Basu et al. (2002): the seeds determine the initial centers and stay in their clusters."""
    return _run_from_seeds("constrained", problem, problem.label_constraints.rows, context)


def _run_from_seeds(method: str, problem: Problem, fixed_rows: Int32Array, context: RunContext) -> SolverResult:
    """Run Lloyd's algorithm from the seed means. `fixed_rows`, all seed rows or none, never change cluster."""
    seeds = problem.label_constraints
    unconstrained = Problem(problem.points, problem.k, row_weights=problem.row_weights, sparse=problem.sparse)
    seed_centers = compute_group_means(problem, seeds.rows, seeds.clusters, len(problem.names))
    centers = complete_centers(seed_centers, problem, context.create_rng())
    run = LloydRun(unconstrained, contract_must_links(unconstrained), centers, context)
    worker = run.worker
    clear_assignments(worker.state)
    worker.labels[fixed_rows] = seeds.clusters[: len(fixed_rows)]
    free_rows = np.delete(worker.buffers.all_blocks, fixed_rows)

    def assign_blocks() -> bool:
        return assign_sequentially(worker.search_problem, worker.state, worker.scratch, free_rows) == NO_INDEX

    return run.run_iterations(method, assign_blocks, "the seeds leave a cluster without rows")


def compute_neighborhood_centers(problem: Problem) -> Float64Array:
    """Return the means of the k largest must-link components; if fewer exist, add a row cannot-linked to them all."""
    links = problem.links
    label_constraints = problem.label_constraints
    hardened = replace(
        problem,
        links=replace(links, weights=np.where(links.weights > 0, HARD, 0)),
        label_constraints=replace(label_constraints, weights=np.full(len(label_constraints), HARD)),
        group_constraints=tuple(_harden_groups(groups) for groups in problem.group_constraints if groups.is_must_link),
    )
    blocks = find_blocks(hardened)
    sizes = blocks.row_counts + np.bincount(blocks.anchors, minlength=len(blocks))
    largest = np.argsort(-sizes, kind="stable")[: problem.k]
    largest = largest[sizes[largest] > 1]
    if 0 < len(largest) < problem.k:
        cannot_links = blocks.block_of_row[links.rows[~links.is_must_link]]
        cannot_links = np.concatenate([cannot_links, cannot_links[:, ::-1]])
        is_singleton_link = (sizes[cannot_links[:, 0]] == 1) & (sizes[cannot_links[:, 1]] > 1)
        singletons = np.unique(cannot_links[is_singleton_link], axis=0)[:, 0]
        largest = np.append(largest, np.flatnonzero(np.bincount(singletons) == len(largest))[:1])
    ranks = np.full(len(blocks), -1)
    ranks[largest] = np.arange(len(largest))
    rows = np.flatnonzero(ranks[blocks.block_of_row] >= 0)
    return compute_group_means(problem, rows, ranks[blocks.block_of_row[rows]], len(largest))


def _harden_groups(groups: GroupConstraints) -> GroupConstraints:
    """Return hard must-link groups that connect at least the rows that `groups` connects."""
    if groups.is_hard:
        return groups
    is_positive = groups.signs > 0
    return GroupConstraints(groups.statement, True, groups.sets.select_sets(is_positive), groups.signs[is_positive])


def complete_centers(centers: Float64Array, problem: Problem, rng: np.random.Generator) -> Float64Array:
    """Extend `centers` to k rows with small random perturbations of the global mean."""
    perturbations = rng.normal(0, 0.1, (problem.k - len(centers), centers.shape[1]))
    if not len(perturbations):
        return centers
    if problem.sparse is None:
        mean = problem.points.mean(axis=0, dtype=np.float64)
        deviations = problem.points.std(axis=0)
    else:
        mean = problem.sparse.mean(axis=0)
        deviations = np.sqrt(np.maximum(problem.sparse.power(2).mean(axis=0) - mean**2, 0))
    return np.concatenate([centers, mean + perturbations * deviations])


_SOLVER_BY_METHOD = {
    "cop": run_cop_kmeans,
    "pck": run_pck_means,
    "seeded": run_seeded_kmeans,
    "constrained": run_constrained_kmeans,
}
