"""Entry point of the `clp` command."""

import gc
import os
import sys
from collections.abc import Sequence

from clp.cli.arguments import parse_arguments
from clp.cli.terminal import Terminal, open_closed_streams
from clp.diagnostics import InputError
lazy from clp.cli.command_runner import dispatch_command

_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code.

    If `arguments` is None, read `sys.argv` and assume ownership of the process: thread limits and garbage collection
    are configured globally.
    """
    owns_process = arguments is None
    open_closed_streams()
    terminal = Terminal()
    try:
        command, options = parse_arguments(list(sys.argv[1:] if arguments is None else arguments))
        terminal.is_quiet = options.pop("quiet", False)
        if owns_process:
            _configure_process(options.get("threads"))
        with terminal.monitor_command(announce_compiling=owns_process):
            return dispatch_command(command, options, terminal)
    except SystemExit:  # argparse has shown help, the version or a completion script
        try:
            terminal.stdout.flush()
        except InputError as error:
            terminal.print_stderr(str(error.diagnostic))
            return _EXIT_BAD_INPUT
        return 0
    except InputError as error:
        terminal.print_stderr(str(error.diagnostic))
        return _EXIT_BAD_INPUT
    except BrokenPipeError:
        return 0
    except MemoryError:
        terminal.print_stderr("error: out of memory")
        return _EXIT_BAD_INPUT
    except KeyboardInterrupt:
        terminal.print_stderr("interrupted")
        if owns_process:
            os._exit(_EXIT_INTERRUPTED)  # a normal exit would wait for the solver's threads
        return _EXIT_INTERRUPTED
    finally:
        if owns_process:
            gc.freeze()  # skips the final collection over numba's many objects


def _configure_process(threads: int | None) -> None:
    """Limit the library thread pools to `threads`, and make garbage collection less frequent."""
    if threads is not None and threads > 0:
        os.environ.update(dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)))
    # Imports allocate most objects of a short run and produce almost no garbage.
    gc.set_threshold(200_000)
