"""Tokenization of source text with the terminals of the grammar.

Lark's own contextual lexer would read `idcustomer` as `id customer`, and takes longer to set up than a small job
takes to solve.
"""

import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NoReturn

from lark.lexer import Lexer

from clp.diagnostics.errors import raise_input_error
from clp.syntax.nodes import MAX_NESTING_DEPTH, LinkNode, WeightNode
from clp.syntax.tokens import SourceText, Token, quote_string

_DATE = r"(?:[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}|[0-9]{4}/[0-9]{1,2}/[0-9]{1,2}|[0-9]{1,2}([-/.])[0-9]{1,2}\2[0-9]{4})\b"
_CONTINUATION_TOKEN_TYPES = frozenset({"COMMA", "COLON", "IF", "AND", "OR"})
_CONTINUATION_KEYWORDS = frozenset({"if", "and", "or", "soft", "weight", "confidence", "required"})
_WORD_TOKEN_TYPES = frozenset({"NAME", "TOGETHER", "APART"})
_VALIDATED_TOKEN_TYPES = frozenset({"LPAR", "CLOSE", "DATE", "INVALID_CHARACTER"})
_OPEN_BRACKET = re.compile(r"[^\S\n]*\(")
_QUOTES = "\"'`\u201c\u201d\u201e\u2018"
_HELP_BY_CHARACTER = {
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`, or `!=` to compare",
    ";": "put each statement on a line of its own",
    "[": "use round brackets",
    "{": "use round brackets",
    "\u2264": "write `<=`",
    "\u2265": "write `>=`",
    "\u2260": "write `!=`",
    "\u2013": "write `-`",
    "\u2212": "write `-`",
    "\u00d7": "write `*`",
    "\u2026": "write `..`",
    ".": "a statement ends with its line, and a column of a row is written `column(x)`",
    **dict.fromkeys("\u00ab\u00bb\u2019\u201a\u00b4", 'use straight quotes: `"`'),
}


class ClpLexer(Lexer):
    """A lexer with no state between calls, so threads may share it."""

    __future_interface__ = 2  # Lark then passes `lex` the parser's state

    def __init__(self, configuration: Any) -> None:
        self.keywords: dict[str, str] = {}
        patterns = [f"(?P<DATE>{_DATE})"]
        for terminal in sorted(configuration.terminals, key=lambda terminal: -terminal.priority):
            if terminal.pattern.type == "str" and terminal.pattern.value.isidentifier():
                self.keywords[terminal.pattern.value] = terminal.name
            elif terminal.name not in configuration.ignore:
                patterns.append(f"(?P<{terminal.name}>{terminal.pattern.to_regexp()})")
        ignored = configuration.terminals_by_name[configuration.ignore[0]].pattern.to_regexp()
        self._pattern = re.compile(f"(?:{ignored})*+(?:{'|'.join(patterns)}|(?P<INVALID_CHARACTER>.))")
        self._simple_link_pattern = _compile_simple_link_pattern(configuration.terminals_by_name, ignored)

    def lex(self, lexer_state: Any, parser_state: Any) -> Iterator[Any]:
        """Yield tokens, and a complete `LinkNode` for each simple link line, which bypasses the parser."""
        source: SourceText = lexer_state.text
        text = source.text + "\n"
        actions = parser_state.parse_conf.states
        open_brackets: list[Token] = []
        first_token = None  # of the current statement
        last_token = Token("", 0, 0, source)
        can_end_statement = False
        offset = 0
        while match := self._pattern.match(text, offset):
            token_type = match.lastgroup or ""
            offset = match.end()
            if token_type == "END":
                can_end_statement = (
                    first_token is not None and not open_brackets and last_token.type not in _CONTINUATION_TOKEN_TYPES
                )
                continue
            start, end = match.span(token_type)
            if can_end_statement and first_token is not None and text[start:end].lower() not in _CONTINUATION_KEYWORDS:
                yield Token("END", first_token.start, last_token.end, source)
                first_token = None
            can_end_statement = False
            if first_token is None and (link_match := self._simple_link_pattern.match(text, start)):
                yield _build_simple_link(link_match, source)
                offset = link_match.end()
                continue
            if token_type in _WORD_TOKEN_TYPES:
                keyword_type = self.keywords.get(text[start:end].lower(), token_type)
                token_type = keyword_type if keyword_type in actions[parser_state.position] else "NAME"
            can_be_attribute = token_type in ("NAME", "BACKTICKED") and "ATTRIBUTE" in actions[parser_state.position]
            if can_be_attribute and _OPEN_BRACKET.match(text, end):
                token_type = "ATTRIBUTE"
            last_token = Token(token_type, start, end, source)
            if token_type in _VALIDATED_TOKEN_TYPES:
                _validate_token(last_token, open_brackets)
            first_token = first_token or last_token
            yield last_token
        if first_token is not None:
            yield Token("END", first_token.start, last_token.end, source)


