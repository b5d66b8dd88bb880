"""Learning the metric of a job, and stating the evidence for it."""

import contextlib
import math
from dataclasses import replace

import numpy as np

from clp.dataset.classifiers import embed_probabilities
from clp.dataset.transforms import LearningResult, Transform, apply_transforms
from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.graph.implied_seeds import convert_links_to_seeds
from clp.learning.candidate_metrics import GRAPH_MODELS, LINEAR_MODELS, SEED_MODELS
from clp.learning.feature_importance import compute_feature_importances
from clp.learning.learning_context import LearningContext
from clp.learning.metric_selection import ModelSelection
from clp.learning.model_averaging import average_models
from clp.numerics.array_types import Int32Array, Int64Array, PointArray
from clp.problem.job import Job
from clp.runtime.context import ContextExpiredError, RunContext, create_overtime
lazy from clp.learning.xing import fit_xing_metric

_DESCRIPTIONS = {
    "euclidean": "the scaled features",
    "seeded": "k-means from the means of the seeds",
    "logistic": "logistic regression on the seeds",
    "diagonal": "a weight per feature",
    "full": "one covariance for all clusters",
    "per_cluster": "a covariance per cluster",
    "euclidean_graph": "diffusion on the neighbor graph",
    "graph": "diffusion on the neighbor graph of a learned metric",
    "multinomial": "term frequencies per cluster",
    "xing_diagonal": "a weight per feature, by Newton's method",
    "xing_full": "a full matrix, by projected gradient",
}
MIN_AUTO_ROWS = 30
_MAX_ROWS_FOR_TWO_GRAPHS = 50_000
# In probability space a move costs from 0.5, for a row that is undecided, to 2. The probabilities already reflect the
# soft constraints, so a weight of 1 must not move a row a second time.
_PROBABILITY_SPACE_UNIT = 0.3


def learn_metric(job: Job, context: RunContext, needs_geometry: bool = False) -> Job:
    """Return `job` in the space that its `metric_learner` finds for `problem.k` clusters.

    With `needs_geometry`, the solver depends on distances within clusters, so a linear model that `auto` ranks first
    is used as a metric and not averaged into probabilities.
    """
    if job.metric_learner != "auto":
        return _fit_metric(job, context, needs_geometry)
    # An interrupted comparison of models is no evidence, and the solver needs the rest of the time.
    deadline = context.deadline - context.remaining_seconds / 2 if math.isfinite(context.deadline) else math.inf
    learning_context = replace(context, deadline=deadline, overtime=create_overtime())
    with contextlib.suppress(ContextExpiredError):
        learned_job = _fit_metric(job, learning_context, needs_geometry)
        if not learning_context.is_expired:
            return learned_job
    note = "distance auto chose euclidean: learning was interrupted, or needed more than half of the time limit"
    return apply_learned_transforms(job, "euclidean", (), (note,), np.arange(0), None)


def _fit_metric(job: Job, context: RunContext, needs_geometry: bool) -> Job:
    distance, k = job.metric_learner, job.problem.k
    assert distance is not None
    context.report_progress("learning the distance", None)
    needs_pairs = distance.startswith("xing")
    learning = LearningContext(job.problem if needs_pairs else convert_links_to_seeds(job.problem), context)
    if skip_reason := find_learning_skip_reason(learning, distance, k):
        if job.is_metric_default:
            return job
        help_text = "state more links, seeds or rules, or collect some with `clp ask`"
        message = f"`distance {distance}` {skip_reason}, so the distance is Euclidean"
        return replace(job, warnings=(*job.warnings, Diagnostic("W702", message, help=help_text)))
    links, rows = learning.training_pairs.links, learning.training_pairs.rows
    if distance.startswith("xing") or distance in LINEAR_MODELS:
        note = f"distance {distance} ({_DESCRIPTIONS[distance]}), learned from {format_count(len(links), 'pair')}"
        if len(rows) < job.problem.n_rows:
            note += f" among {len(rows):,} of the rows"
        if distance in LINEAR_MODELS:
            return _apply_linear_model(job, learning, distance, (note,))
        transform = fit_xing_metric(learning.sample, links, is_full_matrix=distance == "xing_full")
        return apply_learned_transforms(job, distance, (transform,), (note,), rows, None)

    selection = learning.select_metric(distance, k)
    if distance == "auto":
        context.raise_if_expired()
    name = selection.best_name
    if distance == "auto" and name == "seeded" and needs_geometry:
        name = "euclidean"
    is_linear = name == "euclidean" or (name in LINEAR_MODELS and (needs_geometry or job.problem.max_outliers > 0))
    if is_linear:
        selection = replace(selection, weights={name: 1.0})
    elif job.problem.n_rows > _MAX_ROWS_FOR_TWO_GRAPHS:
        selection = _merge_graph_models(selection)
    notes = _format_selection(job, selection)
    if name == "euclidean":
        job = apply_learned_transforms(job, name, (), notes, rows, None)
    elif is_linear:
        job = _apply_linear_model(job, learning, name, notes)
    else:
        job = _apply_model_average(job, learning, selection, notes)
    assert job.learned is not None
    scores = {name: item.held_out.value for name, item in selection.evidence.items() if item.held_out.constraint_count}
    return replace(job, learned=replace(job.learned, distance_scores=scores, distance_weights=selection.weights))


