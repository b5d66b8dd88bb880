"""Decoding of a file's bytes to text."""

import math

lazy from charset_normalizer import from_bytes

from clp.diagnostics.errors import Span, raise_input_error

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode_text(data: bytes, source: str = "the file") -> str:
    """Decode UTF-8, UTF-16 with a byte-order mark, or Windows-1252, and drop that mark. Raises `InputError`."""
    # The library rates samples as prose, and tables full of symbols then lose valid UTF-8 to Windows-1252.
    # A sample of one byte leaves it only the question of which encodings fit the whole file.
    match = from_bytes(
        data, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    help_text = "save it as UTF-8 (in Excel, `CSV UTF-8`)"
    if match is None:
        raise_input_error(
            "E403", f"{source} is not text in UTF-8, UTF-16 or Windows-1252", Span(source), help=help_text
        )
    text = str(match)
    if (nul_index := text.find("\0")) >= 0:
        span = Span(source, text.count("\n", 0, nul_index) + 1)
        raise_input_error(
            "E403", f"{source} contains a NUL byte, so it is not a text file", span, help=f"remove that, or {help_text}"
        )
    return text
