"""The prover for medoids: a p-median model, reduced by a Lagrangian bound and solved by CP-SAT."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.graph.blocks import expand_labels_with_outliers
from clp.graph.contraction import Contraction
from clp.graph.dense_costs import build_dense_costs, compute_soft_link_cost
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD
from clp.problem.definition import OUTLIER, Problem
from clp.problem.solver_result import SolverResult
from clp.runtime.work_budget import TARGET_GAP, WorkBudget
from clp.solvers.cpsat.assignment import decode_labels
from clp.solvers.cpsat.budgeted_solve import format_model_size_note, solve_within_budget
from clp.solvers.cpsat.limit_constraints import LimitConstraints
from clp.solvers.cpsat.model_builder import MAX_CONSTRAINTS, CpSatModelBuilder
from clp.solvers.embedding import build_pairwise_distances
from clp.solvers.medoids.lagrangian_bound import LagrangianRelaxation, PMedianInstance
from clp.solvers.medoids.swap_search import MedoidSearch

MAX_ROWS = 20_000
MAX_CELLS = 16_000_000  # rows times blocks, and rows times linked block pairs

_OBJECTIVE_SCALE = 2.0**32  # the incumbent's cost, as an integer
_TIE_TOLERANCE = 1e-7
_SMALL_SITE_THRESHOLD = 12
_MAX_REMAINING_FRACTION = 0.9  # probing continues while at most this fraction of the sites remains
_CPSAT_PARAMETERS = {
    "linearization_level": 2,
    "cp_model_presolve": False,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "add_lp_constraints_lazily": False,
    "root_lp_iterations": 1_000_000,
}


def check_applicability(problem: Problem, contraction: Contraction) -> str | None:
    """Return the reason why `prove_bound` does not support `problem`, or None if it does. Builds no matrix."""
    n_rows, block_count = problem.n_rows, len(contraction.blocks)
    if n_rows > MAX_ROWS:
        return f"the medoids bound supports at most {MAX_ROWS:,} rows, got {n_rows:,}"
    sizes = np.concatenate([contraction.cliques.sizes, contraction.counted_sets.sets.sizes])
    pair_count = min(len(contraction.edge_costs) + int(sizes @ (sizes - 1)), block_count * (block_count - 1)) // 2
    for count, noun in ((block_count, "blocks"), (pair_count, "constrained pairs")):
        if n_rows * count > MAX_CELLS:
            max_count = MAX_CELLS // n_rows
            return f"with {n_rows:,} rows, the medoids bound supports at most {max_count:,} {noun}, got {count:,}"
    return None


def prove_bound(problem: Problem, contraction: Contraction, labels: Int32Array, budget: WorkBudget) -> SolverResult:
    """Improve the feasible row labels `labels`, and bound the objective from below, within `budget`."""
    blocks = contraction.blocks
    pair_costs = build_dense_costs(problem, contraction).pair_costs
    limits = LimitConstraints.from_problem(problem, contraction)
    instance = _build_instance(problem, contraction, pair_costs, limits, budget)
    search = MedoidSearch(problem, contraction, labels, budget)
    visited_keys = set[bytes]()
    penalty = evaluate_labels(replace(problem, objective="variance", limits=()), labels).penalty
    constant_cost = max(penalty - compute_soft_link_cost(pair_costs, blocks.contract_labels(labels)), 0.0)

    def get_upper_bound() -> float:
        """Return just under the incumbent's cost, which also eliminates the ties that duplicate rows cause."""
        return search.objective * (1 - _TIE_TOLERANCE) - constant_cost

    def evaluate_medoids(medoids: Int32Array) -> None:
        if (key := np.sort(medoids).tobytes()) not in visited_keys:
            visited_keys.add(key)
            search.run_alternation(medoids)

    def report_bound(bound: float) -> None:
        budget.report_gap(search.objective, constant_cost + min(bound, get_upper_bound()))

    multipliers = instance.costs[search.medoids].min(axis=0)
    relaxation = LagrangianRelaxation(instance, problem.k, multipliers, budget, get_upper_bound, evaluate_medoids)
    previous_site_count = np.inf
    while not relaxation.is_finished:
        relaxation.tighten_bound(report_bound)
        site_count = len(relaxation.sites)
        if site_count > _MAX_REMAINING_FRACTION * previous_site_count or site_count <= _SMALL_SITE_THRESHOLD:
            break
        previous_site_count = site_count
        relaxation.probe_sites(search.medoids)

    bound = relaxation.bound
    previous_upper_bound = np.inf
    notes = list[str]()
    # The integer coefficients are scaled to the incumbent's cost, so a much better incumbent requires a finer model.
    while (
        get_upper_bound() < previous_upper_bound
        and get_upper_bound() - bound > 1.5 * TARGET_GAP * search.objective
        and not budget.is_exhausted
    ):
        previous_upper_bound = get_upper_bound()
        site_of_block = np.append(search.medoids, OUTLIER)[blocks.contract_labels(search.labels)]
        is_allowed = np.zeros(instance.costs.shape, np.bool_)
        is_allowed[relaxation.sites] = relaxation.compute_assignment_mask()
        is_allowed[site_of_block[site_of_block != OUTLIER], np.flatnonzero(site_of_block != OUTLIER)] = True
        is_allowed &= is_allowed[np.arange(problem.n_rows), blocks.block_of_row][:, None]
        constraints_per_site = len(instance.pairs) + limits.terms_per_variable * len(blocks) // 32
        constraint_count = 2 * (is_allowed.sum() + constraints_per_site * is_allowed.any(axis=1).sum())
        if constraint_count > MAX_CONSTRAINTS:
            notes.append(format_model_size_note(int(constraint_count)))
            break
        site_of_block, model_bound = _solve_p_median_model(
            instance, limits, is_allowed, site_of_block, search.objective - constant_cost, budget, report_bound
        )
        block_labels = np.unique(np.append(site_of_block, OUTLIER), return_inverse=True)[1][:-1] + OUTLIER
        search.update_incumbent(expand_labels_with_outliers(blocks, block_labels.astype(np.int32), problem.k))
        bound = max(bound, model_bound)
    return SolverResult("cpsat", search.labels, constant_cost + min(bound, get_upper_bound()), notes=tuple(notes))


