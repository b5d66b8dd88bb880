"""One module per command, with a `COMMAND_SPEC` and a `run_command(options, terminal)` that returns the exit code.

The modules import the API lazily, so that `clp --help` loads neither numpy nor a solver.
"""
