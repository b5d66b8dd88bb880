"""The report's conflict section: each conflict as a graph next to its source lines."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np

from clp.numerics.array_types import Float64Array
from clp.problem.conflicts import Conflict, Fact
from clp.problem.facts import describe_fact
from clp.report.html.markup import (
    Markup,
    render_message,
    render_note,
    render_omitted_count,
    render_section,
    render_source,
    render_span,
    render_tag,
)
from clp.report.html.plot_layers import render_legend_entry
from clp.report.text_layout import truncate_text

if TYPE_CHECKING:
    from clp.results.check import Check

_MAX_SHOWN_CONFLICTS = 30
_MAX_SHOWN_FACTS = 40
_MAX_DRAWN_FACTS = 250
_MAX_DRAWN_NODES = 60
_MAX_NUMBERED_EDGES = 24
_DENSE_NODE_THRESHOLD = 16
_WIDTH = 440.0
_MARGINS = np.array([62.0, 30.0])
_SELF_LOOP_CONTROL_POINTS = np.array([[-60.0, -60.0], [60.0, -60.0]])
_CSS_CLASS_BY_RELATION = {"together": "must-link", "inside": "must-link", "limit": "limit-edge"}

GraphNode = tuple[str, str]  # the kind (row, name, group or limit) and the label


def render_conflicts(check: Check) -> Markup:
    """Return the section that shows the conflicts of `check`."""
    source_by_span = {str(statement.span): statement.text for statement in check.job.problem.statements}
    legend = render_tag(
        "div",
        render_legend_entry("must-link", "same cluster"),
        render_legend_entry("cannot-link", "different clusters"),
        render_legend_entry("name", "cluster name"),
        class_="legend",
    )
    cards = [_render_conflict(conflict, source_by_span) for conflict in check.conflicts[:_MAX_SHOWN_CONFLICTS]]
    return render_section("Conflicts", legend, cards, render_omitted_count(len(check.conflicts) - len(cards)))


def _render_conflict(conflict: Conflict, source_by_span: Mapping[str, str]) -> Markup:
    """Return the card of `conflict`: its message, graph, facts, notes and help."""
    diagnostic = conflict.diagnostic
    facts = conflict.facts
    items = []
    previous_span = None
    for fact in facts[:_MAX_SHOWN_FACTS]:
        span = str(fact.place)
        source = render_source(source_by_span[span]) if span in source_by_span and span != previous_span else None
        description = render_tag("div", render_message(describe_fact(fact)))
        items.append(render_tag("li", render_span(span), source, description))
        previous_span = span
    fact_note_prefixes = (*{f"{fact.place} " for fact in facts}, "and ")  # such notes duplicate the list items
    notes = [render_note(note) for note in diagnostic.notes if not note.startswith(fact_note_prefixes)]
    if diagnostic.help:
        notes.append(render_tag("p", render_tag("b", "Help: "), render_message(diagnostic.help), class_="help"))
    details = render_tag("div", render_tag("ol", items), render_omitted_count(len(facts) - len(items)), notes)
    tags = [diagnostic.code, "minimal"] if conflict.minimal else [diagnostic.code]
    title = render_tag(
        "h3", render_message(diagnostic.message), [render_tag("span", tag, class_="tag") for tag in tags]
    )
    columns = render_tag("div", _render_graph(facts, source_by_span), details, class_="columns")
    return render_tag("article", title, columns, class_="conflict")


def _build_graph(facts: Sequence[Fact], source_by_span: Mapping[str, str]) -> Any:
    """Return a multigraph of `facts` whose nodes are rows and cluster names.

    A fact about more than two rows is a `group` node adjacent to each of them. A limit is a node adjacent to its
    cluster name or, if it has none, to one node of each other connected component.
    """
    graph = nx.MultiGraph()
    numbered_facts = sorted(enumerate(facts, 1), key=lambda item: item[1].relation == "limit")  # limits last
    for number, fact in numbered_facts[:_MAX_DRAWN_FACTS]:
        row_nodes = [("row", row) for row in fact.rows[:_MAX_DRAWN_NODES]]
        if fact.relation == "limit":
            limit_node = ("limit", source_by_span.get(str(fact.place), str(fact.place)))
            if fact.cluster is None:
                components = nx.connected_components(graph)
                edges = [(limit_node, min(component)) for component in components if limit_node not in component]
            else:
                edges = [(limit_node, ("name", fact.cluster))]
            graph.add_node(limit_node)
        elif fact.cluster is not None:
            edges = [(node, ("name", fact.cluster)) for node in row_nodes]
        elif len(row_nodes) == 2 and fact.relation in ("together", "apart"):
            edges = [(row_nodes[0], row_nodes[1])]
        else:
            edges = [(node, ("group", str(number))) for node in row_nodes]
        for edge in edges:
            if len(graph) + sum(node not in graph for node in edge) <= _MAX_DRAWN_NODES:
                graph.add_edge(*edge, number=number, fact=fact)
    return graph


def _compute_layout(graph: Any) -> dict[GraphNode, Float64Array]:
    """Return each node's position in [-1, 1]^2. Paths, cycles, dense and disconnected graphs get a circular layout."""
    simple_graph = nx.Graph(graph)
    if len(simple_graph) <= 2:
        x_coordinates = (-0.7, 0.7) if len(simple_graph) == 2 else (0,)
        return {node: np.array([x, 0.0]) for node, x in zip(simple_graph, x_coordinates, strict=True)}
    degrees = dict(simple_graph.degree)
    start_node = min(degrees, key=degrees.__getitem__)
    node_order = list(dict.fromkeys([*nx.dfs_preorder_nodes(simple_graph, start_node), *simple_graph]))
    layout = nx.circular_layout(node_order)
    if max(degrees.values()) > 2 and nx.density(simple_graph) <= 0.6 and nx.is_connected(simple_graph):
        layout = nx.kamada_kawai_layout(simple_graph, pos=layout)
    positions = np.array([layout[node] for node in simple_graph])
    positions -= (positions.max(axis=0) + positions.min(axis=0)) / 2
    return dict(zip(simple_graph, positions / np.maximum(np.abs(positions).max(axis=0), 0.3), strict=True))