def _build_instance(
    problem: Problem, contraction: Contraction, pair_costs: Float64Array, limits: LimitConstraints, budget: WorkBudget
) -> PMedianInstance:
    """Return the instance with every row as a site. Its costs are incomplete if the context has expired."""
    blocks = contraction.blocks
    distances = build_pairwise_distances(problem)
    rows_of_block = RaggedArray.from_keys(blocks.block_of_row, len(blocks))
    costs = np.zeros((problem.n_rows, len(blocks)))
    for sites in np.array_split(np.arange(problem.n_rows, dtype=np.int32), 1 + problem.n_rows // 64):
        if not budget.context.is_expired:
            costs[sites] = distances.sum_distances(sites, rows_of_block, problem.row_weights)
    pairs = np.ascontiguousarray(np.argwhere(np.triu(pair_costs != 0)))
    link_costs = pair_costs[pairs[:, 0], pairs[:, 1]]
    return PMedianInstance(
        costs, blocks.block_of_row, pairs, link_costs, limits.is_outlier_candidate, limits.max_outliers
    )


def _solve_p_median_model(
    instance: PMedianInstance,
    limits: LimitConstraints,
    is_allowed: BoolArray,
    site_of_block: Int32Array,
    initial_cost: float,
    budget: WorkBudget,
    on_bound: Callable[[float], object],
) -> tuple[Int32Array, float]:
    """Return the best site or `OUTLIER` per block, and a lower bound. The hint `site_of_block` costs `initial_cost`."""
    model = CpSatModelBuilder()
    sites = np.flatnonzero(is_allowed.any(axis=1))
    is_allowed = is_allowed[sites]
    hint = sites[:, None] == site_of_block
    assignment: Int64Array = np.full(is_allowed.shape, model.add_constant(0))
    assignment[is_allowed] = model.add_variables(np.ones(is_allowed.sum()), hint=hint[is_allowed])
    open_literals = assignment[np.arange(len(sites)), instance.block_of_site[sites]]
    open_matrix = np.broadcast_to(open_literals[:, None], assignment.shape)
    outliers = limits.add_outlier_variables(model, site_of_block)
    for block in range(assignment.shape[1]):
        model.add_exactly_one(np.append(assignment[is_allowed[:, block], block], outliers[block]))
    model.add_linear_constraints(open_literals, 1, limits.k, limits.k)
    implications = np.stack([assignment, open_matrix], axis=2)[is_allowed & (assignment != open_matrix)]
    model.add_linear_constraints(implications, [1, -1], upper_bound=0)

    first, second = instance.pairs.T
    pair_costs = np.broadcast_to(instance.pair_costs, (len(sites), len(first)))
    can_violate = is_allowed[:, first] & (is_allowed[:, second] | (pair_costs < 0))
    open_per_pair = np.broadcast_to(open_literals[:, None], pair_costs.shape)
    triples = np.stack([assignment[:, first], assignment[:, second], open_per_pair], axis=2)
    model.add_linear_constraints(triples[can_violate & (pair_costs == HARD)], [1, 1, -1], upper_bound=0)
    is_soft = can_violate & (pair_costs != HARD)
    is_cannot_link = pair_costs[is_soft] > 0
    violation_hint = hint[:, first][is_soft] & (hint[:, second][is_soft] == is_cannot_link)
    violations = model.add_variables(np.ones(len(is_cannot_link)), hint=violation_hint)
    link_coefficients = np.where(is_cannot_link[:, None], [1, 1, -1, -1], [1, -1, 0, -1])
    model.add_linear_constraints(np.column_stack([triples[is_soft], violations]), link_coefficients, upper_bound=0)

    # A must-link's penalty belongs to the medoid of its first block, or to that block if it is an outlier.
    outlier_costs = np.bincount(first, np.maximum(-instance.pair_costs, 0), len(outliers))
    is_candidate = limits.is_outlier_candidate
    excess, excess_costs, excess_hint = limits.add_limit_constraints(
        model, assignment, open_literals, hint, _OBJECTIVE_SCALE / initial_cost, _OBJECTIVE_SCALE
    )
    costs: Float64Array = np.concatenate(
        [instance.costs[sites][is_allowed], np.abs(pair_costs[is_soft]), outlier_costs[is_candidate]]
    )
    scaled_costs = (np.minimum(costs / initial_cost, 2) * _OBJECTIVE_SCALE).astype(np.int64)
    coefficients = np.concatenate([scaled_costs, excess_costs])
    values = np.concatenate([hint[is_allowed], violation_hint, site_of_block[is_candidate] == OUTLIER, excess_hint])
    variables = np.concatenate([assignment[is_allowed], violations, outliers[is_candidate], excess])
    model.minimize_objective(variables, coefficients, int(coefficients @ values))
    result = solve_within_budget(
        budget,
        model,
        lambda bound: on_bound(bound / _OBJECTIVE_SCALE * initial_cost),
        relative_gap_limit=TARGET_GAP,
        **_CPSAT_PARAMETERS,
    )
    if result.values is not None:
        site_of_block = np.append(sites, OUTLIER)[decode_labels(result.values, assignment.T)]
    return site_of_block, result.bound / _OBJECTIVE_SCALE * initial_cost
