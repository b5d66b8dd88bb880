"""Why rows are in their clusters (`clp why`)."""
