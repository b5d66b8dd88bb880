"""The grammar of `.clp` files, installed as `clp.grammar`."""
