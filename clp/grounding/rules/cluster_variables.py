"""`label` rules whose second argument is a variable over the clusters of `clusters from`."""

import numpy as np

from clp.diagnostics.errors import raise_input_error
from clp.grounding.problem_builder import ProblemBuilder
from clp.grounding.rules.conditions import Disjunction, build_conjunction, build_filter_condition
from clp.grounding.rules.join import find_matching_values
from clp.grounding.rules.terms import Variable
from clp.grounding.seeds import add_label_constraints
from clp.problem.job import RuleMatchStats

MAX_LABEL_PAIRS = 50_000_000  # rows times clusters


def add_cluster_variable_labels(
    builder: ProblemBuilder, statement: int, condition: Disjunction, head: tuple[Variable, ...], is_positive: bool
) -> RuleMatchStats:
    """Add a label constraint for each row and cluster, the two variables of `head`, that satisfy `condition`."""
    row_variable, cluster_variable = head
    row_count, cluster_count = builder.table.n_rows, len(builder.cluster_of_name)
    if row_count * cluster_count > MAX_LABEL_PAIRS:
        message = (
            f"a rule over clusters supports at most {MAX_LABEL_PAIRS:,} pairs of a row and a cluster, "
            f"got {row_count * cluster_count:,}"
        )
        raise_input_error("E285", message, builder.statements[statement].span, help="split the data by region")
    is_matched = np.zeros(row_count, np.bool_)
    for cluster in range(cluster_count):
        is_cluster = build_filter_condition(cluster_variable, np.arange(cluster_variable.size) == cluster)
        row_mask = find_matching_values(build_conjunction([condition, is_cluster]), row_variable)
        add_label_constraints(builder, statement, np.flatnonzero(row_mask), cluster, is_positive)
        is_matched |= row_mask
    rows = np.flatnonzero(is_matched)
    weight = builder.statements[statement].weight if len(rows) else 0.0
    return RuleMatchStats(statement, len(rows), 0, weight, tuple(rows[:1].tolist()))
