"""Base class of the estimators, which translates their parameters and the arguments of `fit` into a `Job`."""

import functools
import itertools
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import Diagnostic, raise_input_error
from clp.diagnostics.formatting import format_count
from clp.estimators.arguments import (
    FitArguments,
    Seeds,
    expand_seed_mapping,
    read_column,
    read_seeds,
    read_target_seeds,
    read_weights,
    resolve_id_pairs,
    validate_seed_keys,
    warn,
)
from clp.features.fit import build_features
from clp.grounding.feature_space import build_row_ids
from clp.grounding.ground_program import ground_program
from clp.grounding.settings import Settings, read_settings
from clp.numerics.array_types import Int32Array, Int64Array
from clp.pipeline.inputs import read_inputs
from clp.problem.job import Job
from clp.results.clustering import Result
from clp.runtime.context import count_usable_cores
from clp.runtime.run_options import RunOptions, validate_integer
from clp.runtime.stage_timer import StageTimer
from clp.syntax import nodes
from clp.syntax.nodes import Program
from clp.syntax.parser import parse_source
from clp.syntax.tokens import SourceText
from clp.tables.readers import to_table

_PARAMETER_SOURCE = "<parameters>"
_PAIR_ARRAY_SOURCES = ("<must_link>", "<cannot_link>")
_FRAME_TYPES = (("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table"), ("pyarrow", "RecordBatch"))
_INTEGER_NAME = re.compile(r"0|-?[1-9][0-9]{0,17}")


class BaseConstrainedClustering(ClusterMixin, BaseEstimator):
    """Input validation, grounding and fitted attributes that both estimators share."""

    n_clusters: int | None
    rules: str | Path | None
    size_min: int | None
    size_max: int | None
    link_weight: float | None
    _default_cluster_count: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state without `result_` and `tree_`, which hold the training data."""
        return {name: value for name, value in super().__getstate__().items() if name not in ("result_", "tree_")}

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> Any:
        """Fit and return `labels_`. Unlike scikit-learn's method, this passes `y` to `fit`, as it may hold seeds."""
        return self.fit(X, y, **arguments).labels_

    def _validate_table(self, X: Any, reset: bool) -> Table:
        """Convert `X` to a table. Frames keep text and dates; other inputs get scikit-learn's numeric validation."""
        if any(isinstance(X, getattr(sys.modules.get(library), name, ())) for library, name in _FRAME_TYPES):
            return to_table(validate_data(self, X, reset=reset, skip_check_array=True))
        float_dtypes = [np.float64, np.float32]
        return to_table(
            validate_data(self, X, reset=reset, accept_sparse=True, dtype=float_dtypes, ensure_all_finite=False)
        )

    def _build_job(
        self, X: Any, arguments: FitArguments, timer: StageTimer, cut_statement: str = ""
    ) -> tuple[Job, Seeds | None]:
        """Return the grounded job and its seeds. `cut_statement` is a `clusters` line replacing `n_clusters`."""
        rules = "" if self.rules is None else self.rules
        program, table = read_inputs(self._validate_table(X, reset=True), rules, timer)
        k = None if self.n_clusters is None else validate_integer("n_clusters", self.n_clusters, 1)
        with timer.time_stage("compile"):
            program = _append_statements(program, [cut_statement, *self._format_parameter_statements()])
            settings = read_settings(program)
            lines = []
            columns = []
            ids = None
            if arguments.row_ids is not None:
                ids = RowIds.from_column(read_column("row_ids", arguments.row_ids, table.n_rows))
            if seeds := _resolve_seeds(X, arguments, table, settings, ids):
                lines.append(f"seeds from `{seeds.column.name}`")
                columns.append(seeds.column)
            if arguments.sample_weight is not None:
                columns.append(read_weights(arguments.sample_weight, table.n_rows))
                lines.append(f"rows weighted by `{columns[-1].name}`")
            if settings.scale is None and settings.distance_file is None:
                lines.append("scale none")
            program = _append_statements(program, lines)
            has_named_clusters = any(
                isinstance(statement, nodes.SeedNode | nodes.SeedColumnNode | nodes.SeedTableNode | nodes.LabelRuleNode)
                for statement in program.statements
            )
            if k is None and "clusters" not in settings.source_ranges and not has_named_clusters:
                k = self._default_cluster_count
            if k is not None and k > table.n_rows:
                raise_input_error(
                    "E770", f"n_samples={table.n_rows} is fewer than n_clusters={k}", help="no cluster may be empty"
                )
            links = {"must_link": arguments.must_link, "cannot_link": arguments.cannot_link}
            pair_indices = {}
            for name, pairs in links.items():
                if ids is not None and pairs is not None:
                    links[name], pair_indices[f"<{name}>"] = resolve_id_pairs(name, pairs, ids)
            # As in scikit-learn, every numeric column is a feature.
            feature_builder = functools.partial(build_features, infer_roles=False)
            job = ground_program(program, table.attach_columns(columns), k=k, feature_builder=feature_builder, **links)
            job = _restore_pair_numbers(job, pair_indices)
        if self.link_weight is not None:
            job = _apply_link_weight(job, validate_positive_number("link_weight", self.link_weight))
        return job, seeds

    def _format_parameter_statements(self) -> list[str]:
        limits = (("size_min", ">=", self.size_min), ("size_max", "<=", self.size_max))
        return [f"size {sign} {validate_integer(name, size, 0)}" for name, sign, size in limits if size is not None]

    def _encode_labels(self, indices: Int32Array) -> Any:
        """Return the value in `labels_` for each cluster index. An outlier's index, -1, is unchanged."""
        if self.classes_.dtype == object or np.array_equal(self.classes_, np.arange(self.n_clusters_)):
            return indices
        return np.append(self.classes_, -1)[indices]

    def _store_result(self, result: Result, seeds: Seeds | None, timer: StageTimer) -> None:
        """Set the fitted attributes from `result` and emit its warnings."""
        self.result_ = replace(result, seconds=timer.seconds)
        self.n_clusters_ = result.k
        self.status_ = result.status
        self.classes_ = _build_classes(result, seeds)
        self.labels_ = self._encode_labels(result.labels)
        self.cluster_names_ = np.array(result.names, dtype=object)
        for warning in result.warnings:
            warn(warning)
        if missing_count := sum(feature.missing_count for feature in result.job.features.fitted_features):
            warn(Diagnostic("W771", f"{format_count(missing_count, 'missing cell')} imputed with the column mean"))