def apply_learned_transforms(
    job: Job,
    distance: str,
    transforms: tuple[Transform, ...],
    notes: tuple[str, ...],
    rows: Int64Array,
    labels: Int32Array | None,
    points: PointArray | None = None,
) -> Job:
    """Return `job` with the further `transforms` applied to its points, or with `points` as their result.

    Feature importances are measured on the sample `rows`, whose clusters are `labels` if the learner made any.
    """
    previous, problem = job.learned or LearningResult(), job.problem
    notes = previous.notes + notes
    learned = replace(previous, distance=distance, transforms=previous.transforms + transforms, notes=notes)
    if not transforms:
        return replace(job, learned=learned)
    if points is None:
        points = apply_transforms(problem.points, transforms)
        if not job.features.is_lossless and problem.sparse is not None:
            notes += (
                f"the distance is learned on the {problem.points.shape[1]} main directions of the sparse features",
            )
    importances = compute_feature_importances(job.features, learned.transforms, rows, points[rows], labels)
    learned = replace(learned, importances=importances, notes=notes)
    return replace(job, problem=replace(problem, points=points, sparse=None), learned=learned)


def find_learning_skip_reason(learning: LearningContext, distance: str, k: int) -> str | None:
    """Return why the metric `distance` cannot be learned for `k` clusters, as a predicate, or None if it can."""
    problem, supervision = learning.problem, learning.supervision
    if not len(learning.training_pairs.links):
        return "has no links, seeds or rules to learn from"
    if distance == "auto":
        constrained_count = int(np.count_nonzero(supervision.is_constrained))
        if problem.n_rows < MIN_AUTO_ROWS:
            return f"needs {MIN_AUTO_ROWS} rows to compare models and has {problem.n_rows}"
        if constrained_count < k:
            return f"needs a constrained row for each of {k} clusters and has {constrained_count}"
    if distance.startswith("xing") and not learning.training_pairs.links.is_must_link.any():
        return "needs at least one must-link"
    if distance == "multinomial" and problem.sparse is None:
        return "needs text or sparse features"
    if distance in SEED_MODELS and not learning.is_fully_seeded(k):
        return f"needs a seed in each of {k} clusters"
    if k == 1 and not distance.startswith("xing") and distance not in LINEAR_MODELS:
        return "needs at least 2 clusters"
    if not learning.sample.standardization.factors.any():
        return "finds no feature that varies"
    return None


def _merge_graph_models(selection: ModelSelection) -> ModelSelection:
    """Return `selection` with the better graph model taking the weight of both, which saves a graph of all rows."""
    weights = dict(selection.weights)
    if len(names := [name for name in weights if name in GRAPH_MODELS]) == 2:
        weights[names[0]] += weights.pop(names[1])
    return replace(selection, weights=weights)


def _apply_linear_model(job: Job, learning: LearningContext, name: str, notes: tuple[str, ...]) -> Job:
    candidates = learning.get_candidate_metrics(job.problem.k)
    transforms, labels = (candidates.build_linear_metric(name),), candidates.fit_metric(name).labels
    return apply_learned_transforms(job, name, transforms, notes, learning.training_pairs.rows, labels)


def _apply_model_average(job: Job, learning: LearningContext, selection: ModelSelection, notes: tuple[str, ...]) -> Job:
    model, rows = average_models(learning, selection), learning.training_pairs.rows
    points = embed_probabilities(model.probabilities)
    labels = points[rows].argmax(axis=1).astype(np.int32)
    job = apply_learned_transforms(job, selection.best_name, (model.transform,), notes, rows, labels, points)
    assert job.learned is not None
    job = replace(job, learned=replace(job.learned, sparse_coefficients=model.sparse_coefficients))
    problem = job.problem
    if problem.unit is None and problem.has_soft_constraints and problem.objective == "variance":
        mean_weight = 1.0 if problem.row_weights is None else float(problem.row_weights.mean())
        job = replace(job, problem=replace(problem, unit=_PROBABILITY_SPACE_UNIT * mean_weight))
    return job


def _format_selection(job: Job, selection: ModelSelection) -> tuple[str, ...]:
    """Return the lines of the summary that say which models are used and why."""
    name, evidence = selection.best_name, selection.evidence
    best = evidence[name]
    if job.metric_learner != "auto":
        lines = [f"distance {name} ({_DESCRIPTIONS[name]})"]
    elif name == "euclidean":
        lines = ["distance auto chose euclidean: the evidence favors no learned distance"]
    else:
        lines = [f"distance auto chose {name} ({_DESCRIPTIONS[name]})"]
        if job.is_metric_default:
            lines[0] += "; `distance euclidean` turns learning off"
    if name == "seeded" and "euclidean" in evidence:
        accuracies = f"seeded {best.seed_accuracy:.0%}, euclidean {evidence['euclidean'].seed_accuracy:.0%}"
        lines.append(f"seeds that are nearest to their own cluster's center: {accuracies}")
    if len(selection.weights) > 1:
        lines.append("averaged models: " + ", ".join(f"{key} {value:.0%}" for key, value in selection.weights.items()))
    if count := best.held_out.constraint_count:
        scores = ", ".join(f"{key} {item.held_out.value:z.2f}" for key, item in evidence.items())
        lines.append(f"scores on {format_count(count, 'held-out constraint')}: {scores}")
    if name in GRAPH_MODELS and best.cut_ratio is not None:
        baseline = evidence["euclidean"].cut_ratio
        lines.append(f"normalized cut of the neighbor graph: {name} {best.cut_ratio:.3f}, euclidean {baseline:.3f}")
    if name in GRAPH_MODELS and selection.locality > 0:
        lines.append(
            f"rows are {math.exp(selection.locality / 2):.2f} times closer to their neighbors than in Gaussian clusters"
        )
    if best.bic_gain is not None and best.bic_gain > 0.005 and job.metric_learner == "auto":
        lines.append(f"BIC gain of a covariance per cluster over a shared one: {best.bic_gain:z.2f} nats per row")
    return tuple(lines)
