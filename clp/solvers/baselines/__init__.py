"""Published constrained k-means variants, implemented as their papers describe them."""
