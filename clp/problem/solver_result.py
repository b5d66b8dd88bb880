"""The record that every solver returns."""

from dataclasses import dataclass

from clp.numerics.array_types import Int32Array


@dataclass(frozen=True, slots=True, eq=False)
class SolverResult:
    """A solver's output, which the evaluator checks before it becomes a result."""

    method: str
    labels: Int32Array | None  # a cluster per row, or None if no feasible clustering was found
    bound: float | None = None  # proven: no clustering has a better objective
    is_infeasible: bool = False  # proven: no feasible clustering exists
    notes: tuple[str, ...] = ()  # sentences for the summary, such as why the method stopped
    infeasible_labels: Int32Array | None = None  # without `labels`: the best attempt, as a hint for a repair


OPTIMAL_GAP = 1e-4  # the relative gap up to which a result is reported as optimal
