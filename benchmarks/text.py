"""Text and sparse features. Run as `python -m benchmarks.text`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
lazy from sklearn.cluster import KMeans
lazy from sklearn.feature_extraction.text import TfidfVectorizer

import clp
from benchmarks.harness import (
    BenchmarkOptions,
    BenchmarkResult,
    compare_timings,
    measure_peak_gigabytes,
    run_benchmarks,
)
from tests.support.generators import generate_topic_matrix
from tests.support.metrics import compute_ari

DIFFERENT_NEWSGROUPS = ("alt.atheism", "rec.sport.baseball", "sci.space")
SIMILAR_NEWSGROUPS = ("comp.graphics", "comp.os.ms-windows.misc", "comp.windows.x")
SEED_RULES = "features text(text)\nseeds from seed"


def benchmark_newsgroups(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Cluster with ten random seeds per group. The baseline is k-means on TF-IDF, initialized at the seed means."""
    posts = pl.read_csv(options.data_directory / "classic/newsgroups/data.csv.gz")
    groups = posts["class"].unique().sort().to_list()
    trial_count = 2 if options.is_quick else 20
    random_triples = [
        np.random.default_rng(trial).choice(groups, 3, replace=False).tolist() for trial in range(trial_count)
    ]
    workloads = [
        ("three different newsgroups", [DIFFERENT_NEWSGROUPS] * trial_count, 0.85),
        ("three similar newsgroups", [SIMILAR_NEWSGROUPS] * trial_count, None),
        ("any three newsgroups", random_triples, None),
        ("twenty newsgroups", [groups] * (1 + trial_count // 5), None),
    ]
    for workload, choices, target in workloads:
        scores = [
            _score_seeded_clustering(posts.filter(pl.col("class").is_in(selected_groups)), trial)
            for trial, selected_groups in enumerate(choices)
        ]
        clp_aris, baseline_aris = np.array(scores).T
        measured = (
            f"mean ARI {clp_aris.mean():.3f}, "
            f"minimum {clp_aris.min():.3f} of {len(clp_aris)}; baseline {baseline_aris.mean():.3f}"
        )
        target_text = f"ARI at least {target}" if target else "above seeded scikit-learn"
        yield BenchmarkResult(
            f"{workload}, 10 seeds each", target_text, measured, clp_aris.mean() >= (target or baseline_aris.mean())
        )


def benchmark_sparse(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Compare time and SSE with scikit-learn on a sparse matrix, and measure peak memory."""
    n_rows, k = 5_000 if options.is_quick else 100_000, 20
    matrix, truth = generate_topic_matrix(n_rows, k)
    solvers = {"clp": clp.ConstrainedKMeans(k), "sklearn": KMeans(k, n_init=1, random_state=0)}
    solvers["clp"].fit(matrix[:300])
    scores = compare_timings({name: partial(model.fit, matrix) for name, model in solvers.items()}, repeats=1)
    (clp_seconds, model), (baseline_seconds, baseline) = scores["clp"], scores["sklearn"]
    workload = f"{n_rows:,} x {matrix.shape[1]:,} sparse, k = {k}"
    measured = (
        f"{clp_seconds:.1f} s, ARI {compute_ari(truth, model.labels_):.2f}, "
        f"sse {model.inertia_ / baseline.inertia_:.4f}x; "
        f"scikit-learn {baseline_seconds:.1f} s, ARI {compute_ari(truth, baseline.labels_):.2f}"
    )
    yield BenchmarkResult(
        workload, "sse at most scikit-learn's", measured, model.inertia_ <= baseline.inertia_ * (1 + 1e-9)
    )
    peak = measure_peak_gigabytes(
        f"import clp, tests.support.generators as g; clp.solve(g.generate_topic_matrix({n_rows}, {k})[0], k={k})"
    )
    dense_gigabytes = 8 * n_rows * matrix.shape[1] / 1e9
    yield BenchmarkResult(
        workload,
        "never made dense",
        f"peak {peak:.2f} GB; dense is {dense_gigabytes:.0f} GB",
        peak < dense_gigabytes / 4,
    )


def _score_seeded_clustering(posts: pl.DataFrame, trial: int) -> tuple[float, float]:
    """Return the ARI of clp and of seeded scikit-learn k-means for one `trial`."""
    rng, (names, truth) = np.random.default_rng(trial), np.unique(posts["class"].to_numpy(), return_inverse=True)
    seeds = [rng.choice(np.flatnonzero(truth == group), 10, replace=False) for group in range(len(names))]
    seed_labels = posts["class"].clone().scatter(np.setdiff1d(np.arange(len(truth)), seeds), None)
    result = clp.solve({"text": posts["text"], "seed": seed_labels}, SEED_RULES, k=len(names), seed=trial)
    matrix = TfidfVectorizer(stop_words="english", sublinear_tf=True, min_df=2).fit_transform(posts["text"])
    centers = np.vstack([np.asarray(matrix[rows].mean(axis=0)) for rows in seeds])
    return compute_ari(truth, result.labels), compute_ari(
        truth, KMeans(len(names), init=centers, n_init=1).fit_predict(matrix)
    )


if __name__ == "__main__":
    run_benchmarks(benchmark_newsgroups, benchmark_sparse)
