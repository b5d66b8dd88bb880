"""The candidate models, each fitted to a sample of the rows and some of their constraints."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from clp.dataset.classifiers import MixtureClassifier, SoftmaxClassifier
from clp.dataset.transforms import LinearTransform
from clp.graph.belief_propagation import BeliefPropagation
from clp.graph.contraction import contract_must_links
from clp.learning.diffusion import propagate_labels
from clp.learning.linear_maps import compose_linear_transform, compute_principal_axes, rescale_transform
from clp.learning.mixture import (
    CovarianceType,
    compute_cholesky_whitening,
    compute_pooled_covariance,
    compute_variance_floors,
    fit_mixture,
)
from clp.learning.multinomial import fit_multinomial
from clp.learning.neighbor_graph import NeighborGraph
from clp.learning.seed_classifiers import fit_logistic_regression, run_seeded_kmeans
from clp.learning.training_pairs import TrainingPairs
from clp.learning.training_sample import TrainingSample
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array, PointArray
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem
from clp.solvers.local_search.restarts import SearchLimits
from clp.solvers.local_search.solve import run_search
from clp.solvers.local_search.state import WORK_PER_MILLISECOND

QUICK_SEARCH_LIMITS = SearchLimits(
    max_restart_work=WORK_PER_MILLISECOND,
    max_stall_work=0.02 * WORK_PER_MILLISECOND,
    failure_factor=0.3,
    max_restarts=2,
    worker_count=1,
    max_work=3 * WORK_PER_MILLISECOND,
)
LINEAR_MODELS = ("euclidean", "diagonal", "full")
SEED_MODELS = ("seeded", "logistic")  # these need a seed in every cluster
GRAPH_MODELS = ("euclidean_graph", "graph")
_MAX_PER_CLUSTER_DIMENSIONS = 32
_METRIC_ROUNDS = 3  # of whitening and diffusion in the `graph` model
_MIN_RELEVANCE = 0.3  # the factor of a direction in which the clusters do not differ


@dataclass(frozen=True, slots=True, eq=False)
class MetricFit:
    """One model's clustering of the sample. Both arrays have shape (rows, k)."""

    probabilities: Float64Array  # before a row's own constraints apply
    marginals: Float64Array  # conditioned on the constraints
    projection: LinearTransform | None = None  # from the features to the space of the mixture or the graph
    classifier: MixtureClassifier | SoftmaxClassifier | None = None

    @property
    def labels(self) -> Int32Array:
        return self.marginals.argmax(axis=1).astype(np.int32)

    def reorder_clusters(self, order: Int64Array) -> MetricFit:
        """Return the same fit with cluster `order[c]` renumbered to c."""
        classifier = self.classifier
        # A softmax classifier needs seeds in every cluster, so its clusters are never renumbered.
        if isinstance(classifier, MixtureClassifier):
            whitening = classifier.whitening[order] if classifier.whitening.ndim == 3 else classifier.whitening
            classifier = MixtureClassifier(classifier.centers[order], whitening, classifier.log_normalizers[order])
        return MetricFit(self.probabilities[:, order], self.marginals[:, order], self.projection, classifier)


