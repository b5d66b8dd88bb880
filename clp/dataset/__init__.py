"""Tables, columns, row ids and feature encodings as immutable records."""
