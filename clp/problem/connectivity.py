"""The requirement that each cluster is connected in a graph on the rows."""

from dataclasses import dataclass

from clp.numerics.array_types import Int32Array
from clp.problem.definition import Problem
from clp.problem.global_constraints import GlobalConstraint


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Connectivity(GlobalConstraint):
    """Each cluster's rows induce a connected subgraph. Each further component of a cluster is one unit of violation.

    An outlier belongs to no cluster, so no path passes through it.
    """

    edges: Int32Array  # (edges, 2): distinct, undirected, sorted, the smaller row first
    cited_rows: tuple[int, ...] = ()  # the rows that a conflict names

    def get_fact_rows(self, index: int) -> tuple[int, ...]:
        return self.cited_rows


def list_connectivity_constraints(problem: Problem) -> list[Connectivity]:
    return [constraint for constraint in problem.global_constraints if isinstance(constraint, Connectivity)]
