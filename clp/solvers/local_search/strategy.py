"""Strategy selection: restarts for few blocks, sampling and parallel descent for many."""

from dataclasses import replace

from clp.numerics.array_types import Float64Array, Int32Array
from clp.runtime.context import RunContext
from clp.solvers.local_search.decomposition import is_decomposable, search_in_groups
from clp.solvers.local_search.parallel_descent import ParallelDescent
from clp.solvers.local_search.restarts import SearchLimits, WorkerGroup, generate_worker_seeds, search_with_restarts
from clp.solvers.local_search.sampling import compute_sample_size, initialize_from_samples, is_sweep_expensive
from clp.solvers.local_search.worker import SearchContext, SearchWorker

_MAX_DESCENT_SSE_INCREASE = 0.01  # if constraints add more than this fraction to the SSE, descent alone does poorly
_MAX_ANNEALED_BLOCKS = 100_000


def find_best_clustering(
    search_context: SearchContext,
    search_limits: SearchLimits,
    context: RunContext,
    initial_labels: Int32Array | None = None,
) -> SearchWorker:
    """Return a worker that holds the best labels found, which may be infeasible. `initial_labels` is per block."""
    search_problem = search_context.search_problem
    constraints = search_problem.constraints
    block_count = len(search_problem.weights)
    is_dense = len(constraints.neighbors) > block_count * max(4, search_problem.k / 4)
    is_small = block_count <= 3 * compute_sample_size(search_problem.k) and not is_sweep_expensive(search_problem)
    if is_small or (is_dense and block_count <= _MAX_ANNEALED_BLOCKS):
        if initial_labels is None:
            return search_with_restarts(search_context, search_limits, context)
        return resume_from_labels(search_context, search_limits, context, initial_labels)
    if initial_labels is None and is_decomposable(search_context):
        worker = search_in_groups(search_context, context)
        if worker.is_valid or context.is_expired:
            return worker
    if initial_labels is None:
        descent = initialize_from_samples(search_context, context)
    else:
        descent = ParallelDescent(search_context, context)
        descent.worker.labels[:] = initial_labels
    sse_increase = descent.run_descent()
    worker = descent.worker
    can_anneal = is_dense or block_count <= _MAX_ANNEALED_BLOCKS
    should_anneal = constraints.has_links and sse_increase > _MAX_DESCENT_SSE_INCREASE and can_anneal
    if context.is_expired or (worker.is_valid and not should_anneal):
        return worker
    resumed = resume_from_labels(search_context, search_limits, context, worker.labels, worker.state.multipliers)
    resumed.optimized |= worker.optimized
    return resumed


def resume_from_labels(
    search_context: SearchContext,
    search_limits: SearchLimits,
    context: RunContext,
    labels: Int32Array,
    multipliers: Float64Array | None = None,
) -> SearchWorker:
    """Run one short search from the block `labels`. With the `multipliers` of a descent, it begins by annealing."""
    reduced_limits = replace(search_limits, max_stall_work=search_limits.max_stall_work / 4)
    group = WorkerGroup(search_context, generate_worker_seeds(context), reduced_limits, context)
    group.resume_search(labels, multipliers)
    return group.restore_best_worker()
