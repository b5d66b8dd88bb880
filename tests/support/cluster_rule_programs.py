"""Random rules over the clustering, each with a direct computation of its violation from a list of labels."""

import itertools
import math
import random

OUTLIER = -1
NIGHT = 0  # the index of the only cluster name
BOUNDS = {">= 1": (1, math.inf), "<= 1": (0, 1), "= 1": (1, 1), "1..2": (1, 2), "> 1": (2, math.inf), "< 1": (0, 0)}


def generate_table(rng, row_count):
    """Return columns: a feature, a flag, a key with a blank, another key, and another row's number."""
    return {
        "x": [rng.randint(0, 20) for _ in range(row_count)],
        "red": [row == 0 or rng.random() < 0.5 for row in range(row_count)],
        "team": [None, "a", "b"] + [rng.choice("ab") for _ in range(row_count - 3)],
        "town": [rng.choice("pq") for _ in range(row_count)],
        "pal": [rng.randint(1, row_count) for _ in range(row_count)],
    }


def is_same(labels, x, y):
    return labels[x] == labels[y] != OUTLIER


def _generate_count(rng, table):
    red, team, town, pal, value = (table[name] for name in ("red", "team", "town", "pal", "x"))
    rows = range(len(red))
    static_text, is_match = rng.choice([
        ("x != y", lambda x, y: True),
        ("red(y)", lambda x, y: red[y]),
        ("town(x) = town(y)", lambda x, y: town[x] == town[y]),
        ("team(x) != team(y)", lambda x, y: None not in (team[x], team[y]) and team[x] != team[y]),
        ("(red(y) or town(x) = town(y))", lambda x, y: red[y] or town[x] == town[y]),
        ("(pal(x) = y or pal(y) = x)", lambda x, y: pal[x] == y + 1 or pal[y] == x + 1),
        ("x(y) + 6 > x(x)", lambda x, y: value[y] + 6 > value[x]),
    ])  # fmt: skip
    literal_text, is_true = rng.choice([
        *[("same(x, y)", is_same)] * 4,
        ("different(y, x)", lambda labels, x, y: not is_same(labels, x, y)),
        ('label(y, "night")', lambda labels, x, y: labels[y] == NIGHT),
        ('(same(x, y) or label(y, "night"))', lambda labels, x, y: is_same(labels, x, y) or labels[y] == NIGHT),
        ('same(x, y) and not label(y, "night")', lambda labels, x, y: is_same(labels, x, y) and labels[y] != NIGHT),
        ("pal(y) = z and same(x, z)", lambda labels, x, y: is_same(labels, x, pal[y] - 1)),
    ])  # fmt: skip
    condition_text, is_subject = rng.choice([
        ("", lambda labels, x: True),
        (" if red(x)", lambda labels, x: red[x]),
        (" if not red(x)", lambda labels, x: not red[x]),
        (' if label(x, "night") and red(x)', lambda labels, x: labels[x] == NIGHT and red[x]),
        (" if same(x, 2) or x = 3", lambda labels, x: is_same(labels, x, 1) or x == 2),
    ])  # fmt: skip
    bounds_text, (lower, upper) = rng.choice(list(BOUNDS.items()))

    def compute_violation(labels):
        subjects = [x for x in rows if is_subject(labels, x)]
        counts = [sum(y != x and is_match(x, y) and is_true(labels, x, y) for y in rows) for x in subjects]
        return sum(max(lower - count, count - upper, 0) for count in counts)

    text = f"for each x{condition_text}: count(y if {static_text} and {literal_text}) {bounds_text}"
    return text, compute_violation


def _generate_implication(rng, table):
    red, pal = table["red"], [number - 1 for number in table["pal"]]
    rows = range(len(red))
    a, b, c = rng.sample(rows, 3)

    def count_pairs(is_violated):
        pairs = list(itertools.combinations(rows, 2))
        return lambda labels: sum(is_violated(labels, y, z) or is_violated(labels, z, y) for y, z in pairs)

    return rng.choice([
        (
            f"same({a + 1}, {b + 1}) or same({a + 1}, {c + 1})",
            lambda labels: int(not (is_same(labels, a, b) or is_same(labels, a, c))),
        ),
        (
            f'different({a + 1}, {b + 1}) or not label({c + 1}, "night") or label({a + 1}, "night")',
            lambda labels: int(is_same(labels, a, b) and labels[c] == NIGHT and labels[a] != NIGHT),
        ),
        (
            f"same({a + 1}, {b + 1}) if different({b + 1}, {c + 1})",
            lambda labels: int(not is_same(labels, a, b) and not is_same(labels, b, c)),
        ),
        (
            "different(y, z) if same(x, y) and pal(x) = z and red(x) and red(y)",
            count_pairs(
                lambda labels, y, z: is_same(labels, y, z)
                and any(is_same(labels, x, y) and pal[x] == z and red[x] and red[y] for x in rows)
            ),
        ),
        (
            'label(y, "night") if label(x, "night") and pal(x) = y',
            lambda labels: len({pal[x] for x in rows if labels[x] == NIGHT and labels[pal[x]] != NIGHT}),
        ),
        (
            'same(x, y) or label(x, "night") if pal(x) = y and red(x)',
            lambda labels: sum(
                red[x] and pal[x] != x and not is_same(labels, x, pal[x]) and labels[x] != NIGHT for x in rows
            ),
        ),
    ])  # fmt: skip


def generate_statement(rng, table):
    """Return a statement's text, and a function from labels to its units of violation."""
    return (_generate_count if rng.random() < 0.65 else _generate_implication)(rng, table)


def generate_program(seed, row_count=6):
    """Return a table, a program with one or two such statements, and each one's (is hard, violation function)."""
    rng = random.Random(seed)
    table = generate_table(rng, row_count)
    lines = [f"clusters {rng.randint(2, 3)}", "rows from 1", "features x", "unit 0.5", 'seed "night": 1 weight 0.1']
    lines += rng.choice([[], [], ["outliers 1"], ["must_link(2, 3)"], ["cannot_link(1, 4)"], ["size <= 4"]])
    checks = []
    for _ in range(rng.randint(1, 2)):
        text, compute_violation = generate_statement(rng, table)
        is_hard = rng.random() < 0.5
        lines.append(text if is_hard else f"{text} weight 2")
        checks.append((is_hard, compute_violation))
    return table, "\n".join(lines), checks
