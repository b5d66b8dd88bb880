"""Generators of infeasible problems, and a brute-force oracle that verifies conflicts from their facts alone."""

import itertools
from dataclasses import replace

import networkx as nx
import numpy as np

from clp.conflicts.check import check_hard_constraints, find_quick_conflicts
from clp.conflicts.core_search import find_quick_cores
from clp.conflicts.relaxation.relax import relax_constraints
from clp.dataset.feature_encoding import FeatureEncoding, FeatureSpace
from clp.dataset.row_ids import RowIds
from clp.graph.contraction import contract_must_links
from clp.problem.conflicts import Fact
from clp.problem.constraints import HARD, LabelConstraints, Links
from clp.problem.job import Job
from clp.runtime.context import RunContext
from clp.tables.readers import to_table
from tests.support.partitions import enumerate_partitions, generate_linkage_problem
from tests.support.small_problems import (
    build_link_problem,
    generate_limit_problem,
    generate_random_problem,
    list_constrained_pairs,
)

SINGLE_THREAD_CONTEXT = RunContext(thread_count=1)


def build_job(problem, min_k=None):
    """Return a job whose row ids are row indices; `min_k` allows any cluster count from `min_k` to `problem.k`."""
    points = problem.points
    k_range = None if min_k is None else (min_k, problem.k)
    return Job(
        problem, to_table(points), RowIds(problem.n_rows), FeatureSpace(points, FeatureEncoding(())), k_range=k_range
    )


def run_check(problem, min_k=None, context=SINGLE_THREAD_CONTEXT):
    """Return the outcome of clp's feasibility check on `problem`."""
    return check_hard_constraints(build_job(problem, min_k), contract_must_links(problem), context)


def generate_dense_problem(seed):
    """Return a small problem with every kind of constraint.

    Odd seeds add enough cannot-links and negative label constraints to produce cliques, cycles and empty clusters.
    """
    problem = generate_random_problem(
        seed, row_range=(4, 7), k_range=(1 + (seed % 10 > 0), 4), soft_probability=0.15 + 0.5 * (seed % 2)
    )
    if seed % 2 == 0:
        return problem
    rng = np.random.default_rng([seed, 1])
    statements = problem.statements
    (table,) = build_link_problem(problem.points, problem.k).statements
    pairs = np.array(list(itertools.combinations(range(problem.n_rows), 2)))
    pairs = pairs[rng.random(len(pairs)) < rng.uniform(0.1, 0.25 * problem.k)]
    links = Links.from_arrays(pairs, rng.random(len(pairs)) < 0.05, HARD, len(statements), 2 + np.arange(len(pairs)))
    forbidden_pairs = np.argwhere(rng.random((problem.n_rows, len(problem.names))) < rng.uniform(0, 0.6))
    negative_labels = LabelConstraints.from_arrays(
        *forbidden_pairs.T, False, HARD, len(statements), 100 + np.arange(len(forbidden_pairs))
    )
    label_constraints = problem.label_constraints.concatenate_constraints(negative_labels)
    return replace(
        problem,
        statements=(*statements, table),
        links=problem.links.concatenate_constraints(links),
        label_constraints=label_constraints,
    )


