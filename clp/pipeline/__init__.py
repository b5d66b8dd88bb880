"""The stages that every front end runs: validate, relax, check, learn, solve and evaluate."""
