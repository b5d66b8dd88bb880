"""Seeded generators of small problems, and a reference evaluator for them."""

import dataclasses
import itertools
import math

import numpy as np

from clp.diagnostics.errors import Span
from clp.numerics.ragged_array import RaggedArray
from clp.problem.constraints import HARD, GroupConstraints, LabelConstraints, Links, Statement
from clp.problem.definition import Problem
from clp.problem.limits import Limit


def build_link_problem(points, k, must_links=(), cannot_links=(), weight=HARD, **fields):
    """Return a problem whose links come from one table, must-links first; `fields` are passed to `Problem`."""
    rows = np.concatenate([np.reshape(must_links, (-1, 2)), np.reshape(cannot_links, (-1, 2))])
    links = Links.from_arrays(rows, np.arange(len(rows)) < len(must_links), weight, 0, 2 + np.arange(len(rows)))
    statement = Statement("link_table", Span("rules.clp", 1), 'links from "links.csv"', table_file="links.csv")
    return Problem(np.ascontiguousarray(points, float), k, (statement,), links, **fields)


def generate_random_problem(seed, row_range=(4, 8), k_range=(2, 3), soft_probability=0.5):
    """Return a possibly infeasible problem with random links, label constraints and group constraints.

    `row_range` and `k_range` are inclusive. Each statement is soft with probability `soft_probability`.
    """
    rng = np.random.default_rng(seed)
    n = int(rng.integers(row_range[0], row_range[1] + 1))
    k = min(n, int(rng.integers(k_range[0], k_range[1] + 1)))
    statements = []
    groups = []
    links = Links.from_arrays()
    label_constraints = LabelConstraints.from_arrays()

    def add_statement(kind):
        weight = float(rng.uniform(0.2, 3)) if rng.random() < soft_probability else HARD
        line = len(statements) + 1
        statements.append(Statement(kind, Span("rules.clp", line), f"{kind} {line}", weight))
        return weight, line - 1, line

    for _ in range(rng.integers(0, n + 1)):
        links = links.concatenate_constraints(
            Links.from_arrays(rng.choice(n, 2, replace=False), rng.random() < 0.35, *add_statement("link"))
        )
    names = tuple("abcdefgh"[: rng.integers(1, k + 1)]) if rng.random() < 0.4 else ()
    for cluster in range(len(names)):
        label_constraints = label_constraints.concatenate_constraints(
            LabelConstraints.from_arrays([rng.integers(n)], cluster, True, *add_statement("seed"))
        )
        if rng.random() < 0.4:
            label_constraint = LabelConstraints.from_arrays(
                [rng.integers(n)], cluster, rng.random() < 0.5, *add_statement("label_rule")
            )
            label_constraints = label_constraints.concatenate_constraints(label_constraint)
    for _ in range(rng.choice([0, 0, 1, 2])):
        weight, statement, _line = add_statement("rule")
        group_rows = rng.choice(n, rng.integers(3, min(n, 5) + 1), replace=False)
        subset_rows = group_rows[:2] if rng.random() < 0.4 else None
        sets = RaggedArray.from_arrays([group_rows] if subset_rows is None else [group_rows, subset_rows])
        is_must_link = bool(rng.random() < 0.4)
        weights = None if weight == HARD else (weight * rng.uniform(0.3, 1, n))[sets.indices]
        spanning = None
        if subset_rows is not None and is_must_link and weights is None:
            spanning = np.array([(row, group_rows[-1]) for row in group_rows[:-1]], np.int32)
        groups.append(
            GroupConstraints(statement, is_must_link, sets, np.array([1, -1][: len(sets)], np.int32), weights, spanning)
        )
    points = rng.normal(size=(n, int(rng.integers(1, 4))))
    return Problem(
        points, k, tuple(statements), links, tuple(groups), label_constraints, names, float(rng.uniform(0.3, 2))
    )


def list_constrained_pairs(problem):
    """Return every constrained pair as (a, b, is_must_link, weight, statement), with groups expanded to pairs."""
    links = problem.links
    pairs = list(zip(*links.rows.T, links.is_must_link, links.weights, links.statements, strict=True))
    for groups in problem.group_constraints:
        weights = np.full(len(groups.sets.indices), HARD) if groups.is_hard else groups.weights
        weight_of_row = dict(zip(groups.sets.indices, weights, strict=True))
        sets = [set(groups.sets[index]) for index in range(len(groups.sets))]
        for a, b in itertools.combinations(sorted(weight_of_row), 2):
            if sum(sign for sign, rows in zip(groups.signs, sets, strict=True) if {a, b} <= rows) > 0:
                pairs.append((a, b, groups.is_must_link, (weight_of_row[a] + weight_of_row[b]) / 2, groups.statement))
    return pairs


def enumerate_labelings(problem):
    """Return every labeling with no empty cluster, shape (labelings, rows)."""
    labelings = np.indices((problem.k,) * problem.n_rows, np.int32).reshape(problem.n_rows, -1).T
    is_nonempty = (labelings[:, :, None] == np.arange(problem.k)).any(axis=1)
    return np.ascontiguousarray(labelings[is_nonempty.all(axis=1)])


