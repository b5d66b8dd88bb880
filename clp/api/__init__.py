"""The public functions: one module per command, with its options as keyword arguments. None of them prints."""
