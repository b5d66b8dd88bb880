"""The ways in which a run can treat hard constraints and whole clusters. Short runs decide which suits a problem."""

from typing import NamedTuple

from clp.problem.definition import Problem
from clp.solvers.annealing.formulation import Formulation

_MAX_STEP = 0.3


class PenaltyPolicy(NamedTuple):
    initial_scale: float  # the cost of one misplaced row, in start temperatures
    violation_rate: float  # a weight settles where its constraint is violated in this fraction of the epochs
    total_step: float  # the logarithm of the factor by which a weight can grow in one run,
    min_step: float  # and at least in one epoch

    def compute_step(self, epoch_count: float) -> float:
        """Return the logarithm of the factor that raises the weight of a violated constraint after an epoch."""
        return min(max(self.total_step / epoch_count, self.min_step), _MAX_STEP)


LOOSE = PenaltyPolicy(2, 0.15, 100, 0.02)  # crosses infeasible regions freely
STRICT = PenaltyPolicy(15, 0.002, 100, 0.1)  # stays nearly feasible, and relies on swaps and chains
UNIFORM = PenaltyPolicy(30, 0.02, 5, 0.0)  # for narrow limits, where uneven weights only push the violation around
WEAK_UNIFORM = UNIFORM._replace(initial_scale=5)  # for counts of literals, which a larger penalty freezes
FEASIBLE_ONLY = PenaltyPolicy(1e7, 0.0, 5, 0.0)  # never leaves a feasible solution


class Strategy(NamedTuple):
    penalty_policy: PenaltyPolicy
    should_relocate: bool = False
    # Spend most of a run just below its start temperature: dense links freeze within so narrow a range.
    is_focused: bool = False


def list_strategies(problem: Problem, formulation: Formulation) -> list[Strategy]:
    """Return the strategies worth trying, the likeliest first."""
    if formulation.has_medoids:  # short runs would underrate relocation, which long runs need
        return [Strategy(STRICT, should_relocate=True), Strategy(UNIFORM, should_relocate=True)]
    has_only_links = not (formulation.variance_sign or len(formulation.linear_limits) or problem.global_constraints)
    strategies = [Strategy(STRICT, is_focused=has_only_links), Strategy(LOOSE)]
    if len(formulation.linear_limits):
        strategies.append(Strategy(UNIFORM))
    if formulation.has_hard_formulas:
        strategies.insert(0, Strategy(WEAK_UNIFORM))
    has_cluster_cost = formulation.opening_costs.any() or (
        len(formulation.linear_limits) and not formulation.is_required.all()
    )
    if formulation.has_compact_clusters or has_cluster_cost or problem.names:
        strategies.insert(2, Strategy(STRICT, should_relocate=True))
    return strategies
