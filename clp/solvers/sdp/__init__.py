"""Branch and cut on a semidefinite relaxation of the sum-of-squares objective."""
