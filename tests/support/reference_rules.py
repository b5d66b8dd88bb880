"""Seeded random rules on small tables with missing values, and a nested-loop reference interpreter.

An expression is source text and a function of an environment, which maps variables to row ids or cell values.
Missing values are None, and conditions use three-valued logic: True, False or None.
"""

import csv
import datetime
import functools
import itertools
import math
import operator
import random
from collections import Counter
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from clp.evaluation.evaluator import evaluate_labels
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_file
from clp.tables.readers import read_table
from tests.support.small_problems import list_constrained_pairs

COMPARISON_OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
WORDS = ["red", "Red", "blue", "green"]
PAPERS = ["p1", "p2", "p3"]
FIRST_DAY = datetime.date(2024, 2, 27)
HEADER = """clusters 2
unit 0.7
order c alphabetical
order d alphabetical
define has_either_spelling(x) if c(x) in ("red", "Red")
scale none
features u, v, location(lat, lon) * 0.001
"""


class Expression(NamedTuple):
    """Source text, and a function from an environment to its value."""

    text: str
    evaluate: object


def lift_function(template, function, *operands):
    """Return the expression that applies `function` to `operands`; its value is None if any operand is None."""

    def evaluate_expression(environment):
        arguments = [operand.evaluate(environment) for operand in operands]
        return None if None in arguments else function(*arguments)

    return Expression(template.format(*(operand.text for operand in operands)), evaluate_expression)


@functools.cache
def compute_exactly(symbol, left, right):
    """Apply the operator to the decimal values of both operands, and round once."""
    if symbol == "/" and not right:
        return None
    return float(ARITHMETIC_OPERATORS[symbol](Fraction(str(left)), Fraction(str(right))))


def combine_conditions(connective, operands):
    """Return the three-valued conjunction or disjunction of `operands`; `connective` is `and` or `or`."""
    short_circuit_value = connective == "or"

    def evaluate_expression(environment):
        values = [operand.evaluate(environment) for operand in operands]
        if short_circuit_value in values:
            return short_circuit_value
        return None if None in values else not short_circuit_value

    return Expression("(" + f" {connective} ".join(operand.text for operand in operands) + ")", evaluate_expression)


def build_literal(value):
    """Return the constant expression for `value`."""
    return Expression(f'"{value}"' if isinstance(value, str) else str(value), lambda environment: value)


def build_variable(name):
    """Return the expression that looks up `name` in the environment."""
    return Expression(name, lambda environment: environment[name])


def negate_condition(operand):
    """Return the three-valued negation of `operand`."""
    return lift_function("not {}", operator.not_, operand)


