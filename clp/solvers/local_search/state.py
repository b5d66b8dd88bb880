"""The mutable state of a search, with the running sums that make move costs exact and cheap."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.numerics.aligned_arrays import CACHE_LINE_BYTES, allocate_aligned_zeros
from clp.numerics.array_types import Float32Array, Float64Array, Int64Array, PointArray
from clp.numerics.simd import SIMD_WIDTH
from clp.runtime.context import create_overtime
from clp.solvers.local_search.search_problem import SearchProblem, UInt32Array

# Indices into `SearchState.totals`.
SOFT_COST = 0  # of links and rules
LIMIT_COST = 1
HARD_VIOLATIONS = 2  # violated hard pairs, weighted as described at `HARD_EDGE_COST`
LIMIT_VIOLATION = 3  # the total amount by which hard limits are violated
EMPTY_CLUSTER_COUNT = 4
RHO = 5  # the augmented Lagrangian's penalty parameter
INITIAL_RHO = 6  # its value at the last reset
# Rows of `SearchScratch.costs`.
SQUARED_DISTANCE_ROW, COST_ROW = range(2)
NO_INDEX = -1
DIRTY = -1.0  # a drift threshold that is always exceeded
BIG_M = 1e20  # a penalty that outweighs all geometric and soft costs and still fits single precision
MAX_RHO = 1e24  # the equivalent for rho, which multiplies a squared coefficient
WORK_PER_MILLISECOND = 1_000_000  # approximate, in units of `SearchScratch.work`
NOISE_LENGTH = 4096
TILE_SIZE = 4  # blocks whose distances are computed together


class SearchState(NamedTuple):
    """Every array is a view of `memory`, so that one copy saves or restores the whole state.

    Arrays that SIMD code reads are padded to a multiple of `SIMD_WIDTH` clusters.
    """

    memory: Int64Array
    totals: Float64Array
    labels: UInt32Array
    # The results of each block's last visit. A block is skipped until the summed `center_drift` of its cluster and
    # its second-best cluster reaches its drift threshold, or until a neighbor's move marks it dirty.
    second_best_clusters: UInt32Array
    drift_thresholds: Float32Array
    residuals: Float32Array  # the cost per row in the current cluster
    margins: Float32Array  # the cost of moving to the second-best cluster
    improving_cluster_mask: Int64Array  # bit c % 64 is set if cluster c has a lower geometric cost
    sums: Float64Array  # (k, dimensions)
    total_weights: Float64Array
    block_counts: Int64Array  # blocks with rows
    centers: PointArray  # (dimensions, padded k)
    padded_weights: PointArray  # `total_weights` in the dtype of the points
    padding: PointArray  # infinite beyond k
    previous_centers: PointArray  # at the last update of `center_drift`
    center_drift: Float32Array
    set_totals: Float64Array  # (counted sets, 2, k): row count and weight per cluster
    limit_totals: Float64Array  # (limits, k)
    multipliers: Float64Array  # (2, limits, k): current, and last saved while rho was small


class SearchScratch(NamedTuple):
    """The thread-local buffers and counters."""

    costs: PointArray  # (2, padded k + SIMD_WIDTH)
    set_costs: Float64Array  # same shape: the soft cost and the violated hard pairs of counted sets
    tile: PointArray  # (blocks, padded k): precomputed squared distances, which a sweep uses unless it is empty
    noise: PointArray
    rng_state: NDArray[np.uint64]
    work: Int64Array  # the work counter, in units of roughly a nanosecond
    breakout_weights: Float32Array  # penalty factors per edge, then per clique membership, then per block's sets
    overtime: Int64Array  # `RunContext.overtime`


def pad_to_simd_width(k: int) -> int:
    return -(-k // SIMD_WIDTH) * SIMD_WIDTH


def allocate_state(search_problem: SearchProblem) -> SearchState:
    block_count = len(search_problem.weights)
    dimensions = search_problem.points.shape[1]
    point_dtype = search_problem.points.dtype
    k = search_problem.k
    padded_k = pad_to_simd_width(k)
    layout: dict[str, tuple[tuple[int, ...], Any]] = {
        "totals": ((7,), np.float64),
        "labels": ((block_count,), np.uint32),
        "second_best_clusters": ((block_count,), np.uint32),
        "drift_thresholds": ((block_count,), np.float32),
        "residuals": ((block_count,), np.float32),
        "margins": ((block_count,), np.float32),
        "improving_cluster_mask": ((block_count,), np.int64),
        "sums": ((k, dimensions), np.float64),
        "total_weights": ((k,), np.float64),
        "block_counts": ((k,), np.int64),
        "centers": ((dimensions, padded_k), point_dtype),
        "padded_weights": ((padded_k,), point_dtype),
        "padding": ((padded_k,), point_dtype),
        "previous_centers": ((dimensions, padded_k), point_dtype),
        "center_drift": ((k,), np.float32),
        "set_totals": ((len(search_problem.constraints.signs), 2, k), np.float64),
        "limit_totals": (search_problem.limits.lower_bounds.shape, np.float64),
        "multipliers": ((2, *search_problem.limits.lower_bounds.shape), np.float64),
    }
    byte_counts = [math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values()]
    total_bytes = sum(byte_count + CACHE_LINE_BYTES for byte_count in byte_counts)
    memory = allocate_aligned_zeros((-(-total_bytes // 8),), np.int64)
    views: dict[str, Any] = {}
    offset = 0
    for (name, (shape, dtype)), byte_count in zip(layout.items(), byte_counts, strict=True):
        views[name] = np.ndarray(shape, dtype, memory, offset)
        offset += -(-byte_count // CACHE_LINE_BYTES) * CACHE_LINE_BYTES
    views["padding"][k:] = np.inf
    views["totals"][RHO] = MAX_RHO
    return SearchState(memory, **views)


def allocate_scratch(
    search_problem: SearchProblem,
    seed: int,
    breakout_weights: Float32Array | None = None,
    tile_rows: int = 0,
    overtime: Int64Array | None = None,
) -> SearchScratch:
    """Allocate one thread's buffers. Without `overtime`, kernels that use them never return early."""
    constraints = search_problem.constraints
    dtype = search_problem.points.dtype
    padded_k = pad_to_simd_width(search_problem.k)
    if breakout_weights is None:
        set_weight_count = len(search_problem.weights) if len(constraints.is_hard) else 0
        breakout_weights = np.ones(len(constraints.neighbors) + len(constraints.cliques) + set_weight_count, np.float32)
    # Each thread's counters get their own cache line, to avoid false sharing.
    counters = allocate_aligned_zeros((2,), np.int64)
    rng_state = counters[:1].view(np.uint64)
    rng_state[0] = seed
    return SearchScratch(
        costs=allocate_aligned_zeros((2, padded_k + SIMD_WIDTH), dtype),
        set_costs=np.zeros((2, padded_k + SIMD_WIDTH)),
        tile=allocate_aligned_zeros((tile_rows, padded_k), dtype),
        noise=_generate_gumbel_noise(padded_k, dtype),
        rng_state=rng_state,
        work=counters[1:2],
        breakout_weights=breakout_weights,
        overtime=create_overtime() if overtime is None else overtime,
    )


@functools.lru_cache(maxsize=8)
def _generate_gumbel_noise(padded_k: int, dtype: Any) -> PointArray:
    """Return noise for the Gumbel-max trick: the argmin of costs minus a random window is a Boltzmann sample."""
    return np.random.default_rng(0).gumbel(size=NOISE_LENGTH + padded_k).astype(dtype)
