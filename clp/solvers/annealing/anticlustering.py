"""A first solution for `maximize variance` with many clusters, by repeated linear assignment.

One block is taken from each cluster, and these are dealt back so that the cluster means are closest to the overall
mean. One assignment weighs k² swaps, at a small fraction of the cost of proposing them.
"""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from clp.graph.blocks import Blocks
from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.annealing.kinds.variance import compute_block_means

MIN_ASSIGNED_CLUSTERS = 50  # with fewer, swaps are as good
_MAX_ASSIGNMENT_SIZE = 1_000
_CELLS_PER_PASS = 2e7  # of all cost matrices
_PASS_COUNT = 3


def assign_anticlusters(problem: Problem, blocks: Blocks, context: RunContext) -> Int32Array:
    """Return a cluster per block, with equally many blocks in each up to one. Constraints are ignored."""
    weights, means = compute_block_means(problem, blocks)
    vectors, k, rng = weights[:, None] * means, problem.k, context.create_rng()
    size = int(np.clip(_CELLS_PER_PASS / len(blocks), MIN_ASSIGNED_CLUSTERS, _MAX_ASSIGNMENT_SIZE))
    # The first pass deals the most extreme blocks first, so that the later ones can compensate for them.
    order = np.argsort(-(vectors**2).sum(axis=1), kind="stable")
    layers = np.append(order, np.full(-len(blocks) % k, len(blocks))).reshape(-1, k)  # column c holds cluster c
    vectors = np.vstack([vectors, np.zeros(vectors.shape[1])])  # for the entries that pad the last layer
    sums = np.zeros((k, vectors.shape[1]))
    for pass_index in range(_PASS_COUNT):
        for layer in layers:
            if pass_index:
                sums -= vectors[layer]
            for clusters in np.array_split(rng.permutation(k), -(-k // size)):
                if not context.is_expired:
                    dealt = layer[clusters]
                    # `einsum` does not use BLAS, whose rounding may depend on the thread count.
                    costs = np.einsum("cd,bd->cb", sums[clusters], vectors[dealt])
                    layer[clusters] = dealt[linear_sum_assignment(costs)[1]]
            sums += vectors[layer]
        layers[:-1] = rng.permuted(layers[:-1], axis=0)
    labels = np.empty(len(blocks) + 1, np.int32)
    labels[layers] = np.arange(k)
    labels[blocks.anchors] = np.arange(len(blocks.anchors))
    return labels[:-1]
