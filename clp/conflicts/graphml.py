"""GraphML export of conflicts, or of all hard constraints, for Gephi, Cytoscape, yEd or networkx."""

import io
import re
from collections.abc import Iterator, Sequence
from typing import Any

lazy import networkx as nx

from clp.conflicts.hard_constraints import HardPairs
from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import replace_control_characters
from clp.problem.conflicts import Conflict, Fact
from clp.problem.facts import build_fact, build_link_facts
from clp.problem.group_pairs import list_group_pairs
from clp.problem.job import Job

_MAX_EDGES = 200_000
_UNSAFE_ID_CHARACTER = re.compile(r"[^A-Za-z0-9.-]")


def render_graphml(job: Job, conflicts: Sequence[Conflict]) -> str:
    """Return a graph of the facts in `conflicts`, or of all hard links and seeds if `conflicts` is empty.

    Each row, cluster name, group and limit is a node, and each other fact is an edge.
    Raises `InputError` if the graph of all hard constraints would exceed the edge limit.
    """
    graph = nx.MultiGraph()
    for conflict_number, conflict in enumerate(conflicts, 1):
        if graph.number_of_nodes() > _MAX_EDGES:
            graph.graph["conflicts_left_out"] = len(conflicts) - conflict_number + 1
            break
        for fact in conflict.facts:
            _add_fact(graph, fact, conflict.rows, conflict=conflict_number, kind=conflict.kind)
    if not conflicts:
        for fact in _iterate_hard_facts(job):
            _add_fact(graph, fact)
    buffer = io.BytesIO()
    nx.write_graphml_xml(graph, buffer, named_key_ids=True)
    return buffer.getvalue().decode()


def _iterate_hard_facts(job: Job) -> Iterator[Fact]:
    """Yield a fact for each hard pair, and one for each set of a group constraint without negative sets."""
    problem = job.problem
    hard_pairs = HardPairs.from_problem(problem)
    edge_count = len(hard_pairs)
    unsigned_groups = []
    for group in problem.group_constraints:
        if not group.is_hard:
            continue
        if group.has_only_positive_sets:
            sets = group.sets.select_sets(group.sets.sizes > 1)
            unsigned_groups.append((group, sets))
            edge_count += len(sets.indices)
        elif (pairs := list_group_pairs(group, _MAX_EDGES)) is None:
            edge_count += _MAX_EDGES + 1
        else:
            hard_pairs = hard_pairs.concatenate_constraints(HardPairs.from_group(problem, group, pairs))
            edge_count += len(pairs)
    if edge_count > _MAX_EDGES:
        message = f"no conflict was found, and the graph of all hard constraints exceeds {_MAX_EDGES:,} edges"
        raise_input_error("E310", message, help="omit `--graph`")
    yield from build_link_facts(job, hard_pairs)
    for group, sets in unsigned_groups:
        for set_index in range(len(sets)):
            yield build_fact(job, group.statement, None, group.is_must_link, sets[set_index].tolist())


def _add_fact(graph: Any, fact: Fact, conflict_rows: Sequence[str] = (), **extra_attributes: object) -> None:
    """Add the nodes and edges of `fact`. A limit is connected to its cluster name, or else to `conflict_rows`."""
    endpoints = [_add_node(graph, "row", row_id) for row_id in fact.rows]
    if fact.cluster is not None:
        endpoints.append(_add_node(graph, "cluster", fact.cluster))
    fields = {"relation": fact.relation, "file": fact.place.file, "line": fact.place.line, "evidence": fact.evidence}
    attributes = {
        key: replace_control_characters(value) if isinstance(value, str) else value
        for key, value in (fields | extra_attributes).items()
        if value is not None
    }
    if fact.limit_description is not None:
        limit_node = _add_node(graph, "limit", f"{fact.place} {fact.limit_description}")
        endpoints = endpoints or [_add_node(graph, "row", row_id) for row_id in conflict_rows]
        edges = [[limit_node, endpoint] for endpoint in endpoints]
    elif len(endpoints) > 2:
        group_node = f"group:{graph.number_of_nodes()}"
        graph.add_node(group_node, type="group", label=replace_control_characters(str(fact.place)))
        edges = [[group_node, endpoint] for endpoint in endpoints]
    else:
        edges = [endpoints]
    # GraphML requires edge ids to be unique in the file, and networkx writes the key as the id.
    for first, second in edges:
        graph.add_edge(first, second, key=f"{first}:{second}:{graph.number_of_edges(first, second)}", **attributes)


def _escape_id(name: str) -> str:
    """Return `name` as part of an XML NMTOKEN: other characters than letters, digits, `.` and `-` become `_HEX_`."""
    return _UNSAFE_ID_CHARACTER.sub(lambda match: f"_{ord(match[0]):X}_", name)


def _add_node(graph: Any, node_type: str, name: str) -> str:
    """Add the node if it is new, and return its id."""
    node_id = f"{node_type}:{_escape_id(name)}"
    graph.add_node(node_id, type=node_type, label=replace_control_characters(name))
    return node_id
