"""Choosing the number of clusters from a range, by held-out constraints and the silhouette."""

from dataclasses import dataclass, replace

import numpy as np
lazy from sklearn.metrics import silhouette_score

from clp.conflicts.check import find_quick_conflicts
from clp.conflicts.feasibility_check import build_search_geometry, check_feasibility
from clp.dataset.transforms import LearningResult
from clp.diagnostics.formatting import format_count
from clp.graph.contraction import contract_must_links
from clp.learning.candidate_metrics import SEED_MODELS, CandidateMetrics
from clp.learning.cross_validation import build_folds
from clp.learning.k_evidence import MIN_HELD_OUT_LINKS, LinkPredictions, compute_link_penalties
from clp.learning.learning_context import LearningContext
from clp.learning.metric_learning import find_learning_skip_reason
from clp.learning.metric_selection import ModelSelection
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.nearest_neighbors import compute_squared_distances
from clp.problem.job import Job
from clp.runtime.context import RandomStream, RunContext
from clp.solvers.dispatch import run_method
from clp.solvers.local_search.restarts import SearchLimits
from clp.solvers.local_search.solve import run_search
from clp.solvers.local_search.state import WORK_PER_MILLISECOND
from clp.solvers.methods import HIERARCHICAL_METHODS
from clp.solvers.weight_unit import ensure_weight_unit

_TRIAL_SEARCH_LIMITS = SearchLimits(
    max_restart_work=10 * WORK_PER_MILLISECOND,
    max_stall_work=0.1 * WORK_PER_MILLISECOND,
    max_work=30 * WORK_PER_MILLISECOND,
    failure_factor=0.4,
    worker_count=1,
)
_GRID_SIZE = 16  # a longer range is first tried at this many values, and then around the best
_RESOLUTION = 0.025  # values of k that differ by a smaller fraction are not told apart
_MAX_SILHOUETTE_ROWS = 2000
_HELD_OUT_ROWS_PER_CLUSTER = 25
# The silhouette is measured in the Euclidean space, so it says less about the clusters of a learned model.
_NATS_PER_SILHOUETTE, _LEARNED_NATS_PER_SILHOUETTE = 10.0, 3.0
_PLAUSIBLE_NATS = 1.0  # a k whose score is within this of the best is plausible
_WEAK_RATIO = 1.5  # the evidence is weak if the plausible values of k differ by more than this factor
_WEAK_SILHOUETTE = 0.25  # below this, Kaufman and Rousseeuw find no substantial structure
_MIN_SUFFICIENT_SCORE, _MIN_SCORE_GAIN = 0.5, 0.15  # on held-out constraints
_MAX_SHOWN_TRIALS = 12
# The model under which k is chosen, for a learner that cannot be fitted at every k.
_MODEL_OF_LEARNER = {"xing_diagonal": "diagonal", "xing_full": "full"} | dict.fromkeys(
    ("auto", *SEED_MODELS), "euclidean"
)


@dataclass(slots=True)
class ClusterCountTrial:
    """What is known about one k."""

    k: int
    status: str  # `feasible`, `infeasible`, `unknown`, or `unchecked` if it lost before feasibility was checked
    predictions: LinkPredictions | None = None
    silhouette: float | None = None


