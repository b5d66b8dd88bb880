"""Statuses, cores, work limits and interruption of a CP-SAT run."""

import itertools
import threading

import pytest
from ortools.sat.python import cp_model

from clp.runtime.context import RunContext
from clp.solvers.cpsat.runner import run_cpsat


def build_pigeonhole_model(pigeon_count):
    """Return an infeasible pigeonhole model whose resolution proof has exponential size."""
    model = cp_model.CpModel()
    assignments = [[model.new_bool_var("") for _ in range(pigeon_count - 1)] for _ in range(pigeon_count)]
    for literals in assignments:
        model.add_bool_or(literals)
    for first, second in itertools.combinations(assignments, 2):
        for first_literal, second_literal in zip(first, second, strict=True):
            model.add_bool_or([~first_literal, ~second_literal])
    return model


PLAIN_SAT_PARAMETERS = {
    "cp_model_presolve": False,
    "symmetry_level": 0,
    "linearization_level": 0,
    "cp_model_probing_level": 0,
}


def test_optimal_result_has_values_and_bound():
    model = cp_model.CpModel()
    x = model.new_int_var(0, 10, "")
    model.add(3 * x >= 10)
    model.minimize(x)
    result = run_cpsat(model, RunContext())
    assert (result.status, result.values[x.index], result.bound) == ("optimal", 4, 4)


def test_core_contains_conflicting_assumptions():
    model = cp_model.CpModel()
    a, b, c = (model.new_bool_var("") for _ in range(3))
    model.add_bool_or([~a, ~c])
    model.add_assumptions([a, b, c])
    result = run_cpsat(model, RunContext())
    assert (result.status, sorted(result.core)) == ("infeasible", [a.index, c.index])


def test_work_limit_returns_unknown_independent_of_thread_count():
    serial, parallel = (
        run_cpsat(build_pigeonhole_model(20), RunContext(thread_count=count), 0.02, **PLAIN_SAT_PARAMETERS)
        for count in (1, 8)
    )
    assert serial.status == parallel.status == "unknown"
    assert serial.work == parallel.work == pytest.approx(0.02, rel=0.5)


def test_stop_event_interrupts_unlimited_run():
    context = RunContext()
    model = build_pigeonhole_model(20)
    threading.Timer(0.05, context.stop_event.set).start()
    assert run_cpsat(model, context, **PLAIN_SAT_PARAMETERS).status == "unknown"
