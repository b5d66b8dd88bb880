"""The posterior error probability of each observation, by Gibbs sampling with a fitted reliability per group.

An observation's prior odds of error are those of its stated confidence, times a factor shared by its reliability
group. A correct observation is about random rows that satisfy it, and a wrong one about random rows that violate it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from clp.analysis.auditing.geometry_likelihood import GeometryPosterior, NearestClusters, estimate_inverse_temperature
from clp.analysis.auditing.gibbs_sweep import GibbsState, run_gibbs_sweep
from clp.analysis.auditing.observations import Observations
from clp.evaluation.evaluator import evaluate_labels
from clp.numerics.array_types import Float64Array, Int32Array, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.problem.definition import OUTLIER, Problem
from clp.runtime.context import RandomStream, RunContext

_HARD_WEIGHT = 2.0  # before any evidence, a hard constraint has an error rate of 1/82
_SHIFT_DEVIATION = 1.5  # of the prior on a reliability group's shift in log odds
_TARGET_WORK = 2e7  # entries and candidates visited, unless the minimum round count needs more
_ROUND_COUNT_RANGE = (16, 120)
_MAX_SWEEPS = 25
_BURN_IN_FRACTION = 0.4  # the fraction of the rounds whose samples are discarded


@dataclass(frozen=True, slots=True, eq=False)
class ErrorPosterior:
    """The posterior means of one sampling run; `is_complete` is false if it was interrupted."""

    error_probabilities: Float64Array  # per observation
    labels: Int32Array  # per row, its majority cluster over the samples, by the Boyer-Moore vote
    geometry_agreement: float  # the fraction of constrained rows that are in their nearest cluster
    is_complete: bool


class _Reliability:
    """The prior error probability of each observation, and the sampler weights derived from it."""

    def __init__(self, observations: Observations, k: int | None) -> None:
        """`k` is the cluster count, or None if that is free."""
        self._observations = observations
        self._k = k
        weights = np.where(observations.links.is_hard, _HARD_WEIGHT, np.minimum(observations.links.weights, 4))
        self._stated_log_odds = -math.log(9) * weights
        self._shifts = np.zeros(observations.reliability_groups.max() + 1)

    @property
    def prior_probabilities(self) -> Float64Array:
        return 1 / (1 + np.exp(-self._stated_log_odds - self._shifts[self._observations.reliability_groups]))

    def update_shifts(self, error_probabilities: Float64Array) -> None:
        """Take one Newton step toward priors whose expected error count matches `error_probabilities`."""
        groups = self._observations.reliability_groups
        weights = self._observations.effective_weights
        priors = self.prior_probabilities
        precision = _SHIFT_DEVIATION**-2
        gradient = np.bincount(groups, weights * (error_probabilities - priors)) - precision * self._shifts
        curvature = np.bincount(groups, weights * priors * (1 - priors)) + precision
        self._shifts += np.clip(gradient / curvature, -1, 1)

    def compute_log_odds_ratios(self, sizes: Float64Array) -> tuple[Float64Array, float]:
        """Return each observation's gain in log odds from a shared cluster, and the cluster size penalty.

        Must-links hold by chance in a large cluster. Without the penalty, one cluster would absorb the others.
        """
        observations = self._observations
        error_probabilities = self.prior_probabilities
        is_must_link = observations.links.is_must_link
        if self._k is None:  # in record linkage, observed pairs are not a random sample, and no cluster is large
            log_odds = np.log(np.maximum(1 / error_probabilities - 1, 1))
            return observations.effective_weights * np.where(is_must_link, 1, -1) * log_odds, 0.0
        collision_probability = ((sizes / sizes.sum()) ** 2).sum()
        chance_probability = np.where(observations.is_label_constraint, 1 / self._k, collision_probability).clip(
            max=0.95
        )
        same_cluster_probability = np.where(
            is_must_link,
            np.maximum(1 - error_probabilities, chance_probability),
            np.minimum(error_probabilities, chance_probability),
        )
        same_likelihoods = same_cluster_probability / chance_probability
        different_likelihoods = (1 - same_cluster_probability) / (1 - chance_probability)
        pair_weights = observations.effective_weights * ~observations.is_label_constraint
        total_difference = (pair_weights * (same_likelihoods - different_likelihoods)).sum()
        size_penalty = float(total_difference / max(pair_weights.sum(), 1))
        return observations.effective_weights * np.log(same_likelihoods / different_likelihoods), max(size_penalty, 0.0)


def sample_posterior(
    problem: Problem, observations: Observations, labels: Int32Array, context: RunContext, effort: float
) -> ErrorPosterior:
    """Run the sampler from the initial `labels`, which also fix the centers. `effort` scales the round count.

    Time and memory are linear in rows plus observations.
    """
    endpoints = observations.links.rows
    rng = context.create_rng(RandomStream.AUDIT_POSTERIOR)
    is_node = np.bincount(endpoints.ravel(), minlength=problem.n_rows + len(problem.names)) > 0
    is_node[problem.n_rows :] = True
    rows = np.flatnonzero(is_node[: problem.n_rows]).astype(np.int32)
    evaluation = evaluate_labels(replace(problem, sparse=None), labels)
    nearest = NearestClusters.from_labels(problem, labels, evaluation, rows)
    labels = labels.copy()
    labels[rows] = np.where(labels[rows] == OUTLIER, nearest.nearest_labels, labels[rows])
    sizes = np.bincount(labels - OUTLIER, minlength=problem.k + 1)[1:]
    sizes = np.append(sizes, np.zeros(0 if problem.distance_threshold is None else len(rows), np.int64))
    nodes = (np.cumsum(is_node, dtype=np.int32) - 1)[endpoints]
    state, observation_of_entry = _build_gibbs_state(problem, observations, nodes, nearest, labels[rows], sizes)
    sizes = np.maximum(sizes, 1)
    geometry_posterior = GeometryPosterior(nearest, sizes, *estimate_inverse_temperature(problem, evaluation))
    current_labels = state.labels[: len(rows)]
    reliability = _Reliability(observations, problem.k if problem.distance_threshold is None else None)
    entry_counts = np.bincount(observation_of_entry, minlength=len(observations))
    sweep_budget = _TARGET_WORK / (len(observation_of_entry) + nearest.excess_squared_distances.size)
    round_count = int(effort * np.clip(sweep_budget, *_ROUND_COUNT_RANGE))
    sweeps_per_round = int(np.clip(effort * sweep_budget / round_count, 1, _MAX_SWEEPS))
    burn_in_rounds = int(_BURN_IN_FRACTION * round_count)

    is_must_link = observations.links.is_must_link
    is_same_cluster = state.labels[nodes[:, 0]] == state.labels[nodes[:, 1]]
    error_probabilities = (is_same_cluster != is_must_link).astype(np.float64)
    error_sums = np.zeros(len(observations))
    agreement_sum = 0.0
    majority_labels = current_labels.copy()
    vote_margins = np.zeros(len(rows), np.int32)
    for round_number in range(1, round_count + 1):
        for _ in range(3 if round_number == 1 else 1):
            reliability.update_shifts(error_probabilities)
        log_odds_ratios, size_penalty = reliability.compute_log_odds_ratios(state.sizes)
        state.log_odds_ratios[:] = log_odds_ratios[observation_of_entry]
        state.same_cluster_sums[:] = 0
        inverse_temperature, noise_fraction = geometry_posterior.sample_parameters(current_labels, rng)
        probabilities = nearest.compute_probabilities(inverse_temperature, sizes)
        for _ in range(sweeps_per_round):
            run_gibbs_sweep(state, probabilities, noise_fraction, size_penalty, rng.random(len(rows), np.float32))
        same_cluster_sums = np.bincount(observation_of_entry, state.same_cluster_sums, len(observations))
        same_cluster_means = same_cluster_sums / (sweeps_per_round * np.maximum(entry_counts, 1))
        same_cluster_means[entry_counts == 0] = 1  # self-links
        error_probabilities = np.where(is_must_link, 1 - same_cluster_means, same_cluster_means).clip(0, 1)
        if round_number > burn_in_rounds or context.is_expired:
            error_sums += error_probabilities
            agreement_sum += nearest.compute_agreement(current_labels)
            np.copyto(majority_labels, current_labels, where=vote_margins == 0)
            vote_margins += np.where(majority_labels == current_labels, 1, -1)
            if context.is_expired:
                break
        context.report_progress("auditing the constraints", round_number / round_count)
    sample_count = max(round_number - burn_in_rounds, 1)
    labels[rows] = majority_labels
    return ErrorPosterior(error_sums / sample_count, labels, agreement_sum / sample_count, round_number == round_count)


def _build_gibbs_state(
    problem: Problem,
    observations: Observations,
    nodes: Int32Array,
    nearest: NearestClusters,
    labels: Int32Array,
    sizes: Int64Array,
) -> tuple[GibbsState, Int32Array]:
    """Return the sampler's arrays, and the observation of each entry. A self-link has no entries."""
    k = len(sizes)
    row_count = len(labels)
    is_entry = (nodes < row_count) & (nodes[:, :1] != nodes[:, 1:])
    entries = RaggedArray.from_keys(np.where(is_entry, nodes, -1).ravel(), row_count)
    observation_of_entry = entries.indices >> 1
    pair_weights = observations.effective_weights * ~observations.is_label_constraint
    state = GibbsState(
        offsets=entries.offsets,
        neighbors=nodes.ravel()[entries.indices ^ 1],
        log_odds_ratios=np.zeros(len(observation_of_entry), np.float32),
        same_cluster_sums=np.zeros(len(observation_of_entry), np.float32),
        degrees=np.bincount(entries.set_indices, pair_weights[observation_of_entry], row_count).astype(np.float64),
        nearest_clusters=nearest.clusters,
        labels=np.concatenate([labels, np.arange(len(problem.names), dtype=np.int32)]),
        sizes=sizes.astype(np.float64),
        candidate_indices=np.full(k, -1, np.int32),
        candidate_clusters=np.empty(k, np.int32),
        priors=np.empty(k),
        odds=np.empty(k),
    )
    return state, observation_of_entry
