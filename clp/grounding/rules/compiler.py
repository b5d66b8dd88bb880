"""Compilation of a program's rules: name resolution, type checking, planning and constraint generation."""

from collections.abc import Sequence

import numpy as np

from clp.dataset.feature_encoding import FeatureSpace
from clp.diagnostics.errors import raise_input_error
from clp.grounding.limits import RowValues, parse_bounds
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.cluster_variables import add_cluster_variable_labels
from clp.grounding.rules.column_usage import find_excluded_columns, list_compared_columns
from clp.grounding.rules.conditions import build_constant_condition
from clp.grounding.rules.connectivity import add_connectivity, resolve_edge_condition
from clp.grounding.rules.evidence import EvidenceFormatter
from clp.grounding.rules.exact_values import build_presence_conditions, compute_exact_values, evaluate_numbers
from clp.grounding.rules.expression_evaluator import ExpressionEvaluator
from clp.grounding.rules.implications import build_implication, build_named_alternatives
from clp.grounding.rules.join import find_matching_values
from clp.grounding.rules.name_resolution import NameResolver, ResolvedNode
from clp.grounding.rules.pair_constraints import add_pair_constraints
from clp.grounding.rules.planner import list_matching_pairs, plan_pairs
from clp.grounding.rules.row_counts import RowCount, build_row_counts
from clp.grounding.rules.size_errors import translate_size_errors
from clp.grounding.rules.terms import RowMetric, Variable
from clp.grounding.rules.type_checker import TypeChecker
from clp.grounding.rules.values import describe_value
from clp.grounding.seeds import add_label_constraints, resolve_cluster_name
from clp.grounding.settings import Settings
from clp.grounding.weights import is_per_pair, parse_weight
from clp.numerics.array_types import BoolArray, Float64Array
from clp.problem.constraints import HARD
from clp.problem.job import RuleMatchStats
from clp.problem.literal_counts import LiteralCounts
from clp.syntax import nodes
from clp.syntax.tokens import Token, format_code

RuleNode = nodes.PairRuleNode | nodes.LabelRuleNode


