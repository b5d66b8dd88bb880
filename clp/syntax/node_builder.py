"""Construction of syntax nodes. On reducing a grammar rule, Lark calls the `NodeBuilder` method of that name."""

from collections.abc import Callable, Sequence
from typing import Any

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import suggest_close_match
from clp.syntax import nodes
from clp.syntax.cluster_rule_builder import build_alternatives, build_for_each, build_label_head, build_link_head
from clp.syntax.limit_builder import build_clause, build_limit, build_measure
from clp.syntax.nodes import MAX_NESTING_DEPTH, ExpressionNode, get_source_range
from clp.syntax.tokens import Token, format_code, format_identifier, quote_string

RuleChildren = list[Any]

_FEATURE_FORMS = {
    "category": "category(column)",
    "location": "location(latitude, longitude)",
    "log": "log(column)",
    "tags": "tags(column)",
    "text": "text(column)",
}
_ORDINAL_FORMS = ("ordinal", "order", "ordered", "rank", "factor")


def _create_setting_builder(name: nodes.SettingName) -> Callable[[Any, RuleChildren], nodes.SettingNode]:
    def build_setting(_builder: Any, children: RuleChildren) -> nodes.SettingNode:
        values, source_range = children
        return nodes.SettingNode(name, (values,) if isinstance(values, Token) else values, source_range)

    return build_setting


def _compute_depth(operands: Sequence[ExpressionNode], source_range: Token) -> int:
    depth = 1 + max(0 if isinstance(operand, Token) else operand.depth for operand in operands)
    if depth > MAX_NESTING_DEPTH:
        raise_input_error(
            "E105",
            f"this is nested more than {MAX_NESTING_DEPTH} deep",
            source_range.span,
            help="compute it in a column of the data",
        )
    return depth


def _build_operation(
    operator: str, operands: Sequence[ExpressionNode], first: ExpressionNode, last: ExpressionNode
) -> nodes.OperationNode:
    source_range = get_source_range(first).extend_to(get_source_range(last))
    return nodes.OperationNode(operator, tuple(operands), source_range, _compute_depth(operands, source_range))


def _validate_literals(terms: tuple[Token, ...], noun: str = "row", help_suffix: str = "") -> tuple[Token, ...]:
    """Return `terms`. Raises E106 if one is a variable instead of the name of a `noun`."""
    for term in terms:
        if term.type == "NAME":
            message = f"`{term.value}` is a variable, but a {noun} is needed here"
            raise_input_error(
                "E106", message, term.span, help=f"to name a {noun}, quote it: {quote_string(term.value)}{help_suffix}"
            )
    return terms


