"""Distributed search for the variance objective.

The client holds the constrained rows and a weighted sample of the unconstrained ones, from which it computes centers
and limit multipliers. In each round, the workers assign their rows and return the boundary rows and the statistics of
the interior rows. The client then searches on its own rows, the boundary rows and one fixed aggregate per cluster.
"""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from clp.dataset.feature_encoding import FeatureEncoding
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.distributed.client import WorkerPool
from clp.distributed.limit_multipliers import LimitMultipliers, WeightedSample
from clp.distributed.partitions import TablePartition, localize_rows
from clp.distributed.resources import Resources
from clp.distributed.row_classes import RowClasses, find_constrained_rows
from clp.distributed.worker_tasks import AssignmentCosts, ClusterStats, assign_partition, gather_partition_points
from clp.evaluation.evaluator import evaluate_labels
from clp.evaluation.limits import compute_limit_excess
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import BoolArray, Float64Array, Int32Array, Int64Array, PointArray
from clp.problem.constraints import LabelConstraints
from clp.problem.definition import Problem
from clp.problem.limits import Limit
from clp.problem.row_subset import select_problem_rows
from clp.runtime.context import ContextExpiredError, RandomStream, RunContext, read_clock
from clp.runtime.memory import get_available_memory
from clp.solvers.local_search.nearest_center import find_cheapest_centers
from clp.solvers.local_search.solve import run_search
from clp.solvers.weight_unit import ensure_weight_unit, sample_unit_rows

SAMPLE_CELLS = 40_000_000  # the approximate size of the sample, and of the boundary rows of one round
SAMPLE_ROWS = 400_000
_ROWS_PER_CLUSTER = 100  # the minimum sample size per cluster
_BYTES_PER_CELL = 32  # the memory of the client's search, including its copies
_MAX_ROUNDS = 8
_MIN_RELATIVE_GAIN = 2e-4  # the search stops after a round that improves the objective by less
_MAX_EXCESS_FRACTION = 0.15  # the limit violation that the boundary rows can repair, as a fraction of their count
_BOUND_SLACK_FACTOR = 1.5  # widens the limits for the sample, in units of one typical sampled row's weighted value
_SAMPLE_TIME_FRACTION = 0.5  # of the remaining time limit; the rest is for the passes that label every row
_MAX_BOUNDARY_FACTOR = 4  # with ties, a partition may return this many times the target fraction of boundary rows


class DistributedSearchResult(NamedTuple):
    """The labels of all rows and their statistics, which are None if no feasible labels were found."""

    problem: Problem  # with its unit
    labels: Int32Array | None
    cluster_stats: ClusterStats | None
    round_count: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class _ClientRows:
    """The rows whose points the client holds."""

    rows: Int64Array  # ascending
    points: PointArray
    is_sampled: BoolArray  # whether the row represents unconstrained rows on the workers


def run_distributed_search(
    problem: Problem,
    encoding: FeatureEncoding,
    partitions: list[TablePartition],
    worker_pool: WorkerPool,
    context: RunContext,
) -> DistributedSearchResult:
    """Search `problem`, whose `points` have no columns: the workers compute them from `partitions` with `encoding`."""
    resources = Resources.from_problem(problem)
    classes = RowClasses.from_problem(problem, resources)
    unit_rows = sample_unit_rows(problem)
    client_rows = _gather_client_rows(problem, encoding, partitions, worker_pool, context, classes, unit_rows)
    if problem.has_soft_constraints and problem.unit is None:
        sample = Problem(client_rows.points[np.searchsorted(client_rows.rows, unit_rows)], problem.k)
        problem = replace(problem, unit=ensure_weight_unit(sample).unit)
    return _DistributedSearch(
        problem, encoding, partitions, worker_pool, context, resources, classes, client_rows
    ).run_rounds()