class ClusterCountSelector:
    """Tries values of k under the model `model_name`."""

    def __init__(self, job: Job, learning: LearningContext, model_name: str, method: str) -> None:
        self._job, self._learning, self._model_name = replace(job, k_range=None), learning, model_name
        self._context = context = learning.context
        self._method = method if method in HIERARCHICAL_METHODS else "search"
        k, rows = job.problem.k, learning.training_pairs.rows
        self._folds = build_folds(
            learning.training_pairs,
            k,
            context.create_rng(RandomStream.VALIDATION_FOLDS),
            _HELD_OUT_ROWS_PER_CLUSTER * k,
        )
        self._silhouette_rows = np.sort(
            context.create_rng(RandomStream.SILHOUETTE_SAMPLE).permutation(len(rows))[:_MAX_SILHOUETTE_ROWS]
        )
        self._distances = _compute_distance_matrix(job, rows[self._silhouette_rows])
        self.trials: dict[int, ClusterCountTrial] = {}

    def select_k(self, k_values: list[int]) -> int | None:
        """Return the best of `k_values` for which feasible labels are found, or None."""
        self._run_trials(k_values)
        while scores := self.compute_scores():
            best = self.trials[next(iter(scores))]
            if best.status == "unchecked":
                problem = replace(self._job.problem, k=best.k)
                labels, cores = check_feasibility(problem, contract_must_links(problem), self._context)
                best.status = "feasible" if labels is not None else "infeasible" if cores else "unknown"
            if best.status == "feasible":
                return best.k
            if not self.compute_scores():
                self._run_trials([k for k in k_values if k not in self.trials])
        return None

    def compute_link_penalties(self) -> dict[int, float]:
        """Return the evidence of the held-out links against each k that may be feasible, in nats."""
        k_values = sorted(k for k, trial in self.trials.items() if trial.status in ("feasible", "unchecked"))
        predictions = [item for k in k_values if (item := self.trials[k].predictions)]
        penalties = compute_link_penalties(predictions) if predictions else np.zeros(len(k_values))
        return dict(zip(k_values, (penalties - penalties.min(initial=np.inf)).tolist(), strict=True))

    def compute_scores(self) -> dict[int, float]:
        """Return the score of each k that may be feasible, in nats, from best to worst."""
        factor = _NATS_PER_SILHOUETTE if self._model_name == "euclidean" else _LEARNED_NATS_PER_SILHOUETTE
        penalties = self.compute_link_penalties()
        silhouettes = {k: self.trials[k].silhouette or 0.0 for k in penalties}
        # Where the clusters are clear, the silhouette alone decides among the k that the links cannot tell apart.
        is_clear = self._model_name == "euclidean" and max(silhouettes.values(), default=0.0) >= _WEAK_SILHOUETTE
        tolerance = _PLAUSIBLE_NATS if is_clear else 0.0
        scores = {k: factor * silhouettes[k] - max(penalty - tolerance, 0) for k, penalty in penalties.items()}
        return dict(sorted(scores.items(), key=lambda item: -item[1]))

    def _run_trials(self, k_values: list[int]) -> None:
        """Try a geometric grid over `k_values`, and refine it between the neighbors of the best."""
        while k_values:
            grid = k_values
            if len(k_values) > _GRID_SIZE:
                targets = np.geomspace(k_values[0], k_values[-1], _GRID_SIZE).round()
                grid = [k_values[index] for index in np.unique(np.searchsorted(k_values, targets))]
            for index, k in enumerate(grid):
                if self._context.is_expired and self.trials:
                    return
                self._context.report_progress("choosing the number of clusters", index / len(grid))
                self.trials[k] = self._run_trial(k)
            k_values = [k for k in k_values if k not in self.trials]
            if scores := self.compute_scores():
                best = next(iter(scores))
                below = max((k for k in self.trials if k < best), default=0)
                above = min((k for k in self.trials if k > best), default=np.inf)
                stride = 1 + int(_RESOLUTION * best)
                k_values = [k for k in k_values if below < k < above and (k - best) % stride == 0]

    def _run_trial(self, k: int) -> ClusterCountTrial:
        problem, context = replace(self._job.problem, k=k), self._context.disable_progress()
        contraction = contract_must_links(problem)
        if find_quick_conflicts(replace(self._job, problem=problem), contraction, context):
            return ClusterCountTrial(k, "infeasible")
        if len(problem.names) > k:
            return ClusterCountTrial(k, "unknown")
        labels = None
        if self._model_name == "euclidean" and problem.n_rows <= _MAX_SILHOUETTE_ROWS:
            # The problem is small enough to solve with its own limits and objective.
            problem = ensure_weight_unit(problem) if problem.has_soft_constraints else problem
            is_k_means = problem.objective == "variance" and problem.distances is None
            if self._method == "search" and is_k_means and not problem.global_constraints:
                dense_problem = replace(problem, sparse=None)
                labels = run_search(dense_problem, contraction, context, search_limits=_TRIAL_SEARCH_LIMITS).labels
            else:
                labels = run_method(self._method, problem, contraction, context).labels
        status = "unchecked" if labels is None else "feasible"
        if labels is None:
            labels = self._learning.get_candidate_metrics(k).fit_metric(self._model_name).labels
        else:
            labels = labels[self._learning.training_pairs.rows]
        silhouette = compute_silhouette(self._distances, labels[self._silhouette_rows])
        return ClusterCountTrial(k, status, self._predict_links(k), silhouette)

    def _predict_links(self, k: int) -> LinkPredictions | None:
        folds, sample, all_links = self._folds, self._learning.sample, self._learning.training_pairs.links
        if not folds.hidden_masks or len(all_links) < MIN_HELD_OUT_LINKS:
            return None
        marginals = [
            CandidateMetrics(sample, pairs, k).fit_metric(self._model_name).marginals for pairs in folds.training_sets
        ]
        links, probabilities = folds.predict_links(all_links, marginals)
        if len(links) < MIN_HELD_OUT_LINKS:
            return None
        pair_fraction = float(np.mean([(fold.mean(axis=0) ** 2).sum() for fold in marginals]))
        return LinkPredictions(k, links, probabilities, pair_fraction)


