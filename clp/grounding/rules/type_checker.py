"""Type checking: from a resolved rule to a disjunction of predicates, with single-row conditions precomputed."""

from collections.abc import Sequence

import numpy as np
lazy import polars as pl

from clp.diagnostics.errors import raise_input_error
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.conditions import (
    COMPARISONS,
    CellProvenance,
    ClusterPredicate,
    ComparisonPredicate,
    Disjunction,
    DistanceProvenance,
    KeyPredicate,
    NotExistsPredicate,
    Provenance,
    build_conjunction,
    build_constant_condition,
    build_filter_condition,
    build_value_mask,
    merge_disjunctions,
)
from clp.grounding.rules.exact_values import rank_large_numbers
from clp.grounding.rules.expression_evaluator import ExpressionEvaluator
from clp.grounding.rules.join import find_matching_values, simplify_conjunction
from clp.grounding.rules.join_keys import KeyPair
from clp.grounding.rules.literals import validate_literal_case, validate_percent_scale
from clp.grounding.rules.name_resolution import ResolvedNode
from clp.grounding.rules.ordering import convert_to_ranks, find_listed_order, find_rank, validate_text_order
from clp.grounding.rules.relations import assign_domains, build_relation_condition, build_touches_condition
from clp.grounding.rules.terms import IndexArray, Variable, VectorTerm, collect_variables
from clp.grounding.rules.values import (
    CellValue,
    ExpressionValue,
    LiteralValue,
    NumericValue,
    RowValue,
    TextValue,
    build_cell_keys,
    describe_value,
    evaluate_membership,
    is_comparable,
    raise_comparison_error,
    to_numeric_value,
    to_text_value,
)
from clp.grounding.seeds import resolve_cluster_name
from clp.syntax.nodes import CLUSTER_CONDITIONS
from clp.tables.column_codes import factorize_texts, factorize_values

_NEGATED_OPERATORS = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_TRUE_VALUES = ["true", "yes", "t", "y", "1", "1.0"]
_FALSE_VALUES = ["false", "no", "f", "n", "0", "0.0"]


