"""Access to the pages of the manual."""

from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def read_language_reference():
    """Return the text of docs/language.md, followed by that of each page in docs/language/."""
    pages = [DOCS_DIRECTORY / "language.md", *sorted(DOCS_DIRECTORY.glob("language/*.md"))]
    return "\n".join(page.read_text(encoding="utf-8") for page in pages)
