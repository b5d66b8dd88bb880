"""Jobs with rules over the clustering, beside a direct CP-SAT model of each that is given ten times clp's CPU time.

The jobs are in `cases/jobs`, next to the `--data` directory. The models read the tables themselves, and `clp.score`
checks their results.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from ortools.sat.python import cp_model

import clp
from benchmarks.assignment_jobs import COORDINATE_SCALE, TIME_FACTOR, solve_model, sum_weighted
from benchmarks.harness import BenchmarkOptions, BenchmarkResult, run_benchmarks
from clp.dataset.feature_encoding import EARTH_RADIUS_KM
from tests.support.metrics import Array

REVISION = 'must_link("P067", "P009")\nprevious from "published.csv"\nmoves <= 6\n'
_COUNT_COST = 10**12  # of a cluster whose use is minimized; it outweighs any sum of squares


class DirectModel(cp_model.CpModel):
    """One Boolean per row and cluster. `costs` are the terms of the objective."""

    def __init__(self, directory: Path, names: list[str], is_k_free: bool = False, max_outliers: int = 0) -> None:
        super().__init__()
        self.directory, self.names, self.data = directory, names, pl.read_csv(directory / "data.csv")
        self.literals = np.array([[self.new_bool_var("") for _ in names] for _ in range(len(self.data))])
        self.used_literals = [self.new_bool_var("") if is_k_free else self.new_constant(1) for _ in names]
        self.costs: list[Any] = []
        for row_literals in self.literals:
            (self.add_at_most_one if max_outliers else self.add_exactly_one)(row_literals)
        self.add(cp_model.LinearExpr.sum(list(self.literals.ravel())) >= len(self.data) - max_outliers)
        for cluster_literals, is_used in zip(self.literals.T, self.used_literals, strict=True):
            self.add_max_equality(is_used, list(cluster_literals))

    def sum_clusters(self, values: Any = 1) -> list[Any]:
        """Return each cluster's total of the per-row `values`, which are rounded to integers."""
        coefficients = np.broadcast_to(np.asarray(values, float), len(self.data))
        return [sum_weighted(literals, coefficients) for literals in self.literals.T]

    def bound_totals(self, values: Any, lower_bound: float, upper_bound: float) -> None:
        for total in self.sum_clusters(values):
            self.add_linear_constraint(total, round(lower_bound), round(upper_bound))

    def read_pairs(self, name: str) -> list[tuple[int, int]]:
        """Return the rows in the first two columns of the table `name`."""
        row_of_id = {row_id: row for row, row_id in enumerate(self.data[:, 0])}
        return [(row_of_id[a], row_of_id[b]) for a, b, *_ in pl.read_csv(self.directory / name).rows()]

    def separate_rows(self, first: int, second: int) -> None:
        for pair in zip(self.literals[first], self.literals[second], strict=True):
            self.add_at_most_one(pair)

    def add_same_literal(self, first: int, second: int) -> Any:
        """Return a literal that implies that the two rows share a cluster."""
        is_same = self.new_bool_var("")
        for first_literal, second_literal in zip(self.literals[first], self.literals[second], strict=True):
            self.add(first_literal == second_literal).only_enforce_if(is_same)
        return is_same

    def add_wishes(self) -> dict[int, list[Any]]:
        """Charge 1 for each unmet line of `wishes.csv`, and return the literals of each row's wishes."""
        wishes: dict[int, list[Any]] = {}
        for first, second in self.read_pairs("wishes.csv"):
            wishes.setdefault(first, []).append(self.add_same_literal(first, second))
            self.costs.append(1 - wishes[first][-1])
        return wishes

    def add_sse(self, points: Array) -> None:
        """Add the sum of squares of `points`, times the square of `COORDINATE_SCALE`."""
        for column in np.rint(COORDINATE_SCALE * (points - points.mean(axis=0))).T:
            max_total = int(np.abs(column).sum())
            self.costs += self.sum_clusters(column**2)
            for size, total in zip(self.sum_clusters(), self.sum_clusters(column), strict=True):
                total_variable, divisor = (
                    self.new_int_var(-max_total, max_total, ""),
                    self.new_int_var(1, len(column), ""),
                )
                square, quotient = (self.new_int_var(0, max_total**2, "") for _ in range(2))
                self.add(total_variable == total)
                self.add(divisor >= size)
                self.add_multiplication_equality(square, [total_variable, total_variable])
                self.add_division_equality(quotient, square, divisor)
                self.costs.append(-quotient)

    def find_names(self, seconds: float) -> list[str | None] | None:
        """Return each row's cluster name in the best solution found within `seconds`."""
        self.minimize(cp_model.LinearExpr.sum(self.costs))
        if (solver := solve_model(self, seconds)) is None:
            return None
        masks = ([solver.boolean_value(literal) for literal in literals] for literals in self.literals)
        return [next(itertools.compress(self.names, mask), None) for mask in masks]


