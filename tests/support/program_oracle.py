"""A brute-force oracle for tiny programs, written from the manual. It imports nothing from the solvers or evaluator."""

import itertools
import math
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

import clp

OPTIMUM_TOLERANCE = 1e-4


class Labelings:
    """Every labeling of `row_count` rows that uses exactly the first k clusters, for each k in `cluster_counts`.

    Clusters from `name_count` on are numbered by their first row. The label of an outlier is -1.
    With `has_optional_names`, all clusters are named, and a labeling uses any k of them.
    """

    def __init__(self, row_count, cluster_counts, name_count, max_outliers, has_optional_names=False):
        max_k, min_label = max(cluster_counts), -(max_outliers > 0)
        labels = np.indices((max_k - min_label,) * row_count).reshape(row_count, -1).T + min_label
        membership = labels[:, None, :] == np.arange(max_k)[:, None]
        is_used, ks = membership.any(axis=2), labels.max(axis=1) + 1
        first_rows = np.where(is_used, membership.argmax(axis=2), row_count)[:, name_count:]
        mask = (is_used.sum(axis=1) == ks) & np.isin(ks, cluster_counts) & (np.diff(first_rows) >= 0).all(axis=1)
        mask &= ks >= name_count
        if has_optional_names:
            ks = is_used.sum(axis=1)
            mask = np.isin(ks, cluster_counts)
        mask &= (labels < 0).sum(axis=1) <= max_outliers
        self.labels, self.ks, self.is_used = labels[mask], ks[mask], is_used[mask]
        self.membership = membership[mask].astype(np.int64)  # (labelings, clusters, rows)
        self.is_outlier = self.labels < 0
        self.is_same = (self.labels[:, :, None] == self.labels[:, None, :]) & ~self.is_outlier[:, None, :]

    def __len__(self):
        return len(self.labels)


@dataclass
class OracleStatement:
    """One line of a program, with the amount by which each labeling violates it."""

    text: str
    amounts: np.ndarray
    weight: float = math.inf
    takes_weight: bool = True  # else the line is soft by itself, and `amounts` are its cost
    is_single_fact: bool = True  # a conflict that cites the line means all of it
    is_protecting: bool = True  # a hard link of this line keeps its rows from being outliers
    amounts_by_row: dict = field(default_factory=dict)  # by id, if a conflict cites the line per row


@dataclass
class TinyProgram:
    data: dict
    settings: list
    statements: list
    labelings: Labelings
    names: tuple
    geometric_losses: np.ndarray  # the objective without penalties, negated if it is maximized
    is_maximized: bool = False
    files: dict = field(default_factory=dict)  # the text of each table that the program reads, by name
    count_costs: np.ndarray | None = None  # per labeling, what a count objective minimizes first
    is_k_selected: bool = False  # k comes from a range by a heuristic score, so only the verdict is comparable

    @property
    def text(self):
        lines = [
            statement.text + f" weight {statement.weight}" * (statement.weight < math.inf and statement.takes_weight)
            for statement in self.statements
        ]
        return "\n".join([*lines, *self.settings])

    def run_command(self, command, **options):
        """Call `command`, such as `clp.solve`, on this program and its files in a temporary directory."""
        with tempfile.TemporaryDirectory() as directory:
            for name, text in (self.files | {"rules.clp": self.text}).items():
                Path(directory, name).write_text(text)
            return command(self.data, Path(directory, "rules.clp"), threads=1, **options)

    @cached_property
    def losses(self):
        """The loss of each labeling; infinite if it violates a hard statement."""
        losses = self.geometric_losses.astype(float)
        for statement in self.statements:
            is_violated = statement.amounts > 1e-9
            losses[is_violated] += statement.weight * statement.amounts[is_violated]
        if self.count_costs is not None:
            losses[self.count_costs > self.count_costs[losses < math.inf].min(initial=math.inf)] = math.inf
        return losses

    @property
    def best_loss(self):
        return self.losses.min(initial=math.inf)

    def compute_loss(self, result):
        """Return the loss of the clusters of `result`; infinite if they are infeasible."""
        row_names = [None if label < 0 else result.names[label] for label in result.labels]
        order = list(dict.fromkeys([*self.names, *filter(None, row_names)]))
        labels = [-1 if name is None else order.index(name) for name in row_names]
        return self.losses[(self.labelings.labels == labels).all(axis=1)].min(initial=math.inf)

    def mark_fact_violations(self, fact):
        """Return the labelings that violate `fact`, and whether that is exact rather than for its whole line."""
        labelings, rows = self.labelings, [self.data["id"].index(row_id) for row_id in fact.rows]
        has_outlier = labelings.is_outlier[:, rows].any(axis=1)
        if fact.relation in ("together", "apart"):
            has_outlier &= self.statements[fact.place.line - 1].is_protecting
            first, second = np.array(list(itertools.combinations(rows, 2))).T
            return (labelings.is_same[:, first, second] != (fact.relation == "together")).any(
                axis=1
            ) | has_outlier, True
        if fact.relation in ("inside", "outside"):
            is_inside = labelings.labels[:, rows[0]] == self.names.index(fact.cluster)
            return (is_inside != (fact.relation == "inside")) | has_outlier, True
        if fact.place.line > len(self.statements) or fact.relation == "name":
            return np.zeros(len(labelings), bool), False
        statement = self.statements[fact.place.line - 1]
        if statement.amounts_by_row and fact.rows:
            return statement.amounts_by_row[fact.rows[0]] > 1e-9, True
        return statement.amounts > 1e-9, statement.is_single_fact


