"""A problem with its source table and metadata, for explanations and reports."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from clp.dataset.feature_encoding import FeatureSpace
from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, Span
from clp.problem.cluster_count import CountObjective, select_named_clusters
from clp.problem.definition import Problem
from clp.problem.partition import Partition
lazy from clp.dataset.transforms import LearningResult

MetricLearner = Literal[
    "auto",
    "diagonal",
    "full",
    "per_cluster",
    "graph",
    "euclidean_graph",
    "multinomial",
    "seeded",
    "logistic",
    "xing_diagonal",
    "xing_full",
]


@dataclass(frozen=True, slots=True)
class RuleMatchStats:
    """Match counts of one rule (a statement with `if`)."""

    statement: int  # index into `Problem.statements`, whose `format_evidence` describes `example`
    row_count: int
    pair_count: int  # 0 for a `label` rule
    max_row_weight: float  # the greatest weight that the rule can cost one row; HARD for a hard rule
    example: tuple[int, ...]  # the row indices of one matching pair or row; empty if the rule matches nothing
    is_exact: bool = True  # else `pair_count` is an upper bound, as the rule's large groups overlap


@dataclass(frozen=True, slots=True, eq=False)
class Job:
    """A program grounded on a table."""

    problem: Problem
    table: Table
    row_ids: RowIds
    features: FeatureSpace
    warnings: tuple[Diagnostic, ...] = ()
    input_paths: tuple[Path, ...] = ()  # every file that was read, none of which an output may replace
    rule_stats: tuple[RuleMatchStats, ...] = ()  # one per rule, in the order of the statements
    label_rules: str = ""  # a program with just the `label` rules and what they need, for saved models
    metric_learner: MetricLearner | None = None  # the metric learning method
    k_range: tuple[int, int] | None = None  # (minimum, maximum); `problem.k` is the maximum until k is selected
    learned: LearningResult | None = None  # once it is set, `problem.points` may differ from `features.points`
    stated_min_clusters: int | None = None  # the lower bound of `clusters A..B`, before the number of names raises it
    name_spans: tuple[Span, ...] = ()  # the statement that gives each of `problem.names`
    # Whether the program leaves the metric to the default, which is `distance auto` under the method `auto`.
    is_metric_default: bool = False
    count_objective: CountObjective | None = None  # if set, `problem.k` is the maximum until the clusters are selected
    has_cluster_table: bool = False  # `clusters from` names every cluster
    previous: Partition | None = None  # from `previous from`
    has_move_constraints: bool = False  # the rules price or limit the moves from `previous`
    location_names: tuple[str, ...] = ()  # the arguments of the first `location` in `features` or `describe by`
    allows_default_metric: bool = False  # whether `is_metric_default` holds once the program has links or seeds

    @property
    def previous_start(self) -> Partition | None:
        """`previous` if it is a warm start, which it is unless the rules themselves say how many rows may move."""
        return None if self.has_move_constraints else self.previous


def select_job_clusters(job: Job, clusters: list[int], k: int) -> Job:
    """Return `job` with exactly `k` clusters, of which those at the indices `clusters` keep their names."""
    return replace(
        job,
        problem=select_named_clusters(job.problem, clusters, k),
        name_spans=tuple(job.name_spans[cluster] for cluster in clusters),
        k_range=None,
        stated_min_clusters=None,
        count_objective=None,
        is_metric_default=False,
    )
