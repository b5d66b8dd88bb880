"""Help texts for syntax carried over from other languages and packages."""

import re

from clp.syntax.tokens import Token

_RANGE_HINT = "write a range with two dots, as in `size 10..50`"

# Each pattern is tried on the line of a syntax error, in lower case, with `@` before the token that was not expected.
_HINT_BY_PATTERN = {
    r"\bif\b.*(\) *@% *[0-9]|[0-9] *% *@[0-9])": "`%` marks a percentage; compute a remainder in a column of the data",
    r"\bweight +[0-9.]+ *@%": "a weight is a plain number; for a probability, write `confidence 90%`",
    r"^\s*order\b.*@": 'write `order tier: "Bronze", "Silver", "Gold"`, or `order tier alphabetical`',
    r"@(//|%|--|/\*)": "a comment starts with `#`",
    r"^\s*@k\b|clusters *@[=:]": "write `clusters 3`",
    r"clusters @auto": "give a range for clp to choose from, as in `clusters 2..8`",
    r"^\s*@(min|max)(imum)?[_ ]size|^\s*@size_(min|max)": "write `size >= 10`, `size <= 50` or `size 10..50`",
    r"^\s*@[0-9.]+ *<|(size|\)) *[<>]=? *[0-9.]+%? @and|^\s*(size|sum|mean|count|share)\b.*@between": _RANGE_HINT,
    r"^\s*size *@\(": 'to limit one cluster, write `size <= 50 in "vip"`',
    r"^\s*@(avg|average)\b": "write `mean`",
    r"^\s*seed [0-9]+@$": 'a seed puts rows in a cluster, as in `seed "vip": "c5"`; the random seed is `--seed`',
    r"^\s*features @\*": "leave `features` out to use the default columns",
    r"\) *@(:-|where\b|when\b)": "a condition starts with `if`",
    r"\bif\b.*@, *[^\W\d]": "join conditions with `and`",
    r"^\s*(size|sum)\b.*[<>=.] *@[^\W\d]\w*\s*$": "a bound is a number, or an attribute such as `seats(cluster)`",
    r"<@>": "write `!=`",
    r"@between\b": "write two comparisons, as in `10 <= age(x) <= 50`",
    r"@is (not )?(missing|null|na|blank)\b": "write `missing(column(x))`, or `not missing(column(x))`",
    r"@hard\b": "omit it: a constraint is hard unless it ends in `soft`, a weight or a confidence",
    r"\b(weight|confidence|unit) *@[=:]": "leave out the sign, as in `weight 2`",
    r"[0-9]@,[0-9]": "write a number without commas, and its decimals after a point",
}
_CONTEXT_LENGTH = 200  # characters on either side, which bounds the patterns' time


def find_syntax_hint(token: Token) -> str | None:
    """Return the help text for a syntax error at `token`, or None if no pattern matches its line."""
    text = token.source.text
    offset = token.end if token.type == "END" else token.start
    before = text[max(0, offset - _CONTEXT_LENGTH) : offset].rpartition("\n")[2]
    after = text[offset : offset + _CONTEXT_LENGTH].partition("\n")[0].rstrip()
    line = f"{before.replace('@', '')}@{after.replace('@', '')}".lower()
    return next((hint for pattern, hint in _HINT_BY_PATTERN.items() if re.search(pattern, line)), None)
