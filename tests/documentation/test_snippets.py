"""Every command and snippet of the manual is run.

A page runs from top to bottom in a directory with a copy of `examples/`. A fence's info string selects the action:

    sh              each line is run, and must exit with 0, or with N if it ends in `# exits N`
    sh skip         installing, benchmarks and dialogues: `clp` lines are only checked for their options
    python          run, in one namespace for the page
    text output     lines that the previous block printed, in order; `...` stands for any text
    clp NAME        parsed, and written to NAME, or added to it after `append`; likewise `csv NAME`
    clp             parsed
    text, json, toml    ignored
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from clp.cli import main
from clp.cli.arguments import parse_arguments
from clp.syntax.parser import parse_source
from clp.syntax.tokens import SourceText
from tests.support.paths import REPOSITORY_ROOT

PAGES = [
    REPOSITORY_ROOT / "README.md",
    *sorted(REPOSITORY_ROOT.glob("docs/**/*.md")),
    *sorted(REPOSITORY_ROOT.glob("examples/**/README.md")),
]
FENCE = re.compile(r"^( *)```([^\n`]*)\n(.*?)^\1```$", re.DOTALL | re.MULTILINE)
VALID_INFO_STRING = re.compile(r"sh( skip)?|python|text( output)?|json|toml|(clp|csv)( \S+( append)?)?")
SHELL_OPERATORS = {"|", ">", ">>", "<", "&&", "||", ";", "(", ")"}

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))


class CodeBlock(NamedTuple):
    info_string: str
    text: str
    location: str


def iterate_code_blocks(page):
    text = page.read_text(encoding="utf-8")
    for match in FENCE.finditer(text):
        body = re.sub(f"(?m)^{match[1]}", "", match[3])
        yield CodeBlock(
            match[2], body, f"{page.relative_to(REPOSITORY_ROOT)}:{text.count(chr(10), 0, match.start()) + 1}"
        )


def read_prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def iterate_commands(block):
    """Yield each command line of `block` with its arguments, which are empty if it requires a shell."""
    for line in block.text.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        if arguments := list(lexer):
            yield line, [] if SHELL_OPERATORS & set(arguments) else arguments


def run_command(line, arguments):
    if arguments[:1] == ["cd"]:
        os.chdir(arguments[1])
        return 0
    if arguments[:1] == ["clp"]:
        return main(arguments[1:])
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(["bash", "-o", "pipefail", "-c", line], env=os.environ | {"PATH": path}).returncode


def matches_output(output, expected):
    """Return whether the lines of `expected` occur consecutively in `output`, where `...` is a wildcard."""

    def normalize_lines(text):
        return [" ".join(line.split()) for line in text.splitlines() if line.strip()]

    patterns = (
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in normalize_lines(expected)
    )
    return re.search("(?m)^" + "".join(patterns), "\n".join(normalize_lines(output)) + "\n") is not None


def write_file(block):
    language, *options = block.info_string.split()
    if language in ("clp", "csv") and options:
        with open(options[0], "a" if "append" in options else "w", encoding="utf-8") as file:
            file.write(block.text)


def run_block(block, namespace, capfd):
    """Run `block` and return its stderr and stdout."""
    language, *options = block.info_string.split()
    if language == "clp":
        parse_source(SourceText(block.location, block.text, Path()))
    write_file(block)
    if language == "python":
        exec(compile(block.text, block.location, "exec"), namespace)
    output = "".join(reversed(capfd.readouterr()))
    for line, arguments in iterate_commands(block) if language == "sh" else ():
        if not options:
            exit_code = run_command(line, arguments)
            output += "".join(reversed(capfd.readouterr()))
            exit_code_match = re.search(r"# exits (\d+)", line)
            assert exit_code == (int(exit_code_match[1]) if exit_code_match else 0), (
                f"{block.location}: {line}\n{output}"
            )
        elif arguments[:1] == ["clp"] and not {"--help", "--version", "--completion"} & set(arguments):
            parse_arguments(arguments[1:])
    return output


@parametrize_pages
def test_page_runs(page, tmp_path, monkeypatch, capfd):
    shutil.copytree(REPOSITORY_ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    namespace, output = {"__name__": "__main__"}, ""
    for block in iterate_code_blocks(page):
        assert VALID_INFO_STRING.fullmatch(block.info_string), (
            f"{block.location}: unsupported info string `{block.info_string}`"
        )
        if block.info_string == "text output":
            assert matches_output(output, block.text), (
                f"{block.location} expects\n{block.text}\nbut the output was\n{output}"
            )
        else:
            output = run_block(block, namespace, capfd)


@parametrize_pages
def test_page_has_no_unfenced_code(page):
    assert re.findall(r"\n\n {4}\S.*|@[A-Z_]+@|```.*", read_prose(page)) == []


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read_prose(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", read_prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_limits_index_links_every_limits_section():
    docs_directory = REPOSITORY_ROOT / "docs"
    expected = {
        page.relative_to(docs_directory).as_posix()
        for page in docs_directory.rglob("*.md")
        if "\n## Limits\n" in page.read_text(encoding="utf-8")
    }
    index_text = (docs_directory / "limits.md").read_text(encoding="utf-8")
    assert set(re.findall(r"\]\(([^)#]+)#limits\)", index_text)) == expected


def test_output_matching_respects_order_and_wildcards():
    output = "a  b\nin 0.3 s\nc\nd\n"
    assert matches_output(output, "a b\nin ... s\n...\nd")
    assert not any(matches_output(output, expected) for expected in ("a b\nc", "d\n...\nc", "a", "b"))
