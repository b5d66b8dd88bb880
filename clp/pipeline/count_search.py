"""The search for the best number or subset of clusters, as a sequence of problems with a fixed k."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from clp.conflicts.core_bisection import run_feasibility_trial
from clp.conflicts.core_search import find_quick_cores
from clp.conflicts.general_feasibility import remove_soft_constraints
from clp.evaluation.evaluator import Evaluation, evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.cluster_count import CountObjective
from clp.problem.definition import Problem
from clp.problem.extents import ExtentLimit
from clp.problem.job import Job, select_job_clusters
from clp.problem.limits import is_monotone_upper_limit
from clp.problem.solver_result import SolverResult
from clp.runtime.context import ContextExpiredError, RunContext
from clp.runtime.work_budget import WorkBudget
from clp.solvers.center_assignment import compute_row_costs
from clp.solvers.cluster_count.candidates import Candidate, CandidateModel
from clp.solvers.cluster_count.capacities import build_capacity_conditions, list_cluster_types
from clp.solvers.cluster_count.center_selection import build_cover_conditions, iterate_center_swaps, sample_rows
from clp.solvers.covering import count_separated_rows, find_cover, list_hard_extents
from clp.solvers.dispatch import optimize_feasible_labels, run_method
from clp.solvers.feasibility.find_labels import FeasibilityResult
from clp.solvers.weight_unit import ensure_weight_unit

_SMALL_PROBLEM_THRESHOLD = 20  # rows; CP-SAT decides such a problem faster than a search fails
_SMALL_PROBLEM_TRIALS, _LARGE_PROBLEM_TRIALS = 128, 3  # candidates in order of cost, beyond those of the bisection
_MAX_BISECTION_TRIALS = 40
_CENTER_SWAP_TRIALS = 4
_PROOF_WORK = 0.5
_MAX_REFINED_COVER_ROWS = 20_000  # times the effort; a larger cover takes too long to improve
_TIME_SHARES = 2  # a trial takes at most this fraction of the remaining time


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    """The outcome for one candidate. Without an `evaluation`, it is undecided unless `result.is_infeasible`."""

    candidate: Candidate
    job: Job
    result: SolverResult
    evaluation: Evaluation | None = None


def _is_splittable(problem: Problem) -> bool:
    """Return whether splitting a cluster between two blocks of must-linked rows violates no limit."""
    has_global_constraints = any(
        constraint.is_hard and not (isinstance(constraint, ExtentLimit) and not constraint.is_radius)
        for constraint in problem.global_constraints
    )
    return not has_global_constraints and all(
        is_monotone_upper_limit(limit) for limit in problem.limits if limit.is_hard
    )


class CountSearch:
    """Tries candidates for `objective`. `method` is `auto`, `search`, `exact` or `cpsat`.

    Without a `method`, only feasibility is sought.
    """

    def __init__(self, job: Job, objective: CountObjective, context: RunContext, method: str | None) -> None:
        if method is None:
            job = replace(job, problem=remove_soft_constraints(job.problem))
        problem = job.problem
        self._job, self._context, self._method = job, context, method
        self._is_small = problem.n_rows <= _SMALL_PROBLEM_THRESHOLD
        self._is_exact = method in ("exact", "cpsat")
        self._types = list_cluster_types(problem, objective)
        # If so, a proof that k clusters are infeasible also holds for fewer.
        self._is_monotone = not problem.names and _is_splittable(problem)
        blocks = contract_must_links(replace(problem, limits=())).blocks
        max_count = min(objective.max_count, int(np.count_nonzero(blocks.row_counts)))
        conditions = build_capacity_conditions(problem, self._types)
        capacities = np.concatenate([conditions.capacities, build_cover_conditions(problem, self._types)])
        conditions = replace(conditions, capacities=capacities)
        packing_sizes = (count_separated_rows(limit, problem.n_rows, context) for limit in list_hard_extents(problem))
        min_count = max(objective.min_count, max(packing_sizes, default=0) - problem.max_outliers)
        self._can_start_from_cover = not (self._is_small or objective.is_maximized or objective.costs)
        self._is_cover_final = False
        self._model = CandidateModel(self._types, conditions, min_count, max_count, RunContext(context.seed))
        self._trials: dict[Candidate, Trial] = {}

    @property
    def best_trial(self) -> Trial | None:
        """The feasible trial with the lowest cost, and among those the best objective."""
        feasible = [
            (trial.candidate.cost, trial.evaluation.loss, index, trial)
            for index, trial in enumerate(self._trials.values())
            if trial.evaluation
        ]
        return min(feasible)[-1] if feasible else None

    @property
    def trial_count(self) -> int:
        return len(self._trials)

    def decide_feasibility(self) -> FeasibilityResult:
        """Return the labels of a feasible candidate, or whether all are proven infeasible."""
        self.find_feasible_candidate()
        best = self.best_trial
        if best is None:
            return FeasibilityResult(None, self.compute_cost_bound() == math.inf)
        return FeasibilityResult(best.result.labels, False)

    def compute_cost_bound(self) -> float:
        """Return a proven lower bound on the cost of any feasible clustering; infinite if there is none."""
        costs = (trial.candidate.cost for trial in self._trials.values() if not trial.result.is_infeasible)
        return min(self._model.compute_cost_bound(), min(costs, default=math.inf))

    def compute_objective_bound(self, cost: int) -> float | None:
        """Return a bound on `Problem.objective` over all candidates of `cost`, or None if one has no bound."""
        trials = (trial for trial in self._trials.values() if trial.candidate.cost == cost)
        bounds = [trial.result.bound for trial in trials if not trial.result.is_infeasible]
        known_bounds = [bound for bound in bounds if bound is not None]
        if len(known_bounds) < len(bounds) or self._model.compute_cost_bound() <= cost:
            return None
        return max(known_bounds) if self._job.problem.is_maximized else min(known_bounds)

    def find_feasible_candidate(self) -> None:
        """Try candidates of exponentially growing cost until one is feasible, and then the rest in order."""
        step = min((abs(item.cost) for item in self._types if item.cost), default=1)
        candidate = self._model.find_candidate()
        problem = self._job.problem
        if candidate and self._can_start_from_cover and (cover := find_cover(problem, self._context)) is not None:
            candidate = self._model.find_candidate(int(cover.max()) + 1) or candidate
            step = max(step, candidate.cost // 16)
            self._is_cover_final = (
                problem.n_rows > _MAX_REFINED_COVER_ROWS * self._context.effort and not self._is_exact
            )
        for attempt in range(_MAX_BISECTION_TRIALS):
            if candidate is None or self._run_trial(candidate):
                break
            min_cost = min(candidate.cost + (step << max(attempt - 1, 0)), 2**60)
            costliest = self._model.find_candidate(candidate.cost + 1, is_descending=True)
            candidate = self._model.find_candidate(min_cost) or costliest
        self._run_trials_in_order(should_stop_if_feasible=True)

    def optimize_candidates(self) -> None:
        """Bisect between the best trial and the failed ones, and then try the remaining candidates in order."""
        if self._is_cover_final:
            return
        for _ in range(_MAX_BISECTION_TRIALS):
            if (best := self.best_trial) is None:
                break
            cost = best.candidate.cost
            failed_costs = [candidate.cost for candidate in self._trials if candidate.cost < cost]
            if (cheapest := self._model.find_candidate(max(failed_costs, default=-(2**60)) + 1, cost - 1)) is None:
                break
            self._run_trial(self._model.find_candidate((cheapest.cost + cost) // 2, cost - 1) or cheapest)
        self._run_trials_in_order(should_stop_if_feasible=False)
        self._try_center_swaps()
        if self._is_exact:
            for candidate in sorted(self._trials):
                best = self.best_trial
                if not self._trials[candidate].result.is_infeasible and not (
                    best and best.candidate.cost < candidate.cost
                ):
                    self._run_trial(candidate, self._method)

    def _try_center_swaps(self) -> None:
        """Try the subsets of fixed centers, at the best trial's cost, that are nearest to the rows."""
        problem, best = self._job.problem, self.best_trial
        if best is None or problem.fixed_centers is None or np.isnan(problem.fixed_centers).any():
            return
        rows = sample_rows(problem.n_rows, len(self._types)).astype(np.int32)
        costs = compute_row_costs(problem, rows, problem.fixed_centers[[item.clusters[0] for item in self._types]])
        candidates = iterate_center_swaps(self._model, best.candidate, costs)
        for candidate in itertools.islice(candidates, math.ceil(_CENTER_SWAP_TRIALS * self._context.effort)):
            if candidate not in self._trials:
                self._run_trial(candidate)

    def _run_trials_in_order(self, should_stop_if_feasible: bool) -> None:
        trial_count = _SMALL_PROBLEM_TRIALS if self._is_small or self._is_exact else _LARGE_PROBLEM_TRIALS
        for _ in range(math.ceil(trial_count * self._context.effort)):
            best = self.best_trial
            if best and should_stop_if_feasible:
                return
            candidate = self._model.find_candidate(max_cost=best.candidate.cost if best else 2**60)
            if candidate is None or (best and self._is_unpromising(candidate)):
                return
            self._run_trial(candidate)

    def _is_unpromising(self, candidate: Candidate) -> bool:
        """Return whether more clusters than `candidate` has were left undecided under a `diameter` or `radius`."""
        if self._is_small or self._is_exact or not self._can_start_from_cover:
            return False
        return bool(list_hard_extents(self._job.problem)) and any(
            other.cost > candidate.cost and not (trial.evaluation or trial.result.is_infeasible)
            for other, trial in self._trials.items()
        )

    def _run_trial(self, candidate: Candidate, method: str | None = None) -> bool:
        """Record the outcome of `candidate`, and return whether it is feasible. Raises `ContextExpiredError`."""
        self._context.raise_if_expired()
        k = sum(candidate.counts)
        self._context.report_progress(f"trying {k:,} clusters", None)
        counts = zip(self._types, candidate.counts, strict=True)
        job = select_job_clusters(self._job, sorted(c for item, count in counts for c in item.clusters[:count]), k)
        if job.problem.has_soft_constraints:
            # Candidates of equal cost are compared by their objective, so they share one unit.
            units = (trial.job.problem.unit for other, trial in self._trials.items() if other.cost == candidate.cost)
            problem = replace(job.problem, unit=next(units, job.problem.unit))
            job = replace(job, problem=ensure_weight_unit(problem, self._context))
        context = self._context.disable_progress().share_remaining_time(_TIME_SHARES)
        try:
            result = self._solve_problem(
                job.problem, context, method or ("search" if self._method in ("search", None) else "auto")
            )
        except ContextExpiredError:
            result = SolverResult("search", None)
        evaluation = None if result.labels is None else evaluate_labels(job.problem, result.labels)
        trial = Trial(candidate, job, result, evaluation if evaluation and evaluation.is_valid else None)
        self._record_trial(trial)
        return trial.evaluation is not None

    def _record_trial(self, trial: Trial) -> None:
        """Exclude the candidate of `trial` from the model, and store `trial` unless an earlier one is better."""
        candidate = trial.candidate
        previous = self._trials.get(candidate)
        if previous is None:
            self._model.excluded.append(candidate)
        elif previous.evaluation and not (trial.evaluation and trial.evaluation.loss <= previous.evaluation.loss):
            trial = replace(
                previous, result=replace(previous.result, bound=trial.result.bound or previous.result.bound)
            )
        self._trials[candidate] = trial
        if trial.result.is_infeasible and self._is_monotone:
            self._model.min_count = max(self._model.min_count, sum(candidate.counts) + 1)
            for other, other_trial in self._trials.items():
                if sum(other.counts) < sum(candidate.counts):
                    self._trials[other] = replace(other_trial, result=trial.result)

    def _solve_problem(self, problem: Problem, context: RunContext, method: str) -> SolverResult:
        """Return the result of `method`. Unless the problem is small, CP-SAT runs only after the search fails."""
        contraction = contract_must_links(problem)
        if find_quick_cores(problem, contraction, context):
            return SolverResult(method, None, is_infeasible=True)
        result = SolverResult(method, None) if self._is_small else run_method(method, problem, contraction, context)
        if result.labels is not None or result.is_infeasible:
            return result
        budget = WorkBudget(context, _PROOF_WORK * context.effort)
        feasibility = run_feasibility_trial(problem, range(problem.k, problem.k + 1), budget)
        if feasibility.is_infeasible:
            return SolverResult("cpsat", None, is_infeasible=True)
        if self._method is None:
            return SolverResult("cpsat", feasibility.labels)
        if self._is_small:
            result = run_method(method, problem, contraction, context)
        if result.labels is None and feasibility.labels is not None:
            return optimize_feasible_labels(problem, contraction, context, feasibility.labels)
        return result