class RuleGenerator:
    """A seeded random table with relations, and a generator of conditions over them."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.ids = [f"r{row}" for row in range(rng.randint(4, 9))]
        self.rows = {name: self._generate_row(name) for name in self.ids}
        self.relations = {
            "wrote": self._generate_tuples(self.ids, PAPERS),
            "owns": [(name, rng.choice(PAPERS)) for name in self.ids if rng.random() < 0.8] or [("r0", "p1")],
            "cites": self._generate_tuples(self.ids, self.ids),
            "rated": self._generate_tuples(self.ids, PAPERS, [1, 2, 3]),
            "about": self._generate_tuples(PAPERS, WORDS),
        }
        self.definitions = []
        self.features = {name: self._compute_features(row) for name, row in self.rows.items()}

    def _generate_row(self, name):
        rng = self.rng
        row = {column: rng.randint(0, 3) for column in "ab"} | {column: rng.choice(WORDS) for column in "cd"}
        row |= {"start": (start := rng.randint(0, 40) / 10), "end": round(start + rng.randint(-3, 15) / 10, 1)}
        row |= {"day": FIRST_DAY + datetime.timedelta(rng.randint(0, 5)), "on": rng.choice(["yes", "no"])}
        row |= {"boss": rng.choice([*self.ids, "nobody"])}
        row = {column: None if rng.random() < 0.15 and name != "r0" else cell for column, cell in row.items()}
        coordinates = {"u": rng.random(), "v": rng.random(), "lat": rng.uniform(50, 52), "lon": rng.uniform(179, 181)}
        return {"id": name} | row | coordinates

    def _compute_features(self, row):
        latitude, longitude = math.radians(row["lat"]), math.radians(row["lon"])
        unit_vector = [
            math.cos(latitude) * math.cos(longitude),
            math.cos(latitude) * math.sin(longitude),
            math.sin(latitude),
        ]
        return [row["u"], row["v"], *(6.3710088 * part for part in unit_vector)]

    def _generate_tuples(self, *ranges):
        tuples = [[self.rng.choice(values) for values in ranges] for _ in range(self.rng.randint(2, 10))]
        tuples[-1][-1] = None if self.rng.random() < 0.3 else tuples[-1][-1]
        return list(map(tuple, tuples))

    def write_tables(self, directory):
        """Write the data table and each relation as CSV files in `directory`."""
        tables = {
            name: [("first", "second", "third")[: len(lines[0])], *lines] for name, lines in self.relations.items()
        }
        tables["data"] = [self.rows["r0"].keys(), *(row.values() for row in self.rows.values())]
        for name, lines in tables.items():
            with open(directory / f"{name}.csv", "w", newline="") as file:
                csv.writer(file).writerows(lines)

    def declare_relations(self, texts):
        """Return the declarations of the relations that `texts` call. Reading the others would dominate a test."""
        names = [name for name in self.relations if any(f"{name}(" in text for text in texts)]
        return "".join(f'relation {name} from "{name}.csv"\n' for name in names)

    def generate_cell(self, columns, row):
        """Return an expression that reads a random one of `columns` at `row`."""
        column = self.rng.choice(columns)
        row = build_variable(row) if isinstance(row, str) else row
        return lift_function(column + "({})", lambda name: self.rows[name][column], row)

    def generate_comparison(self, left, right, operators=tuple(COMPARISON_OPERATORS)):
        """Return a comparison of `left` and `right` by a random one of `operators`."""
        symbol = self.rng.choice(operators)
        return lift_function(f"{{}} {symbol} {{}}", COMPARISON_OPERATORS[symbol], left, right)

    def build_relation_atom(self, name, *arguments):
        """Return the condition that `arguments` form a tuple of relation `name`."""
        operands = [build_variable(argument) if isinstance(argument, str) else argument for argument in arguments]
        template = f"{name}({', '.join(['{}'] * len(operands))})"
        return lift_function(template, lambda *cells: cells in self.relations[name], *operands)

    def generate_number(self, rows, depth=2):
        """Return a random arithmetic expression over `rows`, nested at most `depth` levels."""
        rng = self.rng
        if depth == 0 or rng.random() < 0.3:
            if rng.random() < 0.25:
                return build_literal(rng.choice([0, 1, 2, 0.5, -1.5]))
            return self.generate_cell(
                ["a", "b", "start", "end"], rng.choice(rows) if rng.random() < 0.95 else build_literal("r1")
            )
        if rng.random() < 0.3:
            template, function = rng.choice([("abs({})", abs), ("abs({})", abs), ("-({})", operator.neg)])
            return lift_function(template, function, self.generate_number(rows, depth - 1))
        symbol = rng.choice("+--*/" if depth == 2 else "+--*")  # a quotient is not a finite decimal
        return lift_function(
            f"({{}} {symbol} {{}})",
            functools.partial(compute_exactly, symbol),
            *(self.generate_number(rows, depth - 1) for _ in "ab"),
        )

    def compute_kilometers(self, first, second):
        """Return the haversine distance between the rows with ids `first` and `second`."""
        (latitude, longitude), (other_latitude, other_longitude) = (
            (math.radians(self.rows[name]["lat"]), math.radians(self.rows[name]["lon"])) for name in (first, second)
        )
        haversine = (
            math.sin((latitude - other_latitude) / 2) ** 2
            + math.cos(latitude) * math.cos(other_latitude) * math.sin((longitude - other_longitude) / 2) ** 2
        )
        return 2 * 6371.0088 * math.asin(math.sqrt(haversine))

    def generate_unary_condition(self, x):
        """Return a random condition on the row variable `x`."""
        rng = self.rng
        text = self.generate_cell("cd", x)
        missing = self.generate_cell(["a", "c", "day"], x)
        day = FIRST_DAY + datetime.timedelta(2)
        return rng.choice(
            [
                self.generate_comparison(self.generate_cell("ab", x), build_literal(rng.randint(0, 3))),
                self.generate_comparison(self.generate_cell("ab", x), build_literal(rng.randint(0, 3))),
                self.generate_comparison(text, build_literal(rng.choice(WORDS))),
                self.generate_comparison(
                    self.generate_cell(["day"], x), Expression(f'"{day}"', lambda environment: day)
                ),
                lift_function('{} in ("red", "blue")', lambda cell: cell in ("red", "blue"), text),
                lift_function("{} not in (1, 2.0)", lambda cell: cell not in (1, 2), self.generate_cell("ab", x)),
                lift_function('contains({}, "re")', lambda cell: "re" in cell, text),
                lift_function("{}", lambda cell: cell == "yes", self.generate_cell(["on"], x)),
                Expression(f"missing({missing.text})", lambda environment: missing.evaluate(environment) is None),
                combine_conditions(
                    "or",
                    [
                        self.build_relation_atom("wrote", x, build_literal("p1")),
                        self.generate_comparison(self.generate_cell("a", x), build_literal(1)),
                    ],
                ),
            ]
        )

    def generate_key_comparison(self, x, y):
        """Return a random equality or inequality between cells of `x` and `y`."""
        rng = self.rng
        columns = rng.choice(["a", "b", "c", "d", ["day"], "a", "c", "ab", "cd"])
        sides = [self.generate_cell(columns, x), self.generate_cell(columns, y)]
        if columns[0] in ("c", "d") and rng.random() < 0.3:
            sides = [lift_function("lower({})", str.lower, side) for side in sides]
        return self.generate_comparison(*sides, ["=", "=", "!="])

    def generate_band_condition(self, x, y):
        """Return a random bound on the absolute difference of one column between `x` and `y`."""
        column = [self.rng.choice(["a", "b", "start", "end"])]
        difference = lift_function(
            "abs({} - {})",
            lambda a, b: abs(compute_exactly("-", a, b)),
            self.generate_cell(column, x),
            self.generate_cell(column, y),
        )
        return self.generate_comparison(
            difference, build_literal(self.rng.choice([0, 0.3, 1, 1.5])), ["<", "<=", "<=", ">"]
        )

    def generate_binary_condition(self, x, y):
        """Return a random condition on the row variables `x` and `y`."""
        rng = self.rng
        endpoints = build_variable(x), build_variable(y)
        overlap_conditions = [
            self.generate_comparison(self.generate_cell(["start"], a), self.generate_cell(["end"], b), ["<", "<="])
            for a, b in ((x, y), (y, x))
        ]
        days = lift_function(
            "{} - {}", lambda a, b: (a - b).days, self.generate_cell(["day"], x), self.generate_cell(["day"], y)
        )
        distance = lift_function(
            "distance({}, {})", lambda a, b: math.dist(self.features[a], self.features[b]), *endpoints
        )
        return rng.choice(
            [
                self.generate_band_condition(x, y),
                combine_conditions("and", [self.generate_band_condition(x, y), self.generate_band_condition(x, y)]),
                combine_conditions("and", overlap_conditions),
                self.generate_comparison(days, build_literal(1)),
                self.generate_comparison(self.generate_number([x, y]), self.generate_number([x, y])),
                self.generate_comparison(self.generate_cell("cd", x), self.generate_cell("cd", y)),
                self.generate_comparison(self.generate_cell(["boss"], x), build_variable(y), ["=", "!="]),
                self.generate_comparison(*endpoints, ["=", "!=", "!="]),
                self.generate_comparison(
                    distance, rng.choice([build_literal(0.5), self.generate_cell(["start"], y)]), ["<", "<", ">"]
                ),
                self.generate_comparison(
                    lift_function("km({}, {})", self.compute_kilometers, *endpoints), build_literal(90), ["<", "<", ">"]
                ),
                self.build_relation_atom("cites", x, y),
            ]
        )

    def generate_condition(self, rows, depth, keys_only=False, definitions=True):
        """Return a random condition over `rows`, with connectives nested at most `depth` levels."""
        rng = self.rng
        random_value = rng.random()
        if depth and random_value < 0.7:
            parts = [
                self.generate_condition(rows, depth - 1, keys_only, definitions)
                for _ in range(rng.choice([2, 2, 2, 3]))
            ]
            return combine_conditions(rng.choice(["and", "or"]), parts)
        if random_value > 0.88:
            return negate_condition(self.generate_condition(rows, depth, keys_only, definitions))
        if definitions and not keys_only and rng.random() < 0.2:
            return self.generate_definition(rng.sample(rows, rng.randint(1, min(2, len(rows)))))
        if len(rows) == 1 or rng.random() < 0.3:
            return self.generate_unary_condition(rng.choice(rows))
        if keys_only or rng.random() < 0.4:
            return self.generate_key_comparison(*rng.sample(rows, 2))
        return self.generate_binary_condition(*rng.sample(rows, 2))

    def generate_definition(self, arguments):
        """Append a random definition to `definitions`, and return its call on `arguments`."""
        name = f"d{len(self.definitions)}"
        parameters = ["m", "n"][: len(arguments)]
        body = self.generate_body(parameters, definitions=False)
        self.definitions.append(f"define {name}({', '.join(parameters)}) if {body.text}")
        return Expression(
            f"{name}({', '.join(arguments)})",
            lambda environment: body.evaluate(
                {parameter: environment[argument] for parameter, argument in zip(parameters, arguments, strict=True)}
            ),
        )

    def generate_body(self, rows, definitions=True):
        """Return a rule body over `rows`. Existential variables make it true or false, never unknown."""
        rng = self.rng
        x, y = rows[0], rows[-1]
        if rng.random() < 0.55:
            return self.generate_condition(rows, rng.randint(0, 2), rng.random() < 0.5, definitions)
        relation_name = rng.choice(["wrote", "wrote", "owns"])
        ranges, parts = rng.choice(
            [
                (
                    {"p": PAPERS},
                    [self.build_relation_atom(relation_name, x, "p"), self.build_relation_atom(relation_name, y, "p")],
                ),
                (
                    {"p": PAPERS},
                    [self.build_relation_atom(relation_name, x, "p"), self.build_relation_atom(relation_name, y, "p")],
                ),
                (
                    {"p": PAPERS},
                    [
                        self.build_relation_atom(relation_name, x, "p"),
                        rng.choice([negate_condition, lambda operand: operand])(
                            self.build_relation_atom("wrote", y, "p")
                        ),
                    ],
                ),
                (
                    {"p": PAPERS, "q": PAPERS, "t": WORDS},
                    [
                        self.build_relation_atom(relation_name, x, "p"),
                        self.build_relation_atom("about", "p", "t"),
                        self.build_relation_atom(relation_name, y, "q"),
                        self.build_relation_atom("about", "q", "t"),
                    ],
                ),
                (
                    {"p": PAPERS, "s": [1, 2, 3], "t": [1, 2, 3]},
                    [
                        self.build_relation_atom("rated", x, "p", "s"),
                        self.build_relation_atom("rated", y, "p", "t"),
                        self.generate_comparison(
                            build_variable("s"), rng.choice([build_variable("t"), build_literal(2)])
                        ),
                    ],
                ),
                (
                    {"p": PAPERS, "s": [1, 2, 3]},
                    [self.build_relation_atom("rated", x, "p", "s"), self.build_relation_atom("rated", y, "p", "s")],
                ),
                (
                    {"z": self.ids},
                    [
                        self.generate_key_comparison(x, "z"),
                        self.generate_key_comparison(x, "z"),
                        self.generate_unary_condition("z"),
                    ],
                ),
                (
                    {"z": self.ids},
                    [self.generate_key_comparison(x, "z"), self.generate_condition([y, "z"], 1, False, definitions)],
                ),
                ({"z": self.ids}, [self.generate_band_condition(x, "z"), self.build_relation_atom("cites", y, "z")]),
                (
                    {"z": self.ids, "w": self.ids},
                    [
                        self.generate_key_comparison("w", "z"),
                        self.generate_binary_condition(x, "z"),
                        self.generate_binary_condition(rng.choice(rows), "w"),
                    ],
                ),
            ]
        )
        inner = combine_conditions("and", parts + [self.generate_condition(rows, 0, True)] * (rng.random() < 0.4))
        if rng.random() < 0.25:
            inner = combine_conditions("or", [inner, self.generate_condition(rows, 1, rng.random() < 0.7, definitions)])
        choices = [dict(zip(ranges, values, strict=True)) for values in itertools.product(*ranges.values())]
        return Expression(
            inner.text, lambda environment: any(inner.evaluate(environment | choice) for choice in choices)
        )


def generate_random_rule(generator):
    """Return the text of a rule and its expected constraints: {(rows, is_positive): weight}."""
    rng, ids = generator.rng, generator.ids
    weight_suffix, weight = rng.choice(
        [
            ("", math.inf),
            ("", math.inf),
            ("soft", 1),
            ("weight 2.5", 2.5),
            ("weight 2 per pair", 2),
            ("confidence 0.75", 0.5),
        ]
    )
    positive = rng.random() < 0.5
    if rng.random() < 0.15:
        body = generator.generate_body(["x"])
        rows = [row for row, name in enumerate(ids) if body.evaluate({"x": name})]
        text = f'{"" if positive else "not "}label(x, "vip") if ({body.text}) and x = x {weight_suffix}'
        return text, {((row,), positive): weight for row in rows}
    body = generator.generate_body(["x", "y"])
    pairs = {
        (min(a, b), max(a, b))
        for a, b in itertools.permutations(range(len(ids)), 2)
        if body.evaluate({"x": ids[a], "y": ids[b]})
    }
    degrees = Counter(row for pair in pairs for row in pair)
    weight_factors = {
        pair: 1 if "per pair" in weight_suffix else (1 / degrees[pair[0]] + 1 / degrees[pair[1]]) / 2 for pair in pairs
    }
    text = f"{'same' if positive else 'different'}(x, y) if ({body.text}) and x != y {weight_suffix}"
    return text, {(pair, positive): weight * fraction for pair, fraction in weight_factors.items()}


def compute_component_labels(pairs, n_rows):
    """Return the smallest row index in each row's connected component under `pairs`."""
    component_labels = list(range(n_rows))
    for a, b in pairs:
        low, high = sorted((component_labels[a], component_labels[b]))
        component_labels = [low if component == high else component for component in component_labels]
    return component_labels


