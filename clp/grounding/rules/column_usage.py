"""The use of columns by rules and limits, which determines the default features."""

from collections.abc import Iterator, Sequence

from clp.dataset.column import Column
from clp.grounding.rules.name_resolution import ResolvedNode


def find_excluded_columns(bodies: Sequence[ResolvedNode], limit_nodes: Sequence[ResolvedNode]) -> dict[str, str]:
    """Return the columns to exclude from the default features, each mapped to the reason.

    These occur only in `limit_nodes`, or in comparisons of two rows with `=` or `!=` in the rule `bodies`.
    """
    key_nodes = {_unwrap_lower(operand) for operand in _iterate_equality_operands(bodies)}
    reasons = {cell.columns[0].name: "only in limits" for cell in _iterate_cell_nodes(limit_nodes)}
    for name in dict.fromkeys(cell.columns[0].name for cell in _iterate_cell_nodes(bodies)):
        reasons[name] = "only in limits and comparisons" if name in reasons else "only compared by rules"
    non_key_names = {cell.columns[0].name for cell in _iterate_cell_nodes(bodies) if cell not in key_nodes}
    return {name: reason for name, reason in reasons.items() if name not in non_key_names}


def list_compared_columns(bodies: Sequence[ResolvedNode]) -> list[Column]:
    """Return the columns that the rule `bodies` compare between two rows with `=` or `!=`, without `lower`."""
    operands = _iterate_equality_operands(bodies)
    return list(dict.fromkeys(operand.columns[0] for operand in operands if operand.kind == "cell"))


def _unwrap_lower(node: ResolvedNode) -> ResolvedNode:
    return node.operands[0] if node.kind == "lower" else node


def _iterate_cell_nodes(roots: Sequence[ResolvedNode]) -> Iterator[ResolvedNode]:
    return (node for root in roots for node in root.iterate_nodes() if node.kind == "cell")


def _iterate_equality_operands(bodies: Sequence[ResolvedNode]) -> Iterator[ResolvedNode]:
    """Yield both operands of each `=` and `!=` between two rows."""
    for comparison in (node for body in bodies for node in body.iterate_nodes() if node.kind in ("=", "!=")):
        sides = [_unwrap_lower(operand) for operand in comparison.operands]
        variables = {variable for side in sides for node in (side, *side.operands) for variable in node.variables}
        row_count = sum(variable.is_row for variable in variables)
        if row_count == 2 and all(side.kind in ("cell", "variable") for side in sides):
            yield from comparison.operands
