"""Rejection of features that distributed solving does not support, before any data is read."""

from collections.abc import Iterator
from typing import Any

from clp.diagnostics.errors import raise_input_error
from clp.grounding.settings import read_settings
from clp.syntax import nodes
from clp.syntax.tokens import Token

_HELP_TEXT = "omit it, or solve a sample of the rows in memory, `--save` that, and `clp predict` the others"


def validate_distributed_options(method: str, **options: Any) -> None:
    """Raise E805 if `method` is not the search, or if any of `options` is set."""
    unsupported_flags = [
        f"--{name.replace('_', '-')}" for name, value in options.items() if value is not None and value is not False
    ]
    if method not in ("auto", "search"):
        unsupported_flags.append(f"--method {method}")
    if unsupported_flags:
        raise_input_error(
            "E805",
            f"`{unsupported_flags[0]}` needs all rows in memory, so it cannot be used with `--scheduler`",
            help=_HELP_TEXT,
        )


def validate_distributed_statements(program: nodes.Program, k: int | None) -> None:
    """Raise E806 for the first statement of `program` that needs all rows in memory. `k` overrides `clusters`."""
    for source_range in _iterate_unsupported_ranges(program, k):
        raise_input_error(
            "E806",
            f"`{source_range.single_line_text}` is not supported with `--scheduler`",
            source_range.span,
            help=_HELP_TEXT,
        )


def _iterate_unsupported_ranges(program: nodes.Program, k: int | None) -> Iterator[Token]:
    settings = read_settings(program)
    is_unsupported = {
        "clusters": settings.cluster_file is None and k is None and settings.fixed_k is None,
        "cluster count": True,
        "centers": True,
        "distance": settings.metric_learner is not None,
        "features": settings.objective == "penalty",
        "objective": settings.objective != "variance",
    }
    for name, source_range in settings.source_ranges.items():
        if is_unsupported.get(name):
            yield source_range
    declared_names = {
        node.name.key for node in program.statements if isinstance(node, nodes.DefinitionNode | nodes.RelationNode)
    }
    for statement in program.statements:
        match statement:
            case nodes.SettingNode(name="outliers" | "rows weighted by" | "distances from"):
                yield statement.source_range
            case (
                nodes.PreviousNode()
                | nodes.MovesNode()
                | nodes.ExtentNode()
                | nodes.ConnectivityNode()
                | nodes.ForEachNode()
                | nodes.AlternativesNode()
            ):
                yield statement.source_range
            case nodes.LimitNode() if not statement.is_plain_total_limit:
                yield statement.source_range
            case nodes.DescriptionNode():
                yield statement.source_range
            case nodes.FeatureListNode():
                yield from (
                    item.function for item in statement.items if item.function and item.function.key in ("text", "tags")
                )
            case nodes.PairRuleNode() | nodes.LabelRuleNode() | nodes.DefinitionNode():
                yield from _iterate_unsupported_calls(statement.body, declared_names)


def _iterate_unsupported_calls(expression: nodes.ExpressionNode, declared_names: set[str]) -> Iterator[Token]:
    """Yield each call of `distance`, `same`, `different` or `label` in `expression`."""
    if isinstance(expression, nodes.CallNode):
        is_distance = expression.name.key == "distance" and len(expression.operands) == 2
        if is_distance or nodes.is_cluster_condition(expression, declared_names):
            yield expression.source_range
    if not isinstance(expression, Token):
        for operand in expression.operands:
            yield from _iterate_unsupported_calls(operand, declared_names)
