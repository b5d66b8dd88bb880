"""Serialization of `label` rules into a saved model, and their grounding on new rows.

A rule is saved only if it reads nothing but the cells of the row that it labels. Relations, other rows and
distances belong to the training table, so a rule that uses them is replaced by a comment.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from clp.dataset.row_ids import RowIds
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import replace_control_characters
from clp.grounding.orders import read_orders
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.settings import read_settings
from clp.grounding.weights import parse_weight
from clp.problem.constraints import HARD, LabelConstraints
from clp.syntax import nodes
from clp.syntax.tokens import SourceText, Token
lazy from clp.grounding.rules.compiler import RuleCompiler
lazy from clp.syntax.parser import parse_source

_OMITTED_PREFIX = "# left out: "


def serialize_label_rules(program: nodes.Program) -> str:
    """Return source text for the row-local `label` rules and their dependencies. `program` must be valid."""
    rules = [statement for statement in program.statements if _is_label_rule(statement)]
    if not rules:
        return ""
    declarations = {
        node.name.key: node
        for node in program.statements
        if isinstance(node, nodes.DefinitionNode | nodes.RelationNode)
    }
    definitions: dict[str, str] = {}
    lines = []
    for rule in rules:
        checker = _LocalityChecker(declarations)
        if (
            isinstance(rule, nodes.LabelRuleNode)
            and rule.head[0].is_name
            and not rule.name.is_name
            and checker.is_local(rule.body, {rule.head[0].key: True})
        ):
            definitions |= checker.used_definitions
            lines.append(rule.source_range.text)
        else:
            lines.append(_OMITTED_PREFIX + replace_control_characters(rule.source_range.single_line_text))
    settings = [
        node.source_range.text
        for node in program.statements
        if _is_missing_setting(node) or isinstance(node, nodes.OrderNode)
    ]
    return "".join(f"{line}\n" for line in (*settings, *definitions.values(), *lines))


def list_omitted_label_rules(statements_text: str) -> list[str]:
    """Return the rules that `serialize_label_rules` omitted from `statements_text`."""
    return [
        line.removeprefix(_OMITTED_PREFIX) for line in statements_text.split("\n") if line.startswith(_OMITTED_PREFIX)
    ]


def ground_label_rules(statements_text: str, names: Sequence[str], table: Table) -> LabelConstraints:
    """Ground the output of `serialize_label_rules` on `table`; cluster c is `names[c]`. Opens no file."""
    if not statements_text.strip():
        return LabelConstraints.from_arrays()
    statements: list[nodes.StatementNode] = []
    for statement in parse_source(SourceText("<saved rules>", statements_text, Path())):
        if isinstance(statement, nodes.IncludeNode) or not (
            isinstance(statement, nodes.LabelRuleNode | nodes.DefinitionNode | nodes.OrderNode)
            or _is_missing_setting(statement)
        ):
            message = "a saved model can contain only `label` rules, `define`, `order` and `missing`"
            raise_input_error("E290", message, statement.source_range.span)
        statements.append(statement)
    settings = read_settings(nodes.Program(tuple(statements)))
    builder = ProblemBuilder(table.add_missing_markers(settings.missing_markers), RowIds(table.n_rows), [], [])
    builder.orders = read_orders(statements)
    builder.is_prediction = True
    builder.cluster_of_name.update({name: cluster for cluster, name in enumerate(names)})
    compiler = RuleCompiler(builder, statements, settings)
    for statement in statements:
        # A model lacks the clusters that `minimize clusters` left unused, and no row can be placed in those.
        if isinstance(statement, nodes.LabelRuleNode) and (
            statement.name.value.strip() in names
            or (statement.is_positive and parse_weight(statement.weight_clause) == HARD)
        ):
            compiler.add_rule(statement)
    return LabelConstraints.from_arrays().concatenate_constraints(*builder.label_constraints)


def _is_label_rule(statement: nodes.StatementNode) -> bool:
    """Return whether `statement` has a condition, and `label` in its head."""
    if isinstance(statement, nodes.AlternativesNode):
        return statement.body is not None and any(head.name for head in statement.alternatives)
    return isinstance(statement, nodes.LabelRuleNode)


def _is_missing_setting(statement: nodes.StatementNode) -> bool:
    return isinstance(statement, nodes.SettingNode) and statement.name == "missing"


@dataclass
class _LocalityChecker:
    """Decides whether an expression reads only the labeled row, and collects the definitions that it calls."""

    declarations: Mapping[str, nodes.DefinitionNode | nodes.RelationNode]
    used_definitions: dict[str, str] = field(default_factory=dict)  # source text by name

    def is_local(self, expression: nodes.ExpressionNode, is_row: Mapping[str, bool]) -> bool:
        """`is_row` maps each name in scope to True if it is the labeled row, or False if it is a literal."""
        if isinstance(expression, Token):
            return not expression.is_name or not is_row.get(expression.key, expression.key not in ("true", "false"))
        operands = expression.operands
        if isinstance(expression, nodes.CallNode):
            name = expression.name.key
            tokens = [operand for operand in operands if isinstance(operand, Token)]
            declaration = self.declarations.get(name)
            if isinstance(declaration, nodes.DefinitionNode) and len(tokens) == len(declaration.parameters):
                self.used_definitions[name] = declaration.source_range.text
                inner_scope = {
                    parameter.key: token.is_name and is_row[token.key]
                    for parameter, token in zip(declaration.parameters, tokens, strict=True)
                    if not token.is_name or token.key in is_row
                }
                return self.is_local(declaration.body, inner_scope)
            if nodes.is_cluster_condition(expression, self.declarations):
                return False
            if declaration is not None or (name in ("distance", "km", "touches") and len(operands) == 2):
                return False
            if len(tokens) == len(operands) == 1:
                return is_row.get(tokens[0].key, False) if tokens[0].is_name else name in ("abs", "lower")
        return all(self.is_local(operand, is_row) for operand in operands)
