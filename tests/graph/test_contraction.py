import numpy as np
import pytest

from clp.graph.contraction import contract_must_links
from tests.support.small_problems import compute_penalties, enumerate_labelings, generate_random_problem


def compute_block_cost(contraction, labels):
    """Return the cost of the block `labels`, as the docstrings of `Contraction` define it."""
    neighbors, counted_sets = contraction.neighbors, contraction.counted_sets
    cost = contraction.edge_costs[labels[neighbors.set_indices] == labels[neighbors.indices]].sum() / 2
    first, second = labels[contraction.cliques.indices[contraction.cliques.list_entry_pairs()]].T
    is_clique_violated = (first == second).any()
    i, j = counted_sets.sets.list_entry_pairs().T
    set_indices = counted_sets.sets.set_indices[i]
    is_same_cluster = labels[counted_sets.sets.indices[i]] == labels[counted_sets.sets.indices[j]]
    pair_costs = counted_sets.signs[set_indices] * (
        counted_sets.counts[i] * counted_sets.weights[j] + counted_sets.weights[i] * counted_sets.counts[j]
    )
    if (
        contraction.has_internal_conflict
        or is_clique_violated
        or pair_costs[is_same_cluster & counted_sets.is_hard[set_indices]].sum() > 0
    ):
        return np.inf
    return cost + pair_costs[is_same_cluster & ~counted_sets.is_hard[set_indices]].sum() / 2


@pytest.mark.parametrize("max_listed_pairs", [0, 1000])
@pytest.mark.parametrize("seed", range(60))
def test_block_costs_differ_from_the_penalty_by_a_constant(seed, max_listed_pairs):
    problem = generate_random_problem(seed, row_range=(4, 6), soft_probability=0.7)
    contraction = contract_must_links(problem, max_listed_pairs)
    labelings = enumerate_labelings(problem)[::3]
    offsets = []
    for labels, penalty in zip(labelings, compute_penalties(problem, labelings), strict=True):
        block_labels = contraction.blocks.contract_labels(labels)
        preserves_blocks = (block_labels[contraction.blocks.block_of_row] == labels).all()
        cost = compute_block_cost(contraction, block_labels) if preserves_blocks else np.inf
        assert np.isfinite(cost) == np.isfinite(penalty)
        if np.isfinite(cost):
            offsets.append(penalty - cost * problem.unit)
            assert (contraction.blocks.expand_labels(block_labels, problem.k) == labels).all()
    assert offsets == pytest.approx(offsets[:1] * len(offsets))
