"""Declarations of command-line arguments, and the arguments that several commands share.

Each argument's name is a keyword parameter of the Python function of the same command.
"""

from typing import Any, NamedTuple

from clp.solvers.methods import METHODS


class ArgumentSpec:
    """One argument: space-separated `flags`, argparse `settings`, and the values in `completions` for a shell."""

    def __init__(self, flags: str, help_text: str, completions: tuple[str, ...] = (), **settings: Any) -> None:
        self.flags = flags.split()
        self.completions = completions
        self.settings = settings | {"help": help_text}


class CommandSpec(NamedTuple):
    """The description, arguments and usage examples of one command."""

    description: str
    arguments: tuple[ArgumentSpec, ...]
    examples: tuple[str, ...]  # each follows `clp COMMAND`


def build_file_option(flags: str, help_text: str) -> ArgumentSpec:
    return ArgumentSpec(flags, help_text, metavar="FILE")


def build_flag_option(flags: str, help_text: str) -> ArgumentSpec:
    return ArgumentSpec(flags, help_text, action="store_true")


DATA = ArgumentSpec("data", "the table, such as a CSV or Parquet file", metavar="DATA")
RULES = ArgumentSpec("rules", "the .clp file", metavar="RULES")
OUTPUT = build_file_option(
    "-o --output", "write the clusters here, in the format of the extension, not to standard output"
)
KEEP_COLUMNS = build_flag_option("--keep-columns", "write all of the data's columns beside the clusters")
JSON = build_file_option("--json", "write the result as JSON; `-` is standard output")
REPORT = build_file_option("--report", "write a self-contained HTML page")
TRUTH = build_file_option("--truth", "a table of ids and their true classes")
K = ArgumentSpec("-k", "the number of clusters, overriding `clusters` in the rules", type=int)
METHOD = ArgumentSpec("--method", f"one of {', '.join(METHODS)} (default: auto)", METHODS)
RELAX = build_flag_option("--relax", "resolve a contradiction by removing few hard links and seeds")
EFFORT = ArgumentSpec(
    "--effort", "multiply the default work; 0.1 is a draft, 10 is thorough (default: 1)", type=float, metavar="N"
)
TIME_LIMIT = ArgumentSpec(
    "--time-limit",
    "return the best result found in this time (default: none; 60 for methods exact and cpsat)",
    type=float,
    metavar="SECONDS",
)
SCHEDULER = ArgumentSpec(
    "--scheduler",
    "read DATA, a directory of Parquet files, in partitions on Dask workers: `local`, or a scheduler's address",
    metavar="ADDRESS",
)
SEED = ArgumentSpec("--seed", "the random seed (default: 0)", type=int, metavar="N")
THREADS = ArgumentSpec("--threads", "the number of threads (default: one per core)", type=int, metavar="N")
QUIET = build_flag_option("-q --quiet", "show no summary and no progress, only warnings and errors")
RUN_OPTIONS = (TIME_LIMIT, SEED, THREADS, QUIET)
