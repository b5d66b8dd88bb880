"""Name resolution for rules. Each call of a definition is expanded inline with fresh variables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count, suggest_close_match
from clp.grounding.cluster_table import get_cluster_table, get_name_column
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules import size_limits
from clp.grounding.rules.conditions import COMPARISONS
from clp.grounding.rules.string_metrics import STRING_METRICS
from clp.grounding.rules.terms import Variable
from clp.syntax import nodes
from clp.syntax.nodes import CallNode, ExpressionNode, OperationNode, get_source_range
from clp.syntax.tokens import Token, format_code, format_identifier, quote_string
from clp.tables.format_inheritance import inherit_formats
from clp.tables.keys import mask_key_markers, mask_relation_markers

_USAGE_BY_PREDICATE = {
    "missing": "missing(column(x))",
    "contains": 'contains(column(x), "text")',
    "touches": "touches(x, y)",
}
_USAGE_BY_FUNCTION = {
    "abs": "abs(number)",
    "lower": "lower(column(x))",
    "distance": "distance(x, y)",
    "km": "km(x, y)",
    **{name: f"{name}(column(x), column(y))" for name in STRING_METRICS},
}
_BOOLEAN_LITERALS = {"true": True, "false": False}


@dataclass(frozen=True, slots=True, eq=False)
class ResolvedNode:
    """An expression with its names resolved. `kind` is an operator, a built-in function, or one of:

    - `literal`: the token `source_range`;
    - `variable`: `variables[0]`;
    - `cell`: `columns[0]` at the row `operands[0]`;
    - `attribute`: `columns[0]` of the cluster table at the cluster `operands[0]`;
    - `flag`: the Boolean cell `operands[0]` as a condition;
    - `relation`: the relation `name`, with one of `columns` for each of `operands`;
    - `same`, `different`, `label`: a condition on the clusters of the rows among `operands`;
    - `some`: `operands[0]`, existentially quantified over `variables`.
    """

    kind: str
    source_range: Token
    operands: tuple[ResolvedNode, ...] = ()
    variables: tuple[Variable, ...] = ()
    columns: tuple[Column, ...] = ()
    name: str = ""

    def iterate_nodes(self) -> Iterator[ResolvedNode]:
        """Yield this node and its descendants in preorder."""
        yield self
        for operand in self.operands:
            yield from operand.iterate_nodes()

    def find_cluster_condition(self) -> ResolvedNode | None:
        """Return the first node that reads the clustering, if any."""
        return next((node for node in self.iterate_nodes() if node.kind in nodes.CLUSTER_CONDITIONS), None)


@dataclass(eq=False)
class _Scope:
    """The names of one rule, or of one expansion of a definition."""

    is_negated: bool  # whether the scope is under an odd number of `not`s
    node_of_name: dict[str, ResolvedNode]
    local_nodes: list[ResolvedNode] = field(default_factory=list)  # the variables that this scope introduces
    expansion_stack: tuple[str, ...] = ()  # the definitions being expanded, outermost first


class NameResolver:
    """Resolves names against the columns of `builder.table` and the definitions and relations among `statements`."""

    def __init__(self, builder: ProblemBuilder, statements: Sequence[nodes.StatementNode]) -> None:
        self._table = builder.table
        self._row_ids = builder.row_ids
        self._builder = builder
        self._cluster_variables: set[Variable] = set()
        self._declarations: dict[str, nodes.DefinitionNode | nodes.RelationNode] = {}
        self._relations: dict[str, Table] = {}
        self._used_definitions: set[str] = set()
        self._is_scope_negated: dict[Variable, bool] = {}  # of the scope that introduces each variable
        self._positive_variables: set[Variable] = set()  # those with an occurrence not negated within their scope
        self._node_count = 0
        for statement in statements:
            if isinstance(statement, nodes.DefinitionNode | nodes.RelationNode):
                name = statement.name
                first_declaration = self._declarations.setdefault(name.key, statement)
                if first_declaration is not statement:
                    message = f"`{name.value}` is defined twice"
                    notes = [f"it is first defined at {first_declaration.source_range.span}"]
                    help_text = "rename one, or combine the two conditions with `or`"
                    raise_input_error("E240", message, name.span, notes=notes, help=help_text)
            if isinstance(statement, nodes.RelationNode):
                relation = builder.read_table(statement.file).add_missing_markers(builder.table.missing_markers)
                self._relations[statement.name.key] = inherit_formats(relation, builder.table)

    @property
    def relations(self) -> list[Table]:
        return list(self._relations.values())

    def resolve_rule(
        self, head: Sequence[Token], body: ExpressionNode, cluster: Token | None = None
    ) -> tuple[tuple[Variable, ...], ResolvedNode]:
        """Return the variables of `head` and the resolved `body`. A row id in `head` becomes a variable equal to it.

        `cluster` names a further variable, which ranges over the clusters and is returned last.
        """
        variables = tuple(Variable(token.value, is_row=True) for token in head)
        scope = _Scope(False, {})
        equalities = []
        for token, variable in zip(head, variables, strict=True):
            node = ResolvedNode("variable", token, (), (variable,))
            if token.is_name:
                scope.node_of_name[token.key] = node
            else:
                equalities.append(ResolvedNode("=", token, (node, ResolvedNode("literal", token))))
        if cluster is not None:
            table = get_cluster_table(
                self._builder, cluster, f"; to name one cluster, quote it: {quote_string(cluster.value)}"
            )
            variables += (Variable(cluster.value, columns=[get_name_column(table)]),)
            self._cluster_variables.add(variables[-1])
            scope.node_of_name[cluster.key] = ResolvedNode("variable", cluster, (), variables[-1:])
        self._node_count = 0
        condition = self._resolve_scoped_body(body, scope, 0)
        return variables, ResolvedNode("and", condition.source_range, (*equalities, condition))

    def resolve_aggregate(
        self, aggregate: nodes.AggregateNode
    ) -> tuple[Variable, ResolvedNode | None, ResolvedNode | None]:
        """Return the row variable, the value and the condition of a limit's `aggregate`; None where absent."""
        row_variable = Variable(aggregate.row.value, is_row=True)
        row_node = ResolvedNode("variable", aggregate.row, (), (row_variable,))
        self._node_count = 0
        value_scope = _Scope(False, {aggregate.row.key: row_node})
        value = None if aggregate.value is None else self._resolve_value(aggregate.value, value_scope, False, 0)
        self._validate_variables(value_scope)
        body_scope = _Scope(False, {aggregate.row.key: row_node})
        body = None if aggregate.body is None else self._resolve_scoped_body(aggregate.body, body_scope, 0)
        return row_variable, value, body

    def iterate_unused_definitions(self) -> Iterator[nodes.DefinitionNode]:
        """Yield each definition that has not been expanded by the time it is reached."""
        for key, declaration in self._declarations.items():
            if isinstance(declaration, nodes.DefinitionNode) and key not in self._used_definitions:
                yield declaration

    def _resolve_scoped_body(self, body: ExpressionNode, scope: _Scope, depth: int) -> ResolvedNode:
        """Return `body`, existentially quantified over the variables that it introduces in `scope`."""
        condition = self._resolve_condition(body, scope, scope.is_negated, depth)
        self._validate_variables(scope)
        local_variables = tuple(node.variables[0] for node in scope.local_nodes)
        return ResolvedNode("some", condition.source_range, (condition,), local_variables)

    def _validate_variables(self, scope: _Scope) -> None:
        """Raise `InputError` for a local variable of `scope` that has no domain or occurs only under `not`."""
        for node in scope.local_nodes:
            (variable,) = node.variables
            name = node.source_range.value
            span = node.source_range.span
            if not (variable.is_row or variable.columns):
                message = f"the variable `{name}` is unbound: it is not an argument of a column or a relation"
                raise_input_error("E241", message, span, help=self._suggest_variable_replacement(name, scope))
            if variable not in self._positive_variables:
                message = f"the variable `{name}` appears only under `not`"
                help_text = "to state that no value exists, `define` a condition that one does, and negate that"
                raise_input_error("E242", message, span, help=help_text)

    def _suggest_variable_replacement(self, name: str, scope: _Scope) -> str:
        """Return help text for the unbound variable `name`, which was probably meant as a column or a string."""
        if self._table.find_column_name(name):
            row_names = (
                node.source_range.text
                for node in scope.node_of_name.values()
                if node.variables and node not in scope.local_nodes
            )
            call = f"{format_identifier(name)}({next(row_names, 'x')})"
            return f"for the column, write {format_code(call)}"
        row_name, _, column_name = name.partition(".")
        if column_name and self._table.find_column_name(column_name):
            return f"for a column of a row, write `{column_name}({row_name})`"
        return f"for text, write {quote_string(name)}"

    def _resolve_condition(
        self, expression: ExpressionNode, scope: _Scope, is_negated: bool, depth: int
    ) -> ResolvedNode:
        """Resolve `expression` in Boolean context; `is_negated` is whether it is under an odd number of `not`s."""
        self._count_node(depth)
        source_range = get_source_range(expression)
        if isinstance(expression, OperationNode) and expression.operator in ("and", "or", "not"):
            is_negated ^= expression.operator == "not"
            operands = tuple(
                self._resolve_condition(operand, scope, is_negated, depth + 1) for operand in expression.operands
            )
            return ResolvedNode(expression.operator, source_range, operands)
        if isinstance(expression, OperationNode) and expression.operator in (*COMPARISONS, "in"):
            return self._resolve_comparison(expression, scope, is_negated, depth)
        if isinstance(expression, CallNode):
            key = expression.name.key
            declaration = self._declarations.get(key)
            if isinstance(declaration, nodes.DefinitionNode):
                return self._expand_definition(declaration, expression, scope, is_negated, depth)
            if declaration is not None:
                return self._resolve_relation(expression, scope, is_negated)
            if key in nodes.CLUSTER_CONDITIONS and not self._is_cell(expression):
                return self._resolve_cluster_condition(expression, scope, is_negated)
            if key in _USAGE_BY_PREDICATE and not self._is_cell(expression):
                _validate_argument_count(expression, _USAGE_BY_PREDICATE[key])
                if key == "touches":
                    rows = tuple(self._resolve_row(operand, scope, is_negated) for operand in expression.operands)
                    return ResolvedNode(key, source_range, rows, name=key)
                operands = self._resolve_values(expression.operands, scope, is_negated, depth)
                if key == "missing":
                    operands = tuple(self._mask_markers(operand, False) for operand in operands)
                return ResolvedNode(key, source_range, operands)
        return ResolvedNode("flag", source_range, (self._resolve_value(expression, scope, is_negated, depth + 1),))

    def _resolve_cluster_condition(self, call: CallNode, scope: _Scope, is_negated: bool) -> ResolvedNode:
        """Resolve `same`, `different` or `label`."""
        key = call.name.key
        if len(call.operands) == 1 and key == "label":  # more likely a misspelled column than a missing argument
            self._raise_name_error(call)
        _validate_argument_count(call, 'label(x, "name")' if key == "label" else f"{key}(x, y)")
        resolve_second = self._resolve_argument if key == "label" else self._resolve_row
        first = self._resolve_row(call.operands[0], scope, is_negated)
        second = resolve_second(call.operands[1], scope, is_negated)
        if key == "label" and second.variables:
            token = second.source_range
            message = f"`{token.value}` is a variable, but `label` in a condition needs the name of a cluster"
            help_text = f"quote it: {quote_string(token.value)}; to compare two rows, write `same(x, y)`"
            raise_input_error("E249", message, token.span, help=help_text)
        return ResolvedNode(key, call.source_range, (first, second))

    def _resolve_comparison(
        self, comparison: OperationNode, scope: _Scope, is_negated: bool, depth: int
    ) -> ResolvedNode:
        """Resolve a comparison or `in`. A comparison with `true` or `false` becomes a `flag` node."""
        source_range = get_source_range(comparison)
        operator = comparison.operator
        left, right = comparison.operands[:2]
        if operator in ("=", "!=") and isinstance(right, Token) and right.text.lower() in _BOOLEAN_LITERALS:
            flag = ResolvedNode("flag", source_range, (self._resolve_value(left, scope, is_negated, depth + 1),))
            is_positive = _BOOLEAN_LITERALS[right.key] == (operator == "=")
            return flag if is_positive else ResolvedNode("not", source_range, (flag,))
        operands = self._resolve_values(comparison.operands, scope, is_negated, depth)
        if operator in ("=", "!=", "in") and all(operand.kind != "literal" for operand in operands):
            can_name_rows = any(operand.kind == "variable" for operand in operands)
            operands = tuple(self._mask_markers(operand, can_name_rows) for operand in operands)
        return ResolvedNode(operator, source_range, operands)

    def _mask_markers(self, node: ResolvedNode, can_name_rows: bool) -> ResolvedNode:
        """Return `node` with markers such as `NA` missing, if it is a cell; `can_name_rows` exempts the row ids."""
        if node.kind == "lower":
            return replace(node, operands=(self._mask_markers(node.operands[0], can_name_rows),))
        if node.kind != "cell":
            return node
        if can_name_rows:
            column = mask_relation_markers(node.columns[0], self._table.missing_markers, self._row_ids)
        else:
            column = mask_key_markers(node.columns[0], self._table.missing_markers)
        return replace(node, columns=(column,))

    def _resolve_values(
        self, expressions: Sequence[ExpressionNode], scope: _Scope, is_negated: bool, depth: int
    ) -> tuple[ResolvedNode, ...]:
        return tuple(self._resolve_value(expression, scope, is_negated, depth + 1) for expression in expressions)

    def _resolve_value(self, expression: ExpressionNode, scope: _Scope, is_negated: bool, depth: int) -> ResolvedNode:
        """Resolve `expression` in value context. Raises `InputError` if it is a condition."""
        if isinstance(expression, Token):
            return self._resolve_argument(expression, scope, is_negated)
        self._count_node(depth)
        source_range = get_source_range(expression)
        if isinstance(expression, OperationNode):
            if expression.operator not in ("+", "-", "*", "/"):
                raise_input_error("E243", "expected a value, got a condition", source_range.span)
            operands = self._resolve_values(expression.operands, scope, is_negated, depth)
            return ResolvedNode(expression.operator, source_range, operands)
        name = expression.name
        if attribute := self._resolve_attribute(expression, scope):
            return attribute
        if name.key in _USAGE_BY_FUNCTION and not self._is_cell(expression):
            _validate_argument_count(expression, _USAGE_BY_FUNCTION[name.key])
            if name.key in ("distance", "km"):
                operands = tuple(self._resolve_row(operand, scope, is_negated) for operand in expression.operands)
            else:
                operands = self._resolve_values(expression.operands, scope, is_negated, depth)
            if name.key in STRING_METRICS and all(operand.kind != "literal" for operand in operands):
                operands = tuple(self._mask_markers(operand, False) for operand in operands)
            return ResolvedNode(name.key, source_range, operands)
        if self._table.find_column_name(name.value, name.span) is None:
            self._raise_name_error(expression)
        _validate_argument_count(expression, f"{name.text}(x)", 1)
        row_node = self._resolve_row(expression.operands[0], scope, is_negated)
        return ResolvedNode("cell", source_range, (row_node,), columns=(self._table.get_column(name.value, name.span),))

    def _resolve_attribute(self, call: CallNode, scope: _Scope) -> ResolvedNode | None:
        """Return the attribute that `call` reads, or None unless its one argument is a variable over clusters."""
        argument = call.operands[0]
        node = scope.node_of_name.get(argument.key) if isinstance(argument, Token) and argument.is_name else None
        if node is None or len(call.operands) > 1 or self._cluster_variables.isdisjoint(node.variables):
            return None
        table = get_cluster_table(self._builder, call.name)
        if call.name.key in _USAGE_BY_FUNCTION and table.find_column_name(call.name.value) is None:
            return None
        column = table.get_column(call.name.value, call.name.span)
        return ResolvedNode("attribute", call.source_range, (node,), columns=(column,))

    def _is_cell(self, call: CallNode) -> bool:
        """Return whether `call` reads a column, which shadows a built-in function of the same name."""
        return (
            len(call.operands) == 1
            and isinstance(call.operands[0], Token)
            and bool(self._table.find_column_name(call.name.value))
        )

    def _raise_name_error(self, call: CallNode) -> NoReturn:
        """Raise `InputError` for a `call` in value context that names neither a column nor a function."""
        name = call.name
        if name.key in self._declarations or name.key in _USAGE_BY_PREDICATE or nodes.is_cluster_condition(call, ()):
            raise_input_error("E243", f"expected a value, but `{name.value}` is a condition", call.source_range.span)
        declared_names = [declaration.name.value for declaration in self._declarations.values()]
        valid_names = [*_USAGE_BY_FUNCTION, *_USAGE_BY_PREDICATE, *declared_names, *self._table.names]
        help_text = suggest_close_match(name.value, valid_names)
        if help_text is None and len(call.operands) == 1:
            self._table.resolve_column_name(name.value, name.span)  # raises the error for an unknown column
        relation_statement = format_code(f'relation {name.text} from "FILE"')
        message = f"there is no column, function, relation or defined condition called `{name.value}`"
        raise_input_error("E244", message, name.span, help=help_text or f"for a table, add {relation_statement}")

    def _resolve_row(self, expression: ExpressionNode, scope: _Scope, is_negated: bool) -> ResolvedNode:
        node = self._resolve_argument(expression, scope, is_negated)
        if not self._cluster_variables.isdisjoint(node.variables):
            message = f"`{node.source_range.value}` ranges over clusters, but a row is needed here"
            raise_input_error("E287", message, node.source_range.span)
        for variable in node.variables:
            variable.is_row = True
        return node

    def _resolve_argument(
        self, expression: ExpressionNode, scope: _Scope, is_negated: bool, is_occurrence: bool = True
    ) -> ResolvedNode:
        """Resolve a literal or a variable. An unknown name or `_` introduces a variable in `scope`.

        `is_occurrence` is false for an argument of a definition, whose body determines how the variable occurs.
        """
        if not isinstance(expression, Token):
            raise_input_error("E243", "expected a variable, a number or a quoted string", expression.source_range.span)
        if not expression.is_name:
            return ResolvedNode("literal", expression)
        node = scope.node_of_name.get(expression.key)
        if node is None or expression.text == "_":
            node = ResolvedNode("variable", expression, (), (Variable(expression.value),))
            scope.node_of_name[expression.key] = node
            scope.local_nodes.append(node)
            self._is_scope_negated[node.variables[0]] = scope.is_negated
        if is_occurrence:
            self._positive_variables.update(
                variable for variable in node.variables if self._is_scope_negated.get(variable) == is_negated
            )
        return ResolvedNode("variable", expression, (), node.variables) if node.variables else node

    def _resolve_relation(self, call: CallNode, scope: _Scope, is_negated: bool) -> ResolvedNode:
        """Resolve a `call` of a relation, and add each column to the domain of the variable at its index."""
        table = self._relations[call.name.key]
        names = list(table.names)
        if len(call.operands) != len(names):
            names = [name for name in names if name not in table.index_names]
        _validate_argument_count(call, f"{call.name.text}({', '.join(map(format_identifier, names))})", len(names))
        arguments = tuple(self._resolve_argument(operand, scope, is_negated) for operand in call.operands)
        columns = []
        for argument, name in zip(arguments, names, strict=True):
            column = table.get_column(name)
            if argument.variables and argument.source_range.text != "_":
                column = mask_relation_markers(column, table.missing_markers, self._row_ids)
            columns.append(column)
            for variable in argument.variables:
                if column not in variable.columns:
                    variable.columns.append(column)
        return ResolvedNode("relation", call.source_range, arguments, columns=tuple(columns), name=call.name.text)

    def _expand_definition(
        self, definition: nodes.DefinitionNode, call: CallNode, scope: _Scope, is_negated: bool, depth: int
    ) -> ResolvedNode:
        """Return the body of `definition`, resolved with its parameters bound to the arguments of `call`."""
        key = call.name.key
        parameters = definition.parameters
        if key in scope.expansion_stack:
            cycle = [*scope.expansion_stack[scope.expansion_stack.index(key) :], key]
            message = f"`{call.name.value}` is defined in terms of itself"
            notes = [" uses ".join(f"`{self._declarations[name].name.value}`" for name in cycle)]
            help_text = "`same` is already transitive: rows linked to the same row are in the same cluster"
            raise_input_error("E245", message, call.source_range.span, notes=notes, help=help_text)
        if len({parameter.key for parameter in parameters}) < len(parameters):
            message = f"the definition of `{definition.name.value}` has a duplicate parameter"
            raise_input_error("E240", message, parameters[0].extend_to(parameters[-1]).span)
        usage = f"{call.name.text}({', '.join(parameter.text for parameter in parameters)})"
        _validate_argument_count(call, usage, len(parameters))
        self._used_definitions.add(key)
        node_of_name = {
            parameter.key: self._resolve_argument(operand, scope, is_negated, is_occurrence=False)
            for parameter, operand in zip(parameters, call.operands, strict=True)
        }
        inner_scope = _Scope(is_negated, node_of_name, [], (*scope.expansion_stack, key))
        return self._resolve_scoped_body(definition.body, inner_scope, depth + 2)

    def _count_node(self, depth: int) -> None:
        """Count one node at `depth`. Raises `RuleSizeError` if the expanded expression is too large or too deep."""
        self._node_count += 1
        if self._node_count > size_limits.MAX_EXPRESSION_NODES:
            raise size_limits.RuleSizeError("nodes", self._node_count, size_limits.MAX_EXPRESSION_NODES)
        if depth > size_limits.MAX_EXPANSION_DEPTH:
            raise size_limits.RuleSizeError("depth", depth, size_limits.MAX_EXPANSION_DEPTH)


def _validate_argument_count(call: CallNode, usage: str, expected_count: int | None = None) -> None:
    """Raise `InputError` unless `call` has `expected_count` arguments, by default as many as the example `usage`."""
    expected_count = expected_count or usage.count(",") + 1
    if len(call.operands) != expected_count:
        message = f"`{call.name.value}` takes {format_count(expected_count, 'argument')}, not {len(call.operands)}"
        raise_input_error("E246", message, call.source_range.span, help=f"write {format_code(usage)}")
