"""Greedy agglomeration, in rounds that each merge many pairs of mutually nearest clusters."""

from typing import Any

import numpy as np
from scipy import sparse

from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.runtime.context import RunContext
from clp.solvers.dp_means.items import Items, build_aggregation_matrix
from clp.solvers.dp_means.merge_costs import compute_merge_costs
from clp.solvers.dp_means.neighbor_graph import build_neighbor_graph

_MAX_ROUNDS = 60  # a high-degree item merges once per round; the local search moves its other neighbors to it
_MAX_GRAPH_REBUILDS = 12
# A matched pair may cost this fraction more, per completed round, than the best pair at its endpoints. This keeps the
# number of rounds small.
_SLACK_PER_ROUND = 0.1


def compact_labels(labels: Int32Array) -> Int32Array:
    """Return `labels` renumbered consecutively from 0. The label -1 is preserved."""
    is_used = np.bincount(labels + 1, minlength=1)[1:] > 0
    new_labels = np.cumsum(is_used) - 1
    return np.append(new_labels, -1).astype(np.int32)[labels]


def merge_greedily(
    items: Items, graph: Any, is_saturated: BoolArray, labels: Int32Array, context: RunContext, rng: np.random.Generator
) -> Int32Array:
    """Merge the clusters of `labels` along `graph` while that lowers the objective, and return the new labels.

    `graph` and `is_saturated` come from `build_neighbor_graph`. Clusters with a saturated item may have neighbors
    that `graph` lacks, so a new graph is then built on those clusters.
    """
    labels = _merge_along_edges(items.aggregate_items(labels), build_cluster_graph(graph, labels), context, rng)[labels]
    for _ in range(_MAX_GRAPH_REBUILDS):
        cluster_count = int(labels.max()) + 1
        saturated_clusters = np.flatnonzero(np.bincount(labels, is_saturated))
        if len(saturated_clusters) < 2 or context.is_expired:
            break
        index_of_cluster = np.full(cluster_count, -1, np.int32)
        index_of_cluster[saturated_clusters] = np.arange(len(saturated_clusters))
        cluster_items = items.aggregate_items(index_of_cluster[labels])
        cluster_graph, _ = build_neighbor_graph(cluster_items, context, rng, is_exact=False)
        merged_labels = _merge_along_edges(cluster_items, cluster_graph, context, rng)
        if merged_labels.max() + 1 == len(saturated_clusters):
            break
        new_labels = np.where(
            index_of_cluster < 0, np.arange(cluster_count), cluster_count + merged_labels[index_of_cluster]
        )
        labels = compact_labels(new_labels.astype(np.int32))[labels]
    return labels


def build_cluster_graph(graph: Any, labels: Int32Array) -> Any:
    """Return the quotient of the item `graph` by `labels`, shape (clusters, clusters)."""
    aggregation = build_aggregation_matrix(labels)
    return aggregation @ graph @ aggregation.T


def _merge_along_edges(items: Items, graph: Any, context: RunContext, rng: np.random.Generator) -> Int32Array:
    """Return a label per item. An edge that does not improve is discarded, so each round is smaller than the last."""
    labels = np.arange(len(items), dtype=np.int32)
    active_items = labels.copy()  # the original items that may still merge
    current_indices = labels.copy()  # for each, its index among the aggregated `items` of this round
    for round_index in range(_MAX_ROUNDS):
        graph = sparse.triu(graph + graph.T, 1, format="csr")
        merge_costs = compute_merge_costs(items, graph)
        is_improving = merge_costs < 0
        if not is_improving.any() or context.is_expired:
            break
        sources, targets = (endpoints[is_improving].astype(np.int32) for endpoints in graph.tocoo().coords)
        # Ties are broken at random; otherwise duplicate rows would all select the same neighbor.
        costs = merge_costs[is_improving] + items.cost_parameters.cluster_cost * (1 + 1e-9 * rng.random(len(sources)))
        match_labels = np.full(len(items), -1, np.int32)
        min_costs = np.full(len(items), np.inf)
        _match_pairs(
            sources, targets, costs, np.argsort(costs), _SLACK_PER_ROUND * round_index, min_costs, match_labels
        )

        is_active = match_labels[current_indices] >= 0
        active_items = active_items[is_active]
        current_indices = current_indices[is_active]
        representatives = np.empty(len(items), np.int32)
        representatives[match_labels[current_indices]] = active_items
        labels[active_items] = representatives[match_labels[current_indices]]

        match_labels = compact_labels(match_labels)
        current_indices = match_labels[current_indices]
        items = items.aggregate_items(match_labels)
        edges = (match_labels[sources], match_labels[targets])
        graph = sparse.csr_array((np.ones(len(sources)), edges), (len(items), len(items)))
        context.report_progress("merging", None)
    return compact_labels(labels)


@jit_kernel
def _match_pairs(
    sources: Int32Array,
    targets: Int32Array,
    costs: Float64Array,
    order: Int64Array,
    slack: float,
    min_costs: Float64Array,
    match_labels: Int32Array,
) -> None:
    """Match edges greedily in `order`, each within the relative `slack` of the cheapest edge at its endpoints.

    `match_labels` becomes the source for both items of a matched edge, the item itself for an unmatched item with an
    edge, and stays -1 for an isolated item.
    """
    for edge in order:
        source = sources[edge]
        target = targets[edge]
        cost = costs[edge]
        min_costs[source] = min(min_costs[source], cost)
        min_costs[target] = min(min_costs[target], cost)
        min_cost = min(min_costs[source], min_costs[target])
        if match_labels[source] < 0 and match_labels[target] < 0 and cost <= min_cost + slack * abs(min_cost):
            match_labels[source] = match_labels[target] = source
    for item in range(len(match_labels)):
        if match_labels[item] < 0 and min_costs[item] < np.inf:
            match_labels[item] = item