def select_cluster_count(job: Job, context: RunContext, method: str) -> Job:
    """Return `job` with the chosen k and no range, or unchanged if no k is found to be feasible.

    Under `distance auto`, k is chosen under the Euclidean distance. A short range is then tried again under the best
    model for that k, if it is clearly better.
    """
    assert job.k_range is not None
    problem, (minimum, maximum) = job.problem, job.k_range
    k_values = list(range(max(minimum, 1 + (problem.objective == "split")), maximum + 1))
    learning = LearningContext(problem if problem.distances is None else build_search_geometry(problem), context)
    distance: str = job.metric_learner or "euclidean"
    if distance not in ("auto", "euclidean") and find_learning_skip_reason(learning, distance, problem.k):
        distance = "euclidean"
    model_name = _MODEL_OF_LEARNER.get(distance, distance)
    selector = ClusterCountSelector(job, learning, model_name, method)
    k = selector.select_k(k_values)
    if k is not None and distance == "auto" and len(k_values) <= _GRID_SIZE and not context.is_expired:
        reference_k = min(max(k, 2), maximum)
        if not find_learning_skip_reason(learning, distance, reference_k):
            model_name = _select_second_model(learning.select_metric(distance, reference_k))
        if model_name != "euclidean" and not context.is_expired:
            second_selector = ClusterCountSelector(job, learning, model_name, method)
            if (second_k := second_selector.select_k(k_values)) and not context.is_expired:
                selector, k = second_selector, second_k
    if k is None:
        return job
    return replace(job, problem=replace(problem, k=k), k_range=None, learned=_build_result(selector, job, k, context))


def _select_second_model(selection: ModelSelection) -> str:
    """Return the model to choose k again under; `euclidean` if that predicts the constraints about as well."""
    name = _MODEL_OF_LEARNER.get(selection.best_name, selection.best_name)
    euclidean_score, score = (selection.evidence[key].held_out.value for key in ("euclidean", name))
    is_sufficient = euclidean_score >= _MIN_SUFFICIENT_SCORE and score - euclidean_score < _MIN_SCORE_GAIN
    return "euclidean" if is_sufficient else name


