"""The levels of a multilevel search. A coarser level has the same rows in fewer and larger blocks."""

from dataclasses import dataclass, replace

import numpy as np

from clp.graph.contraction import Contraction, contract_must_links
from clp.numerics.array_types import Int32Array
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.runtime.context import RunContext
from clp.solvers.annealing.formulation import Formulation, build_formulation
from clp.solvers.annealing.regions.agglomeration import build_singleton_groups, merge_groups
from clp.solvers.annealing.regions.graph import RegionGraph, build_region_graph

_MIN_COARSE_BLOCKS, _MIN_BLOCKS_PER_CLUSTER = 3_000, 30
_COARSENING_FACTOR = 6  # the most by which one level divides the number of blocks
_MIN_COARSENING_FACTOR = 2
_ROUND_FRACTION = 0.45
_NOISE = 0.2


@dataclass(frozen=True, slots=True, eq=False)
class Level:
    problem: Problem
    contraction: Contraction
    formulation: Formulation
    graph: RegionGraph


def build_level(problem: Problem, contraction: Contraction) -> Level:
    graph = build_region_graph(problem, contraction.blocks)
    return Level(problem, contraction, build_formulation(problem, contraction), graph)


def coarsen_level(finest: Level, labels: Int32Array, rng: np.random.Generator, context: RunContext) -> list[Level]:
    """Return ever coarser levels, starting with `finest`. Blocks merge only if they have the same `labels`.

    A coarse block may contain a cannot-link, which only a finer level can then satisfy.
    """
    problem, blocks, edges = finest.problem, finest.contraction.blocks, finest.graph.block_edges
    min_count = max(_MIN_COARSE_BLOCKS, _MIN_BLOCKS_PER_CLUSTER * finest.formulation.k)
    levels = [finest]
    if len(blocks) < _MIN_COARSENING_FACTOR * min_count:
        return levels
    is_mergeable = (labels[edges[:, 0]] == labels[edges[:, 1]]) & ~np.isin(edges, blocks.anchors).any(axis=1)
    groups = build_singleton_groups(problem, finest.contraction, finest.formulation, edges[is_mergeable])
    rows = np.arange(problem.n_rows, dtype=np.int32)
    while (count := len(groups)) >= _MIN_COARSENING_FACTOR * min_count and not context.is_expired:
        groups = merge_groups(groups, max(count // _COARSENING_FACTOR, min_count), _ROUND_FRACTION, rng, _NOISE)
        if _MIN_COARSENING_FACTOR * len(groups) > count:
            break
        group_of_row, row_of_group = groups.group_of_block[blocks.block_of_row], np.empty(len(groups), np.int32)
        row_of_group[group_of_row] = rows
        must_links = Links.from_arrays(np.column_stack([row_of_group[group_of_row], rows]))
        contraction = contract_must_links(replace(problem, links=problem.links.concatenate_constraints(must_links)))
        # Only the adjacency reads these links later, and they are no edges of it.
        parts = [problem.links, *contraction.adjacency.parts[1:]]
        levels.append(build_level(problem, replace(contraction, adjacency=replace(contraction.adjacency, parts=parts))))
    return levels


def transfer_labels(labels: Int32Array, source: Level, target: Level) -> Int32Array:
    """Return the block labels of `target` that give each row its label in `source`."""
    return target.contraction.blocks.contract_labels(labels[source.contraction.blocks.block_of_row])
