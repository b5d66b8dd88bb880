"""clp as a library: global state, forked workers and threads of the host process."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array
from threadpoolctl import threadpool_info

import clp

GLOBAL_STATE_SCRIPT = """
import gc, locale, logging, os, random, signal, sys, threading, warnings
import numba, numpy as np, polars, scipy.sparse, scipy.spatial, sklearn.cluster, threadpoolctl

def capture_state():
    return {
        "environment": dict(os.environ), "directory": os.getcwd(), "path": list(sys.path),
        "warnings": list(warnings.filters), "logging": (logging.root.level, list(logging.root.handlers)),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "hooks": (sys.excepthook, sys.stdout, sys.stderr, sys.getrecursionlimit(), sys.getswitchinterval()),
        "collector": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "locale": locale.setlocale(locale.LC_ALL),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]),
        "numpy": (np.geterr(), np.get_printoptions()), "polars": polars.Config.state(), "sklearn": sklearn.get_config(),
        "threads": (threading.active_count(), [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]),
    }

before = capture_state()
import clp
for name in clp.__all__:
    getattr(clp, name)
data = {"a": np.arange(30.0), "team": ["red", "blue", "green"] * 10}
clp.ConstrainedKMeans(2, rules="same(x, y) if team(x) = team(y)").fit(polars.DataFrame(data))
after = capture_state()
print([key for key in before if before[key] != after[key]])
"""

FORKED_WORKER_SCRIPT = """
import multiprocessing, sys
import numpy as np
import clp

def solve_array(seed):
    points = np.random.default_rng(0).normal(size=(300, 4))
    return clp.solve(points, k=3, method="search", must_link=[(0, 1)], seed=seed, threads=2).labels.tolist()

def solve_tables(seed):
    import polars as pl

    result = clp.solve(sys.argv[1], "clusters 3\\nsame(x, y) if team(x) = team(y) soft", method="search", seed=seed)
    frame = pl.DataFrame({"a": [1.0, 2.0, 9.0], "team": ["red", "red", "blue"]})
    model = clp.ConstrainedKMeans(2).fit(frame)
    try:
        clp.solve(frame, "clusters 2\\nmust_link(0, 1)\\ncannot_link(0, 1)")
    except clp.Contradiction as error:
        return result.to_frame().rows(), model.predict(frame).tolist(), model.result_.k, str(error)

for solve_job, worker_count in ((solve_array, 2), (solve_tables, 1)):
    expected = [solve_job(seed) for seed in range(2)]
    with multiprocessing.get_context("fork").Pool(worker_count) as pool:
        print(pool.map_async(solve_job, range(2)).get(60) == expected)
"""

TRANSFORM_SCRIPT = """
import multiprocessing, sys
import numpy as np
import polars as pl
from clp import ConstrainedKMeans
from clp.runtime import fork_proxy

def count_groups():
    return len(pl.DataFrame({"a": [1, 2]}).group_by("a").len())

if sys.argv[2] == "top-level-query":
    count_groups()

def transform_points():
    model = ConstrainedKMeans(2).set_output(transform="default")
    distances = model.fit_transform(np.array([[0.0], [2.0], [9.0]]))
    is_correct = distances.tolist() == model.transform([[0], [2], [9]]).tolist() == [[1, 9], [1, 7], [8, 0]]
    return is_correct, fork_proxy._PROXY.is_required

if __name__ == "__main__":
    count_groups()
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(*pool.apply_async(transform_points).get(300))
"""


def run_python(*arguments):
    return subprocess.run([sys.executable, "-c", *arguments], check=True, capture_output=True, text=True).stdout.strip()


def test_importing_and_fitting_change_no_global_state():
    assert run_python(GLOBAL_STATE_SCRIPT) == "[]"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_workers_forked_after_a_solve_reproduce_its_results(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("a,team\n" + "".join(f"{row * 37 % 101},t{row % 9}\n" for row in range(200)))
    assert run_python(FORKED_WORKER_SCRIPT, str(path)) == "True\nTrue"


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")
@pytest.mark.parametrize(
    ("start_method", "main_module", "uses_proxy"),
    [("fork", "imports-only", True), ("forkserver", "imports-only", False), ("forkserver", "top-level-query", True)],
)
def test_transform_in_worker_process(tmp_path, start_method, main_module, uses_proxy):
    script = tmp_path / "script.py"
    script.write_text(TRANSFORM_SCRIPT)
    completed = subprocess.run([sys.executable, script, start_method, main_module], capture_output=True, text=True)
    assert completed.stdout.strip() == f"True {uses_proxy}", completed.stderr


def test_concurrent_calls_match_sequential_calls():
    rng = np.random.default_rng(0)
    sparse = csr_array(rng.random((260, 90)) * (rng.random((260, 90)) < 0.1))
    frame = {"a": rng.normal(size=200), "team": [f"t{row % 9}" for row in range(200)]}
    jobs = [(sparse, "clusters 2"), (frame, "clusters 3\nsame(x, y) if team(x) = team(y) soft")] * 3

    def solve_job(seed):
        return clp.solve(*jobs[seed], method="search", seed=seed).labels.tolist()

    expected = list(map(solve_job, range(len(jobs))))
    blas_pools = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve_job, range(len(jobs)))) == expected
    assert threadpool_info() == blas_pools