def compute_silhouette(distances: Float64Array, labels: Int32Array) -> float:
    """Return the mean silhouette of the non-outlier rows; 0 for one cluster or for singleton clusters only.

    `distances` has shape (n_rows, n_rows).
    """
    rows = np.flatnonzero(labels >= 0)
    if not 2 <= len(np.unique(labels[rows])) < len(rows):
        return 0.0
    row_distances = distances[np.ix_(rows, rows)]
    np.fill_diagonal(row_distances, 0)
    return float(silhouette_score(row_distances, labels[rows], metric="precomputed"))


def _compute_distance_matrix(job: Job, rows: Int64Array) -> Float64Array:
    problem = job.problem
    if problem.distances is not None:
        return problem.distances[np.ix_(rows, rows)]
    squared_distances = compute_squared_distances(problem.points[rows], problem.points[rows])
    np.fill_diagonal(squared_distances, 0)
    return np.sqrt(squared_distances, out=squared_distances)


def _build_result(selector: ClusterCountSelector, job: Job, k: int, context: RunContext) -> LearningResult:
    """Return the criterion, the scores and the summary lines for the choice of `k`."""
    assert job.k_range is not None
    minimum, maximum = job.k_range
    trials = sorted(selector.trials.values(), key=lambda trial: trial.k)
    scores, chosen = selector.compute_scores(), selector.trials[k]
    if len(scores) == 1:
        criterion = "feasibility"
        reason = "no other k was found to satisfy the hard constraints"
        if context.is_expired:
            reason = "there was no time to try others"
    elif chosen.predictions and max(selector.compute_link_penalties().values()) > _PLAUSIBLE_NATS:
        criterion = "held_out"
        reason = f"it scores best on {format_count(len(chosen.predictions.links), 'held-out pair')} and the silhouette"
    else:
        criterion, reason = "silhouette", "it has the best silhouette, and the constraints favor no k"
    notes = [f"clusters {minimum}..{maximum} chose {k}: {reason}", *_format_trials(trials, k)]
    plausible = [other for other, score in scores.items() if score >= scores[k] - _PLAUSIBLE_NATS]
    if max(plausible) > _WEAK_RATIO * min(plausible):
        notes.append(f"  weak evidence: k = {min(plausible)} and k = {max(plausible)} score about as well")
    elif criterion == "silhouette" and (chosen.silhouette or 0.0) < _WEAK_SILHOUETTE:
        notes.append(f"  weak evidence: a silhouette below {_WEAK_SILHOUETTE} indicates no clear clusters")
    if len(scores) > 1 and (k == maximum < job.problem.n_rows or k == minimum > 2):
        notes.append(
            f"  {k} is the {'upper' if k == maximum else 'lower'} end of the range; a wider range may score better"
        )
    k_scores = tuple(
        {
            "k": trial.k,
            "status": trial.status,
            "held_out": trial.predictions and trial.predictions.likelihood,
            "silhouette": trial.silhouette,
            "score": scores[trial.k] - scores[k] if trial.k in scores else None,
        }
        for trial in trials
    )
    return LearningResult(notes=tuple(notes), k_criterion=criterion, k_scores=k_scores)


def _format_trials(trials: list[ClusterCountTrial], k: int) -> list[str]:
    """Return a table with a column for each of the trials nearest to `k`."""
    shown = sorted(sorted(trials, key=lambda trial: abs(trial.k - k))[:_MAX_SHOWN_TRIALS], key=lambda trial: trial.k)
    table: dict[str, list[float | None]] = {
        "held out": [None if trial.predictions is None else trial.predictions.likelihood for trial in shown],
        "silhouette": [trial.silhouette for trial in shown],
    }
    lines = [f"  {'k':<10}" + "".join(f"{trial.k:>6}" for trial in shown)]
    for name, values in table.items():
        if any(value is not None for value in values):
            lines.append(f"  {name:<10}" + "".join("     -" if value is None else f"{value:>6.2f}" for value in values))
    for status, description in (("infeasible", "proven infeasible"), ("unknown", "no feasible labels found")):
        if k_values := [str(trial.k) for trial in shown if trial.status == status]:
            lines.append(f"  {description}: {', '.join(k_values)}")
    return lines
