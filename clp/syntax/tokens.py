"""Source text, tokens, and quoting of names and strings."""

import bisect
import itertools
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from clp.diagnostics.errors import Span, raise_input_error

_QUOTE_OR_BREAK = re.compile(
    r"""("[^"\n]*"|'[^'\n]*'|`[^`\n]*`|\u201c[^\u201d\n]*\u201d)|(?<!\s)(?:[^\S\n]*+(?:#.*)?\n)++\s*"""
)


@dataclass(frozen=True, eq=False)
class SourceText:
    name: str  # as messages show it
    text: str  # with "\n" for every line break
    directory: Path  # the base of relative paths

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]

    def get_span(self, start: int, end: int) -> Span:
        line = bisect.bisect_right(self._line_starts, start)
        return Span(self.name, line, start - self._line_starts[line - 1] + 1, end - start, self._lines[line - 1])


class Token(NamedTuple):
    """A range of source text. Spans are built only on demand, since most tokens never appear in a message."""

    type: str
    start: int
    end: int
    source: SourceText

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    @property
    def single_line_text(self) -> str:
        """The text without its line breaks and comments."""
        text = self.text
        return _QUOTE_OR_BREAK.sub(lambda match: match[1] or " ", text) if "\n" in text else text

    @property
    def span(self) -> Span:
        return self.source.get_span(self.start, self.end)

    @property
    def value(self) -> str:
        """The text that a name, string or number stands for."""
        text = self.source.text[self.start : self.end]
        if self.type == "STRING" or self.type == "BACKTICKED":
            return text[1:-1].replace(text[0] * 2, text[0])
        if self.type == "PERCENTAGE":
            return "".join(text[:-1].split())
        if self.type == "NUMBER" and text[-1] == "%":
            return _convert_percentage("".join(re.sub("#.*", "", text[:-1]).split()))
        return "".join(text.split()) if self.type == "NUMBER" and text[0] == "-" else text

    @property
    def key(self) -> str:
        """The value of a name, for looking it up in any letter case."""
        return self.value.casefold()

    @property
    def is_name(self) -> bool:
        return self.type in ("NAME", "BACKTICKED")

    @property
    def path(self) -> Path:
        if "\0" in self.value:
            raise_input_error("E109", "no file has a null character in its name", self.span)
        return self.source.directory / self.value

    def extend_to(self, last: Token, type: str = "") -> Token:
        """Return the range from this token to the end of `last`."""
        return Token(type, self.start, last.end, self.source)


def _convert_percentage(number: str) -> str:
    """Return the decimal text of `number` / 100. Moving the point avoids the rounding error of a division."""
    mantissa, marker, exponent = number.lstrip("-").lower().partition("e")
    integer_digits, _, decimal_digits = mantissa.partition(".")
    integer_digits = integer_digits.zfill(3)
    sign = "-" if number.startswith("-") else ""
    return f"{sign}{integer_digits[:-2]}.{integer_digits[-2:]}{decimal_digits}{marker}{exponent}"


def format_code(code: str) -> str:
    """Return `code` in backticks for a message, or unchanged if it contains backticks, so that it can be pasted."""
    return code if "`" in code else f"`{code}`"


def format_identifier(name: str) -> str:
    """Return `name`, which must have no line break, as an identifier, in backticks if necessary."""
    is_plain = re.fullmatch(r"[^\W\d][\w.]*", name) and name.lower() != "not"
    return name if is_plain else "`" + name.replace("`", "``") + "`"


def quote_string(text: str) -> str:
    """Return `text`, which must have no line break, as a string literal."""
    return '"' + text.replace('"', '""') + '"'
