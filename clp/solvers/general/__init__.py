"""Proofs by the general CP-SAT model, for the problems that no specialized prover supports."""
