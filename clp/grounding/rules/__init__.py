"""First-order rules: name resolution, type checking, join planning and execution."""