def _compile_simple_link_pattern(terminals: Any, ignored: str) -> re.Pattern[str]:
    """Return the pattern for a one-line link between two rows, a fast path for large generated files."""
    must_link, cannot_link, string, number = (
        f"(?>{terminals[name].pattern.to_regexp()})" for name in ("TOGETHER", "APART", "STRING", "NUMBER")
    )
    rows = rf"\( *(?P<a>{string}|{number}) *, *(?P<b>{string}|{number}) *\)"
    weight_clause = f" +(?P<word>soft|(?:weight|confidence)(?= +(?P<number>{number})))(?(number) +{number})"
    line_end = rf"(?:{ignored})*+\n(?!(?:{ignored}|\n)*+(?i:{'|'.join(sorted(_CONTINUATION_KEYWORDS))}))"
    return re.compile(f"(?P<all>(?:(?P<together>{must_link})|{cannot_link}){rows}(?:{weight_clause})?){line_end}")


def _build_simple_link(match: re.Match[str], source: SourceText) -> LinkNode:
    rows = [Token("STRING" if match[group][0] in _QUOTES else "NUMBER", *match.span(group), source) for group in "ab"]
    weight_clause = None
    if keyword := match["word"]:
        number = Token("NUMBER", *match.span("number"), source) if match["number"] else None
        weight_clause = WeightNode(Token(keyword.upper(), *match.span("word"), source), number, False)
    return LinkNode(match["together"] is not None, tuple(rows), weight_clause, Token("END", *match.span("all"), source))


def _validate_token(token: Token, open_brackets: list[Token]) -> None:
    """Update the stack `open_brackets`. Raises for excessive nesting, an unquoted date or an invalid character."""
    if token.type == "LPAR":
        open_brackets.append(token)
        if len(open_brackets) > MAX_NESTING_DEPTH:
            raise_input_error("E105", f"brackets are nested more than {MAX_NESTING_DEPTH} deep", token.span)
    elif token.type == "CLOSE" and open_brackets:
        open_brackets.pop()
    elif token.type == "DATE":
        raise_input_error(
            "E104", f"the date {token.text} is not in quotes", token.span, help=f"write {quote_string(token.text)}"
        )
    elif token.type == "INVALID_CHARACTER":
        _raise_character_error(token)


def _raise_character_error(token: Token) -> NoReturn:
    character = token.text
    if character in _QUOTES:
        raise_input_error("E103", "this quote is not closed on its line", token.span)
    description = f"`{character}`"
    if not (character.isascii() and character.isprintable()):
        description = f"U+{ord(character):04X} {unicodedata.name(character, '').lower()}".strip()
    if character.isprintable():
        default_help = "text goes in quotes, and an unusual column name in backticks"
    else:
        default_help = "it is invisible: type this part again"
    help_text = _HELP_BY_CHARACTER.get(character, default_help)
    raise_input_error("E102", f"unexpected character {description}", token.span, help=help_text)
