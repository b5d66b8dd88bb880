"""A mutation fuzzer for clp programs."""

import random
import re

from clp.diagnostics.errors import InputError
from clp.grounding.ground_program import ground_program
from clp.syntax.program_loader import parse_file
from clp.tables.readers import read_table
from tests.support.reference_rules import HEADER, RuleGenerator, generate_random_rule

STATEMENTS = """must_link("r0", "r1", "r2") weight 2 per pair
cannot_link from "links.csv" confidence 0.8
seed "vip": "r0"
not label("r1", "vip") soft
missing "?", 3
same(x, "r1") if on(x) = true or a("r2") > -1 and wrote(x, _)
define unused(m) if day(m) + 1 > "2024-03-01" and distance(m, "r0") < 1
"""
LIMITS = """size 1..90% in "vip" soft
sum(a(x) if not missing(a(x))) <= 50%
sum(a(x) * 2 if on(x) and wrote(x, _) and not missing(a(x))) >= -3 weight 2
mean(a(x) if not missing(a(x))) balanced within 2.5 confidence 0.9
count(x if on(x)) != 1 or distinct(a) <= 2 per on soft
clusters(x if on(x)) <= 2
count(x if c(x) = c(z) and z != x) < 4
share(x if not on(x)) 10..60%
for each x if on(x): count(y if c(x) = c(y) and same(x, y)) >= 1 weight 3
for each x if label(x, "vip"): count(y if wrote(x, p) and wrote(y, p) and different(x, y)) 0..2 required
label(y, "vip") if label(x, "vip") and c(x) != c(y) and not same(x, "r1")
same("r0", "r1") or different("r0", "r2") or not label("r1", "vip") soft
size balanced
outliers 25%
clusters 2..3
distance auto
features text(c, chars) * 2
"""
CLUSTER_TABLE = """clusters from "clusters.csv"
features a, day
centers fixed
size 1..seats(cluster)
not label(x, k) if on(x) and not cold(k) and k != "vip"
"""
PLANNING = """minimize clusters by seats
maximize clusters
minimize medoids
radius <= 2.5 soft
diameter <= 11 km
diameter <= 3 required
previous from "previous.csv" weight 2
moves <= 5%
links from "links.csv" soft skip unknown
sum(a(x) if not missing(a(x))) <= seats(cluster) or size != 2 per on
"""
MUTATION_TOKENS = [
    *[
        "(",
        ")",
        ",",
        '"',
        "`",
        "#",
        "\n",
        "-",
        "*",
        "/",
        "=",
        "!=",
        "<",
        ":",
        ".",
        "\x00",
        "“",
        "x",
        "y",
        "z",
        "p",
        "_",
        "not",
        "and",
        "or",
        "in",
        "if",
        "true",
        "id",
        "day",
        "c",
        "a",
        "on",
        "boss",
        "lower",
        "abs",
        "km",
        "missing",
        "contains",
        "wrote",
        "rated",
    ],
    *[
        "0",
        "-1",
        "1e999",
        "1e-320",
        "99999999999999999999",
        '""',
        '"r1"',
        '"2024-02-28"',
        '"."',
        '"data.csv"',
        '"rules.clp"',
        '"\x00"',
        "`*`",
        "2024-01-01",
    ],
    *(
        f"\n{line}\n"
        for line in [
            "seeds from c",
            "id a",
            "distance cosine",
            "minimize diameter",
            'include "rules.clp"',
            "ignore a",
            "rows weighted by a",
            'distances from "data.csv"',
        ]
    ),
]


def mutate_program(text, rng):
    """Return `text` after one to four random token deletions, replacements or insertions."""
    tokens = re.findall(r'"[^"\n]*"|[\w.]+|\s+|.', text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        tokens = tokens or ["\n"]
        token_index = rng.randrange(len(tokens))
        other_token = rng.choice(tokens)
        similar_tokens = [
            token
            for token in tokens + MUTATION_TOKENS
            if token[0].isalpha() == tokens[token_index][0].isalpha() and len(token) > 1
        ]
        column_references = re.findall(r"\w+\(\w\)", text)
        is_call = tokens[token_index + 1 : token_index + 4 : 2] == ["(", ")"]
        if is_call and rng.random() < 0.8:  # usually a type error with valid syntax
            tokens[token_index : token_index + 4] = [
                rng.choice([*column_references, *MUTATION_TOKENS[-21:-8], "x", "p"])
            ]
        else:
            tokens[token_index : token_index + 1] = rng.choice(
                [
                    [],
                    [other_token],
                    [rng.choice(similar_tokens)],
                    [rng.choice(MUTATION_TOKENS), " ", tokens[token_index]],
                ]
            )
    return "".join(tokens)


def fuzz_grounding(seed, directory, count):
    """Ground `count` mutations of one program and return each error code, or None for success.

    Any exception other than `InputError` propagates.
    """
    generator = RuleGenerator(seed)
    rng = random.Random(seed)
    rules = [generate_random_rule(generator)[0] for _ in range(2)]
    generator.write_tables(directory)
    (directory / "links.csv").write_text("a,b\nr0,r3\n")
    statements = [STATEMENTS, *generator.definitions, *rules]
    header = HEADER + generator.declare_relations(statements)
    parts = [header, *statements]
    table = read_table(directory / "data.csv")
    codes = []
    if seed % 2:
        parts = [re.sub(r"(?m)^clusters .*", "", header), *statements, *rng.sample(LIMITS.splitlines(), 6)]
    if seed % 3 == 2:
        (directory / "clusters.csv").write_text("name,a,day,seats,cold\nvip,1,2024-03-01,9,yes\nrest,,,20,no\n")
        (directory / "previous.csv").write_text("id,cluster\nr0,vip\nr1,rest\ngone,rest\n")
        parts = [
            re.sub(r"(?m)^(clusters|features) .*", "", header),
            CLUSTER_TABLE,
            *rng.sample(PLANNING.splitlines(), 3),
        ]
    for _ in range(count):
        mutated_index = rng.randrange(len(parts))
        text = "\n".join(
            mutate_program(part, rng) if index == mutated_index else part for index, part in enumerate(parts)
        )
        (directory / "rules.clp").write_text(text, encoding="utf-8")
        try:
            job = ground_program(parse_file(directory / "rules.clp"), table)
        except InputError as error:
            assert str(error).startswith("error[E")
            codes.append(error.diagnostic.code)
        else:
            assert all(
                isinstance(job.problem.statements[r.statement].format_evidence(r.example), str) for r in job.rule_stats
            )
            codes.append(None)
    return codes
