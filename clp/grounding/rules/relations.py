"""Relations as tuples of their variables' values."""

from collections.abc import Sequence

import numpy as np

from clp.dataset.column import Column
from clp.diagnostics.errors import raise_input_error
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.conditions import (
    Disjunction,
    RelationPredicate,
    RelationProvenance,
    build_constant_condition,
    build_filter_condition,
    build_value_mask,
)
from clp.grounding.rules.join_keys import deduplicate_bindings
from clp.grounding.rules.name_resolution import ResolvedNode
from clp.grounding.rules.terms import Bindings, IndexArray, Variable
from clp.grounding.rules.values import CellValue, LiteralValue, evaluate_membership, to_text_value
from clp.numerics.array_types import BoolArray, Int32Array
from clp.syntax.tokens import Token
from clp.tables.column_equality import factorize_columns
lazy from clp.tables.geo.shape_column import find_shape_column


def assign_domains(variables: Sequence[Variable], n_rows: int) -> None:
    """Set the domain of each of `variables`: the `n_rows` rows, or the distinct cells of its relation columns."""
    for variable in variables:
        if variable.is_row:
            variable.size = n_rows
            continue
        columns = variable.columns
        variable.codes = [columns[0].codes] if len(columns) == 1 else factorize_columns(columns)
        codes: Int32Array = np.concatenate(variable.codes)
        variable.size = int(codes.max(initial=-1)) + 1
        variable.cell_indices = np.full(variable.size, len(codes))
        np.minimum.at(variable.cell_indices, codes[codes >= 0], np.flatnonzero(codes >= 0))


def build_relation_condition(builder: ProblemBuilder, node: ResolvedNode, is_positive: bool) -> Disjunction:
    """Return the condition of the `relation` node, negated unless `is_positive`.

    A missing cell of the relation matches only the argument `_`.
    """
    tuple_mask = np.ones(len(node.columns[0].missing_mask), np.bool_)
    values: dict[Variable, IndexArray] = {}
    for argument, column in zip(node.operands, node.columns, strict=True):
        if not argument.variables:
            tuple_mask &= _compute_equality_mask(CellValue(node.source_range, None, [column]), argument.source_range)
            continue
        (variable,) = argument.variables
        if argument.source_range.text == "_":
            continue
        if variable.is_row:
            _validate_header(builder, column)
            codes = builder.resolve_row_column(column, ~column.missing_mask)
        else:
            builder.warn_similar_values(column)
            codes = variable.codes[variable.columns.index(column)]
        tuple_mask &= (codes >= 0) & (values.setdefault(variable, codes) == codes)  # a repeated variable must agree
    return _build_tuple_condition(node, values, tuple_mask, is_positive)


def build_touches_condition(builder: ProblemBuilder, node: ResolvedNode, is_positive: bool) -> Disjunction:
    """Return the condition of the `touches` node, a relation of the rows whose shapes share a point."""
    shapes = find_shape_column(builder.table)
    if shapes is None:
        message = f"`touches` needs shapes, and {builder.table.source} has none"
        help_text = 'use a GeoJSON file, a GeoPackage or a shapefile, or add `relation touches from "FILE"`'
        raise_input_error("E476", message, node.source_range.span, help=help_text)
    tuple_mask = np.ones(len(shapes.touching_pairs), np.bool_)
    values: dict[Variable, IndexArray] = {}
    for argument, rows in zip(node.operands, shapes.touching_pairs.T, strict=True):
        if not argument.variables:
            tuple_mask &= rows == builder.resolve_row_tokens([argument.source_range])[0]
        elif argument.source_range.text != "_":
            tuple_mask &= values.setdefault(argument.variables[0], rows) == rows
    return _build_tuple_condition(node, values, tuple_mask, is_positive)


def _build_tuple_condition(
    node: ResolvedNode, values: dict[Variable, IndexArray], tuple_mask: BoolArray, is_positive: bool
) -> Disjunction:
    """Return the condition that the variables of `node` have the `values` of one of the tuples in `tuple_mask`."""
    tuples = deduplicate_bindings(Bindings(len(tuple_mask), values).select_bindings(np.flatnonzero(tuple_mask)))
    arguments = tuple(
        argument.variables[0] if argument.variables and argument.variables[0] in values else argument.source_range.text
        for argument in node.operands
    )
    provenance = (RelationProvenance(node.name, arguments, is_positive),)
    if len(values) > 1:
        return [(RelationPredicate(tuples, is_positive, provenance),)]
    if values:
        (variable,) = values
        return build_filter_condition(variable, build_value_mask(variable, tuples[variable]) == is_positive, provenance)
    return build_constant_condition(bool(tuples.count) == is_positive)


def _validate_header(builder: ProblemBuilder, column: Column) -> None:
    """Raise `InputError` if the name of a column of row ids is itself an id, as in a file without a header."""
    is_conventional_name = column.name.lower() in ("a", "b", "x", "y")
    if column.origin.has_lines and not is_conventional_name and builder.row_ids.find_rows([column.name])[0] >= 0:
        message = f"the header of {column.origin.name} contains the row id `{column.name}`, so it looks like data"
        help_text = "add a header line that names the columns, such as `a,b`"
        raise_input_error("E257", message, column.origin.get_span(), help=help_text)


def _compute_equality_mask(cells: CellValue, literal: Token) -> BoolArray:
    """Return where `cells` equal `literal`. An integer is matched as text, because it may be an id."""
    if literal.type == "NUMBER" and literal.value.isdigit():
        return to_text_value(cells).texts.is_in([literal.value, f"{literal.value}.0"]).fill_null(False).to_numpy()
    match_mask, _ = evaluate_membership(cells, [LiteralValue(literal)])
    return match_mask
