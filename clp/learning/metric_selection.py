"""Weighting the candidate models by the evidence for each.

A model's log weight is a prior that favors `euclidean`, plus its score on held-out constraints, plus a criterion that
needs no constraints. The score counts for more the more constraints it rests on, so the criteria decide only where
those are few. The coefficients maximize the adjusted Rand index and the accuracy on generated data and the
development sets of `benchmarks.learning`, with a loss against `euclidean` counted twice.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from clp.learning.candidate_metrics import GRAPH_MODELS, LINEAR_MODELS, SEED_MODELS, CandidateMetrics
from clp.learning.cross_validation import CrossValidationFolds, HeldOutScore
from clp.learning.training_sample import TrainingSample
from clp.numerics.array_types import Float64Array, Int32Array
from clp.numerics.nearest_neighbors import find_nearest_neighbors
from clp.numerics.probabilities import match_columns
from clp.runtime.context import RandomStream

_LOG_PRIORS = {
    "euclidean": 0.0,
    "seeded": -1.85,
    "logistic": -1.45,
    "diagonal": -1.65,
    "full": -2.35,
    "per_cluster": -0.75,
    "euclidean_graph": -2.7,
    "graph": -2.1,
    "multinomial": 4.0,
}
_LINK_LOG_PRIOR = 0.8  # added for every learned model if there are links, whose held-out score is noisier
_HELD_OUT_COEFFICIENT, _HELD_OUT_COUNT_EXPONENT = 2.95, 0.4
_RELATIVE_CUT_COEFFICIENT, _CUT_COEFFICIENT = 1.45, 0.5
# Per nat by which a model's cluster sizes are less even than those of `euclidean`. k-means evens out true sizes,
# but diffusion from poor sources lets a few clusters absorb the rest, which lowers the cut.
_MIXTURE_ENTROPY_COEFFICIENT, _GRAPH_ENTROPY_COEFFICIENT = 3.2, -8.5
# Local structure favors a graph, and more so the more clusters there are for k-means to miss.
_LOCALITY_COEFFICIENT, _MAX_LOCALITY = 7.5, 0.3
_CURVE_LOG_WEIGHT = 5.8  # for `euclidean_graph`, if the rows lie on curves
_LOCALITY_NEIGHBOR_COUNT = 5
_COVARIANCE_COEFFICIENT = 1.2
_MIN_WEIGHT = 0.05  # a model with less is left out of the average
_PERFECT_SCORE, _MIN_PERFECT_COUNT = 0.995, 50
_MIN_TESTED_ROWS = 3  # per cluster
_MAX_UNCHANGED_FRACTION = 0.015  # a learned distance that moves fewer rows is not worth its cost
_MAX_PER_CLUSTER_K = 30
_MIN_GRAPH_ROWS_PER_CLUSTER = 4
_BIC_DIMENSIONS = 32
_BIC_VARIANCE_FLOOR = 0.01


@dataclass(frozen=True, slots=True, eq=False)
class ModelEvidence:
    """What is known about one model."""

    held_out: HeldOutScore
    fold_marginals: tuple[Float64Array, ...]
    size_entropy: float  # of its cluster sizes, in nats
    seed_accuracy: float  # the fraction of the seeds that their features alone assign to their cluster
    cut_ratio: float | None = None  # of its clusters in the Euclidean neighbor graph; lower is better
    bic_gain: float | None = None  # for `per_cluster`: in nats per row, over one covariance for all clusters


@dataclass(frozen=True, slots=True, eq=False)
class ModelSelection:
    """The models that were tried, and the weights of those in the average, in decreasing order."""

    evidence: dict[str, ModelEvidence]
    weights: dict[str, float]
    locality: float = 0.0  # see `_compute_locality`

    @property
    def best_name(self) -> str:
        return next(iter(self.weights))


def list_candidate_metrics(sample: TrainingSample, k: int, has_outliers: bool, is_fully_seeded: bool) -> list[str]:
    """Return the models that `distance auto` tries. Only a linear map keeps an outlier far from the other rows."""
    names = list(LINEAR_MODELS)
    if has_outliers:
        return names
    if is_fully_seeded:
        names += SEED_MODELS
    if k <= _MAX_PER_CLUSTER_K:
        names.append("per_cluster")
    if len(sample.points) >= _MIN_GRAPH_ROWS_PER_CLUSTER * k:
        names += GRAPH_MODELS
    if sample.sparse is not None and sample.sparse.data.min(initial=0) >= 0:
        names.append("multinomial")
    return names


def select_metric(names: Sequence[str], candidates: CandidateMetrics, folds: CrossValidationFolds) -> ModelSelection:
    """Evaluate the models `names` in order and weight them. Stops early if the first cannot be beaten, or on expiry."""
    sample, context = candidates.sample, candidates.sample.context
    fold_candidates = [CandidateMetrics(sample, training_set, candidates.k) for training_set in folds.training_sets]
    evidence: dict[str, ModelEvidence] = {}
    for index, name in enumerate(names):
        context.report_progress("learning the distance", index / len(names))
        labels = candidates.fit_metric(name).labels
        fold_marginals = tuple(fold.fit_metric(name).marginals for fold in fold_candidates)
        if evidence and context.is_expired:
            break
        score = folds.score_marginals(fold_marginals)
        is_perfect = not evidence and _is_unbeatable(score, labels, candidates)
        has_graph = len(names) > 1 and "graph" in names and not is_perfect
        cut_ratio = sample.graph.compute_cut_ratio(labels) if has_graph else None
        bic_gain = _compute_bic_gain(sample, labels) if name == "per_cluster" else None
        fractions = (np.bincount(labels, minlength=candidates.k) + 0.5) / (len(labels) + 0.5 * candidates.k)
        size_entropy, seed_accuracy = float(-fractions @ np.log(fractions)), candidates.compute_seed_accuracy(name)
        evidence[name] = ModelEvidence(score, fold_marginals, size_entropy, seed_accuracy, cut_ratio, bic_gain)
        if is_perfect:
            break
    locality = 0.0
    if len(evidence) > 1 and candidates.k > 2 and "euclidean_graph" in evidence:
        locality = _compute_locality(sample, candidates.fit_metric("euclidean").labels)
    has_curves = len(evidence) > 1 and "euclidean_graph" in evidence and sample.graph.has_curves
    weights = _compute_model_weights(evidence, candidates.k, locality, has_curves, candidates.has_links)
    if "euclidean" in evidence and _compute_changed_fraction(weights, candidates) <= _MAX_UNCHANGED_FRACTION:
        weights = {"euclidean": 1.0}
    return ModelSelection(evidence, weights, locality)


def _is_unbeatable(score: HeldOutScore, labels: Int32Array, candidates: CandidateMetrics) -> bool:
    """Return whether the held-out `score` is perfect, on constraints that test each of the clusters `labels`."""
    tested_counts = np.bincount(labels[candidates.training_pairs.supervision.is_constrained], minlength=candidates.k)
    is_perfect = score.value >= _PERFECT_SCORE and score.effective_count >= _MIN_PERFECT_COUNT
    return is_perfect and bool(tested_counts.min() >= _MIN_TESTED_ROWS)


def _compute_changed_fraction(weights: dict[str, float], candidates: CandidateMetrics) -> float:
    """Return the fraction of rows that the models assign differently from `euclidean`, averaged by `weights`."""
    k, baseline = candidates.k, candidates.fit_metric("euclidean").labels
    unchanged_count = 0.0
    for name, weight in weights.items():
        overlaps = np.bincount(baseline * k + candidates.fit_metric(name).labels, minlength=k * k).reshape(k, k)
        seeded = candidates.training_pairs.supervision.seeded_clusters
        columns = match_columns(overlaps + np.diag(len(baseline) * np.isin(np.arange(k), seeded)))
        unchanged_count += weight * overlaps[np.arange(k), columns].sum()
    return 1 - unchanged_count / len(baseline)


def _compute_model_weights(
    evidence: dict[str, ModelEvidence], k: int, locality: float, has_curves: bool, has_links: bool
) -> dict[str, float]:
    """Return the weights of the models in the average, in decreasing order. They sum to 1."""
    baseline = next(iter(evidence.values()))
    log_cuts = {name: math.log(item.cut_ratio + 0.01) for name, item in evidence.items() if item.cut_ratio is not None}
    best_mixture_cut = min(
        (cut for name, cut in log_cuts.items() if name not in GRAPH_MODELS + SEED_MODELS), default=0.0
    )
    log_weights = {}
    for name, item in evidence.items():
        score = item.held_out
        log_weight = _LOG_PRIORS[name] + _LINK_LOG_PRIOR * (has_links and name != "euclidean")
        entropy_coefficient = _GRAPH_ENTROPY_COEFFICIENT if name in GRAPH_MODELS else _MIXTURE_ENTROPY_COEFFICIENT
        log_weight += entropy_coefficient * max(baseline.size_entropy - item.size_entropy, 0)
        # A score below chance is noise, and no evidence for the other models.
        log_weight += _HELD_OUT_COEFFICIENT * max(score.value, 0) * score.effective_count**_HELD_OUT_COUNT_EXPONENT
        if name in GRAPH_MODELS and name in log_cuts:
            log_weight += _RELATIVE_CUT_COEFFICIENT * max(best_mixture_cut - log_cuts[name], -1)
            log_weight += _LOCALITY_COEFFICIENT * min(max(locality, 0), _MAX_LOCALITY) * math.log(k / 2)
            log_weight -= _CUT_COEFFICIENT * log_cuts[name]
            log_weight += _CURVE_LOG_WEIGHT * (has_curves and name == "euclidean_graph")
        if name == "multinomial":
            log_weight += _LOCALITY_COEFFICIENT * _MAX_LOCALITY * math.log(k / 2)
        log_weights[name] = log_weight + _COVARIANCE_COEFFICIENT * math.asinh(item.bic_gain or 0.0)
    if "seeded" in evidence and evidence["seeded"].seed_accuracy > baseline.seed_accuracy:
        # The Euclidean optimum moves clusters away from their seeds, so k-means from the seeds takes its weight.
        log_weights["seeded"] = float(np.logaddexp(log_weights["seeded"], log_weights.pop("euclidean")))
    ranking = sorted(log_weights, key=lambda name: -log_weights[name])
    weights = np.exp([log_weights[name] - log_weights[ranking[0]] for name in ranking])
    weights = weights[weights >= _MIN_WEIGHT * weights.sum()]
    return dict(zip(ranking, (weights / weights.sum()).tolist(), strict=False))


def _compute_locality(sample: TrainingSample, labels: Int32Array) -> float:
    """Return the log ratio of the squared neighbor distance in Gaussian clusters to that among the sampled rows.

    The Gaussian clusters have the means and the pooled covariance of the clusters `labels`. The result is about 0 for
    data that is such a mixture, and positive for data on manifolds or with subclusters.
    """
    points = sample.reduced_points if sample.is_wide else sample.points
    distinct_points = np.unique(points, axis=0)
    if len(distinct_points) <= _LOCALITY_NEIGHBOR_COUNT:
        return 0.0
    indicators = np.eye(labels.max() + 1)[labels]
    centers = (indicators.T @ points / np.maximum(indicators.sum(axis=0), 1)[:, None])[labels]
    residuals = points - centers
    variances, axes = np.linalg.eigh(residuals.T @ residuals / max(len(points) - indicators.shape[1], 1))
    rng = sample.context.create_rng(RandomStream.NEIGHBOR_SEARCH)
    simulated = centers + rng.normal(size=points.shape) * np.sqrt(np.maximum(variances, 0)) @ axes.T
    simulated_spacing, spacing = (
        np.median(find_nearest_neighbors(rows[:: 1 + len(rows) // 300], rows, _LOCALITY_NEIGHBOR_COUNT + 1)[0][:, -1])
        for rows in (simulated, distinct_points)
    )
    return math.log((simulated_spacing + 1e-300) / (spacing + 1e-300))


def _compute_bic_gain(sample: TrainingSample, labels: Int32Array) -> float:
    """Return by how much a covariance per cluster beats a pooled one for `labels`, in BIC, as nats per row."""
    points = sample.fit_principal_axes(_BIC_DIMENSIONS)(sample.points)
    row_count, dimensions = points.shape
    clusters, sizes = np.unique(labels, return_counts=True)
    residuals = (points[labels == cluster] - points[labels == cluster].mean(axis=0) for cluster in clusters)
    scatter_matrices = np.array([rows.T @ rows for rows in residuals])
    pooled = scatter_matrices.sum(axis=0) / row_count
    covariances = (scatter_matrices + dimensions * pooled) / (sizes + dimensions)[:, None, None]
    min_variance = _BIC_VARIANCE_FLOOR * np.eye(dimensions)
    deviance_gain = sizes @ (
        np.linalg.slogdet(pooled + min_variance)[1] - np.linalg.slogdet(covariances + min_variance)[1]
    )
    extra_parameters = (len(clusters) - 1) * dimensions * (dimensions + 1) / 2
    return float(deviance_gain - extra_parameters * math.log(row_count)) / (2 * row_count)
