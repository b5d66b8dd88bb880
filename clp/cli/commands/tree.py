"""Arguments and entry point of `clp tree`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import (
    CommandOptions,
    add_progress_options,
    print_warnings,
    redirect_dash_to_stdout,
    set_default_output,
)
from clp.cli.terminal import Terminal
from clp.solvers.methods import HIERARCHICAL_METHODS
lazy from clp.api.tree import tree
lazy from clp.report.tree_text import format_tree

COMMAND_SPEC = specs.CommandSpec(
    "build the dendrogram of a table subject to the constraints",
    (
        specs.DATA,
        specs.RULES,
        specs.ArgumentSpec(
            "--linkage",
            f"one of {', '.join(HIERARCHICAL_METHODS)} (default: ward; average for given distances)",
            HIERARCHICAL_METHODS,
        ),
        specs.K,
        specs.ArgumentSpec(
            "--height", "cut at this height, overriding `clusters` in the rules", type=float, metavar="D"
        ),
        specs.build_file_option(
            "-o --output",
            "write the tree here: Newick for .nwk, else SciPy's linkage matrix, as .npy or a table",
        ),
        specs.build_file_option("--clusters", "write the clusters of the cut"),
        specs.build_file_option("--plot", "draw the dendrogram as SVG"),
        *specs.RUN_OPTIONS,
    ),
    (
        "data.csv rules.clp -o tree.nwk",
        "data.csv rules.clp --linkage average -k 4 --plot tree.svg -o linkage.csv",
        "data.csv rules.clp --linkage ccl --height 1.5 --clusters clusters.csv",
    ),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    redirect_dash_to_stdout(options, terminal, ("output", "clusters", "plot"))
    set_default_output(options, terminal)
    tree_result = tree(**add_progress_options(options, terminal))
    print_warnings(tree_result.warnings, terminal)
    if not terminal.is_quiet:
        terminal.print_stderr(format_tree(tree_result))
    return 0
