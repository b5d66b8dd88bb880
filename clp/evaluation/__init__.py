"""The evaluator, which checks and scores labels independently of the solvers."""