def _render_graph(facts: Sequence[Fact], source_by_span: Mapping[str, str]) -> Markup | None:
    """Return a figure of the graph of `facts`, or None if it has no nodes."""
    graph = _build_graph(facts, source_by_span)
    if not len(graph):
        return None
    size = np.array([_WIDTH, min(20.0 + 45 * len(graph), _WIDTH)])
    positions = {node: size / 2 + point * (size / 2 - _MARGINS) for node, point in _compute_layout(graph).items()}
    is_dense = len(graph) > _DENSE_NODE_THRESHOLD
    svg = render_tag(
        "svg",
        _render_edges(graph, positions),
        (_render_node(node, position, is_dense) for node, position in positions.items()),
        viewBox="0 0 {:g} {:g}".format(*size),
        class_="graph dense" if is_dense else "graph",
        role="img",
        aria_label="The conflict as a graph",
    )
    has_all_rows = all(("row", row) in graph for fact in facts for row in fact.rows)
    is_truncated = len(facts) > _MAX_DRAWN_FACTS or not has_all_rows
    return render_tag("figure", svg, render_note("The graph is truncated.") if is_truncated else None)


def _render_edges(graph: Any, positions: Mapping[GraphNode, Float64Array]) -> Iterator[Markup]:
    """Yield the edges as Bézier curves that separate parallel edges, then badges with their facts' list numbers."""
    badges = []
    for first, second, parallel_index, attributes in graph.edges(keys=True, data=True):
        start, end = positions[first], positions[second]
        midpoint = (start + end) / 2
        if first == second:
            midpoint += [0, -45]
            command = "C"
            control_points = list(start + _SELF_LOOP_CONTROL_POINTS)
        else:
            curvature = (parallel_index - (graph.number_of_edges(first, second) - 1) / 2) * 0.45
            normal_offset = curvature * (end - start)[::-1] * [1, -1]
            midpoint += normal_offset / 2
            command = "Q"
            control_points = [midpoint + normal_offset / 2]
        coordinates = " ".join(f"{value:.0f}" for value in itertools.chain(*control_points, end))
        path = f"M{start[0]:.0f} {start[1]:.0f}{command}{coordinates}"
        fact = attributes["fact"]
        tooltip = render_tag("title", truncate_text(f"{fact.place}: {describe_fact(fact)}", 100).replace("`", ""))
        yield render_tag("path", tooltip, d=path, class_=_CSS_CLASS_BY_RELATION.get(fact.relation, "cannot-link"))
        if graph.number_of_edges() <= _MAX_NUMBERED_EDGES and "group" not in (first[0], second[0]):
            if graph.number_of_edges() > len(graph):  # diagonals intersect at their midpoints
                midpoint += 0.1 * (end - start)
            badges.append(_render_badge(str(attributes["number"]), midpoint))
    yield from badges


def _render_badge(number: str, position: Float64Array) -> Markup:
    content = render_tag("circle", r=9), render_tag("text", number, y=4)
    return render_tag("g", content, class_="badge", transform=_format_translation(position))


def _render_node(node: GraphNode, position: Float64Array, is_dense: bool) -> Markup:
    kind, text = node
    if kind == "group":
        return _render_badge(text, position)
    max_length = 9 if is_dense else 15
    label = truncate_text(text, 24 if kind == "limit" else max_length)
    width, height = (5.6 * len(label) + 8, 16) if is_dense else (7.4 * len(label) + 16, 26)
    position = np.array([np.clip(position[0], width / 2 + 1, _WIDTH - width / 2 - 1), position[1]])
    corner_radius = height / 2 if kind == "row" else 2
    tooltip = render_tag("title", truncate_text(text, 100))
    box = render_tag("rect", x=-width / 2, y=-height / 2, width=width, height=height, rx=corner_radius)
    caption = render_tag("text", label, y=height / 6)
    return render_tag("g", tooltip, box, caption, class_=kind, transform=_format_translation(position))


def _format_translation(position: Float64Array) -> str:
    return "translate({:.0f} {:.0f})".format(*position)
