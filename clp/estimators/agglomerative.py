"""The scikit-learn estimator for constrained agglomerative clustering."""

import math
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from clp.api.output_files import raise_failure
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list
from clp.estimators.arguments import FitArguments
from clp.estimators.base import BaseConstrainedClustering, build_run_options
from clp.pipeline.tree import build_tree_with_cut
from clp.results.check import Check
from clp.runtime.fork_proxy import make_fork_safe
from clp.runtime.stage_timer import StageTimer
from clp.solvers.methods import HIERARCHICAL_METHODS

# The range that `clusters any within` accepts, with a margin.
_MIN_THRESHOLD = 1e-99
_MAX_THRESHOLD = 1e99


class ConstrainedAgglomerativeClustering(BaseConstrainedClustering):
    """Agglomerative clustering subject to links, seeds, size limits and rules.

    Parameters
    ----------
    n_clusters : int or None
        None takes ``distance_threshold``, else ``clusters`` from the rules, else the number of seed names, else 2.
    linkage : ``ward``, ``average``, ``complete``, ``single``, ``centroid`` or ``ccl``
    distance_threshold : float or None
        Clusters at or above this linkage distance are not merged, as in scikit-learn.
    rules, size_min, size_max, link_weight, time_limit, n_jobs
        As for `ConstrainedKMeans`.

    Attributes
    ----------
    labels_, classes_, cluster_names_, n_clusters_, status_, result_
        As for `ConstrainedKMeans`.
    children_, distances_, n_leaves_
        As in scikit-learn, but where the constraints block the last merges there are fewer than ``n_leaves_ - 1``.
    linkage_matrix_ : array of shape (n_leaves_ - 1, 4)
        For SciPy's ``dendrogram``. Blocked merges are drawn above all others.
    tree_ : the return value of `clp.tree`. It holds the data, and is not pickled.
    """

    _default_cluster_count = 2

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        linkage: str = "ward",
        distance_threshold: float | None = None,
        rules: str | Path | None = None,
        size_min: int | None = None,
        size_max: int | None = None,
        link_weight: float | None = None,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.rules = rules
        self.size_min = size_min
        self.size_max = size_max
        self.link_weight = link_weight
        self.time_limit = time_limit
        self.n_jobs = n_jobs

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
        """Build the tree and cut it. The arguments and exceptions are those of `ConstrainedKMeans.fit`."""
        if self.linkage not in HIERARCHICAL_METHODS:
            raise_input_error(
                "E605",
                f"there is no linkage `{self.linkage}`",
                notes=[f"the linkages are {format_name_list(HIERARCHICAL_METHODS)}"],
            )
        cut_statement = ""
        if (threshold := self.distance_threshold) is not None:
            if self.n_clusters is not None:
                raise_input_error("E603", "a cut takes n_clusters or distance_threshold, not both")
            if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 <= threshold < math.inf:
                raise_input_error(
                    "E503", f"distance_threshold must be a finite number of at least 0, not {threshold!r}"
                )
            cut_statement = f"clusters any within {min(max(float(threshold), _MIN_THRESHOLD), _MAX_THRESHOLD)!r}"
        run_options = build_run_options(0, self.n_jobs, self.time_limit)
        timer = StageTimer()
        arguments = FitArguments(y, must_link, cannot_link, sample_weight, seeds, row_ids)
        with run_options.limit_grounding():
            job, seeds = self._build_job(X, arguments, timer, cut_statement)
        if threshold is not None:  # `within` includes merges at that height; the threshold excludes them
            inclusive_threshold = math.nextafter(min(threshold, _MAX_THRESHOLD), -1)
            job = replace(job, problem=replace(job.problem, distance_threshold=inclusive_threshold))
        with timer.time_stage("solve"):
            tree = run_options.run_task("merging", lambda context: build_tree_with_cut(job, context, self.linkage))
        if isinstance(tree, Check):
            raise_failure(tree)
        assert tree.result is not None
        self._store_result(tree.result, seeds, timer)
        self.tree_ = tree
        self.linkage_matrix_ = tree.linkage
        self.n_leaves_ = tree.dendrogram.n_rows
        self.children_ = np.array(tree.dendrogram.children)
        self.distances_ = np.array(tree.dendrogram.heights)
        return self
