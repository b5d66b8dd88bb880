"""Hard limits on integer and decimal columns up to 1e15, against brute force in exact fractions.

Each limit is set at an achievable amount, or one unit in the last decimal place beside it.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import clp

# Per variant: the method and the settings. Linkages and `clusters any` get only upper limits on non-negative sums.
VARIANTS = {
    "auto": ("auto", "clusters 2"),
    "search": ("search", "clusters 2"),
    "cpsat": ("cpsat", "clusters 3"),
    "outliers": ("exact", "clusters 2\noutliers 1"),
    "medoids": ("exact", "clusters 2\nminimize medoids"),
    "diameter": ("exact", "clusters 2\nminimize diameter"),
    "ward": ("ward", "clusters 3"),
    "any": ("exact", "clusters any within 60"),
    "any search": ("search", "clusters any within 60"),
}
FAULTS = ("limit exceeded", "feasible rejected", "infeasible not proven", "false optimal", "wrong check", "wrong score")
ROW_COUNT = 6


@dataclass(frozen=True)
class Instance:
    positions: list[int]
    values: list[Fraction]
    places: int
    kind: str
    operator: str
    bound: Fraction

    def measure_cluster(self, rows: Sequence[int]) -> Fraction:
        if self.kind in ("sum", "mean"):
            return Fraction(sum(self.values[row] for row in rows), len(rows) if self.kind == "mean" else 1)
        count = sum(self.kind == "size" or self.values[row] >= self.values[0] for row in rows)
        return Fraction(count, len(rows) if self.kind == "share" else 1)

    def is_valid(self, clusters: list[list[int]]) -> bool:
        signs = {(amount > self.bound) - (amount < self.bound) for amount in map(self.measure_cluster, clusters)}
        return signs <= {"<=": {-1, 0}, ">=": {0, 1}, "=": {0}}[self.operator]

    def compute_objective(self, variant: str, clusters: list[list[int]]) -> Fraction:
        groups = [[self.positions[row] for row in rows] for rows in clusters]
        if variant == "diameter":
            return Fraction(max(max(group) - min(group) for group in groups))
        if variant == "medoids":
            return Fraction(sum(min(sum(abs(x - medoid) for x in group) for medoid in group) for group in groups))
        sse = sum(sum(x * x for x in group) - Fraction(sum(group) ** 2, len(group)) for group in groups)
        return Fraction(sse + len(groups) * 60**2 // 2 * variant.startswith("any"))

    def format_limit(self) -> str:
        subject = {"sum": "sum(v)", "mean": "mean(v)", "size": "size"}.get(self.kind, f"{self.kind}(x if high(x))")
        return f"{subject} {self.operator} {self.bound:.{self.places + 1}f}"

    def format_table(self) -> str:
        lines = (
            f"{position},{value:.{self.places}f},{int(value >= self.values[0])},{row + 1}\n"
            for row, (position, value) in enumerate(zip(self.positions, self.values, strict=True))
        )
        return "p,v,high,w\n" + "".join(lines)


def split_rows(labels: Sequence[int]) -> list[list[int]]:
    return [[row for row, row_label in enumerate(labels) if row_label == label] for label in sorted(set(labels) - {-1})]


def enumerate_labels(variant: str) -> Iterator[tuple[int, ...]]:
    """Yield each partition of the rows that the variant's settings allow, once."""
    counts = range(1, ROW_COUNT + 1) if variant.startswith("any") else [int(VARIANTS[variant][1].split()[1])]
    first = -1 if variant == "outliers" else 0
    for labels in itertools.product(*(range(first, min(row + 1, counts[-1])) for row in range(ROW_COUNT))):
        order = [label for label in dict.fromkeys(labels) if label >= 0]
        if order == list(range(len(order))) and len(order) in counts and labels.count(-1) <= 1:
            yield labels


def generate_instance(seed: int, variant: str) -> Instance:
    rng = random.Random(f"{variant} {seed}")
    is_upper_limit_only = variant in ("ward", "any", "any search")
    places = rng.choice([0, 0, 1, 2, 6])
    magnitude = 10 ** rng.choice([0, 3, 8, 12, 15, 15])
    unit = Fraction(1, 10**places)
    max_units = magnitude * 10**places + 9 * (magnitude == 1)
    has_near_ties = rng.random() < 0.6
    signs = [1] if is_upper_limit_only or rng.random() < 0.6 else [1, 1, -1]
    values = [
        rng.choice(signs) * unit * (max_units - rng.randrange(8) if has_near_ties else rng.randrange(max_units))
        for _ in range(ROW_COUNT)
    ]
    kind = "sum" if is_upper_limit_only else rng.choice(["sum"] * 6 + ["mean"] * 3 + ["share", "count", "size"])
    operator = "<=" if is_upper_limit_only else rng.choice(["<=", "<=", "<=", ">=", ">=", "="])
    positions = rng.sample(range(100), ROW_COUNT)
    unbounded_instance = Instance(positions, values, places, kind, operator, Fraction(0))
    extreme = min if operator == ">=" else max
    amounts = sorted(
        extreme(map(unbounded_instance.measure_cluster, split_rows(labels))) for labels in enumerate_labels(variant)
    )
    amount = amounts[0 if operator != ">=" else -1] if rng.random() < 0.5 else rng.choice(amounts)
    if kind in ("count", "size"):
        unit = Fraction(1)
    elif kind != "sum":
        unit /= 10
    bound = (math.floor(amount / unit) + rng.choice([-1, 0, 0, 1])) * unit
    if kind in ("count", "size", "share"):
        bound = min(max(bound, Fraction(0)), Fraction(1 if kind == "share" else ROW_COUNT))
    return Instance(positions, values, places, kind, operator, bound)


def run_instance(seed: int, variant: str, directory: Path) -> list[str]:
    """Solve, check and score one instance. Return its status, followed by each of `FAULTS` that occurred."""
    instance = generate_instance(seed, variant)
    method, settings = VARIANTS[variant]
    data = directory / "data.csv"
    data.write_text(instance.format_table())
    rules = f"{settings}\nfeatures p\nscale none\n{instance.format_limit()}\n"
    partitions = {labels: split_rows(labels) for labels in enumerate_labels(variant)}
    valid = {labels: clusters for labels, clusters in partitions.items() if instance.is_valid(clusters)}
    faults = []
    if clp.check(data, rules).status != ("feasible" if valid else "infeasible"):
        faults.append("wrong check")
    scored = [*itertools.islice(valid, 1), *itertools.islice((key for key in partitions if key not in valid), 1)]
    if any((clp.score(data, rules, list(labels)).status == "feasible") != (labels in valid) for labels in scored):
        faults.append("wrong score")
    try:
        result = clp.solve(data, rules, method=method)
    except clp.Contradiction:
        return ["infeasible", *faults, *["feasible rejected"] * bool(valid)]
    except clp.NoSolution:
        return ["unknown", *faults, "feasible rejected" if valid else "infeasible not proven"]
    clusters = split_rows(result.labels.tolist())
    if not instance.is_valid(clusters):
        faults.append("limit exceeded")
    elif result.status == "optimal":
        optimum = min(instance.compute_objective(variant, other) for other in valid.values())
        faults += ["false optimal"] * (instance.compute_objective(variant, clusters) > optimum * Fraction(10001, 10000))
    return [result.status, *faults]