def build_run_options(random_state: Any, n_jobs: int | None, time_limit: float | None) -> RunOptions:
    """Convert scikit-learn parameters to `RunOptions`. A negative `n_jobs` is relative to all cores, as in joblib."""
    seed = random_state if isinstance(random_state, Integral) else check_random_state(random_state).randint(2**31 - 1)
    threads = max(1, count_usable_cores() + 1 + int(n_jobs)) if isinstance(n_jobs, Integral) and n_jobs < 0 else n_jobs
    return RunOptions.from_arguments(int(seed), threads, time_limit, None, None)


def validate_positive_number(name: str, value: Any) -> float:
    """Return `value` as a float. Raise E503 for parameter `name` unless it is positive and finite."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise_input_error("E503", f"{name} must be a positive number, not {value!r}")
    return float(value)


def _append_statements(program: Program, lines: list[str]) -> Program:
    return replace(program, statements=(*program.statements, *(_parse_statement(line) for line in lines if line)))


@functools.lru_cache(64)
def _parse_statement(line: str) -> Any:
    return parse_source(SourceText(_PARAMETER_SOURCE, line, Path()))[0]


def _resolve_seeds(
    X: Any, arguments: FitArguments, table: Table, settings: Settings, ids: RowIds | None
) -> Seeds | None:
    """Return the seeds in `seeds`, or else those in `y`. A mapping's keys are `ids`, the table's ids, or positions."""
    values = arguments.seeds
    if values is None:
        return None if arguments.y is None else read_target_seeds(arguments.y, table.n_rows)
    if isinstance(values, Mapping):
        row_ids = ids or replace(build_row_ids(table, settings), first_number=0)
        if row_ids.ids is None:
            validate_seed_keys(values, X)
        values = expand_seed_mapping(values, row_ids, skip_unknown=ids is not None)
    return read_seeds("seeds", values, table.n_rows)


def _build_classes(result: Result, seeds: Seeds | None) -> Any:
    """Return each cluster's class: an integer array if the classes are integers, and else an object array.

    Beside integer classes, a cluster that a rule names with text takes the smallest unused integer.
    """
    classes = seeds.classes if seeds else {}
    integers = {name: int(name) for name in result.names if _INTEGER_NAME.fullmatch(name)}
    if classes:
        are_integers = all(isinstance(value, Real) and name in integers for name, value in classes.items())
    else:
        are_integers = not result.problem.names or any(name in integers for name in result.problem.names)
    if not are_integers or -1 in integers.values():
        return np.array([classes.get(name, name) for name in result.names], dtype=object)
    unused = (value for value in itertools.count() if str(value) not in integers)
    return np.array([integers[name] if name in integers else next(unused) for name in result.names], dtype=np.int64)


def _restore_pair_numbers(job: Job, pair_indices: Mapping[str, Int64Array]) -> Job:
    """Make messages number each link by its index in the caller's array, which includes the skipped pairs."""
    if not pair_indices:
        return job
    links = job.problem.links
    lines = links.lines.copy()
    for index, statement in enumerate(job.problem.statements):
        if statement.table_file is not None and statement.table_file in pair_indices:
            is_selected = links.statements == index
            lines[is_selected] = pair_indices[statement.table_file][lines[is_selected] - 1] + 1
    return replace(job, problem=replace(job.problem, links=replace(links, lines=lines)))


def _apply_link_weight(job: Job, weight: float) -> Job:
    """Return `job` with `weight` on every link from the `must_link` and `cannot_link` arrays."""
    problem = job.problem
    is_from_array = np.array(
        [statement.table_file in _PAIR_ARRAY_SOURCES for statement in problem.statements], np.bool_
    )
    if not is_from_array.any():
        return job
    if problem.objective in ("diameter", "split"):
        raise_input_error(
            "E233", f"the objective `{problem.objective}` takes no soft constraints", help="omit link_weight"
        )
    links = replace(
        problem.links, weights=np.where(is_from_array[problem.links.statements], weight, problem.links.weights)
    )
    # A soft link from a row to itself has a constant cost.
    links = links.select_constraints(links.is_hard | (links.rows[:, 0] != links.rows[:, 1]))
    statements = tuple(
        replace(statement, weight=weight) if statement.table_file in _PAIR_ARRAY_SOURCES else statement
        for statement in problem.statements
    )
    return replace(job, problem=replace(problem, links=links, statements=statements))
