"""The training data of one problem, from which both its metric and its number of clusters are learned."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from clp.graph.supervision import Supervision, build_supervision
from clp.learning.candidate_metrics import CandidateMetrics
from clp.learning.cross_validation import CrossValidationFolds, build_folds
from clp.learning.metric_selection import ModelSelection, list_candidate_metrics, select_metric
from clp.learning.training_pairs import TrainingPairs, sample_training_pairs
from clp.learning.training_sample import TrainingSample
from clp.problem.definition import Problem
from clp.runtime.context import RandomStream, RunContext


@dataclass(frozen=True, eq=False)
class LearningContext:
    """Each part is computed on first use. `problem.k` is the largest k that will be fitted."""

    problem: Problem
    context: RunContext
    _candidates: dict[int, CandidateMetrics] = field(default_factory=dict)  # for the latest k only

    @cached_property
    def supervision(self) -> Supervision:
        """The constraints on all rows."""
        return build_supervision(self.problem, self.context.create_rng(RandomStream.GROUP_PAIRS))

    @cached_property
    def training_pairs(self) -> TrainingPairs:
        return sample_training_pairs(
            self.problem, self.supervision, self.context.create_rng(RandomStream.TRAINING_PAIRS)
        )

    @cached_property
    def sample(self) -> TrainingSample:
        problem, rows = self.problem, self.training_pairs.rows
        sparse = None if problem.sparse is None else problem.sparse[rows]
        return TrainingSample(problem.points[rows].astype(np.float64), problem.k, self.context, sparse)

    @cached_property
    def folds(self) -> CrossValidationFolds:
        return build_folds(self.training_pairs, self.problem.k, self.context.create_rng(RandomStream.VALIDATION_FOLDS))

    def get_candidate_metrics(self, k: int) -> CandidateMetrics:
        """Return the models with `k` clusters, fitted to all constraints of the sample."""
        if k not in self._candidates:
            self._candidates.clear()
            self._candidates[k] = CandidateMetrics(self.sample, self.training_pairs, k)
        return self._candidates[k]

    def is_fully_seeded(self, k: int) -> bool:
        """Return whether each of `k` clusters has a seed in the sample."""
        return len(self.training_pairs.supervision.seeded_clusters) == k

    def select_metric(self, distance: str, k: int) -> ModelSelection:
        """Cross-validate the model `distance` with `k` clusters, or all candidates if it is `auto`."""
        has_outliers = self.problem.max_outliers > 0
        names = [distance]
        if distance == "auto":
            names = list_candidate_metrics(self.sample, k, has_outliers, self.is_fully_seeded(k))
        return select_metric(names, self.get_candidate_metrics(k), self.folds)
