"""CP-SAT provers for the sum-of-squares objective."""
