"""Grounding of rules that have several alternatives as their head, or a condition that reads the clustering."""

from collections.abc import Sequence

import numpy as np

from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.conditions import ClusterPredicate, Disjunction, build_row_inequality
from clp.grounding.rules.literal_joins import Matches, build_formulas, factorize_rows, iterate_matches, stack_rows
from clp.grounding.rules.terms import Bindings, Variable, collect_variables
from clp.grounding.seeds import resolve_cluster_name
from clp.problem.literal_counts import NO_SET, LiteralCounts
from clp.syntax import nodes

RuleNode = nodes.PairRuleNode | nodes.LabelRuleNode | nodes.AlternativesNode


def build_implication(
    builder: ProblemBuilder, statement: int, rule: RuleNode, variables: Sequence[Variable], body: Disjunction
) -> LiteralCounts:
    """Return one count per binding of the head's `variables`, which is 1 if `body` is true and the head is false."""
    negated_heads = _build_negated_heads(builder, rule, variables)
    inequalities = [build_row_inequality(*head.variables) for head in negated_heads if len(head.variables) == 2]
    violations = [(*conjunction, *inequalities, *negated_heads) for conjunction in body]
    matches = list(iterate_matches(violations, variables))
    return _build_violation_counts(builder, statement, matches, variables, isinstance(rule, nodes.PairRuleNode))


def build_named_alternatives(
    builder: ProblemBuilder, statement: int, rule: nodes.AlternativesNode, rows: Sequence[int]
) -> LiteralCounts:
    """Return the single count of a `rule` without a condition, whose `head` names `rows`."""
    values = {Variable(token.value): np.array([row], np.int32) for token, row in zip(rule.head, rows, strict=True)}
    negated_heads = _build_negated_heads(builder, rule, list(values))
    matches = [Matches(Bindings(1, values), negated_heads)]
    return _build_violation_counts(builder, statement, matches, collect_variables(negated_heads), is_symmetric=False)


def _build_negated_heads(
    builder: ProblemBuilder, rule: RuleNode, variables: Sequence[Variable]
) -> tuple[ClusterPredicate, ...]:
    """Return the negation of each alternative in the head of `rule`. `variables` has one entry per `rule.head`."""
    match rule:
        case nodes.PairRuleNode():
            heads: Sequence[nodes.HeadNode] = [nodes.HeadNode(rule.head, None, rule.is_must_link)]
        case nodes.LabelRuleNode():
            heads = [nodes.HeadNode(rule.head, rule.name, rule.is_positive)]
        case nodes.AlternativesNode():
            heads = rule.alternatives
    variable_of_term = dict(zip(map(nodes.get_term_key, rule.head), variables, strict=True))
    literals = []
    for head in heads:
        rows = [variable_of_term[nodes.get_term_key(token)] for token in head.rows]
        other = rows[1] if head.name is None else builder.table.n_rows + resolve_cluster_name(builder, head.name)
        literals.append(ClusterPredicate((rows[0], other), not head.is_positive))
    return tuple(literals)


def _build_violation_counts(
    builder: ProblemBuilder,
    statement: int,
    matches: Sequence[Matches],
    variables: Sequence[Variable],
    is_symmetric: bool,
) -> LiteralCounts:
    """Forbid every conjunction of `matches`. If `is_symmetric`, both orders of the two `variables` share a count."""
    rows = stack_rows(matches, variables)
    subjects, count_of_conjunction = factorize_rows(np.sort(rows) if is_symmetric else rows, builder.table.n_rows)
    return LiteralCounts(
        statement=statement,
        weight=builder.statements[statement].weight,
        subjects=subjects,
        lower_bounds=np.full(len(subjects), -np.inf),
        upper_bounds=np.zeros(len(subjects)),
        set_of_count=np.full(len(subjects), NO_SET, np.int32),
        formulas=build_formulas(matches, count_of_conjunction, np.arange(len(subjects), dtype=np.int32)),
    )
