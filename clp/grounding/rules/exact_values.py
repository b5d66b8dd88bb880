"""The per-row value of an expression in exact arithmetic."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np
lazy import polars as pl

from clp.dataset.column import Column
from clp.grounding.limits import parse_fraction
from clp.grounding.rules.expression_evaluator import ExpressionEvaluator
from clp.grounding.rules.name_resolution import ResolvedNode
from clp.grounding.rules.terms import VectorTerm
from clp.grounding.rules.values import CellValue, ExpressionValue, NumericValue, to_numeric_value
from clp.numerics.array_types import Float64Array
from clp.numerics.rationals import FLOAT_DIGITS, RationalArray, count_decimal_places, multiply_integers, pack_integers

_MAX_DENOMINATOR_BITS = 512  # of the common denominator of a quotient
_MAX_CELL_DIGITS = 400
_FLOAT_REPR_DIGITS = 17
# Below this magnitude, a cell with 16 or 17 significant digits is a binary float printed in full, such as 1/3.
_MAX_PRINTED_FLOAT = 1e6
_SAMPLE_SIZE = 1_000
_MIN_RANKED_MAGNITUDE = 1e12  # from here on, float64 may not distinguish integers or currency amounts


def compute_exact_values(evaluator: ExpressionEvaluator, node: ResolvedNode) -> RationalArray | None:
    """Return the value of the type-checked `node` for each row, or one value if it is constant.

    Entries where the value is missing are unspecified. Returns None if the value is only known in floating point.
    """
    if node.kind == "literal" and node.source_range.type == "NUMBER":
        number = parse_fraction(node.source_range)
        return RationalArray(pack_integers(np.array([number.numerator], object)), number.denominator)
    if node.kind in ("cell", "attribute") and isinstance(cells := evaluator.evaluate_node(node), CellValue):
        values = _read_column(cells.columns[0])
        return values if values is None or cells.cell_indices is None else values.take(cells.cell_indices)
    if node.kind not in ("+", "-", "*", "/", "abs"):
        return None
    operands = [values for operand in node.operands if (values := compute_exact_values(evaluator, operand))]
    return _apply_operator(node.kind, operands) if len(operands) == len(node.operands) else None


def rank_large_numbers(
    evaluator: ExpressionEvaluator, nodes: Sequence[ResolvedNode], values: Sequence[ExpressionValue]
) -> list[NumericValue] | None:
    """Return the two sides of a comparison as ranks in their exact order, if they are too large for float64.

    `values` are the evaluated `nodes`. Returns None unless each side is a number that depends on one row at most.
    """
    if any(value.kind != "number" for value in values):
        return None
    vectors = [term for value in values if isinstance(term := to_numeric_value(value).term, VectorTerm)]
    if len(vectors) < 2 or not all((np.abs(vector.numbers) >= _MIN_RANKED_MAGNITUDE).any() for vector in vectors):
        return None
    sides = [side for node in nodes if (side := compute_exact_values(evaluator, node))]
    if len(sides) < 2:
        return None
    denominator = math.lcm(*(side.denominator for side in sides))
    integers = [multiply_integers(side.numerators, denominator // side.denominator) for side in sides]
    _, joint_ranks = np.unique(np.concatenate(integers), return_inverse=True)
    ranks = np.split(joint_ranks, [len(integers[0])])
    ranked_values = []
    for value, vector, side_ranks in zip(values, vectors, ranks, strict=True):
        term = VectorTerm(np.where(np.isnan(vector.numbers), np.nan, side_ranks), vector.variable)
        ranked_values.append(NumericValue(value.source_range, term))
    return ranked_values


def build_presence_conditions(evaluator: ExpressionEvaluator, node: ResolvedNode, row_name: str) -> list[str]:
    """Return conditions on the variable `row_name`, as source text, that exclude the rows where `node` is missing."""
    conditions = []
    for descendant in node.iterate_nodes():
        if descendant.kind == "cell" and np.isnan(evaluate_numbers(evaluator, descendant)).any():
            text = descendant.source_range.single_line_text
            call = text if text.endswith(")") else f"{text}({row_name})"
            conditions.append(f"not missing({call})")
        elif descendant.kind == "/":
            divisor = descendant.operands[1]
            if (evaluate_numbers(evaluator, divisor) == 0).any():
                conditions.append(f"{_balance_parentheses(divisor.source_range.single_line_text)} != 0")
    return list(dict.fromkeys(conditions))


def evaluate_numbers(evaluator: ExpressionEvaluator, node: ResolvedNode) -> Float64Array:
    """Return the floating-point value of `node`, which depends on one row at most. NaN is a missing value."""
    term = to_numeric_value(evaluator.evaluate_node(node)).term
    assert isinstance(term, VectorTerm)
    return term.numbers


def _balance_parentheses(text: str) -> str:
    """Restore the parentheses that the span of an expression such as `(a) * (b)` omits at its ends."""
    tokens = re.findall(r""""[^"]*"|'[^']*'|`[^`]*`|[()]""", text)
    depths = [0, *itertools.accumulate((token == "(") - (token == ")") for token in tokens)]
    return "(" * -min(depths) + text + ")" * (depths[-1] - min(depths))