def generate_conflict_case(seed):
    """Return (problem, min_k or None). Half of the cases have limits, outliers or a variable cluster count."""
    rng = np.random.default_rng([seed, 3])
    kind = seed % 8
    seed = seed // 8 * 4 + seed % 4
    if kind < 4:
        return generate_dense_problem(seed), None
    if kind == 4:
        return generate_linkage_problem(seed, row_range=(4, 6), soft_probability=0.2), None
    problem = generate_limit_problem(seed, soft_probability=0.2 * (seed % 3 > 0), row_range=(4, 6), k_range=(2, 4))
    if seed % 5 == 0:  # scaled bounds are more often proven infeasible by counting
        factor = rng.choice([0.6, 1.5])
        limits = (
            replace(limit, lower_bound=limit.lower_bound * factor, upper_bound=limit.upper_bound * factor)
            for limit in problem.limits
        )
        problem = replace(problem, limits=tuple(limits))
    if kind == 5:
        problem = generate_dense_problem(seed + seed // 4) if seed % 3 == 0 else problem
        return problem, int(rng.integers(1, problem.k + 1))
    return replace(problem, max_outliers=int(rng.integers(1, 3)) * (kind == 6 and seed % 3 > 0)), None


def enumerate_candidate_labelings(problem, min_k=None):
    """Return every labeling that the settings allow, ignoring constraints; label -1 is an outlier."""
    if problem.distance_threshold is not None:
        return enumerate_partitions(problem.n_rows, len(problem.names))
    batches = [np.empty((0, problem.n_rows), np.int32)]
    for k in range(max(min_k or problem.k, len(problem.names)), problem.k + 1):
        labelings = (
            np.indices((k + (problem.max_outliers > 0),) * problem.n_rows, np.int32).reshape(problem.n_rows, -1).T
        )
        labelings = np.where(labelings == k, -1, labelings)
        has_no_empty_cluster = (labelings[:, :, None] == np.arange(k)).any(axis=1).all(axis=1)
        batches.append(labelings[has_no_empty_cluster & ((labelings < 0).sum(axis=1) <= problem.max_outliers)])
    return np.concatenate(batches)


def compute_satisfied_mask(problem, fact, labelings):
    """Return a mask of the labelings that satisfy `fact`. A fact is violated if any of its rows is an outlier."""
    if fact.relation == "limit":
        return _compute_limit_satisfied_mask(problem, fact, labelings)
    labels = labelings[:, [int(row) for row in fact.rows]]
    has_no_outlier = (labels >= 0).all(axis=1)
    if fact.cluster is not None:
        return has_no_outlier & ((labels[:, 0] == problem.names.index(fact.cluster)) == (fact.relation == "inside"))
    changes = np.diff(np.sort(labels), axis=1) != 0
    return has_no_outlier & (changes.all(axis=1) if fact.relation == "apart" else ~changes.any(axis=1))


def _compute_limit_satisfied_mask(problem, fact, labelings):
    """Return a mask of the labelings that satisfy the bound named in the text of `fact`, or both if it has none."""
    [limit] = [limit for limit in problem.limits if limit.is_hard and problem.get_span(limit.statement) == fact.place]
    counts = labelings.max(axis=1) + 1
    is_satisfied = np.ones(len(labelings), bool)
    low, high = limit.lower_bound, limit.upper_bound
    description = fact.limit_description or ""
    if limit.kind == "balanced":
        mean_size = (labelings >= 0).sum(axis=1) / counts
        low, high = np.floor(mean_size), np.ceil(mean_size)
    for cluster in range(problem.k) if limit.cluster is None else [limit.cluster]:
        is_inside = labelings == cluster
        limit_total = is_inside @ limit.values
        denominator = 1 if limit.denominators is None else np.maximum(is_inside @ limit.denominators, 1)
        is_below = (limit_total < low * denominator - 1e-9) & (not description.startswith("limits"))
        is_above = (limit_total > high * denominator + 1e-9) & ("at least" not in description)
        is_satisfied &= ~(is_below | is_above) | (cluster >= counts)
    return is_satisfied


def count_violated_facts(problem, labelings):
    """Return each labeling's count of violated hard pairs and label constraints; infinite for a violated hard limit."""
    span = problem.statements[0].span if problem.statements else None
    label_constraints = problem.label_constraints
    facts = [
        Fact(span, "together" if is_must_link else "apart", (a, b))
        for a, b, is_must_link, weight, _ in list_constrained_pairs(problem)
        if weight == HARD
    ]
    for row, cluster, is_inside in np.column_stack(
        [label_constraints.rows, label_constraints.clusters, label_constraints.is_positive]
    )[label_constraints.is_hard]:
        facts.append(Fact(span, "inside" if is_inside else "outside", (row,), problem.names[cluster]))
    violations = np.zeros(len(labelings)) + sum(~compute_satisfied_mask(problem, fact, labelings) for fact in facts)
    for limit in problem.limits:
        if limit.is_hard:
            limit_fact = Fact(problem.get_span(limit.statement), "limit", ())
            violations[~compute_satisfied_mask(problem, limit_fact, labelings)] = np.inf
    return violations


def expand_fact(fact):
    """Return the atoms of `fact`: single pairs or label constraints, each with its source span."""
    if fact.relation == "limit":
        return set()
    first, *others = rows = list(map(int, fact.rows))
    pairs = itertools.product([first], others) if fact.relation == "together" else itertools.combinations(rows, 2)
    parts = [(first, fact.cluster)] if fact.cluster else map(sorted, pairs)
    return {(str(fact.place), fact.relation in ("together", "inside"), *part) for part in parts}


def collect_hard_atoms(problem):
    """Return the hard pairs and label constraints of `problem`, in the format of `expand_fact`."""
    pairs = list_constrained_pairs(problem)
    label_constraints = problem.label_constraints.select_constraints(problem.label_constraints.is_hard)
    lines = [*problem.links.lines, *[None] * (len(pairs) - len(problem.links))]
    hard_atoms = {
        (str(problem.get_span(statement, line)), is_must_link, *sorted((a, b)))
        for (a, b, is_must_link, weight, statement), line in zip(pairs, lines, strict=True)
        if weight == HARD
    }
    columns = zip(
        label_constraints.statements,
        label_constraints.lines,
        label_constraints.is_positive,
        label_constraints.rows,
        label_constraints.clusters,
        strict=True,
    )
    return hard_atoms | {
        (str(problem.get_span(s, line)), is_inside, row, problem.names[c]) for s, line, is_inside, row, c in columns
    }


def find_check_errors(problem, min_k=None):
    """Return the check outcome and the names of its disagreements with brute force."""
    check_outcome = run_check(problem, min_k)
    labelings = enumerate_candidate_labelings(problem, min_k)
    expected_status = "feasible" if (count_violated_facts(problem, labelings) == 0).any() else "infeasible"
    errors = {
        "wrong status": check_outcome.status != expected_status
        or bool(check_outcome.conflicts) != (expected_status == "infeasible")
    }
    errors["labels"] = (
        check_outcome.labels is not None and count_violated_facts(problem, check_outcome.labels[None])[0] > 0
    )
    # The prechecks of a solve must find as many conflicts as the full set of prechecks.
    contraction = contract_must_links(problem)
    precheck_cores = find_quick_cores(problem, contraction, SINGLE_THREAD_CONTEXT, min_k)
    quick_conflicts = find_quick_conflicts(build_job(problem, min_k), contraction, SINGLE_THREAD_CONTEXT)
    errors["missed by the prechecks"] = len(quick_conflicts) != len(precheck_cores)
    unused = collect_hard_atoms(problem)
    for conflict in check_outcome.conflicts:
        used = set().union(*map(expand_fact, conflict.facts))
        violations = np.array([~compute_satisfied_mask(problem, fact, labelings) for fact in conflict.facts])
        conflict_errors = {
            "facts not stated or not disjoint": not used <= unused,
            "conflict is satisfiable": not violations.any(axis=0).all(),
            "not marked minimal": not conflict.minimal,
            "not minimal": conflict.kind != "names"
            and not violations[:, violations.sum(axis=0) == 1].any(axis=1).all(),
        }
        unused -= used
        if conflict.feasible_k is not None and conflict.feasible_k**problem.n_rows < 100_000:
            others = enumerate_candidate_labelings(replace(problem, k=conflict.feasible_k))
            is_satisfied = np.all([compute_satisfied_mask(problem, fact, others) for fact in conflict.facts], axis=0)
            conflict_errors["suggested k is infeasible"] = not is_satisfied.any()
        errors |= {error_name: True for error_name, has_occurred in conflict_errors.items() if has_occurred}
    return check_outcome, [error_name for error_name, has_occurred in errors.items() if has_occurred]


def find_relaxation_errors(problem, min_k=None):
    """Return the relaxation and the names of its disagreements with brute force."""
    relaxation = relax_constraints(build_job(problem, min_k), SINGLE_THREAD_CONTEXT)
    min_violations = count_violated_facts(problem, enumerate_candidate_labelings(problem, min_k)).min(initial=np.inf)
    if min_violations == np.inf:
        return relaxation, ["removed constraints without reaching feasibility"] * bool(relaxation.removed_facts)
    hard_atoms = collect_hard_atoms(problem)
    removed_atoms = set().union(*map(expand_fact, relaxation.removed_facts))
    remaining_violations = count_violated_facts(relaxation.problem, enumerate_candidate_labelings(problem, min_k))
    errors = {
        "relaxed problem is infeasible": remaining_violations.min() > 0,
        "remaining constraints differ": collect_hard_atoms(relaxation.problem) != hard_atoms - removed_atoms,
        "removal count is not minimum": len(relaxation.removed_facts) != min_violations,
        "not proven": not relaxation.is_proven_minimum and min_violations <= 5,
    }
    return relaxation, [error_name for error_name, has_occurred in errors.items() if has_occurred]


def build_conflict_pattern(name, k):
    """Return the must-links and cannot-links of a minimal conflict for `k`; `name` is chain, clique or mycielski."""
    if name == "chain":
        return np.column_stack([np.arange(11), np.arange(1, 12)]), np.array([[0, 11]])
    graph = {"clique": nx.complete_graph, "mycielski": nx.mycielski_graph}[name](k + 1)
    return np.empty((0, 2), int), np.array(graph.edges)


def generate_planted_conflict(k, seed, name=None, has_must_links=True, row_count=5000, link_count=20_000):
    """Return Gaussian blobs with `link_count` true links, plus the conflict pattern `name` on random rows."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=row_count)
    points = rng.normal(size=(k, 8))[truth] * 2 + rng.normal(size=(row_count, 8))
    pairs = rng.integers(row_count, size=(3 * link_count, 2))
    is_same_class = truth[pairs[:, 0]] == truth[pairs[:, 1]]
    selected_indices = np.flatnonzero((pairs[:, 0] != pairs[:, 1]) & (has_must_links | ~is_same_class))[:link_count]
    must_links = pairs[selected_indices[is_same_class[selected_indices]]]
    cannot_links = pairs[selected_indices[~is_same_class[selected_indices]]]
    if name is not None:
        row_permutation = rng.permutation(row_count)
        must_links, cannot_links = (
            rng.permutation(np.concatenate([true, row_permutation[planted]]))
            for true, planted in zip((must_links, cannot_links), build_conflict_pattern(name, k), strict=True)
        )
    return build_link_problem(points, k, must_links, cannot_links)


def is_minimal_conflict(conflict, k):
    """Return whether the links of `conflict` are infeasible for `k` clusters, but feasible without any one link."""
    links = [(*fact.rows, fact.relation == "together") for fact in conflict.facts]
    return not _is_satisfiable(links, k) and all(
        _is_satisfiable(links[:i] + links[i + 1 :], k) for i in range(len(links))
    )


def _is_satisfiable(links, k):
    """Return whether `links` can be satisfied with `k` clusters, by DSATUR backtracking on the k-core."""
    blocks = nx.utils.UnionFind()
    for a, b, is_must_link in links:
        if is_must_link:
            blocks.union(a, b)
    graph = nx.Graph((blocks[a], blocks[b]) for a, b, is_must_link in links if not is_must_link)
    if nx.number_of_selfloops(graph):
        return False
    graph = nx.k_core(graph, k)
    neighbors = {node: list(graph[node]) for node in graph}

    def extend_coloring(colors):
        neighbor_colors = {n: {colors[m] for m in neighbors[n] if m in colors} for n in neighbors if n not in colors}
        if not neighbor_colors:
            return True
        node = max(neighbor_colors, key=lambda n: (len(neighbor_colors[n]), len(neighbors[n])))
        options = range(min(k, len(set(colors.values())) + 1))
        return any(extend_coloring(colors | {node: color}) for color in options if color not in neighbor_colors[node])

    return extend_coloring({})
