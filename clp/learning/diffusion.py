"""Cluster probabilities by diffusing seeds and links over a neighbor graph."""

import numpy as np

from clp.graph.belief_propagation import BeliefPropagation
from clp.graph.supervision import Supervision
from clp.learning.cluster_masses import balance_scores, estimate_prior_counts
from clp.learning.neighbor_graph import NeighborGraph
from clp.numerics.array_types import Float32Array, PointArray
from clp.runtime.context import RunContext

# A random walk restarts with a probability near the fraction of constrained rows, within these bounds.
_MIN_RESTART_PROBABILITY, _MAX_RESTART_PROBABILITY = 0.002, 0.2
# Larger graphs start from the solution on a sample, so shorter walks suffice.
_LARGE_ROW_COUNT, _MIN_LARGE_RESTART_PROBABILITY = 2500, 0.02
# The source mass that the initial probabilities add, as a fraction of the constrained rows' mass.
_INITIAL_FRACTION_WITH_SEEDS, _INITIAL_FRACTION_WITH_LINKS = 0.01, 0.1
_MIN_INITIAL_MASS = 0.3  # keeps a cluster without any constrained row alive
_LINK_ROUNDS = 3
# On a curve or surface with rows several edges from any seed, walks must be long, and `initial` must not outweigh them.
_MAX_LONG_PATH_DIMENSION, _LONG_PATH_HOPS = 3.0, 4
_LONG_PATH_RESTART_FACTOR, _LONG_PATH_INITIAL_FRACTION = 0.01, 1e-6


def propagate_labels(
    graph: NeighborGraph, supervision: Supervision, initial: PointArray, context: RunContext
) -> Float32Array:
    """Return each row's cluster probabilities from its neighbors, shape (rows, k), before its own constraints apply.

    `initial` holds another model's probabilities, with zeros for a row that has none. It labels the components that
    no constraint reaches. The sources are the posteriors of the constrained rows. Unless seeds alone name every
    cluster, those depend on the result, so diffusion alternates with belief propagation.
    """
    row_count, k = initial.shape
    propagation = BeliefPropagation(supervision, k)
    is_fully_seeded = not len(supervision.links) and len(supervision.seeded_clusters) == k
    minimum = _MIN_RESTART_PROBABILITY if row_count < _LARGE_ROW_COUNT else _MIN_LARGE_RESTART_PROBABILITY
    restart_probability = min(max(len(propagation.rows) / row_count, minimum), _MAX_RESTART_PROBABILITY)
    initial_fraction = _INITIAL_FRACTION_WITH_SEEDS
    has_long_paths = (
        is_fully_seeded
        and row_count < _LARGE_ROW_COUNT
        and graph.dimension < _MAX_LONG_PATH_DIMENSION
        and graph.count_hops(propagation.rows, _LONG_PATH_HOPS) == _LONG_PATH_HOPS
    )
    if has_long_paths:
        restart_probability *= _LONG_PATH_RESTART_FACTOR
        initial_fraction = _LONG_PATH_INITIAL_FRACTION
    row_scales = (graph.root_degrees / graph.root_degrees.mean())[graph.node_of_row, None]
    probabilities = initial
    for round_index in range(1 if is_fully_seeded else _LINK_ROUNDS):
        marginals = propagation.compute_marginals(probabilities, 2 if round_index else 4)
        source_counts = marginals.sum(axis=0)
        if is_fully_seeded:
            initial_masses = initial_fraction * source_counts
        else:
            initial_masses = _INITIAL_FRACTION_WITH_LINKS * source_counts + _MIN_INITIAL_MASS
        prior_counts = estimate_prior_counts(supervision, marginals, probabilities)
        sources = np.multiply(probabilities, row_scales, dtype=np.float32)
        sources *= (initial_masses / (sources.sum(axis=0) + 1e-9)).astype(np.float32)
        sources[propagation.rows] = marginals
        graph.diffuse_sources(sources, restart_probability, context, is_exact=has_long_paths)
        probabilities = balance_scores(sources, prior_counts)
    return probabilities.astype(np.float32, copy=False)
