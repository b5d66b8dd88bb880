import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lark import Lark

from clp.diagnostics.errors import InputError
from clp.syntax import nodes, parser
from clp.syntax.parser import read_grammar
from clp.syntax.program_loader import parse_file, parse_text
from clp.syntax.tokens import SourceText, Token, quote_string


def format_expression(expression):
    if isinstance(expression, Token):
        return expression.value
    head = expression.operator if isinstance(expression, nodes.OperationNode) else expression.name.value
    return f"({head} {' '.join(map(format_expression, expression.operands))})"


def get_error_code(text):
    with pytest.raises(InputError) as caught:
        parse_text(text)
    return caught.value.diagnostic.code


def test_grammar_has_no_conflicts():
    assert Lark(read_grammar(), parser="lalr", strict=True).parse("clusters 3\n").children


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a(x) or not b(x) and c(x)", "(or (a x) (and (not (b x)) (c x)))"),
        ("not a(x) == 1 - 2 - 3 * -b(y)", "(not (= (a x) (- (- 1 2) (* 3 (- (b y))))))"),
        ("1 < a(x) <= 2", "(and (< 1 (a x)) (<= (a x) 2))"),
        ("a(x) NOT IN (-1, 'b')", "(not (in (a x) -1 b))"),
        (
            "weight(x)-1 > `a b`(y) and size(x) = Sepal.Length(y)",
            "(and (> (- (weight x) 1) (a b y)) (= (size x) (Sepal.Length y)))",
        ),
        ("same(x) = label(y) or in(x) or notes(x) or soft(x)", "(or (= (same x) (label y)) (in x) (notes x) (soft x))"),
    ],
)
def test_precedence_and_keywords_as_columns(body, expected):
    (rule,) = parse_text(f"same(x, y) if {body} weight 2").statements
    assert format_expression(rule.body) == expected
    assert rule.weight_clause.number.value == "2"


def test_statements_continue_across_lines():
    text = """
    features a,   # why
       b
    different(x, y) if
       a(x) = "#" and
       (b(x)
         = 1)

       # more
       or b(y) = 2
       confidence 0.9
    id weight
    """
    source_ranges = [statement.source_range for statement in parse_text(text).statements]
    assert [(source_range.span.line, source_range.single_line_text) for source_range in source_ranges] == [
        (2, "features a, b"),
        (4, 'different(x, y) if a(x) = "#" and (b(x) = 1) or b(y) = 2 confidence 0.9'),
        (12, "id weight"),
    ]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_parse_file_handles_encodings_and_line_endings(tmp_path, line_end):
    text = "\ufeffCLUSTERS\u00a03\n\n\tSeed \u201cv i p\u201d: \u2018a\u2019, 'b',007\nMust-Link(-7, \"C:\\new\")"
    (tmp_path / "rules.clp").write_bytes(text.replace("\n", line_end).encode())
    clusters, seed, link = parse_file(tmp_path / "rules.clp").statements
    assert [token.value for token in (*clusters.values, seed.name, *seed.rows, *link.rows)] == [
        *("3", "v i p", "a", "b", "007", "-7", "C:\\new")
    ]
    assert (link.is_must_link, link.source_range.span.line) == (True, 4)


def test_quoted_text_is_parsed_literally():
    rng = random.Random(0)
    for _ in range(200):
        text = "".join(rng.choices("a\"'`#\\(), \u201c\u201d", k=rng.randint(0, 6)))
        (link,) = parse_text(f"must_link({quote_string(text)}, 1)").statements
        assert [row.value for row in link.rows] == [text, "1"]


@pytest.mark.parametrize(
    "text",
    [
        *("size", "size 10", "sum(demand)", "size balanced 3", "outliers", "rows weighted a", "clusters any 3"),
        *("clusters 2..", "distance manhattan", "features location(a, b, c)", "idcustomer", "clusters 3 id a"),
        "minimize split",
    ],
)
def test_invalid_syntax_is_rejected(text):
    assert get_error_code(text) in ("E100", "E101", "E107")


@pytest.mark.parametrize(
    "body",
    ["(" * 10_000 + "1" + ")" * 10_000, "not " * 10_000 + "a(x)", "- " * 10_000 + "1", "1" + " + 1" * 10_000],
    ids=len,
)
def test_deep_nesting_is_rejected(body):
    assert get_error_code(f"same(x, y) if {body}") == "E105"


@pytest.mark.parametrize("date", ["2024-01-05", "2024/1/5", "5/1/2024", "05.01.2024", "05-01-2024"])
def test_bare_dates_are_rejected(date):
    assert get_error_code(f"same(x, y) if day(x) > {date}") == "E104"