class RuleCompiler:
    """Compiles the rules and limit aggregates among `statements` into the constraints of `builder`.

    The constructor only resolves names, because the columns that rules use determine the default features, which
    `distance` in turn depends on.
    """

    def __init__(self, builder: ProblemBuilder, statements: Sequence[nodes.StatementNode], settings: Settings) -> None:
        self._builder = builder
        self._evaluator = ExpressionEvaluator(builder, settings)
        # All are keyed by the `id` of the statement's node.
        self._aggregates: dict[int, tuple[Variable, ResolvedNode | None, ResolvedNode | None]] = {}
        self._rules: dict[int, tuple[tuple[Variable, ...], ResolvedNode]] = {}
        self._counts: dict[int, tuple[tuple[Variable, ...], ResolvedNode]] = {}
        resolver = NameResolver(builder, statements)
        self.relations = resolver.relations
        for node in statements:
            if isinstance(node, RuleNode | nodes.AlternativesNode) and node.body:
                with translate_size_errors(node.source_range, builder.table):
                    self._rules[id(node)] = resolver.resolve_rule(node.head, node.body, _get_cluster_variable(node))
            elif isinstance(node, nodes.LimitNode) and node.aggregate:
                with translate_size_errors(node.source_range, builder.table):
                    self._aggregates[id(node)] = resolver.resolve_aggregate(node.aggregate)
                _validate_limit_condition(self._aggregates[id(node)][2])
            elif isinstance(node, nodes.ForEachNode):
                with translate_size_errors(node.source_range, builder.table):
                    self._resolve_row_counts(resolver, node)
            elif isinstance(node, nodes.ConnectivityNode):
                with translate_size_errors(node.source_range, builder.table):
                    self._rules[id(node)] = resolve_edge_condition(resolver, node)
        # Unused definitions are resolved only to report their errors, unless a parameter might stand for a cluster.
        for definition in resolver.iterate_unused_definitions() if builder.cluster_table is None else ():
            call = nodes.CallNode(definition.name, definition.parameters, definition.name, 1)
            with translate_size_errors(definition.source_range, builder.table):
                resolver.resolve_rule(definition.parameters, call)
        bodies = [body for _, body in self._rules.values()]
        limit_nodes = [root for _, *roots in self._aggregates.values() for root in roots if root]
        limit_nodes += [body for _, body in self._counts.values()]
        self.excluded_columns = find_excluded_columns(bodies, limit_nodes)
        for column in list_compared_columns([*bodies, *(body for _, body in self._counts.values())]):
            builder.warn_similar_values(column)

    def _resolve_row_counts(self, resolver: NameResolver, node: nodes.ForEachNode) -> None:
        """Resolve the count of `node` under the `id` of `node.count`, and its condition under that of `node`."""
        aggregate = node.count.aggregate
        assert aggregate is not None and aggregate.body is not None
        variables, body = resolver.resolve_rule((node.subject, aggregate.row), aggregate.body)
        if body.find_cluster_condition() is None:
            message = "this count does not depend on the clustering"
            help_text = f"add `and same({node.subject.text}, {aggregate.row.text})` to its condition"
            raise_input_error("E247", message, node.count.subject.span, help=help_text)
        self._counts[id(node.count)] = variables, body
        if node.condition is not None:
            self._counts[id(node)] = resolver.resolve_rule((node.subject,), node.condition)

    def set_feature_metric(self, features: FeatureSpace, distances: Float64Array | None) -> None:
        """Define `distance(x, y)` by the matrix `distances`, or as Euclidean distance in `features` if it is None."""
        self._evaluator.feature_metric = RowMetric("distance", features.points, distances, features.sparse)

    def evaluate_aggregate(self, limit: nodes.LimitNode) -> tuple[RowValues | None, BoolArray | None]:
        """Return the per-row values of the aggregate of `limit` and the mask of its condition; None where absent."""
        builder = self._builder
        row_variable, value_node, body = self._aggregates[id(limit)]
        with translate_size_errors(limit.source_range, builder.table):
            checker = TypeChecker(builder, self._evaluator, [row_variable])
            row_mask = find_matching_values(checker.build_disjunction(body), row_variable) if body else None
            if value_node is None:
                return None, row_mask
            value = self._evaluator.evaluate_node(value_node)
            if value.kind in ("text", "date"):
                message = f"`{limit.keyword.text}` requires numbers, but {describe_value(value)}"
                help_text = "to limit the rows that match a condition, write `count(x if ...)` or `share(x if ...)`"
                raise_input_error("E273", message, value.source_range.span, help=help_text)
            numbers = evaluate_numbers(self._evaluator, value_node)
            presence_conditions = []
            if np.isnan(numbers).any():
                presence_conditions = build_presence_conditions(self._evaluator, value_node, row_variable.name)
            exact_values = compute_exact_values(self._evaluator, value_node)
            return RowValues(numbers, exact_values, presence_conditions), row_mask

    def add_rule(self, rule: RuleNode) -> None:
        """Compile a pair rule or a `label` rule, and add its constraints to the builder."""
        builder = self._builder
        head, body = self._rules[id(rule)]
        if condition := body.find_cluster_condition():
            if _get_cluster_variable(rule):
                message = f"a rule with a variable over clusters cannot have `{condition.kind}` in its condition"
                raise_input_error("E287", message, condition.source_range.span, help="write one rule per cluster name")
            self._add_implication(rule)
            return
        weight = parse_weight(rule.weight_clause)
        with translate_size_errors(rule.source_range, builder.table, rule.head):
            disjunction = TypeChecker(builder, self._evaluator, head).build_disjunction(body)
            if not builder.is_prediction:
                _validate_head(rule, head[: len(rule.head)], body)
            evidence = EvidenceFormatter(disjunction, head[: len(rule.head)], builder.row_ids)
            if isinstance(rule, nodes.PairRuleNode):
                statement = builder.add_statement("rule", rule.source_range, weight, format_evidence=evidence)
                plan = plan_pairs(disjunction, head[0], head[1], weight == HARD)
                stats = add_pair_constraints(
                    builder, statement, plan, rule.is_must_link, is_per_pair(rule.weight_clause)
                )
            elif rule.name.is_name:
                statement = builder.add_statement("label_rule", rule.source_range, weight, format_evidence=evidence)
                stats = add_cluster_variable_labels(builder, statement, disjunction, head, rule.is_positive)
            else:
                statement = builder.add_statement("label_rule", rule.source_range, weight, format_evidence=evidence)
                rows = np.flatnonzero(find_matching_values(disjunction, head[0]))
                cluster = resolve_cluster_name(builder, rule.name)
                add_label_constraints(builder, statement, rows, cluster, rule.is_positive)
                stats = RuleMatchStats(statement, len(rows), 0, weight if len(rows) else 0.0, tuple(rows[:1].tolist()))
        builder.rule_stats.append(stats)
        if not stats.row_count:
            builder.add_warning("W260", "this rule matches nothing", rule.source_range.span)

    def add_alternatives(self, rule: nodes.AlternativesNode) -> None:
        """Compile heads that are joined by `or`, and add their constraint to the builder."""
        if rule.body is not None:
            self._add_implication(rule)
            return
        builder = self._builder
        statement = builder.add_statement("global", rule.source_range, parse_weight(rule.weight_clause))
        rows = builder.resolve_row_tokens(rule.head).tolist()
        self._add_literal_counts(build_named_alternatives(builder, statement, rule, rows))

    def add_row_counts(self, node: nodes.ForEachNode) -> None:
        """Compile a `for each` statement, and add its constraint to the builder."""
        builder = self._builder
        weight, bounds = parse_weight(node.weight_clause), parse_bounds(node.count, 0)
        (x, y), body = self._counts[id(node.count)]
        with translate_size_errors(node.source_range, builder.table):
            disjunction = TypeChecker(builder, self._evaluator, (x, y)).build_disjunction(body)
            rule = RowCount(x, build_constant_condition(True), x, y, disjunction)
            if node.condition is not None:
                variables, body = self._counts[id(node)]
                condition = TypeChecker(builder, self._evaluator, variables).build_disjunction(body)
                rule = rule._replace(subject=variables[0], condition=condition)
            statement = builder.add_statement("global", node.source_range, weight)
            self._add_literal_counts(build_row_counts(rule, bounds, statement, weight))

    def add_connectivity(self, node: nodes.ConnectivityNode) -> None:
        """Compile a `connected by` statement, and add its constraint to the builder."""
        (x, y), body = self._rules[id(node)]
        with translate_size_errors(node.source_range, self._builder.table, lists_all_pairs=True):
            disjunction = TypeChecker(self._builder, self._evaluator, (x, y)).build_disjunction(body)
            add_connectivity(self._builder, node, list_matching_pairs(disjunction, x, y))

    def _add_implication(self, rule: RuleNode | nodes.AlternativesNode) -> None:
        builder = self._builder
        head, body = self._rules[id(rule)]
        statement = builder.add_statement("global", rule.source_range, parse_weight(rule.weight_clause))
        with translate_size_errors(rule.source_range, builder.table):
            disjunction = TypeChecker(builder, self._evaluator, head).build_disjunction(body)
            _validate_head(rule, head, body)
            self._add_literal_counts(build_implication(builder, statement, rule, head, disjunction))

    def _add_literal_counts(self, counts: LiteralCounts) -> None:
        builder = self._builder
        if not counts.compute_max_counts().any():
            builder.add_warning("W260", "this rule matches nothing", builder.statements[counts.statement].span)
        if counts.fact_count and counts.weight:
            builder.global_constraints.append(counts)


