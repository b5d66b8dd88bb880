"""Expiry of the run context, and which labels a method may return. No test reads a clock."""

import itertools
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import clp
from clp.graph.contraction import contract_must_links
from clp.pipeline import solve as pipeline
from clp.problem.constraints import Links
from clp.problem.definition import Problem
from clp.problem.solver_result import SolverResult
from clp.runtime import context as context_module
from clp.runtime.context import OVERTIME_WORK, ContextExpiredError, RunContext
from clp.solvers.cpsat.model_builder import CpSatModelBuilder
from clp.solvers.local_search import worker
from clp.solvers.local_search.solve import run_search
from clp.solvers.local_search.state import WORK_PER_MILLISECOND
from clp.solvers.methods import HIERARCHICAL_METHODS, METHODS
from clp.solvers.variance import pairwise_model
from clp.solvers.weight_unit import ensure_weight_unit
from tests.support.goldens import assert_golden


def generate_blobs(row_count, blob_count=3):
    rng = np.random.default_rng(0)
    truth = np.arange(row_count) % blob_count
    return 30.0 * np.eye(blob_count)[truth] + rng.normal(size=(row_count, blob_count)), truth


def create_set_event():
    event = threading.Event()
    event.set()
    return event


@pytest.fixture
def counting_clock(monkeypatch):
    """Each read advances the clock by one second, so `time_limit=n` expires at the n-th check of the context."""
    ticks = itertools.count()
    monkeypatch.setattr(context_module, "read_clock", lambda: next(ticks))
    monkeypatch.setattr(RunContext, "notify_kernels", lambda _: None)


@pytest.fixture
def exhausted_grace_budget(monkeypatch):
    """The grace budget is exhausted from the moment of expiry."""
    initialize = RunContext.__init__

    def initialize_exhausted(self, *arguments, **keywords):
        initialize(self, *arguments, **keywords)
        self.overtime[OVERTIME_WORK] = 2**60

    monkeypatch.setattr(RunContext, "__init__", initialize_exhausted)


def solve_or_none(*arguments, **options):
    try:
        return clp.solve(*arguments, threads=1, **options)
    except clp.NoSolution as error:
        assert error.diagnostic.code == "E513"
        return None


@pytest.mark.parametrize("method", HIERARCHICAL_METHODS)
def test_expired_linkage_returns_unknown(method):
    points, _ = generate_blobs(90)
    assert solve_or_none(points, k=3, must_link=[(0, 3)], method=method, stop=create_set_event()) is None


@pytest.mark.parametrize("method", METHODS)
def test_no_method_returns_its_initial_labels(method, exhausted_grace_budget):
    points, _ = generate_blobs(3_003)
    assert solve_or_none(points, k=3, method=method, stop=create_set_event()) is None


