"""How long a command runs past its time limit, at 100,000 rows.

    python -m benchmarks.time_limits [--limit SECONDS] [--cpu] [CASE ...]

Each case first runs on a small input, which loads its kernels, and is repeated if it had to compile any.
The time is that of the whole Python call.
With `--cpu`, one thread is used and the clock is the process's CPU time, which a loaded machine does not distort.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
from numba.core.event import install_recorder

import clp
from clp.solvers.methods import METHODS
from tests.support.generators import sample_links
from tests.support.metrics import Array, compute_ari

_ROW_COUNT = 100_000
_WARM_UP_ROW_COUNT = 4_000
_ALLOWED_OVERRUN = 1.0  # seconds
_BLOB_COUNT = 5


@dataclass(frozen=True)
class Case:
    """A call that lacks only `time_limit` and `threads`, and the true classes if the rows are blobs."""

    call: Callable[..., Any]
    truth: Array | None = None


@cache
def generate_blobs(row_count: int) -> tuple[Array, Array]:
    """Return points of shape (row_count, 16) in five separated blobs, and the blob index of each."""
    rng = np.random.default_rng(0)
    truth = rng.integers(_BLOB_COUNT, size=row_count)
    return rng.uniform(-10, 10, (_BLOB_COUNT, 16))[truth] + rng.normal(size=(row_count, 16)), truth


def build_blob_case(
    row_count: int,
    rules: str = "clusters 5",
    command: Callable[..., Any] = clp.solve,
    wrong_link_share: float | None = None,
    **options: Any,
) -> Case:
    """With `wrong_link_share`, add one hard link per two rows, and reverse that share of the must-links."""
    points, truth = generate_blobs(row_count)
    if wrong_link_share is not None:
        must_links, cannot_links = sample_links(truth, row_count // 2)
        wrong_links = must_links[: int(wrong_link_share * len(must_links))]
        options |= {"must_link": must_links, "cannot_link": np.concatenate([cannot_links, wrong_links])}
    columns = {f"f{index}": column for index, column in enumerate(points.T)}
    return Case(partial(command, columns, f"scale none\n{rules}\n", **options), truth)


def build_dense_case(row_count: int, command: Callable[..., Any] = clp.solve, **options: Any) -> Case:
    """Half of `row_count` random rows, with random cannot-links near the threshold of 5-colorability."""
    rng, row_count = np.random.default_rng(0), row_count // 2
    pairs = rng.integers(row_count, size=(int(6.32 * row_count), 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return Case(partial(command, rng.normal(size=(row_count, 4)), k=5, cannot_link=pairs, **options))


def build_large_k_case(row_count: int, rules: str = "", **options: Any) -> Case:
    """Five rows per cluster: k = 20,000 at full size."""
    return Case(build_blob_case(row_count, f"clusters {row_count // 5}\n{rules}", **options).call)


def build_costly_rule_case(row_count: int, command: Callable[..., Any] = clp.solve) -> Case:
    """A rule that no index narrows, so that its join tests 350 million candidates at full size."""
    rule = "cannot_link(x, y) if f0(x) * f1(y) + f2(x) * f3(y) > 1e6 and group(x) = group(y)"
    points, truth = generate_blobs(row_count)
    columns = {f"f{index}": points[:, index] for index in range(4)} | {"group": np.arange(row_count) % 29}
    return Case(partial(command, columns, f"clusters 5\nfeatures f0, f1, f2, f3\n{rule}\n"), truth)


CASES: dict[str, Callable[[int], Case]] = {
    **{method: partial(build_blob_case, method=method) for method in METHODS},
    "ward-links": partial(build_blob_case, method="ward", wrong_link_share=0.0),
    "relax": partial(build_blob_case, relax=True, wrong_link_share=0.02),
    "relax-ward": partial(build_blob_case, relax=True, wrong_link_share=0.02, method="ward"),
    "dense": build_dense_case,
    "dense-relax": partial(build_dense_case, relax=True),
    "dense-cpsat": partial(build_dense_case, method="cpsat"),
    "dense-check": partial(build_dense_case, command=clp.check),
    "cpsat-100-rows": lambda _: Case(
        partial(clp.solve, np.random.default_rng(0).normal(size=(100, 4)), k=3, method="cpsat")
    ),
    "large-k": build_large_k_case,
    "large-k-pck": partial(build_large_k_case, method="pck"),
    "large-k-soft": partial(build_large_k_case, rules="must_link(0, 1) soft"),
    "large-k-outliers": partial(build_large_k_case, rules="outliers 10"),
    "rule": build_costly_rule_case,
    "balanced": partial(build_blob_case, rules="clusters 50\nsize balanced"),
    "k-range": partial(build_blob_case, rules="clusters 2..30", wrong_link_share=0.0),
    "learning": partial(build_blob_case, rules="clusters 5\ndistance auto", wrong_link_share=0.0),
    "medoids": partial(build_blob_case, rules="clusters 5\nminimize medoids"),
    "diameter": partial(build_blob_case, rules="clusters 5\nminimize diameter"),
    "split": partial(build_blob_case, rules="clusters 5\nmaximize split"),
    "any": partial(build_blob_case, rules="clusters any within 12"),
    "tree": partial(build_blob_case, command=clp.tree),
    "audit": partial(build_blob_case, command=clp.audit, wrong_link_share=0.02),
    "why": partial(build_blob_case, command=clp.why, a=0, b=1, wrong_link_share=0.0),
}


def run_case(case: Case, time_limit: float, threads: int | None) -> tuple[str, Array | None]:
    """Return the status, and the labels if the command returned any."""
    try:
        result = case.call(time_limit=time_limit, threads=threads)
    except clp.NoSolution as failure:
        return f"unknown ({failure.diagnostic.code})", None
    except clp.Contradiction:
        return "infeasible", None
    except clp.InputError as error:
        return f"refused ({error.diagnostic.code})", None
    return getattr(result, "status", "done"), getattr(result, "labels", None)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", metavar="CASE", choices=list(CASES), help=f"any of: {', '.join(CASES)}")
    parser.add_argument("--limit", type=float, default=1.0, help="the time limit in seconds")
    parser.add_argument("--cpu", action="store_true", help="use CPU time as the clock, and one thread")
    arguments = parser.parse_args()
    clock, threads = (time.process_time, 1) if arguments.cpu else (time.perf_counter, None)
    print("| Case | Limit (s) | Time (s) | Status | ARI | Met |\n|---|---|---|---|---|---|")
    for name in arguments.cases or CASES:
        with patch("clp.runtime.context.read_clock", clock):
            run_case(CASES[name](_WARM_UP_ROW_COUNT), 0.3, threads)
            case, compiled = CASES[name](_ROW_COUNT), True
            while compiled:
                with install_recorder("numba:compile") as compilations:
                    started = clock()
                    status, labels = run_case(case, arguments.limit, threads)
                    seconds = clock() - started
                compiled = bool(compilations.buffer)
        score = "" if labels is None or case.truth is None else f"{compute_ari(case.truth, labels):.3f}"
        met = "yes" if seconds <= arguments.limit + _ALLOWED_OVERRUN else "NO"
        print(f"| {name} | {arguments.limit:g} | {seconds:.2f} | {status} | {score} | {met} |", flush=True)


if __name__ == "__main__":
    main()
