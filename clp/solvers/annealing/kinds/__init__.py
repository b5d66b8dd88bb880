"""One module per term of the objective or kind of constraint. `clp.solvers.annealing` describes their interface."""
