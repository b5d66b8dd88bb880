"""Types of interchangeable clusters, and linear conditions on their counts that every feasible clustering satisfies."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from clp.numerics.array_types import BoolArray, Int64Array
from clp.numerics.ragged_array import RaggedArray
from clp.numerics.rationals import Rational, RationalArray, get_array_key
from clp.problem.cluster_count import CountObjective
from clp.problem.composition import LimitDisjunction
from clp.problem.definition import Problem
from clp.problem.limits import Limit
from clp.problem.literal_counts import LiteralCounts
from clp.problem.moves import MoveLimit

DEMAND = 10**9  # each condition is scaled to this right-hand side, and rounded so that it stays necessary
MAX_COVERAGE = 4  # one cluster counts for at most this multiple of `DEMAND`
_MAX_ROW_CLASSES = 32


@dataclass(frozen=True, slots=True)
class ClusterType:
    """Clusters that every constraint treats alike, of which `min_count` to `max_count` are used."""

    clusters: tuple[int, ...]  # indices into `Problem.names`; empty for the unnamed clusters
    min_count: int
    max_count: int
    cost: int  # per cluster; negative if the count is maximized


@dataclass(frozen=True, slots=True, eq=False)
class CapacityConditions:
    """With `counts` clusters of each type, `capacities @ counts >= DEMAND` and `minimum_loads @ counts <= DEMAND`."""

    capacities: Int64Array  # (conditions, types)
    minimum_loads: Int64Array


def list_cluster_types(problem: Problem, objective: CountObjective) -> list[ClusterType]:
    """Return the types of the named clusters and, unless the names are optional, then that of the unnamed ones."""
    name_count, sign = len(problem.names), -1 if objective.is_maximized else 1
    if not objective.has_optional_names:
        unnamed_type = ClusterType((), 0, max(objective.max_count - name_count, 0), sign)
        return [*(ClusterType((cluster,), 1, 1, sign) for cluster in range(name_count)), unnamed_type]
    costs = objective.costs or (1,) * name_count
    constraints = problem.label_constraints
    required_clusters = set(constraints.clusters[constraints.is_hard & constraints.is_positive].tolist())
    clusters_by_signature = defaultdict(list)
    for cluster, signature in enumerate(_compute_signatures(problem)):
        clusters_by_signature[costs[cluster], cluster if cluster in required_clusters else signature].append(cluster)
    return [
        ClusterType(tuple(clusters), int(clusters[0] in required_clusters), len(clusters), sign * cost)
        for (cost, _), clusters in clusters_by_signature.items()
    ]


def _compute_signatures(problem: Problem) -> list[tuple[object, ...]]:
    """Return a key per named cluster. Clusters with equal keys are interchangeable."""
    signatures: list[list[object]] = [[] for _ in problem.names]
    for limit in problem.limits:
        if limit.cluster is not None:
            signatures[limit.cluster].append((limit.statement, id(limit.values), limit.compute_exact_bounds(0, 1)))
    constraints = problem.label_constraints
    entries = RaggedArray.from_keys(constraints.clusters, len(signatures))
    for cluster, signature in enumerate(signatures):
        indices = entries.indices[entries.offsets[cluster] : entries.offsets[cluster + 1]]
        signature += (
            array[indices].tobytes() for array in (constraints.rows, constraints.is_positive, constraints.weights)
        )
    for signature, center in zip(
        signatures, () if problem.fixed_centers is None else problem.fixed_centers, strict=False
    ):
        signature.append(center.tobytes())
    for constraint in problem.global_constraints:
        if isinstance(constraint, LimitDisjunction) and constraint.cluster is not None:
            signatures[constraint.cluster].append(constraint.alternatives)
        elif isinstance(constraint, MoveLimit):
            for cluster in np.unique(constraint.previous_labels[constraint.previous_labels >= 0]).tolist():
                signatures[cluster].append(cluster)
        elif isinstance(constraint, LiteralCounts):
            nodes = constraint.formulas.nodes[:, 1]
            for cluster in (np.unique(nodes[nodes >= problem.n_rows]) - problem.n_rows).tolist():
                signatures[cluster].append(cluster)
    return list(map(tuple, signatures))


def build_capacity_conditions(problem: Problem, types: list[ClusterType]) -> CapacityConditions:
    """Return Hall's condition for each resource and class of rows, and the condition of each lower bound."""
    capacities, minimum_loads = [], []
    row_classes = list(_iterate_row_classes(problem, types))
    for values, lower_bounds, upper_bounds in _iterate_resources(problem, types):
        if total := values.sum():
            scaled_bounds = (min(bound * DEMAND / total, 2 * DEMAND) for bound in lower_bounds)
            minimum_loads.append([math.floor(bound) for bound in scaled_bounds])
        for row_mask, type_mask in row_classes:
            numerators = values.numerators[row_mask]
            if problem.max_outliers:
                numerators = np.sort(numerators)[: -problem.max_outliers]
            if demand := Fraction(int(numerators.sum()), values.denominator):
                coverages = (min(max(bound / demand, 0), MAX_COVERAGE) for bound in upper_bounds)
                capacities.append(np.array([math.ceil(coverage * DEMAND) for coverage in coverages]) * type_mask)
    return CapacityConditions(
        *(np.array(rows, np.int64).reshape(-1, len(types)) for rows in (capacities, minimum_loads))
    )


