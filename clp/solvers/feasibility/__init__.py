"""Finding labels that satisfy the hard constraints."""
