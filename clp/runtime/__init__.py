"""The seed, threads, deadline, work budget and memory of one run."""
