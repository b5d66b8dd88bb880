"""Cluster names as facts of a conflict: n names exclude every cluster count below n."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from clp.conflicts.core_bisection import run_feasibility_trial
from clp.conflicts.hard_constraints import Core, replace_constraints
from clp.problem.conflicts import Fact
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.runtime.context import RunContext
from clp.runtime.work_budget import WorkBudget

# Conflicts of these kinds also hold for every smaller cluster count.
_MONOTONE_KINDS = ("chain", "two_names", "names", "group", "clique", "cycle")
_TRIAL_WORK = 0.5  # CP-SAT deterministic time for one conflict


def find_name_facts(job: Job, core: Core) -> tuple[tuple[Fact, ...], bool]:
    """Return the names that `core` needs to exclude the low end of the stated range, and whether each is proven needed.

    Names that the facts of `core` already mention are omitted.
    """
    problem, name_count = job.problem, len(job.problem.names)
    if job.stated_min_clusters is None or job.stated_min_clusters >= name_count or core.kind in _MONOTONE_KINDS:
        return (), True
    if core.global_constraints:  # they may refer to any name, so no name can be removed for a trial
        return _build_name_facts(job, range(name_count)), False
    subproblem = replace_constraints(problem, core.hard_pairs.explicit_pairs, core.bounds)
    mentioned = {
        *subproblem.label_constraints.clusters.tolist(),
        *(bound.cluster for bound in core.bounds if bound.cluster is not None),
    }
    unmentioned = [cluster for cluster in range(name_count) if cluster not in mentioned]
    subproblem = _select_names(subproblem, sorted(mentioned))
    budget = WorkBudget(RunContext(), _TRIAL_WORK)
    for k in reversed(range(max(job.stated_min_clusters, len(mentioned)), name_count)):
        result = run_feasibility_trial(subproblem, range(k, k + 1), budget)
        if not result.is_infeasible:
            return _build_name_facts(job, unmentioned[: k + 1 - len(mentioned)]), result.labels is not None
    return (), True


def _build_name_facts(job: Job, clusters: Iterable[int]) -> tuple[Fact, ...]:
    names = [(job.name_spans[cluster], job.problem.names[cluster]) for cluster in clusters]
    return tuple(Fact(span, "name", (), name, limit_description=f"names the cluster `{name}`") for span, name in names)


def _select_names(problem: Problem, clusters: list[int]) -> Problem:
    """Return `problem` with only the names of `clusters`, which are ascending and include all that it refers to."""
    renumbered = np.searchsorted(clusters, problem.label_constraints.clusters).astype(np.int32)
    return replace(
        problem,
        names=tuple(problem.names[cluster] for cluster in clusters),
        label_constraints=replace(problem.label_constraints, clusters=renumbered),
        limits=tuple(
            limit if limit.cluster is None else replace(limit, cluster=clusters.index(limit.cluster))
            for limit in problem.limits
        ),
    )
