"""Distributed solving of Parquet directories, compared with the same job in memory."""

import importlib.util
import socket

import numpy as np
import polars as pl
import psutil
import pytest
from distributed import Client, LocalCluster

import clp
from clp.cli import main
from clp.distributed import client as client_module
from clp.distributed import partitions, search
from tests.support.generators import sample_links
from tests.support.goldens import assert_golden

ROWS, K = 24_000, 5
LABEL_RULES = (
    'label(x, "far") if a(x) > 12\nnot label(x, "far") if b(x) > 3\nlabel(x, "near") if kind(x) = "p" weight 0.3\n'
)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, protocol="tcp", **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(autouse=True)
def use_small_batches(monkeypatch):
    """Shrink the limits so that most rows stay on the workers, with several batches per partition."""
    monkeypatch.setattr(search, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(partitions, "BATCH_CELLS", 20_000)
    monkeypatch.setattr(partitions, "PARTITION_CELLS", 30_000)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    directory = tmp_path_factory.mktemp("distributed") / "rows"
    truth = np.sort(rng.choice(K, ROWS, p=[0.3, 0.25, 0.2, 0.15, 0.1]))  # sorted, so no partition is representative
    points = rng.uniform(-8, 8, (K, 3))[truth] + rng.normal(0, 2.5, (ROWS, 3))
    points[rng.integers(ROWS, size=50), 2] = np.nan
    points[points[:, 0] > 12, 1] = 0
    table = pl.DataFrame(points, list("abc")).with_columns(
        id=pl.format("r{}", pl.int_range(ROWS)),
        kind=pl.Series(np.array(list("pqrst"))[np.minimum(truth + rng.integers(2, size=ROWS), 4)]),
        house=pl.Series(np.where(rng.random(ROWS) < 0.02, truth * 100 + rng.integers(40, size=ROWS), np.nan)),
    )
    directory.mkdir()
    (directory / "_SUCCESS").touch()
    for number, chunk in zip((9, 10, 11), table.iter_slices(ROWS // 3), strict=True):
        chunk.write_parquet(directory / f"part-{number}.parquet", row_group_size=3000)
    return directory, table, dict(zip(("must_link", "cannot_link"), sample_links(truth, 800), strict=True))


@pytest.mark.parametrize(
    "rules",
    [
        "",
        'seed "x": "r0"\ncannot_link("r5", "r6") soft\ndistance cosine',
        LABEL_RULES,
        'order kind: "t", "s", "r", "q", "p"\nlabel(x, "low") if kind(x) < "s" weight 0.3',
        "size balanced",
        'size 15%..24%\nseed "x": "r0"\nsize <= 4000 in "x"',
        "size <= 5000 weight 0.2",
        'features a, b, c\nsum(abs(a(x))) balanced within 5%\ncount(x if kind(x) = "p") <= 1200',
    ],
)
def test_distributed_objective_matches_in_memory(data, client, rules):
    directory, table, links = data
    rules = f"clusters {K}\nsame(x, y) if house(x) = house(y)\n{rules}"
    distributed_result = clp.solve(directory, rules, scheduler=client, **links)
    in_memory_result = clp.solve(table, rules, method="search", **links)
    score_result = clp.score(table, rules, distributed_result, **links)
    assert score_result.status == distributed_result.status == "feasible"
    assert distributed_result.objective == pytest.approx(score_result.objective, rel=1e-6)
    assert distributed_result.objective <= 1.005 * in_memory_result.objective
    assert distributed_result.job.features.names == in_memory_result.job.features.names


def test_distributed_predictions_match_in_memory(data, client, tmp_path):
    directory, table, _ = data
    clp.solve(directory, f"clusters {K}\nignore house\n{LABEL_RULES}", scheduler=client, save=tmp_path / "model.json")
    distributed_result = clp.predict(
        tmp_path / "model.json", directory, scheduler=client, output=tmp_path / "out.parquet"
    )
    in_memory_result = clp.predict(tmp_path / "model.json", table)
    assert pl.read_parquet(tmp_path / "out.parquet").equals(in_memory_result.to_frame())
    assert distributed_result.reassigned_count == in_memory_result.reassigned_count > 0


def test_contradiction_names_row_ids(data, client):
    rules = 'clusters 3\nlabel(x, "a") if a(x) > 11\nnot label(x, "a") if a(x) > 13\nignore house'
    with pytest.raises(clp.Contradiction, match=r"`r\d+`"):
        clp.solve(data[0], rules, scheduler=client)


def test_local_workers_listen_on_loopback_and_survive_a_killed_worker(data, client):
    directory, _, links = data
    rules = f"clusters {K}\nignore house"
    listening = set()
    killed = []

    def progress(activity, fraction_done):
        if activity == "round 1" and fraction_done and not killed:
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            sockets = [
                (process, connection)
                for process in processes
                for connection in process.net_connections()
                if connection.status == "LISTEN"
            ]
            listening.update(connection.laddr.ip for _, connection in sockets)
            killed.append(next(process for process, _ in reversed(sockets) if process.pid != processes[0].pid))
            killed[0].kill()

    result = clp.solve(directory, rules, scheduler="local", threads=2, progress=progress, **links)
    assert killed and listening == {"127.0.0.1"}
    assert (result.labels == clp.solve(directory, rules, scheduler=client, **links).labels).all()


def get_error_text(rules, data, scheduler):
    with pytest.raises(clp.InputError) as raised:
        clp.solve(data, rules, scheduler=scheduler)
    return f"{raised.value}\n"


def test_invalid_files_are_reported(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows").mkdir()
    assert_golden("E800_empty_folder", get_error_text("clusters 2", "rows", client))
    pl.DataFrame({"a": [1.0, 2, 3]}).write_parquet("rows/1.parquet")
    pl.DataFrame({"b": [1.0, 2, 3]}).write_parquet("rows/2.parquet")
    assert_golden("E801_other_columns", get_error_text("clusters 2", "rows", client))
    pl.DataFrame({"a": ["x", "y", "x"]}).write_parquet("rows/2.parquet")
    assert_golden("E807_other_kind", get_error_text("clusters 2", "rows", client))
    pl.DataFrame({"a": [1.0, np.inf]}).write_parquet("rows/2.parquet")
    assert "rows/2.parquet" in get_error_text("clusters 2", "rows", client)


def test_missing_resources_are_reported(data, client, monkeypatch):
    monkeypatch.setattr(search, "get_available_memory", lambda: 1000)
    assert_golden(
        "E808_touched_rows", get_error_text("clusters 2\nsame(x, y) if kind(x) = kind(y) soft", data[0], client)
    )
    with socket.socket() as unresponsive_socket:
        unresponsive_socket.bind(("127.0.0.1", 0))
        monkeypatch.setattr(client_module, "_CONNECT_SECONDS", 0.2)
        port = str(unresponsive_socket.getsockname()[1])
        assert_golden(
            "E803_no_scheduler", get_error_text("clusters 2", data[0], f"tcp://127.0.0.1:{port}").replace(port, "1")
        )
    monkeypatch.setattr(client_module, "_WORKER_SECONDS", 0.1)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty_cluster:
        assert_golden("E804_no_workers", get_error_text("clusters 2", data[0], empty_cluster.scheduler_address))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert_golden("E809_no_extra", get_error_text("clusters 2", data[0], "local"))


@pytest.mark.parametrize(
    "statement",
    ["outliers 3", "mean(a) <= 9", "distance auto", "minimize medoids", "same(x, y) if distance(x, y) < 1"],
)
def test_unsupported_statement_is_rejected_before_reading_data(statement):
    assert statement in get_error_text(f"clusters 2\n{statement}", "absent", "local")


def test_output_inside_the_input_directory_is_rejected(data, tmp_path, capfd):
    (tmp_path / "rules.clp").write_text("clusters 2")
    arguments = ["solve", str(data[0]), str(tmp_path / "rules.clp"), "--scheduler", "local", "-o"]
    for name in ("part-9.parquet", "clusters.parquet"):
        assert main([*arguments, str(data[0] / name)]) == 2
        assert "[E460]" in capfd.readouterr().err


def test_cluster_table_matches_in_memory(data, client, tmp_path):
    directory, table, _ = data
    (tmp_path / "vans.csv").write_text("van,seats,cold\nv1,4000,yes\nv2,9000,no\nv3,12000,yes\n")
    rules = f'clusters from "{tmp_path / "vans.csv"}"\nfeatures a, b\nsize <= seats(cluster)\nsum(b) >= -9000.5 soft\n'
    rules += 'not label(x, c) if (kind(x) = "q" and cold(c)) or (kind(x) = "t" and not cold(c))'
    expected = clp.solve(table, rules, method="search").objective
    assert clp.solve(directory, rules, scheduler=client).objective <= 1.01 * expected
