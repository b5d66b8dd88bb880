"""Parsing of one source text into statements, with syntax error reporting."""

import functools
import threading
from importlib import resources
from typing import Any, NoReturn

from lark import Lark, UnexpectedToken

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import suggest_close_match
from clp.syntax.lexer import ClpLexer
from clp.syntax.node_builder import NodeBuilder
from clp.syntax.nodes import IncludeNode, LinkNode, StatementNode
from clp.syntax.syntax_hints import find_syntax_hint
from clp.syntax.tokens import SourceText, Token

_PARSER_LOCK = threading.Lock()
_LINK_KEYWORDS = {"TOGETHER": ("must_link", "same"), "APART": ("cannot_link", "different")}
_OPERATORS = ("COMPARATOR", "PLUS", "MINUS", "TIMES", "DIVIDE", "IN", "NOT")
_TERMINAL_DESCRIPTIONS = {
    "NAME": "a name",
    "NUMBER": "a number",
    "STRING": "a quoted string",
    "COMPARATOR": "an operator",
    "END": "the end of the line",
}


def read_grammar() -> str:
    return resources.files("clp.grammar").joinpath("clp.lark").read_text(encoding="utf-8")


@functools.cache
def _get_parser() -> Lark:
    return Lark(read_grammar(), parser="lalr", lexer=ClpLexer, transformer=NodeBuilder())


def parse_source(source: SourceText) -> tuple[StatementNode | IncludeNode, ...]:
    """Return the statements of `source` in order, in linear time. Raises `InputError` for a syntax error."""
    with _PARSER_LOCK:
        parser: Any = _get_parser()
    interactive_parser = parser.parse_interactive(source)
    state = interactive_parser.parser_state
    unexpected = None
    links: list[LinkNode] = []
    try:
        for token in interactive_parser.lexer_thread.lex(state):
            if isinstance(token, LinkNode):
                links.append(token)
            else:
                state.feed_token(token)
    except UnexpectedToken:
        unexpected = token
    if unexpected is not None:  # raised outside the handler, so that Lark's exception is not chained to ours
        _raise_syntax_error(unexpected, interactive_parser.accepts(), state.value_stack)
    return tuple(sorted([*interactive_parser.feed_eof(), *links], key=lambda statement: statement.source_range.start))


def _raise_syntax_error(token: Token, expected: set[str], value_stack: list[Any]) -> NoReturn:
    """Raise the error for the unexpected `token`, given the `expected` terminals and the parser's `value_stack`."""
    brackets = [part for part in value_stack if isinstance(part, Token) and part.type == "LPAR"]
    if len(brackets) > sum(isinstance(part, Token) and part.type == "CLOSE" for part in value_stack):
        # A statement continues inside brackets, so after an unclosed bracket the parser fails on the next statement.
        before = token.source.text[brackets[-1].end : token.start]
        if token.type == "END" or ("\n" in before and not before.rpartition("\n")[2].strip() and "CLOSE" in expected):
            help_text = (
                None if token.type == "END" else f"add `)`, or else a comma or an operator before `{token.text}`"
            )
            raise_input_error("E103", "this bracket is not closed", brackets[-1].span, help=help_text)

    terminal_texts = {terminal.name: terminal.pattern.value for terminal in _get_parser().terminals}
    keywords = [word for name in sorted(expected) for word in _LINK_KEYWORDS.get(name, [terminal_texts.get(name, "")])]
    keywords = [word for word in keywords if word.isidentifier()]
    help_text = find_syntax_hint(token) or (suggest_close_match(token.text, keywords) if token.type == "NAME" else None)
    if "FEATURES" in expected:
        help_text = (
            help_text or f"statements start with {_format_alternatives([f'`{word}`' for word in sorted(keywords)])}"
        )
        raise_input_error("E100", f"a statement cannot start with `{token.text[:40]}`", token.span, help=help_text)

    hidden = {"ATTRIBUTE", "BACKTICKED", *_LINK_KEYWORDS}
    descriptions = _TERMINAL_DESCRIPTIONS
    if "COMPARATOR" in expected and "NUMBER" in expected:  # the bounds of a limit
        descriptions = descriptions | {"COMPARATOR": "`<=`, `>=`, `=`", "NUMBER": "a range such as `10..50`"}
        hidden.add("MINUS")
    elif "COMPARATOR" in expected:
        hidden |= {"LPAR", *_OPERATORS[1:]}
    elif "NUMBER" in expected:
        hidden.add("MINUS")
    options = [descriptions.get(name) or f"`{terminal_texts[name]}`" for name in expected - hidden]
    expected_text = _format_alternatives(
        sorted(options, key=lambda option: (option.startswith("the"), option.startswith("`"), option))
    )
    if token.type == "END":
        span = token.source.get_span(token.end, token.end + 1)
        raise_input_error("E101", f"the statement ends where {expected_text} should follow", span, help=help_text)
    raise_input_error(
        "E101",
        f"expected {expected_text}, found `{token.text[:40]}`",
        token.span,
        help=help_text or _find_token_hint(token, expected),
    )


def _find_token_hint(token: Token, expected: set[str]) -> str | None:
    if token.type == "PERCENT":
        return "write a plain number, such as 0.9 for 90%"
    if "DOTS" in expected and token.key in ("-", "to"):
        return "write a range with two dots, as in `10..50`"
    if token.type == "NAME" and "STRING" in expected:
        return "put it in quotes"
    if token.type == "STRING" and "BACKTICKED" in expected:
        return f"a name takes no quotes, or backticks if it has spaces: `{token.value}`"
    if token.type == "NAME" and "COMMA" in expected and "END" in expected and "SOFT" not in expected:
        return "separate columns with commas, and put a name with spaces in backticks"
    return None


def _format_alternatives(options: list[str]) -> str:
    return " or ".join([", ".join(options[:-1]), options[-1]] if len(options) > 1 else options)