def find_conflict_errors(program, conflict):
    """Return what is wrong with `conflict`. A fact is tested for necessity if the oracle has all others exactly."""
    marks = [program.mark_fact_violations(fact) for fact in conflict.facts]
    errors = [] if conflict.minimal else ["conflict not proven minimal"]
    if sum((mask for mask, _ in marks), np.zeros(len(program.labelings), int)).min(initial=1) == 0:
        errors.append("conflict is satisfiable")
    for index in range(len(marks)):
        others = marks[:index] + marks[index + 1 :]
        counts = sum((mask for mask, _ in others), np.zeros(len(program.labelings), int))
        if conflict.minimal and all(is_exact for _, is_exact in others) and counts.all():
            errors.append("conflict not minimal")
    return errors


def find_check_errors(program):
    """Return the disagreements of `clp.check` with brute force."""
    check = program.run_command(clp.check)
    if check.status != ("feasible" if program.best_loss < math.inf else "infeasible"):
        return [f"check says {check.status}"]
    return [error for conflict in check.conflicts for error in find_conflict_errors(program, conflict)]


def find_solve_errors(program, method):
    """Return the disagreements of `clp.solve` with brute force. Only `search` need not prove its result."""
    try:
        result = program.run_command(clp.solve, method=method)
    except clp.Contradiction:
        return [] if program.best_loss == math.inf else [f"{method} says infeasible"]
    except clp.NoSolution:
        return [f"{method} says unknown"]
    loss, sign = program.compute_loss(result), -1 if program.is_maximized else 1
    if loss == math.inf:
        return [f"{method} is invalid"]
    errors = []
    if not math.isclose(sign * result.objective, loss, rel_tol=1e-6, abs_tol=1e-6):
        errors.append(f"{method} reports a wrong objective")
    if program.count_costs is not None and method != "search" and not result.cluster_count.is_proven_optimal:
        errors.append(f"{method} has no proof of the count")
    if program.is_k_selected:
        return errors
    if loss > program.best_loss + OPTIMUM_TOLERANCE * abs(loss) + 1e-6:
        errors.append(f"{method} is not optimal")
    if result.bound is not None and sign * result.bound > program.best_loss + 1e-6:
        errors.append(f"{method} has an invalid bound")
    if method != "search" and (result.bound is None or loss - sign * result.bound > 1e-3 * max(abs(loss), 1)):
        errors.append(f"{method} has no proof")
    return errors
