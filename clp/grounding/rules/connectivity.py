"""Grounding of `connected by` to a list of edges."""

from collections.abc import Iterator

from clp.diagnostics.errors import raise_input_error
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.name_resolution import NameResolver, ResolvedNode
from clp.grounding.rules.terms import Variable
from clp.grounding.weights import parse_weight
from clp.numerics.array_types import Int32Array
from clp.problem.connectivity import Connectivity
from clp.syntax import nodes
from clp.syntax.tokens import Token


def resolve_edge_condition(
    resolver: NameResolver, node: nodes.ConnectivityNode
) -> tuple[tuple[Variable, ...], ResolvedNode]:
    """Return the variables `x` and `y` of `node`, and its resolved condition. Raises `InputError`."""
    token_of_name = {token.key: token for token in _iterate_names(node.body)}
    if missing_names := [name for name in "xy" if name not in token_of_name]:
        message = f"the condition of `connected by` does not mention `{missing_names[0]}`"
        help_text = "`x` and `y` are the two rows of an edge, as in `connected by adjacent(x, y)`"
        raise_input_error("E293", message, nodes.get_source_range(node.body).span, help=help_text)
    variables, body = resolver.resolve_rule((token_of_name["x"], token_of_name["y"]), node.body)
    if condition := body.find_cluster_condition():
        message = f"the condition of `connected by` cannot use `{condition.kind}`"
        notes = ["the graph is fixed before the rows are clustered"]
        raise_input_error("E293", message, condition.source_range.span, notes=notes)
    return variables, body


def add_connectivity(builder: ProblemBuilder, node: nodes.ConnectivityNode, edges: Int32Array) -> None:
    """Add the constraint of `node`, whose condition the pairs of rows `edges` satisfy."""
    weight = parse_weight(node.weight_clause)
    statement = builder.add_statement("global", node.source_range, weight)
    if not len(edges) and builder.table.n_rows > 1:
        builder.add_warning("W260", "this rule matches nothing", node.source_range.span)
    if weight:
        builder.global_constraints.append(Connectivity(statement=statement, weight=weight, edges=edges))


def _iterate_names(expression: nodes.ExpressionNode) -> Iterator[Token]:
    if not isinstance(expression, Token):
        for operand in expression.operands:
            yield from _iterate_names(operand)
    elif expression.is_name:
        yield expression
