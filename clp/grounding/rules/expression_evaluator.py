"""Evaluation of expressions, with type checking of their arithmetic."""

from functools import cached_property

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.features.column_values import convert_to_cartesian
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.name_resolution import ResolvedNode
from clp.grounding.rules.string_metrics import STRING_METRICS, StringArray, compute_string_metric
from clp.grounding.rules.terms import (
    DistanceTerm,
    RowMetric,
    StringMetricTerm,
    Term,
    VectorTerm,
    build_arithmetic_term,
    build_constant_term,
    collect_variables,
)
from clp.grounding.rules.values import (
    CellValue,
    ExpressionValue,
    LiteralValue,
    NumericValue,
    RowValue,
    TextValue,
    to_numeric_value,
    to_text_value,
)
from clp.grounding.settings import Settings, list_locations

_DATE_RESULT_KINDS = {
    ("date", "-", "date"): "number",
    ("date", "-", "number"): "date",
    ("date", "+", "number"): "date",
    ("number", "+", "date"): "date",
}


class ExpressionEvaluator:
    """Evaluates resolved value expressions over the table of `builder`."""

    def __init__(self, builder: ProblemBuilder, settings: Settings) -> None:
        self._builder = builder
        self.feature_metric: RowMetric | None = None  # stays None in prediction, where no scaling is fitted
        self._locations = list_locations(settings, builder.table)

    def evaluate_node(self, node: ResolvedNode) -> ExpressionValue:
        """Return the typed value of `node`. Raises `InputError` for operands of the wrong type."""
        if node.kind == "literal":
            return LiteralValue(node.source_range)
        if node.kind == "variable":
            (variable,) = node.variables
            if variable.is_row:
                return RowValue(node.source_range, variable)
            return CellValue(node.source_range, variable, variable.columns, variable.cell_indices)
        if node.kind == "attribute":
            # A relation may extend the variable's domain past the clusters, with values that no rule binds it to.
            (variable,) = node.operands[0].variables
            clusters = np.minimum(np.arange(variable.size), len(node.columns[0].missing_mask) - 1)
            return CellValue(node.source_range, variable, node.columns, clusters)
        if node.kind == "cell":
            (row_node,) = node.operands
            if row_node.variables:
                return CellValue(node.source_range, row_node.variables[0], node.columns)
            rows = self._builder.resolve_row_tokens([row_node.source_range])
            return CellValue(node.source_range, None, node.columns, rows.astype(np.int64))
        if node.kind in ("distance", "km"):
            return NumericValue(node.source_range, self._build_distance_term(node))
        if node.kind in STRING_METRICS:
            return NumericValue(node.source_range, self._build_string_metric_term(node))
        if node.kind == "lower":
            value = to_text_value(self.evaluate_node(node.operands[0]))
            return TextValue(node.source_range, value.variable, value.texts.str.to_lowercase(), value.columns)
        return self._evaluate_arithmetic(node, [self.evaluate_node(operand) for operand in node.operands])

    def get_metric(self, node: ResolvedNode) -> RowMetric:
        """Return the metric of a `distance` or `km` node. Raises `InputError` if it is undefined."""
        span = node.source_range.span
        if node.kind == "distance":
            if self.feature_metric is None:
                raise_input_error("E290", "the rules of a saved model cannot use `distance`", span)
            return self.feature_metric
        if len(self._locations) != 1:
            message = f"`km` requires exactly one `location` feature, got {len(self._locations)}"
            raise_input_error("E252", message, span, help="write `features location(latitude, longitude), ...`")
        return self._geographic_metric

    @cached_property
    def _geographic_metric(self) -> RowMetric:
        (location,) = self._locations
        columns = (self._builder.table.get_column(name, location.span) for name in location.columns)
        return RowMetric("km", convert_to_cartesian(*columns))

    def _build_distance_term(self, node: ResolvedNode) -> Term:
        """Return the term of a `distance` or `km` node, precomputed unless it has two distinct variables."""
        metric = self.get_metric(node)
        variables = collect_variables(node.operands)
        if len(variables) == 2:
            return DistanceTerm(metric, (variables[0], variables[1]))
        all_rows = np.arange(self._builder.table.n_rows)
        endpoints = (
            all_rows if operand.variables else self._builder.resolve_row_tokens([operand.source_range])
            for operand in node.operands
        )
        return VectorTerm(metric.compute_distances(*np.broadcast_arrays(*endpoints)), *variables)

    def _build_string_metric_term(self, node: ResolvedNode) -> Term:
        """Return the term of a string function, precomputed unless it has two distinct variables."""
        first, second = (to_text_value(self.evaluate_node(operand)) for operand in node.operands)
        left, right = StringArray(first.texts), StringArray(second.texts)
        if first.variable and second.variable and first.variable is not second.variable:
            return StringMetricTerm(node.kind, (left, right), (first.variable, second.variable))
        left_indices, right_indices = np.broadcast_arrays(np.arange(len(first.texts)), np.arange(len(second.texts)))
        values = compute_string_metric(node.kind, left, left_indices, right, right_indices)
        return VectorTerm(values, first.variable or second.variable)

    def _evaluate_arithmetic(self, node: ResolvedNode, values: list[ExpressionValue]) -> NumericValue:
        """Return the operator of `node` applied to `values`, its evaluated operands."""
        if node.kind == "-" and len(values) == 1:
            values.insert(0, NumericValue(node.source_range, build_constant_term(0)))
        operands = [to_numeric_value(value, other) for value, other in zip(values, reversed(values), strict=True)]
        operand_kinds = [operand.kind for operand in operands]
        result_kind = "number"
        if "blank" in operand_kinds:
            result_kind = "blank"
        elif "date" in operand_kinds:
            signature = (operand_kinds[0], node.kind, operand_kinds[-1])
            if signature not in _DATE_RESULT_KINDS:
                message = f"`{node.kind}` is not defined for {' and '.join(f'a {kind}' for kind in operand_kinds)}"
                help_text = "subtract two dates, or add or subtract a number of days"
                raise_input_error("E250", message, node.source_range.span, help=help_text)
            result_kind = _DATE_RESULT_KINDS[signature]
        term = build_arithmetic_term(node.kind, *(operand.term for operand in operands))
        return NumericValue(node.source_range, term, result_kind)
