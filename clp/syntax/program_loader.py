"""Loading of a program from a file or a string, with its includes resolved."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from clp.diagnostics.errors import InputError, Span, raise_input_error
from clp.runtime.text_decoding import decode_text
from clp.syntax.nodes import IncludeNode, Program, StatementNode
from clp.syntax.tokens import SourceText
lazy from clp.syntax.parser import parse_source

_MAX_INCLUDE_DEPTH = 32


def parse_file(path: str | os.PathLike[str]) -> Program:
    """Read a .clp file, whose paths are relative to its directory. Raises `InputError`."""
    loader = _ProgramLoader()
    loader.load_file(Path(path), None)
    return Program(tuple(loader.statements), tuple(loader.files.values()), str(Path(path)))


def parse_text(text: str) -> Program:
    """Parse a program, whose paths are relative to the working directory. Raises `InputError`."""
    loader = _ProgramLoader()
    if text.strip():
        loader.load_text(Program().name, text, Path())
    return Program(tuple(loader.statements), tuple(loader.files.values()))


@dataclass
class _ProgramLoader:
    statements: list[StatementNode] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)  # by real path
    include_stack: list[str] = field(default_factory=list)

    def load_text(self, name: str, text: str, directory: Path) -> None:
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        for statement in parse_source(SourceText(name, text, directory)):
            if isinstance(statement, IncludeNode):
                self.load_file(statement.file.path, statement.file.span)
            else:
                self.statements.append(statement)

    def load_file(self, path: Path, include_span: Span | None) -> None:
        """Append the statements of `path` unless it was already loaded. Raises E111 for an include cycle."""
        text = _read_text(path, include_span)
        real_path = os.path.realpath(path)
        if real_path in self.include_stack:
            cycle = [
                str(self.files[file])
                for file in (*self.include_stack[self.include_stack.index(real_path) :], real_path)
            ]
            raise_input_error("E111", f"{path} includes itself", include_span, notes=[" includes ".join(cycle)])
        if len(self.include_stack) > _MAX_INCLUDE_DEPTH:
            raise_input_error("E111", f"includes are nested more than {_MAX_INCLUDE_DEPTH} deep", include_span)
        if real_path not in self.files:  # reading a file twice would double its weights
            self.files[real_path] = path
            self.include_stack.append(real_path)
            self.load_text(str(path), text, path.parent)
            self.include_stack.pop()


def _read_text(path: Path, include_span: Span | None) -> str:
    try:
        return decode_text(path.read_bytes(), str(path))
    except InputError as error:
        help_text = "rules are plain text; save the file as UTF-8"
        raise_input_error("E110", error.diagnostic.message, error.diagnostic.span or include_span, help=help_text)
    except (OSError, ValueError) as error:
        raise_input_error(
            "E109", f"cannot read {path}: {(getattr(error, 'strerror', None) or str(error)).lower()}", include_span
        )
