"""The size limits of hierarchical clustering, checked before anything is allocated."""

from clp.diagnostics.errors import raise_input_error
from clp.diagnostics.formatting import format_count
from clp.problem.definition import Problem
from clp.runtime.memory import get_available_memory

MAX_LINKAGE_ROWS = 4_000_000  # timestamps and cluster indices are compared in single precision
_MAX_MEMORY_FRACTION = 0.8


def can_allocate_matrix(cluster_count: int) -> bool:
    return 8 * cluster_count**2 <= _get_memory_budget()


def validate_matrix_memory(method: str, problem: Problem, block_count: int, linked_count: int) -> None:
    """Raise E602 unless memory holds a matrix on `block_count` blocks and shortest paths to `linked_count` of them."""
    required_bytes = 8 * block_count**2 + 17 * block_count * linked_count + 8 * linked_count**2
    if required_bytes <= _get_memory_budget():
        return
    if problem.distances is not None or problem.sparse is not None:
        cause = "without dense features"
        help_text = "use a sample, or `clp solve` without `--method`"
    elif linked_count:
        cause = "to propagate the must-links"
        help_text = "use `ward` or `complete`, which work on the features"
    else:
        cause = "for a soft rule over groups of this size"
        help_text = "make the rule hard, or use `ward`, which needs no matrix"
    message = (
        f"method `{method}` needs {required_bytes / 1e9:,.1f} GB for {format_count(problem.n_rows, 'row')}, "
        "which exceeds the available memory"
    )
    raise_input_error("E602", message, notes=[f"{cause}, it stores the full distance matrix"], help=help_text)


def _get_memory_budget() -> float:
    return _MAX_MEMORY_FRACTION * get_available_memory()
