"""Deterministic, interruptible execution of CP-SAT models."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
lazy from ortools.sat.python import cp_model

from clp.numerics.array_types import Int64Array
from clp.runtime.context import RunContext

CpSatStatus = Literal["optimal", "feasible", "infeasible", "unknown"]

_POLL_SECONDS = 0.02


@dataclass(frozen=True, slots=True, eq=False)
class CpSatResult:
    """The result of a CP-SAT run. A solved model without an objective has status `optimal`."""

    status: CpSatStatus
    values: Int64Array | None = None  # the best solution, by variable index
    bound: float = -math.inf  # lower bound on the minimized objective, if the run reached one
    core: Int64Array = field(default_factory=lambda: np.empty(0, np.int64))  # jointly unsatisfiable assumptions
    work: float = 0.0  # CP-SAT's deterministic time, roughly in seconds


def run_cpsat(
    model: cp_model.CpModel,
    context: RunContext,
    work: float = math.inf,
    on_bound: Callable[[float], object] | None = None,
    **parameters: Any,
) -> CpSatResult:
    """Solve `model` until it is decided, `work` is consumed or `context` expires.

    `parameters` are fields of `SatParameters`. `on_bound` receives improved bounds, on the calling thread.
    """
    if context.is_expired or work <= 0:
        return CpSatResult("unknown")
    solver = cp_model.CpSolver()
    bounds = [-math.inf]
    solver.best_bound_callback = bounds.append
    default_parameters = {
        "num_workers": 1,  # racing workers would make the result depend on the machine
        "random_seed": context.seed % 2**31,
        "catch_sigint_signal": False,
        "max_deterministic_time": work,
    }
    for name, value in (default_parameters | parameters).items():
        setattr(solver.parameters, name, value)

    # Python handles Ctrl-C only while its main thread runs bytecode, so the solver needs another thread.
    reported_bound = -math.inf
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(solver.solve, model)
        try:
            while not (wait([future], _POLL_SECONDS).done or context.is_expired):
                if on_bound is not None and bounds[-1] > reported_bound:
                    reported_bound = bounds[-1]
                    on_bound(reported_bound)
        finally:
            while not future.done():
                solver.stop_search()
                wait([future], _POLL_SECONDS)
    future.result()
    return _parse_response(solver.response_proto, max(bounds))


def _parse_response(response: Any, callback_bound: float) -> CpSatResult:
    status = response.status.name.lower()
    work = response.deterministic_time
    if status == "model_invalid":
        raise ValueError(f"invalid CP-SAT model: {response.solution_info}")
    if status == "infeasible":
        core = np.fromiter(response.sufficient_assumptions_for_infeasibility, np.int64)
        return CpSatResult(status, core=core, work=work)
    if status == "unknown":  # after an early stop the response reports a bound of 0, which is not proven
        return CpSatResult(status, bound=callback_bound, work=work)
    return CpSatResult(status, np.fromiter(response.solution, np.int64), response.best_objective_bound, work=work)
