"""Members by cluster, loads against limits, and unmet constraints, for a workbook's sheets and the HTML report."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from clp.evaluation.limits import compute_limit_amounts, compute_limit_excess
from clp.evaluation.literal_counts import compute_count_excess
from clp.numerics.array_types import Int32Array
from clp.problem.limits import Limit
from clp.problem.literal_counts import LiteralCounts
from clp.report.global_loads import LimitLoads, compute_global_loads, mark_named_cluster
from clp.tables.paths import LOADS_SHEET, MEMBERS_SHEET, UNMET_SHEET

if TYPE_CHECKING:
    from clp.results.clustering import Clustering

_MAX_MEMBER_COLUMNS = 1_000  # with more clusters, members are listed one per row
_OUTLIER_NAME = "(outlier)"
_UNMET_COLUMNS = {
    "file": pl.String,
    "line": pl.Int64,
    "constraint": pl.String,
    "row": pl.String,
    "cluster": pl.String,
    "other row": pl.String,
    "other cluster": pl.String,
    "cost": pl.Float64,
}


def build_plan_sheets(clustering: Clustering) -> dict[str, pl.DataFrame]:
    """Return the sheets by name. The loads need a limit, and the unmet constraints a soft one."""
    sheets = {MEMBERS_SHEET: _build_members(clustering)}
    problem = clustering.problem
    quantities = [(limit.statement, limit.subject, compute_limit_loads(clustering, limit)) for limit in problem.limits]
    for constraint in problem.global_constraints:
        quantities += ((constraint.statement, *item) for item in compute_global_loads(clustering, constraint).items())
    if quantities:
        sheets[LOADS_SHEET] = _build_loads(clustering, quantities)
    if problem.has_soft_constraints:
        sheets[UNMET_SHEET] = build_unmet_constraints(clustering)
    return sheets


def group_rows_by_cluster(clustering: Clustering) -> list[Int32Array]:
    """Return the ascending rows of each cluster."""
    rows = np.argsort(clustering.labels, kind="stable").astype(np.int32)[len(clustering.outliers) :]
    return np.split(rows, np.cumsum(clustering.evaluation.sizes)[:-1])


def compute_limit_loads(clustering: Clustering, limit: Limit) -> LimitLoads:
    """Return the amounts of `limit` under `clustering`, with its bounds."""
    labels, k = clustering.labels, clustering.k
    cluster_mask = mark_named_cluster(clustering, limit.cluster)
    lower_bound, upper_bound = map(float, limit.compute_bounds(int(clustering.evaluation.sizes.sum()), k))
    satisfied_mask = compute_limit_excess(replace(limit, cluster=None), labels, k) == 0
    return LimitLoads(compute_limit_amounts(limit, labels, k), lower_bound, upper_bound, cluster_mask, satisfied_mask)


def _get_ids(clustering: Clustering) -> pl.Series:
    return pl.Series(clustering.job.row_ids.to_array()).cast(pl.String)


def _get_cluster_names(clustering: Clustering, rows: Int32Array) -> pl.Series:
    return pl.Series([*clustering.names, _OUTLIER_NAME]).gather(clustering.labels[rows])


def _build_members(clustering: Clustering) -> pl.DataFrame:
    """Return a column of ids per cluster or, for many clusters, a row per id sorted by cluster."""
    ids, rows_by_cluster = _get_ids(clustering), group_rows_by_cluster(clustering)
    if clustering.k > _MAX_MEMBER_COLUMNS:
        rows = np.concatenate(rows_by_cluster)
        return pl.DataFrame({"in cluster": _get_cluster_names(clustering, rows), "member": ids.gather(rows)})
    sizes = clustering.evaluation.sizes
    return pl.DataFrame(
        [
            ids.gather(cluster_rows).extend_constant(None, int(sizes.max()) - len(cluster_rows)).alias(name)
            for name, cluster_rows in zip(clustering.names, rows_by_cluster, strict=True)
        ]
    )


def _build_loads(clustering: Clustering, quantities: list[tuple[int, str, LimitLoads]]) -> pl.DataFrame:
    """Return a row per cluster and (statement, subject, loads) that applies to it, in the order of the clusters."""
    problem = clustering.problem
    frames = []
    for statement, subject, loads in quantities:
        clusters = np.flatnonzero(loads.cluster_mask)
        bounds = loads.lower_bound, loads.upper_bound
        lower_bound, upper_bound = (bound if math.isfinite(bound) else None for bound in bounds)
        frame = pl.DataFrame({"cluster": clusters, "value": loads.amounts[clusters]})
        frames.append(
            frame.select(
                "cluster",
                pl.lit(subject).alias("quantity"),
                "value",
                pl.lit(lower_bound, pl.Float64).alias("minimum"),
                pl.lit(upper_bound, pl.Float64).alias("maximum"),
                pl.Series("satisfied", np.where(loads.satisfied_mask[clusters], "yes", "no"), pl.String),
                pl.lit(str(problem.get_span(statement))).alias("statement"),
            )
        )
    load_frame = pl.concat(frames).sort("cluster", maintain_order=True)
    return load_frame.with_columns(cluster=pl.Series(clustering.names).gather(load_frame["cluster"]))


def build_unmet_constraints(clustering: Clustering) -> pl.DataFrame:
    """Return a row per violated link, label constraint and count, then per statement with other violations."""
    problem, evaluation, ids = clustering.problem, clustering.evaluation, _get_ids(clustering)
    links = problem.links.select_constraints(evaluation.violated_links)
    seeds = problem.label_constraints.select_constraints(evaluation.violated_label_constraints)
    files = pl.Series([statement.file for statement in problem.statements], dtype=pl.String)
    unit = problem.unit or 0.0
    link_columns = {
        "file": files.gather(links.statements),
        "line": links.lines,
        "constraint": np.where(links.is_must_link, "together", "apart").tolist(),
        "row": ids.gather(links.rows[:, 0]),
        "cluster": _get_cluster_names(clustering, links.rows[:, 0]),
        "other row": ids.gather(links.rows[:, 1]),
        "other cluster": _get_cluster_names(clustering, links.rows[:, 1]),
        "cost": unit * links.weights,
    }
    seed_columns = {
        "file": files.gather(seeds.statements),
        "line": seeds.lines,
        "constraint": np.where(seeds.is_positive, "inside", "outside").tolist(),
        "row": ids.gather(seeds.rows),
        "cluster": _get_cluster_names(clustering, seeds.rows),
        "other row": [None] * len(seeds),
        "other cluster": [problem.names[cluster] for cluster in seeds.clusters.tolist()],
        "cost": unit * seeds.weights,
    }
    statement_count = len(problem.statements)
    statements = np.concatenate([links.statements, seeds.statements])
    listed_costs = np.bincount(statements, unit * np.concatenate([links.weights, seeds.weights]), statement_count)
    has_unlisted = evaluation.soft_violation_counts > np.bincount(statements, minlength=statement_count)
    rules = [item for item in problem.global_constraints if isinstance(item, LiteralCounts) and item.subjects.shape[1]]
    rule_frames = [_build_unmet_counts(clustering, rule, ids) for rule in rules if has_unlisted[rule.statement]]
    has_unlisted[[rule.statement for rule in rules]] = False
    statement_rows: list[tuple[Any, ...]] = []
    for index in np.flatnonzero(has_unlisted).tolist():
        statement = problem.statements[index]
        cost = float(evaluation.statement_penalties[index] - listed_costs[index])
        statement_rows.append((statement.span.file, statement.span.line, statement.text, None, None, None, None, cost))
    frames = [pl.DataFrame(columns, _UNMET_COLUMNS) for columns in (link_columns, seed_columns)]
    return pl.concat([*frames, *rule_frames, pl.DataFrame(statement_rows, _UNMET_COLUMNS, orient="row")])


def _build_unmet_counts(clustering: Clustering, rule: LiteralCounts, ids: pl.Series) -> pl.DataFrame:
    """Return a row per violated count of the soft `rule`, with the first two rows that it is about."""
    problem = clustering.problem
    excess = compute_count_excess(rule, clustering.problem_labels, len(problem.names))
    statement, subjects = problem.statements[rule.statement], rule.subjects[excess > 0]
    columns: dict[str, Any] = dict.fromkeys(_UNMET_COLUMNS)
    columns |= {"file": statement.span.file, "line": statement.span.line, "constraint": statement.text}
    for prefix, rows in zip(("", "other "), subjects.T.copy(), strict=False):
        columns |= {f"{prefix}row": ids.gather(rows), f"{prefix}cluster": _get_cluster_names(clustering, rows)}
    return pl.DataFrame(columns | {"cost": (problem.unit or 0.0) * rule.weight * excess[excess > 0]}, _UNMET_COLUMNS)
