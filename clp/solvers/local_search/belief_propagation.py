"""Reinforced belief propagation over the hard cannot-links.

Near the density at which a coloring stops existing, local search stalls far from a solution. Message passing does
not, if each block is gradually biased toward its own previous marginal.
"""

from collections.abc import Iterator

import numpy as np

from clp.graph.contraction import Contraction
from clp.numerics.array_types import Float32Array, Float64Array, Int32Array, Int64Array
from clp.numerics.jit import jit_kernel
from clp.problem.constraints import HARD
from clp.runtime.context import RunContext

MAX_MESSAGE_CELLS = 20_000_000
CANDIDATE_COUNT = 12
_SMOOTHING = 1e-4  # no message excludes a cluster entirely, so a wrong decision can be reversed
_MAX_REINFORCEMENT = 0.4


def generate_candidate_colorings(
    contraction: Contraction, sweep_count: int, rng: np.random.Generator, context: RunContext
) -> Iterator[Int32Array]:
    """Yield each block's most probable cluster `CANDIDATE_COUNT` times in `sweep_count` sweeps.

    The reinforcement grows over the sweeps. Stops early if `context` expires.
    """
    k = contraction.k
    block_count = len(contraction.blocks)
    is_hard = contraction.edge_costs == HARD
    sources = contraction.neighbors.set_indices[is_hard].astype(np.int64)
    targets = contraction.neighbors.indices[is_hard].astype(np.int64)
    offsets = np.searchsorted(sources, np.arange(block_count + 1))
    reverse_edges = np.empty(len(sources), np.int64)
    reverse_edges[np.argsort(sources * block_count + targets)] = np.argsort(targets * block_count + sources)
    messages = rng.dirichlet(np.full(k, 10), len(sources)).astype(np.float32)
    marginals = np.full((block_count, k), 1 / k)
    sweeps_per_candidate = sweep_count // CANDIDATE_COUNT
    for candidate in range(CANDIDATE_COUNT):
        for sweep in range(sweeps_per_candidate):
            if context.is_expired:
                return
            fraction_done = (candidate + sweep / sweeps_per_candidate) / CANDIDATE_COUNT
            _update_messages(offsets, reverse_edges, messages, marginals, _MAX_REINFORCEMENT * fraction_done**2)
        yield marginals.argmax(axis=1).astype(np.int32)


@jit_kernel
def _update_messages(
    offsets: Int64Array,
    reverse_edges: Int64Array,
    messages: Float32Array,
    marginals: Float64Array,
    reinforcement: float,
) -> None:
    """Run one damped sweep. A block's prior is its previous marginal raised to the power `reinforcement`.

    `messages[edge, c]` is the probability that the edge's target would take cluster c without that edge.
    """
    k = marginals.shape[1]
    for block in range(len(marginals)):
        for cluster in range(k):
            marginals[block, cluster] = (marginals[block, cluster] + 1e-12) ** reinforcement
        for edge in range(offsets[block], offsets[block + 1]):
            total = 0.0
            for cluster in range(k):
                marginals[block, cluster] *= 1 + _SMOOTHING - messages[edge, cluster]
                total += marginals[block, cluster]
            for cluster in range(k):
                marginals[block, cluster] /= total
        for edge in range(offsets[block], offsets[block + 1]):
            total = 0.0
            for cluster in range(k):
                total += marginals[block, cluster] / (1 + _SMOOTHING - messages[edge, cluster])
            for cluster in range(k):
                message = marginals[block, cluster] / (1 + _SMOOTHING - messages[edge, cluster]) / total
                messages[reverse_edges[edge], cluster] = (messages[reverse_edges[edge], cluster] + 3 * message) / 4
