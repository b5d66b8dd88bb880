"""Arguments and entry point of `clp refine`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, add_progress_options, print_warnings
from clp.cli.terminal import Terminal
from clp.solvers.methods import METHODS
lazy from clp.api.refine import refine
lazy from clp.report.result_text import format_cluster_lines, format_clustering_size
lazy from clp.report.text_layout import join_sections

COMMAND_SPEC = specs.CommandSpec(
    "turn edits of clusters into statements",
    (
        specs.DATA,
        specs.RULES,
        specs.ArgumentSpec("clusters", "a table of ids and their clusters", metavar="CLUSTERS"),
        specs.ArgumentSpec("--keep", "keep this cluster unchanged", metavar="A", action="append"),
        specs.ArgumentSpec("--split", "split this cluster in two", metavar="A", action="append"),
        specs.ArgumentSpec("--merge", "merge these two clusters", metavar=("A", "B"), nargs=2, action="append"),
        specs.ArgumentSpec("--move", "move ROW to cluster A", metavar=("ROW", "A"), nargs=2, action="append"),
        specs.build_flag_option("--finer", "the clusters are too coarse: make one more"),
        specs.build_flag_option("--coarser", "the clusters are too fine: make one fewer"),
        specs.build_file_option("-o --output", "also write all of RULES with the statements added, ready to solve"),
        specs.ArgumentSpec("--method", "to try the statements with (default: search, or average)", completions=METHODS),
        specs.SEED,
        specs.THREADS,
        specs.QUIET,
    ),
    (
        "data.csv rules.clp clusters.csv --keep 0 --split 2 -o refined.clp",
        "data.csv rules.clp clusters.csv --merge 1 3 --move c17 vip",
    ),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    refinement = refine(**add_progress_options(options, terminal))
    print_warnings(refinement.warnings, terminal)
    if terminal.stdout not in options.values():
        terminal.stdout.write(refinement.statements.encode(errors="replace"))  # rules are UTF-8 in any locale
        terminal.stdout.flush()
    if not terminal.is_quiet:
        result = refinement.result
        terminal.print_stderr(
            join_sections([f"with these statements: {format_clustering_size(result)}", *format_cluster_lines(result)])
        )
    return 0