@pytest.mark.parametrize(
    ("rules", "options"),
    [
        ("clusters 3", {"method": "search"}),
        ("clusters 3", {"method": "ward"}),
        ("clusters 3\noutliers 1", {"method": "search"}),
        ("clusters 3\nsize balanced", {"method": "search"}),
        ("clusters 3\nminimize medoids", {"method": "search"}),
        ("clusters 3\ncannot_link(0, 3)", {"method": "search", "relax": True}),
        ("clusters 3\ncannot_link(0, 3)", {"method": "single", "relax": True}),
        ("clusters 3", {"method": "search", "start": np.arange(90) // 30}),
    ],
)
def test_expiry_at_any_check_gives_optimized_labels_or_unknown(rules, options, counting_clock, exhausted_grace_budget):
    points, truth = generate_blobs(90)
    rules = f"scale none\nmust_link(0, 3)\n{rules}\n"
    results = [solve_or_none(points, rules, time_limit=count, **options) for count in (*range(1, 25), 40, 80, 10**6)]
    assert results[0] is None and results[-1] is not None
    assert all(adjusted_rand_score(truth, result.labels) > 0.9 for result in results if result is not None)


def test_expired_record_linkage_does_not_return_singletons():
    points, _ = generate_blobs(90)
    assert solve_or_none(points, "scale none\nclusters any within 10\n", stop=create_set_event()) is None


@pytest.mark.parametrize("method", ["single", "ward"])
def test_relaxed_linkage_returns_the_linkage_labels(method):
    points = np.random.default_rng(3).normal(size=(60, 2))
    rules = "clusters 4\nscale none\nmust_link(0, 1)\ncannot_link(0, 1)\n"
    result = clp.solve(points, rules, method=method, relax=True)
    is_same_cluster = result.labels[0] == result.labels[1]
    remaining = {"must_link" if is_same_cluster else "cannot_link": [(0, 1)]}
    expected = clp.solve(points, "clusters 4\nscale none\n", method=method, **remaining)
    assert clp.solve(points, "clusters 4\nscale none\n", method="search", **remaining).sse < expected.sse
    assert (result.method, result.labels.tolist()) == (method, expected.labels.tolist())


def test_linkage_with_start_returns_the_linkage_labels():
    points = np.random.default_rng(3).normal(size=(60, 2))
    result = clp.solve(points, k=4, method="single", start=clp.solve(points, k=4, method="search"))
    assert adjusted_rand_score(result.labels, clp.solve(points, k=4, method="single").labels) == 1


def test_failed_linkage_does_not_fall_back_to_the_search(monkeypatch):
    monkeypatch.setattr(pipeline, "run_method", lambda method, *_: SolverResult(method, None))
    with pytest.raises(clp.NoSolution, match="E511"):
        clp.solve(generate_blobs(30)[0], k=3, method="ward")


@pytest.mark.parametrize("form", ["variance", "medoids", "diameter", "distances", "sparse"])
def test_feasibility_labels_are_optimized_for_the_actual_problem(form, monkeypatch, tmp_path):
    points, truth = generate_blobs(45)
    rules = "clusters 3\nscale none\n" + f"minimize {form}\n" * (form in ("medoids", "diameter"))
    if form == "distances":
        np.save(tmp_path / "distances.npy", np.linalg.norm(points[:, None] - points, axis=2))
        rules = f'clusters 3\nminimize medoids\ndistances from "{tmp_path}/distances.npy"\n'
        points = np.random.default_rng(1).normal(size=points.shape)
    elif form == "sparse":
        points, rules = sparse.csr_array(points), "clusters 3\n"
    monkeypatch.setattr(pipeline, "run_method", lambda method, *_: SolverResult(method, None))
    assert adjusted_rand_score(truth, clp.solve(points, rules).labels) == 1


@pytest.mark.parametrize("case", ["dense_cannot_links", "large_k"])
def test_search_work_after_expiry_is_bounded(case, monkeypatch):
    rng = np.random.default_rng(0)
    scratches = []
    create_scratch = worker.allocate_scratch
    problem = Problem(rng.normal(size=(50_000, 4)), 20_000)
    if case == "dense_cannot_links":
        rows = rng.integers(50_000, size=(316_000, 2))
        problem = replace(problem, k=5, links=Links.from_arrays(rows[rows[:, 0] != rows[:, 1]], False))

    def record_scratch(*arguments, **keywords):
        scratches.append(create_scratch(*arguments, **keywords))
        return scratches[-1]

    monkeypatch.setattr(worker, "allocate_scratch", record_scratch)
    assert run_search(problem, contract_must_links(problem), RunContext(thread_count=1, deadline=0)).labels is None
    assert scratches and sum(scratch.work[0] for scratch in scratches) < 300 * WORK_PER_MILLISECOND


def test_unit_computation_checks_the_deadline():
    problem = Problem(np.random.default_rng(0).normal(size=(30_000, 4)), 10_000)
    with pytest.raises(ContextExpiredError):
        ensure_weight_unit(problem, RunContext(deadline=0))


@pytest.mark.parametrize("command", [clp.solve, clp.check, clp.audit, clp.tree])
def test_grounding_checks_the_deadline(command):
    columns = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 2_000)), strict=True))
    rules = "clusters 2\nfeatures a, b\ncannot_link(x, y) if a(x) * b(y) + b(x) * a(y) > 100\n"
    with pytest.raises(clp.NoSolution, match="E512") as raised:
        command(columns, rules, stop=create_set_event())
    assert_golden("E512_grounding_aborted", f"{raised.value}\n")


def test_high_dimensional_neighbor_search_checks_the_deadline():
    points = np.random.default_rng(0).normal(size=(5_000, 16))
    with pytest.raises(clp.NoSolution, match="E512"):
        clp.solve(points, "clusters 2\nsame(x, y) if distance(x, y) < 1 soft\n", stop=create_set_event())


def test_expiry_while_building_the_cpsat_model_returns_the_search_result(monkeypatch):
    points, truth = generate_blobs(30)
    stop = threading.Event()

    def create_model_and_stop(context):
        stop.set()
        return CpSatModelBuilder(context)

    monkeypatch.setattr(pairwise_model, "CpSatModelBuilder", create_model_and_stop)
    monkeypatch.setattr(pairwise_model, "solve_within_budget", lambda *_, **__: pytest.fail("the model was completed"))
    result = clp.solve(points, k=3, method="cpsat", stop=stop)
    assert stop.is_set() and result.status == "feasible" and adjusted_rand_score(truth, result.labels) == 1


def test_supervising_thread_notifies_kernels(monkeypatch):
    stop = threading.Event()
    notified = threading.Event()
    notify = RunContext.notify_kernels

    def notify_and_record(context):
        notify(context)
        if context.overtime[context_module.EXPIRED_FLAG]:
            notified.set()

    def run_without_checks(method, *_):
        stop.set()
        assert notified.wait(60)
        return SolverResult(method, None)

    monkeypatch.setattr(RunContext, "notify_kernels", notify_and_record)
    monkeypatch.setattr(pipeline, "run_method", run_without_checks)
    assert solve_or_none(generate_blobs(30)[0], k=3, stop=stop) is None