def _validate_limit_condition(body: ResolvedNode | None) -> None:
    """Raise `InputError` if `body`, the condition of a limit, reads the clustering."""
    if body is not None and (condition := body.find_cluster_condition()):
        message = f"the condition of a limit cannot use `{condition.kind}`"
        help_text = 'write `for each x: count(y if ... and same(x, y))`, or end the limit with `in "NAME"`'
        raise_input_error("E265", message, condition.source_range.span, help=help_text)


def _validate_head(rule: RuleNode | nodes.AlternativesNode, head: Sequence[Variable], body: ResolvedNode) -> None:
    """Raise `InputError` for a `head` variable that `body` does not mention, since it would match every row."""
    body_variables = {variable for node in body.iterate_nodes() for variable in node.variables}
    for token, variable in zip(rule.head, head, strict=True):
        if variable not in body_variables:
            other = next((other for other in rule.head if other != token), None)
            condition = f"and {token.text} = {token.text}" if other is None else f"and {token.text} != {other.text}"
            message = f"the condition does not mention `{token.text}`, so it would match every row"
            help_text = f"add a condition on `{token.text}`; if every row is intended, add {format_code(condition)}"
            raise_input_error("E262", message, token.span, help=help_text)


def _get_cluster_variable(rule: RuleNode | nodes.AlternativesNode) -> Token | None:
    return rule.name if isinstance(rule, nodes.LabelRuleNode) and rule.name.is_name else None
