"""Dask clusters that lose workers, stall, or lack clp. Every cluster is local and started by the test."""

import os
import pkgutil
import threading

import dask.config
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster

import clp
from clp.distributed import client as client_module
from clp.distributed import search
from tests.support.goldens import assert_golden

LONG_TIME_LIMIT = 600


@pytest.fixture
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s"}),  # closing waits this long for a lost scheduler
        LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def data_file(tmp_path, monkeypatch):
    monkeypatch.setattr(search, "SAMPLE_ROWS", 200)
    pl.DataFrame(np.random.default_rng(0).random((20_000, 2))).write_parquet(tmp_path / "data.parquet")
    return tmp_path / "data.parquet"


def call_at_activity(expected_activity, action):
    def report_progress(activity, fraction_done):
        if activity == expected_activity and fraction_done == 0:
            action()

    return report_progress


def close_workers(client):
    for worker in client.cluster.workers.values():
        client.sync(worker.close)


def get_error_text(data_file, client, **options):
    with pytest.raises(clp.InputError) as raised:
        clp.solve(data_file, "clusters 4", scheduler=client, **options)
    return f"{raised.value}\n"


def test_loss_of_every_worker_is_an_error(data_file, client, monkeypatch):
    monkeypatch.setattr(client_module, "_WORKER_SECONDS", 2)
    progress = call_at_activity("round 1", lambda: close_workers(client))
    assert_golden("E810_workers_lost", get_error_text(data_file, client, progress=progress))


def test_time_limit_caps_the_wait_for_workers(data_file, client, monkeypatch):
    monkeypatch.setattr(client_module, "_WORKER_SECONDS", LONG_TIME_LIMIT)
    progress = call_at_activity("reading", lambda: close_workers(client))
    assert "E810" in get_error_text(data_file, client, progress=progress, time_limit=0.2)


def test_loss_of_the_scheduler_is_an_error(data_file, client):
    progress = call_at_activity("round 1", lambda: client.sync(client.cluster.scheduler.close))
    text = get_error_text(data_file, client, progress=progress)
    assert_golden("E812_scheduler_lost", text)


RELEASE_WORKER = threading.Event()


@pytest.fixture
def block_worker(client):
    """Return a function that occupies the only worker thread until the test ends."""
    RELEASE_WORKER.clear()
    futures = []
    attribute = f"{__name__}:RELEASE_WORKER.wait"
    yield lambda: futures.append(client.submit(lambda: pkgutil.resolve_name(attribute)(), priority=100))
    RELEASE_WORKER.set()


@pytest.mark.parametrize("activity", ["reading", "gathering rows"])
def test_time_limit_holds_while_workers_are_busy(data_file, client, block_worker, activity):
    progress = call_at_activity(activity, block_worker)
    with pytest.raises(clp.NoSolution, match="time limit"):
        clp.solve(data_file, "clusters 4", scheduler=client, progress=progress, time_limit=1)


def test_stop_during_a_stalled_round_keeps_the_previous_round(data_file, client, block_worker, monkeypatch):
    monkeypatch.setattr(search, "_MIN_RELATIVE_GAIN", -1)
    stop = threading.Event()
    progress = call_at_activity("round 2", lambda: (block_worker(), stop.set()))
    result = clp.solve(data_file, "clusters 4", scheduler=client, progress=progress, stop=stop)
    assert result.status == "feasible" and "interrupted" in result.notes[-1]


def test_missing_installation_on_the_scheduler_is_an_error(data_file, client, monkeypatch):
    def raise_import_error(*arguments, **options):
        raise ModuleNotFoundError("No module named 'clp'")

    monkeypatch.setattr(client, "run_on_scheduler", raise_import_error)
    assert_golden("E811_not_installed", get_error_text(data_file, client))


@pytest.mark.parametrize(("response", "expected"), [(ModuleNotFoundError("no clp"), "no clp"), ("0.0.1", "clp 0.0.1")])
def test_missing_or_other_version_on_a_worker_is_an_error(data_file, client, monkeypatch, response, expected):
    monkeypatch.setattr(client, "run", lambda *arguments, **options: {"tcp://127.0.0.1:1": response})
    text = get_error_text(data_file, client)
    assert "E811" in text and "tcp://127.0.0.1:1" in text and expected in text


def test_local_cluster_restores_the_environment(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    for name in ("PYTHONHASHSEED", "OPENBLAS_NUM_THREADS", "MALLOC_TRIM_THRESHOLD_"):
        monkeypatch.delenv(name, raising=False)
    expected = dict(os.environ)
    with client_module.connect_workers("local", 1, lambda activity, fraction_done: None) as worker_pool:
        assert dict(os.environ) == expected
        worker_pool.client.restart()
    assert dict(os.environ) == expected
