"""The first run of the README's example, and the kernels that the examples need: `python -m benchmarks.first_run`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import BenchmarkOptions, BenchmarkResult, compare_timings, run_benchmarks, time_call
from tests.support.paths import REPOSITORY_ROOT

_EXAMPLES = REPOSITORY_ROOT / "examples"


def benchmark_wheel(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Install a wheel into a temporary directory, and run examples from it with an empty kernel cache."""
    with tempfile.TemporaryDirectory() as name:
        site, cache, source = Path(name, "site"), Path(name, "cache"), Path(name, "source")
        environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": ""}

        def run_python(*arguments: str | Path) -> None:
            # The current directory precedes an editable install on the module path.
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, env=environment, cwd=site)

        def solve_example(example: str) -> None:
            paths = (_EXAMPLES / example / "data.csv", _EXAMPLES / example / "rules.clp")
            run_python("-m", "clp", "solve", *paths, "-o", Path(name, "clusters.csv"))

        site.mkdir()
        shutil.copytree(REPOSITORY_ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build"))
        install = partial(run_python, "-m", "pip", "install", "--no-deps", "--target", site, source)
        build_seconds = time_call(install)[0]
        import_sklearn = partial(run_python, "-c", "import sklearn.cluster")
        runs = compare_timings({"clp": partial(solve_example, "customers"), "import": import_sklearn}, 5)
        seconds, import_seconds = runs["clp"][0], runs["import"][0]
        yield BenchmarkResult(
            "the README's example from a wheel, whole process",
            "at most 5x `import sklearn.cluster`, and nothing compiled",
            f"{seconds:.2f} s, {seconds / import_seconds:.2f}x its {import_seconds:.2f} s; build {build_seconds:.0f} s",
            seconds <= 5 * import_seconds and not cache.exists(),
        )
        examples = sorted(path.name for path in _EXAMPLES.iterdir() if path.is_dir())
        for example in examples:
            solve_example(example)
        kernel_names = sorted(path.name.partition("-")[0] for path in cache.glob("*/*.kernel"))
        measured = ", ".join(kernel_names) or "none"
        yield BenchmarkResult(
            f"{len(examples)} examples after `clp compile`", "no kernel compiled", measured, not kernel_names
        )

        shutil.rmtree(site / "clp" / "kernels")
        seconds = time_call(partial(solve_example, "customers"))[0]
        measured = f"{seconds:.1f} s, {seconds / import_seconds:.1f}x"
        yield BenchmarkResult("the README's example without the wheel's kernels", "", measured, True)


if __name__ == "__main__":
    run_benchmarks(benchmark_wheel)
