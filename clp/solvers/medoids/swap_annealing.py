"""Simulated annealing over swaps of a medoid and a site, on truncated costs and without constraints.

A *client* is a set of rows that is assigned as a whole, and a *site* is a row that may become a medoid. Each client's
costs are capped near its third nearest initial medoid, so a site lists only about 3 / k of the clients. A site is
evaluated against all medoids at once (Schubert and Rousseeuw, 2021).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array, PointArray
from clp.numerics.jit import jit_internal, jit_kernel, to_int64
from clp.numerics.kernel_random import draw_uniform
from clp.numerics.pairwise_distances import PairwiseDistances
from clp.numerics.ragged_array import RaggedArray
from clp.runtime.blas_threads import limit_blas_threads
from clp.runtime.context import RunContext

_CAP_RANK = 3
_CAP_FACTOR = 1.02
_MIN_TRUNCATED_CELLS = 250_000  # a smaller cost matrix is kept whole
_MAX_UNTRUNCATED_CELLS = 4_000_000
_MAX_ENTRIES = 12_000_000
_MAX_DISTANCE_STEPS = 1.5e8
_FACTORIZATION_SPEEDUP = 10
_CELLS_PER_CHUNK = 1 << 18
_MIN_DOT_PRODUCT_COST = 1e-4  # a squared distance relative to the squared norms; single precision cannot resolve less
_REPLICA_COUNT = 2
_SWEEP_COUNT = 30
_FULL_SWEEP_INTERVAL = 5
_PROMISING_FRACTION = 0.2  # of the sites, which the other sweeps evaluate
_INITIAL_TEMPERATURE = 0.3  # times a client's mean cost and the square root of the clients per cluster


class SiteCosts(NamedTuple):
    """Per site, the clients that it serves below their caps."""

    offsets: Int64Array
    clients: NDArray[np.uint32]
    costs: Float32Array
    caps: Float32Array  # per client


class SwapState(NamedTuple):
    medoids: Int64Array  # indices of sites
    medoid_costs: Float32Array  # (clients, k), capped
    nearest: NDArray[np.uint32]  # per client, an index into `medoids`
    min_costs: Float32Array  # (clients, 2): the lowest and the second lowest
    removal_costs: Float64Array  # (2, k): the increase if a medoid is removed, and a buffer
    changes: Float64Array  # per site, the change in cost of its best swap when it was last evaluated
    rng_state: NDArray[np.uint64]


def compute_sample_size(distances: PairwiseDistances, k: int, has_plain_rows: bool) -> int:
    """Return the most sites and clients to use. With `has_plain_rows`, each client is one row without a weight."""
    is_factorized = has_plain_rows and not len(distances.matrix)
    steps_per_cell = distances.steps_per_distance / (_FACTORIZATION_SPEEDUP if is_factorized else 1)
    max_cell_count = min(_MAX_ENTRIES * max(k / _CAP_RANK, 1), _MAX_DISTANCE_STEPS / steps_per_cell)
    max_cell_count = max_cell_count if k > _CAP_RANK else min(max_cell_count, _MAX_UNTRUNCATED_CELLS)
    return int(min(max_cell_count**0.5, _MAX_ENTRIES / k))


def build_site_costs(
    distances: PairwiseDistances,
    sites: Int32Array,
    clients: RaggedArray,
    weights: Float64Array | None,
    medoids: Int32Array,
    context: RunContext,
) -> SiteCosts | None:
    """Return the costs from the rows `sites` to `clients`, capped by those of `medoids`; None on expiry."""
    medoid_costs = distances.sum_distances(medoids, clients, weights)
    scale = float(medoid_costs.min(axis=0).mean()) or 1.0  # keeps the costs in the range of single precision
    is_truncated = len(medoids) > _CAP_RANK and len(sites) * len(clients) > _MIN_TRUNCATED_CELLS
    if is_truncated:
        caps = np.partition(medoid_costs, _CAP_RANK - 1, axis=0)[_CAP_RANK - 1]
    else:
        caps = distances.sum_distances(sites, clients, weights).max(axis=0)
    caps = (_CAP_FACTOR / scale * caps).astype(np.float32)
    factors = None
    if is_truncated and weights is None and len(clients.indices) == len(clients) and not len(distances.matrix):
        factors = _factorize_squared_distances(distances.points[sites], distances.points[clients.indices], scale)
    limits = caps if factors is None else caps**2

    def list_entries(chunk: Int64Array) -> tuple[Int64Array, NDArray[np.uint32], Float32Array]:
        if context.is_expired:
            chunk = chunk[:0]
        if factors is None:
            values = (distances.sum_distances(sites[chunk], clients, weights) / scale).astype(np.float32)
        else:
            values = factors[0][chunk] @ factors[1]
        cells = np.flatnonzero(values < limits)
        costs = values.ravel()[cells]
        counts = np.diff(np.searchsorted(cells, np.arange(len(chunk) + 1) * len(caps)))
        columns = cells.astype(np.uint32) - np.repeat(np.arange(len(chunk), dtype=np.uint32) * len(caps), counts)
        return counts, columns, costs if factors is None else np.sqrt(np.maximum(costs, 0))

    chunks = np.array_split(np.arange(len(sites)), 1 + len(sites) * len(clients) // _CELLS_PER_CHUNK)
    with limit_blas_threads():
        counts, columns, costs = map(np.concatenate, zip(*context.map_items(list_entries, chunks), strict=True))
    return None if context.is_expired else SiteCosts(np.append(0, np.cumsum(counts)), columns, costs, caps)


def _factorize_squared_distances(
    sites: PointArray, clients: PointArray, scale: float
) -> tuple[Float32Array, Float32Array] | None:
    """Return two matrices whose product is the squared distances in units of `scale`, or None if it is inaccurate."""
    origin = clients.mean(axis=0, dtype=np.float64)
    sites, clients = (sites - origin) / scale, (clients - origin) / scale
    site_norms, client_norms = (sites**2).sum(axis=1), (clients**2).sum(axis=1)
    if _MIN_DOT_PRODUCT_COST * client_norms.mean() > 1:
        return None
    left = np.column_stack([-2 * sites, site_norms, np.ones(len(sites))])
    right = np.vstack([clients.T, np.ones(len(clients)), client_norms])
    return left.astype(np.float32), right.astype(np.float32)


def anneal_medoids(site_costs: SiteCosts, medoids: Int64Array, context: RunContext) -> list[Int64Array]:
    """Return the medoids, as indices of sites, that independent runs from `medoids` end with."""
    site_count, client_count, k = len(site_costs.offsets) - 1, len(site_costs.caps), len(medoids)
    sweep_count = math.ceil(_SWEEP_COUNT * context.effort)

    def run_replica(seed: np.random.SeedSequence) -> Int64Array:
        rng = np.random.default_rng(seed)
        state = SwapState(
            medoids.copy(),
            np.repeat(site_costs.caps[:, None], k, axis=1),
            np.zeros(client_count, np.uint32),
            np.repeat(site_costs.caps[:, None], 2, axis=1),
            np.zeros((2, k)),
            np.zeros(site_count),
            rng.integers(1 << 63, size=1, dtype=np.uint64),
        )
        for sweep in range(sweep_count + 2):
            if context.is_expired:
                break
            sites = np.arange(site_count)
            if sweep % _FULL_SWEEP_INTERVAL:
                sites = np.argsort(state.changes, kind="stable")[: int(_PROMISING_FRACTION * site_count) + 3 * k]
            temperature = _INITIAL_TEMPERATURE * math.sqrt(client_count / k) * max(1 - sweep / sweep_count, 0) ** 2
            _sweep_sites(site_costs, state, rng.permutation(sites), temperature, sweep == 0)
        return state.medoids

    return context.map_items(run_replica, np.random.SeedSequence(context.seed).spawn(_REPLICA_COUNT))


@jit_internal
def _replace_medoid(site_costs: SiteCosts, state: SwapState, index: int, site: int) -> None:
    """Make `site` the medoid number `index`, and update the clients of the previous medoid and of `site`."""
    for is_opening in range(2):
        current_site = site if is_opening else state.medoids[index]
        for entry in range(site_costs.offsets[current_site], site_costs.offsets[current_site + 1]):
            client = site_costs.clients[entry]
            cost, cap = site_costs.costs[entry], site_costs.caps[client]
            state.medoid_costs[client, index] = cost if is_opening else cap
            if cost > state.min_costs[client, 1]:
                continue
            nearest, lowest, second_lowest = state.nearest[client], cap, cap
            state.removal_costs[0, nearest] -= state.min_costs[client, 1] - state.min_costs[client, 0]
            for other in range(np.uint32(len(state.medoids))):
                other_cost = state.medoid_costs[client, other]
                if other_cost < second_lowest:
                    second_lowest = max(other_cost, lowest)
                    if other_cost < lowest:
                        nearest, lowest = other, other_cost
            state.nearest[client], state.min_costs[client, 0], state.min_costs[client, 1] = (
                nearest,
                lowest,
                second_lowest,
            )
            state.removal_costs[0, nearest] += second_lowest - lowest
    state.medoids[index] = site


@jit_kernel
def _sweep_sites(
    site_costs: SiteCosts, state: SwapState, sites: Int64Array, temperature: float, should_initialize: bool
) -> None:
    """Apply the best swap of each of `sites` if the Metropolis criterion accepts it."""
    k = len(state.medoids)
    losses = state.removal_costs[1]
    for index in range(k if should_initialize else 0):
        _replace_medoid(site_costs, state, index, state.medoids[index])
    for site in sites:
        for index in range(k):
            losses[index] = state.removal_costs[0, index]
        gain: Any = 0.0
        for entry in range(np.uint64(site_costs.offsets[site]), np.uint64(site_costs.offsets[site + 1])):
            client, cost = site_costs.clients[entry], site_costs.costs[entry]
            lowest, second_lowest = state.min_costs[client, 0], state.min_costs[client, 1]
            gain += max(lowest - cost, np.float32(0))
            losses[state.nearest[client]] -= second_lowest - min(max(cost, lowest), second_lowest)
        removed = 0
        for index in range(k):
            removed = index if losses[index] < losses[removed] else removed
        state.changes[site] = losses[removed] - gain
        threshold = -temperature * math.log(1 - draw_uniform(state.rng_state)) - 1e-6
        if state.changes[site] < threshold and state.medoids[removed] != site:
            _replace_medoid(site_costs, state, to_int64(removed), site)
