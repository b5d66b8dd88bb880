"""Cores that are infeasible for every cluster count in a range."""

from dataclasses import replace

import numpy as np

from clp.conflicts.hard_constraints import Core, HardPairs
from clp.conflicts.limit_cores import find_limit_cores
from clp.graph.contraction import Contraction
from clp.problem.conflicts import ConflictKind
from clp.problem.definition import Problem
from clp.problem.group_pairs import encode_pairs
from clp.problem.job import Job
from clp.problem.limits import Limit


def get_k_range(job: Job) -> range:
    """Return the permitted cluster counts. With a distance threshold, this is only the maximum count."""
    min_k, max_k = job.k_range or (job.problem.k, job.problem.k)
    return range(min_k, max_k + 1)


def merge_cores(cores: list[Core]) -> Core:
    """Return the union of the pairs, bounds and global constraints of `cores`."""
    hard_pairs = HardPairs.create_empty_pairs().concatenate_constraints(*map(_expand_core_pairs, cores))
    keys = np.column_stack(
        [hard_pairs.statements, hard_pairs.lines, hard_pairs.is_must_link, encode_pairs(hard_pairs.rows)]
    )
    first_indices = np.sort(np.unique(keys, axis=0, return_index=True)[1])
    bounds = {_get_bound_key(bound): bound for core in cores for bound in core.bounds}
    kind: ConflictKind = "unlisted" if any(core.kind == "unlisted" for core in cores) else "general"
    constraints = tuple(dict.fromkeys(constraint for core in cores for constraint in core.global_constraints))
    hard_pairs = hard_pairs.select_constraints(first_indices)
    return Core(kind, hard_pairs, is_minimal=False, bounds=tuple(bounds.values()), global_constraints=constraints)


def _get_bound_key(bound: Limit) -> object:
    """Return a key that is equal for one side of one limit at different values of k, which share its `values`."""
    return bound.statement, bound.cluster, id(bound.values), bound.upper_bound < np.inf


def _expand_core_pairs(core: Core) -> HardPairs:
    """Return the pairs of `core`, with the star of a `group` core expanded to its clique."""
    if core.kind != "group":
        return core.hard_pairs
    rows = np.array(core.subject_nodes, np.int32)
    pairs = rows[np.column_stack(np.triu_indices(len(rows), 1))]
    return replace(core.hard_pairs.select_constraints(np.zeros(len(pairs), np.int64)), rows=pairs)


def find_k_range_limit_cores(
    problem: Problem, contraction: Contraction, bounds: tuple[Limit, ...], k_range: range
) -> list[Core]:
    """Return the cores of `bounds` that summation proves for every k in `k_range`."""
    if not bounds:
        return []
    cores_by_k = []
    for k in k_range:
        if k < len(problem.names):
            continue
        cores = find_limit_cores(
            replace(problem, k=k), contraction.blocks, tuple(bound.recompute_balance(k) for bound in bounds)
        )
        if not cores:
            return []
        cores_by_k.append(cores)
    if len(cores_by_k) <= 1:
        return cores_by_k[0] if cores_by_k else []

    common_keys = set.intersection(*({_get_core_key(core) for core in cores} for cores in cores_by_k))
    # Each core is reported for the k that comes nearest to satisfying it.
    candidates = [core for core in cores_by_k[0] if core.is_shortfall]
    candidates += [core for core in cores_by_k[-1] if not core.is_shortfall]
    common_cores = [
        core
        for core in candidates
        if _get_core_key(core) in common_keys and all(bound.kind != "balanced" for bound in core.bounds)
    ]
    return common_cores or [merge_cores([cores[0] for cores in cores_by_k])]


def _get_core_key(core: Core) -> object:
    """Return a key that is equal for the same core at different values of k."""
    return core.kind, core.subject_nodes, core.bounds, core.message_values[1:]