def _iterate_resources(
    problem: Problem, types: list[ClusterType]
) -> Iterator[tuple[RationalArray, list[Rational], list[Rational]]]:
    """Yield the non-negative row values of each hard sum, with each type's lower and upper bound on it."""
    type_of_cluster = {cluster: index for index, item in enumerate(types) for cluster in item.clusters}
    limits_by_array: dict[int, list[Limit]] = defaultdict(list)
    for limit in (Limit(0, "size", "size", np.ones(problem.n_rows)), *problem.limits):
        if limit.is_hard and limit.denominators is None and limit.balance is None and limit.kind != "balanced":
            limits_by_array[id(limit.values)].append(limit)
    resources: dict[object, tuple[RationalArray, list[Rational], list[Rational]]] = {}
    for limits in limits_by_array.values():
        if limits[0].values.min() < 0:
            continue
        values = limits[0].exact_values
        key = get_array_key(values.numerators), values.denominator
        _, lower_bounds, upper_bounds = resources.setdefault(
            key, (values, [Fraction(0)] * len(types), [math.inf] * len(types))
        )
        error = Fraction(values.error, values.denominator)
        for limit in limits:
            lower_bound, upper_bound = limit.compute_exact_bounds(0, 1)
            for index in range(len(types)) if limit.cluster is None else [type_of_cluster[limit.cluster]]:
                lower_bounds[index] = max(lower_bounds[index], lower_bound - error)
                upper_bounds[index] = min(upper_bounds[index], upper_bound + error)
    yield from resources.values()


def _iterate_row_classes(problem: Problem, types: list[ClusterType]) -> Iterator[tuple[BoolArray, BoolArray]]:
    """Yield a mask of rows, and a mask of the only types that their hard label constraints allow."""
    yield np.ones(problem.n_rows, np.bool_), np.ones(len(types), np.bool_)
    constraints = problem.label_constraints.select_constraints(problem.label_constraints.is_hard)
    if not len(constraints):
        return
    type_of_cluster = np.zeros(len(problem.names), np.int64)
    for index, item in enumerate(types):
        type_of_cluster[list(item.clusters)] = index
    rows, row_indices = np.unique(constraints.rows, return_inverse=True)
    type_indices, is_positive = type_of_cluster[constraints.clusters], constraints.is_positive
    is_allowed = np.ones((len(rows), len(types)), np.bool_)
    is_allowed[row_indices[is_positive]] = False
    is_allowed[row_indices[is_positive], type_indices[is_positive]] = True
    is_allowed[row_indices[~is_positive], type_indices[~is_positive]] = False
    packed = np.packbits(is_allowed, axis=1)
    _, first_rows, row_counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True)
    for row in first_rows[np.argsort(-row_counts, kind="stable")[:_MAX_ROW_CLASSES]]:
        row_mask = np.zeros(problem.n_rows, np.bool_)
        row_mask[rows[~(packed & ~packed[row]).any(axis=1)]] = True
        yield row_mask, is_allowed[row]
