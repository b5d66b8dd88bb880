"""Arguments and entry point of `clp ask`."""

from clp.cli import argument_specs as specs
from clp.cli.command_runner import CommandOptions, print_warnings
from clp.cli.terminal import Terminal
from clp.diagnostics import raise_input_error
lazy from clp.api.ask import ask, create_query_loop
lazy from clp.cli.ask_prompt import format_answer_summary, run_prompt_loop

COMMAND_SPEC = specs.CommandSpec(
    "ask the questions whose answers help most",
    (
        specs.DATA,
        specs.RULES,
        specs.build_file_option(
            "-o --output", "the table that answers are added to (default: answers.csv, or labels.csv)"
        ),
        specs.ArgumentSpec(
            "--kind", "pair, or label to name the cluster of one row (default: pair)", completions=("pair", "label")
        ),
        specs.ArgumentSpec(
            "--budget", "the most questions in this run (default: no limit; 100 with --truth)", type=int, metavar="N"
        ),
        specs.build_file_option("--truth", "answer from this table of ids and their true classes"),
        specs.ArgumentSpec(
            "--strategy", "auto, explore or merges (default: auto)", completions=("auto", "explore", "merges")
        ),
        specs.K,
        specs.SEED,
        specs.THREADS,
        specs.QUIET,
    ),
    (
        "data.csv rules.clp",
        "data.csv rules.clp -o reviewed.csv --budget 50",
        "data.csv rules.clp --kind label",
        "data.csv rules.clp --truth species.csv",
    ),
)


def run_command(options: CommandOptions, terminal: Terminal) -> int:
    default_output = "labels.csv" if options.get("kind") == "label" else "answers.csv"
    if options.setdefault("output", default_output) is terminal.stdout:
        raise_input_error("E720", "answers cannot be added to standard output", help="name a plain .csv or .tsv file")
    if "truth" in options:
        terminal.report_progress("asking", None)
        answers = ask(**options, stop=terminal.stop_event)
        print_warnings(answers.warnings, terminal)
    else:
        query_loop = create_query_loop(**options)
        print_warnings(query_loop.job.warnings, terminal)
        run_prompt_loop(query_loop, terminal.print_stderr)
        answers = query_loop.answers
        print_warnings(answers.warnings[len(query_loop.job.warnings) :], terminal)
    if not terminal.is_quiet:
        terminal.print_stderr(format_answer_summary(answers, options["rules"]))
    return 0
