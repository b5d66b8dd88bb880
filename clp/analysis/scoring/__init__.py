"""Evaluation of an externally produced clustering (`clp score`)."""