def _apply_operator(operator: str, operands: list[RationalArray]) -> RationalArray | None:
    """Return the exact result of `operator`, or None if the denominator of a quotient is too large."""
    left, right = operands[0], operands[-1]
    if len(operands) == 1:
        return RationalArray(np.abs(left.numerators) if operator == "abs" else -left.numerators, left.denominator)
    if operator in "+-":
        denominator = math.lcm(left.denominator, right.denominator)
        first, second = (multiply_integers(side.numerators, denominator // side.denominator) for side in operands)
        first = first.astype(object) if len(first) != len(second) else first
        return RationalArray(pack_integers(first + second if operator == "+" else first - second), denominator)
    factors = right.numerators.astype(object)
    denominator = right.denominator
    if operator == "/":
        factors[factors == 0] = 1  # the quotient is missing there
        common_multiple = 1
        for divisor in set(factors.tolist()):
            common_multiple = math.lcm(common_multiple, divisor)
            if common_multiple.bit_length() > _MAX_DENOMINATOR_BITS:
                return None
        factors = common_multiple // factors * denominator
        denominator = common_multiple
    return RationalArray(pack_integers(left.numerators.astype(object) * factors), left.denominator * denominator)


def _read_column(column: Column) -> RationalArray | None:
    """Return the cells as the decimals that are written, with 0 where missing; None for binary floats."""
    numbers = np.nan_to_num(column.numbers)
    has_few_digits = count_decimal_places(numbers) is not None
    if column.kind != "number":
        return RationalArray.from_floats(numbers) if has_few_digits else None
    long_texts = column.texts.filter(column.texts.str.len_bytes() > FLOAT_DIGITS)
    if has_few_digits and long_texts.is_empty():
        return RationalArray.from_floats(numbers)
    if np.abs(numbers).max() < _MAX_PRINTED_FLOAT:
        lengths = _extract_digits(long_texts.head(_SAMPLE_SIZE)).str.len_bytes()
        if lengths.is_between(FLOAT_DIGITS + 1, _FLOAT_REPR_DIGITS).any():
            return RationalArray.from_floats(numbers) if has_few_digits else None
    # The text gives the digits, and the parsed float their sign and exponent, whatever the number's format.
    rows = np.flatnonzero(numbers)
    digits = _extract_digits(column.texts.gather(rows)).str.head(_MAX_CELL_DIGITS).replace("", "1")
    mantissas = ("0." + digits.str.head(_FLOAT_REPR_DIGITS)).cast(float).to_numpy()
    exponents = np.rint(np.log10(np.abs(numbers[rows]) / mantissas)).astype(np.int64)
    exponents -= digits.str.len_bytes().to_numpy()
    decimals = -int(exponents.min(initial=0))
    powers = np.array([10**power for power in range(decimals + int(exponents.max(initial=0)) + 1)], object)
    numerators = np.zeros(len(numbers), object)
    numerators[rows] = np.array(list(map(int, digits.to_list())), object) * powers[exponents + decimals]
    numerators[numbers < 0] *= -1
    return RationalArray(pack_integers(numerators), 10**decimals)


def _extract_digits(texts: pl.Series) -> pl.Series:
    """Return the significant digits of each number in `texts`, without leading or trailing zeros."""
    return texts.str.replace_all("[eE][+-]?[0-9]+|[^0-9]", "").str.strip_chars("0")