class TypeChecker:
    """Converts the resolved conditions of a rule with the variables `head` to disjunctive normal form."""

    def __init__(self, builder: ProblemBuilder, evaluator: ExpressionEvaluator, head: Sequence[Variable]) -> None:
        self._builder = builder
        self._evaluator = evaluator
        self._head = head
        assign_domains(head, builder.table.n_rows)

    def build_disjunction(self, node: ResolvedNode, is_positive: bool = True) -> Disjunction:
        """Return the condition that `node` is true if `is_positive`, and otherwise that it is false.

        A comparison with a missing value is neither. Raises `InputError` for a type error.
        """
        if node.kind in ("and", "or"):
            combine = build_conjunction if (node.kind == "and") == is_positive else merge_disjunctions
            return combine(self.build_disjunction(operand, is_positive) for operand in node.operands)
        if node.kind == "not":
            return self.build_disjunction(node.operands[0], not is_positive)
        if node.kind == "some":
            assign_domains(node.variables, self._builder.table.n_rows)
            if is_positive or not node.variables:
                return self.build_disjunction(node.operands[0], is_positive)
            return self._build_not_exists(node)
        if node.kind in CLUSTER_CONDITIONS:
            return [(self._build_cluster_predicate(node, is_positive),)]
        if node.kind == "relation":
            return build_relation_condition(self._builder, node, is_positive)
        if node.kind == "touches":
            return build_touches_condition(self._builder, node, is_positive)
        values = [self._evaluator.evaluate_node(operand) for operand in node.operands]
        provenance = self._collect_provenance(node)
        if node.kind in COMPARISONS:
            operator = node.kind if is_positive else _NEGATED_OPERATORS[node.kind]
            is_key_match = operator in ("=", "!=") and not any(isinstance(value, NumericValue) for value in values)
            can_rank = not is_key_match and not find_listed_order(self._builder, values)
            if can_rank and (ranks := rank_large_numbers(self._evaluator, node.operands, values)):
                return _build_numeric_comparison(operator, ranks[0], ranks[1], provenance)
            return self._build_comparison(operator, values[0], values[1], provenance)
        if node.kind == "in":
            literals = [value for value in values[1:] if isinstance(value, LiteralValue)]
            return self._build_membership(values[0], literals, is_positive, provenance)
        if node.kind == "missing":
            return _build_missing_filter(values[0], is_positive, provenance)
        if node.kind == "flag":
            return _build_boolean_filter(values[0], is_positive, provenance)
        return _build_substring_filter(values[0], values[1], is_positive, provenance)

    def _build_cluster_predicate(self, node: ResolvedNode, is_positive: bool) -> ClusterPredicate:
        """Return the predicate of the `same`, `different` or `label` node, negated unless `is_positive`."""
        builder = self._builder
        if builder.is_prediction:
            raise_input_error("E290", f"the rules of a saved model cannot use `{node.kind}`", node.source_range.span)
        endpoints: list[Variable | int] = [
            operand.variables[0] if operand.variables else int(builder.resolve_row_tokens([operand.source_range])[0])
            for operand in node.operands[: 1 if node.kind == "label" else 2]
        ]
        if node.kind == "label":
            endpoints.append(builder.table.n_rows + resolve_cluster_name(builder, node.operands[1].source_range))
        return ClusterPredicate((endpoints[0], endpoints[1]), is_positive == (node.kind != "different"))

    def _build_not_exists(self, node: ResolvedNode) -> Disjunction:
        """Return the condition that no binding of the local variables of the `some` node satisfies its operand."""
        if condition := node.find_cluster_condition():
            message = f"a definition that has `{condition.kind}` and variables of its own cannot be negated"
            help_text = "state it as a count, such as `for each x: count(y if ... and same(x, y)) >= 1`"
            raise_input_error("E248", message, condition.source_range.span, help=help_text)
        disjunction = self.build_disjunction(node.operands[0])
        quantifiers = [descendant for descendant in node.iterate_nodes() if descendant.kind == "some"]
        local_variables = set(collect_variables(quantifiers))
        variables = collect_variables(predicate for conjunction in disjunction for predicate in conjunction)
        free_variables = tuple(variable for variable in variables if variable not in local_variables)
        if len(free_variables) == 1:
            return build_filter_condition(free_variables[0], ~find_matching_values(disjunction, free_variables[0]))
        simplified = [simplify_conjunction(conjunction, free_variables) for conjunction in disjunction]
        satisfiable = [conjunction for conjunction in simplified if conjunction is not None]
        if not free_variables:
            return build_constant_condition(not satisfiable)
        return [(NotExistsPredicate(free_variables, satisfiable),)]

    def _collect_provenance(self, node: ResolvedNode) -> tuple[Provenance, ...]:
        """Return the cells and distances of row variables that `node` reads."""
        provenance: list[Provenance] = []
        for descendant in node.iterate_nodes():
            variables = collect_variables(descendant.operands)
            if descendant.kind == "cell" and variables:
                provenance.append(CellProvenance(descendant.columns[0], variables[0]))
            elif descendant.kind in ("distance", "km") and len(variables) == 2:
                metric = self._evaluator.get_metric(descendant)
                provenance.append(DistanceProvenance(metric, (variables[0], variables[1])))
        return tuple(provenance)

    def _build_comparison(
        self, operator: str, left: ExpressionValue, right: ExpressionValue, provenance: tuple[Provenance, ...]
    ) -> Disjunction:
        """Return the condition `left operator right`, comparing as rows, keys, ranks, text or numbers by type."""
        is_ordering = operator not in ("=", "!=")
        if not is_ordering:
            is_equality = operator == "="
            for value, other in ((left, right), (right, left)):
                if isinstance(other, LiteralValue) and isinstance(value, CellValue | TextValue | RowValue):
                    return self._build_membership(value, [other], is_equality, provenance)
                if isinstance(value, RowValue) and isinstance(other, RowValue | CellValue):
                    return self._build_row_equality(value, other, is_equality, provenance)
            if isinstance(left, CellValue) and isinstance(right, CellValue):
                keys = build_cell_keys(left, right)
                return _build_key_match(left.variable, right.variable, keys, is_equality, provenance)
        for value in (left, right):
            if isinstance(value, RowValue):
                message = f"{describe_value(value)}, which supports only `=` and `!=` with another row"
                help_text = f"compare a column, as in `column({value.source_range.text})`"
                raise_input_error("E250", message, value.source_range.span, help=help_text)
        if is_ordering and (order := find_listed_order(self._builder, [left, right])):
            left_ranks, right_ranks = (convert_to_ranks(self._builder, value, order) for value in (left, right))
            return _build_numeric_comparison(operator, left_ranks, right_ranks, provenance)
        kinds = {left.kind, right.kind}
        if "blank" in kinds:
            return build_constant_condition(False)
        if not self._builder.is_prediction:
            validate_percent_scale(left, right)
            validate_percent_scale(right, left)
            if is_ordering and kinds == {"text"}:
                validate_text_order(self._builder, left, right)
        if kinds == {"text"}:
            return _build_text_comparison(operator, to_text_value(left), to_text_value(right), provenance)
        is_date_and_string = kinds == {"date", "text"} and LiteralValue in (type(left), type(right))
        if not (is_comparable(left, right) or is_date_and_string):
            raise_comparison_error(left, right)
        return _build_numeric_comparison(
            operator, to_numeric_value(left, right), to_numeric_value(right, left), provenance
        )

    def _build_membership(
        self,
        value: ExpressionValue,
        literals: list[LiteralValue],
        is_positive: bool,
        provenance: tuple[Provenance, ...],
    ) -> Disjunction:
        """Return the condition that `value` is one of `literals` if `is_positive`, and otherwise that it is not."""
        if isinstance(value, RowValue):
            rows = self._builder.resolve_row_tokens([literal.source_range for literal in literals])
            return build_filter_condition(value.variable, build_value_mask(value.variable, rows) == is_positive)
        if isinstance(value, CellValue) and (order := find_listed_order(self._builder, [value])):
            ranks = convert_to_ranks(self._builder, value, order).term
            assert isinstance(ranks, VectorTerm)
            match_mask = np.isin(ranks.numbers, [find_rank(literal, order) for literal in literals])
            mask = (match_mask == is_positive) & ~np.isnan(ranks.numbers)
            return build_filter_condition(value.variable, mask, provenance)
        if isinstance(value, CellValue | TextValue):
            match_mask, present_mask = evaluate_membership(value, literals)
            if not self._builder.is_prediction and value.variable and (len(literals) > 1 or not match_mask.any()):
                validate_literal_case(value, literals)
                validate_percent_scale(value, literals[0])
            mask = match_mask if is_positive else present_mask & ~match_mask
            return build_filter_condition(value.variable, mask, provenance)
        operator = "=" if is_positive else "!="
        comparisons = (self._build_comparison(operator, value, literal, provenance) for literal in literals)
        return merge_disjunctions(comparisons) if is_positive else build_conjunction(comparisons)

    def _build_row_equality(
        self, row: RowValue, other: RowValue | CellValue, is_equality: bool, provenance: tuple[Provenance, ...]
    ) -> Disjunction:
        """Return the condition `row = other` or `row != other`. A cell equals the row whose id it contains."""
        if isinstance(other, RowValue) and len(self._head) == 2 and {row.variable, other.variable} == {*self._head}:
            return build_constant_condition(not is_equality)  # the two rows of a pair are always distinct
        row_keys: IndexArray = np.arange(row.variable.size, dtype=np.int32)
        other_keys = row_keys
        if isinstance(other, CellValue):
            other_keys = other.gather_cells([self._builder.row_ids.find_rows(column) for column in other.columns])
            # An unknown id is not missing: it is unequal to every row.
            other_keys = np.where((other_keys < 0) & ~other.missing_mask, len(row_keys), other_keys)
        return _build_key_match(row.variable, other.variable, (row_keys, other_keys), is_equality, provenance)


