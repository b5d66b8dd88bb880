"""Selection of the next pair query: the first that a strategy proposes and that no constraint implies."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from clp.conflicts.feasibility_check import build_search_geometry, check_feasibility
from clp.diagnostics.errors import InputError
from clp.feedback.active_learning.baseline_strategies import ExploreConsolidateStrategy, MergeQueryStrategy
from clp.feedback.active_learning.candidate_pool import CandidatePool, RowPair, list_answered_rows
from clp.feedback.active_learning.constraint_closure import ConstraintClosure, add_hard_links
from clp.feedback.active_learning.graph_strategy import GraphStrategy
from clp.feedback.active_learning.row_ranking import MAX_RANKED_ROWS
from clp.feedback.active_learning.soft_link_strategy import SoftLinkStrategy
from clp.feedback.active_learning.threshold_strategy import ThresholdStrategy
from clp.graph.contraction import contract_must_links
from clp.learning.fit_job import will_learn_metric
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.results.answers import QueryAnswer
from clp.runtime.blas_threads import limit_blas_threads
from clp.runtime.context import RunContext
lazy from clp.feedback.active_learning.expected_gain_strategy import ExpectedGainStrategy

STRATEGIES = ("auto", "explore", "merges")
DEFAULT_QUERY_BUDGET = 100
_MAX_POOL_ROWS = 2000  # of every strategy but `GraphStrategy`


class QueryStrategy(Protocol):
    def propose_pairs(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> Iterator[RowPair]:
        """Yield row pairs, the most informative first, which may include resolved ones.

        `answered_pairs`, shape (answers, 2), holds the rows of the answers so far, the latest last.
        """


def build_query_problem(problem: Problem) -> Problem:
    """Return `problem` with points, and with only the constraints that queries are selected by: links and seeds."""
    reduced = replace(problem, limits=(), global_constraints=(), max_outliers=0, sparse=None)
    return replace(build_search_geometry(reduced), distances=problem.distances, sparse=problem.sparse)


def compute_sample_size(row_count: int, max_rows: int) -> int:
    """Return the number of new rows per pool: all if there are at most `max_rows`, and else half of that."""
    return row_count if row_count <= max_rows else max_rows // 2


class QuerySelector:
    """Selects pairs of `job` by `strategy`, which plans for `budget` queries if it needs a plan.

    The problem of `job` includes the answers of previous runs. Their rows are `answered_pairs`, and `unknown_pairs`
    for the answer "don't know".
    """

    def __init__(
        self,
        job: Job,
        answered_pairs: Int32Array,
        unknown_pairs: Int32Array,
        strategy: str,
        budget: int | None,
        context: RunContext,
    ) -> None:
        self._job = job
        self._answered_pairs = answered_pairs
        self._unknown_pairs = unknown_pairs
        self._strategy_name = strategy
        self._budget = budget or DEFAULT_QUERY_BUDGET
        self._context = context.disable_progress()
        has_cluster_limits = bool(job.problem.global_constraints) or any(limit.is_hard for limit in job.problem.limits)
        self._has_only_links = not has_cluster_limits and job.k_range is None
        self._problem = build_query_problem(job.problem)
        links, row_count = self._problem.links, self._problem.n_rows
        # Without features the soft links are the only evidence, so they are queried unless they are answers.
        self._is_featureless = job.problem.objective == "penalty"
        soft_pairs = (answered_pairs if self._is_featureless else links.rows[~links.is_hard]).astype(np.int64)
        self._soft_pair_keys = soft_pairs.min(axis=1) * row_count + soft_pairs.max(axis=1)
        self._inferred_links = Links.from_arrays()  # never written to the answer file or cited in a message
        self._strategy: QueryStrategy | None = None
        self._unsampled_rows = context.create_rng().permutation(row_count).astype(np.int32)
        self.is_either_answer_feasible = False  # whether that is proven for the latest query

    def select_query(self, answers: Sequence[QueryAnswer]) -> RowPair | None:
        """Return the pair to query after this run's `answers`, or None if none is left or the context has expired."""
        pairs = np.array([(answer.a, answer.b) for answer in answers], np.int32).reshape(-1, 2)
        link_kinds = np.array([answer.link for answer in answers], str)
        is_known = link_kinds != "unknown"
        problem = add_hard_links(self._problem, pairs[is_known], link_kinds[is_known] == "must")
        unknown_pairs = np.concatenate([self._unknown_pairs, pairs[~is_known]])
        answered_pairs = np.concatenate([self._answered_pairs, pairs])
        with limit_blas_threads():
            while problem.k > 1 and not self._context.is_expired:
                links = problem.links.concatenate_constraints(self._inferred_links)
                closure = ConstraintClosure(replace(problem, links=links), unknown_pairs)
                if len(forced_pairs := closure.infer_must_links()):
                    self._add_inferred_links(Links.from_arrays(forced_pairs))
                    continue
                self._strategy = self._strategy or self._create_strategy(closure, answered_pairs)
                proposals = self._strategy.propose_pairs(closure, answered_pairs)
                pair = next((pair for pair in proposals if self._is_unresolved(closure, pair)), None)
                if pair is None:
                    if not len(self._unsampled_rows):
                        break
                    self._strategy = None
                elif (is_must_link := self._infer_link(closure, pair)) is None:
                    return pair
                else:
                    self._add_inferred_links(Links.from_arrays([pair], is_must_link))
        return None

    def clear_inferences(self) -> None:
        """Discard the inferred links. Call it when an answer is undone."""
        self._inferred_links = Links.from_arrays()
        self.is_either_answer_feasible = False

    def _add_inferred_links(self, links: Links) -> None:
        self._inferred_links = self._inferred_links.concatenate_constraints(links)

    def _create_strategy(self, closure: ConstraintClosure, answered_pairs: Int32Array) -> QueryStrategy:
        """Return the strategy on a pool of rows that no earlier pool sampled."""
        problem, name = self._problem, self._strategy_name
        # `ExpectedGainStrategy` needs a fixed number of clusters, which `within 0` lacks.
        suits_graph = will_learn_metric(self._job) or problem.distance_threshold is not None
        uses_graph = name == "auto" and suits_graph and not problem.distance_threshold
        sample_size = compute_sample_size(problem.n_rows, MAX_RANKED_ROWS if uses_graph else _MAX_POOL_ROWS)
        sample, self._unsampled_rows = np.split(self._unsampled_rows, [sample_size])
        pool = CandidatePool.from_rows(problem, np.concatenate([sample, list_answered_rows(closure, answered_pairs)]))
        if name == "explore":
            return ExploreConsolidateStrategy(pool)
        if name == "merges":
            return MergeQueryStrategy(pool, problem.k, len(self._answered_pairs) + self._budget, self._context)
        if self._is_featureless:
            return SoftLinkStrategy(pool, problem.links)
        if problem.distance_threshold:
            return ThresholdStrategy(pool, problem)
        return (
            GraphStrategy(pool, problem.k, self._context) if uses_graph else ExpectedGainStrategy(pool, self._context)
        )

    def _is_unresolved(self, closure: ConstraintClosure, pair: RowPair) -> bool:
        first_block, second_block = closure.block_of_row[list(pair)]
        if closure.compute_resolved_mask(second_block)[first_block]:
            return False
        has_soft_link = min(pair) * closure.problem.n_rows + max(pair) in self._soft_pair_keys
        return not has_soft_link and not _are_rows_duplicates(self._job, *pair)

    def _infer_link(self, closure: ConstraintClosure, pair: RowPair) -> bool | None:
        """Return whether `pair` shares a cluster if the hard links, seeds, rules and k prove either, else None."""
        problem = replace(closure.problem, sparse=None)
        self.is_either_answer_feasible = self._has_only_links
        can_merge = np.count_nonzero(closure.block_sizes) > problem.k or problem.distance_threshold is not None
        if can_merge and closure.degrees[closure.block_of_row[list(pair)]].min() == 0:
            return None
        for is_must_link in (True, False):
            assumed = add_hard_links(problem, [pair], is_must_link)
            labels, cores = check_feasibility(assumed, contract_must_links(assumed), self._context)
            if cores:
                return not is_must_link
            self.is_either_answer_feasible &= labels is not None
        return None


def _are_rows_duplicates(job: Job, first: int, second: int) -> bool:
    """Return whether two rows are at distance 0 and equal in every column other than the id and the index."""
    table, points, distances = job.table, job.problem.points, job.problem.distances
    if distances is not None:
        is_coincident = bool(distances[first, second] == 0)
    else:
        is_coincident = points.shape[1] > 0 and np.array_equal(points[first], points[second])
    if not is_coincident:
        return False
    if table.sparse_matrix is not None:
        return not (table.sparse_matrix[[first]] != table.sparse_matrix[[second]]).nnz
    if table.matrix is not None:
        return np.array_equal(table.matrix[first], table.matrix[second], equal_nan=True)
    id_name = None if job.row_ids.ids is None else job.row_ids.ids.name
    columns = (table.get_column(name) for name in table.names if name != id_name and name not in table.index_names)
    try:
        return all(column.get_text(first) == column.get_text(second) for column in columns)
    except InputError:  # an unused column of an unsupported type cannot be compared
        return False
