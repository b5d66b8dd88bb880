"""Loaders for the public benchmark instances."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy from sklearn.datasets import make_blobs

from tests.support.generators import Instance, split_by_truth
from tests.support.metrics import Array


def read_points(path: Path) -> Array:
    """Return the CSV file at `path` as a contiguous float64 array."""
    return np.ascontiguousarray(pl.read_csv(path, infer_schema_length=None).to_numpy(), np.float64)


def read_truth(directory: Path) -> Array:
    """Return the ground-truth classes in `directory`."""
    return pl.read_csv(directory / "truth.csv")["class"].to_numpy()


def read_pairs(path: Path) -> tuple[Array, Array]:
    """Return the must-links and cannot-links in the CSV file at `path`."""
    table = pl.read_csv(path)
    pairs, must_links = table.select("a", "b").to_numpy(), (table["link"] == "must").to_numpy()
    return pairs[must_links], pairs[~must_links]


def read_published(path: Path) -> list[dict[str, Any]]:
    """Return the rows of a table of published results."""
    return pl.read_csv(path, infer_schema_length=None).to_dicts()


def sample_published_links(truth: Array, percent: float) -> tuple[Array, Array]:
    """Return the links that Baumann and Hochbaum (2025) sample for `percent`."""
    row_count = len(truth)
    sample_size = math.ceil(row_count * (percent / 100))
    count = sample_size * (sample_size - 1) // 2
    rng, codes = np.random.RandomState(24), np.empty(0, np.int64)
    while len(codes) < count:
        first, second = rng.randint(0, row_count, count), rng.randint(0, row_count, count)
        sampled_codes = np.minimum(first, second) * row_count + np.maximum(first, second)
        codes = np.sort(np.concatenate([codes, sampled_codes[first != second]]))
        codes = codes[np.diff(codes, prepend=-1) > 0]
    return split_by_truth(np.column_stack(np.divmod(codes[:count], row_count)), truth)


def load_col1(data_directory: Path) -> Iterator[Instance]:
    """Yield the COL1 instances."""
    for row in read_published(data_directory / "col1/published.csv"):
        directory = data_directory / "col1" / row["dataset"]
        links = read_pairs(directory / f"pairs_{row['percent']:02}.csv")
        name = f"{row['dataset']} {row['percent']}%"
        yield Instance(name, read_points(directory / "data.csv"), row["k"], *links, read_truth(directory), row)


def generate_col3(data_directory: Path) -> Iterator[Instance]:
    """Yield the constrained COL3 instances, regenerated from the published seeds."""
    for row in read_published(data_directory / "large/published_col3.csv"):
        if row["percent"] > 0:
            points, truth = make_blobs(row["n"], 2, centers=row["k"], random_state=24)
            points = (points - points.mean(axis=0)) / points.std(axis=0)
            links = sample_published_links(truth, row["percent"])
            assert tuple(map(len, links)) == (row["must"], row["cannot"]), "not the paper's pairs"
            yield Instance(f"{row['dataset']} {row['percent']}%", points, row["k"], *links, truth, row)


def load_col4(data_directory: Path, name: str, percent: float) -> Instance:
    """Return the COL4 instance `name` with the published links for `percent`."""
    directory = data_directory / "large" / name
    truth = read_truth(directory)
    links = sample_published_links(truth, percent)
    return Instance(f"{name} {percent:g}%", read_points(directory / "data.csv.gz"), truth.max() + 1, *links, truth)


def load_exact_sets(data_directory: Path) -> dict[str, list[Instance]]:
    """Return the 30 instances per data set of Piccialli et al. (2022); `published` holds S-MDEClust's mean."""
    sets = {}
    for row in read_published(data_directory / "exact/published.csv"):
        if row["status"] == "heuristic_mean" and row["pairs"] == "*":
            directory = data_directory / "exact" / row["dataset"]
            points = read_points(directory / "data.csv")
            sets[row["dataset"]] = [
                Instance(f"{row['dataset']} {path.stem[6:]}", points, row["k"], *read_pairs(path), published=row)
                for path in sorted(directory.glob("pairs_*.csv"))
            ]
    return sets