def _gather_client_rows(
    problem: Problem,
    encoding: FeatureEncoding,
    partitions: list[TablePartition],
    worker_pool: WorkerPool,
    context: RunContext,
    classes: RowClasses,
    unit_rows: Int64Array,
) -> _ClientRows:
    """Download the constrained rows, the class representatives, `unit_rows` and a uniform sample of the others."""
    dimensions = encoding.slices[-1].stop
    is_required = find_constrained_rows(problem)
    constrained_count = int(np.count_nonzero(is_required))
    if constrained_count * dimensions * _BYTES_PER_CELL > get_available_memory():
        rows_text = format_count(constrained_count, "row")
        message = f"links, seeds and rules between rows touch {rows_text}, more than fit in the client's memory"
        raise_input_error(
            "E808", message, notes=["such rows are searched on the client"], help="narrow the widest rule"
        )
    is_required[classes.representatives] = True
    is_required[unit_rows] = True
    sample_size = max(min(SAMPLE_ROWS, SAMPLE_CELLS // dimensions), _ROWS_PER_CLUSTER * problem.k)
    probability = sample_size / max(1, problem.n_rows - int(is_required.sum()))
    rng = context.create_rng(RandomStream.DISTRIBUTED_SAMPLE)
    is_sampled = (rng.random(problem.n_rows, np.float32) < probability) & ~is_required
    rows = np.flatnonzero(is_required | is_sampled)
    arguments = [(partition, encoding, localize_rows(rows, partition.row_slice)) for partition in partitions]
    point_chunks = worker_pool.map_tasks("gathering rows", gather_partition_points, arguments)
    return _ClientRows(rows, np.concatenate(point_chunks), is_sampled[rows])


@dataclass(frozen=True, slots=True, eq=False)
class _DistributedSearch:
    """The inputs that all rounds of one search share."""

    problem: Problem
    encoding: FeatureEncoding
    partitions: list[TablePartition]
    worker_pool: WorkerPool
    context: RunContext
    resources: Resources
    classes: RowClasses
    client_rows: _ClientRows

    def run_rounds(self) -> DistributedSearchResult:
        """Solve the client's rows, then alternate worker assignment and boundary search until the gain is small."""
        problem = self.problem
        k = problem.k
        client_rows = self.client_rows
        is_sampled = client_rows.is_sampled
        remote_count = problem.n_rows - len(client_rows.rows)
        remote_rows_per_sample = remote_count / max(1, int(is_sampled.sum()))
        weights = 1 + remote_rows_per_sample * is_sampled
        client_labels, centers = self._solve_client_rows(weights, _SAMPLE_TIME_FRACTION if remote_count else 1.0)
        if client_labels is None:
            return DistributedSearchResult(problem, None, None)
        if not remote_count:
            cluster_stats = ClusterStats.from_labels(client_rows.points, client_labels, k)
            return DistributedSearchResult(problem, client_labels, cluster_stats)

        best = DistributedSearchResult(problem, None, None)
        best_objective = np.inf
        multipliers = LimitMultipliers(problem, self.resources, self.classes.mean_values)
        # The true loads minus their estimate. Until rows are assigned, the error of each total is spread evenly.
        totals = np.array([values.sum() for values in self.resources.values])
        estimated_loads = self._estimate_loads(multipliers, client_labels, client_labels, weights)
        load_errors = np.tile((totals - estimated_loads.sum(axis=1))[:, None] / k, k)
        for round_number in range(1, _MAX_ROUNDS + 1):
            try:
                costs, cheapest_clusters = self._compute_assignment_costs(
                    centers, multipliers, client_labels, weights, load_errors, min(1 / remote_rows_per_sample, 1.0)
                )
                labels, interior_stats, boundary_rows, boundary_points = self._assign_on_workers(
                    costs, _MAX_BOUNDARY_FACTOR / remote_rows_per_sample, round_number
                )
            except ContextExpiredError:
                if best.labels is None:
                    raise
                return best._replace(round_count=round_number - 1)
            labels[client_rows.rows] = np.where(is_sampled, cheapest_clusters, client_labels)
            # Reweighted to the true cluster sizes, the sample has error only in the rows that new multipliers move.
            remote_sizes = interior_stats.sizes + np.bincount(labels[boundary_rows], minlength=k)
            sample_sizes = np.maximum(np.bincount(cheapest_clusters[is_sampled], minlength=k), 1)
            weights = 1 + (remote_sizes / sample_sizes)[cheapest_clusters] * is_sampled
            estimated_loads = self._estimate_loads(multipliers, client_labels, cheapest_clusters, weights)
            load_errors = self.resources.compute_loads(labels, k) - estimated_loads
            is_last_round = round_number == _MAX_ROUNDS or (self.context.is_expired and best.labels is None)
            is_repairable = self._compute_hard_limit_excess(labels) <= _MAX_EXCESS_FRACTION * len(boundary_rows)
            boundary_result = None
            if is_repairable or is_last_round:
                boundary_result = self._search_boundary(labels, interior_stats, boundary_rows, boundary_points)
            if boundary_result is not None:
                cluster_stats, objective, gain = boundary_result
                improvement = min(abs(gain), best_objective - objective)
                if objective < best_objective:
                    best = DistributedSearchResult(problem, labels, cluster_stats)
                    best_objective = objective
                if improvement < _MIN_RELATIVE_GAIN * objective:
                    break
                centers = cluster_stats.centers
                client_labels = labels[client_rows.rows]
            if is_last_round or (self.context.is_expired and best.labels is not None):
                break
        return best._replace(round_count=round_number)

    def _solve_client_rows(self, weights: Float64Array, time_fraction: float) -> tuple[Int32Array | None, Float64Array]:
        """Return labels and centers for the client's rows, each of which represents `weights[i]` rows.

        The search gets `time_fraction` of the remaining time limit. The labels are None if it finds no feasible ones.
        """
        rows = self.client_rows.rows
        values = [resource[rows] * weights for resource in self.resources.values]
        subproblem = self._build_subproblem(rows, self.client_rows.points, weights, values)
        if len(rows) < self.problem.n_rows:
            subproblem = replace(subproblem, limits=self._widen_limits(subproblem.limits, weights.max() - 1))
        deadline = read_clock() + time_fraction * self.context.remaining_seconds
        sample_context = replace(self.context, deadline=deadline)
        labels = run_search(subproblem, contract_must_links(subproblem), sample_context).labels
        if sample_context.is_expired and not self.context.is_expired:
            self.context.overtime[:] = 0  # shared with `sample_context`, whose expiry must not stop later kernels
            if labels is None:
                labels = run_search(subproblem, contract_must_links(subproblem), self.context).labels
        return labels, np.empty(0) if labels is None else evaluate_labels(subproblem, labels).centers

    def _widen_limits(self, limits: tuple[Limit, ...], rows_per_sample: float) -> tuple[Limit, ...]:
        """Return the sample's `limits` with room for its error in each total, and for the size of a weighted row."""
        widened_limits = []
        for limit, full_limit in zip(limits, self.resources.limits, strict=True):
            shift = (limit.values.sum() - full_limit.values.sum()) / self.problem.k
            slack = _BOUND_SLACK_FACTOR * rows_per_sample * full_limit.step
            lower_bound, upper_bound = (
                limit.lower_bound + min(shift, 0) - slack,
                limit.upper_bound + max(shift, 0) + slack,
            )
            widened_limits.append(replace(limit, lower_bound=lower_bound, upper_bound=upper_bound))
        return tuple(widened_limits)

    def _build_subproblem(
        self, rows: Int64Array, points: PointArray, weights: Float64Array, values: list[Float64Array]
    ) -> Problem:
        """Return the problem on the ascending `rows`, with the `values` of each resource.

        Further entries of `points`, `weights` and `values` are aggregates.
        """
        problem = self.problem
        row_mask = np.zeros(problem.n_rows, np.bool_)
        row_mask[rows] = True
        subproblem = select_problem_rows(replace(problem, limits=()), row_mask)
        limits = self.resources.build_limits(values)
        constraints = subproblem.label_constraints
        constraints = replace(constraints, weights=constraints.weights * weights[constraints.rows])
        return replace(subproblem, points=points, row_weights=weights, limits=limits, label_constraints=constraints)

    def _get_client_classes(self) -> Int32Array:
        class_of_row, rows = self.classes.class_of_row, self.client_rows.rows
        return class_of_row[rows] if len(class_of_row) else np.zeros(len(rows), np.int32)

    def _select_sample(self, weights: Float64Array) -> WeightedSample:
        """Return the sampled rows, given the `weights` of all client rows."""
        is_sampled = self.client_rows.is_sampled
        return WeightedSample(
            self.client_rows.points[is_sampled], self._get_client_classes()[is_sampled], weights[is_sampled]
        )

    def _estimate_loads(
        self, multipliers: LimitMultipliers, client_labels: Int32Array, sample_labels: Int32Array, weights: Float64Array
    ) -> Float64Array:
        """Return the loads of all rows if the sampled client rows have the `sample_labels`, one per client row."""
        sample_loads = multipliers.estimate_loads(
            self._select_sample(weights), sample_labels[self.client_rows.is_sampled]
        )
        return self._compute_fixed_loads(client_labels) + sample_loads

    def _compute_fixed_loads(self, client_labels: Int32Array) -> Float64Array:
        """Return the loads of the client rows that are not sampled."""
        is_fixed = ~self.client_rows.is_sampled
        return self.resources.compute_loads(client_labels[is_fixed], self.problem.k, self.client_rows.rows[is_fixed])

    def _compute_assignment_costs(
        self,
        centers: Float64Array,
        multipliers: LimitMultipliers,
        client_labels: Int32Array,
        weights: Float64Array,
        load_errors: Float64Array,
        boundary_fraction: float,
    ) -> tuple[AssignmentCosts, Int32Array]:
        """Return the costs for the workers, and the cheapest cluster of each client row under them.

        The margin is chosen so that about `boundary_fraction` of the unconstrained rows are boundary rows.
        """
        points = self.client_rows.points
        is_sampled = self.client_rows.is_sampled
        penalties = self.classes.compute_label_costs(self.problem)
        classes = self._get_client_classes()
        if self.problem.limits and is_sampled.any():
            sample, fixed_loads = self._select_sample(weights), self._compute_fixed_loads(client_labels) + load_errors
            penalties = multipliers.optimize_multipliers(sample, centers, penalties, fixed_loads, self.context)
        cheapest_clusters, _, margins = find_cheapest_centers(points, centers, penalties, classes, self.context)
        margin = np.quantile(margins[is_sampled], boundary_fraction, method="higher") if is_sampled.any() else np.inf
        return AssignmentCosts(centers, penalties, float(np.nextafter(margin, np.inf))), cheapest_clusters

    def _assign_on_workers(
        self, costs: AssignmentCosts, max_boundary_fraction: float, round_number: int
    ) -> tuple[Int32Array, ClusterStats, Int64Array, PointArray]:
        """Run `assign_partition` on all partitions, and return the merged fields of its results."""
        arguments = [
            (
                partition,
                self.encoding,
                costs,
                self.classes.class_of_row[partition.row_slice],
                localize_rows(self.client_rows.rows, partition.row_slice),
                max_boundary_fraction,
            )
            for partition in self.partitions
        ]
        assignments = self.worker_pool.map_tasks(f"round {round_number}", assign_partition, arguments)
        labels, interior_stats, boundary_rows, boundary_points = zip(*assignments, strict=True)
        return (
            np.concatenate(labels, dtype=np.int32),
            functools.reduce(ClusterStats.merge_stats, interior_stats),
            np.concatenate(boundary_rows),
            np.concatenate(boundary_points),
        )

    def _compute_hard_limit_excess(self, labels: Int32Array) -> float:
        hard_limits = (limit for limit in self.problem.limits if limit.is_hard)
        return sum(float(np.abs(compute_limit_excess(limit, labels, self.problem.k)).sum()) for limit in hard_limits)

    def _search_boundary(
        self, labels: Int32Array, interior_stats: ClusterStats, boundary_rows: Int64Array, boundary_points: PointArray
    ) -> tuple[ClusterStats, float, float] | None:
        """Search on the client and boundary rows, and update their `labels` in place.

        Each cluster's interior rows are one weighted point that is fixed to that cluster. Returns the statistics of
        all rows, the objective and its decrease, or None if no feasible labels are found.
        """
        k = self.problem.k
        rows = np.concatenate([self.client_rows.rows, boundary_rows])
        order = np.argsort(rows)
        rows = rows[order]
        points = np.concatenate([self.client_rows.points, boundary_points])[order]
        nonempty_clusters = np.flatnonzero(interior_stats.sizes)
        interior_loads = self.resources.compute_loads(labels, k) - self.resources.compute_loads(labels[rows], k, rows)
        resources = zip(self.resources.values, interior_loads, strict=True)
        subproblem = self._build_subproblem(
            rows,
            np.concatenate([points, interior_stats.centers[nonempty_clusters]], dtype=points.dtype),
            np.concatenate([np.ones(len(rows)), interior_stats.sizes[nonempty_clusters]]),
            [np.concatenate([values[rows], loads[nonempty_clusters]]) for values, loads in resources],
        )
        aggregate_rows = len(rows) + np.arange(len(nonempty_clusters))
        aggregate_seeds = LabelConstraints.from_arrays(aggregate_rows, nonempty_clusters, statements=0)
        subproblem = replace(
            subproblem,
            names=tuple(map(str, range(k))),
            label_constraints=subproblem.label_constraints.concatenate_constraints(aggregate_seeds),
        )
        initial_labels = np.concatenate([labels[rows], nonempty_clusters], dtype=np.int32)
        new_labels = run_search(subproblem, contract_must_links(subproblem), self.context, initial_labels).labels
        if new_labels is None:
            return None
        labels[rows] = new_labels[: len(rows)]
        initial_evaluation = evaluate_labels(subproblem, initial_labels)
        evaluation = evaluate_labels(subproblem, new_labels)
        cluster_stats = interior_stats.merge_stats(ClusterStats.from_labels(points, labels[rows], k))
        objective = float(cluster_stats.cluster_sse.sum()) + evaluation.penalty
        return cluster_stats, objective, initial_evaluation.objective - evaluation.objective
