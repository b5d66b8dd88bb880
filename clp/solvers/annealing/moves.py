"""Estimating, executing and rolling back moves. A *delta* is a change in cost plus the scaled change in penalty."""

import math

from clp.numerics.jit import jit_inline, jit_internal, to_int64
from clp.solvers.annealing.state import SearchState
from clp.solvers.annealing.terms import apply_move, estimate_exchange, is_move_allowed


@jit_inline
def estimate_delta(state: SearchState, cluster: int, entering: int, leaving: int) -> tuple[float, float]:
    """Return the delta of an exchange, and the part of it that is cost."""
    cost, penalty = estimate_exchange(
        state.terms, state.partition, to_int64(cluster), to_int64(entering), to_int64(leaving)
    )
    return cost + state.penalty_scale[0] * penalty, cost


@jit_internal
def execute_move(state: SearchState, block: int, target: int) -> float:
    """Apply and journal one move, and return its exact delta; or do nothing and return infinity if it is vetoed."""
    source, length = to_int64(state.partition.labels[block]), state.journal_length[0]
    if length == len(state.journal_blocks) or not is_move_allowed(state.terms, state.partition, block, source, target):
        return math.inf
    state.journal_blocks[length], state.journal_sources[length] = block, source
    state.journal_length[0] = length + 1
    cost, penalty = apply_move(state.terms, state.partition, block, target)
    return cost + state.penalty_scale[0] * penalty


@jit_internal
def roll_back(state: SearchState, journal_length: int) -> None:
    """Undo the moves after the first `journal_length` of the journal."""
    for index in range(state.journal_length[0] - 1, journal_length - 1, -1):
        block, source = to_int64(state.journal_blocks[index]), to_int64(state.journal_sources[index])
        apply_move(state.terms, state.partition, block, source)
    state.journal_length[0] = journal_length


@jit_internal
def try_compound_move(state: SearchState, length: int, threshold: float) -> float:
    """Execute the first `length` of `move_blocks` and `move_targets`, and return the exact delta.

    If that is above `threshold`, or a move is vetoed, roll them back and return infinity.
    """
    journal_length, delta = state.journal_length[0], 0.0
    for index in range(length):
        delta += execute_move(state, state.move_blocks[index], state.move_targets[index])
        if delta == math.inf:
            break
    if delta <= threshold:
        return delta
    roll_back(state, journal_length)
    return math.inf
