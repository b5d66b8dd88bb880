"""The parser and syntax tree of the .clp language."""
