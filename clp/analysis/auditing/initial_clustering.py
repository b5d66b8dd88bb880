"""The initial clustering of an audit, found with all constraints made soft."""

from dataclasses import replace

import numpy as np

from clp.analysis.auditing.observations import Observations
from clp.conflicts.feasibility_check import build_search_geometry
from clp.evaluation.evaluator import evaluate_labels
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.runtime.context import RunContext
from clp.solvers.local_search.solve import run_search
lazy from clp.learning.fit_job import fit_metric_and_k
lazy from clp.solvers.dp_means.solve import solve_dp_means

_MAX_INITIAL_WEIGHT = 1.0  # per observation
_SMALL_CLUSTER_FRACTION = 0.02  # of the mean cluster size
_MIN_MEAN_CLUSTER_SIZE = 8


def find_initial_clustering(job: Job, observations: Observations, context: RunContext) -> tuple[Job, Int32Array]:
    """Return the softened job, with its cluster count, metric and unit fixed, and its labels, shape (rows,)."""
    job = replace(job, problem=_soften_constraints(job.problem, observations))
    if job.metric_learner or job.k_range:
        job, _ = fit_metric_and_k(job, context, "search")
    problem = job.problem
    if problem.distance_threshold is not None:
        problem = replace(problem, unit=problem.cluster_cost)
        labels = solve_dp_means("search", problem, contract_must_links(problem), context).labels
        if labels is None:
            context.raise_if_expired()
        assert labels is not None, "the softened problem has no hard constraints"
        return replace(job, problem=replace(problem, k=int(labels.max()) + 1)), labels
    problem = build_search_geometry(problem, context)
    problem, labels = _trim_outliers(problem, _search_labels(problem, context), context)
    return replace(job, problem=problem), labels


def _trim_outliers(problem: Problem, labels: Int32Array, context: RunContext) -> tuple[Problem, Int32Array]:
    """Treat the rows of tiny clusters as outliers if that lowers the penalty.

    Otherwise a few distant rows can occupy a cluster, and the links between two real clusters all appear wrong.
    """
    evaluation = evaluate_labels(problem, labels)
    mean_size = problem.n_rows / problem.k
    outlier_count = int(evaluation.sizes[evaluation.sizes <= max(1, _SMALL_CLUSTER_FRACTION * mean_size)].sum())
    if not outlier_count or mean_size < _MIN_MEAN_CLUSTER_SIZE or not evaluation.penalty or context.is_expired:
        return problem, labels
    trimmed_problem = replace(problem, max_outliers=problem.max_outliers + outlier_count)
    trimmed_labels = _search_labels(trimmed_problem, context)
    if evaluate_labels(trimmed_problem, trimmed_labels).penalty < evaluation.penalty:
        return trimmed_problem, trimmed_labels
    return problem, labels


def _soften_constraints(problem: Problem, observations: Observations) -> Problem:
    """Return `problem` with `observations` as soft constraints. Limits are not evidence, and are removed."""
    # Under `within`, a singleton cluster costs one unit, so a cannot-link of weight 1 would never be violated.
    max_weight = _MAX_INITIAL_WEIGHT if problem.distance_threshold is None else _MAX_INITIAL_WEIGHT / 2
    weights = np.minimum(observations.links.weights, max_weight) * observations.effective_weights
    links = replace(observations.links, weights=weights)
    seeds = links.select_constraints(observations.is_label_constraint)
    pairs = links.select_constraints(~observations.is_label_constraint & (links.rows[:, 0] != links.rows[:, 1]))
    rows = seeds.rows[:, 0]
    clusters = seeds.rows[:, 1] - problem.n_rows
    label_constraints = LabelConstraints.from_arrays(
        rows, clusters, seeds.is_must_link, seeds.weights, seeds.statements, seeds.lines
    )
    objective = "variance" if problem.distance_threshold is None else problem.objective
    return replace(
        problem,
        links=pairs,
        label_constraints=label_constraints,
        group_constraints=(),
        limits=(),
        unit=None,
        objective=objective,
    )


def _search_labels(problem: Problem, context: RunContext) -> Int32Array:
    labels = run_search(problem, contract_must_links(problem), context).labels
    if labels is None:
        context.raise_if_expired()
    assert labels is not None, "the softened problem has no hard constraints, and the cluster count was validated"
    return labels
