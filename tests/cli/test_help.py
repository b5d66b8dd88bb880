"""`--help`, shell completion, and the grammar for editors."""

import inspect
import json
import re
import shlex
import subprocess
from importlib import resources

import pytest

import clp
from clp.cli import main
from clp.cli.arguments import parse_arguments
from clp.cli.command_registry import COMMAND_NAMES, import_command
from clp.cli.completion import SHELLS, build_completion_script
from clp.syntax.parser import read_grammar
from tests.support.manual import read_language_reference
from tests.support.paths import REPOSITORY_ROOT

PATTERNS = json.loads(resources.files("clp.grammar").joinpath("clp.tmLanguage.json").read_text("utf-8"))["patterns"]


@pytest.mark.parametrize("command", ["", *COMMAND_NAMES])
def test_help_has_examples_that_parse(command, capfd):
    assert main([*command.split(), "--help"]) == 0
    examples = re.findall(r"(?m)^  clp (.*)", capfd.readouterr().out.partition("examples:")[2])
    assert examples
    for words in (shlex.split(example) for example in examples if "--help" not in example):
        assert parse_arguments(words)[0] == (command or words[0])


@pytest.mark.parametrize(
    ("command_line", "usage"), [("", "COMMAND"), ("help", "COMMAND"), ("help why", "why"), ("-h why", "why")]
)
def test_help_aliases_print_usage(command_line, usage, capfd):
    assert main(command_line.split()) == 0
    assert capfd.readouterr().out.startswith(f"usage: clp {usage} ")


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_every_argument_is_a_keyword_in_python(command):
    names = {
        argument.flags[-1].lstrip("-").replace("-", "_") for argument in import_command(command).COMMAND_SPEC.arguments
    }
    assert names - {"quiet"} <= inspect.signature(getattr(clp, command)).parameters.keys()


@pytest.mark.parametrize("shell", SHELLS)
def test_completion_lists_every_command_and_option(shell, capfd):
    assert main(["--completion", shell]) == 0
    script = capfd.readouterr().out
    flags = {
        flag
        for name in COMMAND_NAMES
        for argument in import_command(name).COMMAND_SPEC.arguments
        for flag in argument.flags
    }
    assert [
        word for word in (*COMMAND_NAMES, *(flag[2:] for flag in flags if flag[0] == "-")) if word not in script
    ] == []


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("so", ["solve"]),
        ("solve da", ["data.csv"]),
        ("solve data.csv ru", ["rules.clp"]),
        ("solve data.csv rules.clp --ti", ["--time-limit"]),
        ("solve data.csv rules.clp --method cp", ["cpsat"]),
        ("tree data.csv rules.clp --linkage w", ["ward"]),
        ("score data.csv rules.clp clusters.csv --truth tr", ["truth.csv"]),
    ],
)
def test_bash_completes(command_line, expected):
    words = ["clp", *command_line.split()]
    script = f"""{build_completion_script("bash")}
        COMP_WORDS=({" ".join(words)}); COMP_CWORD={len(words) - 1}
        COMP_LINE="clp {command_line}"; COMP_POINT=${{#COMP_LINE}}
        _shtab_clp; printf '%s\\n' "${{COMPREPLY[@]}}" """
    process = subprocess.run(
        ["bash"], input=script, cwd=REPOSITORY_ROOT / "examples/iris", capture_output=True, text=True
    )
    assert process.stdout.split() == expected


def list_scopes(line):
    """Tokenize `line` as TextMate does: the earliest match wins, and the first pattern breaks ties."""
    scopes = []
    offset = 0
    while True:
        matches = [(re.compile(pattern["match"]).search(line, offset), pattern["name"]) for pattern in PATTERNS]
        if not (matches := [(match, name) for match, name in matches if match]):
            return scopes
        match, name = min(matches, key=lambda candidate: candidate[0].start())
        assert not line[offset : match.start()].strip(), line
        scopes.append((match[0].strip(), name.split(".")[0]))
        offset = match.end()


def test_editors_highlight_the_keywords_of_the_parser():
    """The language reference must use every keyword, so this also checks it against the grammar."""
    keywords = {*re.findall(r'"(\w+)"i', read_grammar()), "must_link", "cannot_link", "same", "different"}
    reference = read_language_reference()
    lines = [line for block in re.findall(r"```clp.*\n([^§]*?)```", reference) for line in block.splitlines()]
    for cell in re.findall(r"(?m)^\| (`.*?) \|", reference):
        lines += re.findall("`([^`]+)`", cell)
    highlighted = {
        word
        for line in lines
        for text, scope in list_scopes(line)
        if scope in ("keyword", "storage", "constant")
        for word in re.findall(r"\b[a-z_][a-z_\d]*\b", text)
    }
    assert highlighted - {"words", "chars", "true", "false"} == keywords


@pytest.mark.parametrize(("terminal", "scope"), [("NAME", "variable"), ("BACKTICKED", "variable"), ("STRING", "str")])
def test_editors_read_tokens_as_the_parser_does(terminal, scope):
    patterns = [pattern["match"] for pattern in PATTERNS if pattern["name"].startswith(scope)]
    forms = re.search(f"(?m)^{terminal}: /(.*)/$", read_grammar())[1].split("|")
    assert set(forms) <= set("|".join(patterns).split("|"))


def test_columns_named_like_keywords_are_not_highlighted():
    scopes = dict(list_scopes('same(x, y) if weight(x) = size(y) and soft.id(x) = "# a"  weight 2  # b'))
    assert [scopes[text] for text in ("size", "soft.id", '"# a"', "# b")] == ["entity", "entity", "string", "comment"]
    assert list_scopes("features weight, size")[1:] == [
        ("weight", "variable"),
        (",", "punctuation"),
        ("size", "variable"),
    ]