def _build_missing_filter(value: ExpressionValue, is_positive: bool, provenance: tuple[Provenance, ...]) -> Disjunction:
    if not isinstance(value, CellValue):
        message = "the argument of `missing` must be a column of a row"
        raise_input_error("E250", message, value.source_range.span, help="write `missing(column(x))`")
    return build_filter_condition(value.variable, value.missing_mask == is_positive, provenance)


def _build_boolean_filter(value: ExpressionValue, is_positive: bool, provenance: tuple[Provenance, ...]) -> Disjunction:
    """Return the condition that the Boolean cell `value` equals `is_positive`. Raises `InputError` for other types."""
    texts = to_text_value(value).texts.str.to_lowercase() if isinstance(value, CellValue) else None
    if texts is None or not texts.is_in(_TRUE_VALUES + _FALSE_VALUES).all():
        message = f"`{value.source_range.text}` is not true or false"
        raise_input_error("E243", message, value.source_range.span, help="use it in a comparison, such as `=` or `<`")
    assert isinstance(value, CellValue)
    mask = texts.is_in(_TRUE_VALUES if is_positive else _FALSE_VALUES).fill_null(False).to_numpy()
    return build_filter_condition(value.variable, mask, provenance)


def _build_substring_filter(
    value: ExpressionValue, substring: ExpressionValue, is_positive: bool, provenance: tuple[Provenance, ...]
) -> Disjunction:
    if not isinstance(substring, LiteralValue):
        message = "the second argument of `contains` must be a quoted string"
        raise_input_error("E250", message, substring.source_range.span)
    text_value = to_text_value(value)
    has_substring = text_value.texts.str.contains(substring.source_range.value, literal=True)
    mask = (has_substring == is_positive).fill_null(False).to_numpy()
    return build_filter_condition(text_value.variable, mask, provenance)


