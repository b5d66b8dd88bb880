"""One Gibbs sweep: each constrained row samples a cluster, given its position and its neighbors' clusters."""

import math
from typing import NamedTuple

from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel


class GibbsState(NamedTuple):
    """The sampler's arrays. Constrained rows are numbered from 0, and the anchors follow them."""

    offsets: Int64Array  # per row, its first entry; an observation has an entry at each of its rows
    neighbors: Int32Array  # per entry, the node at the other end
    log_odds_ratios: Float32Array  # per entry, the gain in log odds from sharing the neighbor's cluster
    same_cluster_sums: Float32Array  # per entry, the summed probabilities of sharing it
    degrees: Float64Array  # per row, the summed effective weights of its observations about other rows
    nearest_clusters: Int32Array  # (rows, candidates)
    labels: Int32Array  # per node
    sizes: Float64Array  # per cluster, over all rows
    candidate_indices: Int32Array  # per cluster, its index among the candidates, or -1
    candidate_clusters: Int32Array  # this and the following are per-candidate buffers for one row
    priors: Float64Array
    odds: Float64Array


@jit_kernel
def run_gibbs_sweep(
    state: GibbsState,
    probabilities: Float32Array,
    noise_fraction: float,
    size_penalty: float,
    uniform_samples: Float32Array,
) -> None:
    """Resample `state.labels` in place, in time linear in the entries.

    `probabilities` is aligned with `state.nearest_clusters`. `uniform_samples` has one value in [0, 1) per row.
    """
    labels = state.labels
    sizes = state.sizes
    slot_of_cluster = state.candidate_indices
    candidates = state.candidate_clusters
    priors = state.priors
    odds = state.odds
    total_size = 0.0
    for size in sizes:
        total_size += size
    for row in range(len(uniform_samples)):
        current_cluster = labels[row]
        candidate_count = state.nearest_clusters.shape[1]
        for slot in range(candidate_count):
            cluster = state.nearest_clusters[row, slot]
            slot_of_cluster[cluster] = slot
            candidates[slot] = cluster
            priors[slot] = probabilities[row, slot]
            odds[slot] = 0.0
        # The current cluster and the neighbors' clusters are also candidates, with a geometric probability of 0.
        if slot_of_cluster[current_cluster] < 0:
            slot_of_cluster[current_cluster] = candidate_count
            candidates[candidate_count] = current_cluster
            priors[candidate_count] = 0.0
            odds[candidate_count] = 0.0
            candidate_count += 1
        for entry in range(state.offsets[row], state.offsets[row + 1]):
            cluster = labels[state.neighbors[entry]]
            if slot_of_cluster[cluster] < 0:
                slot_of_cluster[cluster] = candidate_count
                candidates[candidate_count] = cluster
                priors[candidate_count] = 0.0
                odds[candidate_count] = 0.0
                candidate_count += 1
            odds[slot_of_cluster[cluster]] += state.log_odds_ratios[entry]

        sizes[current_cluster] -= 1
        max_log_odds = -1e300
        total_odds = 0.0
        for slot in range(candidate_count):
            size_fraction = (sizes[candidates[slot]] + 1) / total_size
            priors[slot] = (1 - noise_fraction) * priors[slot] + noise_fraction * size_fraction
            odds[slot] -= size_penalty * state.degrees[row] * size_fraction
            max_log_odds = max(max_log_odds, odds[slot])
        for slot in range(candidate_count):
            odds[slot] = priors[slot] * math.exp(odds[slot] - max_log_odds)
            total_odds += odds[slot]
        for entry in range(state.offsets[row], state.offsets[row + 1]):
            state.same_cluster_sums[entry] += odds[slot_of_cluster[labels[state.neighbors[entry]]]] / total_odds

        remaining_odds = uniform_samples[row] * total_odds
        for slot in range(candidate_count):
            if remaining_odds >= 0 and odds[slot] > 0:
                current_cluster = candidates[slot]
            remaining_odds -= odds[slot]
            slot_of_cluster[candidates[slot]] = -1
        labels[row] = current_cluster
        sizes[current_cluster] += 1
