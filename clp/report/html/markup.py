"""HTML building blocks. Every `str` is escaped, so a cell, row id or file name cannot inject markup."""

import html
from collections.abc import Iterable, Sequence

from clp.diagnostics.formatting import replace_control_characters
from clp.report.text_layout import truncate_text

_COLLAPSED_ROW_COUNT = 15
_MAX_TEXT_LENGTH = 600  # with the limits on table rows and plot markers, this bounds the page size


class Markup(str):
    """A string of HTML that needs no further escaping."""


type HtmlContent = str | Iterable[HtmlContent] | None


def to_markup(content: HtmlContent) -> Markup:
    """Concatenate `content`, escaping and truncating each string that is not `Markup`."""
    if isinstance(content, Markup):
        return content
    if isinstance(content, str):
        text = content if len(content) <= _MAX_TEXT_LENGTH else truncate_text(content, _MAX_TEXT_LENGTH)
        return Markup(html.escape(replace_control_characters(text)))
    return Markup("".join(map(to_markup, content or ())))


def render_tag(name: str, *content: HtmlContent, **attributes: str | float | None) -> Markup:
    """Return the element `name`. In attribute names, a trailing `_` is removed and any other `_` becomes `-`."""
    attribute_text = "".join(_render_attribute(key, value) for key, value in attributes.items() if value is not None)
    return Markup(f"<{name}{attribute_text}>{to_markup(content)}</{name}>")


def _render_attribute(key: str, value: str | float) -> str:
    text = html.escape(value) if isinstance(value, str) else format(value, ".4g")
    return f' {key.rstrip("_").replace("_", "-")}="{text}"'


def render_message(text: str) -> Markup:
    """Return `text` with each backtick-quoted part as a `code` element."""
    parts = truncate_text(text, _MAX_TEXT_LENGTH).split("`")
    if len(parts) % 2 == 0:
        return to_markup(text)
    return to_markup(render_tag("code", part) if index % 2 else part for index, part in enumerate(parts))


def render_preformatted(lines: Sequence[str]) -> Markup:
    """Return `lines` as a `pre` element."""
    return render_tag("pre", ((line, Markup("\n")) for line in lines))


def render_section(title: str, *content: HtmlContent) -> Markup:
    """Return a section whose id is derived from `title`."""
    return render_tag("section", render_tag("h2", title), *content, id=title.lower().replace(" ", "-"))


def render_note(text: str) -> Markup:
    """Return the message `text` as a de-emphasized paragraph."""
    return render_tag("p", render_message(text), class_="note")


def render_omitted_count(count: int, suffix: str = ", which `--json` lists") -> Markup | None:
    """Return a note that `count` entries were omitted, or None if `count` is not positive."""
    return render_note(f"and {count:,} more{suffix}") if count > 0 else None


def render_table(
    column_names: Sequence[HtmlContent], rows: Iterable[Sequence[HtmlContent]], right_aligned: Sequence[int] = ()
) -> Markup:
    """Return a scrollable table; `right_aligned` holds the indices of the right-aligned columns."""

    def render_row(tag: str, cells: Sequence[HtmlContent]) -> Markup:
        elements = (
            render_tag(tag, cell, class_="align-right" if index in right_aligned else None)
            for index, cell in enumerate(cells)
        )
        return render_tag("tr", elements)

    header = render_tag("thead", render_row("th", column_names))
    body = render_tag("tbody", (render_row("td", row) for row in rows))
    return render_tag("div", render_tag("table", header, body), class_="scroll")


def render_collapsible_table(
    column_names: Sequence[str], rows: Sequence[Sequence[HtmlContent]], right_aligned: Sequence[int] = ()
) -> Markup:
    """Return a table that shows its first `_COLLAPSED_ROW_COUNT` rows until the reader expands it."""
    table = render_table(column_names, rows, right_aligned)
    if len(rows) <= _COLLAPSED_ROW_COUNT:
        return table
    checkbox = render_tag("label", Markup('<input type="checkbox">'), f" show all {len(rows):,} rows", class_="note")
    return render_tag("div", table, checkbox, class_="collapsible")


def render_bar(fraction: float, label: str, color: str = "var(--accent)") -> Markup:
    """Return `label` next to a bar filled to `fraction`, which is clipped to [0, 1]."""
    fill = render_tag("i", style=f"width:{100 * min(max(fraction, 0), 1):.1f}%;background:{color}")
    return render_tag("span", render_tag("span", label), render_tag("span", fill, class_="track"), class_="bar")


def render_span(span: object) -> Markup:
    """Return a source location or file name."""
    return render_tag("span", str(span), class_="location")


def render_source(text: str) -> Markup:
    """Return the truncated source text of a statement."""
    return render_tag("code", truncate_text(text, 200), class_="source")


def render_cluster_name(name: str, color: str) -> Markup:
    """Return `name` after a swatch of `color`."""
    swatch = render_tag("i", class_="swatch", style=f"background:{color}")
    return render_tag("b", swatch, truncate_text(name, 40), class_="cluster-name")
