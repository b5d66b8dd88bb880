"""Measurements of clp beside its peers. Run each as `python -m benchmarks.NAME`."""
