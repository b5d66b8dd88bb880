"""Random limit statements with `balanced`, `per`, `!=`, `or`, `distinct` and `clusters`, and their direct meaning."""

import random
from fractions import Fraction

ROW_COUNT = 7


def generate_table(rng):
    """Return columns: a feature, a decimal load, a flag, and two keys of which one has a blank."""
    return {
        "x": [rng.randint(0, 20) for _ in range(ROW_COUNT)],
        "kg": [rng.randint(1, 30) / 10 for _ in range(ROW_COUNT)],
        "red": [row == 0 or rng.random() < 0.5 for row in range(ROW_COUNT)],
        "team": [None, "a", "b"] + [rng.choice("ab") for _ in range(ROW_COUNT - 3)],
        "town": [rng.choice("pqr") for _ in range(ROW_COUNT)],
    }


def _generate_clause(rng, table, k, allows_balance):
    """Return a clause's text, and a function of (a cluster's rows, the stratum's rows) that says if it holds."""
    loads = [Fraction(str(load)) for load in table["kg"]]
    number = rng.randint(1, 3)

    def count_red(rows):
        return sum(table["red"][row] for row in rows)

    def sum_loads(rows):
        return sum(loads[row] for row in rows)

    def count_towns(rows):
        return len({table["town"][row] for row in rows})

    def is_near_overall(measure, tolerance):
        return lambda rows, stratum: (
            not rows
            or abs(Fraction(measure(rows)) / len(rows) - Fraction(measure(stratum)) / len(stratum)) <= tolerance
        )

    def is_near_average(measure, fraction):
        return lambda rows, stratum: abs(measure(rows) * k - measure(stratum)) <= measure(stratum) * fraction

    clauses = [
        (f"size != {number}", lambda rows, _: len(rows) != number),
        ("size <= 1", lambda rows, _: len(rows) <= 1),
        (f"size >= {number}", lambda rows, _: len(rows) >= number),
        (f"count(x if red(x)) != {number - 1}", lambda rows, _: count_red(rows) != number - 1),
        (f"sum(kg) <= {number}.5", lambda rows, _: sum_loads(rows) <= number + Fraction(1, 2)),
        ("mean(kg) 1.2..1.8", lambda rows, _: len(rows) * 6 <= sum_loads(rows) * 5 <= len(rows) * 9),
        (f"distinct(town) <= {number}", lambda rows, _: count_towns(rows) <= number),
        ("distinct(town) != 2", lambda rows, _: count_towns(rows) != 2),
        ("distinct(town(x) if red(x)) >= 1", lambda rows, _: count_red(rows) >= 1),
    ]
    if allows_balance:
        clauses += [
            ("size balanced", lambda rows, stratum: abs(len(rows) * k - len(stratum)) < k),
            ("count(x if red(x)) balanced", lambda rows, stratum: abs(count_red(rows) * k - count_red(stratum)) < k),
            ("size balanced within 40%", is_near_average(len, Fraction(2, 5))),
            ("sum(kg) balanced within 30%", is_near_average(sum_loads, Fraction(3, 10))),
            ("mean(kg) balanced within 0.4", is_near_overall(sum_loads, Fraction(2, 5))),
            ("share(x if red(x)) balanced within 25%", is_near_overall(count_red, Fraction(1, 4))),
        ]
    return rng.choice(clauses)


def generate_statement(rng, table, k):
    """Return a statement's text, and a function that says whether a list of labels satisfies it."""
    has_strata = rng.random() < 0.4
    strata = [[row for row in range(ROW_COUNT) if table["team"][row] == team] for team in "ab"]
    strata = strata if has_strata else [list(range(ROW_COUNT))]
    suffix = " per team" if has_strata else ""
    if rng.random() < 0.15:
        lower, upper = rng.choice([(0, 1), (0, 2), (2, 3)])

        def is_spread_satisfied(labels):
            return all(lower <= len({labels[row] for row in rows if table["red"][row]}) <= upper for rows in strata)

        return f"clusters(x if red(x)) {lower}..{upper}{suffix}", is_spread_satisfied
    clause_count = rng.choice([1, 1, 2])
    clauses = [_generate_clause(rng, table, k, clause_count == 1) for _ in range(clause_count)]

    def is_satisfied(labels):
        return all(
            any(holds([row for row in stratum if labels[row] == cluster], stratum) for _, holds in clauses)
            for stratum in strata
            for cluster in range(k)
        )

    return " or ".join(text for text, _ in clauses) + suffix, is_satisfied


def generate_program(seed):
    """Return a table, k, one or two statements, and a function that says whether labels satisfy all of them."""
    rng = random.Random(seed)
    table = generate_table(rng)
    k = rng.randint(2, 3)
    statements = [generate_statement(rng, table, k) for _ in range(rng.randint(1, 2))]
    return table, k, [text for text, _ in statements], lambda labels: all(holds(labels) for _, holds in statements)