class NodeBuilder:
    clusters = _create_setting_builder("clusters")
    centers = _create_setting_builder("centers")
    id = _create_setting_builder("id")
    rows_from = _create_setting_builder("rows from")
    missing = _create_setting_builder("missing")
    ignore = _create_setting_builder("ignore")
    scale = _create_setting_builder("scale")
    distance = _create_setting_builder("distance")
    objective = _create_setting_builder("objective")
    unit = _create_setting_builder("unit")
    outliers = _create_setting_builder("outliers")
    row_weights = _create_setting_builder("rows weighted by")
    limit, clause, measure = map(staticmethod, (build_limit, build_clause, build_measure))
    for_each, alternatives = map(staticmethod, (build_for_each, build_alternatives))
    link_head, label_head = map(staticmethod, (build_link_head, build_label_head))
    bounds = balance = tuple
    start = terms = literals = names = options = arguments = per_pair = skip = apart_weight = tuple

    def __getattr__(self, rule_name: str) -> Any:
        """Return the method `build_RULE`. Lark looks up each callback by the name of its grammar rule."""
        return object.__getattribute__(self, f"build_{rule_name}")

    def build_cluster_range(self, children: RuleChildren) -> nodes.SettingNode:
        return nodes.SettingNode("clusters", tuple(children[:-1]), children[-1])

    clusters_within = build_cluster_range

    def build_maximized_objective(self, children: RuleChildren) -> nodes.SettingNode:
        return nodes.SettingNode("objective", tuple(children[:-1]), children[-1])

    def build_count_objective(self, children: RuleChildren) -> nodes.SettingNode:
        return nodes.SettingNode("cluster count", tuple(filter(None, children[:-1])), children[-1])

    def build_attribute(self, children: RuleChildren) -> Token:
        (name,) = children
        return Token("BACKTICKED" if name.text.startswith("`") else "NAME", name.start, name.end, name.source)

    def build_percentage(self, children: RuleChildren) -> Token:
        return children[0].extend_to(children[1], "PERCENTAGE")

    def build_fraction(self, children: RuleChildren) -> Token:
        """Return a NUMBER token for a percentage, so that `50%` has the value 0.5."""
        return children[0].extend_to(children[1], "NUMBER")

    def build_distances_from(self, children: RuleChildren) -> nodes.SettingNode:
        file, symmetric, statement = children
        return nodes.SettingNode("distances from", (file,) if symmetric is None else (file, symmetric), statement)

    def build_order(self, children: RuleChildren) -> nodes.OrderNode:
        column, levels, statement = children
        return nodes.OrderNode(column, None if isinstance(levels, Token) else levels, statement)

    def build_features(self, children: RuleChildren) -> nodes.FeatureListNode:
        return nodes.FeatureListNode(tuple(children[:-1]), children[-1])

    def build_description(self, children: RuleChildren) -> nodes.DescriptionNode:
        return nodes.DescriptionNode(tuple(children[:-1]), children[-1])

    def build_feature(self, children: RuleChildren) -> nodes.FeatureItemNode:
        name, columns, multiplier = children
        if columns is None:
            return nodes.FeatureItemNode(None, (name,), multiplier)
        usage = _FEATURE_FORMS.get(name.key)
        if usage is None:
            forms = ", ".join(f"`{form}`" for form in _FEATURE_FORMS.values())
            help_text = suggest_close_match(name.value, _FEATURE_FORMS) or f"a feature is a column, or one of {forms}"
            if name.key in _ORDINAL_FORMS:
                levels = ", ".join(token.text for token in columns[1:] if not token.is_name) or '"low", "high"'
                column = format_identifier(columns[0].value)
                order = format_code(f"order {column}: {levels}")
                help_text = f"list {format_code(column)} as the feature, and add the line {order}"
            raise_input_error("E107", f"`{name.value}(...)` is not a kind of feature", name.span, help=help_text)
        for argument in columns:
            if not argument.is_name:
                help_text = f"write the name without quotes: {format_code(format_identifier(argument.value))}"
                message = f"`{name.value}` takes column names, got {argument.text}"
                raise_input_error(
                    "E107", message, argument.span, help=help_text if argument.type == "STRING" else f"write `{usage}`"
                )
        if name.key == "text":
            if len(columns) > 1 and columns[-1].key in ("words", "chars"):
                return nodes.FeatureItemNode(name, columns[:-1], multiplier, columns[-1].key == "chars")
            return nodes.FeatureItemNode(name, columns, multiplier)
        if len(columns) > usage.count(",") + 1:  # `location` also takes one column, of shapes
            raise_input_error(
                "E107", f"`{name.value}` has the wrong number of columns", name.span, help=f"write `{usage}`"
            )
        return nodes.FeatureItemNode(name, columns, multiplier)

    def build_include(self, children: RuleChildren) -> nodes.IncludeNode:
        return nodes.IncludeNode(*children)

    def build_link(self, children: RuleChildren) -> nodes.LinkNode | nodes.PairRuleNode:
        keyword, terms, body, weight_clause, source_range = children
        is_must_link = keyword.type == "TOGETHER"
        if body is None:
            if len(terms) < 2:
                raise_input_error("E108", "a link needs two or more rows", terms[0].span)
            return nodes.LinkNode(
                is_must_link,
                _validate_literals(terms, help_suffix="; for a rule, add `if` and a condition"),
                weight_clause,
                source_range,
            )
        if len(terms) != 2 or (terms[0].is_name and terms[1].is_name and terms[0].key == terms[1].key):
            span = terms[0].extend_to(terms[-1]).span
            raise_input_error(
                "E108", "a rule is about two different rows", span, help=f"write `{keyword.text}(x, y) if ...`"
            )
        return nodes.PairRuleNode(is_must_link, terms, body, weight_clause, source_range)

    def build_link_table(self, children: RuleChildren) -> nodes.LinkTableNode:
        keyword, file, weight_clause, skip, source_range = children
        is_must_link = None if keyword.type == "LINKS" else keyword.type == "TOGETHER"
        return nodes.LinkTableNode(is_must_link, file, weight_clause, source_range, skip is not None)

    def build_previous(self, children: RuleChildren) -> nodes.PreviousNode:
        return nodes.PreviousNode(*children)

    def build_moves(self, children: RuleChildren) -> nodes.MovesNode:
        return nodes.MovesNode(*children)

    def build_extent(self, children: RuleChildren) -> nodes.ExtentNode:
        keyword, comparator, bound, unit, weight_clause, source_range = children
        return nodes.ExtentNode(keyword, comparator, bound, unit is not None, weight_clause, source_range)

    def build_connectivity(self, children: RuleChildren) -> nodes.ConnectivityNode:
        return nodes.ConnectivityNode(*children)

    def build_score_table(self, children: RuleChildren) -> nodes.ScoreTableNode:
        file, apart_weight, skip, source_range = children
        weight_clause = apart_weight and nodes.WeightNode(apart_weight[1], apart_weight[2], False)
        return nodes.ScoreTableNode(file, weight_clause, skip is not None, source_range)

    def build_seed(self, children: RuleChildren) -> nodes.SeedNode:
        name, rows, weight_clause, source_range = children
        return nodes.SeedNode(name, True, _validate_literals(rows), weight_clause, source_range)

    def build_seed_table(self, children: RuleChildren) -> nodes.SeedTableNode:
        return nodes.SeedTableNode(*children)

    def build_seed_column(self, children: RuleChildren) -> nodes.SeedColumnNode:
        return nodes.SeedColumnNode(*children)

    def build_label(self, children: RuleChildren) -> nodes.SeedNode | nodes.LabelRuleNode:
        negation, row, name, body, weight_clause, source_range = children
        if body is None or name.key == row.key:
            _validate_literals((name,), "cluster")
        if body is None:
            rows = _validate_literals((row,), help_suffix="; for a rule, add `if` and a condition")
            return nodes.SeedNode(name, negation is None, rows, weight_clause, source_range)
        return nodes.LabelRuleNode(name, negation is None, (row,), body, weight_clause, source_range)

    def build_relation(self, children: RuleChildren) -> nodes.RelationNode:
        return nodes.RelationNode(*children)

    def build_define(self, children: RuleChildren) -> nodes.DefinitionNode:
        return nodes.DefinitionNode(*children)

    def build_strength(self, children: RuleChildren) -> nodes.WeightNode:
        return nodes.WeightNode(children[0], children[1] if len(children) == 3 else None, children[-1] is not None)

    def build_required(self, children: RuleChildren) -> nodes.WeightNode:
        return nodes.WeightNode(children[0], None, False)

    def build_negative(self, children: RuleChildren) -> Token:
        return children[0].extend_to(children[1], "NUMBER")

    def build_disjunction(self, children: RuleChildren) -> nodes.OperationNode:
        return _build_operation("or", children, children[0], children[-1])

    def build_conjunction(self, children: RuleChildren) -> nodes.OperationNode:
        return _build_operation("and", children, children[0], children[-1])

    def build_prefix(self, children: RuleChildren) -> ExpressionNode:
        operator, operand = children
        is_number = isinstance(operand, Token) and operand.type == "NUMBER"
        if operator.type == "MINUS" and is_number and operator.end == operand.start and operand.text[0] != "-":
            return self.build_negative(children)
        return _build_operation(operator.key, [operand], operator, operand)

    def build_infix(self, children: RuleChildren) -> nodes.OperationNode:
        left, operator, right = children
        return _build_operation("=" if operator.text == "==" else operator.text, [left, right], left, right)

    def build_comparison(self, children: RuleChildren) -> nodes.OperationNode:
        comparisons = [self.build_infix(children[index : index + 3]) for index in range(0, len(children) - 1, 2)]
        return comparisons[0] if len(comparisons) == 1 else self.build_conjunction(comparisons)

    def build_membership(self, children: RuleChildren) -> nodes.OperationNode:
        value, negation, options, close = children
        membership = _build_operation("in", [value, *options], value, close)
        return membership if negation is None else _build_operation("not", [membership], value, close)

    def build_call(self, children: RuleChildren) -> nodes.CallNode:
        name, *operands, close = children
        source_range = name.extend_to(close)
        return nodes.CallNode(name, tuple(operands), source_range, _compute_depth(operands, source_range))
