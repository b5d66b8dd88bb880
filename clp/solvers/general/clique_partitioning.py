"""The minimum penalty of links alone under a free k, by the triangle formulation of Grötschel and Wakabayashi (1989).

No optimal cluster needs to span two connected components of the soft must-link graph, so each is solved separately.
"""

from typing import Any

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import connected_components

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import Contraction
from clp.graph.dense_costs import compute_pair_weights, compute_soft_link_cost
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.work_budget import WORK_PER_STEP, WorkBudget
from clp.solvers.cpsat.minimization import minimize_cost
from clp.solvers.cpsat.model_builder import CpSatModelBuilder

_MAX_COMPONENT_BLOCKS = 1_000
_WORK_PER_COMPONENT = 0.003  # starting CP-SAT


def is_clique_partitioning(problem: Problem, contraction: Contraction) -> bool:
    """Return whether links between blocks determine both the cost and the feasibility of every partition."""
    blocks = contraction.blocks
    is_k_free = problem.distance_threshold == 0 and problem.k >= len(blocks) and bool(blocks.row_counts.all())
    has_other_constraints = problem.limits or problem.global_constraints or problem.max_outliers
    has_listed_soft_links = bool(contraction.counted_sets.is_hard.all())
    return problem.objective == "penalty" and is_k_free and has_listed_soft_links and not has_other_constraints


def prove_clique_partitioning(
    problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget, max_constraints: int
) -> SolverResult:
    """Improve the feasible row labels `labels` and bound the penalty, from the smallest component to the largest.

    There is no bound unless every component is reached within `budget` and its model fits `max_constraints`.
    """
    blocks, neighbors = contraction.blocks, contraction.neighbors
    is_must_link = contraction.edge_costs < 0
    edges = neighbors.set_indices[is_must_link], neighbors.indices[is_must_link]
    graph = csr_array((np.ones(len(edges[0]), np.bool_), edges), (len(blocks), len(blocks)))
    component_count, component_of_block = connected_components(graph, directed=False)
    components = RaggedArray.from_keys(component_of_block, component_count)
    block_labels = blocks.contract_labels(labels)
    total_gap = 0.0
    for component in np.argsort(components.sizes, kind="stable")[np.count_nonzero(components.sizes == 1) :]:
        member_indices = components[component]
        if budget.is_exhausted or len(member_indices) > _MAX_COMPONENT_BLOCKS:
            total_gap = np.inf
            break
        budget.consume_work(
            WORK_PER_STEP * (1e5 + 10 * (len(blocks) + len(neighbors.indices) + len(member_indices) ** 2))
        )
        weights = compute_pair_weights(contraction, member_indices)
        block_labels[member_indices], gap = _solve_component(
            weights, block_labels[member_indices], budget, max_constraints
        )
        total_gap += gap
    keys = component_of_block.astype(np.int64) * len(blocks) + block_labels
    block_labels = np.unique(keys, return_inverse=True)[1].astype(np.int32)
    labels = blocks.expand_labels(block_labels, int(block_labels.max()) + 1)
    if total_gap == np.inf:
        return SolverResult("search", labels)
    bound = evaluate_labels(problem, labels).objective - total_gap * (problem.unit or 1.0)
    return SolverResult("cpsat", labels, bound)


def _solve_component(
    weights: Float64Array, labels: Int32Array, budget: WorkBudget, max_constraints: int
) -> tuple[Int32Array, float]:
    """Return labels no worse than `labels` under the pair `weights`, and by how much they may exceed the optimum."""
    cost = compute_soft_link_cost(weights, labels)
    is_must_link = weights < 0
    if cost == 0:
        return labels, 0.0
    if np.count_nonzero(is_must_link) * len(labels) > 2 * max_constraints:
        return labels, np.inf
    builder = CpSatModelBuilder()
    first, second = np.triu_indices(len(labels), 1)
    pair_weights = weights[first, second]
    same = np.zeros(weights.shape, np.int64)
    variables = builder.add_variables(pair_weights != HARD, hint=labels[first] == labels[second])
    same[first, second] = same[second, first] = variables
    # Transitivity along must-links suffices, since the clusters are the components of the satisfied must-links.
    middle, end = np.nonzero(is_must_link)
    other = np.arange(len(labels))
    is_needed = (other != middle[:, None]) & (other != end[:, None]) & (~is_must_link[middle] | (other > end[:, None]))
    edge, other = np.nonzero(is_needed)
    triangles = np.column_stack([same[middle[edge], end[edge]], same[middle[edge], other], same[end[edge], other]])
    builder.add_linear_constraints(triangles, [1, 1, -1], upper_bound=1)
    is_soft = np.isfinite(pair_weights) & (pair_weights != 0)
    violations = builder.resolve_negations(np.where(pair_weights < 0, ~variables, variables)[is_soft])
    budget.consume_work(_WORK_PER_COMPONENT)
    parameters: dict[str, Any] = {"linearization_level": 2, "cp_model_presolve": False, "cp_model_probing_level": 0}
    values, bound = minimize_cost(builder, violations, np.abs(pair_weights[is_soft]), budget, cost, **parameters)
    if values is not None:
        new_labels = connected_components(is_must_link & (values[same] == 1), directed=False)[1].astype(np.int32)
        if (new_cost := compute_soft_link_cost(weights, new_labels)) < cost:
            labels, cost = new_labels, new_cost
    return labels, max(cost - bound, 0.0)
