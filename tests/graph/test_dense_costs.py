import numpy as np
import pytest

from clp.graph.contraction import contract_must_links
from clp.graph.dense_costs import build_dense_costs
from tests.support.small_problems import compute_penalties, enumerate_labelings, generate_random_problem


@pytest.mark.parametrize("max_listed_pairs", [0, 1000])
def test_dense_costs_match_row_level_penalties(max_listed_pairs):
    for seed in range(150):
        problem = generate_random_problem(seed, row_range=(4, 6))
        contraction = contract_must_links(problem, max_listed_pairs)
        if contraction.has_internal_conflict:
            continue
        blocks, costs = contraction.blocks, build_dense_costs(problem, contraction)
        labelings = enumerate_labelings(problem)
        for labels, penalty in zip(labelings[::5], compute_penalties(problem, labelings[::5]), strict=True):
            block_labels = blocks.contract_labels(labels)
            if (block_labels[blocks.block_of_row] == labels).all():
                is_same_cluster = block_labels[:, None] == block_labels
                assert costs.base_penalty + costs.pair_costs[is_same_cluster].sum() / 2 == pytest.approx(
                    penalty, abs=1e-9
                )
        residuals = problem.points - blocks.compute_means(problem.points)[blocks.block_of_row]
        assert costs.within_block_sse == pytest.approx(np.square(residuals).sum())
