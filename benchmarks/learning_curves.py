"""Learning curves of the published algorithms: `python -m benchmarks.learning_curves`.

Each row tests one published result and lists mean scores by constraint count. Held-out scores use only rows
excluded from constraint sampling.
"""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics import rand_score
lazy from scipy.cluster.hierarchy import DisjointSet

import clp
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from tests.support.generators import sample_links
from tests.support.metrics import Array

_NEWSGROUPS = {
    "three similar": ("comp.graphics", "comp.os.ms-windows.misc", "comp.windows.x"),
    "three different": ("alt.atheism", "rec.sport.baseball", "sci.space"),
    "twenty": None,
}
_MIN_SCORE_GAIN = 0.01  # the minimum difference of means that counts as an improvement


def load_classic_dataset(
    options: BenchmarkOptions, name: str, classes: Sequence[str] | None = None
) -> tuple[Any, Array]:
    """Return the features and classes of data set `name`. Numeric columns are unscaled, as in the papers."""
    table = pl.read_csv(next((options.data_directory / "classic" / name).glob("data.csv*")), infer_schema_length=None)
    table = table if classes is None else table.filter(pl.col("class").is_in(classes))
    rules = "features text(text)" if name == "newsgroups" else "scale none"
    features = clp.check(table.drop("class"), rules, k=1).job.features
    truth = np.unique(table["class"].to_numpy(), return_inverse=True)[1]
    return (features.points if features.sparse is None else features.sparse), truth


def solve_labels(points: Any, truth: Array, rules: str = "", **options: Any) -> Array:
    """Return clp's labels for unscaled `points`, with one cluster per class in `truth`."""
    return clp.solve(points, f"scale none\n{rules}", k=len(np.unique(truth)), **options).labels


def format_curves(constraint_counts: Sequence[Any], curves: Mapping[str, Sequence[float]]) -> str:
    """Return one line with the scores of each curve at `constraint_counts`."""
    lines = (f"{name} {' '.join(f'{score:.2f}' for score in scores)}" for name, scores in curves.items())
    return f"at {', '.join(map(str, constraint_counts))}: {'; '.join(lines)}"


