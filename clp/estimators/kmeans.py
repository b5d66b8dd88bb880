"""The scikit-learn estimator for constrained k-means."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import ClassifierTags
from sklearn.utils.validation import check_is_fitted

from clp.api.command_context import resolve_time_limit
from clp.api.output_files import raise_failure
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.estimators.arguments import FitArguments, is_pandas, list_input_columns, read_target_seeds, read_weights, warn
from clp.estimators.base import BaseConstrainedClustering, build_run_options
from clp.estimators.centers import compute_centers
from clp.numerics.array_types import Float64Array, Int32Array
from clp.pipeline.solve import solve_job
from clp.prediction.model_builder import build_model, validate_model_support
from clp.prediction.predict import compute_cluster_distances, predict_clusters, transform_table
from clp.prediction.serialization import serialize_model
from clp.problem.job import MetricLearner
from clp.results.check import Check
from clp.results.prediction import Prediction
from clp.results.probabilities import ProbabilityModel, has_probabilities, raise_no_probabilities_error
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.stage_timer import StageTimer
from clp.tables.readers import to_table
from clp.tables.writers import write_file_atomically

_DISTANCES = ("euclidean", "cosine", *get_args(MetricLearner))


class ConstrainedKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseConstrainedClustering):
    """k-means clustering subject to links, seeds, size limits and rules.

    Parameters
    ----------
    n_clusters : int or None
        None takes ``clusters`` from the rules, else the number of seed names, else 8.
    rules : path, program text or None
        Any statements of the language. Features are used as given unless the rules say ``scale standard``.
    size_min, size_max : int or None
        Hard limits on the rows of every cluster.
    link_weight : float or None
        The weight of each pair passed to `fit`. None makes them hard.
    distance : str or None
        A value of the ``distance`` statement, such as ``auto`` or ``graph``. None takes it from the rules, else
        Euclidean: unlike `clp.solve`, this estimator learns no distance by default.
    method : str
        As for `clp.solve`. The default is the search; ``auto`` also proves small problems optimal.
    relax : bool
        Resolve a contradiction by removing few hard links and seeds, with a warning that lists them.
    time_limit : float or None
        Seconds, after which the best feasible clustering so far is returned.
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads; None is all cores. The result does not depend on it.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The classes' own values where they are integers, and else indices into ``classes_``; -1 for an outlier.
    classes_, cluster_names_ : arrays of shape (n_clusters_,)
        Each cluster's class and name, in the order of ``cluster_centers_`` and of the columns of `transform`.
    cluster_centers_ : array of shape (n_clusters_, dimensions)
        The means in the units and column order of X. A category has one frequency per value.
    inertia_ : float
        The sum of squared distances to the means, in the space where distance is measured.
    objective_ : float
        The objective value, including the cost of violated soft constraints.
    status_ : ``optimal``, ``feasible`` or ``relaxed``
    result_ : `clp.Result`
        The full result. It holds the data, and is not pickled.
    """

    _default_cluster_count = 8

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        rules: str | Path | None = None,
        size_min: int | None = None,
        size_max: int | None = None,
        link_weight: float | None = None,
        distance: str | None = None,
        method: str = "search",
        relax: bool = False,
        time_limit: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.rules = rules
        self.size_min = size_min
        self.size_max = size_max
        self.link_weight = link_weight
        self.distance = distance
        self.method = method
        self.relax = relax
        self.time_limit = time_limit
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags()  # scikit-learn's checks read them for any `predict_proba`
        return tags

    @make_fork_safe
    def fit(
        self,
        X: Any,
        y: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        sample_weight: Any = None,
        *,
        seeds: Any = None,
        row_ids: Any = None,
    ) -> Self:
        """Cluster an array, a sparse matrix or a frame.

        ``seeds`` is one class per row, with -1 or a missing value for an unlabeled row, or a mapping of row to class.
        Without it, a ``y`` with unlabeled rows is the seeds; a ``y`` that labels every row is ignored.
        Links have shape (links, 2). They are row positions, or values of ``row_ids``, shape (n_samples,), if that is
        given; a link or seed with an id that ``row_ids`` lacks is skipped, as a cross-validation fold requires.
        Raises `clp.InputError`, which is a ValueError, `clp.Contradiction` or `clp.NoSolution`.
        """
        run_options = build_run_options(
            self.random_state, self.n_jobs, resolve_time_limit(self.method, self.time_limit)
        )
        timer = StageTimer()
        with run_options.limit_grounding():
            job, seeds = self._build_job(
                X, FitArguments(y, must_link, cannot_link, sample_weight, seeds, row_ids), timer
            )
        job = replace(job, is_metric_default=False)
        validate_model_support(job)
        with timer.time_stage("solve"):
            result = run_options.run_task("solving", lambda context: solve_job(job, context, self.method, self.relax))
        if isinstance(result, Check):
            raise_failure(result)
        self._store_result(result, seeds, timer)
        self.model_ = replace(build_model(result), columns=list_input_columns(X, job.table))
        self.cluster_centers_ = compute_centers(result)
        self.inertia_ = result.evaluation.sse
        self.objective_ = result.objective
        self._n_features_out = result.k
        return self

    def fit_transform(self, X: Any, y: Any = None, **arguments: Any) -> Any:
        """Fit and return `transform(X)`. An integer ``y`` with -1 is an error unless ``seeds`` is given too."""
        if y is not None and arguments.get("seeds") is None:
            read_target_seeds(y, len(np.atleast_1d(np.asarray(y, dtype=object))), feeds_next_step=True)
        return self.fit(X, y, **arguments).transform(X)

    @make_fork_safe
    def predict(self, X: Any) -> Int32Array:
        """Return each row's nearest cluster that the ``label`` rules allow. Links, seeds and limits do not apply."""
        indices = self._assign_rows(X).labels
        return self._encode_labels(indices)

    @make_fork_safe
    def predict_proba(self, X: Any) -> Float64Array:
        """Return each row's probability of each cluster, from its features alone, in the order of ``classes_``."""
        table = self._read_new_rows(X)
        return self._get_probability_model().compute_probabilities(transform_table(self.model_, table))

    @make_fork_safe
    def transform(self, X: Any) -> Float64Array:
        """Return the distance from each row to each cluster, shape (n_samples, n_clusters_)."""
        table = self._read_new_rows(X)
        return compute_cluster_distances(self.model_, table)

    @make_fork_safe
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the negative sum of squared distances from the rows to their predicted clusters."""
        squared_distances = self._assign_rows(X).distances ** 2
        if sample_weight is None:
            return -float(squared_distances.sum())
        weights = read_weights(sample_weight, len(squared_distances)).numbers
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise_input_error("E771", "every weight in sample_weight must be a finite number of at least 0")
        return -float(squared_distances @ weights)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model for `clp predict`."""
        check_is_fitted(self, "model_")
        write_file_atomically(path, serialize_model(self.model_))

    def __getstate__(self) -> dict[str, Any]:
        """Return the state with the probability model, which is otherwise fitted on first use from ``result_``."""
        state = super().__getstate__()
        if hasattr(self, "result_"):
            is_defined = has_probabilities(self.result_.problem)
            state["_probability_model"] = self.result_.probability_model if is_defined else None
        return state

    def _get_probability_model(self) -> ProbabilityModel:
        if hasattr(self, "result_"):
            return self.result_.probability_model
        return vars(self).get("_probability_model") or raise_no_probabilities_error()

    def _format_parameter_statements(self) -> list[str]:
        if self.distance is not None and self.distance not in _DISTANCES:
            raise_input_error("E503", f"distance must be None or one of {', '.join(_DISTANCES)}, not {self.distance!r}")
        return [*super()._format_parameter_statements(), f"distance {self.distance}" if self.distance else ""]

    def _assign_rows(self, X: Any) -> Prediction:
        table = self._read_new_rows(X)
        prediction = predict_clusters(self.model_, table)
        for warning in prediction.warnings:
            warn(warning)
        return prediction

    def _read_new_rows(self, X: Any) -> Table:
        """Convert `X` to a table with the fitted column names, matched by position unless both sides have names."""
        check_is_fitted(self, "model_")
        table = self._validate_table(X, reset=False)
        columns = self.model_.columns
        names = list_input_columns(X, table)
        if len(names) != len(columns) or set(names) == set(columns):
            return table
        if is_pandas(X):  # an index level could share a name with a fitted column
            table = to_table(X.reset_index(drop=True))
        return table.rename_columns(columns)