def _build_key_match(
    left: Variable | None, right: Variable | None, keys: KeyPair, is_equality: bool, provenance: tuple[Provenance, ...]
) -> Disjunction:
    """Return the comparison of `keys`, precomputed as a filter unless `left` and `right` are distinct variables."""
    if left is not None and right is not None and left is not right:
        return [(KeyPredicate((left, right), keys, is_equality, provenance),)]
    left_keys, right_keys = keys
    mask = ((left_keys == right_keys) == is_equality) & (left_keys >= 0) & (right_keys >= 0)
    return build_filter_condition(left or right, mask, provenance)


def _build_text_comparison(
    operator: str, left: TextValue, right: TextValue, provenance: tuple[Provenance, ...]
) -> Disjunction:
    """Return the condition `left operator right`, in code point order."""
    texts = pl.concat([left.texts, right.texts])
    left_count = len(left.texts)
    if operator in ("=", "!="):
        codes = factorize_texts(texts)
        keys = codes[:left_count], codes[left_count:]
        return _build_key_match(left.variable, right.variable, keys, operator == "=", provenance)
    ranks = texts.rank("dense").cast(pl.Float64).to_numpy()
    left_ranks = NumericValue(left.source_range, VectorTerm(ranks[:left_count], left.variable))
    right_ranks = NumericValue(right.source_range, VectorTerm(ranks[left_count:], right.variable))
    return _build_numeric_comparison(operator, left_ranks, right_ranks, provenance)


def _build_numeric_comparison(
    operator: str, left: NumericValue, right: NumericValue, provenance: tuple[Provenance, ...]
) -> Disjunction:
    """Return the condition `left operator right`, as a filter or a key match where possible."""
    first, second = left.term, right.term
    if isinstance(first, VectorTerm) and isinstance(second, VectorTerm):
        if len(collect_variables([first, second])) < 2:
            mask = COMPARISONS[operator](first.numbers, second.numbers)
            return build_filter_condition(first.variable or second.variable, mask, provenance)
        if operator in ("=", "!="):
            numbers = np.concatenate([first.numbers, second.numbers])
            codes = factorize_values(numbers, np.isnan(numbers))
            keys = codes[: len(first.numbers)], codes[len(first.numbers) :]
            return _build_key_match(first.variable, second.variable, keys, operator == "=", provenance)
    return [(ComparisonPredicate(operator, first, second, provenance),)]
