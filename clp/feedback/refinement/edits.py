"""Validation of the requested edits of a clustering, and their resolution into groups of rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
lazy from scipy.cluster.hierarchy import DisjointSet

from clp.conflicts.feasibility_check import build_search_geometry
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_name_list, suggest_close_match
from clp.graph.blocks import find_blocks
from clp.graph.contraction import contract_must_links
from clp.numerics.array_types import Int32Array, Int64Array
from clp.problem.constraints import LabelConstraints, Links
from clp.problem.definition import Problem
from clp.problem.job import Job
from clp.problem.partition import Partition
from clp.problem.row_subset import select_problem_rows
from clp.runtime.context import RunContext
from clp.solvers.local_search.solve import run_search


@dataclass(frozen=True, slots=True)
class EditRequests:
    """The arguments of `refine`, with clusters and rows by name."""

    keep: tuple[str, ...]
    split: tuple[str, ...]
    merge: tuple[tuple[str, ...], ...]
    move: tuple[tuple[str, ...], ...]  # pairs of a row and a cluster
    granularity_step: int  # 1 for finer, -1 for coarser


@dataclass(frozen=True, slots=True, eq=False)
class ClusterEdit:
    """One edit. Each row group is sorted by distance to its mean; only the groups of a split must be separated."""

    kind: Literal["keep", "split", "merge", "move"]
    clusters: tuple[str, ...]
    row_groups: tuple[Int64Array, ...]  # for a move: the row, and then its target cluster


def resolve_edits(requests: EditRequests, job: Job, partition: Partition, context: RunContext) -> list[ClusterEdit]:
    """Return the edits of `partition` for `requests`. Moves apply first, so the other edits see their result."""
    problem = job.problem if job.problem.distances is None else build_search_geometry(job.problem)
    target_of_row = _resolve_moves(requests.move, job, partition)
    labels, unmoved_labels = partition.labels.copy(), partition.labels.copy()
    labels[list(target_of_row)] = list(target_of_row.values())
    unmoved_labels[list(target_of_row)] = -1

    def list_cluster_rows(name: str, row_labels: Int32Array = labels) -> Int64Array:
        rows = np.flatnonzero(row_labels == _resolve_cluster(partition, name))
        if not len(rows):
            message = f"the moves leave no row in cluster `{name}`"
            raise_input_error("E732", message, help="use `--merge` to join two clusters")
        return _sort_by_centrality(problem, rows)

    merges = _combine_merges(requests.merge)
    _validate_exclusive_edits(requests, merges)
    edits = []
    for row, cluster in target_of_row.items():
        name = partition.names[cluster]
        edits.append(ClusterEdit("move", (name,), (np.array([row]), list_cluster_rows(name, unmoved_labels))))
    move_links = Links.from_arrays([[group[0] for group in edit.row_groups] for edit in edits])
    edits += [ClusterEdit("keep", (name,), (list_cluster_rows(name),)) for name in dict.fromkeys(requests.keep)]
    edits += [ClusterEdit("merge", names, tuple(map(list_cluster_rows, names))) for names in merges]
    linked_problem = replace(problem, links=problem.links.concatenate_constraints(move_links))
    for name in dict.fromkeys(requests.split):
        halves = _bisect_cluster(linked_problem, np.sort(list_cluster_rows(name)), name, context)
        edits.append(ClusterEdit("split", (name,), halves))
    return edits


def _resolve_moves(moves: Sequence[tuple[str, ...]], job: Job, partition: Partition) -> dict[int, int]:
    """Return the target cluster of each moved row."""
    target_of_row: dict[int, int] = {}
    for row_id, name in moves:
        row = job.row_ids.find_row(row_id)
        if row is None:
            raise_input_error("E731", f"{job.table.source} has no row `{row_id}`", help=job.row_ids.suggest_id(row_id))
        cluster = _resolve_cluster(partition, name)
        if target_of_row.setdefault(row, cluster) != cluster:
            raise_input_error("E732", f"the row `{row_id}` is moved to two clusters", help="keep one of the moves")
    return target_of_row


def _resolve_cluster(partition: Partition, name: str) -> int:
    if name not in partition.names:
        help_text = (
            suggest_close_match(name, partition.names) or f"its clusters are {format_name_list(partition.names)}"
        )
        raise_input_error("E731", f"{partition.source} has no cluster `{name}`", help=help_text)
    return partition.names.index(name)


def _combine_merges(merges: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Return the unions of the `merges` that share a cluster, with names in order of first mention."""
    components = DisjointSet()
    for merge in merges:
        if len(set(merge)) < 2:
            raise_input_error("E732", "a merge needs two different clusters")
        for name in merge:
            components.add(name)
            components.merge(merge[0], name)
    return [tuple(name for name in components if name in subset) for subset in components.subsets()]


def _validate_exclusive_edits(requests: EditRequests, merges: list[tuple[str, ...]]) -> None:
    """Raise E732 if a cluster is subject to two of keep, split and merge."""
    action_of_cluster: dict[str, str] = {}
    merged_names = [name for names in merges for name in names]
    for action, names in (("kept", requests.keep), ("split", requests.split), ("merged", merged_names)):
        for name in names:
            if action_of_cluster.setdefault(name, action) != action:
                message = f"cluster `{name}` cannot be both {action_of_cluster[name]} and {action}"
                raise_input_error("E732", message, help="remove one of the two edits")


def _sort_by_centrality(problem: Problem, rows: Int64Array) -> Int64Array:
    """Return `rows` by increasing distance to their mean."""
    points = problem.points[rows]
    return rows[np.argsort(((points - points.mean(axis=0)) ** 2).sum(axis=1), kind="stable")]


def _bisect_cluster(
    problem: Problem, rows: Int64Array, name: str, context: RunContext
) -> tuple[Int64Array, Int64Array]:
    """Return the best two clusters of the ascending `rows`, the larger first, under their blocks and soft links."""
    block_of_row = find_blocks(problem).block_of_row[rows]
    _, first_indices, blocks = np.unique(block_of_row, return_index=True, return_inverse=True)
    if len(first_indices) < 2:
        reason = "it has one row" if len(rows) == 1 else "hard constraints link all of its rows"
        raise_input_error("E733", f"cluster `{name}` cannot be split: {reason}")
    links_only = replace(
        problem,
        group_constraints=(),
        limits=(),
        global_constraints=(),
        label_constraints=LabelConstraints.from_arrays(),
        names=(),
        sparse=None,
        distance_threshold=None,
    )
    subproblem = select_problem_rows(links_only, np.isin(np.arange(problem.n_rows), rows))
    block_links = Links.from_arrays(np.column_stack([np.arange(len(rows)), first_indices[blocks]]))
    links = subproblem.links.select_constraints(~subproblem.links.is_hard).concatenate_constraints(block_links)
    subproblem = build_search_geometry(replace(subproblem, k=2, links=links))
    labels = run_search(subproblem, contract_must_links(subproblem), context).labels
    assert labels is not None, "two blocks without hard cannot-links are feasible"
    larger, smaller = sorted((rows[labels == label] for label in (0, 1)), key=len, reverse=True)
    return _sort_by_centrality(problem, larger), _sort_by_centrality(problem, smaller)
