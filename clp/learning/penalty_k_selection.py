"""Choosing the number of clusters from a range under `features none`: the k with the least penalty."""

import math
from dataclasses import replace
from typing import NamedTuple

from clp.conflicts.check import find_quick_conflicts
from clp.dataset.transforms import LearningResult
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.problem.job import Job
from clp.problem.solver_result import OPTIMAL_GAP, SolverResult
from clp.runtime.context import RunContext
from clp.solvers.dispatch import run_method

_FINALIST_COUNT = 4  # also the most that screening a range may cost, in full searches
_SCREENING_EFFORT = 0.15
_FINALIST_MARGIN = 0.03  # above the least penalty; about what a full search gains on a screening
_MAX_SHOWN_TRIALS = 12
_SIGNIFICANT_DIGITS = 12  # penalties that agree this far are tied


class _Trial(NamedTuple):
    """The outcome for one k. Trials order from best to worst, with ties going to the smaller k."""

    penalty: float  # infinite without feasible labels
    k: int
    result: SolverResult

    @property
    def status(self) -> str:
        return "feasible" if self.penalty < math.inf else "infeasible" if self.result.is_infeasible else "unknown"

    @property
    def lower_bound(self) -> float:
        return math.inf if self.result.is_infeasible else self.result.bound or 0.0


def select_k_by_penalty(job: Job, context: RunContext, method: str) -> tuple[Job, SolverResult | None]:
    """Return `job` with the chosen k and its clustering, whose bound holds for the whole range.

    If no k is found to be feasible, `job` keeps its range.
    """
    assert job.k_range is not None
    minimum, maximum = job.k_range
    trials: dict[int, _Trial] = {}
    candidates = []
    for k in range(minimum, maximum + 1):
        context.raise_if_expired()
        fixed_job = _fix_cluster_count(job, k)
        if find_quick_conflicts(fixed_job, contract_must_links(fixed_job.problem), context):
            trials[k] = _Trial(math.inf, k, SolverResult(method, None, is_infeasible=True))
        else:
            candidates.append(k)
    if len(candidates) > 1:
        fraction = min(_SCREENING_EFFORT, _FINALIST_COUNT / len(candidates))
        _run_trials(job, candidates, "search", replace(context, effort=context.effort * fraction), trials)
        finalists = _select_finalists([trials[k] for k in candidates if k in trials])
        _run_trials(job, finalists, method, context, trials)
        # The other values of k can still complete a proof, or be the only feasible ones.
        leader = min(trials.values(), default=None)
        is_undecided = leader is None or leader.penalty == math.inf or method in ("exact", "cpsat")
        is_provable = leader is not None and leader.lower_bound >= leader.penalty * (1 - OPTIMAL_GAP)
        candidates = [k for k in candidates if k not in finalists and (is_undecided or is_provable)]
    _run_trials(job, candidates, method, context, trials)
    best = min(trials.values(), default=None)
    if best is None or best.penalty == math.inf:
        is_infeasible = sum(trial.result.is_infeasible for trial in trials.values()) > maximum - minimum
        return job, SolverResult("search", None, is_infeasible=is_infeasible)
    bound = min(trials[k].lower_bound if k in trials else 0.0 for k in range(minimum, maximum + 1))
    learned = _build_result(sorted(trials.values(), key=lambda trial: trial.k), best, job.k_range)
    return replace(_fix_cluster_count(job, best.k), learned=learned), replace(best.result, bound=bound or None)


def _select_finalists(trials: list[_Trial]) -> list[int]:
    """Return the values of k that deserve a full search: the best few that are near the least penalty, or unknown."""
    ranking = sorted(trials)[:_FINALIST_COUNT]
    return sorted(
        trial.k
        for trial in ranking
        if trial.penalty <= ranking[0].penalty * (1 + _FINALIST_MARGIN) or trial.status == "unknown"
    )


def _fix_cluster_count(job: Job, k: int) -> Job:
    return replace(job, problem=replace(job.problem, k=k), k_range=None, stated_min_clusters=None)


def _run_trials(job: Job, k_values: list[int], method: str, context: RunContext, trials: dict[int, _Trial]) -> None:
    """Solve for each of `k_values` that can still win, with equal shares of the time, and update `trials`."""
    for index, k in enumerate(k_values):
        if context.is_expired:
            return
        if any(trial.penalty == 0 and trial.k <= k for trial in trials.values()):
            continue
        context.report_progress("choosing the number of clusters", index / len(k_values))
        problem = replace(job.problem, k=k)
        trial_context = context.disable_progress().share_remaining_time(len(k_values) - index)
        result = run_method(method, problem, contract_must_links(problem), trial_context)
        evaluation = None if result.labels is None else evaluate_labels(problem, result.labels)
        penalty = evaluation.objective if evaluation and evaluation.is_valid else math.inf
        trial = _Trial(float(f"{penalty:.{_SIGNIFICANT_DIGITS}g}"), k, result)
        if k not in trials or trial.penalty <= trials[k].penalty:
            trials[k] = trial


def _build_result(trials: list[_Trial], best: _Trial, k_range: tuple[int, int]) -> LearningResult:
    """Return the penalty of each of `trials`, as scores and as summary lines."""
    shown = sorted(trials, key=lambda trial: abs(trial.k - best.k))[:_MAX_SHOWN_TRIALS]
    shown.sort(key=lambda trial: trial.k)
    penalties = [f"{trial.penalty:.6g}" if trial.status == "feasible" else "-" for trial in shown]
    width = 2 + max(4, *map(len, penalties))
    notes = [
        f"clusters {k_range[0]}..{k_range[1]} chose {best.k}: it has the least penalty",
        f"  {'k':<10}" + "".join(f"{trial.k:>{width}}" for trial in shown),
        f"  {'penalty':<10}" + "".join(f"{penalty:>{width}}" for penalty in penalties),
    ]
    for status, description in (("infeasible", "proven infeasible"), ("unknown", "no feasible labels found")):
        if k_values := [str(trial.k) for trial in shown if trial.status == status]:
            notes.append(f"  {description}: {', '.join(k_values)}")
    k_scores = tuple(
        {"k": trial.k, "status": trial.status, "penalty": trial.penalty if trial.status == "feasible" else None}
        for trial in trials
    )
    return LearningResult(notes=tuple(notes), k_criterion="penalty", k_scores=k_scores)
