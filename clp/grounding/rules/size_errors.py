"""Error messages for a rule that exceeds a size limit."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from clp.dataset.column import Column
from clp.dataset.table import Table
from clp.diagnostics.errors import InputError, raise_input_error
from clp.grounding.rules import size_limits
from clp.runtime.context import ContextExpiredError
from clp.syntax.tokens import Token, format_identifier

_MAX_CANDIDATE_COLUMNS = 6
_MESSAGE_BY_QUANTITY = {
    "nodes": "this statement has more than {:,} subexpressions after expanding its definitions",
    "depth": "this statement is nested more than {:,} levels deep after expanding its definitions",
    "disjuncts": "this statement has more than {:,} alternatives after distributing `and` over `or`",
}


@contextmanager
def translate_size_errors(
    source_range: Token, table: Table, head: Sequence[Token] = (), lists_all_pairs: bool = False
) -> Iterator[None]:
    """Convert a `RuleSizeError` to an `InputError` at `source_range`, and attach that location to a timeout.

    Also suppresses NumPy's floating-point warnings, since NaN represents missing values. The columns of `table` and
    the rule's `head` are used in the help text. `lists_all_pairs` is for a statement that has no group constraints.
    """
    try:
        with np.errstate(all="ignore"):
            yield
        return
    except ContextExpiredError as error:
        error.span = source_range.span
        raise
    except size_limits.RuleSizeError as error:
        # The new error is raised outside this handler, so that it does not retain the join's arrays.
        quantity, count, limit = error.quantity, error.count, error.limit
    if quantity == "literals":
        message = f"this rule would ground to more than {limit:,} `same`, `different` and `label` literals"
        notes = ["a `for each` lists no pairs if its count has `same(x, y)` with only filters and `=` between columns"]
        help_text = "restrict the condition with a relation, or with an equality such as `column(x) = column(y)`"
        raise_input_error("E264", message, source_range.span, notes=notes, help=help_text)
    if quantity in _MESSAGE_BY_QUANTITY:
        help_text = "split it into several rules, or precompute part of it as a column"
        raise_input_error("E260", _MESSAGE_BY_QUANTITY[quantity].format(limit), source_range.span, help=help_text)
    if quantity == "candidates":
        message = f"this rule would test about {_round_estimate(count):,.0f} pairs; the limit is {limit:,}"
    else:
        message = f"this rule would enumerate more than {limit:,} pairs"
    notes = ["the limit does not apply to conditions on one row, or to `=` and `!=` between two rows"]
    if lists_all_pairs:
        notes = ["each matching pair of rows is an edge of the graph"]
    x, y = [token.text for token in head] if len(head) == 2 and all(token.is_name for token in head) else "xy"
    help_text = f"restrict the condition, or add an equality such as `and column({x}) = column({y})`"
    if len(head) == 2 and (blocking := _find_blocking_column(table, count, source_range.text.casefold())):
        column_name, pair_count = blocking
        name = format_identifier(column_name)
        equality = f"and {name}({x}) = {name}({y})"
        help_text = f"restrict the condition; adding `{equality}` would leave about {pair_count:,.0f} pairs"
    raise_input_error("E261", message, source_range.span, notes=notes, help=help_text)


def _find_blocking_column(table: Table, candidate_count: int, rule_text: str) -> tuple[str, float] | None:
    """Return the column whose equality retains the most pairs within `MAX_PAIRS`, and the estimated pair count.

    Columns that occur in the case-folded `rule_text` are skipped, and the others are assumed independent of the rule.
    """
    options = []
    tested_count = 0
    for name in table.names[: 8 * _MAX_CANDIDATE_COLUMNS]:
        if tested_count == _MAX_CANDIDATE_COLUMNS:
            break
        if f"{name.casefold()}(" in rule_text or not (column := _get_discrete_column(table, name)):
            continue
        tested_count += 1
        sizes = np.bincount(column.codes + 1)[1:].astype(np.float64)
        pair_count = candidate_count * float(sizes @ (sizes - 1)) / max(1, table.n_rows * (table.n_rows - 1)) / 2
        if 1 <= pair_count <= size_limits.MAX_PAIRS:
            options.append((_round_estimate(pair_count), name))
    return max(options)[::-1] if options else None


def _round_estimate(count: float) -> float:
    """Round `count` to two significant digits."""
    return float(f"{count:.2g}")


def _get_discrete_column(table: Table, name: str) -> Column | None:
    """Return the column `name`, or None if it is unreadable or its first values include fractions."""
    try:
        column = table.get_column(name)
        return column if column.kind != "number" or not (column.numbers[:1000] % 1 > 0).any() else None
    except InputError:
        return None