@dataclass(frozen=True, eq=False)
class CandidateMetrics:
    """The models for one k and one set of constraints. Each is fitted on first use, and some start from others."""

    sample: TrainingSample
    training_pairs: TrainingPairs
    k: int
    _fits: dict[str, MetricFit] = field(default_factory=dict)

    def fit_metric(self, name: str) -> MetricFit:
        """Return the fit of the model `name`, which is a value of `distance`."""
        if name not in self._fits:
            fit_model = {
                "euclidean": self._fit_euclidean,
                "seeded": self._fit_seeded,
                "logistic": self._fit_logistic,
                "diagonal": self._fit_diagonal,
                "full": self._fit_full,
                "per_cluster": self._fit_per_cluster,
                "euclidean_graph": self._fit_euclidean_graph,
                "graph": self._fit_graph,
                "multinomial": self._fit_multinomial,
            }[name]
            self._fits[name] = fit_model()
        return self._fits[name]

    def build_linear_metric(self, name: str) -> LinearTransform:
        """Return the metric of `diagonal` or `full`: whitening, damped where the cluster centers do not differ."""
        fit = self.fit_metric(name)
        assert isinstance(fit.classifier, MixtureClassifier) and fit.projection is not None
        centers, whitening = fit.classifier.centers, fit.classifier.whitening
        if name == "diagonal":
            between = _compute_between_factor(fit.marginals, centers * whitening)
            factors = whitening * _compute_relevance((between**2).sum(axis=0))
        else:
            between = _compute_between_factor(fit.marginals, centers @ whitening)
            variances, directions = np.linalg.eigh(between.T @ between)
            factors = whitening @ (directions * _compute_relevance(variances))[:, ::-1]
        return rescale_transform(compose_linear_transform(fit.projection, factors), self.sample.points)

    def compute_seed_accuracy(self, name: str) -> float:
        """Return the fraction of the seeds that the model `name` assigns to their cluster by their features alone."""
        seeds = self._seeds
        is_correct = self.fit_metric(name).probabilities[seeds.rows].argmax(axis=1) == seeds.clusters
        return float(is_correct.mean()) if len(seeds) else 1.0

    @property
    def has_links(self) -> bool:
        return len(self.training_pairs.supervision.links) > 0

    @property
    def _has_metric_evidence(self) -> bool:
        """Whether the constraints suggest a metric, which one seed per cluster does not."""
        return self.has_links or bool(self.training_pairs.links.is_must_link.any())

    @property
    def _seeds(self) -> LabelConstraints:
        labels = self.training_pairs.supervision.labels
        return labels.select_constraints(labels.is_positive)

    @property
    def _has_only_seeds(self) -> bool:
        """Whether every cluster has a seed, and there are no links."""
        return not self.has_links and len(self.training_pairs.supervision.seeded_clusters) == self.k

    def _get_spherical_marginals(self) -> Float64Array:
        """Return the clusters of the Euclidean distance, from which other models start."""
        return self.fit_metric("seeded" if self._has_only_seeds else "euclidean").marginals

    def _fit_euclidean(self) -> MetricFit:
        projection, points = self.sample.euclidean_space
        return self._fit_mixture("spherical", projection, points, None, self._search_clusters(points))

    def _fit_seeded(self) -> MetricFit:
        projection, points = self.sample.euclidean_space
        return self._fit_mixture("spherical", projection, points, None, run_seeded_kmeans(points, self._seeds, self.k))

    def _fit_logistic(self) -> MetricFit:
        projection, points = self.sample.euclidean_space
        coefficients, classifier = fit_logistic_regression(points, self._seeds, self.k)
        projection = compose_linear_transform(projection, coefficients)
        fit = self._condition_probabilities(classifier(points @ coefficients), projection)
        return replace(fit, classifier=classifier)

    def _fit_diagonal(self) -> MetricFit:
        sample, points = self.sample, self.sample.standardized_points
        if self._has_metric_evidence:
            start = self._find_initial_clusters(points * self._estimate_diagonal_metric())
        else:
            start = self._get_spherical_marginals()
        return self._fit_mixture("diagonal", sample.standardization, points, sample.standardized_floors, start)

    def _fit_full(self) -> MetricFit:
        sample, points = self.sample, self.sample.reduced_points
        if self._has_metric_evidence and not sample.is_wide:
            start = self._find_initial_clusters(points @ self._estimate_full_metric())
        else:
            start = self.fit_metric("diagonal").marginals if self.has_links else self._get_spherical_marginals()
        return self._fit_mixture("pooled", sample.reduction, points, sample.reduced_floors, start)

    def _fit_per_cluster(self) -> MetricFit:
        projection, points, floors = self.sample.reduction, self.sample.reduced_points, self.sample.reduced_floors
        start = self.fit_metric("full" if self.has_links else "euclidean").marginals
        if points.shape[1] > _MAX_PER_CLUSTER_DIMENSIONS:
            # The directions that separate the clusters may have little variance, so they are kept first.
            whitening = compute_cholesky_whitening(compute_pooled_covariance(points, start, floors))
            centers = start.T @ points / (start.sum(axis=0)[:, None] + 1e-9)
            between = _compute_between_factor(start, centers @ whitening)
            separating = whitening @ compute_principal_axes(between, min(self.k - 1, _MAX_PER_CLUSTER_DIMENSIONS // 2))
            principal = compute_principal_axes(points, _MAX_PER_CLUSTER_DIMENSIONS - separating.shape[1])
            axes = np.linalg.qr(np.hstack([separating, principal]))[0]
            projection, points = compose_linear_transform(projection, axes), points @ axes
            floors = compute_variance_floors(points)
        return self._fit_mixture("per_cluster", projection, points, floors, start)

    def _fit_euclidean_graph(self) -> MetricFit:
        if self.has_links:
            points = self.sample.spectral_points
            start = self._fit_mixture("spherical", None, points, None, self._search_clusters(points)).marginals
        else:
            start = self._get_spherical_marginals()
        return self._diffuse_labels(self.sample.graph, start, None)

    def _fit_graph(self) -> MetricFit:
        sample = self.sample
        fit = self.fit_metric("full" if self.has_links else "euclidean_graph")
        for _ in range(_METRIC_ROUNDS):
            whitening = fit_graph_whitening(sample.reduced_points, fit.marginals, sample.reduced_floors)
            graph = NeighborGraph.from_points(sample.reduced_points @ whitening, sample.context)
            fit = self._diffuse_labels(graph, fit.marginals, compose_linear_transform(sample.reduction, whitening))
            if sample.context.is_expired:
                break
        return fit

    def _fit_multinomial(self) -> MetricFit:
        start = self.fit_metric("euclidean" if self.has_links else "euclidean_graph").marginals
        fit = fit_multinomial(self.sample.sparse, self.training_pairs.supervision, start, self.sample.context)
        return self._condition_probabilities(fit.probabilities, None)

    def _diffuse_labels(
        self, graph: NeighborGraph, start: Float64Array, projection: LinearTransform | None
    ) -> MetricFit:
        probabilities = propagate_labels(graph, self.training_pairs.supervision, start, self.sample.context)
        return self._condition_probabilities(probabilities, projection)

    def _condition_probabilities(self, probabilities: PointArray, projection: LinearTransform | None) -> MetricFit:
        propagation = BeliefPropagation(self.training_pairs.supervision, self.k)
        marginals = propagation.condition_probabilities(probabilities, sweep_count=6)
        return MetricFit(probabilities.astype(np.float64), marginals, projection)

    def _fit_mixture(
        self,
        covariance_type: CovarianceType,
        projection: LinearTransform | None,
        points: Float64Array,
        variance_floors: Float64Array | None,
        start: Float64Array,
    ) -> MetricFit:
        fit = fit_mixture(covariance_type, points, variance_floors, self.training_pairs, start, self.sample.context)
        return MetricFit(fit.probabilities, fit.marginals, projection, fit.classifier)

    def _find_initial_clusters(self, points: Float64Array) -> Float64Array:
        """Return the one-hot labels of k-means on `points`."""
        return run_seeded_kmeans(points, self._seeds, self.k) if self._has_only_seeds else self._search_clusters(points)

    def _search_clusters(self, points: Float64Array) -> Float64Array:
        """Return the one-hot labels of a short k-means search on `points` in which every link is soft."""
        supervision, row_weights = self.training_pairs.supervision, self.training_pairs.row_weights
        seeds = supervision.labels
        problem = Problem(
            np.ascontiguousarray(points),
            self.k,
            links=supervision.links,
            label_constraints=seeds,
            names=tuple(map(str, range(seeds.clusters.max(initial=-1) + 1))),
            unit=2 * float(points.var(axis=0).sum()) / math.sqrt(points.shape[1]) or 1.0,
            row_weights=row_weights if np.ptp(row_weights) else None,
        )
        context = replace(self.sample.context.disable_progress(), thread_count=1)
        labels = run_search(problem, contract_must_links(problem), context, search_limits=QUICK_SEARCH_LIMITS).labels
        return np.eye(self.k)[np.arange(len(points)) % self.k if labels is None else labels]

    def _estimate_diagonal_metric(self) -> Float64Array:
        """Return an initial factor per standardized column, from the links alone."""
        within, between = (
            ((differences**2).sum(axis=0) + 3) / (len(differences) + 3) + self.sample.standardized_floors
            for differences in map(self._compute_link_differences, (True, False))
        )
        return np.sqrt(between) / within

    def _estimate_full_metric(self) -> Float64Array:
        """Return an initial matrix: whitening by the must-links, shrunk toward `_estimate_diagonal_metric`."""
        differences = self._compute_link_differences(is_must_link=True)
        prior_rows = differences.shape[1] + 2
        scatter = differences.T @ differences + prior_rows * np.diag(0.5 / self._estimate_diagonal_metric() ** 2)
        covariance = scatter / (len(differences) + prior_rows) + np.diag(self.sample.standardized_floors)
        return compute_cholesky_whitening(covariance)

    def _compute_link_differences(self, is_must_link: bool) -> Float64Array:
        """Return the differences across links of one kind, scaled so that their covariance is that of one row."""
        links, points = self.training_pairs.links, self.sample.standardized_points
        pairs = links.rows[links.is_must_link == is_must_link]
        return (points[pairs[:, 0]] - points[pairs[:, 1]]) / math.sqrt(2)


def fit_graph_whitening(points: Float64Array, marginals: PointArray, variance_floors: Float64Array) -> Float64Array:
    """Return the matrix that whitens `points` within their most likely clusters, weighting rows by confidence."""
    responsibilities = np.zeros(marginals.shape)
    responsibilities[np.arange(len(points)), marginals.argmax(axis=1)] = marginals.max(axis=1)
    responsibilities *= len(points) / responsibilities.sum()
    return compute_cholesky_whitening(compute_pooled_covariance(points, responsibilities, variance_floors))


def _compute_between_factor(marginals: Float64Array, centers: Float64Array) -> Float64Array:
    """Return a matrix B such that B'B is the covariance of `centers`, weighted by cluster size."""
    fractions = marginals.mean(axis=0)
    return (centers - fractions @ centers) * np.sqrt(fractions)[:, None]


def _compute_relevance(between_variances: Float64Array) -> Float64Array:
    """Return a factor from `_MIN_RELEVANCE` to 1 per whitened direction, rising with the variance of the centers."""
    variances = np.maximum(between_variances, 0)
    saturation = variances / (variances + 0.1 * min(variances.max(), 1) + 1e-300)
    return np.sqrt(_MIN_RELEVANCE**2 + (1 - _MIN_RELEVANCE**2) * saturation)
