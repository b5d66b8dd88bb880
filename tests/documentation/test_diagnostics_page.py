"""docs/diagnostics.md lists every code, by the first line of its golden file."""

import os
import re

from tests.support.paths import GOLDEN_DIRECTORY, REPOSITORY_ROOT

PAGE = REPOSITORY_ROOT / "docs/diagnostics.md"
SECTION_HEADING = "## Every code\n"
TOPICS = {
    100: "Syntax",
    200: "Statements and rules",
    300: "Contradictions",
    400: "Tables and files",
    500: "Commands, clusterings and methods",
    600: "Trees and merging",
    700: "Learning, asking and refining",
    740: "Text, models and estimators",
    800: "Dask",
}


def render_code_tables():
    lines = {first_code: {} for first_code in TOPICS}
    for path in sorted(GOLDEN_DIRECTORY.glob("*/[EW]*.txt"), key=lambda path: (path.name[1:4], path.name)):
        code = path.name[:4]
        message = re.search(rf"\[{code}\]: (.*)", path.read_text(encoding="utf-8"))[1]
        message = re.sub(r"\b[EW]\d{3}_\w+\.", "file.", message).replace("|", r"\|").replace("<array>", "the array")
        topic = max(first_code for first_code in TOPICS if first_code <= int(code[1:]))
        lines[topic].setdefault(code, f"| [{code}](../tests/golden/{path.parent.name}/{path.name}) | {message} |\n")
    table_header = "| Code | For example |\n|---|---|\n"
    return "".join(
        f"\n### {title}\n\n{table_header}{''.join(lines[first_code].values())}" for first_code, title in TOPICS.items()
    )


def test_diagnostics_page_lists_every_code():
    introduction, _, code_tables = PAGE.read_text(encoding="utf-8").partition(SECTION_HEADING)
    if os.environ.get("UPDATE_GOLDEN"):
        PAGE.write_text(introduction + SECTION_HEADING + (code_tables := render_code_tables()), encoding="utf-8")
    assert code_tables == render_code_tables()
