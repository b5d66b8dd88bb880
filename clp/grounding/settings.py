"""Collection and validation of the setting statements of a program."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast, get_args

from clp.dataset.feature_encoding import FeatureRequest, ScaleMode
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.problem.definition import Objective
from clp.problem.job import MetricLearner
from clp.syntax import nodes
from clp.syntax.tokens import Token

_LIST_SETTINGS = ("missing", "ignore")  # settings whose values accumulate when repeated


@dataclass(frozen=True, slots=True)
class Settings:
    """The validated settings. A field is a `Token` where a later diagnostic needs its source location."""

    k_range: tuple[int, int] | None  # minimum and maximum
    cluster_file: Token | None  # of `clusters from`
    is_count_maximized: bool
    cluster_cost_attribute: Token | None  # of `minimize clusters by`
    distance_threshold: float | None
    outliers: Token | None
    row_weights: Token | None
    id_column: Token | None
    first_row: int
    missing_markers: tuple[str, ...]
    features: tuple[FeatureRequest, ...]
    ignored_columns: tuple[Token, ...]
    scale: ScaleMode | None
    is_cosine: bool  # rows are L2-normalized, by `distance cosine` or `scale l2`
    metric_learner: MetricLearner | None
    distance_file: Token | None
    symmetrize_distances: bool
    objective: Objective
    unit: float | None
    source_ranges: dict[str, Token]  # the statement that gave each setting

    @property
    def fixed_k(self) -> int | None:
        """The number of clusters if the rules specify a single value, else None."""
        minimum, maximum = self.k_range or (0, None)
        return maximum if minimum == maximum else None


def read_settings(program: nodes.Program, table: Table | None = None) -> Settings:
    """Return the settings of `program`. Raises `InputError` for an invalid value or conflicting repetitions.

    `features none` means that there are no features, unless `table` has a column of that name.
    """
    values: dict[str, list[Token]] = defaultdict(list)
    source_ranges: dict[str, Token] = {}
    features: list[FeatureRequest] = []
    for node in program.statements:
        if isinstance(node, nodes.FeatureListNode):
            features += map(build_feature_request, node.items)
            source_ranges.setdefault("features", node.source_range)
        elif isinstance(node, nodes.SettingNode):
            previous_values = values[node.name]
            if (
                previous_values
                and node.name not in _LIST_SETTINGS
                and _normalize_values(previous_values) != _normalize_values(node.values)
            ):
                first_statement = source_ranges[node.name]
                notes = [f"{first_statement.span} says `{first_statement.text}`"]
                message = "this setting already has a different value"
                help_text = "remove one of the two statements"
                raise_input_error("E200", message, node.source_range.span, notes=notes, help=help_text)
            previous_values += node.values if node.name in _LIST_SETTINGS or not previous_values else ()
            source_ranges.setdefault(node.name, node.source_range)
    first_values = {name: tokens[0] for name, tokens in values.items()}
    is_any = "clusters" in first_values and first_values["clusters"].type == "ANY"
    has_table = "clusters" in first_values and first_values["clusters"].type == "STRING"
    if is_any and (count_statement := source_ranges.get("cluster count")):
        message = f"`{count_statement.single_line_text}` cannot be combined with `clusters any`"
        help_text = "remove `clusters any`; `diameter <= D` bounds the distance within a cluster"
        raise_input_error("E286", message, count_statement.span, help=help_text)
    metric = first_values["distance"].key if "distance" in first_values else "euclidean"
    objective = _parse_objective(values["objective"])
    if _is_featureless(program, table) and "distances from" not in first_values:
        _validate_featureless(source_ranges, values["clusters"])
        objective, features, metric = "penalty", [], "euclidean"
    elif is_any and len(values["clusters"]) == 1:
        message = "`clusters any` needs a cost per cluster, or else every row is its own cluster"
        help_text = "write `clusters any within 1.5`, or add `features none` to cluster by the constraints alone"
        raise_input_error("E232", message, source_ranges["clusters"].span, help=help_text)
    return Settings(
        k_range=_parse_cluster_range(values["clusters"])
        if "clusters" in first_values and not (is_any or has_table)
        else None,
        cluster_file=first_values["clusters"] if has_table else None,
        is_count_maximized=any(token.type == "MAXIMIZE" for token in values["cluster count"]),
        cluster_cost_attribute=next((token for token in values["cluster count"] if token.is_name), None),
        distance_threshold=_parse_distance_threshold(values["clusters"][1:]) if is_any else None,
        outliers=first_values.get("outliers"),
        row_weights=first_values.get("rows weighted by"),
        id_column=first_values.get("id"),
        first_row=parse_integer(first_values["rows from"], "the number of the first row", 0)
        if "rows from" in first_values
        else 0,
        missing_markers=tuple(token.value for token in values["missing"]),
        features=tuple(features),
        ignored_columns=tuple(values["ignore"]),
        scale=cast(ScaleMode, first_values["scale"].key) if "scale" in first_values else None,
        is_cosine=metric == "cosine" or any(token.key == "l2" for token in values["scale"]),
        metric_learner=cast(MetricLearner, metric)
        if metric in get_args(MetricLearner) and "distances from" not in first_values
        else None,
        distance_file=first_values.get("distances from"),
        symmetrize_distances=len(values["distances from"]) > 1,
        objective=objective,
        unit=_parse_positive_number(first_values["unit"], "the unit") if "unit" in first_values else None,
        source_ranges=source_ranges,
    )


def list_locations(settings: Settings, table: Table) -> list[FeatureRequest]:
    """Return the `location` features of `settings` or, if there are none, the location of the shapes of `table`."""
    locations = [request for request in settings.features if request.kind == "location"]
    if locations or table.shape_column_name is None:
        return locations
    return [FeatureRequest((table.shape_column_name,), "location")]


def build_feature_request(item: nodes.FeatureItemNode) -> FeatureRequest:
    """Return the request for one item of `features` or `describe by`."""
    columns = tuple(column.value for column in item.columns)
    multiplier = 1.0 if item.multiplier is None else _parse_positive_number(item.multiplier, "a feature's multiplier")
    span = item.columns[0].extend_to(item.columns[-1]).span
    if item.function is None:
        return FeatureRequest(columns, "auto", multiplier, span)
    kind: Any = "chars" if item.uses_char_ngrams else "words" if item.function.key == "text" else item.function.key
    return FeatureRequest(columns, kind, multiplier, span)


def _normalize_values(tokens: Sequence[Token]) -> list[tuple[str, bool]]:
    return [(token.key, token.type == "PERCENTAGE") for token in tokens]


def _parse_cluster_range(bounds: Sequence[Token]) -> tuple[int, int]:
    minimum, maximum = (parse_integer(token, "the number of clusters", 1) for token in (bounds[0], bounds[-1]))
    if minimum > maximum:
        message = f"the range from {minimum} to {maximum} is empty"
        raise_input_error("E271", message, bounds[0].extend_to(bounds[-1]).span, help="write the lower bound first")
    return minimum, maximum


def _parse_objective(tokens: Sequence[Token]) -> Objective:
    """Return the objective for the `tokens` of its statement, which include the keyword `maximize` only."""
    keywords = [token.key for token in tokens] or ["variance"]
    return "diversity" if keywords == ["maximize", "variance"] else cast(Objective, keywords[-1])


def _is_featureless(program: nodes.Program, table: Table | None) -> bool:
    items = [item for node in program.statements if isinstance(node, nodes.FeatureListNode) for item in node.items]
    is_only_none = all(
        item.function is None and item.multiplier is None and item.columns[0].text.lower() == "none" for item in items
    )
    return bool(items) and is_only_none and (table is None or table.find_column_name("none") is None)


def _validate_featureless(source_ranges: dict[str, Token], cluster_tokens: Sequence[Token]) -> None:
    """Raise E232 for a setting that needs features."""
    has_distance_threshold = len(cluster_tokens) > 1 and cluster_tokens[0].type == "ANY"
    for name in ("objective", "distance", *(["clusters"] if has_distance_threshold else [])):
        if statement := source_ranges.get(name):
            notes = [f"{source_ranges['features'].span} says `features none`"]
            help_text = "write `clusters any`" if name == "clusters" else "remove one of the two statements"
            message = f"`{statement.single_line_text}` needs features"
            raise_input_error("E232", message, statement.span, notes=notes, help=help_text)


def _parse_distance_threshold(tokens: Sequence[Token]) -> float:
    """Return the distance after `clusters any within`, or 0 if `tokens` is empty."""
    if not tokens:
        return 0.0
    (token,) = tokens
    distance = _parse_positive_number(token, "the distance")
    if not 1e-100 < distance < 1e100:
        raise_input_error("E201", f"the distance must be between 1e-100 and 1e100, got {token.text}", token.span)
    return distance


def parse_integer(token: Token, description: str, minimum: int) -> int:
    """Return `token` as an integer in [`minimum`, 2**31). `description` names the value in the error."""
    number = float(token.value)
    if not (number.is_integer() and number >= minimum):
        message = f"{description} must be an integer of at least {minimum}, got {token.text}"
        raise_input_error("E201", message, token.span)
    if number >= 2**31:
        raise_input_error("E201", f"{description} must be less than {2**31:,}, got {token.text}", token.span)
    return int(number)


def _parse_positive_number(token: Token, description: str) -> float:
    number = float(token.value)
    if not 0 < number < math.inf:
        raise_input_error("E201", f"{description} must be positive and finite, got {token.text}", token.span)
    return number