def assert_program_matches_reference(seed, directory):
    """Assert that clp grounds and evaluates three random rules as the reference does, and return the job."""
    generator = RuleGenerator(seed)
    texts, expected = zip(*(generate_random_rule(generator) for _ in range(3)), strict=True)
    generator.write_tables(directory)
    statements = [*generator.definitions, *texts, 'seed "vip": "r0" weight 0']
    (directory / "rules.clp").write_text("\n".join([HEADER + generator.declare_relations(statements), *statements]))
    job = ground_program(parse_file(directory / "rules.clp"), read_table(directory / "data.csv"))
    problem, label_constraints = job.problem, job.problem.label_constraints
    actual_constraints = [
        (statement, (min(a, b), max(a, b)), kind, weight)
        for a, b, kind, weight, statement in list_constrained_pairs(problem)
    ]
    actual_constraints += zip(
        label_constraints.statements,
        zip(label_constraints.rows),
        label_constraints.is_positive,
        label_constraints.weights,
        strict=True,
    )
    for index, (text, expected_weights, match_stats) in enumerate(zip(texts, expected, job.rule_stats, strict=True)):
        rule_constraints = [
            ((rows, kind), weight) for statement, rows, kind, weight in actual_constraints if statement == index
        ]
        assert sorted(key for key, _ in rule_constraints) == sorted(expected_weights), (seed, text)
        assert all(math.isclose(weight, expected_weights[key]) for key, weight in rule_constraints), (seed, text)
        costs = Counter()
        for (rows, _), weight in expected_weights.items():
            costs.update(dict.fromkeys(rows, weight))
        expected_pair_count = 0 if "label" in text else len(expected_weights)
        assert (match_stats.row_count, match_stats.pair_count) == (len(costs), expected_pair_count), (seed, text)
        assert not expected_weights or math.isclose(match_stats.max_row_weight, max(costs.values())), (seed, text)
        assert not expected_weights or match_stats.example in [rows for rows, _ in expected_weights], (seed, text)
    for groups in problem.group_constraints:
        assert_groups_consistent(groups, problem)

    labels = np.array([0, 1, *(generator.rng.randint(0, 1) for _ in generator.ids[2:])], np.int32)
    violated_weights = [
        weight
        for expected_weights in expected
        for (rows, kind), weight in expected_weights.items()
        if (labels[rows[0]] == (labels[rows[1]] if len(rows) == 2 else 0)) != kind
    ]
    points = np.array(list(generator.features.values()))
    sse = sum(((points[labels == label] - points[labels == label].mean(axis=0)) ** 2).sum() for label in (0, 1))
    evaluation = evaluate_labels(problem, labels)
    assert evaluation.is_valid == (math.inf not in violated_weights), seed
    assert math.isclose(
        evaluation.objective, sse + 0.7 * sum(w for w in violated_weights if w < math.inf), rel_tol=1e-7
    ), seed
    return job


def assert_groups_consistent(groups, problem):
    """Assert that the signed sets count each pair at most once, and that spanning pairs preserve the components."""
    totals = Counter()
    for index, sign in enumerate(groups.signs):
        assert len(groups.sets[index]) > 1 and abs(sign) == 1
        totals.update(dict.fromkeys(itertools.combinations(sorted(groups.sets[index].tolist()), 2), int(sign)))
    assert set(totals.values()) <= {0, 1} or (groups.is_hard and groups.has_only_positive_sets)
    if groups.is_hard and groups.is_must_link and not groups.has_only_positive_sets:
        pairs = {pair for pair, total in totals.items() if total}
        spanning = np.sort(groups.spanning_pairs).tolist()
        assert set(map(tuple, spanning)) <= pairs
        assert compute_component_labels(spanning, problem.n_rows) == compute_component_labels(pairs, problem.n_rows)