def test_includes_are_relative_and_read_once(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "main.clp").write_text('include "sub/a.clp"\ninclude "sub/b.clp"\nclusters 2')
    (tmp_path / "sub/a.clp").write_text('include "../sub/b.clp"')
    (tmp_path / "sub/b.clp").write_text('links from "links.csv"')
    program = parse_file(tmp_path / "main.clp")
    assert [type(statement) for statement in program.statements] == [nodes.LinkTableNode, nodes.SettingNode]
    assert program.statements[0].file.path.resolve() == tmp_path / "sub/links.csv"
    assert [path.name for path in program.files] == ["main.clp", "a.clp", "b.clp"]


@pytest.mark.parametrize(("count", "message"), [(3, "includes itself"), (100, "nested more than")])
def test_include_cycles_are_rejected(tmp_path, count, message):
    for index in range(count):
        (tmp_path / f"{index}.clp").write_text(f'include "{(index + 1) % count}.clp"')
    with pytest.raises(InputError, match=re.escape(message)):
        parse_file(tmp_path / "0.clp")


def test_threads_share_the_parser():
    def parse_link_rows(first):
        program = parse_text("".join(f"must_link({first},\n{row})\n" for row in range(300)))
        return [[int(row.value) for row in link.rows] for link in program.statements]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(parse_link_rows, range(4))) == [[[first, row] for row in range(300)] for first in range(4)]


@pytest.mark.parametrize(
    ("text", "help_text"),
    [
        ("// note", "`#`"),
        ("k = 3", "`clusters 3`"),
        ("clusters: 3", "`clusters 3`"),
        ("clusters auto", "`clusters 2..8`"),
        ("min_size 2", "`size >= 10`"),
        ("2 <= size <= 5", "two dots"),
        ("size >= 2 and size <= 5", "two dots"),
        ("size between 2 and 5", "two dots"),
        ('size("vip") <= 5', 'in "vip"'),
        ("sum(kg) <= 1,000", "without commas"),
        ("size <= seats", "`seats(cluster)`"),
        ("minimize cluster", "`clusters`"),
        ("avg(age) <= 50", "`mean`"),
        ("seed 42", "`--seed`"),
        ("features *", "default columns"),
        ("same(x, y) :- a(x) = a(y)", "`if`"),
        ("same(x, y) if a(x) = a(y), b(x) > 1", "`and`"),
        ("same(x, y) if a(x) <> a(y)", "`!=`"),
        ("same(x, y) if a(x) between 1 and 2", "two comparisons"),
        ("same(x, y) if a(x) IS NULL", "`missing("),
        ("must_link(1, 2) hard", "omit it"),
        ("must_link(1, 2) weight=2", "`weight 2`"),
        ("seed \u00aba\u00bb: 1", "straight quotes"),
        ("clusters 3\u200b", "invisible"),
    ],
)
def test_foreign_syntax_gets_hint(text, help_text):
    with pytest.raises(InputError) as caught:
        parse_text(text)
    assert help_text in caught.value.diagnostic.help


def test_simple_link_fast_path_matches_parser(monkeypatch):
    rng = random.Random(0)
    rows = ['"a"', "'b'", '"c""d"', '"#)"', "\u201ce\u201d", "7", "1.5", "-3", "x", '"a", "b"']
    endings = ["", "", " soft", " weight 2", "  confidence .9 # c", " weight 2 per pair", " weight", "soft", " softly"]
    endings += ["\n\n # c\n soft", "\nWeight 3", "\nif a(x) > 1", "\nid a", ' \ninclude "f"', ",", "\nsize 1..2 and"]

    def generate_line():
        word = rng.choice(["must_link", "cannot-link", "Same", "different", "same.a", "label"])
        return f"{word}({rng.choice(rows)}, {rng.choice(rows)}){rng.choice(endings)}"

    def parse_or_get_error(source):
        try:
            return parser.parse_source(source)
        except InputError as error:
            return error.diagnostic

    sources = [
        SourceText("f", "\n".join(generate_line() for _ in range(rng.randint(1, 2))), Path()) for _ in range(3000)
    ]
    fast_path_results = list(map(parse_or_get_error, sources))
    monkeypatch.setattr(parser._get_parser().parser.lexer, "_simple_link_pattern", re.compile("(?!)"))
    assert sum(isinstance(result, tuple) for result in fast_path_results) > 300
    assert fast_path_results == list(map(parse_or_get_error, sources))
