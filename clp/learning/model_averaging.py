"""Extending the selected models from the sample to all rows, averaging them and calibrating the average."""

import math
from dataclasses import dataclass, replace

import numpy as np

from clp.dataset.classifiers import ModelAverage, PointTransform, SoftmaxClassifier
from clp.dataset.transforms import LandmarkEmbedding, LinearTransform, apply_transforms
from clp.graph.belief_propagation import BeliefPropagation
from clp.learning.candidate_metrics import GRAPH_MODELS, MetricFit, fit_graph_whitening
from clp.learning.diffusion import propagate_labels
from clp.learning.learning_context import LearningContext
from clp.learning.linear_maps import compose_linear_transform
from clp.learning.metric_selection import ModelSelection
from clp.learning.multinomial import fit_multinomial
from clp.learning.neighbor_graph import NeighborGraph
from clp.numerics.array_types import Float32Array, Float64Array, Int64Array, PointArray
from clp.numerics.probabilities import Calibration, match_columns, normalize_rows
from clp.runtime.context import RandomStream

_MAX_LANDMARKS, _MAX_LANDMARK_CELLS = 10_000, 1 << 20
_MAX_REFIT_ROWS = 50_000  # up to this many rows, the graph's metric is fitted again on all of them
_REFIT_ROUNDS = 2
_CHUNK_CELLS = 1 << 20
_FINAL_SWEEPS = 8
_GRAPH_EXPONENT = 0.6  # diffusion is more certain than the other models, and would otherwise dominate the average
# The priors of the calibration, as (intercept, slope) in the log cut ratio: a sharp cut is more often right.
_LOG_EXPONENT_LINE, _UNIFORM_LOGIT_LINE = (-1.45, -0.53), (-1.0, 0.44)
_TYPICAL_CUT_RATIO = 0.125


@dataclass(frozen=True, slots=True, eq=False)
class AveragedModel:
    """The average of the selected models."""

    probabilities: Float32Array  # (rows, k): calibrated, and conditioned on the constraints
    transform: ModelAverage  # for new rows
    # If the average has a model of the sparse features, `transform` takes the points followed by the product of
    # the sparse features with these coefficients, shape (columns, k).
    sparse_coefficients: Float64Array | None


def average_models(learning: LearningContext, selection: ModelSelection) -> AveragedModel:
    """Return the average of the models of `selection` on all rows. It holds two arrays of rows times k floats."""
    problem, k = learning.problem, learning.problem.k
    candidates = learning.get_candidate_metrics(k)
    reference = candidates.fit_metric(selection.best_name).marginals
    average = np.zeros((problem.n_rows, k), np.float32)
    sample_average = np.zeros_like(reference)
    models: list[tuple[PointTransform, ...]] = []
    sparse_coefficients = None
    for name, weight in selection.weights.items():
        fit = candidates.fit_metric(name)
        fit = fit.reorder_clusters(_match_clusters(learning, reference, fit.marginals))
        sample_average += weight * _temper_probabilities(name, fit.probabilities)
        model: tuple[PointTransform, ...]
        if name == "multinomial":
            initial = _build_initial_probabilities(learning, fit)
            multinomial = fit_multinomial(problem.sparse, learning.supervision, initial, learning.context)
            probabilities, sparse_coefficients = multinomial.probabilities, multinomial.coefficients
            model = (SoftmaxClassifier(multinomial.intercepts),)
        elif fit.classifier is None:
            probabilities, model = _extend_graph_model(learning, fit)
        else:
            assert fit.projection is not None
            model = (fit.projection, fit.classifier)
            probabilities = _apply_in_chunks(learning, problem.points, model, k)
        probabilities *= weight
        average += probabilities
        del probabilities
        models.append(model)
    if sparse_coefficients is not None:
        dimensions = problem.points.shape[1]
        origin, identity = np.zeros(dimensions + k), np.eye(dimensions + k)
        models = [
            (
                LinearTransform(
                    origin, identity[:, dimensions:] if name == "multinomial" else identity[:, :dimensions]
                ),
                *model,
            )
            for name, model in zip(selection.weights, models, strict=True)
        ]
    calibration = _fit_calibration(learning, selection, sample_average)
    average = calibration(average).astype(np.float32, copy=False)
    propagation = BeliefPropagation(learning.supervision, k)
    average[propagation.rows] = propagation.compute_marginals(average, _FINAL_SWEEPS)
    transform = ModelAverage(np.array(list(selection.weights.values())), tuple(models), calibration)
    return AveragedModel(average, transform, sparse_coefficients)


def _temper_probabilities[Array: (Float32Array, Float64Array)](name: str, probabilities: Array) -> Array:
    """Return the `probabilities` of the model `name` as they enter the average."""
    return normalize_rows((probabilities + 1e-12) ** _GRAPH_EXPONENT) if name in GRAPH_MODELS else probabilities


def _match_clusters(learning: LearningContext, reference: Float64Array, marginals: Float64Array) -> Int64Array:
    """Return the cluster of `marginals` that matches each cluster of `reference`. A seeded cluster matches itself."""
    overlaps = reference.T @ marginals
    seeded = learning.training_pairs.supervision.seeded_clusters
    overlaps[seeded, seeded] += 2 * len(reference)
    return match_columns(overlaps)