def benchmark_cop(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Wagstaff et al. (2001): the Rand index by the number of random links, on samples of the papers' sizes."""
    for name, size, max_links in (("soybean-small", 47, 100), ("mushroom", 50, 100), ("tic-tac-toe", 100, 500)):
        points, truth = load_classic_dataset(options, name)
        constraint_counts, trials = [max_links * step // 4 for step in range(5)], 5 if options.is_quick else 100
        runs = np.full((len(constraint_counts), trials, 2), np.nan)
        for trial in range(trials):
            rows, training_count = np.random.default_rng(trial).permutation(len(truth))[:size], size * 9 // 10
            for step, constraint_count in enumerate(constraint_counts):
                must_links, cannot_links = sample_links(truth[rows[:training_count]], constraint_count, trial)
                with contextlib.suppress(clp.NoSolution):
                    links = {"must_link": must_links, "cannot_link": cannot_links}
                    labels = solve_labels(points[rows], truth, method="cop", seed=trial, **links)
                    agree = (labels[training_count:, None] == labels) == (
                        truth[rows[training_count:], None] == truth[rows]
                    )
                    runs[step, trial] = (
                        rand_score(truth[rows], labels),
                        (agree.sum() - len(agree)) / (agree.size - len(agree)),
                    )
        overall, held_out_scores = np.ma.masked_invalid(runs).mean(axis=1).filled(np.nan).T
        workload = f"COP-KMeans on {name}, Rand index by links"
        measured = format_curves(
            constraint_counts, {"all rows": overall, "failure rate": np.isnan(runs[..., 0]).mean(axis=1)}
        )
        yield BenchmarkResult(workload, "links improve the score", measured, overall[-1] > overall[0] + _MIN_SCORE_GAIN)
        yield BenchmarkResult(
            "the same",
            "held-out rows improve too",
            format_curves(constraint_counts, {"held out": held_out_scores}),
            held_out_scores[-1] > held_out_scores[0] + _MIN_SCORE_GAIN,
        )


def benchmark_seeds(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Basu et al. (2002): NMI on a held-out fifth of the posts, by the share of the others that are seeds."""
    fractions = (0.1, 0.2, 0.5, 1.0)
    for name in ("three similar", "three different"):
        points, truth = load_classic_dataset(options, "newsgroups", _NEWSGROUPS[name])
        runs: dict[str, list[list[float]]] = {"no seeds": [], "seeded": [], "constrained": []}
        for trial in range(1 if options.is_quick else 10):
            held_out_rows, training_rows = np.split(
                np.random.default_rng(trial).permutation(len(truth)), [len(truth) // 5]
            )
            runs["no seeds"].append(
                [nmi(truth[held_out_rows], solve_labels(points, truth, method="pck", seed=trial)[held_out_rows])]
            )
            for method, strength in (("seeded", "soft"), ("constrained", "")):
                rules = (
                    "\n".join(
                        f'seed "c{truth[row]}": {row} {strength}'
                        for row in training_rows[: int(fraction * len(training_rows))]
                    )
                    for fraction in fractions
                )
                labelings = (solve_labels(points, truth, text, method=method, seed=trial) for text in rules)
                runs[method].append([nmi(truth[held_out_rows], labels[held_out_rows]) for labels in labelings])
        curves = {method: np.mean(scores, axis=0) for method, scores in runs.items()}
        unseeded, seeded, constrained = curves.values()
        measured, is_passed = (
            format_curves([f"{fraction:.0%}" for fraction in fractions], curves),
            min(*seeded, *constrained) > unseeded[0] + _MIN_SCORE_GAIN,
        )
        yield BenchmarkResult(
            f"seeds on {name} newsgroups, held-out NMI", "both beat random initialization", measured, is_passed
        )


def benchmark_xing(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Xing et al. (2003): the Rand index of six variants, with must-links that leave 90% and 70% as many components."""
    for name in ("iris", "crabs", "soybean-small", "soybean-large")[: 2 if options.is_quick else None]:
        points, truth = load_classic_dataset(options, name)
        runs: dict[str, Array] = {}
        trials = 2 if options.is_quick else 20
        for trial in range(trials):
            for step, fraction in enumerate((0.9, 0.7)):
                must_links = _sample_spanning_links(truth, round((1 - fraction) * len(truth)), trial)
                for distance in ("euclidean", "xing_diagonal", "xing_full"):
                    rules = f"clusters {truth.max() + 1}\nscale none\ndistance {distance}"
                    result = clp.solve(points, rules, must_link=must_links, method="cop", seed=trial)
                    unconstrained_labels = solve_labels(result.problem.points, truth, method="cop", seed=trial)
                    for method, labels in (("k-means", unconstrained_labels), ("COP", result.labels)):
                        variant = f"{method} {distance.removeprefix('xing_')}"
                        runs.setdefault(variant, np.zeros(2))[step] += rand_score(truth, labels) / trials
        learned = [scores[1] for variant, scores in runs.items() if variant in ("COP diagonal", "COP full")]
        is_passed = max(learned) > runs["COP euclidean"][1] + _MIN_SCORE_GAIN
        yield BenchmarkResult(
            f"Xing's variants on {name}, Rand index",
            "metric learning improves the score",
            format_curves(("90%", "70%"), runs),
            is_passed,
        )


def _sample_spanning_links(truth: Array, count: int, seed: int) -> Array:
    """Return `count` random true must-links that form a forest."""
    components, (must_links, _) = DisjointSet(range(len(truth))), sample_links(truth, 100 * len(truth), seed)
    return np.array([pair for pair in must_links.tolist() if components.merge(*pair)][:count])


def benchmark_active(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    """Basu et al. (2003): NMI of PCK-Means on a held-out fifth of the posts, by the number of questions."""
    for name, constraint_counts, trials in (
        ("three different", (25, 50, 100, 200), 10),
        ("twenty", (250, 500, 1000), 2),
    ):
        points, truth = load_classic_dataset(options, "newsgroups", _NEWSGROUPS[name])
        constraint_counts, trials = (constraint_counts[:1], 1) if options.is_quick else (constraint_counts, trials)
        curves = {"random": np.zeros(len(constraint_counts)), "active": np.zeros(len(constraint_counts))}
        for trial in range(trials):
            held_out_rows, training_rows = np.split(
                np.random.default_rng(trial).permutation(len(truth)), [len(truth) // 5]
            )
            settings = {
                "budget": constraint_counts[-1],
                "strategy": "explore",
                "seed": trial,
                "k": int(truth.max()) + 1,
            }
            answers = clp.ask(points[training_rows], "scale none", truth=truth[training_rows], **settings).entries
            for step, constraint_count in enumerate(constraint_counts):
                pairs_by_strategy = {"random": np.vstack(sample_links(truth[training_rows], constraint_count, trial))}
                pairs_by_strategy["active"] = np.array([answer[:2] for answer in answers[:constraint_count]])
                for strategy, pairs in pairs_by_strategy.items():
                    labels = _solve_pck_means(points, truth, training_rows[pairs], trial)
                    curves[strategy][step] += nmi(truth[held_out_rows], labels[held_out_rows]) / trials
        is_passed = curves["active"].mean() > curves["random"].mean() + _MIN_SCORE_GAIN
        yield BenchmarkResult(
            f"PCK-Means on {name} newsgroups, held-out NMI",
            "active beats random",
            format_curves(constraint_counts, curves),
            is_passed,
        )


def _solve_pck_means(points: Any, truth: Array, pairs: Array, seed: int) -> Array:
    """Return PCK-Means labels with `pairs` as soft links whose types follow `truth`."""
    links = np.where(truth[pairs[:, 0]] == truth[pairs[:, 1]], "must", "cannot")
    with tempfile.TemporaryDirectory() as directory:
        pl.DataFrame({"a": pairs[:, 0], "b": pairs[:, 1], "link": links}).write_csv(f"{directory}/links.csv")
        return solve_labels(points, truth, f'links from "{directory}/links.csv" soft', method="pck", seed=seed)


if __name__ == "__main__":
    run_benchmarks(benchmark_cop, benchmark_seeds, benchmark_xing, benchmark_active)
