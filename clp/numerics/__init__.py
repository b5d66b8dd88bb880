"""Array types, JIT compilation and numerical routines that are independent of constraints."""
