"""A shortcut for running the local search on a `Problem`."""

from clp.graph.contraction import contract_must_links
from clp.runtime.context import RunContext
from clp.solvers.local_search.solve import run_search


def search_labels(problem, max_listed_pairs=200_000, **context_options):
    """Return the labels that the search finds for `problem`, or None; `context_options` go to `RunContext`."""
    return run_search(problem, contract_must_links(problem, max_listed_pairs), RunContext(**context_options)).labels