def list_names(k: int) -> list[str]:
    return list(map(str, range(k)))


def model_classes(directory: Path, points: Array, is_revision: bool = False) -> DirectModel:
    model = DirectModel(directory, list_names(5))
    data, size = model.data, len(model.data) // 5
    model.bound_totals(1, size, size)
    model.bound_totals(data["sex"] == "F", 14, 16)
    model.bound_totals(data["support"] == "yes", 0, 4)
    grades = 1000 * data["grade"].to_numpy()
    model.bound_totals(grades, size * (grades.mean() - 200), size * (grades.mean() + 200))
    for pair in model.read_pairs("apart.csv"):
        model.separate_rows(*pair)
    wishes = model.add_wishes()
    if not is_revision:
        for literals in wishes.values():
            model.add_bool_or(literals)
        return model
    model.add_bool_or([model.add_same_literal(*(data[:, 0].index_of(row_id) for row_id in ("P067", "P009")))])
    published = data.join(pl.read_csv(directory / "published.csv"), data.columns[0], maintain_order="left")["cluster"]
    model.add(sum(model.literals[np.arange(len(data)), published.to_numpy()]) >= len(data) - 6)
    return model


def model_halves(directory: Path, points: Array) -> DirectModel:
    model = DirectModel(directory, list_names(2))
    data = model.data.with_row_index()
    for rows in data.drop_nulls("fam").group_by("fam").agg("index")["index"]:
        model.add_bool_and([model.add_same_literal(*pair) for pair in itertools.pairwise(rows)])
    for pair in model.read_pairs("apart.csv"):
        model.separate_rows(*pair)
    for value in data["cls"].unique():
        is_member = (data["cls"] == value).to_numpy()
        is_girl = is_member & (data["sex"] == "f").to_numpy()
        model.bound_totals(is_member, is_member.sum() // 2, -(-is_member.sum() // 2))
        for total in model.sum_clusters(is_girl):
            model.costs.append(excess := model.new_int_var(0, len(data), ""))
            model.add(total + excess >= int(is_girl.sum() // 2))
            model.add(total - excess <= int(-(-is_girl.sum() // 2)))
    return model


def model_no_lone_member(directory: Path, points: Array) -> DirectModel:
    model = DirectModel(directory, list_names(3))
    model.bound_totals(1, 3, 3)
    for total in model.sum_clusters(model.data["sex"] == "f"):
        model.add(total != 1)
    model.add_sse(points)
    return model


def model_subject_classes(directory: Path, points: Array) -> DirectModel:
    model = DirectModel(directory, list_names(3))
    model.bound_totals(1, 3, 3)
    model.add_wishes()
    has_no_latin = [model.new_bool_var("") for _ in model.names]
    for total, literal in zip(model.sum_clusters(model.data["lang"] == "latin"), has_no_latin, strict=True):
        model.add(total == 0).only_enforce_if(literal)
    model.add_bool_or(has_no_latin)
    return model


def model_vans(directory: Path, points: Array, are_identical: bool = False) -> DirectModel:
    vans = pl.read_csv(directory / "vans.csv")
    model = DirectModel(directory, vans[:, 0].to_list(), is_k_free=True)
    for name, default in (("kg", 1400), ("m3", 11)):
        capacities = [default] * len(vans) if are_identical else vans[f"max_{name}"]
        totals = model.sum_clusters(1000 * model.data[name])
        for total, capacity, is_used in zip(totals, capacities, model.used_literals, strict=True):
            model.add(total <= round(1000 * capacity) * is_used)
    if not are_identical:
        is_chilled, has_fridge = ((column == "yes").to_numpy() for column in (model.data["chilled"], vans["fridge"]))
        model.add_bool_and([~literal for literal in model.literals[is_chilled][:, ~has_fridge].ravel()])
    model.costs += [_COUNT_COST * is_used for is_used in model.used_literals]
    model.add_sse(points)
    return model


def model_coverage(directory: Path, points: Array) -> DirectModel:
    model = DirectModel(directory, list_names(len(points)), is_k_free=True, max_outliers=1)
    latitudes, longitudes = np.radians(model.data["lat", "lon"].to_numpy()).T
    for a, b in itertools.combinations(range(len(points)), 2):
        cosine = np.sin(latitudes[[a, b]]).prod() + np.cos(latitudes[[a, b]]).prod() * np.cos(
            longitudes[a] - longitudes[b]
        )
        if EARTH_RADIUS_KM * np.arccos(min(cosine, 1)) > 11:
            model.separate_rows(a, b)
    model.costs += [_COUNT_COST * is_used for is_used in model.used_literals]
    model.add_sse(points)
    return model


def model_required_type(directory: Path, points: Array) -> DirectModel:
    model = DirectModel(directory, list_names(len(points)), is_k_free=True)
    types, positions = model.data["t"], model.data["x"]
    for a, b in itertools.combinations(range(len(points)), 2):
        if types[a] == types[b] or abs(positions[a] - positions[b]) > 1:
            model.separate_rows(a, b)
    for size, count in zip(model.sum_clusters(), model.sum_clusters(types == "A"), strict=True):
        model.add(size <= 1 + len(points) * count)
    model.costs += [2 * COORDINATE_SCALE**2 * is_used for is_used in model.used_literals]
    model.add_sse(points)
    return model


# By job: its directory, its program there and its model.
JOBS: dict[str, tuple[str, str, Callable[[Path, Array], DirectModel]]] = {
    "classes": ("classes", "rules.clp", model_classes),
    "classes-revised": ("classes", "rules.clp", partial(model_classes, is_revision=True)),
    "halves": ("halves", "rules.clp", model_halves),
    "no-lone-member": ("no-lone-member", "rules.clp", model_no_lone_member),
    "subject-classes": ("subject-classes", "rules.clp", model_subject_classes),
    "coverage": ("coverage", "rules.clp", model_coverage),
    "required-type": ("required-type", "rules.clp", model_required_type),
    "identical-vans": ("vans", "identical.clp", partial(model_vans, are_identical=True)),
    "vans": ("vans", "rules.clp", model_vans),
}


def compare_job(name: str, options: BenchmarkOptions) -> BenchmarkResult:
    directory_name, file_name, build_model = JOBS[name]
    directory = (options.data_directory.parent / "cases" / "jobs" / directory_name).resolve()
    rules = (directory / file_name).read_text()
    if name == "classes-revised":
        rules = "".join(line for line in rules.splitlines(True) if not line.startswith("for each")) + REVISION
    rules = rules.replace('from "', f'from "{directory}/')
    solve = partial(clp.solve, directory / "data.csv", rules)
    solve(effort=0.05)  # loads the kernels
    start_time = time.process_time()
    result = solve()
    seconds = time.process_time() - start_time
    peer_names = build_model(directory, result.problem.points).find_names(TIME_FACTOR * seconds)
    peer_text, is_passed = "no valid result", True
    if peer_names is not None:
        peer = clp.score(directory / "data.csv", rules, pl.DataFrame({"cluster": peer_names}))
        count_difference = peer.k - result.k if result.cluster_count else 0
        is_passed = peer.evaluation.is_valid and (count_difference, peer.objective) >= (0, result.objective - 1e-9)
        peer_text = f"{peer.objective:.6g} at k = {peer.k}" if peer.evaluation.is_valid else "an invalid model"
    measured = f"objective {result.objective:.6g} at k = {result.k} in {seconds:.1f} CPU seconds; CP-SAT: {peer_text}"
    return BenchmarkResult(name, "valid, and CP-SAT is no better", measured, is_passed)


def benchmark_groups(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    yield from (compare_job(name, options) for name in JOBS if "vans" not in name)


def benchmark_vans(options: BenchmarkOptions) -> Iterator[BenchmarkResult]:
    yield from (compare_job(name, options) for name in JOBS if "vans" in name)


if __name__ == "__main__":
    run_benchmarks(benchmark_groups, benchmark_vans)
