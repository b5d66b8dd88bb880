"""HTML output for notebooks. It has no style sheet or script, so it cannot affect the enclosing page."""

from collections.abc import Sequence
lazy from base64 import b64encode

from clp.diagnostics.errors import Diagnostic
from clp.diagnostics.formatting import format_count
from clp.report.html.markup import HtmlContent, Markup, render_tag, to_markup

_MAX_SHOWN_WARNINGS = 20
_PREFORMATTED_STYLE = "margin:0.5em 0;white-space:pre;overflow-x:auto"


def render_notebook_html(summary: str, warnings: Sequence[Diagnostic], dendrogram_svg: str | None = None) -> str:
    """Return `summary` with its first line in bold, followed by `dendrogram_svg` and `warnings`."""
    headline, _, body = summary.partition("\n")
    image = None if dendrogram_svg is None else _render_image(dendrogram_svg)
    return render_tag("div", render_tag("strong", headline), _render_text(body), image, _render_warnings(warnings))


def _render_text(text: str) -> HtmlContent:
    lines = Markup("\n".join(to_markup(line) for line in text.strip("\n").split("\n")))
    return render_tag("pre", lines, style=_PREFORMATTED_STYLE) if lines else None


def _render_image(svg: str) -> HtmlContent:
    data_url = "data:image/svg+xml;base64," + b64encode(svg.encode()).decode()
    return Markup(render_tag("img", src=data_url, alt="the dendrogram", style="max-width:100%").removesuffix("</img>"))


def _render_warnings(warnings: Sequence[Diagnostic]) -> HtmlContent:
    if not warnings:
        return None
    messages = [_render_text(str(warning)) for warning in warnings[:_MAX_SHOWN_WARNINGS]]
    return render_tag("details", render_tag("summary", format_count(len(warnings), "warning")), messages, open="open")