def _build_initial_probabilities(learning: LearningContext, fit: MetricFit) -> Float32Array:
    """Return the marginals of `fit` for the sampled rows, and zeros for the other rows."""
    initial = np.zeros((learning.problem.n_rows, learning.problem.k), np.float32)
    initial[learning.training_pairs.rows] = fit.marginals
    return initial


def _apply_in_chunks(
    learning: LearningContext, points: PointArray, transforms: tuple[PointTransform, ...], width: int
) -> Float32Array:
    """Return `points` after `transforms`, which give `width` columns, in single precision."""
    result = np.empty((len(points), width), np.float32)
    chunk_rows = max(_CHUNK_CELLS // max(width, points.shape[1]), 1)

    def apply_to_chunk(start: int) -> None:
        result[start : start + chunk_rows] = apply_transforms(points[start : start + chunk_rows], transforms)

    learning.context.map_items(apply_to_chunk, range(0, len(points), chunk_rows))
    return result


def _extend_graph_model(learning: LearningContext, fit: MetricFit) -> tuple[Float32Array, tuple[PointTransform, ...]]:
    """Return the probabilities of all rows under the graph model `fit`, and the transforms that map new rows."""
    problem, sample, context = learning.problem, learning.sample, learning.context
    projection, probabilities = fit.projection, fit.probabilities.astype(np.float32)
    if len(sample.points) < problem.n_rows:
        context.report_progress("diffusing over the neighbor graph", None)
        probabilities = _build_initial_probabilities(learning, fit)
        round_count = _REFIT_ROUNDS if projection is not None and problem.n_rows <= _MAX_REFIT_ROWS else 1
        for round_index in range(round_count):
            if round_index:
                marginals = BeliefPropagation(learning.supervision, problem.k).condition_probabilities(probabilities)
                whitening = fit_graph_whitening(sample.reduction(problem.points), marginals, sample.reduced_floors)
                projection = compose_linear_transform(sample.reduction, whitening)
            points = problem.points if problem.sparse is None else problem.sparse
            if projection is not None:
                points = _apply_in_chunks(learning, problem.points, (projection,), projection.factors.shape[1])
            graph = NeighborGraph.from_points(points, context)
            probabilities = propagate_labels(graph, learning.supervision, probabilities, context)
    probabilities = _temper_probabilities("graph", probabilities)
    if projection is None:
        dimensions = problem.points.shape[1]
        projection = sample.reduction if sample.is_wide else LinearTransform(np.zeros(dimensions), np.ones(dimensions))
    max_landmarks = min(_MAX_LANDMARKS, _MAX_LANDMARK_CELLS // (projection.factors.shape[-1] + problem.k))
    is_constrained = learning.supervision.is_constrained
    priorities = context.create_rng(RandomStream.LANDMARKS).random(problem.n_rows) * np.where(is_constrained, 0.1, 1)
    rows = np.sort(np.argpartition(priorities, min(max_landmarks, problem.n_rows) - 1)[:max_landmarks])
    # A seed's cluster is known, and so is better evidence for the new rows near it than its own neighbors are.
    seeds = replace(learning.supervision, links=learning.supervision.links.select_constraints(slice(0)))
    coordinates = probabilities[rows].astype(np.float64)
    propagation = BeliefPropagation(seeds, problem.k)
    is_seed, is_landmark = np.isin(rows, propagation.rows), np.isin(propagation.rows, rows)
    coordinates[is_seed] = propagation.compute_marginals(probabilities)[is_landmark]
    landmarks = LandmarkEmbedding(projection(problem.points[rows]), coordinates.round(5))
    return probabilities, (projection, landmarks)


def _fit_calibration(learning: LearningContext, selection: ModelSelection, probabilities: Float64Array) -> Calibration:
    """Calibrate the average on the rows that the folds hide; `probabilities` is the average on the sample."""
    k = probabilities.shape[1]
    propagation = BeliefPropagation(learning.training_pairs.supervision, k)
    reference = propagation.condition_probabilities(probabilities, _FINAL_SWEEPS)
    evidence = np.ones_like(reference)
    evidence[propagation.rows] = propagation.compute_evidence()
    predictions = np.zeros_like(reference)
    for name, weight in selection.weights.items():
        for mask, marginals in zip(learning.folds.hidden_masks, selection.evidence[name].fold_marginals, strict=True):
            order = _match_clusters(learning, reference, marginals)
            predictions[mask] += weight * _temper_probabilities(name, marginals[mask][:, order])
    is_hidden = predictions.any(axis=1)
    log_cut = sum(
        weight * math.log((selection.evidence[name].cut_ratio or _TYPICAL_CUT_RATIO) + 0.01)
        for name, weight in selection.weights.items()
    )
    priors = (intercept + slope * log_cut for intercept, slope in (_LOG_EXPONENT_LINE, _UNIFORM_LOGIT_LINE))
    return Calibration.from_evidence(normalize_rows(predictions[is_hidden]), evidence[is_hidden], *priors)
