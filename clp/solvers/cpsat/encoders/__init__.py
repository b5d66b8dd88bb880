"""One CP-SAT encoder per kind of global constraint. `clp.solvers.cpsat` describes the interface."""