def compute_penalties(problem, labelings):
    """Return the total violation penalty of each labeling; infinite if it violates a hard constraint."""
    total = np.zeros(len(labelings))
    for a, b, is_must_link, weight, _ in list_constrained_pairs(problem):
        total[(labelings[:, a] == labelings[:, b]) != is_must_link] += weight
    label_constraints = problem.label_constraints
    for row, cluster, is_inside, weight in zip(
        label_constraints.rows,
        label_constraints.clusters,
        label_constraints.is_positive,
        label_constraints.weights,
        strict=True,
    ):
        total[(labelings[:, row] == cluster) != is_inside] += weight
    for limit in problem.limits:
        low, high = limit.lower_bound, limit.upper_bound
        if limit.kind == "balanced":
            low, high = math.floor(problem.n_rows / problem.k), math.ceil(problem.n_rows / problem.k)
        for cluster in range(problem.k) if limit.cluster is None else [limit.cluster]:
            is_inside = labelings == cluster
            limit_total = is_inside @ limit.values
            denominator = 1 if limit.denominators is None else is_inside @ limit.denominators
            violation_units = np.maximum(limit_total - high * denominator, low * denominator - limit_total) / limit.step
            total[violation_units > 1e-9] += limit.weight * violation_units[violation_units > 1e-9]
    return total * (problem.unit or 1.0)


def compute_sse_per_labeling(problem, labelings):
    """Return the weighted within-cluster sum of squares of each labeling, shape (labelings,)."""
    membership = (labelings[:, None, :] == np.arange(problem.k)[:, None]).astype(float)
    weights = np.ones(problem.n_rows) if problem.row_weights is None else problem.row_weights
    membership = membership * weights
    cluster_sums = membership @ problem.points
    explained = (cluster_sums**2).sum(axis=2) / membership.sum(axis=2)
    return weights @ (problem.points**2).sum(axis=1) - explained.sum(axis=1)


def compute_optimum(problem):
    """Return the minimum of SSE plus penalty by brute force; infinite if `problem` is infeasible."""
    labelings = enumerate_labelings(problem)
    return float(
        (compute_sse_per_labeling(problem, labelings) + compute_penalties(problem, labelings)).min(initial=math.inf)
    )


def add_limit(problem, kind, values, low=-math.inf, high=math.inf, **fields):
    """Return `problem` with one more limit of `kind` on `values`, bounded by `low` and `high`, as a new statement."""
    values = np.broadcast_to(values, problem.n_rows).astype(float)
    denominator_weights = np.ones(problem.n_rows) if kind in ("mean", "share") else None
    step = float(np.abs(values).mean()) if kind in ("sum", "mean") else 1.0
    index = len(problem.statements)
    limit = Limit(index, kind, kind, values, low, high, denominator_weights, step=step, **fields)
    statement = Statement("limit", Span("rules.clp", index + 1), f"{kind} limit", limit.weight)
    return dataclasses.replace(problem, statements=(*problem.statements, statement), limits=(*problem.limits, limit))


def generate_limit_problem(seed, soft_probability=0.35, **size_ranges):
    """Return a random problem with one or two nearly binding limits, and row weights with probability 0.3."""
    link_soft_probability = max(soft_probability, 0.7) if soft_probability > 0 else 0.0
    problem = generate_random_problem(seed, soft_probability=link_soft_probability, **size_ranges)
    rng = np.random.default_rng([seed, 1])
    n, k = problem.n_rows, problem.k
    for _ in range(rng.integers(1, 3)):
        kind = str(rng.choice(["size", "balanced", "sum", "count", "mean", "share"]))
        values = {"sum": rng.integers(1, 40, n) / 10, "mean": rng.integers(-5, 20, n) + 0.5}.get(kind)
        if values is None:
            values = rng.random(n) < 0.5 if kind in ("count", "share") else np.ones(n)
        mean_per_cluster = values.mean() if kind in ("mean", "share") else values.sum() / k
        low, high = np.round(mean_per_cluster + abs(mean_per_cluster) * rng.uniform(0.05, 0.6, 2) * [-1, 1], 1)
        low, high = [(low, high), (low, math.inf), (-math.inf, high)][rng.integers(3)]
        is_named = problem.names and kind != "balanced" and rng.random() < 0.5
        cluster = int(rng.integers(len(problem.names))) if is_named else None
        weight = float(rng.uniform(0.2, 3)) if rng.random() < soft_probability else HARD
        problem = add_limit(problem, kind, values, low, high, cluster=cluster, weight=weight)
    return dataclasses.replace(problem, row_weights=rng.integers(1, 6, n) / 2 if rng.random() < 0.3 else None)


def generate_blob_problem(row_count, k, dimensions=2, spread=1.0, link_count=0, seed=0):
    """Return a problem on `k` Gaussian blobs with `link_count` random hard links that are true, and the true labels."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=row_count)
    points = rng.uniform(-10, 10, (k, dimensions))[truth] + rng.normal(0, spread, (row_count, dimensions))
    pairs = rng.integers(row_count, size=(link_count, 2))
    is_same_class = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    return build_link_problem(points, k, pairs[is_same_class], pairs[~is_same_class]), truth
